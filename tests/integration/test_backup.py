"""Backing the ledger up in mid-run, losing it, and restoring it to a pool that may have gone on."""

import re
import stat
from pathlib import Path

import pytest

from poolkeeper.engine.store import backup, dump
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.engine.store.ledger import Ledger
from poolkeeper.errors import Refused
from poolkeeper.requests import tokens
from poolkeeper.requests.restore import Restore
from poolkeeper.requests.rights import Caller
from sandbox import until
from sandbox.simulated import NEW_BUILD, sample
from sandbox.simulated.host import SimulatedHost

SAMPLE = Path(__file__).with_name("ledgers") / f"format-{FORMAT}-reboot.jsonl"


def holds(site):
    return {
        name.partition(".")[0]: [hold.owner for hold in each.holds]
        for name, each in site.ledger.desired().items()
        if each.holds
    }


def test_a_restored_reboot_goes_on_from_where_the_hosts_are_and_keeps_later_holds(new_site):
    site = new_site(hosts=5)
    pool, secret = site.pool, tokens.issue(site.ledger, "ana", by="root")
    jobs = {name: pool[name].add_job() for name in ("wn001", "wn002", "wn003")}
    run = site.submit("reboot wn[001-003] --max-out 1")
    site.await_waiting(run, "wn001", "1 job")
    path = site.back_up()

    for name, following in (("wn001", "wn002"), ("wn002", "wn003")):
        pool[name].end_job(jobs[name])
        site.await_waiting(run, following, "1 job")
        pool[name].add_job()
    site.run("offline wn004 --reason 'disk (sda), fan; psu'")
    pool["wn005"].add_job()
    site.await_waiting(site.submit("restart wn005 --max-out 2"), "wn005", "1 job")
    site.lose_ledger()
    since = len(pool.log)
    said = site.restore(path)

    assert "finished with wn001,wn002" in said and f"poolkeeper resume {run}" in said
    assert site.ledger.run(run).state == "paused" and tokens.find(site.ledger, secret)
    assert holds(site) == {"wn003": [f"run {run}"], "wn004": ["root"], "wn005": ["restore"]}
    assert site.ledger.desired()["wn004.sim.test"].holds[0].reason == "disk (sda), fan; psu"
    site.command("resume", run)
    pool["wn003"].end_job(jobs["wn003"])
    assert site.settled(run).state == "succeeded"
    assert pool.hosts_that("rebooted") == ["wn001", "wn002", "wn003"] and not pool.hosts_that("evicted")
    assert {each.host[:5] for each in pool.log[since:] if each.what in ("closed", "opened")} == {"wn003"}
    site.run("online wn[004-005] --force")
    assert all(host.as_found for host in pool.hosts.values())


@pytest.mark.parametrize(
    ("since", "verb"), [("finished", "resume"), ("stopped halfway", "resume"), ("stopped halfway", "cancel")]
)
def test_a_restored_upgrade_installs_nothing_twice_and_leaves_the_pool_on(site, since, verb):
    pool = site.pool
    job = pool["wn001"].add_job()
    site.await_waiting(run := site.submit("upgrade"), "wn001", "1 job")
    path = site.back_up()
    if since == "stopped halfway":
        pool.when("restarted", site.workers[0].kill)
    pool["wn001"].end_job(job)
    if since == "finished":
        assert site.settled(run).state == "succeeded"
        pool["wn001"].add_job(self_checkpoints=True)
    else:
        site.workers[0].wait(90)
    site.lose_ledger()

    site.restore(path)
    site.command(verb, run)

    assert site.settled(run).state == {"resume": "succeeded", "cancel": "cancelled"}[verb]
    assert not pool.hosts_that("evicted")
    assert len(pool.hosts_that("ran", "install")) == len(pool.hosts)
    assert all(host.as_found and host.build == NEW_BUILD for host in pool.hosts.values())


def test_work_that_was_called_off_after_the_backup_does_not_start_again(new_site):
    site = new_site(config='rules.old = { constraint = "old", run = "restart" }')
    site.pool["wn001"].add_job()
    site.await_waiting(run := site.submit("reboot wn001 --evict-after 1h"), "wn001", "1 job")
    site.run("offline wn002 --reason disk")
    site.ledger.redis.set(proposal := key("chat", "proposal", FORMAT, "code"), "{}")
    path = site.back_up()
    site.command("cancel", run)
    site.settled(run)
    site.run("online wn002")
    site.pool["wn003"].cut = True
    site.lose_ledger()

    said = site.restore(path)

    assert "held again: wn002" in said and "`poolkeeper thaw`" in said
    assert holds(site) == {"wn002": ["root"], "wn003": ["restore"]}
    until(lambda: site.pool["wn002"].has_settings, 90, "wn002 to take its older hold")
    assert site.pool["wn001"].as_found and site.ledger.run(run).state == "paused"
    assert site.ledger.freeze() and not site.ledger.redis.exists(proposal)


def test_a_restore_is_refused_with_nothing_changed(new_site):
    site = new_site(workers=0, config='keep_history = "3650d"')
    sample.restore(site, SAMPLE)
    redis, path = site.ledger.redis, site.folder / "ledger.backup"
    site.cli("backup", str(path))

    def refusal(*options):
        before = list(dump.commands(redis))
        said = site.cli("restore", str(path), *options, status=2).stderr
        assert list(dump.commands(redis)) == before
        return said

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "in use: in pool main, run 3 is unfinished" in refusal("--replace")
    redis.delete(key("main", "open"), key("main", "marks"))
    assert "add --replace" in refusal()
    redis.set(key("main", "worker", "w"), '{"name": "w", "machine": "admin2"}')
    redis.sadd(key("main", "workers"), "w")
    assert "worker on admin2" in refusal("--replace")

    redis.flushall()
    assert "backup of another ledger" in site.cli("backup", str(path), status=2).stderr
    site.pool.collector_answers = False
    site.configure('pools.main.collector = "cm.other.test"')
    assert "another pool's" in refusal()
    site.configure()
    for host in site.pool.hosts.values():
        host.cut = True
    assert "No master of pool main answers" in refusal()


def test_a_restore_that_is_cut_short_keeps_commands_out_until_it_is_repeated(new_site, monkeypatch):
    site = new_site(workers=0)
    sample.restore(site, SAMPLE)
    path = site.back_up()
    site.ledger.redis.flushall()
    site.ledger.redis.set("another:program", "its data")
    load = dump.load

    def load_half(redis, commands):
        load(redis, commands[: len(commands) // 2])
        raise KeyboardInterrupt

    monkeypatch.setattr(dump, "load", load_half)
    with pytest.raises(KeyboardInterrupt):
        Restore(site.config, backup.read(Path(path)), replace=False).carry_out("root")

    assert "poolkeeper restore" in site.cli("runs", status=2).stderr
    site.cli("restore", path)
    assert [run.state for run in site.ledger.runs()] == ["paused", "paused", "succeeded", "succeeded"]
    assert site.ledger.redis.get("another:program") == "its data"


def test_a_file_is_whole_or_refused_and_a_failed_backup_keeps_the_last(new_site, monkeypatch, tmp_path):
    site = new_site(workers=0)
    sample.restore(site, SAMPLE)
    redis, path = site.ledger.redis, tmp_path / "ledger.backup"
    redis.zadd(key("main", "idle"), {"a\nperiod": 1799218787.0666184})
    redis.set(key("once", "key"), "1", ex=1000)
    backup.write(redis, path)
    whole = path.read_bytes()

    redis.flushall()
    dump.load(redis, backup.read(path).commands)
    assert redis.zscore(key("main", "idle"), "a\nperiod") == 1799218787.0666184
    assert 0 < redis.ttl(key("once", "key")) <= 1000
    assert redis.xlen(key("events")) == SAMPLE.read_text().count('"poolkeeper:events"')

    lines = whole.splitlines(keepends=True)
    for damaged in (whole[:-9], b"".join(lines[:-1]), lines[0], whole.replace(b"disk", b"desk")):
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(Refused, match="damaged or cut short"):
            backup.read(tmp_path / "damaged")
    (tmp_path / "damaged").unlink()
    with pytest.raises(Refused, match="not a file from"):
        backup.read(site.config_file)
    with pytest.raises(Refused, match="is not a backup"):
        backup.write(redis, site.config_file)

    def fill_disk(_):
        yield ["SET", key("site"), "0"]
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(dump, "commands", fill_disk)
    with pytest.raises(Refused, match=re.escape(f"Cannot write {path}: No space")):
        backup.write(redis, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == whole


def test_a_run_that_was_queued_at_the_backup_goes_on_from_where_the_hosts_are(site):
    pool = site.pool
    site.cli("freeze", "--reason", "not yet")
    site.await_status(run := site.submit("reboot wn[001-002] --max-out 2"), "frozen")
    path = site.back_up()
    pool["wn002"].seconds["advertise"] = 3600
    site.cli("thaw")
    site.await_waiting(run, "wn002", "its master to register")
    until(lambda: site.lane(run, "wn001").state == "done", 90, "wn001 to be done")
    site.lose_ledger()
    pool["wn002"].advertise()
    pool["wn001"].add_job()

    assert "finished with wn001" in site.restore(path)
    assert holds(site) == {"wn002": [f"run {run}"]}
    site.cli("thaw")
    site.command("resume", run)

    assert site.settled(run).state == "succeeded"
    assert sorted(pool.hosts_that("rebooted")) == ["wn001", "wn002"]
    assert all(host.as_found for host in pool.execute)


def test_a_run_whose_approval_was_lost_is_cancelled(new_site):
    site = new_site(config='people.olga = { role = "operator" }')
    run = site.submit("reboot wn001 --jobs evict", Caller("olga", "operator", "cli"))
    assert site.ledger.run(run).state == "awaiting-approval"
    path = site.back_up()
    site.command("approve", run)
    assert site.settled(run).state == "succeeded"
    site.lose_ledger()

    assert "lacks its approval" in site.cli("restore", path).stdout
    assert site.ledger.run(run).state == "cancelled"


SITE_WORKFLOWS = """
from poolkeeper.engine.step import Step
from poolkeeper.engine.workflow import Hosts, workflow
from poolkeeper.steps.commands import Ran
from poolkeeper.steps.emptying import Empty
from poolkeeper.steps.eviction import WAIT
from poolkeeper.steps.gate import Closed, Reopened


class Flashed(Step, frozen=True):
    def needs(self):
        return "empty"

    def apply(self, host):
        host.shell.attempt(host.machine, "touch flashed")


class SeenFlashed(Flashed, frozen=True):
    def was_done(self, host, since):
        return host.shell.attempt(host.machine, "test -e flashed").status == 0


@workflow(changes_hosts=False)
def flash(plan, hosts: Hosts, *, seen: bool = False):
    plan.each("Fetch", hosts, Ran("health", when_empty=False))
    plan.each("Flash", hosts, Closed(), Empty(WAIT), SeenFlashed() if seen else Flashed(), Reopened())
"""


def test_a_sites_own_step_says_whether_it_was_done(new_site):
    site = new_site(workers=0)
    (folder := site.folder / "workflows").mkdir(mode=0o700)
    (folder / "flash.py").write_text(SITE_WORKFLOWS)
    (folder / "flash.py").chmod(0o600)
    site.configure(f'workflows_dir = "{folder}"')
    site.start_worker()
    for name in ("wn001", "wn002"):
        site.pool[name].add_job()
    site.cli("flash", "wn001", "--seen", "--yes", "--detach")
    site.cli("flash", "wn002", "--yes", "--detach")
    site.await_waiting(1, "wn001", "1 job")
    site.await_waiting(2, "wn002", "1 job")
    path = site.back_up()
    site.pool["wn001"].end_jobs()
    site.command("cancel", 2)
    assert [site.settled(run).state for run in (1, 2)] == ["succeeded", "cancelled"]
    site.lose_ledger()

    said = site.cli("restore", path).stdout

    assert "Run 1 had finished with wn001" in said and "Run 2 skips wn002" in said


def test_queues_that_were_drained_or_released_since_the_backup_refuse_jobs(site):
    queue, before = site.pool["ap"], site.back_up("before")
    site.run("drain-queue ap --reason retiring")
    drained = site.back_up("drained")
    site.lose_ledger()

    assert "Refusing new jobs since the backup, and now held by `restore`: ap" in site.restore(before)
    assert not site.ledger.desired()[queue.name].gate_holds
    site.run("online ap --force")
    assert not queue.refusals
    site.lose_ledger()

    assert "held again: ap" in site.restore(drained)
    until(lambda: queue.refusals, 90, "the queue to refuse jobs again")
    assert holds(site) == {"ap": ["root"]}


def test_two_pools_in_one_ledger_are_each_restored(new_site):
    far = 'pools = { main = {}, far = { collector = "cm.far.test", domains = ["far.test"] } }'
    site = new_site(workers=0, config=far)
    host = site.pool.hosts["wn009.far.test"] = SimulatedHost(site.pool, "wn009.far.test", ["STARTD"])
    for name in ("main", "far"):
        site.workers.append(site.spawn("--pool", name, "worker"))
    host.add_job()
    site.run("offline wn001 --reason disk")
    site.cli("--pool", "far", "reboot", "wn009", "--prove", "none", "--yes", "--detach")
    site.await_waiting(2, host.name, "1 job")
    path = site.back_up()
    site.run("offline wn002 --reason fan")
    host.end_jobs()
    assert site.settled(2).state == "succeeded"
    site.lose_ledger()

    about_main, about_far = site.cli("restore", path).stdout.split("`poolkeeper --pool far`")

    assert "still held: wn002" in about_main and "Run 2" not in about_main
    assert "Run 2 had finished with wn009" in about_far and "resume 2" in about_far
    assert holds(site) == {"wn001": ["root"], "wn002": ["root"]}
    assert not Ledger(site.redis_url, "far").desired()[host.name].holds
