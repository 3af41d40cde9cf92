"""Seeded faults against real Redis and real workers, judged from the pool's side."""
