"""What a command needs, made when it first asks."""

from functools import cached_property
from pathlib import Path

import click

from poolkeeper.config import ConfigFile
from poolkeeper.errors import Refused
from poolkeeper.sections import PoolConfig
from poolkeeper.service import Service, redis_url, wait_until
lazy from poolkeeper.engine.pool import Pool
lazy from poolkeeper.engine.store import binding
lazy from poolkeeper.engine.store.ledger import Ledger
lazy from poolkeeper.requests.catalogue import fingerprint
lazy from poolkeeper.requests.handler import RequestHandler


class Session:
    def __init__(self, config: Path | None, pool: str | None) -> None:
        self.config_path, self.chosen_pool = config, pool

    @cached_property
    def config(self) -> ConfigFile:
        return ConfigFile(self.config_path)

    @cached_property
    def pool(self) -> str:
        return self.config.current().choose_pool(self.chosen_pool)

    @cached_property
    def service(self) -> Service | None:
        return None if self.config.current().redis_url else Service(self.config)

    @cached_property
    def _admitted_service(self) -> Service | None:
        """The private service, once it is known that this config may replace its workers."""
        if service := self.service:
            service.ensure_redis()
            if service.has_other_config():
                names = self.config.current().pool_names
                for name in names:
                    self._require_own_pool(self._connect(name), thoroughly=True)
                for name in set(service.pools_served()).difference(names):
                    self._require_nothing_open(self._connect(name), service)
        return service

    def _connect(self, pool: str) -> Ledger:
        ledger = Ledger(redis_url(self.config.current()), pool)
        ledger.site  # noqa: B018
        return ledger

    def _require_own_pool(self, ledger: Ledger, thoroughly: bool = False) -> None:
        settings = self.config.current().pools.get(ledger.pool, PoolConfig())
        if ledger.knows_hosts() and (thoroughly or not binding.looks_unchanged(ledger, settings)):
            Pool.real(self.config, ledger).require_own_hosts()

    def _require_nothing_open(self, ledger: Ledger, service: Service) -> None:
        if ledger.open_runs() or any(desired.holds for desired in ledger.desired().values()):
            raise Refused(
                f"The private service in {service.folder} looks after runs or holds of pool {ledger.pool}, "
                "which this config lacks. Give this config a state_dir of its own, or put both pools in one."
            )

    def ensure_service(self) -> None:
        if self._admitted_service:
            self._admitted_service.ensure()

    def follow_site_workflows(self) -> None:
        """A worker loads them once, so the private ones start afresh when they have changed."""
        if service := self._admitted_service:
            service.stop_workers_if_changed("site-workflows", fingerprint(self.config.current()))

    def ledger_of(self, pool: str) -> Ledger:
        self.ensure_service()
        self._require_own_pool(ledger := self._connect(pool))
        return ledger

    @cached_property
    def any_ledger(self) -> Ledger:
        """For runs and events, which all pools share."""
        return self.ledger_of(self.config.current().pool_names[0])

    def handler_of(self, pool: str) -> RequestHandler:
        return RequestHandler(self.config, self.ledger_of(pool))

    def ledger_without_workers(self, pool: str) -> Ledger:
        """Starts none, since a worker would act on the config's rules and windows."""
        self._admitted_service  # noqa: B018
        self._require_own_pool(ledger := self._connect(pool))
        return ledger

    @cached_property
    def handler_without_workers(self) -> RequestHandler:
        return RequestHandler(self.config, self.ledger_without_workers(self.pool))

    @cached_property
    def handler(self) -> RequestHandler:
        """Waits for a private worker that has only just been started."""
        handler = self.handler_of(self.pool)
        if self.service:
            wait_until(lambda: bool(handler.ledger.workers()))
            self.service.require_same_pool(self.pool)
        return handler


pass_session = click.make_pass_decorator(Session)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
