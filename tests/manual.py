"""Runs commands as an operator would, and the manual's steps as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
DROVER = Path(sys.executable).with_name("drover")


def run(*command, status=0, env=None, **options):
    """Gives all that it printed."""
    env = os.environ | {"PATH": f"{DROVER.parent}:{os.environ['PATH']}"} | (env or {})
    done = subprocess.run(
        command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=150, **options
    )
    assert done.returncode == status and "Traceback" not in done.stdout, done.stdout
    return done.stdout


def follow(page, heading, **options):
    """The first shell block under a heading."""
    section = re.split(rf"\n#+ {heading}\n", (ROOT / "docs" / page).read_text())[1]
    return run("sh", "-ec", re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1], **options)
