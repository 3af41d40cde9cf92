"""Every pool's desk, for a front door that stays open while the config changes."""

from collections.abc import Callable
from functools import cache

from poolkeeper.config import ConfigFile
from poolkeeper.desk.desk import Desk
from poolkeeper.engine.ledger import Ledger
from poolkeeper.sections import Config


class Desks:
    def __init__(self, config_file: ConfigFile, open_desk: Callable[[str], Desk]) -> None:
        self._config_file, self._open_desk = config_file, cache(open_desk)

    @property
    def config(self) -> Config:
        return self._config_file.current()

    @property
    def ledger(self) -> Ledger:
        """For runs, events and tokens, which all pools share."""
        return self.desk(self.config.pool_names[0]).ledger

    def desk(self, pool: str | None) -> Desk:
        """With None, that of the only pool."""
        return self._open_desk(self.config.choose_pool(pool))
