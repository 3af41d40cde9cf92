"""The HTTP API, through a real server."""

import asyncio
import json
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from poolkeeper.engine.workflow import WORKFLOWS
from poolkeeper.requests import tokens
from poolkeeper.requests.survey import MOST_ASKED_DIRECTLY
from poolkeeper.web import limits
from poolkeeper.web.limits import LARGEST_BODY
from poolkeeper.web.server import make_app
from poolkeeper.web.site import Site
from sandbox import until
from sandbox.serving import Served

PEOPLE = """
[people]
ada = {role = "admin"}
bo = {role = "admin"}
olu = {role = "operator", hosts = "@room"}
vic = {role = "viewer"}
"""
CONFIG = PEOPLE + '[groups]\nroom = "wn[001-002]"\n'
RUNS = "/api/v1/runs"


@pytest.fixture
def site(new_site):
    return new_site(config=CONFIG)


@pytest.fixture
def server(site):
    with Served(site.spawn("serve", "--port", "0")) as served:
        yield served
    assert "Traceback" not in "".join(served.log)


@pytest.fixture
def client(site, server):
    return lambda person: server.client(tokens.issue(site.ledger, person, "root"))


def ask(client, workflow, key=None, **arguments):
    headers = {"Idempotency-Key": key} if key else {}
    return client.post(RUNS, json={"workflow": workflow, "arguments": arguments}, headers=headers)


def refusal(response, status):
    assert response.status_code == status, response.text
    return response.json()["error"]


def test_a_request_runs_to_its_end_and_can_be_read_back(site, client):
    ada = client("ada")
    body = {"workflow": "offline", "arguments": {"hosts": ["wn001"], "reason": "bad disk"}}
    preview = ada.post("/api/v1/previews", json=body).json()
    assert (preview["hosts"], preview["needs_approval"]) == (["wn001.sim.test"], False)
    assert list(site.ledger.runs()) == []

    made = ada.post(RUNS, json=body)
    assert made.status_code == 201
    site.settled(made.json()["id"])
    assert site.pool["wn001"].closed
    shown = ada.get(made.headers["Location"]).json()
    assert (shown["state"], shown["by"], shown["hosts"][0]["state"]) == ("succeeded", "ada", "done")
    assert [run["id"] for run in ada.get(RUNS).json()["runs"]] == [shown["id"]]
    assert ada.get(RUNS, params={"unfinished": True}).json() == {"runs": []}
    states = {host["name"]: host["state"] for host in ada.get("/api/v1/hosts").json()["hosts"]}
    assert (states["wn001.sim.test"], states["wn002.sim.test"]) == ("offline", "online")
    assert "held by ada: bad disk" in ada.get("/api/v1/hosts/wn001/history").text

    families = text_string_to_metric_families(ada.get("/metrics").text)
    samples = {(s.name, s.labels.get("state")): s.value for family in families for s in family.samples}
    assert samples["poolkeeper_runs", "succeeded"] == samples["poolkeeper_hosts_held", None] == 1
    assert (samples["poolkeeper_hosts", None], samples["poolkeeper_workers", "working"]) == (5, 1)


def test_nothing_is_served_or_changed_without_a_live_token(site, server):
    secret = site.cli("token", "ada").stdout.removesuffix("\n")
    other = site.cli("token", "ada").stdout.strip()
    assert server.client(secret).get("/api/v1/me").json()["name"] == "ada"
    assert not any(secret.encode() in path.read_bytes() for path in site.folder.rglob("*.aof*"))
    assert "Did you mean ada?" in site.cli("token", "adda", status=2).stderr

    token_id = tokens.find(site.ledger, secret).id
    assert token_id in site.cli("token", "ada", "--list").stdout
    site.cli("token", "ada", "--revoke", token_id)
    assert server.client(other).get("/api/v1/me").status_code == 200
    site.cli("token", "ada", "--revoke")
    of_someone_gone = tokens.issue(site.ledger, "gone", "root")
    for_calendar = tokens.issue(site.ledger, "bo", "root", calendar_only=True)

    paths = server.client().get("/openapi.json").json()["paths"]
    assert server.client().get("/healthz").json() == {"status": "ok"}
    routes = [(method, path) for path in paths.keys() - {"/healthz"} for method in paths[path]]
    assert len(routes) > 15
    body = {"workflow": "offline", "arguments": {"hosts": ["wn001"], "reason": "x"}}
    for bad in ["", "pk_unknown", secret, other, of_someone_gone, for_calendar]:
        stranger = server.client(bad)
        for method, path in routes:
            url = path.replace("{", "").replace("}", "").replace("number", "1")
            assert stranger.request(method, url, json=body).status_code == 401, (bad, path)
    assert list(site.ledger.runs()) == []
    assert secret not in "".join(server.log)


def test_a_host_that_has_left_a_range_leaves_an_operator_the_rest(site, client):
    site.configure('[people]\nolu = {role = "operator", hosts = "wn[002-009]"}')
    olu = client("olu")
    assert ask(olu, "offline", hosts=["wn[002-003]"], reason="mine").json()["state"] == "queued"
    assert ask(olu, "offline", hosts=["wn001"], reason="not mine").json()["state"] == "awaiting-approval"


def test_each_role_has_its_rights(site, client):
    ada, olu, vic = map(client, ["ada", "olu", "vic"])
    assert refusal(ask(vic, "offline", hosts=["wn001"], reason="x"), 403) == "Viewers can only read."
    assert "freeze" in refusal(ask(olu, "reboot", hosts=["wn001"], override_freeze=True), 403)
    refusal(vic.get("/api/v1/hosts/wn001", params={"settings": "START"}), 403)
    refusal(olu.get("/api/v1/doctor"), 403)
    assert "`addresses`" in refusal(ask(olu, "start", addresses="<192.0.2.1:9618>"), 403)

    assert site.settled(ask(olu, "offline", hosts=["@room"], reason="x").json()["id"]).state == "succeeded"
    assert site.settled(ask(olu, "online", hosts=["@room"]).json()["id"]).state == "succeeded"
    waiting = [
        ask(olu, "offline", hosts=["wn003"], reason="not mine").json(),
        ask(olu, "online", hosts=["wn001"], force=True).json(),
        ask(olu, "reboot", hosts=["wn001"]).json(),
    ]
    assert {run["state"] for run in waiting} == {"awaiting-approval"}
    denied, withdrawn, approved = (f"{RUNS}/{run['id']}" for run in waiting)
    assert refusal(olu.post(f"{approved}/approve"), 403) == "Nobody approves their own request."
    refusal(vic.post(f"{approved}/approve"), 403)
    refusal(vic.post(f"{approved}/cancel"), 403)
    assert ada.post(f"{denied}/deny").json()["state"] == "cancelled"
    assert olu.post(f"{withdrawn}/cancel").json()["state"] == "cancelled"
    assert site.pool.hosts_that("rebooted") == []

    assert ada.post(f"{approved}/approve").json()["approved_by"] == "ada"
    refusal(ada.post(f"{approved}/approve"), 422)
    assert site.settled(waiting[2]["id"]).state == "succeeded"
    assert site.pool.hosts_that("rebooted") == ["wn001"]
    assert not site.pool["wn003"].closed

    own = ask(olu, "reboot", hosts=["wn002"]).json()["id"]
    site.configure(CONFIG.replace('"operator"', '"admin"'))
    assert olu.get("/api/v1/me").json()["role"] == "admin"
    assert refusal(olu.post(f"{RUNS}/{own}/approve"), 403) == "Nobody approves their own request."


def test_a_selection_that_grows_gains_nobody_any_hosts(site, client):
    site.configure(CONFIG + 'batch = "wn001"\n')
    ada, olu = client("ada"), client("olu")
    body = {"workflow": "reboot", "arguments": {"hosts": ["@batch"]}}
    body["previewed_hosts"] = ada.post("/api/v1/previews", json=body).json()["hosts"]
    reboot = olu.post(RUNS, json=body).json()["id"]
    hold = ask(olu, "offline", hosts=["@batch"], reason="later", at="8s").json()["id"]

    site.configure(CONFIG + 'batch = "wn001,wn003"\n')
    assert "wn003" in refusal(ada.post(RUNS, json=body), 422)
    assert site.settled(hold).state == "succeeded"
    assert site.pool.hosts_that("closed") == ["wn001"]

    ada.post(f"{RUNS}/{reboot}/approve", json={"plan_version": 0}).raise_for_status()
    until(lambda: site.ledger.run(reboot).state == "awaiting-approval", 60, "a second request for approval")
    assert "has changed" in refusal(ada.post(f"{RUNS}/{reboot}/approve", json={"plan_version": 0}), 422)
    assert site.pool.hosts_that("rebooted") == []
    ada.post(f"{RUNS}/{reboot}/approve", json={"plan_version": 1}).raise_for_status()
    site.settled(reboot)
    assert sorted(site.pool.hosts_that("rebooted")) == ["wn001", "wn003"]


def test_a_request_expires_even_while_no_worker_runs(site, client):
    site.configure(CONFIG + '[timeouts]\napproval = "1s"\n')
    number = ask(client("olu"), "reboot", hosts=["wn001"]).json()["id"]
    site.workers[0].send_signal(signal.SIGSTOP)
    time.sleep(1.1)
    refusal(client("ada").post(f"{RUNS}/{number}/approve"), 422)
    site.workers[0].send_signal(signal.SIGCONT)
    run = site.settled(number)
    assert (run.state, run.status) == ("cancelled", "Nobody approved it in time.")


def test_an_idempotency_key_makes_one_run(site, client):
    ada, same = client("ada"), {"hosts": ["wn001"], "reason": "x", "until": "4h"}
    refusal(ask(ada, "offline", "k", hosts=["typo"], reason="x"), 422)
    with ThreadPoolExecutor(8) as threads:
        numbers = set(threads.map(lambda _: ask(ada, "offline", "k", **same).json()["id"], range(8)))
    assert (
        numbers == {run.id for run in site.ledger.runs()} == {ask(ada, "offline", "k", **same).json()["id"]}
    )
    assert "different request" in refusal(ask(ada, "offline", "k", hosts=["wn002"], reason="x"), 422)
    assert ask(client("bo"), "offline", "k", **same).json()["id"] not in numbers


def test_the_event_stream_resumes_and_ends_with_its_token(site, client):
    vic, reason = client("vic"), "one\n\ndata: <script>"
    with vic.stream("GET", "/api/v1/events") as stream:
        number = ask(client("ada"), "offline", hosts=["wn001"], reason=reason).json()["id"]
        ids, events = [], []
        for field, _, value in (line.partition(": ") for line in stream.iter_lines()):
            ids += [value] * (field == "id")
            events += [json.loads(value)] if field == "data" else []
            if field == "data" and events[-1]["kind"] == "succeeded":
                break
    assert events[-1]["run"] == number
    assert any(event["kind"] == "held" and "<script>" in event["text"] for event in events)

    with vic.stream("GET", "/api/v1/events", headers={"Last-Event-ID": ids[-2]}) as stream:
        lines = stream.iter_lines()
        assert next(line for line in lines if line.startswith("id: ")) == f"id: {ids[-1]}"
        tokens.revoke(site.ledger, "vic", "root")
        assert not any("revoked" in line for line in lines)


def test_a_browser_may_keep_the_pages_files_and_nothing_else(server, client):
    anyone = server.client()
    index = anyone.get("/")
    script = anyone.get(re.search(r'src="(static/v/\w+/page.js)"', index.text)[1])
    assert "immutable" in script.headers["Cache-Control"]
    for response in index, anyone.get("/static/page.js"), anyone.get(RUNS), client("ada").get(RUNS):
        assert response.headers["Cache-Control"] == "no-cache, private"


def test_bad_requests_are_refused_with_the_cause(site, server, client):
    ada = client("ada")
    assert "Did you mean reboot?" in refusal(ask(ada, "rebot"), 422)
    assert "Did you mean max_out?" in refusal(ask(ada, "reboot", hosts=["all"], maxout=1), 422)
    assert "No hosts are given" in refusal(ask(ada, "reboot"), 422)
    assert "more than" in refusal(ask(ada, "reboot", hosts=["wn[1-999999999]"]), 422)
    assert "`reason`" in refusal(ask(ada, "offline", hosts=["wn001"], reason="x" * 501), 422)
    assert "`max_out`: 'many --by' is" in refusal(ask(ada, "reboot", hosts=["all"], max_out="many --by"), 422)
    assert "needs `command`" in refusal(ask(ada, "repair", hosts=["all"]), 422)
    assert "`to` must be later" in refusal(ada.get("/api/v1/windows?from=2h&to=1h"), 422)
    assert "no pool named" in refusal(ada.post(RUNS, json={"workflow": "start", "pool": "other"}), 422)
    assert "no run 7" in refusal(ada.get(f"{RUNS}/7"), 404)
    for body in [b"", b"{", b'{"workflow": "\xff"}', b'{"arguments": {"a": ' + b"[" * 100_000]:
        assert "cannot be read" in refusal(ada.post(RUNS, content=body), 422)
    assert ada.post(RUNS, content=b" " * (LARGEST_BODY + 1)).status_code == 413
    assert client("ada").post(RUNS, content=iter([b" " * LARGEST_BODY, b" "])).status_code == 413
    assert list(site.ledger.runs()) == []

    port = server.url.rpartition(":")[2]
    assert server.url.startswith("http://127.0.0.1:")
    assert "Address already in use" in site.cli("serve", "--port", port, status=2).stderr
    site.redis.kill()
    site.redis.wait()
    assert "Redis" in refusal(server.client().get("/healthz"), 503)


def test_a_flood_is_refused_and_shuts_nobody_else_out(site, monkeypatch):
    monkeypatch.setattr(limits, "monotonic", lambda: 0.0)
    monkeypatch.setattr(limits, "BURST", 2.5)
    transport = httpx.ASGITransport(make_app(Site(site.config, lambda pool: site.handler, lambda: False)))

    async def statuses(secret):
        headers = {"Authorization": f"Bearer {secret}"}
        async with httpx.AsyncClient(transport=transport, base_url="http://test", headers=headers) as app:
            return [(await app.get(RUNS)).status_code for _ in range(3)]

    assert asyncio.run(statuses("pk_unknown")) == [401, 401, 429]
    for person in ("vic", "ada"):
        assert asyncio.run(statuses(tokens.issue(site.ledger, person, "root"))) == [200, 200, 429]


def test_a_calendar_token_in_the_url_opens_the_feed(site, server, client):
    site.configure(CONFIG + '[windows.night]\ncron = "0 22 * * sat"\ntimezone = "UTC"\nduration = "6h"\n')
    secret, anyone = site.cli("token", "vic", "--calendar").stdout.strip(), server.client()
    assert "SUMMARY:Maintenance: night" in anyone.get("/windows.ics", params={"token": secret}).text
    assert client("vic").get("/windows.ics").is_success
    refusal(anyone.get("/windows.ics", params={"token": tokens.issue(site.ledger, "ada", "root")}), 401)
    span = {"from": "2030-01-01T00:00Z", "to": "2030-01-08T00:00Z"}
    assert [each["name"] for each in client("vic").get("/api/v1/windows", params=span).json()["windows"]] == [
        "night"
    ]
    assert secret not in "".join(server.log)


def test_with_several_pools_a_request_names_one(site, client):
    site.configure(CONFIG + "[pools.main]\n[pools.spare]\n")
    ada, body = client("ada"), {"workflow": "offline", "arguments": {"hosts": ["wn001"], "reason": "x"}}
    assert "several pools" in refusal(ada.post(RUNS, json=body), 422)
    assert site.settled(ada.post(RUNS, json=body | {"pool": "main"}).json()["id"]).pool == "main"
    assert [len(ada.get(RUNS, params={"pool": pool}).json()["runs"]) for pool in ("main", "spare")] == [1, 0]


def test_schemathesis_finds_nothing(site, server):
    site.run("offline wn001 --reason disk")
    described = server.client().get("/openapi.json").json()["components"]["schemas"]["Submission"]
    assert {each["title"] for each in described["oneOf"]} >= WORKFLOWS.keys()
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    found = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {tokens.issue(site.ledger, 'ada', 'root')}"),
            *("--checks", checks, "--phases", "fuzzing", "--seed", "1", "--max-examples", "20"),
            *("--suppress-health-check", "all", "--request-timeout", "90", "--generation-database", "none"),
            *("--exclude-path", "/api/v1/events"),  # It never ends.
        ],
        cwd=site.folder,
        capture_output=True,
        text=True,
    )
    assert found.returncode == 0, found.stdout + found.stderr
    assert "could not be answered" not in (site.folder / "worker.log").read_text()


def test_the_server_keeps_a_private_service_running():
    with TemporaryDirectory(prefix="pk-", dir="/tmp") as folder, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        collector = f"127.0.0.1:{deaf.getsockname()[1]}"
        config = Path(folder, "poolkeeper.toml")
        config.touch(mode=0o600)
        config.write_text(f'state_dir = "state"\n[pools.main]\ncollector = "{collector}"\n')
        poolkeeper = [sys.executable, "-m", "poolkeeper", "--config", config]
        process = subprocess.Popen([*poolkeeper, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True)
        try:
            with Served(process) as server:
                anyone = server.client()
                before = Path(folder, "state/redis.pid").read_text()
                assert anyone.get("/healthz").is_success
                subprocess.run([*poolkeeper, "service", "stop"], check=True)
                until(lambda: anyone.get("/healthz").is_success, 60, "Redis to be started again")
                assert Path(folder, "state/redis.pid").read_text() != before
        finally:
            subprocess.run([*poolkeeper, "service", "stop"], check=True)


def test_the_server_has_a_large_pools_status_ready_before_anyone_asks(new_site):
    site = new_site(MOST_ASKED_DIRECTLY + 1, config=PEOPLE)
    site.direct.inventory()
    with Served(site.spawn("serve", "--port", "0")) as server:
        until(lambda: {"loads", "advertised"} <= site.pool.calls.keys(), 60, "the first read")
        site.pool["wn001"].power_off()
        site.pool.forget("wn001")
        client = server.client(tokens.issue(site.ledger, "vic", "root"))

        def state(max_age):
            hosts = client.get("/api/v1/hosts", params={"max_age": max_age}).json()["hosts"]
            return next(host["state"] for host in hosts if host["name"] == "wn001.sim.test")

        assert (state(max_age=300), state(max_age=0)) == ("online", "unreachable")
