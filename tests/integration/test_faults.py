"""A sample of the fault harness. `python -m sandbox.faults` runs as many trials as wanted."""

from concurrent.futures import ThreadPoolExecutor

from sandbox.faults.kinds import FAULTS
from sandbox.faults.rig import Rig
from sandbox.faults.trial import Trial

AT_ONCE = 4


def test_every_kind_of_fault_leaves_the_promises_kept():
    kinds = sorted(FAULTS)

    def play(seed):
        with Rig() as rig:
            trial = Trial(rig, seed, kinds[seed::AT_ONCE])
            broken = trial.play()
            assert not broken, f"{trial}\n{broken}\n{rig.report()}"
            return trial.struck

    with ThreadPoolExecutor(AT_ONCE) as threads:
        assert any(list(threads.map(play, range(AT_ONCE))))


def test_the_harness_notices_a_safeguard_that_is_taken_out():
    with Rig(without="limits") as rig:
        trial = next(
            trial for seed in range(99) if (trial := Trial(rig, seed, ["messages repeated"])).max_out
        )
        assert any("out at once" in promise for promise in trial.play())
