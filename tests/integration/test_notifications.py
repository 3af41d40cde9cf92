"""Notifications, through Apprise to local endpoints."""

from poolkeeper.requests.rights import Caller
from poolkeeper.workers.notifier import send
from tests.standins import Endpoint, told


def notify(site, *endpoints, settings=""):
    urls = [f"{endpoint.url.replace('http', 'json')}/hunter2" for endpoint in endpoints]
    (site.folder / "urls").write_text("\r\n".join(["# The admins", "nonsense://hunter2", "", *urls]))
    site.configure(f'[notify]\nurls_file = "urls"\n{settings}')


def test_people_hear_of_what_needs_them_once(new_site):
    site = new_site(workers=2)
    job = site.pool["wn001"].add_job(owner="zoe")
    site.pool["wn001"].failing.add("reboot")
    with Endpoint() as endpoint:
        notify(site, endpoint, settings='long_wait = "2s"')
        number = site.submit(
            "reboot wn001 --reason '<!channel> @here\nnow'", Caller("olu", "operator", "api")
        )
        [line] = told(endpoint, "needs approval")
        assert "by olu" in line and "now" in line and "<!" not in line and "@here" not in line

        site.command("approve", number)
        assert "wn001" in told(endpoint, "zoe")[0]
        site.pool["wn001"].end_job(job)
        assert "wn001" in told(endpoint, "has a failed host")[0]
        told(endpoint, f"Run {number} failed")
        told(endpoint, f"Run {site.submit('offline wn002 --reason disk')} succeeded")
        assert len(told(endpoint, "needs approval")) == len(told(endpoint, "zoe")) == 1


def test_a_dead_endpoint_holds_nothing_up_and_catches_up_later(site):
    with Endpoint() as dead, Endpoint() as alive:
        dead.trouble = [(503, {}, {})] * 1000
        notify(site, dead, alive)
        assert site.run("offline wn001 --reason disk").state == "succeeded"
        told(alive, "Run 1 succeeded")
        assert site.run("online wn001").state == "succeeded"
        dead.trouble = []
        told(dead, "Run 2 succeeded")
        assert len(told(dead, "Run 1 succeeded")) == len(told(alive, "Run 1 succeeded")) == 1
    log = (site.folder / "worker.log").read_text()
    assert "urls, line 4" in log and "hunter2" not in log


def test_a_message_too_long_for_its_service_arrives_in_parts():
    lines = [f"Run {number} failed. {'x' * 600}" for number in range(20)]
    with Endpoint() as endpoint:
        assert send(f"{endpoint.url.replace('http', 'mmost')}/hunter2", "poolkeeper", "\n".join(lines))
    parts = [body["text"] for *_, body in endpoint.calls]
    assert max(map(len, parts)) <= 4000 and all(line in "".join(parts) for line in lines)
