"""A real Alertmanager on a port of its own, which is sent alerts as Prometheus would send them."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

import httpx

from sandbox.polling import until


class RealAlertmanager:
    def __init__(self) -> None:
        self.folder, self.port = Path(mkdtemp(prefix="pk-", dir="/tmp")), 0
        self._started: dict[str, str] = {}
        self._write_config([])

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        shutil.rmtree(self.folder)

    def _start(self) -> None:
        program = shutil.which("prometheus-alertmanager")
        assert program, "prometheus-alertmanager is not on PATH. scripts/setup installs it."
        options = {
            "config.file": self.folder / "config.json",
            "storage.path": self.folder,
            "web.listen-address": f"127.0.0.1:{self.port}",
            "cluster.listen-address": "",
        }
        with (log := self.folder / "log").open("w") as output:
            argv = [program, *(f"--{name}={value}" for name, value in options.items())]
            self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=output)
        found = until(
            lambda: re.search(r"Listening on.*127.0.0.1:(\d+)", log.read_text()), 60, "Alertmanager"
        )
        self.port = int(found[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=30)

    def _stop(self) -> None:
        self.client.close()
        self.process.kill()
        self.process.wait()

    def crash_and_restart(self) -> None:
        """It forgets its alerts, and the silences since its last snapshot."""
        self._stop()
        self._start()

    def _write_config(self, webhooks: list[dict[str, Any]], repeat: str = "1h") -> None:
        timing = {"group_wait": "0s", "group_interval": "1s", "repeat_interval": repeat}
        config = {
            "route": {"receiver": "poolkeeper", "group_by": ["alertname"], **timing},
            "receivers": [{"name": "poolkeeper", "webhook_configs": webhooks}],
        }
        (self.folder / "config.json").write_text(json.dumps(config))

    def notify(self, server: str, token: str, max_alerts: int = 0, repeat: str = "1h") -> None:
        """Have it post to poolkeeper's server."""
        webhook = {
            "url": f"{server}/api/v1/alerts",
            "max_alerts": max_alerts,
            "http_config": {"authorization": {"credentials": token}},
        }
        self._write_config([webhook], repeat)
        self.client.post("/-/reload").raise_for_status()

    def fire(self, name: str, *instances: str, summary: str = "") -> None:
        self._send(name, instances, timedelta(hours=1), summary)

    def resolve(self, name: str, *instances: str) -> None:
        self._send(name, instances, timedelta())

    def _send(self, name: str, instances: tuple[str, ...], lasts: timedelta, summary: str = "") -> None:
        now = datetime.now(UTC)
        alerts = [
            {
                "labels": {"alertname": name, "instance": instance},
                "annotations": {"summary": summary} if summary else {},
                "startsAt": (self._started.setdefault if lasts else self._started.pop)(
                    f"{name} {instance}", now.isoformat()
                ),
                "endsAt": (now + lasts).isoformat(),
            }
            for instance in instances
        ]
        self.client.post("/api/v2/alerts", json=alerts).raise_for_status()

    def silenced(self) -> set[str]:
        """The instances of the alerts that it would keep to itself."""
        alerts = self.client.get("/api/v2/alerts").json()
        return {alert["labels"]["instance"] for alert in alerts if alert["status"]["silencedBy"]}

    def silences(self) -> list[Any]:
        return [s for s in self.client.get("/api/v2/silences").json() if s["status"]["state"] != "expired"]
