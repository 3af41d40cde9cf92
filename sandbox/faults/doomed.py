"""poolkeeper, but its worker is killed once at each step: after the step has acted, before it commits."""

import os
import signal
from pathlib import Path
from typing import Any
from unittest.mock import patch

from poolkeeper import service
from poolkeeper.cli import main
from poolkeeper.engine import ledger
from poolkeeper.engine.runner import Attempt

commit = Attempt.commit


def die_or_commit(attempt: Attempt, *arguments: Any, **options: Any) -> Any:
    ticket, has_acted = attempt.ticket, any(host.lane.applied for host in attempt.batch.hosts)
    grave = Path(os.environ["DEATHS"], f"died-{ticket.run}-{ticket.stage}-{ticket.step}-{has_acted}")
    if not grave.exists():
        grave.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return commit(attempt, *arguments, **options)


with (
    patch.object(Attempt, "commit", die_or_commit),
    patch.object(service, "PROGRAM", "sandbox.faults.doomed"),
    patch.object(ledger, "LEASE", 3.0),
):
    main()
