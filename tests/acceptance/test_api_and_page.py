"""The API and the page each take a workflow to its end on a real pool."""

import re
import subprocess
import sys
from urllib.parse import quote

from playwright.sync_api import expect

from sandbox import jobs, until
from sandbox.serving import Served, chromium, request_from_page
from tests.acceptance.judging import is_closed, our_files

PEOPLE = '[people]\nada = {role = "admin"}\nolu = {role = "operator"}\n'
REASON = "<script>alert(1)</script> $(HOSTNAME) <!channel>"


def test_the_api_holds_a_host_and_the_page_reboots_it(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, PEOPLE)
    ada, olu = (k("token", person).stdout.strip() for person in ("ada", "olu"))
    job, boot = jobs.plain(lab).wait_running(), lab.boot_id("wn001")
    k("status")  # Waits for the worker.

    # The server runs outside the pool, with no way to it but Redis.
    config = k.folder / "server.toml"
    config.touch(mode=0o600)
    config.write_text(f'state_dir = "server"\nredis_url = "unix://{k.state_dir}/redis.sock"\n{PEOPLE}')
    serve = [sys.executable, "-m", "poolkeeper", "--config", config, "serve", "--port", "0"]
    with Served(subprocess.Popen(serve, stderr=subprocess.PIPE, text=True)) as server, chromium() as browser:
        api = server.client(olu)

        def run_by_api(workflow, **arguments):
            made = api.post("/api/v1/runs", json={"workflow": workflow, "arguments": arguments})
            url = made.raise_for_status().headers["Location"]
            until(lambda: api.get(url).json()["ended"], 120, f"{workflow} to end")
            assert api.get(url).json()["state"] == "succeeded"

        run_by_api("offline", hosts=["wn001"], reason=REASON)
        assert is_closed(lab, "wn001")
        assert api.get("/api/v1/hosts/wn001").json()["state"] == "draining"
        (listed,) = api.get("/api/v1/jobs", params={"hosts": "wn001", "state": "running"}).json()["jobs"]
        assert "running" in api.get(f"/api/v1/jobs/{quote(listed['id'])}/why").raise_for_status().text
        assert server.client(ada).get("/api/v1/doctor").json()["hosts_examined"] == 3
        asked = f"condor_status {lab.fqdn('wn001')} -af PoolkeeperReason"
        until(lambda: f"{REASON} (olu)" in lab.on("cm", asked), 60, "the reason in condor_status")
        run_by_api("online", hosts=["wn001"])
        assert not is_closed(lab, "wn001")

        asking, approving = (server.sign_in(browser.new_page(), token) for token in (olu, ada))
        expect(asking.locator("#parts")).to_contain_text(re.compile("Collector.?up"), timeout=60_000)
        asking.get_by_role("link", name="Hosts", exact=True).click()
        asking.get_by_role("option", name="wn001").click()
        expect(asking.locator("#host")).to_contain_text(f"#{listed['id']}", timeout=60_000)
        request_from_page(asking, "reboot", "Ask for approval", Hosts="wn001")
        approving.get_by_role("link", name="Review").click()
        approving.get_by_role("button", name="Approve").click()
        expect(asking.locator("#lanes")).to_contain_text("for 1 job", timeout=120_000)
        expect(asking.locator("#waits")).to_contain_text(f"#{listed['id']}", timeout=60_000)
        assert lab.boot_id("wn001") == boot
        job.finish()
        expect(asking.locator("#summary .heading")).to_contain_text("succeeded", timeout=240_000)
        phases = re.compile("^draining.*, down.*, proving.*, back[^,]*$")
        expect(asking.locator("#course").get_by_role("img")).to_have_accessible_name(phases, timeout=60_000)

        lab.freeze("cm")
        try:
            expect(asking.locator("#health")).to_contain_text("The collector at", timeout=60_000)
        finally:
            lab.thaw("cm")
        expect(asking.locator("#live")).to_have_text("live", timeout=120_000)

    assert lab.boot_id("wn001") != boot
    assert (job.starts, job.evictions) == (1, 0)
    assert not our_files(lab)
