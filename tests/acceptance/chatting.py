"""Runs on a lab's admin host, whose network is its own: a server, and people talking to it in chat."""

import json
import subprocess
import sys
from pathlib import Path

from sandbox.serving import Served
from tests.standins import Mattermost, Slack


def main(config, job):
    with Slack() as slack, Mattermost() as mattermost:
        draft = config.with_suffix(".draft")
        draft.touch(mode=0o600)
        draft.write_text(config.read_text() + slack.config(config.parent) + mattermost.config(config.parent))
        draft.replace(config)
        argv = [sys.executable, "-m", "poolkeeper", "--config", config, "serve", "--port", "0"]
        with Served(subprocess.Popen(argv, stderr=subprocess.PIPE, text=True)) as server:
            slack.poolkeeper = mattermost.poolkeeper = server.url
            slack.say("OLU", "reboot wn001 --max-out 2")
            slack.press("ADA", slack.shown("awaiting approval"), "Approve")
            slack.shown("succeeded")
            mattermost.say("OLU", "offline wn002 --reason '<!channel> $(X)\nSTART = TRUE'")
            mattermost.shown("succeeded")
            reads = {"status": "", "inspect": "wn001", "doctor": "wn001", "jobs": "", "why": job}
            print(
                json.dumps(
                    {name: slack.text(slack.say("ADA", f"{name} {what}")) for name, what in reads.items()}
                )
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
