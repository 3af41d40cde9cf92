"""The page, in Chromium."""

import re
import signal
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.requests import tokens
from poolkeeper.requests.rights import Caller
from sandbox.serving import PATIENCE, Served, chromium, request_from_page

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

    def sign_in(person, **settings):
        pages.append(page := browser.new_page(**settings))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        return server.sign_in(page, tokens.issue(site.ledger, person, "root"))

    yield sign_in
    for page in pages:
        page.close()
    assert errors == []
    assert all(url.startswith(server.url) and "pk_" not in url for url in urls)


def tile(page, host):
    return page.locator(f"[id='host-{host}.sim.test']")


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

    expect(olu.get_by_role("row", name="wn002")).to_contain_text(re.compile("waiting.*<b>ana</b>"))
    expect(tile(olu, "wn002")).to_have_class("draining")
    tile(olu, "wn002").click()
    expect(olu.locator("#host")).to_contain_text(HOSTILE)
    expect(olu.locator("body img, body script")).to_have_count(1)  # The logo.

    site.pool["wn002"].end_job(job)
    expect(olu.locator("#run .heading")).to_contain_text("succeeded")
    expect(tile(olu, "wn002")).to_have_class("online")
    assert sorted(site.pool.hosts_that("rebooted")) == ["wn001", "wn002"]


def press(page, verb, then, confirm=None):
    """`confirm` is the answer to the page's question, if it asks one."""
    if confirm is not None:
        page.once("dialog", lambda dialog: dialog.accept() if confirm else dialog.dismiss())
    page.locator("#run").get_by_role("button", name=verb).click()
    expect(page.locator("#run .heading .badge")).to_have_text(then)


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
    expect(page.locator("#run button")).to_have_count(0)
    expect(page.get_by_role("row", name="wn001")).to_contain_text("not finished: ")

    denied = site.submit("reboot wn002", Caller("olu", "operator", "api"))
    page.get_by_role("link", name="Review").click()
    press(page, "Deny", then="cancelled")
    assert site.ledger.run(denied).status == "Denied by ada." and not site.pool.hosts_that("rebooted")


def test_a_failed_host_is_retried_and_another_skipped(site, server, open_as):
    site.pool["wn001"].failing.add("health")
    site.pool["wn002"].add_job()
    page, mended = open_as("ada"), site.run("roll health wn001")
    page.goto(f"{server.url}/#run-{mended.id}")
    expect(page.get_by_role("row", name="wn001")).to_contain_text("failed")
    site.pool["wn001"].failing.clear()
    press(page, "Retry", then="succeeded")
    assert site.pool["wn001"].as_found

    page.goto(f"{server.url}/#run-{site.submit('reboot wn[002-003] --max-out 2')}")
    expect(page.get_by_role("row", name="wn003")).to_contain_text("done")
    press(page, "Skip", then="failed", confirm=True)
    expect(page.get_by_role("row", name="wn002")).to_contain_text("skipped")
    assert site.pool.hosts_that("rebooted") == ["wn003"] and site.pool["wn002"].jobs
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)


def test_the_pool_menu_changes_what_is_shown_and_where_a_request_goes(site, open_as):
    assert site.run("offline wn001 --reason disk").state == "succeeded"
    site.configure(
        CONFIG + '[pools.main]\ncollector = "cm.sim.test"\n[pools.spare]\ncollector = "cm.sim.test"'
    )
    page = open_as("ada")
    expect(tile(page, "wn001")).to_have_class("offline")
    expect(page.locator("#runs")).to_contain_text("offline wn001")

    page.get_by_label("Pool", exact=True).select_option("spare")
    expect(page.locator("#runs")).to_contain_text("Nothing has run yet")
    expect(page.get_by_label("Pool", exact=True)).to_have_value("spare")
    expect(tile(page, "wn001")).to_have_class("online")
    request_from_page(page, "offline", Hosts="wn002", Reason="fan")
    expect(page.locator("#runs")).to_contain_text("offline wn002")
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
    page = open_as("olu", viewport={"width": 360, "height": 740})
    expect(tile(page, "wn003")).to_be_visible()

    def tab_to(selector):
        for _ in range(30):
            if page.locator(f"{selector}:focus").count():
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("#grid")
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    tab_to("[name=ask]")
    page.keyboard.press("Enter")
    tab_to("[aria-describedby=help-reason]")
    page.keyboard.type("x" * 200 + "\n")
    expect(page.locator("#go")).to_be_visible()
    tab_to("#go")
    page.keyboard.press("Enter")
    expect(page.locator("#run .heading")).to_contain_text("succeeded")
    assert site.pool.hosts_that("closed") == ["wn002"]
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_a_viewer_is_offered_nothing_and_is_signed_out_with_the_token(site, open_as):
    site.submit("reboot wn001", Caller("olu", "operator", "api"))
    page = open_as("vic")
    page.get_by_role("link", name="View").click()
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
    page = open_as("ada")
    tiles = page.locator("#grid > *")
    expect(tiles).to_have_count(10_002)
    page.locator(".chip.offline").click()
    expect(tiles).to_have_count(200)
    page.locator("#find").fill("wn05123")
    tiles.click()
    expect(page.locator("#host")).to_contain_text("rack 7")
    page.locator(f"[name=run-{number}]").click()
    expect(page.locator("#run tr")).to_contain_text("wn[05001-05200]")


@pytest.mark.parametrize(
    ("part", "said"),
    [("worker", "No worker serves"), ("redis", "Redis does not"), ("server", "The server does not answer")],
)
def test_the_page_names_what_is_frozen_and_recovers(site, server, open_as, part, said):
    """G1."""
    page = open_as("ada")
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
def test_hosts_are_unknown_while_the_collector_is_silent(site, open_as):
    """G2."""
    page = open_as("ada")
    expect(page.locator(".chip.online")).to_have_text("402 online")
    site.pool.collector_answers = False
    expect(page.locator(".chip.unknown")).to_have_text("274 unknown")
    expect(page.locator(".chip.unreachable")).to_have_text("0 unreachable")
    expect(page.locator("#warnings")).to_contain_text("collector")
    site.pool.collector_answers = True
    expect(page.locator(".chip.online")).to_have_text("402 online")


def test_a_cut_off_host_and_a_stopped_negotiator_show(site, open_as):
    """G3."""
    page = open_as("ada")
    expect(tile(page, "wn001")).to_have_class("online")
    site.pool["wn001"].cut = True
    site.pool["cm"].stop("NEGOTIATOR")
    expect(tile(page, "wn001")).to_have_class("unreachable")
    expect(page.locator("#warnings")).to_contain_text("no negotiator")


def test_a_page_loaded_while_redis_is_down_recovers(site, open_as):
    """G4."""
    page = open_as("ada")
    site.redis.terminate()
    site.redis.wait()
    page.reload()
    expect(page.locator("#health")).to_contain_text("Redis does not work")
    site.start_redis()
    expect(tile(page, "wn001")).to_have_class("online")
    expect(page.locator("#live")).to_have_text("live")


def test_a_hosts_panel_follows_its_history(site, open_as):
    """G5."""
    page = open_as("ada")
    tile(page, "wn001").click()
    expect(page.locator("#host-details")).to_contain_text("Nothing was done to it")
    number = site.run("offline wn001 --reason fan").id
    page.locator("#host-details").get_by_role("link", name=f"run {number}").first.click()
    expect(page.locator("#run h2")).to_contain_text("offline wn001")


def test_a_distant_freeze_is_listed_with_its_year(site, open_as):
    """G6."""
    site.configure(
        CONFIG + '[windows.year-end]\ncron = "0 0 20 12 *"\ntimezone = "UTC"\nduration = "1d"\nfreeze = true'
    )
    items = open_as("ada").locator("#windows .item")
    expect(items).to_have_count(2)
    expect(items.filter(has_text="year-end")).to_contain_text(re.compile(r"freeze.*20\d\d"))


def test_a_double_click_on_preview_starts_nothing(site, open_as):
    """G7."""
    page = open_as("ada")
    page.get_by_role("button", name="New request").click()
    page.get_by_label("Workflow").select_option("reboot")
    page.get_by_role("textbox", name="Hosts", exact=True).fill("all")
    preview = page.get_by_role("button", name="Preview")
    was = preview.bounding_box()
    preview.dblclick()
    start = page.get_by_role("button", name="Start").bounding_box()
    assert start["x"] + start["width"] < was["x"]
    assert list(site.ledger.runs()) == []


def test_an_approver_sees_the_jobs_of_now(site, server, open_as):
    """G8."""
    number = site.submit("reboot wn001 --jobs evict", Caller("olu", "operator", "api"))
    site.pool["wn001"].add_job(owner="latecomer")
    page = open_as("ada")
    page.goto(f"{server.url}/#run-{number}")
    expect(page.locator("#run")).to_contain_text("latecomer")


def test_a_window_outlasts_a_change_of_workflow_and_the_preview_names_it(site, open_as):
    """G9."""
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


def test_an_old_run_is_found_by_paging_and_by_words(site, open_as):
    """G11."""
    site.run("offline wn002 --reason 'noisy fan'")
    for _ in range(8):
        site.run("offline wn001 --reason disk")
    page = open_as("ada")
    runs = page.locator("#runs .item")
    expect(runs).to_have_count(8)
    page.get_by_role("button", name="Older runs").click()
    expect(runs).to_have_count(9)
    page.get_by_label("Find runs").fill("FAN wn002")
    expect(runs).to_have_text([re.compile("offline wn002")])
