"""What a site would download: poolkeeper's wheel, and Debian's packages for hosts that have no route out."""

import subprocess
import sys
from pathlib import Path

from sandbox.lab import Lab, LabError

ROOT = Path(__file__).parents[2]
PYTHON = Path(sys.executable).resolve()


def run(*argv: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(
        argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise LabError(f"{' '.join(map(str, argv))} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def build_wheel(folder: Path) -> Path:
    """From what .dockerignore lets into an image, by way of the source archive."""
    (source := folder / "source").mkdir()
    wanted = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    run("cp", "-a", *wanted, source, cwd=ROOT)
    run(sys.executable, "-m", "uv", "build", "--out-dir", folder, source)
    run("rm", "-r", source)
    return next(folder.glob("*.whl"))


def install_debs(lab: Lab, hosts: list[str], *names: str) -> None:
    """The image's own apt fetches them, on a scratch copy of it that has this machine's network."""
    scratch = lab.shared / "debs"
    script = """
        mkdir -p upper work root
        mount -t overlay overlay -o "lowerdir=$0/,upperdir=upper,workdir=work" root
        chroot root apt-get update -qq
        chroot root apt-get install -qq --download-only --no-install-recommends "$@"
        cp root/var/cache/apt/archives/*.deb ."""
    scratch.mkdir()
    run("unshare", "--mount", "sh", "-ec", script, lab.folder / "image", *names, cwd=scratch)
    for host in hosts:
        lab.on(host, "DEBIAN_FRONTEND=noninteractive dpkg -i /shared/debs/*.deb", timeout=300)
    run("rm", "-r", scratch)
