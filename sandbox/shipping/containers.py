"""The Dockerfile and docker-compose.yml, built by Podman and run by Docker Compose, beside a real pool.

No registry is asked. The base images are replaced by Debian 13, with its Redis and this machine's Python.
"""

import platform
import shutil
import ssl
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from sandbox import Lab, until
from sandbox.lab import HOME
from sandbox.shipping.judge import upgraded_meanwhile
from sandbox.shipping.packages import PYTHON, ROOT, run

PROJECT, BACKUP = "poolkeeper", "/var/lib/poolkeeper/ledger.jsonl"
PYTHON_IMAGE, REDIS_IMAGE = "docker.io/library/python:3.15-slim", "docker.io/library/redis:8"
SETTINGS = """\
[containers]
base_hosts_file = "{hosts}"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]  # Podman's own may be more than a machine allows.
[network]
network_backend = "netavark"
network_config_dir = "{folder}/networks"
"""


def check(folder: Path) -> Iterator[str]:
    podman = podman_in(folder)
    try:
        import_base_image(podman, folder)
        tags = [f"--tag=docker.io/library/{PROJECT}-{service}" for service in ("worker", "server")]
        run(*podman, "build", "--pull=never", "--network=host", "--format=docker", *tags, ROOT)
        yield "Podman built the Dockerfile."
        with Lab(workers=1) as lab:
            yield from run_services(lab, folder)
    finally:
        run(*podman, "rmi", "--all", "--force")


def podman_in(folder: Path) -> list[str]:
    """With a store of its own. Its usual runtime, crun, does not work beside cgroups of both versions."""
    places = [f"--root={folder}/images", f"--runroot={folder}/run", f"--tmpdir={folder}/tmp"]
    return ["podman", *places, "--runtime=runc"]


def run_services(lab: Lab, folder: Path) -> Iterator[str]:
    project, socket, settings = folder / PROJECT, folder / "podman.sock", folder / "containers.conf"
    prepare(lab, project)
    settings.write_text(SETTINGS.format(hosts=lab.folder / "etc-hosts", folder=folder))
    # In the pool's network, so that the containers' bridge and firewall rules stay off this machine's.
    network = f"--net=/run/netns/poolkeeper-{lab.name}"
    podman = ["nsenter", network, "env", f"CONTAINERS_CONF={settings}", *podman_in(folder)]

    def compose(*words: str) -> str:
        return run("docker-compose", f"--host=unix://{socket}", *words, cwd=project)

    def check_health(starting: Future[str]) -> bool:
        """Podman leaves this to a timer of systemd's, and this machine may have none."""
        for container in run(*podman, "ps", "--quiet").split():
            subprocess.run([*podman, "healthcheck", "run", container], capture_output=True, check=False)
        return starting.done()

    with ExitStack() as stack:
        threads, log = (
            stack.enter_context(ThreadPoolExecutor()),
            stack.enter_context((folder / "log").open("w")),
        )
        engine = subprocess.Popen([*podman, "system", "service", "--time=0", f"unix://{socket}"], stderr=log)
        stack.callback(engine.wait)
        stack.callback(engine.terminate)
        until(socket.exists, 60, "Podman")
        stack.callback(compose, "down", "--volumes")
        try:
            starting = threads.submit(compose, "up", "--detach", "--no-build", "--wait")
            until(lambda: check_health(starting), 400, "the services to be healthy")
            starting.result()
            yield "Docker Compose started Redis, two workers and the server, and all are healthy."
            with upgraded_meanwhile(lab):
                compose("exec", "-T", "server", "poolkeeper", "upgrade", "--yes")
            yield "They upgraded a pool."
            compose("exec", "-T", "worker", "poolkeeper", "backup", BACKUP)
            compose("stop", "worker")
            compose("run", "-T", "--rm", "--no-deps", "worker", "poolkeeper", "restore", BACKUP, "--replace")
            compose("start", "worker")
            assert "upgrade" in compose("exec", "-T", "server", "poolkeeper", "runs")
            yield "The ledger was backed up and restored."
        except Exception:
            for container in run(*podman, "ps", "--all", "--quiet").split():
                print(run(*podman, "inspect", "--format={{json .State.Health}}", container), file=sys.stderr)
            print(compose("logs", "--tail=30"), file=sys.stderr)
            raise


def import_base_image(podman: list[str], folder: Path) -> None:
    """One image stands in for both. It is kept beside the sandbox's, since it takes minutes to make."""
    archive = HOME / f"container-base-{platform.python_version()}.tar"
    if not archive.exists():
        root = folder / "base"
        run("mmdebstrap", "--variant=minbase", "--include=ca-certificates,redis-tools", "trixie", root)
        (root / "usr/local/bin/redis-server").symlink_to("/usr/bin/redis-check-rdb")
        run("cp", "-a", PYTHON.parents[1], root / "opt/python")
        for name, words in {"python": "", "pip": "-m pip"}.items():
            script = root / "usr/local/bin" / name
            script.write_text(f'#!/bin/sh\nexec /opt/python/bin/python3 {words} "$@"\n')
            script.chmod(0o755)
        shutil.copy(ssl.get_default_verify_paths().cafile, root / "opt/python/authorities.pem")
        run("tar", "-C", root, "-cf", draft := folder / "base.tar", ".")
        shutil.move(draft, archive)
    settings = (
        "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/opt/python/bin",
        "PIP_CERT=/opt/python/authorities.pem",
    )
    run(*podman, "import", *(f"--change=ENV {each}" for each in settings), archive, PYTHON_IMAGE)
    run(*podman, "tag", PYTHON_IMAGE, REDIS_IMAGE)


def prepare(lab: Lab, project: Path) -> None:
    """As docs/deployment.md says."""
    shutil.copytree(ROOT / "config", project / "config")
    shutil.copy(ROOT / "docker-compose.yml", project)
    config = project / "config/compose/poolkeeper.toml"
    text = config.read_text().replace("cm.example.org", lab.fqdn("cm"))
    config.write_text(text.replace("dnf -y upgrade condor", "copy-binaries"))
    (secrets := project / "secrets").mkdir()
    (secrets / "ledger").mkdir()
    (secrets / "redis_password").write_text(run("openssl", "rand", "-hex", "32"))
    (secrets / "known_hosts").write_text(lab.on_admin("ssh-keyscan", *map(lab.fqdn, lab.hosts)) + "\n")
    shutil.copy(lab.folder / "admin/tokens/admin", secrets / "condor_token")
    shutil.copy(lab.folder / "admin/id", secrets / "ssh_key")
    run(
        "sh", "-c", "chmod -R go= secrets/* && chown -R 10001 secrets/* && chmod -R go=rX config", cwd=project
    )
