"""Puts a slow link between a lab's admin host and its pool, for kernels with or without netem.

The admin host's address moves to one tap device, another joins the pool's bridge, and frames are carried
between the two, each held back for half of the round trip.
"""

import asyncio
import fcntl
import os
import struct
import subprocess
import sys
from pathlib import Path

from sandbox.lab import ADMIN_ADDRESS, Lab

TUNSETIFF, TAP_WITH_BARE_FRAMES = 0x400454CA, 0x1002
REWIRING = f"""
    link set far master lan up
    addr del {ADMIN_ADDRESS}/16 dev lan
    link set lan arp off
    addr add {ADMIN_ADDRESS}/16 dev near
    link set near up
"""


def add_delay(lab: Lab, round_trip: float) -> None:
    """In seconds. It lasts until the pool is taken down."""
    start = f'cd "$1" && exec "$0" -m {__name__} {round_trip} &>/dev/null'
    lab.on_admin("setsid", "-f", "bash", "-c", start, sys.executable, Path(__file__).parents[1])
    lab.on_admin("sh", "-c", "until ip link show near up | grep -q .; do sleep 0.1; done", timeout=30)


def tap(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), TAP_WITH_BARE_FRAMES))
    return device


def relay(one_way: float) -> None:
    near, far, loop = tap("near"), tap("far"), asyncio.new_event_loop()

    def carry(source: int, target: int) -> None:
        loop.call_later(one_way, os.write, target, os.read(source, 65536))

    loop.add_reader(near, carry, near, far)
    loop.add_reader(far, carry, far, near)
    subprocess.run(["ip", "-batch", "-"], input=REWIRING, text=True, check=True)
    loop.run_forever()


if __name__ == "__main__":
    relay(float(sys.argv[1]) / 2)
