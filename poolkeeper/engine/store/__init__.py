"""The ledger in Redis: its keys, its transactions and its formats."""
