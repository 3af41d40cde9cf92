"""Every pool's handler, for a front door that stays open while the config changes."""

from collections.abc import Callable
from functools import cache

from poolkeeper.config import ConfigFile
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.requests.handler import RequestHandler
from poolkeeper.sections import Config


class RequestHandlers:
    def __init__(self, config_file: ConfigFile, open_handler: Callable[[str], RequestHandler]) -> None:
        self._config_file, self._open_handler = config_file, cache(open_handler)

    @property
    def config(self) -> Config:
        return self._config_file.current()

    @property
    def ledger(self) -> Ledger:
        """For runs, events and tokens, which all pools share."""
        return self.handler(self.config.pool_names[0]).ledger

    def ledgers(self, pool: str | None) -> list[Ledger]:
        """With None, every pool's."""
        return [self.handler(name).ledger for name in ([pool] if pool else self.config.pool_names)]

    def handler(self, pool: str | None) -> RequestHandler:
        """With None, that of the only pool."""
        return self._open_handler(self.config.choose_pool(pool))
