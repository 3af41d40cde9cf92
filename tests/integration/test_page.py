"""The page, in Chromium."""

import re
import signal
import threading
import time
from datetime import datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.requests import metering, tokens
from poolkeeper.requests.rights import Caller
from sandbox import until
from sandbox.serving import PATIENCE, Served, chromium, request_from_page
from sandbox.simulated.answers import Answers
from tests.examples import ROOT

CONFIG = """
[people]
ada = {role = "admin"}
olu = {role = "operator"}
vic = {role = "viewer"}
[windows.patch-night]
cron = "0 22 * * sat"
timezone = "UTC"
duration = "6h"
"""
CVMFS = '[rules.cvmfs]\nconstraint = "broken"\nevery = "1s"\noffline = true\n'
HOSTILE = "<script>document.title='x'</script><img src=x onerror=alert(1)> $(X) <!channel>"

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def site(new_site, request):
    return new_site(getattr(request, "param", 3), config=CONFIG)


@pytest.fixture
def server(site):
    with Served(site.spawn("serve", "--port", "0")) as served:
        yield served


@pytest.fixture
def open_as(browser, site, server):
    """Whatever a test does, the page must raise no error and load nothing from elsewhere."""
    pages, errors, urls = [], [], []

    def sign_in(person, view="", **settings):
        pages.append(page := browser.new_page(**settings))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        return server.sign_in(page, tokens.issue(site.ledger, person, "root"), view)

    yield sign_in
    for page in pages:
        page.close()
    assert errors == []
    assert all(url.startswith(server.url) and "pk_" not in url for url in urls)


def tile(page, host):
    return page.locator(f"[role=option][title^='{host}.sim.test:']")


def lane(page, host):
    return page.locator("#lanes").get_by_role("row", name=host)


def go(page, view):
    page.evaluate("view => { location.hash = view }", view)


def nudge(site):
    """Any event makes the page ask again, which is sooner than it would of itself."""
    site.ledger.record("remark", "something happened")


def open_form(page, workflow, hosts):
    page.get_by_role("button", name="New request").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Workflow").select_option(workflow)
    dialog.get_by_label("Hosts", exact=True).fill(hosts)
    return dialog


def test_a_request_is_previewed_approved_and_followed_live(site, open_as):
    job = site.pool["wn002"].add_job(owner="<b>ana</b>")
    olu, ada = open_as("olu"), open_as("ada")
    expect(ada.get_by_role("region", name="Coming windows")).to_contain_text("patch-night")
    request_from_page(olu, "reboot", "Ask for approval", Hosts="wn[001-002]", Reason=HOSTILE)
    expect(olu.locator("#run")).to_contain_text("awaiting approval")
    expect(olu.get_by_role("button", name="Approve")).to_have_count(0)

    ada.get_by_role("link", name="Review").click()
    expect(ada.locator("#run")).to_contain_text(HOSTILE)
    expect(ada.locator("#run .plan")).to_contain_text("wn001,wn002")
    ada.get_by_role("button", name="Approve").click()

    expect(lane(olu, "wn002")).to_contain_text(re.compile("waiting.*<b>ana</b>"))
    expect(olu.locator("#waits")).to_contain_text("<b>ana</b>")
    expect(olu.locator("#forecast")).to_contain_text("1 job with no declared end")
    go(olu, "hosts")
    expect(tile(olu, "wn002")).to_have_class("draining")
    tile(olu, "wn002").click()
    expect(olu.locator("#host")).to_contain_text(HOSTILE)
    expect(olu.locator("body img, body script")).to_have_count(1)  # The logo.

    site.pool["wn002"].end_job(job)
    expect(ada.locator("#summary .heading")).to_contain_text("succeeded")
    course = ada.locator("#course li", has_text="wn002").get_by_role("img")
    expect(course).to_have_accessible_name(re.compile("^draining.*, down.*, proving.*, back[^,]*$"))
    expect(tile(olu, "wn002")).to_have_class("online")
    assert sorted(site.pool.hosts_that("rebooted")) == ["wn001", "wn002"]


def press(page, verb, then, confirm=None):
    """`confirm` is the answer to the page's question, if it asks one."""
    if confirm is not None:
        page.once("dialog", lambda dialog: dialog.accept() if confirm else dialog.dismiss())
    page.locator("#run").get_by_role("button", name=verb).click()
    expect(page.locator("#summary .heading .badge")).to_have_text(then)


def test_a_run_is_paused_resumed_and_cancelled_and_a_request_denied(site, server, open_as):
    site.pool["wn001"].add_job()
    number = site.submit("reboot wn001")
    site.await_waiting(number, "wn001", "ana")
    page = open_as("ada")
    page.goto(f"{server.url}/#run-{number}")
    press(page, "Pause", then="paused")
    assert site.ledger.run(number).state == "paused"
    press(page, "Cancel", then="paused", confirm=False)
    press(page, "Resume", then="running")
    assert not site.ledger.run(number).cancelled_by
    press(page, "Cancel", then="cancelled", confirm=True)
    assert site.pool["wn001"].as_found and site.pool["wn001"].jobs
    expect(page.locator("#run button")).to_have_text(["Prove…"])
    expect(lane(page, "wn001")).to_contain_text("not finished: ")

    denied = site.submit("reboot wn002", Caller("olu", "operator", "api"))
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="Review").click()
    press(page, "Deny", then="cancelled")
    assert site.ledger.run(denied).status == "Denied by ada." and not site.pool.hosts_that("rebooted")


def test_a_failed_host_is_retried_and_another_skipped(site, server, open_as):
    site.pool["wn001"].failing.add("health")
    site.pool["wn002"].add_job()
    page, mended = open_as("ada"), site.run("roll health wn001")
    page.locator("#attention li", has_text=f"Run {mended.id}").get_by_role("link").click()
    expect(lane(page, "wn001")).to_contain_text("failed")
    expect(page.locator("#summary")).to_contain_text("Retry")
    expect(page.locator("#summary")).not_to_contain_text("poolkeeper retry")
    site.pool["wn001"].failing.clear()
    press(page, "Retry", then="succeeded")
    assert site.pool["wn001"].as_found

    page.goto(f"{server.url}/#run-{site.submit('reboot wn[002-003] --max-out 2')}")
    expect(lane(page, "wn003")).to_contain_text("done")
    press(page, "Skip", then="failed", confirm=True)
    expect(lane(page, "wn002")).to_contain_text("skipped")
    assert site.pool.hosts_that("rebooted") == ["wn003"] and site.pool["wn002"].jobs
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)

    # It has ended, and stays on the first screen until it is dealt with.
    until(lambda: not site.ledger.unfinished_runs(), PATIENCE, "the run to end")
    go(page, "")
    page.locator("#attention li", has_text="reboot wn[002-003]").get_by_role("link").click()
    press(page, "Cancel", then="cancelled", confirm=True)
    go(page, "")
    expect(page.locator("#attention")).to_have_text("Nothing is wrong, and nothing needs you")


def test_the_pool_menu_changes_what_is_shown_and_where_a_request_goes(site, open_as):
    assert site.run("offline wn001 --reason disk").state == "succeeded"
    site.configure(
        CONFIG + '[pools.main]\ncollector = "cm.sim.test"\n[pools.spare]\ncollector = "cm.sim.test"'
    )
    page = open_as("ada", "hosts")
    expect(tile(page, "wn001")).to_have_class("offline")
    go(page, "runs")
    expect(page.locator("#runs")).to_contain_text("offline wn001")

    page.get_by_label("Pool", exact=True).select_option("spare")
    expect(page.locator("#runs")).to_contain_text("Nothing has run yet")
    expect(page.get_by_label("Pool", exact=True)).to_have_value("spare")
    go(page, "hosts")
    expect(tile(page, "wn001")).to_have_class("online")
    request_from_page(page, "offline", Hosts="wn002", Reason="fan")
    expect(page.locator("#summary")).to_contain_text("offline wn002")
    assert [run.pool for run in site.ledger.runs()] == ["spare", "main"]


def test_every_workflow_has_a_form_and_an_edit_withdraws_the_preview(site, open_as):
    page = open_as("ada")
    page.get_by_role("button", name="New request").click()
    dialog = page.get_by_role("dialog")
    for name, workflow in WORKFLOWS.items():
        dialog.get_by_label("Workflow").select_option(name)
        expect(dialog.locator("#fields label")).to_have_count(len(workflow.options))

    dialog.get_by_label("Workflow").select_option("reboot")
    hosts, start = dialog.get_by_label("Hosts", exact=True), dialog.get_by_role("button", name="Start")
    hosts.fill("wn0001")
    hosts.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("Did you mean wn001?")
    hosts.fill("wn001")
    hosts.press("Enter")
    expect(start).to_be_visible()
    hosts.fill("all")
    expect(start).to_be_hidden()
    assert list(site.ledger.runs()) == []


def test_a_host_is_taken_offline_by_keyboard_alone_at_a_phones_width(site, open_as):
    page = open_as("olu", "hosts", viewport={"width": 360, "height": 740})
    expect(tile(page, "wn003")).to_be_visible()

    def tab_to(selector):
        for _ in range(30):
            if page.locator(f"{selector}:focus").count():
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {selector}")

    tab_to(".tiles")
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    tab_to("button:text('Take offline')")
    page.keyboard.press("Enter")
    tab_to("[aria-describedby=help-reason]")
    page.keyboard.type("x" * 200 + "\n")
    expect(page.locator("#go")).to_be_visible()
    tab_to("#go")
    page.keyboard.press("Enter")
    expect(page.locator("#summary .heading")).to_contain_text("succeeded")
    assert site.pool.hosts_that("closed") == ["wn002"]
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_a_viewer_is_offered_nothing_and_is_signed_out_with_the_token(site, open_as):
    site.submit("reboot wn001", Caller("olu", "operator", "api"))
    page = open_as("vic")
    page.get_by_role("link", name="View", exact=True).click()
    expect(page.locator("#run")).to_contain_text("awaiting approval")
    expect(page.get_by_role("button", name=re.compile("New request|Approve|Deny|Cancel"))).to_have_count(0)

    tokens.revoke(site.ledger, "vic", "root")
    page.get_by_label("Token").fill("pk_wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("needs a valid token")
    assert "wn001" not in page.content()


def test_another_sites_page_can_do_nothing_in_a_signed_in_browser(site, server, open_as, tmp_path):
    number = site.submit("reboot wn001", Caller("olu", "operator", "api"))
    approve = f"{server.url}/api/v1/runs/{number}/approve"
    (tmp_path / "index.html").write_text(
        f'<form method="post" action="{approve}"><button>Win</button></form>'
    )
    page = open_as("ada")

    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        with page.expect_popup() as opened:
            page.evaluate("url => { open(url) }", f"http://127.0.0.1:{other.server_port}")
        with opened.value.expect_response(approve) as answer:
            opened.value.get_by_role("button").click()
        opened.value.wait_for_url(approve)  # Closing it in mid-navigation can hang.
        other.shutdown()
    assert answer.value.status == 401
    assert site.ledger.run(number).state == "awaiting-approval"

    anyone = server.client()
    asks = {"Origin": "http://other.test", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in anyone.options(approve, headers=asks).headers
    assert "frame-ancestors 'none'" in anyone.get("/").headers["Content-Security-Policy"]


@pytest.mark.parametrize("site", [10_000], indirect=True)
def test_one_of_ten_thousand_hosts_can_be_found(site, open_as):
    number = site.run("offline wn[05001-05200] --reason 'rack 7'").id
    page = open_as("ada", "hosts")
    tiles = page.locator(".tiles > *")
    expect(page.locator(".group .heading")).to_have_text(["offline200 offline", re.compile("^online9,?802")])
    page.locator(".chip.offline").click()
    expect(tiles).to_have_count(200)
    page.get_by_label("Group by").select_option("name")
    expect(page.locator(".group h3")).to_have_text(["wn050…", "wn051…", "wn052…"])
    page.locator("#find").fill("wn05123")
    expect(tiles).to_have_count(1)
    tiles.click()
    assert page.url.endswith("#hosts?state=offline&group=name&find=wn05123&host=wn05123.sim.test")
    expect(page.locator("#host")).to_contain_text("rack 7")
    page.locator("#host").get_by_role("link", name=f"run {number}").first.click()
    expect(page.locator("#lanes tbody tr")).to_contain_text("wn[05001-05200]")


@pytest.mark.parametrize(
    ("part", "said"),
    [("worker", "No worker serves"), ("redis", "Redis does not"), ("server", "The server does not answer")],
)
def test_the_page_names_what_is_frozen_and_recovers(site, server, open_as, part, said):
    page = open_as("ada", "hosts")
    expect(page.locator("#live")).to_have_text("live")
    expect(tile(page, "wn001")).to_be_visible()
    process = {"worker": site.workers[0], "redis": site.redis, "server": server.process}[part]
    process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#health")).to_contain_text(said)
        expect(page.locator("#live")).to_have_text("impaired")
        if part != "worker":
            expect(page.locator("#hosts > .age")).to_contain_text("What you see is as of")
    finally:
        process.send_signal(signal.SIGCONT)
    expect(page.locator("#live")).to_have_text("live")
    expect(page.locator(".age:visible")).to_have_count(0)


@pytest.mark.parametrize("site", [400], indirect=True)
def test_a_large_pool_is_not_taken_on_the_word_of_a_silent_or_outdated_collector(site, open_as):
    page = open_as("ada", "hosts")
    expect(page.locator(".chip.online")).to_have_text("402 online")
    site.pool.collector_answers = False
    nudge(site)
    expect(page.locator("#health")).to_contain_text("The collector at cm.sim.test does not answer")
    expect(page.locator(".chip.unknown")).to_have_text("274 unknown")
    expect(page.locator(".chip.unreachable")).to_have_text("0 unreachable")
    expect(page.locator("#warnings")).to_contain_text("collector")
    site.pool.collector_answers = True
    expect(page.locator(".chip.online")).to_have_text("402 online")
    expect(page.locator("#live")).to_have_text("live")

    # The collector still lists these. As many as are asked prove to be gone, so the rest are in doubt.
    with site.pool.lock:
        for host in site.pool.execute[:130]:
            host.cut, host.attributes["LastHeardFrom"] = True, str(int(time.time()) - 400)
        site.pool["wn400"].cut, site.pool["wn400"].attributes["LastHeardFrom"] = True, "4000000000"
    nudge(site)
    expect(page.locator(".chip.unreachable")).to_have_text("126 unreachable")  # cm and ap are asked too.
    expect(page.locator(".chip.unknown")).to_have_text("4 unknown")
    go(page, "hosts?host=wn400")
    expect(page.locator("#host .heading .badge")).to_have_text("unreachable")


@pytest.mark.parametrize("site", [130], indirect=True)
def test_a_large_run_shows_the_jobs_that_it_has_begun_to_wait_for(site, open_as):
    (alerts := site.folder / "alerts").touch()
    site.configure(f'rolling.hold_back = "test ! -e {alerts}"\n{CONFIG}')
    for host in site.pool.execute:
        host.add_job(owner="ana")
    number = site.submit("reboot wn[001-130] --max-out 1")
    page = open_as("ada", f"run-{number}")
    expect(page.locator("#forecast")).to_contain_text("no host draining")
    with page.expect_response("**/forecast", timeout=40_000):  # By now the page knows the run to be large.
        nudge(site)
    expect(page.locator("#waits")).to_have_count(0)

    alerts.unlink()
    until(lambda: any(host.closed for host in site.pool.execute), PATIENCE, "a host to close")
    # Less than the minute for which a forecast with jobs is kept.
    expect(page.locator("#waits")).to_contain_text("ana", timeout=40_000)


@pytest.mark.parametrize("site", [200], indirect=True)
def test_the_age_of_the_collectors_word_is_shown(site, open_as):
    site.pool["wn007"].cut = True
    site.pool["wn007"].attributes["LastHeardFrom"] = str(int(time.time()) - 120)
    told = site.cli("status")
    assert re.search(r"wn007\S* +online +[23]m.* ago", told.stdout)
    assert re.search("is up to [23]m", told.stderr)
    assert "AS OF" not in site.cli("status", "wn001").stdout
    page = open_as("ada")
    expect(page.locator("#host-counts .staleness")).to_contain_text(re.compile("is up to [2-5]m"))
    go(page, "hosts?find=wn007")
    expect(page.locator("#hosts .staleness")).to_contain_text(re.compile("1 host, and is up to [2-5]m"))
    expect(tile(page, "wn007")).to_have_accessible_name(re.compile("online, as of [2-5]m"))


def test_a_cut_off_host_a_drain_by_hand_and_a_stopped_negotiator_show(site, open_as, monkeypatch):
    def startd(self, address, *rest, usual=Answers.startd):
        return replace(usual(self, address, *rest), drained_for="my test" if "wn002" in address else "")

    page = open_as("ada", "hosts")
    expect(tile(page, "wn001")).to_have_class("online")
    site.pool["wn001"].cut = True
    site.pool["cm"].stop("NEGOTIATOR")
    monkeypatch.setattr(Answers, "startd", startd)
    nudge(site)
    expect(tile(page, "wn001")).to_have_class("unreachable")
    expect(page.locator("#warnings")).to_contain_text("no negotiator")
    go(page, "")
    expect(page.locator("#attention li")).to_contain_text(
        ["no negotiator", "wn001", "drained by hand: my test"]
    )


def test_a_page_loaded_while_redis_is_down_recovers(site, open_as):
    page = open_as("ada", "hosts")
    site.redis.terminate()
    site.redis.wait()
    page.reload()
    expect(page.locator("#health")).to_contain_text("Redis does not work")
    site.start_redis()
    expect(tile(page, "wn001")).to_have_class("online")
    expect(page.locator("#live")).to_have_text("live")


def test_a_hosts_panel_has_its_jobs_and_follows_its_history(site, open_as):
    site.pool["wn001"].add_job(owner="zoe")
    page = open_as("ada", "hosts")
    tile(page, "wn001").click()
    expect(page.locator("#host")).to_contain_text("zoe")
    expect(page.locator("#host")).to_contain_text("Nothing was done to it")
    number = site.run("offline wn001 --reason fan").id
    page.locator("#host").get_by_role("link", name=f"run {number}").first.click()
    expect(page.locator("#summary h2")).to_contain_text("offline wn001")


def test_the_calendar_has_freezes_and_says_what_will_run(site, open_as):
    year_end = 'cron = "0 0 20 12 *"\ntimezone = "UTC"\nduration = "1d"\n'
    june = 'cron = "0 12 15 6 *"\ntimezone = "UTC"\nduration = "1s"\nlead = "0"\nrun = "restart wn002"\n'
    site.configure(f"{CONFIG}[windows.year-end]\n{year_end}freeze = true\n[windows.june]\n{june}")
    asked = site.submit("reboot wn001 --window june", Caller("olu", "operator", "api"))
    page = open_as("ada", "calendar?month=2040-12", timezone_id="UTC")
    expect(page.locator(".month > li", has_text="year-end")).to_have_text(re.compile("20year-endfreeze"))
    items = page.locator("#windows .item")
    expect(items.filter(has_text="year-end")).to_contain_text(re.compile(r"freeze.*20\d\d"))
    expect(items.filter(has_text="patch-night")).to_contain_text("Starts no run of its own")
    in_june = items.filter(has_text="restart wn002")
    expect(in_june).to_contain_text(f"reboot wn001 --window june (run {asked}, awaiting approval)")

    page.get_by_role("button", name="Freeze now").click()
    page.get_by_label("Reason").fill("audit")
    page.keyboard.press("Enter")
    expect(in_june).to_contain_text("nothing runs while it is frozen by ada")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Thaw").click()
    expect(in_june).not_to_contain_text("frozen")
    assert site.ledger.freeze() is None


def test_a_double_click_on_preview_starts_nothing(site, open_as):
    page = open_as("ada")
    open_form(page, "reboot", "all")
    preview = page.get_by_role("button", name="Preview")
    was = preview.bounding_box()
    preview.dblclick()
    start = page.get_by_role("button", name="Start").bounding_box()
    assert start["x"] + start["width"] < was["x"]
    assert list(site.ledger.runs()) == []


def test_an_approver_sees_the_jobs_of_now(site, server, open_as):
    number = site.submit("reboot wn001 --jobs evict", Caller("olu", "operator", "api"))
    site.pool["wn001"].add_job(owner="latecomer")
    page = open_as("ada")
    page.goto(f"{server.url}/#run-{number}")
    expect(page.locator("#run")).to_contain_text("latecomer")


def test_a_window_outlasts_a_change_of_workflow_and_the_preview_names_it(site, open_as):
    site.configure(CONFIG + '[windows.leap-day]\ncron = "0 0 29 2 *"\ntimezone = "UTC"\nduration = "1h"')
    page = open_as("ada")
    page.get_by_role("button", name="New request").click()
    page.get_by_role("textbox", name="Hosts", exact=True).fill("wn001")
    page.get_by_text("more options").click()
    page.get_by_label("Window", exact=True).fill("leap-day")
    page.get_by_label("Workflow").select_option("reboot")
    expect(page.get_by_label("Window", exact=True)).to_be_visible()
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#preview")).to_contain_text("It begins by waiting for window leap-day")


def test_an_old_run_is_found_by_paging_words_host_and_kind(site, open_as):
    site.run("offline wn[002-003] --reason 'noisy fan'")
    request = site.request("reboot wn001", olu := Caller("olu", "operator", "api"))
    plan = site.handler.preview(request)
    for _ in range(20):
        site.handler.submit(request, plan, olu)
    page = open_as("ada", "runs")
    runs, oldest = page.locator("#runs .item"), [re.compile("noisy fan")]
    expect(runs).to_have_count(20)
    page.get_by_role("button", name="Older runs").click()
    expect(runs).to_have_count(21)
    for label, text in (
        ("Find", f"FAN root {time.localtime(site.ledger.run(1).created).tm_year}"),
        ("On host", "wn003"),
    ):
        page.get_by_label(label).fill(text)
        expect(runs).to_have_text(oldest)
        page.get_by_label(label).clear()
        expect(runs).to_have_count(21)
    page.get_by_label("Kind").select_option("offline")
    expect(runs).to_have_text(oldest)


def test_a_preview_lists_every_job_and_errors_speak_of_the_form(site, open_as):
    for number in range(50):
        site.pool["wn001"].add_job(owner=f"user{number}")
    page = open_as("ada")
    dialog = open_form(page, "reboot", "wn001")
    fold, max_out = dialog.get_by_text("more options"), dialog.get_by_label("Max out", exact=True)
    fold.click()
    max_out.fill("many --by")
    dialog.get_by_label("Jobs", exact=True).select_option("evict")
    fold.click()
    expect(max_out).to_be_hidden()
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog.get_by_role("alert")).to_contain_text("“Max out”: 'many --by' is not a whole number")
    expect(dialog.get_by_role("alert")).to_be_in_viewport()
    expect(max_out).to_be_visible()

    max_out.fill("1")
    max_out.press("Enter")
    dialog.get_by_text("List all 50 jobs: 50 to be vacated").click()
    expect(dialog.locator(".jobs tbody tr")).to_have_count(50)
    assert not re.search(r"--\w", dialog.inner_text())
    listed = site.json("upgrade", "--jobs", "evict", "--dry-run")["jobs"]
    assert len({job["owner"] for job in listed if job["vacated"]}) == 50


def test_a_run_is_amended_undone_and_proved(site, open_as):
    site.pool["wn001"].add_job(limit=7200)
    number = site.submit("reboot wn001")
    page = open_as("ada", f"run-{number}")
    expect(page.locator("#forecast")).to_contain_text("Forecast end")
    ends = datetime.fromisoformat(page.locator("#forecast b time").get_attribute("datetime")).timestamp()
    (job,) = site.pool["wn001"].jobs.values()
    assert ends == job.ends + site.config.current().rolling.downtime
    page.get_by_role("button", name="Amend").click()
    page.get_by_label("Evict after").fill("1s")
    page.keyboard.press("Enter")
    expect(page.locator("#summary .heading .badge")).to_have_text("succeeded")
    assert site.pool.hosts_that("evicted") == ["wn001"]
    expect(page.get_by_role("button", name=re.compile("Amend|Undo"))).to_have_count(0)

    def follow_up(button, title):
        page.locator("#summary").get_by_role("button", name=button).click()
        page.get_by_role("button", name="Preview").click()
        page.get_by_role("button", name="Start").click()
        expect(page.locator("#summary .heading")).to_contain_text(re.compile(f"{title}.*succeeded"))

    follow_up("Prove", "prove wn001")
    go(page, f"run-{(held := site.run('offline wn002 --reason fan').id)}")
    expect(page.locator("#summary h2")).to_contain_text("offline wn002")
    follow_up("Undo", f"undo {held}")
    assert site.pool["wn002"].as_found


def test_an_admin_rearms_a_rule_that_has_given_up(site, open_as):
    site.pool["wn001"].files.add("broken")
    site.configure(CONFIG + CVMFS + 'run = ["repair health"]\n')
    olu, ada = open_as("olu", "rules"), open_as("ada", "rules")
    expect(olu.locator("#rules tbody")).to_contain_text("needs a person")
    expect(olu.get_by_role("button", name="Rearm")).to_have_count(0)

    def repairs():
        return sum(run.request.workflow == "repair" for run in site.ledger.runs())

    ada.on("dialog", lambda dialog: dialog.accept())
    for tries, button in enumerate(["Rearm", "Rearm all"], 1):
        expect(ada.locator("#rules tbody")).to_contain_text("needs a person")
        assert repairs() == tries
        ada.get_by_role("button", name=button, exact=True).click()
        until(lambda tries=tries: repairs() > tries, PATIENCE, "the first remedy again")
        ada.reload()


def test_an_outages_timeline_begins_when_its_hosts_close(site, open_as):
    number = site.submit("outage wn[001-002] --from 8s --until 10s --margin 3s --reason 'new PDU'")
    page = open_as("ada", f"run-{number}")
    expect(page.locator("#summary .heading .badge")).to_have_text("succeeded")
    course = page.locator("#course li", has_text="wn002").get_by_role("img")
    expect(course).to_have_accessible_name(re.compile("^draining[^,]*, down[^,]*, proving[^,]*, back[^,]*$"))
    expect(page.locator("#course li .phase").first).to_have_attribute("style", re.compile("left: 0%"))


def test_every_view_shows_a_busy_pool_and_has_no_serious_fault_of_access(site, open_as):
    site.pool["wn003"].files.add("broken")
    site.configure(CONFIG + CVMFS)
    site.pool["wn001"].add_job(cpus=1)
    outage = site.submit("outage wn002 --from 20d --until 21d --reason 'new PDU'")
    reboot = site.submit("reboot wn001")
    site.submit("restart wn002", Caller("olu", "operator", "api"))
    site.await_waiting(reboot, "wn001", "ana")
    until(lambda: site.pool["wn003"].closed, PATIENCE, "the rule's hold")
    metering.take_reading(site.direct)
    month = time.strftime("%Y-%m", time.localtime(site.ledger.plan(outage).outage.start))
    views = {
        "": "to approve",
        "hosts?host=wn003": re.compile("Rules.*cvmfs"),
        "runs": "reboot wn001",
        f"run-{reboot}": re.compile("Idle \\(filled\\).*Jobs that it waits for"),
        "rules": re.compile("Rule cvmfs.*wn003"),
        "outages": re.compile("new PDU.*The power goes"),
        f"calendar?month={month}": "new PDU",
        "report": re.compile("core-hours idle.*reboot wn001.*rule:cvmfs"),
    }
    page = open_as("ada")
    page.evaluate((ROOT / "node_modules/axe-core/axe.min.js").read_text())

    def faults():
        for scheme, width in ("light", 1280), ("dark", 360):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            found = page.evaluate("() => axe.run({resultTypes: ['violations']})")["violations"]
            serious = [each for each in found if each["impact"] in ("serious", "critical")]
            yield from ((each["id"], scheme, node["html"]) for each in serious for node in each["nodes"])
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width

    for view, text in views.items():
        go(page, view)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator(".asking")).to_have_count(0)
        assert list(faults()) == [], view
    dialog = open_form(page, "reboot", "wn001")
    dialog.get_by_text("more options").click()
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog.get_by_role("button", name="Start")).to_be_enabled()
    assert list(faults()) == []
