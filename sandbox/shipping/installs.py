"""poolkeeper, installed by pip outside the checkout, upgrades a pool."""

from collections.abc import Iterator
from pathlib import Path

from sandbox import Keeper, Lab
from sandbox.shipping.judge import upgraded_meanwhile
from sandbox.shipping.packages import PYTHON, ROOT, build_wheel, run


def from_wheel(folder: Path) -> Iterator[str]:
    yield from install_and_upgrade(folder, str(build_wheel(folder)))


def from_git(folder: Path) -> Iterator[str]:
    """The last commit, and not the files as they stand."""
    yield from install_and_upgrade(folder, f"git+{ROOT.as_uri()}")


def install_and_upgrade(folder: Path, source: str) -> Iterator[str]:
    run(PYTHON, "-m", "venv", venv := folder / "venv")
    run(venv / "bin/pip", "install", "--no-compile", source, cwd=folder)
    (installed,) = venv.glob("lib/*/site-packages/poolkeeper")
    tracked = run(
        "git", "ls-tree", "-r", "--name-only", "HEAD", "poolkeeper", "workers", "workflows", cwd=ROOT
    )
    missing = [
        name for name in tracked.split() if not (installed / name.removeprefix("poolkeeper/")).exists()
    ]
    assert not missing, f"The package lacks {missing}."
    yield f"pip installed {source}, with every file of the package."

    program = ["env", "-C", str(folder), "-u", "PYTHONPATH", str(venv / "bin/poolkeeper")]
    with Lab(workers=1) as lab, Keeper(lab, program=program) as keeper:
        with upgraded_meanwhile(lab):
            keeper("upgrade", "--yes")
        worker = keeper.json("service", "status")["processes"]["worker-main"]
        assert Path(f"/proc/{worker}/cmdline").read_text().startswith(str(venv))
    yield "Its own worker upgraded a pool, and a job resumed from its checkpoint."
