"""poolkeeper's own command line, `worker` included, on the simulated pool at $SIMULATED_POOL."""

import os
import signal
import socket
from pathlib import Path
from unittest.mock import patch

from poolkeeper import service
from poolkeeper.cli import main
from poolkeeper.engine.pool import Pool
from sandbox.simulated.clients import connected
from sandbox.simulated.wire import Wire

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell would have it ignored.
wire = Wire(Path(os.environ["SIMULATED_POOL"]), os.environ.get("SIMULATED_IDENTITY", "admin@sim.test"))
machine = os.environ.get("SIMULATED_MACHINE", "admin.sim.test")
with (
    patch.object(Pool, "real", lambda config, ledger: connected(wire, config, ledger)),
    patch.object(service, "PROGRAM", __package__),
    patch.object(socket, "getfqdn", lambda name="": name or machine),
):
    main()
