"""Rules: what each looks for, what it knows of each host, and what it requests next."""
