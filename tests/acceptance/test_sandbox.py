from sandbox import Lab, jobs, until


def test_the_sandbox_tells_kept_work_from_lost_work(lab: Lab) -> None:
    """Other tests trust these counts, so see them move when jobs really are evicted."""
    assert lab.old_build != lab.new_build
    assert lab.builds("wn001") == {"master": lab.old_build, "startd": lab.old_build}
    plain, saving, checkpointing = (
        submit(lab, host="wn001") for submit in (jobs.plain, jobs.saving, jobs.checkpointing)
    )
    plain.wait_running()
    saving.wait_running()
    checkpointing.wait_checkpointed()

    lab.on("wn001", "condor_vacate")
    until(lambda: plain.evictions and saving.evictions and checkpointing.evictions, 30, "three evictions")
    lab.on("ap", "condor_reschedule")

    for job in (plain, saving, checkpointing):
        job.wait_running(starts=2).finish()
        assert (job.hosts, job.evictions) == (["wn001", "wn001"], 1)
    assert (plain.resumed, saving.resumed, checkpointing.resumed) == (False, True, True)
