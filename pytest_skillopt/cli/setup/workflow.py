"""The GitHub workflow that gates a project's skills with this repository's Action."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_skillopt.cli.project import say
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.formats.paths import project_root
from pytest_skillopt.models.specs import model_spec

WORKFLOW_FILE = Path(".github", "workflows", "skills.yml")
#: The Action is wherever its user keeps this repository.
SOME_ACTION = "OWNER/pytest-skillopt@REF"
_TEXT = """\
name: skills
on:
  pull_request:
  push:
    branches: [main, master]  # Fills the cache that every pull request can read.
permissions:
  contents: read
  pull-requests: write
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: {action}
        with:
          suites: {suites}
"""
#: By provider: its key's variable, then any others that it needs.
_VARIABLES = {
    "openai": ["OPENAI_API_KEY"],
    "openai-responses": ["OPENAI_API_KEY"],
    "anthropic": ["ANTHROPIC_API_KEY"],
    "azure": ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"],
    "bedrock": ["AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION"],
    "compatible": ["SKILLOPT_API_KEY", "SKILLOPT_BASE_URL"],
}


def action_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no Action. Write {SOME_ACTION}")
    return text


def write_workflow(folder: Path, action: str, settings: Settings, *, allow_exec: bool) -> Path:
    """One that exists is kept."""
    project = project_root(folder)
    path = project / WORKFLOW_FILE
    if path.exists():
        say(f"Kept {path} as it is.")
        return path
    text = _TEXT.format(action=action, suites=json.dumps(folder.relative_to(project).as_posix()))
    if allow_exec:
        text += "          args: --skillopt-allow-exec\n"
    if secrets := list(dict.fromkeys(_variables(settings))):
        text += "        env:\n" + "".join(f"          {name}: ${{{{ secrets.{name} }}}}\n" for name in secrets)
    write_atomically(path, text)
    say(f"Wrote {path}." + (f" Add to the repository's secrets: {', '.join(secrets)}." if secrets else ""))
    if action == SOME_ACTION:
        say(f"In it, replace {SOME_ACTION} with where you keep pytest-skillopt, and a commit of it.")
    return path


def _variables(settings: Settings) -> Iterator[str]:
    for role in ("target", "grader"):
        spec = model_spec(role, settings)
        key, *others = _VARIABLES.get(spec.provider, [""])
        yield from filter(None, (spec.api_key_env or key, *others))
