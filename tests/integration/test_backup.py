"""Backing the ledger up in mid-run, losing it, and restoring it to a pool that may have gone on."""

import re
import stat
from pathlib import Path

import pytest

from poolkeeper.engine.store import backup, dump
from poolkeeper.engine.store.keys import FORMAT, key
from poolkeeper.errors import Refused
from poolkeeper.requests import tokens
from poolkeeper.requests.restore import Restore
from sandbox import until
from sandbox.simulated import NEW_BUILD, sample

SAMPLE = Path(__file__).with_name("ledgers") / f"format-{FORMAT}-reboot.jsonl"


def back_up(site):
    site.cli("backup", str(path := site.folder / "ledger.backup"))
    return str(path)


def lose_ledger(site):
    for worker in site.workers:
        worker.kill()
        worker.wait()
    site.ledger.redis.flushall()


def holds(site):
    return {
        name[:5]: [hold.owner for hold in each.holds]
        for name, each in site.ledger.desired().items()
        if each.holds
    }


def test_a_restored_reboot_goes_on_from_where_the_hosts_are_and_keeps_later_holds(new_site):
    site = new_site(hosts=5)
    pool, secret = site.pool, tokens.issue(site.ledger, "ana", by="root")
    jobs = {name: pool[name].add_job() for name in ("wn001", "wn002", "wn003")}
    run = site.submit("reboot wn[001-003] --max-out 1")
    site.await_waiting(run, "wn001", "1 job")
    path = back_up(site)

    for name, following in (("wn001", "wn002"), ("wn002", "wn003")):
        pool[name].end_job(jobs[name])
        site.await_waiting(run, following, "1 job")
        pool[name].add_job()
    site.run("offline wn004 --reason 'disk (sda), fan; psu'")
    pool["wn005"].add_job()
    site.await_waiting(site.submit("restart wn005 --max-out 2"), "wn005", "1 job")
    lose_ledger(site)
    since = len(pool.log)
    said = site.cli("restore", path).stdout
    site.start_worker()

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
    path = back_up(site)
    if since == "stopped halfway":
        pool.when("restarted", site.workers[0].kill)
    pool["wn001"].end_job(job)
    if since == "finished":
        assert site.settled(run).state == "succeeded"
        pool["wn001"].add_job(self_checkpoints=True)
    else:
        site.workers[0].wait(90)
    lose_ledger(site)

    site.cli("restore", path)
    site.start_worker()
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
    path = back_up(site)
    site.command("cancel", run)
    site.settled(run)
    site.run("online wn002")
    site.pool["wn003"].cut = True
    lose_ledger(site)

    said = site.cli("restore", path).stdout
    site.start_worker()

    assert "held again: wn002" in said and "`poolkeeper thaw`" in said
    assert holds(site) == {"wn002": ["root"], "wn003": ["restore"]}
    until(lambda: site.pool["wn002"].has_settings, 90, "wn002 to take its older hold")
    assert site.pool["wn001"].as_found and site.ledger.run(run).state == "paused"
    assert site.ledger.freeze() and not site.ledger.redis.exists(proposal)


def test_a_restore_is_refused_with_nothing_changed(new_site):
    site = new_site(workers=0, config='keep_history = "3650d"')
    sample.restore(site, SAMPLE)
    redis, path = site.ledger.redis, Path(back_up(site))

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
    path = back_up(site)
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


def test_a_run_that_was_queued_at_the_backup_reboots_no_host_a_second_time(site):
    site.cli("freeze", "--reason", "not yet")
    site.await_status(run := site.submit("reboot wn001"), "frozen")
    path = back_up(site)
    site.cli("thaw")
    assert site.settled(run).state == "succeeded"
    lose_ledger(site)

    site.cli("restore", path)
    site.start_worker()
    site.cli("thaw")
    site.command("resume", run)

    assert site.settled(run).state == "succeeded"
    assert site.pool.hosts_that("rebooted") == ["wn001"] and site.pool["wn001"].as_found
