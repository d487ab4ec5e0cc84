"""Checks that run a command of the suite's: waza's program, Vally's run-command and Harbor's verifier."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.processes import NOT_RUN, Finished
from pytest_skillopt.agents.sandbox import ending, require_commands, run_command, with_readable
from pytest_skillopt.agents.workspace import Refused, Workspace, fresh_workspace
from pytest_skillopt.checks.actions import NO_WORKSPACE, could_not_run, verdict
from pytest_skillopt.checks.dialects import translated
from pytest_skillopt.checks.obstacles import obstacle
from pytest_skillopt.checks.scripts.container_paths import relocated_file
from pytest_skillopt.core.extensions import Attempt, CheckType, Setup
from pytest_skillopt.core.patterns import search
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status

#: A folder in the workspace for a check's own files. It is made only once the target has finished.
_SCRATCH = ".skillopt-check"
_LAST_CHARS = 900
NOT_EXECUTABLE = 126
_SCRIPT = re.compile(r"(?<!\S)[\w./-]+\.(?:py|sh|bash|js|mjs|cjs|ts|rb|pl|ps1)(?!\S)")


class _Command(CheckType):
    def require(self, setup: Setup) -> None:
        require_commands(setup, "a check that is a command")

    def validate(self, check: Check) -> None:
        if not isinstance(check.value, str) or not check.value.strip() or "\0" in check.value:
            raise ValueError('it needs a "value" that is the command')

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        if rollout.workspace is None and self.needs_tools:
            return [NO_WORKSPACE] * len(checks)
        with fresh_workspace() as empty:
            workspace = Workspace(rollout.workspace) if rollout.workspace else empty
            return [await self.run(check, rollout, workspace, attempt) for check in checks]

    async def run(self, check: Check, rollout: Rollout, workspace: Workspace, attempt: Attempt) -> CheckResult:
        raise NotImplementedError


def _result(passed: bool, source: str, finished: Finished, attempt: Attempt, folder: Path | None = None) -> CheckResult:
    how = f"{ending(finished, attempt.settings.agent)}: {finished.output.strip()[-_LAST_CHARS:]}"
    if why := obstacle(source, finished, attempt, passed=passed, folder=folder):
        return could_not_run(why)
    # No answer could put a program in the suite's folder.
    if folder and finished.code in (NOT_RUN, NOT_EXECUTABLE):
        return could_not_run(one_line(how, 300))
    return verdict(passed, how)


class Program(_Command):
    """A program that reads the answer exits 0."""

    def describe(self, check: Check) -> str:
        return f"is passed by the program {check.value}"

    async def run(self, check: Check, rollout: Rollout, workspace: Workspace, attempt: Attempt) -> CheckResult:
        folder = (Path(attempt.item.place.path).parent / check.options.get("folder", ".")).resolve()
        if gone := _missing_script(check.value, folder):
            return could_not_run(f"there is no {gone} in {folder}")
        workspace.write(f"{_SCRATCH}/answer", rollout.answer.encode(errors="replace"))
        command = (
            f'export WAZA_WORKSPACE_DIR="$PWD"; cd {shlex.quote(str(folder))} && '
            f'{check.value} < "$WAZA_WORKSPACE_DIR/{_SCRATCH}/answer"'
        )
        attempt = with_readable(attempt, [folder])
        finished = await run_command(command, workspace.root, attempt)
        return _result(finished.code == 0, _with_scripts(check.value, folder), finished, attempt, folder)


def _missing_script(command: str, folder: Path) -> str:
    script = next(iter(_SCRIPT.findall(command)), "")
    return script if script and not (folder / script).exists() else ""


def _with_scripts(command: str, folder: Path) -> str:
    scripts = (folder / name for name in _SCRIPT.findall(command))
    return "\n".join([command, *(path.read_text("utf-8", "replace") for path in scripts if path.is_file())])


class CommandGives(_Command):
    """A command gives the expected exit code and output."""

    needs_tools = True

    def describe(self, check: Check) -> str:
        wanted = "".join(f", {key.replace('_', ' ')} {value}" for key, value in check.options.items())
        return f"this command {'gives' if wanted else 'succeeds'}: {check.value}{wanted}"

    async def run(self, check: Check, rollout: Rollout, workspace: Workspace, attempt: Attempt) -> CheckResult:
        workspace.write(f"{_SCRATCH}/errors", b"")
        finished = await run_command(f"({check.value}\n) 2> {_SCRATCH}/errors", workspace.root, attempt)
        output, errors, wanted = finished.output, _text(workspace, "errors"), check.options
        passed = (
            str(finished.code) == wanted.get("expected_exit_code", "0")
            and wanted.get("stdout_contains", "") in output
            and wanted.get("stderr_contains", "") in errors
            and bool(search(translated(wanted.get("stdout_matches", "")), output))
            and not ("stdout_not_matches" in wanted and search(translated(wanted["stdout_not_matches"]), output))
        )
        return _result(passed, check.value, replace(finished, output=output + errors), attempt)


def _text(workspace: Workspace, name: str) -> str:
    try:
        return workspace.read(f"{_SCRATCH}/{name}").decode(errors="replace")
    except Refused:
        return ""


class Verifier(_Command):
    """A Harbor task's tests give a reward of 1.

    They are its tests/test.sh, with the container's folders moved into the workspace.
    """

    needs_tools = True

    def describe(self, check: Check) -> str:
        return "leaves files that pass the task's tests"

    async def run(self, check: Check, rollout: Rollout, workspace: Workspace, attempt: Attempt) -> CheckResult:
        # The target may have left anything here, a reward too. And a sandbox shows the workspace at another path.
        made = shlex.join([f"{_SCRATCH}/logs/verifier", *(path for path in check.options["made"] if path[0] == ".")])
        await run_command(f"rm -rf {_SCRATCH}; mkdir -p {made}; pwd > {_SCRATCH}/root", workspace.root, attempt)
        root = _text(workspace, "root").strip()
        folders = {folder: root + inner[1:] for folder, inner in check.options["folders"].items()}
        folders |= {f"/{name}": f"{root}/{_SCRATCH}/{name}" for name in ("tests", "logs")}
        tests = Workspace(Path(attempt.item.place.path).parent / "tests")
        workspace.seed({name: relocated_file(tests.read(name), folders) for name in tests.files()}, f"{_SCRATCH}/tests")
        workspace.write(f"{_SCRATCH}/verifier.sh", Path(__file__).with_name("verifier.sh").read_bytes())
        if "seconds" in check.options:
            agent = attempt.settings.agent.model_copy(update={"command_timeout": check.options["seconds"]})
            attempt = replace(attempt, settings=attempt.settings.model_copy(update={"agent": agent}))
        script = f"{root}/{_SCRATCH}/tests/test.sh"
        command = ["bash", "-c", f'. {_SCRATCH}/verifier.sh; . "$0"', script]
        finished = await run_command(command, workspace.root, attempt)
        reward = _reward(workspace)
        if reward is None:
            how = f"{ending(finished, attempt.settings.agent)}: {one_line(finished.output[-300:], 300)}"
            return CheckResult(Status.ERRORED, f"test.sh wrote no reward ({how})")
        # A test.sh gives 0 whenever its tests do not pass, even if they never started.
        source = "\n".join(tests.read(name).decode(errors="replace") for name in tests.files() if _SCRIPT.match(name))
        if reward < 1 and (why := obstacle(source, finished, attempt, passed=False)):
            return could_not_run(why)
        said = f"the reward is {reward:g}: {finished.output.strip()[-_LAST_CHARS:]}"
        return replace(verdict(reward >= 1, said), score=min(max(reward, 0.0), 1.0))


def _reward(workspace: Workspace) -> float | None:
    """The one in reward.json, or the mean of its several, else the one in reward.txt."""
    with suppress(ValueError, TypeError, AttributeError, ZeroDivisionError):
        rewards: dict[str, Any] = json.loads(_text(workspace, "logs/verifier/reward.json"))
        return float(rewards.get("reward", sum(rewards.values()) / len(rewards)))
    with suppress(ValueError):
        return float(_text(workspace, "logs/verifier/reward.txt"))
    return None
