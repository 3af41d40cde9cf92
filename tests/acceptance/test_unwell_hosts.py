"""Hosts with a full disk, or with a strict sudo or sshd."""

from sandbox import jobs
from tests.acceptance.judging import is_closed, our_files

COUNT = "hostname -s >>/shared/patched"


def fill(lab, host, folder):
    """Puts the folder, as it is, on a disk with no room left."""
    small = f"mkdir -p {folder} /small && mount -t tmpfs -o size=256k tmpfs /small && cp -a {folder}/. /small"
    lab.on(host, f"{small} && mount --bind /small {folder} && ! cat /dev/zero >/small/.filler")


def test_a_full_disk_fails_its_host_by_name_and_a_retry_acts_once(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, commands={"patch": COUNT})
    job = jobs.plain(lab).wait_running()
    fill(lab, "wn001", "/etc/condor/config.d")
    assert "disk full" in k("roll", "patch", "wn001", "--yes", status=1).stdout
    assert not our_files(lab) and (job.finish().starts, job.evictions) == (1, 0)

    lab.on("wn001", "umount /etc/condor/config.d /small")
    fill(lab, "wn001", "/var/lib/poolkeeper")
    k("retry", "1", status=None)
    assert "disk full" in k("watch", "1", status=1).stdout
    assert is_closed(lab, "wn001") and not (lab.shared / "patched").exists()

    lab.on("wn001", "rm /small/.filler")
    k("retry", "1")
    k("watch", "1")
    assert (lab.shared / "patched").read_text() == "wn001\n" and not our_files(lab)


def test_a_sudo_that_wants_a_terminal_is_named_and_one_session_a_connection_is_enough(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, 'ssh = { user = "ops", sudo = true }', commands={"patch": COUNT})
    lab.write("wn001", "/etc/sudoers.d/tty", "Defaults requiretty\n", 0o440)
    assert "must have a tty" in k("roll", "patch", "wn001", "--yes", status=1).stdout

    lab.write("wn001", "/etc/ssh/sshd_config.d/one.conf", "MaxSessions 1\n")
    lab.on("wn001", "rm /etc/sudoers.d/tty; systemctl restart ssh; pkill -KILL -u ops; true")
    k("retry", "1")
    k("watch", "1")
    assert (lab.shared / "patched").read_text() == "wn001\n" and not our_files(lab)
