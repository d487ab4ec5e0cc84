"""Runs real_cases.py with no network but loopback: here one quick case for each CLI, and all in `tox -e agents`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import ROOT
from tests.support.real_clis import CLIS, PINNED, offline

CASES = os.environ.get("SKILLOPT_TEST_CLI_CASES", "quick")
NONE_CHOSEN = pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", CLIS)
def test_a_real_cli(name, tmp_path):
    cases = [Path(__file__).with_name("real_cases.py"), "-k", f"{name} and ({CASES})"]
    quietly = ["-v", "--tb=short", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", "-p", "no:anyio"]
    command = [*offline(tmp_path), sys.executable, "-m", "pytest", *cases, *quietly]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    print(ran.stdout, ran.stderr)
    if ran.returncode == NONE_CHOSEN and CASES != "quick":
        pytest.skip("none of the chosen cases is for this CLI")
    assert ran.returncode == 0
    assert "skipped" not in ran.stdout.splitlines()[-1]


def test_the_manual_says_which_versions_are_run():
    assert len(PINNED) == len(CLIS)
    assert [pin for pin in PINNED.values() if pin not in (ROOT / "docs/agents.md").read_text()] == []
