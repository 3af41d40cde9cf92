"""One file for each operation. Importing this package registers them."""

from poolkeeper.workflows import offline, reboot, roll, rolling_upgrade, shutdown, start, upgrade, vacate

__all__ = ["offline", "reboot", "roll", "rolling_upgrade", "shutdown", "start", "upgrade", "vacate"]
