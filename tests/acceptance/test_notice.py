"""What the owner of some jobs learns of a coming outage."""

from sandbox import jobs, until
from tests.acceptance.judging import detached, state_of


def test_why_and_notice_name_the_jobs_that_an_outage_keeps_waiting(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab)
    overruns = jobs.plain(lab).wait_running()
    detached(k, "outage", "--from", "2h", "--until", "5h", "--jobs", "evict", "--reason", "new UPS")
    until(lambda: "new UPS" in lab.on("cm", "condor_status -af PoolkeeperReason"), 60, "the reason")
    # A host shows the reason a moment before it has read the standing term that enforces it.
    until(lambda: not state_of(k, "wn001")["problem"], 60, "the gate")
    too_long, unlimited = jobs.plain(lab, extra="allowed_job_duration = 36000"), jobs.plain(lab)
    jobs.plain(lab, extra="allowed_job_duration = 600").wait_running()

    said = [k("why", job.id).stdout for job in (too_long, unlimited)]
    assert all("wn001 are kept for an outage" in text and "AllowedJobDuration" in text for text in said), said
    assert "limit of 10h would take it past" in said[0] and "declares no time limit" in said[1]
    notice = k("notice", "--owner", "alice").stdout
    assert notice.startswith("Outage of the whole pool") and f"from the beginning: {overruns.id}." in notice
    assert f"until it is over: {too_long.id}, {unlimited.id}." in notice
    assert "None of your present jobs" in k("notice", "--owner", 'bob" || true || "').stdout
