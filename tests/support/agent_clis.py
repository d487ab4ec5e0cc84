"""Stand-ins for Claude Code and Cursor, on a PATH of their own. What the real CLIs' tests share."""

import json
import os
import sys
from pathlib import Path

import pytest

from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.core.settings import Settings
from tests.support import stand_in_cli
from tests.support.acting import REGISTRY, SKILL, MemoryBroker
from tests.support.replies import provider_of

PROGRAMS = dict(zip(["claude-code", "cursor"], stand_in_cli.FOLDERS, strict=True))
EACH = pytest.mark.parametrize("provider", PROGRAMS)


class CountingBroker(MemoryBroker):
    """Keeps what each call spent, a failed one too."""

    def __init__(self):
        super().__init__()
        self.spent = []

    def settle(self, ticket_id, receipt):
        super().settle(ticket_id, receipt)
        self.spent.append(receipt.reply)


def warnings_of(agent, provider, skill=SKILL):
    setup = Setup("eval", skill, [], Settings(), provider_of(provider), True, [])
    REGISTRY.agents[agent].require(setup)
    return " ".join(setup.warnings)


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Gives what each run of a stand-in saw."""
    for folder in ("bin", "home"):
        (tmp_path / folder).mkdir()
    source = Path(stand_in_cli.__file__).read_text()
    for name in PROGRAMS.values():
        program = tmp_path / "bin" / name
        if os.name == "nt":  # As npm installs them.
            program.with_suffix(".py").write_text(source)
            program.with_suffix(".cmd").write_text(f'@"{sys.executable}" "%~dp0{name}.py" %*\n')
        else:
            program.write_text(f"#!{sys.executable} -S\n{source}")
            program.chmod(0o755)
    for name, value in {"PATH": "bin", "HOME": "home", "STAND_IN_LOG": "log"}.items():
        monkeypatch.setenv(name, str(tmp_path / value))
    yield lambda: [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert list((tmp_path / "home").iterdir()) == []
