"""The ledger over the years: older and newer formats, trimming, export, and TLS."""

import json
import socket
import subprocess
import time
from pathlib import Path

import pytest
from kombu.exceptions import OperationalError
from redis import RedisError

from poolkeeper.engine.model.lane import Lane
from poolkeeper.engine.model.notes import Notes
from poolkeeper.engine.store import migration
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.engine.store.ledger import RECORDS_A_READ, RUNS_A_READ, Ledger, mention
from poolkeeper.errors import Refused
from poolkeeper.requests import tokens
from poolkeeper.workers.app import make_app
from sandbox import until
from sandbox.simulated import NEW_BUILD, SimulatedPool, Site, sample

SAMPLES = Path(__file__).with_name("ledgers")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_ledger_caught_in_mid_upgrade_opens_and_its_runs_finish(new_site, version):
    site = new_site(workers=0, config='keep_history = "3650d"')
    sample.restore(site, SAMPLES / f"format-{version}-upgrade.jsonl")
    assert [run["state"] for run in site.json("runs")["runs"]] == ["queued", "running", "succeeded"]
    site.start_worker()

    assert [site.settled(run).state for run in (2, 3)] == ["succeeded"] * 2
    assert all(host.build == NEW_BUILD for host in site.pool.hosts.values())
    assert site.pool.hosts_that("rebooted") == ["wn002"]
    assert [name for name, host in site.pool.hosts.items() if not host.as_found] == ["wn003.sim.test"]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_ledger_caught_in_mid_reboot_opens_whole_and_its_runs_finish(new_site, version):
    always_open = 'windows.later = { cron = "* * * * *", timezone = "UTC", duration = "1h" }'
    site = new_site(workers=0, config=f'keep_history = "3650d"\n{always_open}')
    path = SAMPLES / f"format-{version}-reboot.jsonl"
    sample.restore(site, path)
    site.pool["wn001"].reboot()

    assert [run["state"] for run in site.json("runs")["runs"]] == ["queued", "running", *["succeeded"] * 2]
    assert len(site.cli("audit").stdout.splitlines()) == path.read_text().count('"poolkeeper:events"')
    assert [token.person for token in tokens.held_by(site.ledger, "ana").values()] == ["ana"]
    assert [host["state"] for host in site.json("show", "2")["hosts"]] == ["done"]
    places = {host["name"][:5]: host["maintenance"] for host in site.json("status", "wn[001-003]")["hosts"]}
    assert places == {"wn001": "being worked on", "wn002": "draining", "wn003": None}
    site.start_worker()

    assert [site.settled(run).state for run in (3, 4)] == ["succeeded"] * 2
    assert site.pool.hosts_that("ran") == ["wn002"]  # wn001 had had its reboot.
    assert [name for name, host in site.pool.hosts.items() if not host.as_found] == ["wn003.sim.test"]
    assert [hold.reason for hold in site.ledger.desired()["wn003.sim.test"].holds] == ["disk"]


def test_a_migration_that_is_cut_short_is_finished_by_the_next_command(new_site, monkeypatch):
    site = new_site(workers=0)
    for line in (SAMPLES / "format-1-reboot.jsonl").read_text().splitlines():
        site.ledger.redis.execute_command(*json.loads(line))
    convert = migration.convert_run

    def crash_after_two(redis, *arguments):
        if redis.scard(key("converted")) == 2:
            raise KeyboardInterrupt
        convert(redis, *arguments)

    monkeypatch.setattr(migration, "convert_run", crash_after_two)
    with pytest.raises(KeyboardInterrupt):
        site.ledger.stored_site()

    assert [site.json("show", str(run))["id"] for run in range(1, 5)] == [1, 2, 3, 4]
    assert site.lane(3, "wn001").host_state == "mid-change" and not site.ledger.redis.keys(key("convert*"))


def test_a_migration_waits_for_the_old_releases_worker_to_stop(new_site, monkeypatch):
    site = new_site(workers=0)
    for line in (SAMPLES / "format-1-reboot.jsonl").read_text().splitlines():
        site.ledger.redis.execute_command(*json.loads(line))
    site.ledger.redis.sadd(key("main", "workers"), "old")
    site.ledger.redis.set(key("main", "worker", "old"), '{"name": "old", "machine": "admin"}')
    monkeypatch.setattr(migration, "LONGEST_WAIT", 0)

    with pytest.raises(Refused, match="old still runs an older release"):
        site.ledger.stored_site()
    assert not site.ledger.redis.exists(key("converted"))


def test_a_newer_format_is_refused_even_by_a_worker_that_is_running(site):
    site.ledger.redis.set(key("format"), FORMAT + 1)

    assert f"format {FORMAT + 1}" in site.cli("runs", status=2).stderr
    assert site.workers[0].wait(60) == 2


def test_old_runs_and_events_are_trimmed_but_not_a_run_that_still_holds_a_host(new_site):
    site = new_site()
    site.run("offline wn001 --reason disk")
    site.pool["wn002"].failing.add("health")
    holding = site.run("reboot wn002").id
    site.command("cancel", holding)
    site.settled(holding)
    site.pool["wn003"].add_job()
    site.await_waiting(waiting := site.submit("reboot wn003"), "wn003", "1 job")
    site.workers[0].terminate()
    site.workers[0].wait(60)
    site.configure('keep_history = "1s"')
    time.sleep(1)
    site.start_worker()

    until(lambda: [run.id for run in site.ledger.runs()] == [waiting, holding], 60, "run 1 to go")
    assert not site.ledger.redis.keys(key("run", 1, "*"))
    assert not list(site.ledger.events())
    assert site.ledger.desired()["wn001.sim.test"].holds[0].reason == "disk"


def test_audit_prints_json_lines_oldest_first(site):
    site.run("offline wn001 --reason 'a \"bad\"\ndisk'")
    site.run("online wn001")

    def audit(*options):
        return [json.loads(line) for line in site.cli("audit", *options).stdout.splitlines()]

    holds = [(e["kind"], e["by"], e["hosts"]) for e in audit() if e["kind"] in ("held", "released")]
    assert holds == [("held", "root", ["wn001.sim.test"]), ("released", "root", ["wn001.sim.test"])]
    assert {event["run"] for event in audit("--run", "2", "--from", "2020-01-01")} == {2}
    assert audit("--to", "2020-01-01") == []
    assert audit("--from", "7d", "--run", "2") and not audit("--to", "7d")
    assert "is not a time" in site.cli("audit", "--from", "soon", status=2).stderr


@pytest.fixture
def over_tls():
    """A site whose Redis has a certificate for localhost, which no system trusts."""
    with Site(SimulatedPool(1)) as site, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        site.port, site.certificate = probe.getsockname()[1], site.folder / "redis.crt"
        probe.close()
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        files = f"-addext subjectAltName=DNS:localhost -keyout redis.key -out {site.certificate}"
        subprocess.run(f"{make} {files}".split(), cwd=site.folder, check=True, capture_output=True)
        tls = (
            f"--tls-port {site.port} --tls-cert-file redis.crt --tls-key-file redis.key --tls-auth-clients no"
        )
        site.start_redis("--bind", "127.0.0.1", *tls.split())
        yield site


@pytest.mark.parametrize("url", ["rediss://localhost:{port}", "rediss://127.0.0.1:{port}?ssl_ca_certs={ca}"])
def test_an_untrusted_certificate_and_one_for_another_name_are_refused(over_tls, url):
    url = url.format(port=over_tls.port, ca=over_tls.certificate)

    with pytest.raises(RedisError, match="CERTIFICATE_VERIFY_FAILED"):
        Ledger(url, "main").redis.ping()
    with pytest.raises((OperationalError, RedisError), match="CERTIFICATE_VERIFY_FAILED"):
        make_app(over_tls.direct, url).connection().connect()


def test_a_run_works_over_tls_with_a_password_that_is_never_shown(over_tls):
    site, password = over_tls, "s3cret/@:#?%x"
    (site.folder / "password").write_text(password + "\n")
    site.ledger.redis.config_set("requirepass", password)
    site.configure(f"""
        redis_url = "rediss://localhost:{site.port}?ssl_ca_certs={site.certificate}"
        redis_password_file = "password"
    """)
    site.start_worker(wait=False)
    site.cli("offline", "wn001", "--reason", "disk")
    assert site.pool["wn001"].closed

    site.redis.kill()
    refusal, log = site.cli("runs", status=2).stderr, site.folder / "worker.log"
    until(lambda: "Redis does not answer" in log.read_text(), 60, "the worker to notice")
    assert "s3cret" not in refusal + log.read_text()


def test_reads_of_some_lanes_agree_with_reads_of_all(new_site):
    ledger = new_site(workers=0).ledger
    change, runs = ledger.change(), range(1, RUNS_A_READ + 3)
    hosts = [f"wn{number}" for number in range(RECORDS_A_READ + 1)]
    failed = Lane("bad", state="failed", host_state="closed", notes=Notes(silent=True))
    change.put_lanes(1, "work", [Lane(host, why='it said "state":"failed"') for host in hosts])
    change.put_lanes(runs[-1], "work", [failed, Lane("good", state="done")])
    change.commit()

    wanted = mention("state", "failed"), mention("host_state")
    assert ledger.lanes_mentioning(dict.fromkeys(runs, "work"), *wanted) == {runs[-1]: [failed]}
    assert ledger.lanes_without_notes(runs[-1])["bad"].is_out
    assert list(ledger.lanes(1, hosts=["absent", *hosts[:0:-1]])) == hosts[:0:-1]
    assert ledger.runs_with_lanes(runs, {"bad"}) == {runs[-1]}
    assert ledger.runs_with_lanes(runs, {"wn7", "good", "absent"}) == {1, runs[-1]}
