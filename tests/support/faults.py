"""The result that a disturbed run must still reach, and what a clean stop looks like."""

import json
import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.support import hidden_rules
from tests.support.forks import FORKS
from tests.support.project import OPENAI, write_suite
from tests.support.server import ModelServer

TASK = hidden_rules.HiddenRules()
SPLITS = hidden_rules.splits(test=1, topics=hidden_rules.TOPICS[:6])
KEYS = ("openai-key-for-tests", "anthropic-key-for-tests")
#: A conftest.py. The waits themselves are tested on a simulated clock.
QUICK_RETRIES = "from pytest_skillopt.models import client\nclient.FIRST_WAIT = 0.01\n"


def stored_keys(folder):
    """The keys of the replies in a cache or a journal, read without the product's own code."""
    path = folder / "calls-v1.sqlite"
    if not path.exists():
        return set()
    with closing(sqlite3.connect(path)) as database:
        return {key for (key,) in database.execute("SELECT key FROM calls")}


def _essentials(run):
    result = json.loads((run / "result.json").read_text())
    return {key: result[key] for key in ("status", "verdict", "held_out", "validation", "edits")}


@dataclass(frozen=True)
class Undisturbed:
    best_skill: str
    result: dict

    @classmethod
    @cache
    def once(cls):
        with tempfile.TemporaryDirectory() as folder, ModelServer(TASK) as server:
            write_suite(Path(folder, "desk"), SPLITS)
            command = [*FORKS.python(), "-m", "pytest", "--skillopt-train", "desk", *OPENAI]
            subprocess.run(command, cwd=folder, env=os.environ | server.environment, check=True, capture_output=True)
            (run,) = Path(folder).glob("outputs/desk/*-train")
            assert _essentials(run)["verdict"] == "improved"
            return cls((run / "best_skill.md").read_text(), _essentials(run))

    def assert_reached(self, project, ran, *, resumed=False):
        assert ran.ret == 0
        ran.assert_outcomes(passed=2 * len(SPLITS["test"]))
        assert (project.best_skill(), _essentials(project.runs()[-1])) == (self.best_skill, self.result)
        if resumed:
            assert len(project.runs()) == 1


def assert_clean_stop(ran, said):
    output = ran.stdout.str() + ran.stderr.str()
    assert ran.ret == 2
    assert said in " ".join(output.split())
    assert "Traceback" not in output
    assert "INTERNALERROR" not in output


def assert_no_key(project, ran):
    written = [path.read_bytes() for path in project.path.rglob("*") if path.is_file()]
    everything = b"".join(written) + (ran.stdout.str() + ran.stderr.str()).encode()
    assert [key for key in KEYS if key.encode() in everything] == []
