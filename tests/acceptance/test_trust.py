"""What hosts advertise, and who they claim to be, is not taken on trust."""

import time

from sandbox import until
from tests.acceptance.judging import our_files


def test_ads_stay_text_and_reach_no_host_outside_the_pools_domains(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab, 'ssh.options = ["ControlPath=none"]', commands={"mark": "touch /marked"})
    address = lab.on("wn001", "head -1 /var/log/condor/.master_address")

    def advertise(name, version="$CondorVersion: 23.9.6 $"):
        ad = f'MyType = "DaemonMaster"\nName = "{name}"\nMachine = "{name}"\nMyAddress = "{address}"\n'
        ad += f"DaemonStartTime = {time.time():.0f}\n"  # Or the collector would seem to have restarted.
        lab.on("cm", "condor_advertise -tcp UPDATE_MASTER_AD", stdin=f'{ad}CondorVersion = "{version}"\n')

    # The bare name resolves to a host of the sandbox, so only the domain check keeps ssh from it.
    for name in ("wn001", f"-oProxyCommand=false.{lab.name}.test", f"$(id);x.{lab.name}.test"):
        advertise(name)
    advertise(lab.fqdn("gaudy"), "\x1b[2J<b>24</b>")
    until(lambda: "gaudy" in lab.on("cm", "condor_status -master"), 30, "the ads")

    shown = k("status")
    assert [line.split()[0] for line in shown.stdout.splitlines()[1:]] == [
        lab.fqdn(name) for name in ("ap", "cm", "gaudy", "wn001")
    ]
    assert "<b>24</b>" in shown.stdout and "\x1b" not in shown.stdout
    assert all(text in shown.stderr for text in ("outside the pool's domains", "-oproxycommand", "$(id)"))
    assert "wn001" not in k.json("roll", "mark", "all", "--dry-run", status=1)["hosts"]

    k("offline", "ap", "--reason", "so that its key is known")
    k("online", "ap")
    lab.on("ap", "rm /etc/ssh/ssh_host_*; ssh-keygen -A && systemctl restart ssh")
    assert "Host key verification failed" in k("roll", "mark", "ap", "--yes", status=1).stdout
    assert not our_files(lab) and not lab.on("ap", "ls /marked", check=False)
