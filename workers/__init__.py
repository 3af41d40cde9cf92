"""The worker: Celery runs the steps, and beside it one loop for each pool decides what goes next."""
