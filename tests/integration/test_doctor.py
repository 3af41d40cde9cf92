"""What `doctor` says of Redis and the workers, where there is no pool to look at."""

import json
import os
import subprocess
import sys

from sandbox import until


def test_doctor_judges_redis_and_misses_the_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doctor")
    socket, config = folder / "redis.sock", folder / "poolkeeper.toml"
    config.write_text(f'state_dir = "state"\nredis_url = "unix://{socket}"')

    def doctor():
        command = [sys.executable, "-m", "poolkeeper", "--config", config, "doctor", "--json"]
        done = subprocess.run(command, env=os.environ | {"CONDOR_CONFIG": "/dev/null"}, capture_output=True)
        assert done.returncode == 1, done.stderr
        return " ".join(f"{each['text']} {each['fix']}" for each in json.loads(done.stdout)["findings"])

    assert "Redis does not work" in doctor()
    careless = ["--port", "0", "--unixsocket", socket, "--save", "", "--maxmemory-policy", "allkeys-lru"]
    with subprocess.Popen(["redis-server", *careless], cwd=folder, stdout=subprocess.DEVNULL) as redis:
        try:
            until(socket.exists, 30, "Redis to listen")
            report = doctor()
        finally:
            redis.kill()
    for finding in ("appendonly yes", "maxmemory-policy noeviction", "No worker", "no collector is named"):
        assert finding in report
