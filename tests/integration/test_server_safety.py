"""Tokens that expire, and that do not cross a network in the clear."""

import ssl
import subprocess

import httpx

from poolkeeper.requests import tokens
from sandbox import until
from sandbox.serving import Served
from tests.standins import PATIENCE

PEOPLE = "people.ana = {}\n"


def test_a_token_expires_after_one_warning_unless_it_is_made_to_last(new_site):
    site = new_site(workers=0, config=PEOPLE)
    usual, lasting = (site.cli("token", "ana", *more).stdout.strip() for more in ([], ["--expires", "never"]))
    assert tokens.find(site.ledger, usual).expires and not tokens.find(site.ledger, lasting).expires
    assert "or never" in site.cli("token", "ana", "--expires", "soon", status=2).stderr

    brief = tokens.issue(site.ledger, "ana", "test", lifetime=1)
    until(lambda: not tokens.find(site.ledger, brief), PATIENCE, "the token to expire")
    site.start_worker()

    def warnings():
        return [event.text for event in site.ledger.events() if event.kind == "token-expires"]

    until(warnings, PATIENCE, "the warning")
    tokens.warn_of_expiry(site.ledger)
    assert len(warnings()) == 1 and tokens.digest(brief)[:8] in warnings()[0]


def test_the_server_serves_tls_and_refuses_a_public_address_without_it(new_site):
    site = new_site(workers=0, config='server.listen = "0.0.0.0"')
    assert "in the clear" in site.cli("serve", "--port", "0", status=2).stderr

    site.configure(PEOPLE + 'server = {certificate_file = "server.crt", key_file = "server.key"}')
    assert "Cannot serve TLS with" in site.cli("serve", "--port", "0", status=2).stderr
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    names = "-addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt"
    subprocess.run(f"{make} {names}".split(), cwd=site.folder, check=True, capture_output=True)
    headers = {"Authorization": f"Bearer {tokens.issue(site.ledger, 'ana', 'test')}"}
    with Served(site.spawn("serve", "--port", "0")) as server:
        trusting = ssl.create_default_context(cafile=site.folder / "server.crt")
        me = httpx.get(f"{server.url}/api/v1/me", headers=headers, verify=trusting, trust_env=False)
    assert server.url.startswith("https://") and me.json()["name"] == "ana"
