"""The rolling benchmark, on traces that are small enough to work out by hand."""

import gzip
from functools import partial
from itertools import cycle

import pytest

from benchmarks import rolling, swf
from benchmarks.replay import HOUR, OPEN, Gate, Queue, Shape
from benchmarks.swf import TracedJob
from poolkeeper.engine.model.outage import Outage

SMALL = Shape(hosts=2, cores=2, max_out=1)


def line(seconds, cpus=1, limit=-1, user=7, cpus_asked=-1):
    return f"1 0 -1 {seconds} {cpus} -1 -1 {cpus_asked} {limit} -1 1 {user} 1 -1 -1 1 -1 -1\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_trace_is_read_without_its_comments_and_the_jobs_that_never_ran(tmp_path, pack):
    text = (
        "; Acknowledge: Zoë\n\n" + line(60, limit=90) + line(-1) + line(30.2, cpus=-1, cpus_asked=4, user=8)
    )
    (path := tmp_path / "trace").write_bytes(pack(text.encode("latin-1")))
    assert swf.read(path) == [TracedJob(60, 1, 90, "7"), TracedJob(30, 4, None, "8")]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (None, "cannot be read: No such file"),
        (gzip.compress(line(60).encode())[:-9], "cannot be read"),
        (b"; Version: 2.2\n1 2 3\n", "line 2: .* 18 numbers"),
        (line("soon").encode(), "line 1"),
        (line("inf").encode(), "line 1"),
        (b"\xff\x00\xfe", "line 1"),
        (b"", "has no job"),
        (line(60, cpus=64).encode(), "fits a host of 16 cores"),
    ],
    ids=["missing", "cut short", "too few fields", "a word", "infinite", "binary", "empty", "too wide"],
)
def test_a_bad_trace_is_named_with_its_fault(tmp_path, content, error):
    path = tmp_path / "bad.swf"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SystemExit, match=error) as raised:
        rolling.main([str(path)])
    assert str(path) in str(raised.value)


def test_a_host_takes_the_oldest_job_that_its_gate_and_cores_admit():
    jobs = [
        TracedJob(1, 1, None, "a"),
        TracedJob(1, 1, 90, "b"),
        TracedJob(1, 4, 9, "c"),
        TracedJob(1, 1, 9, "d"),
    ]
    queue = Queue(cycle(jobs), 4)
    taken = [
        queue.take(gate, cpus, 0) for gate, cpus in [(Gate(10), 1), (Gate(10), 1), (Gate(10), 4), (OPEN, 4)]
    ]
    assert taken == [jobs[3], None, jobs[2], jobs[0]]


@pytest.mark.parametrize("policy", [rolling.reboot, partial(rolling.in_turn, together=True)])
def test_hosts_whose_jobs_end_together_are_idle_only_for_the_reboot(policy):
    (cost,) = rolling.measure([TracedJob(3 * HOUR, 1, 3 * HOUR, "a")], SMALL, 1, policy, 1)
    assert (cost.idle_hours, cost.hours) == (0.25, 5.25)


def test_an_outage_idles_cores_from_when_nothing_fits_and_counts_the_jobs_that_overrun():
    announce = partial(rolling.announce, outage=Outage(48 * HOUR, 49 * HOUR, lead=24 * HOUR, margin=900))
    trace = [TracedJob(10 * HOUR, 1, 10 * HOUR, "a")]
    assert rolling.measure(trace, SMALL, 1, announce, 1) == [(8, 48, 0)]
    assert rolling.measure(trace, SMALL, 1, announce, 0) == [(18, 48, 0)]
    assert rolling.measure([TracedJob(40 * HOUR, 1, None, "a")], SMALL, 1, announce, 0) == [(0, 48, 4)]


def test_the_benchmark_prints_every_row_and_fails_on_a_missed_target(tmp_path, capsys):
    (path := tmp_path / "tiny.swf").write_text(line(3 * HOUR, limit=3 * HOUR))
    with pytest.raises(SystemExit, match="A target was missed"):
        rolling.main([str(path), "--hosts", "2", "--cores", "2", "--max-out", "1", "--seeds", "1"])
    out = capsys.readouterr().out
    assert out.count("limits by") == 9 and "1/20 of the idle time of batches: MISSED" in out
    assert "limits to the next hour" in out
