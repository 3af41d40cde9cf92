"""A pool's hosts: which there are, which a request selects, and how a command reaches one."""
