"""How holds of different kinds combine."""

from types import SimpleNamespace

from poolkeeper.engine.model.desired_state import DesiredState, Hold
from poolkeeper.pool.condor.backlog import time_to_finish
from poolkeeper.pool.condor.facts import Load
from poolkeeper.pool.machine import Machine
from poolkeeper.requests.status import describe
from poolkeeper.requests.survey import Seen

NOTICE = Hold("run 1", "power cut", 0, run=1, fits_until=5000, notice=True)


def test_a_host_that_has_only_notice_of_an_outage_is_online():
    def status(*holds):
        host = SimpleNamespace(name="wn001", machine=Machine("wn001"), desired=DesiredState(list(holds)))
        return describe(host, Seen(True, Load(1, 1, "stamp")), [], None)

    warned = status(NOTICE)
    assert (warned.state, warned.problem, warned.holds[0].reason) == ("online", "", "power cut")
    assert status(NOTICE, Hold("ana", "bad disk", 0)).state == "draining"


def test_a_queue_takes_as_long_as_its_work_on_the_slots_that_it_has():
    assert time_to_finish([10, 500], []) == 500
    assert time_to_finish([100, 100], [(5, 100), (0, 9999)]) == 400
    assert time_to_finish([], [(3, 100)]) == 300
