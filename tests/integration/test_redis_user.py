"""A Redis user that is confined to poolkeeper's keys, as the deployment page gives it."""

import re
from pathlib import Path

from sandbox import until

PAGE = Path(__file__).parents[2] / "docs/deployment.md"


def test_the_documented_user_can_do_everything_and_is_denied_nothing(new_site):
    site = new_site(workers=0)
    (rule,) = re.findall(r"^user (poolkeeper .*)$", PAGE.read_text(), re.MULTILINE)
    site.ledger.redis.execute_command("ACL", "SETUSER", *rule.split())
    site.configure(f'redis_url = "{site.redis_url.replace("//", "//poolkeeper:PASSWORD@", 1)}"')
    site.start_worker()
    assert "poolkeeper" in {client["user"] for client in site.ledger.redis.client_list()}

    # A fault, so that Celery has a task to retry.
    site.pool.when("closed", lambda: setattr(site.pool["wn001"], "cut", True))
    site.pool.when("closed", lambda: site.pool.later(0.5, lambda: setattr(site.pool["wn001"], "cut", False)))
    run = site.json("reboot", "wn001", "--yes", "--detach")["id"]
    until(lambda: site.ledger.redis.acl_log() or site.ledger.run(run).settled, 60, "the run")
    assert site.ledger.redis.acl_log() == [] and site.ledger.run(run).state == "succeeded"
    assert "recovered" not in {event.kind for event in site.ledger.events()}

    findings = site.json("doctor", status=None)["findings"]
    assert not [each for each in findings if each["subject"] in ("redis", "workers")]
    assert site.ledger.redis.acl_log() == []
    assert all(name.startswith("poolkeeper:") for name in site.ledger.redis.scan_iter())
