"""Rules at work, with a real Redis and real workers."""

import re
import time
from functools import partial
from itertools import product

import yaml

from poolkeeper.requests.compliance import compliance
from sandbox import until
from sandbox.month import live_a_month
from sandbox.serving import Served
from sandbox.simulated.host import NEW_BUILD, OLD_BUILD
from tests.examples import ROOT
from tests.standins import PATIENCE, Endpoint, Slack, told

COMMANDS = 'commands = {broken = "test -e broken", remount = "remount", rollback = "rollback"}\n'
QUICK = 'every = "1s"\nsettle = "1s"\n'
CVMFS = f'[rules.cvmfs]\nif = "broken"\n{QUICK}offline = true\nrun = ["repair remount", "reboot"]\n'
KERNEL = f'[rules.kernel]\nif = "broken"\n{QUICK}run = "reboot --max-out 1"\n'


def rule(site, name):
    return compliance(site.config.current(), site.ledger, name).rules[0]


def await_state(site, name, host, state, why=""):
    def is_so():
        return any(
            e.name.startswith(host) and e.state == state and why in e.why for e in rule(site, name).hosts
        )

    until(is_so, PATIENCE, f"{host} to be {state}: {why}")


def await_calm(site, name):
    until(
        lambda: not (rule(site, name).hosts or site.ledger.unfinished_runs()), PATIENCE, "the rule to be done"
    )


def runs(site):
    return [run.request.workflow for run in site.ledger.runs()][::-1]


def cured_by(site, what, *hosts):
    for host in hosts:
        site.pool[host].files.add("broken")
        site.pool.when(what, partial(site.pool[host].files.discard, "broken"), host)


def listening(site, endpoint):
    (site.folder / "urls").write_text(endpoint.url.replace("http", "json"))
    return 'notify.urls_file = "urls"\n'


def test_a_sick_host_is_held_mended_proved_and_released_and_other_holds_stay(new_site):
    other = f'[rules.other]\nconstraint = "odd"\n{QUICK}offline = true\n'
    site = new_site(workers=2, config=COMMANDS + CVMFS + other)
    host = site.pool["wn001"]
    site.run("offline wn001 --reason mine")
    host.files.add("odd")
    site.pool.when("ran", site.workers[0].kill)
    cured_by(site, "rebooted", "wn001")
    until(lambda: site.pool.hosts_that("rebooted"), PATIENCE, "the reboot")
    await_calm(site, "cvmfs")

    assert [each.detail for each in site.pool.log if each.what == "ran"] == ["remount", "reboot"]
    assert runs(site)[-2:] == ["prove", "online"]
    assert {hold.owner for hold in site.ledger.desired()[host.name].holds} == {"root", "rule:other"}
    assert host.closed and site.pool.hosts_that("closed").count("wn002") == 0


def test_a_failed_remedy_leads_to_the_next_and_leaves_no_hold(new_site):
    site = new_site(config=COMMANDS + CVMFS)
    site.pool["wn001"].failing.add("remount")
    cured_by(site, "rebooted", "wn001")
    until(lambda: site.pool.hosts_that("rebooted"), PATIENCE, "the reboot")
    await_calm(site, "cvmfs")
    until(lambda: site.pool["wn001"].as_found and not site.ledger.open_runs(), PATIENCE, "the host to open")


def test_a_check_that_fails_everywhere_holds_one_host_and_people_are_told_once(site):
    with Endpoint() as endpoint:
        for host in site.pool.hosts.values():
            host.files.add("broken")
        site.configure(
            listening(site, endpoint) + COMMANDS + CVMFS.replace("offline", 'hosts = "wn[001-003]"\noffline')
        )
        [line] = told(endpoint, "a person is needed")
        assert "repair remount (run 2" in line and "reboot (run 3" in line
        # A worker that dies between sending a message and recording that has it sent again.
        recorded = partial(site.ledger.redis.hvals, "poolkeeper:main:notified")
        until(lambda: recorded() == [site.ledger.end_of("events")], PATIENCE, "the message to be recorded")
        site.workers[0].kill()
        site.start_worker()
        site.await_leader(site.workers[-1])
        site.run("offline cm --reason 'to have something to wait for'")
        told(endpoint, "offline cm")
        assert len(told(endpoint, "max_held")) == len(told(endpoint, "a person is needed")) == 1
        assert len(told(endpoint, "Run ")) == 1
    assert site.pool.most_at_once(among="wn") == 1

    listed = site.json("rules")["rules"][0]
    assert sorted(host["state"] for host in listed["hosts"]) == ["needs-a-person", "waiting", "waiting"]
    assert "max_held is reached" in site.cli("rules").stderr
    site.cli("rearm", "cvmfs")
    until(lambda: len(site.pool.hosts_that("ran", "remount")) == 2, PATIENCE, "the first remedy again")


def test_a_remedy_that_waits_for_a_drain_is_withdrawn_if_the_fault_clears_or_a_person_steps_in(new_site):
    site = new_site(config=f"healing.max_held = 2\n{COMMANDS}{CVMFS.replace('"repair remount", ', '')}")
    hosts = site.pool.execute[:2]
    jobs = [host.add_job() for host in hosts]
    cured_by(site, "rebooted", "wn001", "wn002")
    for host in ("wn001", "wn002"):
        await_state(site, "cvmfs", host, "waiting", "run ")
    until(lambda: "reboot" in runs(site), PATIENCE, "the remedy")

    hosts[0].files.clear()
    site.run("online wn002 --force")
    await_state(site, "cvmfs", "wn002", "needs-a-person", "released by hand")
    until(lambda: all(host.as_found for host in hosts), PATIENCE, "both to open")
    until(lambda: not site.ledger.unfinished_runs(), PATIENCE, "the remedy to end")
    assert not site.pool.hosts_that("rebooted") and all(
        job.id in host.jobs for job, host in zip(jobs, hosts, strict=True)
    )
    assert "failed" not in {run.state for run in site.ledger.runs()}


def test_the_condition_is_looked_at_again_just_before_the_remedy(new_site):
    site = new_site(config=COMMANDS + KERNEL.replace('every = "1s"', 'every = "8s"\nwithin = "10s"'))
    host = site.pool["wn001"]
    job = host.add_job()
    host.files.add("broken")
    until(lambda: host.closed, PATIENCE, "the drain")
    with site.pool.lock:
        host.files.clear()
        host.end_job(job)
    assert site.settled(1).state == "succeeded" and not site.pool.hosts_that("rebooted")
    await_calm(site, "kernel")
    assert runs(site) == ["reboot"]


def test_a_rule_that_is_turned_off_gives_back_the_hosts_that_drain_for_it(new_site):
    site = new_site(config=COMMANDS + KERNEL)
    host = site.pool["wn001"]
    job = host.add_job()
    cured_by(site, "rebooted", "wn001")
    until(lambda: host.closed, PATIENCE, "the drain")
    site.configure(f"{COMMANDS}{KERNEL}enabled = false")
    until(lambda: host.as_found, PATIENCE, "the host to open")
    host.end_job(job)
    site.configure(COMMANDS + KERNEL)
    until(lambda: site.pool.hosts_that("rebooted"), PATIENCE, "the remedy after all")


def test_two_rules_whose_remedies_fail_both_ask_for_a_person_and_an_access_point_needs_no_proof(new_site):
    rules = (
        f'[rules.{name}]\nif = "broken"\n{QUICK}offline = true\nrun = "repair remount"\n' for name in "ab"
    )
    site = new_site(config=f"healing.max_held = 2\n{COMMANDS}{''.join(rules)}")
    hosts = site.pool["wn001"], site.pool["ap"]
    for host in hosts:
        host.failing.add("remount")
        host.files.add("broken")
    for name, host in product("ab", ("wn001", "ap")):
        await_state(site, name, host, "needs-a-person", "remount went wrong")
    for host in hosts:
        host.files.clear()
    until(lambda: all(host.as_found for host in hosts), PATIENCE, "both to open")


def test_a_standing_goal_takes_one_run_reports_lateness_ahead_and_catches_up_hosts_that_were_off(new_site):
    site = new_site(hosts=4)
    site.pool["wn003"].add_job(owner="zoe", limit=86400)
    site.handler.preview(site.request("prove all"))
    site.pool["wn004"].power_off()
    cured_by(site, "rebooted", "wn001", "wn002", "wn003", "wn004")
    with Endpoint() as endpoint:
        goal = KERNEL.replace("--max-out 1", "--max-out 2").replace('"1s"', '"3s"', 1) + 'within = "1h"\n'
        site.configure(listening(site, endpoint) + COMMANDS + goal)
        assert "wn003" in told(endpoint, "may be late. In the way")[0] and told(endpoint, "zoe")
    until(lambda: len(site.pool.hosts_that("rebooted")) == 2, PATIENCE, "two reboots")
    assert runs(site) == ["reboot"] and rule(site, "kernel").unknown[0].name == "wn004.sim.test"
    assert next(host for host in rule(site, "kernel").hosts if host.name.startswith("wn003")).due

    site.pool["wn004"].boot()
    site.pool.add_host("wn005", ["STARTD"])
    cured_by(site, "rebooted", "wn005")
    until(lambda: len(site.pool.hosts_that("rebooted")) == 4, PATIENCE, "the latecomers")
    assert not site.pool.hosts_that("evicted") and "wn003" not in site.pool.hosts_that("rebooted")


def test_a_goal_that_breaks_its_first_host_stops_and_an_undone_build_is_not_installed_again(new_site):
    goal = f'[rules.old]\nconstraint = "old"\n{QUICK}run = "rolling-upgrade --max-out 1"\n'
    site = new_site(config=COMMANDS.replace("{", '{install = "install --broken", '))
    for host in site.pool.execute:
        host.files.add("old")
    site.configure(COMMANDS.replace("{", '{install = "install --broken", ') + goal)
    await_state(site, "old", "wn002", "needs-a-person", "run 1 has stopped")

    assert site.run("undo 1").state == "succeeded"
    until(lambda: "rearm old" in rule(site, "old").problem, PATIENCE, "the rule to halt")
    time.sleep(3)
    assert runs(site) == ["rolling-upgrade", "undo"] and {host.build for host in site.pool.execute} == {
        OLD_BUILD
    }

    site.configure(COMMANDS + goal)
    site.cli("rearm", "old")
    until(lambda: {host.build for host in site.pool.execute} == {NEW_BUILD}, PATIENCE, "the good build")


def test_freeze_stops_rules_and_runs_until_thaw(new_site):
    site = new_site(config=COMMANDS + CVMFS)
    assert "frozen by" in site.cli("freeze", "--reason", "cooling <!here>").stdout
    cured_by(site, "ran", "wn001")
    waiting = site.submit("reboot wn002")
    await_state(site, "cvmfs", "wn001", "waiting", "cooling <!here>")
    site.await_status(waiting, "frozen by .* until `poolkeeper thaw`")
    assert not site.pool.hosts_that("closed") and "frozen" in site.cli("status").stderr
    assert site.run("offline wn003 --reason disk").state == "succeeded"

    site.cli("thaw")
    assert site.settled(waiting).state == "succeeded"
    until(lambda: site.pool.hosts_that("ran", "remount"), PATIENCE, "the remedy")
    assert "has passed" in site.cli("freeze", "--reason", "x", "--until", "2020-01-01T00:00", status=2).stderr


def test_a_preview_acts_on_nothing_and_a_bad_rule_stops_no_other(new_site):
    site = new_site(workers=0, config=f'{COMMANDS}{CVMFS}enabled = false\n[rules.typo]\nif = "brokn"\n')
    site.pool["wn001"].files.add("broken")
    site.pool["wn002"].cut = True
    shown = site.cli("rules", "--dry-run", status=1)
    assert "would request offline, then repair remount" in shown.stdout and "No route" in shown.stdout
    assert "Rule typo: There is no command named brokn" in shown.stderr

    site.start_worker()
    until(lambda: any(e.kind == "rule-failed" for e in site.ledger.events()), PATIENCE, "the complaint")
    assert runs(site) == []
    site.configure(f'{COMMANDS}{CVMFS}[rules.typo]\nif = "brokn"\n')
    until(lambda: site.pool["wn001"].closed, PATIENCE, "the hold")


def test_a_rule_that_leaves_the_config_leaves_no_hold(new_site):
    site = new_site(config=f'[rules.odd]\nconstraint = "odd"\n{QUICK}offline = true\n')
    site.pool["wn001"].files.add("odd")
    await_state(site, "odd", "wn001", "needs-a-person")
    site.configure()
    until(lambda: site.pool["wn001"].as_found, PATIENCE, "the host to open")
    assert runs(site) == ["offline", "prove", "online"]


def test_the_api_chat_and_metrics_tell_of_rules_and_only_admins_freeze(site):
    people = 'people = {ada = {role = "admin", slack = "ADA"}, vic = {slack = "VIC"}}\n'
    site.pool["wn001"].files.add("odd")
    with Slack() as slack:
        site.configure(
            f'{people}[rules.odd]\nconstraint = "odd"\n{QUICK}offline = true\n{slack.config(site.folder)}'
        )
        await_state(site, "odd", "wn001", "needs-a-person")
        with Served(site.spawn("serve", "--port", "0")) as server:
            slack.poolkeeper = server.url
            ada, vic = (server.client(site.cli("token", name).stdout.strip()) for name in ("ada", "vic"))
            assert vic.get("/api/v1/rules").json() == site.json("rules")
            assert 'poolkeeper_rule_hosts_held{pool="main",rule="odd"} 1' in vic.get("/metrics").text
            assert "needs-a-person" in slack.text(slack.say("VIC", "rules"))
            for route, body in {"freeze": {"reason": "x"}, "thaw": None, "rules/odd/rearm": None}.items():
                assert vic.post(f"/api/v1/{route}", json=body).status_code == 403
                assert ada.post(f"/api/v1/{route}", json=body).status_code == 200
            assert vic.get("/api/v1/rules?dry_run=true").status_code == 403
            assert "Only an admin" in slack.text(slack.say("VIC", "freeze --reason x"))
            assert "frozen by ada" in slack.text(slack.say("ADA", "freeze --reason x"))
            assert_alerting_rules_use_only(ada.get("/metrics").text)


def assert_alerting_rules_use_only(metrics):
    shipped = yaml.safe_load((ROOT / "config/prometheus-rules.yml").read_text())
    used = {
        name for each in shipped["groups"][0]["rules"] for name in re.findall(r"poolkeeper_\w+", each["expr"])
    }
    assert used and not [name for name in used if f"# TYPE {name} " not in metrics]


def test_some_days_of_faults_with_workers_killed_leave_nothing_behind():
    problems, counts = live_a_month(hosts=40, seed=1, day=5, days=4)
    assert not problems, "\n".join(problems)
    assert counts["patch"] == 40 and counts["remount"]
