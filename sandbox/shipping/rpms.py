"""Upgrades by the real rpm, of packages that condor.spec makes from Debian's programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox import Keeper, Lab, Version, jobs, until
from sandbox.shipping.judge import require_open, upgraded_meanwhile
from sandbox.shipping.packages import install_debs, run

COMMANDS = {
    "install": "rpm -U --nodeps --replacepkgs /shared/new.rpm",
    "rollback": "rpm -U --nodeps --oldpackage /shared/old.rpm",
}
MAIN_FILE, SECURITY_FILE = "/etc/condor/condor_config", "/etc/condor/config.d/00-security"


def check(folder: Path) -> Iterator[str]:
    with pool_on_rpms(folder, "23", old_security_file="00-security") as (lab, keeper):
        yield from within_a_version(lab, keeper)
    with pool_on_rpms(folder, "23-25", old_security_file="00-htcondor-9.0.config") as (lab, keeper):
        with upgraded_meanwhile(lab):
            keeper("upgrade", "--yes", "--skip-major", timeout=600)
        assert "00-htcondor-9.0.config" not in lab.drop_ins("cm")
        yield "upgrade went from 23 to 25, whose package deletes the old security file."


def within_a_version(lab: Lab, keeper: Keeper) -> Iterator[str]:
    keeper("doctor")
    yield "doctor finds no problem with the RPM's paths and default config."

    for host in lab.hosts:
        lab.on(host, f"echo 'SITE_EDIT = kept' >>{SECURITY_FILE}")
    master = lab.on("wn001", "pgrep -x condor_master")
    watched = f"{COMMANDS['install']} && pgrep -x condor_master >/shared/master"
    keeper.configure(commands=COMMANDS | {"install": watched})
    job = jobs.plain(lab, host="wn001").wait_running()
    number = str(keeper.json("rolling-upgrade", "wn001", "--yes", "--detach")["id"])
    until(lambda: "1 job" in keeper("show", number).stdout, 120, "wn001 to drain")
    job.finish()
    keeper("watch", number)
    assert (lab.shared / "master").read_text().strip() == master and not job.evictions
    assert set(lab.builds("wn001").values()) == {lab.new_build}
    yield "rpm restarted nothing, and rolling-upgrade brought the daemons to the new build."

    lab.on("wn001", f"echo 'SITE_EDIT = lost' >>{SECURITY_FILE}.rpmnew")
    assert "00-security.rpmnew" in lab.drop_ins("wn001")
    keeper("reconfig", "wn001", "--yes")
    assert lab.on("wn001", "condor_config_val -startd SITE_EDIT") == "kept"
    yield "An edited file in config.d stayed in force, and its .rpmnew was ignored."

    keeper.configure(commands=COMMANDS)
    keeper("undo", number, "--yes")
    assert set(lab.builds("wn001").values()) == {lab.old_build}
    yield "undo went back to the old package."

    lab.on("wn001", f"echo 'SITE_POLICY = ours' >>{MAIN_FILE}")
    keeper("reconfig", "wn001", "--yes")
    with upgraded_meanwhile(lab):
        stopped = keeper.json("upgrade", "--yes", status=1)
        assert f"{MAIN_FILE}.rpmsave" in str(stopped), stopped
        assert lab.installed_build("cm") == lab.old_build
        lab.on("wn001", f"grep SITE_POLICY {MAIN_FILE}.rpmsave >/etc/condor/config.d/50-site")
        lab.on("wn001", f"rm {MAIN_FILE}.rpmsave")
        keeper("retry", str(stopped["id"]))
        keeper("watch", str(stopped["id"]))
    assert lab.on("wn001", "condor_config_val -startd SITE_POLICY") == "ours"
    require_open(lab)
    yield "upgrade stopped where an edited condor_config became an .rpmsave, and retry finished it."


@contextmanager
def pool_on_rpms(folder: Path, htcondor: Version, old_security_file: str) -> Iterator[tuple[Lab, Keeper]]:
    with Lab(workers=1, htcondor=htcondor) as lab, Keeper(lab, commands=COMMANDS) as keeper:
        build_rpm(lab, folder, "old", 1, old_security_file)
        build_rpm(lab, folder, "new", 2, "00-security")
        install_debs(lab, lab.hosts, "rpm")
        script = """set -e
            systemctl stop condor
            dpkg -L condor | grep -E '^/(usr/(s?bin|lib|libexec)|etc/condor)/' | grep -v tmpfiles.d |
              while read -r path; do [ -d "$path" ] || rm -f "$path"; done
            echo /usr/lib64 >/etc/ld.so.conf.d/lib64.conf
            rpm -i --nodeps /shared/old.rpm
            systemctl daemon-reload
            systemctl start condor"""
        for host in lab.hosts:
            lab.on(host, script)
        listed = "condor_status -any -af MyType"
        wanted = ["DaemonMaster"] * len(lab.hosts) + ["Machine", "Negotiator", "Scheduler"]
        until(
            lambda: sorted(x for x in lab.on("cm", listed, check=False).split() if x in wanted) == wanted,
            180,
            "the pool to come up from its RPMs",
        )
        yield lab, keeper


def build_rpm(lab: Lab, folder: Path, build: str, release: int, security_file: str) -> None:
    debs = lab.folder / "image/opt/debs"
    macros = {
        "_topdir": folder,
        "_rpmdir": lab.shared,
        "_rpmfilename": f"{build}.rpm",
        "_buildshell": "/bin/bash",
        "unpacked": debs / build,
        "build_version": (debs / f"{build}.version").read_text().split()[1],
        "build_release": release,
        "security_file": security_file,
    }
    options = [f"--define={name} {value}" for name, value in macros.items()]
    run("rpmbuild", "-bb", *options, Path(__file__).with_name("condor.spec"))
