"""The step that runs the gate. However it ends it leaves a summary, and it passes only if the gate has decided so."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from pytest_skillopt.action.workflow import Workflow
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import printable
from pytest_skillopt.report.markup import fenced

BAD_INPUT = 4
FROM_A_FORK = (
    "A pull request from a fork gets no secrets, so it has no key for a model. To test it, a maintainer who has read "
    "it can push its commits to a branch of this repository and open a pull request from there."
)
FROM_DEPENDABOT = (
    "Dependabot gets none of the Actions secrets. To test its pull requests, add the model's key as a Dependabot "
    "secret of the same name."
)


def gate(workflow: Workflow) -> int:
    result = workflow.output / "result.json"
    for earlier in (workflow.summary, result):
        earlier.unlink(missing_ok=True)
    try:
        arguments = _arguments(workflow)
    except InputError as error:
        print(printable(str(error)))
        return _not_tested(workflow, BAD_INPUT, fenced(str(error)))
    files = {"output": workflow.output, "summary": workflow.summary, "json": result}
    ours = [f"--skillopt-{flag}={path}" for flag, path in files.items()]
    code = subprocess.run([sys.executable, "-P", "-m", "pytest", *arguments, *ours], check=False).returncode
    if workflow.summary.is_file():
        return code
    cause = json.loads(result.read_bytes())["error"] if result.is_file() else None
    return _not_tested(workflow, code or BAD_INPUT, fenced(cause or "pytest ran no gate. The job's log says why."))


def _arguments(workflow: Workflow) -> list[str]:
    if workflow.event == "pull_request_target":
        raise InputError(
            "pull_request_target would test the base branch, or hand your secrets to a fork's code. Use pull_request."
        )
    baseline = os.environ["INPUT_BASELINE"]
    if baseline not in ("base", "recorded"):
        raise InputError(f"The input baseline is {baseline!r}. Write base or recorded.")
    try:
        given = shlex.split(os.environ["INPUT_ARGS"])
    except ValueError as error:
        raise InputError(f"The input args cannot be split into words: {error}.") from None
    arguments = [f"--skillopt-eval={os.environ['INPUT_SUITES']}"]
    if baseline == "base" and workflow.base:
        arguments += [f"--skillopt-baseline=git:{workflow.base}", "--skillopt-changed"]
    return [*arguments, *given]


def _not_tested(workflow: Workflow, code: int, cause: str) -> int:
    blocks = ["### Not tested", "The gate could not run, so nothing says that this change is safe.", cause]
    if workflow.is_from_a_fork:
        blocks.append(FROM_A_FORK)
    elif workflow.actor == "dependabot[bot]":
        blocks.append(FROM_DEPENDABOT)
    text = "\n\n".join(blocks) + "\n"
    write_atomically(workflow.summary, text)
    with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("a", encoding="utf-8") as shared:
        shared.write(f"\n{text}")
    print("::error title=Not tested::The gate could not run. The job's summary says why, and what to do.")
    return code
