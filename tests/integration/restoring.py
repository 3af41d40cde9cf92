"""Backing a site's ledger up, losing it, and restoring it."""

from poolkeeper.engine.store import backup


def back_up(site, name="ledger"):
    backup.write(site.ledger.redis, path := site.folder / f"{name}.backup")
    return str(path)


def lose_ledger(site):
    for worker in site.workers:
        worker.kill()
        worker.wait()
    site.ledger.redis.flushall()


def restore(site, path):
    """Starts a worker again, and returns what the command said."""
    said = site.cli("restore", path).stdout
    site.start_worker()
    return said
