"""Hosts that are not laid out as HTCondor's defaults have it."""

from sandbox import Host, jobs, until
from tests.acceptance.judging import detached, is_closed, state_of, wait_for_text

LOCAL = "/etc/condor/condor_config.local"
STATIC_SLOTS = "use FEATURE : StaticSlots"
BULK = "/var/log/condor/.bulk_classad"
SECOND_SCHEDD = f"""
SCHEDD_BULK = $(SCHEDD)
SCHEDD_BULK_ARGS = -local-name SCHEDD_BULK
SCHEDD_BULK.SCHEDD_NAME = bulk
SCHEDD_BULK.SCHEDD_LOG = $(LOG)/BulkLog
SCHEDD_BULK_ENVIRONMENT = "_CONDOR_SPOOL=$(LOCAL_DIR)/lib/condor"
SCHEDD_BULK.SCHEDD_ADDRESS_FILE = $(LOG)/.bulk_address
SCHEDD_BULK.SCHEDD_DAEMON_AD_FILE = {BULK}
DAEMON_LIST = $(DAEMON_LIST) SCHEDD_BULK
"""


def test_static_slots_and_a_second_schedd_lose_no_job(new_lab, keeper):
    lab = new_lab(
        workers=1, extra={"wn001": Host("execute", STATIC_SLOTS), "ap": Host("access", SECOND_SCHEDD)}
    )
    k, bulk = keeper(lab), f"bulk@{lab.fqdn('ap')}"
    until(lambda: bulk in lab.on("cm", "condor_status -schedd -af Name"), 60, "the second schedd")
    saving, local = jobs.saving(lab, schedd=BULK), jobs.local(lab, schedd=BULK)
    plain = jobs.plain(lab, extra="keep_claim_idle = 3600")
    for job in (saving, local, plain):
        job.wait_running()
    assert [slot["SlotType"] for slot in lab.slots()] == ["Static"] * 4
    assert (saving.id, local.id, plain.id) == ("1.0", "2.0", "1.0"), "each schedd numbers its own"

    k("offline", "wn001", "--reason", "bad disk")
    late = jobs.plain(lab, seconds=1)
    assert is_closed(lab, "wn001") and state_of(k, "wn001")["state"] == "draining"
    k("reconfig", "all", "--set", "COLOUR=red")
    assert lab.on("ap", f"condor_config_val -name {bulk} -schedd COLOUR") == "red"

    lab.write("wn001", LOCAL, "GPU = $(STARTD)\nDAEMON_LIST = MASTER STARTD GPU\n")
    lab.write("ap", LOCAL, "DAEMON_LIST = MASTER SCHEDD_BULK\n")
    refusal = k("upgrade", "--yes", status=1).stdout
    assert "Call it STARTD_GPU" in refusal and "Call one SCHEDD" in refusal
    for host in ("wn001", "ap"):
        lab.on(host, f"rm {LOCAL}")
    k("cancel", "3")

    run = detached(k, "upgrade")
    until(lambda: saving.evictions, 120, "the checkpoint")
    plain.finish()
    wait_for_text(k, run, f"{bulk}#{local.id} (alice)")
    local.finish()
    k("watch", run)
    assert late.starts == 0
    k("online", "wn001")

    assert lab.on("ap", "pgrep -cx condor_schedd") == "2"
    assert set(lab.on("cm", "condor_status -schedd -af CondorVersion").splitlines()) == {lab.new_build}
    assert saving.wait_running(starts=2).resumed
    assert [(job.wait_done().starts, job.evictions) for job in (plain, local, late)] == [(1, 0)] * 3
