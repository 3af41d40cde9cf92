"""The ledger over the years: older and newer formats, trimming, export, and TLS."""

import json
import socket
import subprocess
import time
from pathlib import Path

import pytest
from kombu.exceptions import OperationalError
from redis import RedisError

from poolkeeper.engine.ledger import FORMAT, Ledger, key
from poolkeeper.workers.app import make_app
from sandbox import until
from sandbox.simulated import NEW_BUILD, SimulatedPool, Site, sample

SAMPLES = Path(__file__).with_name("ledgers")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_ledger_opens_and_its_runs_finish(new_site, version):
    site = new_site(workers=0, config='keep_history = "3650d"')
    sample.restore(site, SAMPLES / f"format-{version}.jsonl")
    assert [run["state"] for run in site.json("runs")["runs"]] == ["queued", "running", "succeeded"]
    site.start_worker()

    assert [site.settled(run).state for run in (2, 3)] == ["succeeded"] * 2
    assert all(host.build == NEW_BUILD for host in site.pool.hosts.values())
    assert site.pool.hosts_that("rebooted") == ["wn002"]
    assert [name for name, host in site.pool.hosts.items() if not host.as_found] == ["wn003.sim.test"]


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
    assert site.ledger.marks()["wn001.sim.test"].holds[0].reason == "disk"


def test_audit_prints_json_lines_oldest_first(site):
    site.run("offline wn001 --reason 'a \"bad\"\ndisk'")
    site.run("online wn001")

    def audit(*options):
        return [json.loads(line) for line in site.cli("audit", *options).stdout.splitlines()]

    holds = [(e["kind"], e["by"], e["hosts"]) for e in audit() if e["kind"] in ("held", "released")]
    assert holds == [("held", "root", ["wn001.sim.test"]), ("released", "root", ["wn001.sim.test"])]
    assert {event["run"] for event in audit("--run", "2", "--from", "2020-01-01")} == {2}
    assert audit("--to", "2020-01-01") == []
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
