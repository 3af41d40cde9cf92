"""Ways to look at a pool and a run that several acceptance tests share."""

import json
import re
import time
from contextlib import closing

import msgspec

from poolkeeper.requests.views import run_detail
from sandbox import until
from sandbox.sites.trial import ledger_of

OWN_PORT = "USE_SHARED_PORT = False"


def our_files(lab, hosts=None):
    """But for the gate's standing term and any access rules that were kept, which stay."""
    names = (name for host in hosts or lab.hosts for name in lab.drop_ins(host))
    return {name for name in names if "poolkeeper" in name and "-access-" not in name}


def assert_upgraded(lab, daemons):
    """`daemons` maps hosts to what must run there."""
    for host, expected in daemons.items():
        assert lab.builds(host) == dict.fromkeys(expected, lab.new_build), (host, lab.builds(host))
    assert not our_files(lab, daemons)


def running_daemons(lab):
    return {host: lab.daemons(host) for host in lab.hosts}


def is_closed(lab, host):
    """By the startd's own word: its requirements name the gate, and that is shut."""
    address = "$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))"
    ad = lab.on(host, f'condor_status -pool "{address}" -long').partition("\n\n")[0]
    shut = set(re.findall(r"^PoolkeeperGate(\w*) = \(", ad, re.M))
    return any(f"PoolkeeperTerm{site} = " in ad or not site for site in shut)


def detached(keeper, *arguments):
    return str(keeper.json(*arguments, "--yes", "--detach")["id"])


def lanes(keeper, run):
    return {lane["name"].partition(".")[0]: lane for lane in keeper.json("show", run)["hosts"]}


def wait_for_text(keeper, run, text, seconds=120):
    """Until `show --json` would have the text in it. A process for each look would take half a core."""
    ledger = ledger_of(keeper)

    def says_it():
        return text in json.dumps(msgspec.to_builtins(run_detail(ledger, ledger.run(int(run)))))

    with closing(ledger.redis):
        until(says_it, seconds, f"run {run} to say {text!r}", every=1)


def state_of(keeper, host):
    return keeper.json("status", host)["hosts"][0]


def stays_idle(lab, *waiting):
    """For several negotiation cycles."""
    lab.on("ap", "condor_reschedule")
    time.sleep(6)
    return not any(job.starts for job in waiting)
