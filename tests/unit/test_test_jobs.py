"""Reading a site's submit file, and a test job's event log."""

import pytest

from poolkeeper.errors import Refused
from poolkeeper.pool.condor.proof import result_of, site_files
from poolkeeper.values import Waves


def log(*events):
    return "".join(
        f"{code} (001.000.000) 2027-01-08 10:00:00 Event.\n\t{text}\n...\n" for code, text in events
    )


SUBMITTED, STARTED, DIED = (
    ("000", ""),
    ("001", ""),
    ("007", "Error from slot1: no scratch\n\t0  -  Run Bytes"),
)
ENDED = "005", "(1) Normal termination (return value 0)"
AT_HOME = "Transfer output files failure at access point ap while receiving files. Details: writing to file x"


@pytest.mark.parametrize(
    ("events", "state", "why"),
    [
        ([SUBMITTED], "queued", ""),
        ([SUBMITTED, STARTED], "running", ""),
        ([STARTED, ENDED], "passed", ""),
        ([DIED, STARTED, ENDED], "passed", ""),
        ([DIED], "queued", "could not run: Error from slot1: no scratch"),
        ([DIED, DIED], "failed", "could not run: Error from slot1: no scratch"),
        ([("005", "(0) Abnormal termination (signal 11)")], "failed", "was killed by signal 11"),
        ([("012", "No space\n\tCode 13 Subcode 28"), ("009", "")], "failed", "was held: No space"),
        ([("012", "By policy\n\tCode 26 Subcode 0")], "disturbed", "was held: By policy"),
        ([("012", f"{AT_HOME}\n\tCode 12 Subcode 28")], "disturbed", f"was held: {AT_HOME}"),
        ([SUBMITTED, ("009", "via condor_rm")], "disturbed", "was removed: via condor_rm"),
    ],
)
def test_only_a_job_that_ended_well_has_passed(events, state, why):
    result = result_of(log(*events), "", is_output_right=True)
    assert (result.state, result.why) == (state, why)


def test_a_job_that_exits_0_with_the_wrong_output_has_failed():
    assert (
        result_of(log(ENDED), "skipped", is_output_right=False).why == "sent back the wrong output: skipped"
    )


def test_an_empty_submit_file_is_refused(tmp_path):
    (path := tmp_path / "smoke.sub").write_text("\n")
    with pytest.raises(Refused, match="is empty"):
        site_files(path)


def test_a_submit_file_brings_the_files_beside_it_and_queues_one_job(tmp_path):
    (tmp_path / "run.sh").write_text("true")
    (tmp_path / "secret").write_text("not named")
    (path := tmp_path / "smoke.sub").write_text(
        "\ufeffExecutable = ./run.sh\r\ninput = /etc/hosts\r\nQUEUE\r\n"
    )
    text, files = site_files(path)
    assert "QUEUE" not in text and files == {"run.sh": b"true"}

    path.write_text("executable = run.sh\nqueue 100\n")
    with pytest.raises(Refused, match="must queue just one job"):
        site_files(path)


@pytest.mark.parametrize("text", ["", "1,,2", "0,5", "10%,10%", "5,2", "1;10%"])
def test_waves_that_are_empty_or_do_not_grow_are_refused(text):
    with pytest.raises(ValueError):
        Waves.parse(text)
