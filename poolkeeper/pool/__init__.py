"""A pool's hosts: which there are, which a request selects, and how to ask and change one."""
