"""The command that goes on from a run, with the flags that the run was given."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from pytest_skillopt.core.paths import relative
from pytest_skillopt.runs.manifest import Manifest
from pytest_skillopt.runs.record import RunRecord

#: The flags that say how a suite runs, whatever the job.
_CARRIED = ("target", "optimizer", "grader", "user", "set", "output")


def carried_flags(command: Sequence[str], names: Sequence[str] = _CARRIED) -> list[str]:
    """Those flags of a pytest command that the next job on the suite needs too."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in names:
        parser.add_argument(f"--skillopt-{name}", dest=name, action="append", nargs="?", default=[])
    given, others = parser.parse_known_args(command)
    flags = [f"--skillopt-{name}={value}" for name in names for value in getattr(given, name)]
    if "--skillopt-allow-exec" in others:
        flags.append("--skillopt-allow-exec")
    return flags


def flags_of(manifest: Manifest, names: Sequence[str] = _CARRIED) -> list[str]:
    """A run's carried flags, after the models and the agent that it took over from the run that trained its skill."""
    flags = carried_flags(manifest.command, names)
    given = {flag.removeprefix("--skillopt-set=").replace("--skillopt-", "model.", 1) for flag in flags}
    taken = [text for text in manifest.overrides if text.startswith(("model.", "agent.")) and text not in given]
    return [*(f"--skillopt-set={text}" for text in taken), *flags]


def for_grow(flags: Sequence[str], *names: str) -> list[str]:
    prefixes = tuple(f"--skillopt-{name}" for name in names)
    return [flag.replace("--skillopt-", "--", 1) for flag in flags if flag.startswith(prefixes)]


def grow_uncovered(manifest: Manifest, suite: str) -> list[str]:
    """For the split that an evaluation scored."""
    flags = flags_of(manifest, (*_CARRIED, "split"))
    flags = for_grow(flags, "target", "optimizer", "set", "output", "allow-exec", "split")
    return ["pytest-skillopt", "grow", suite, "--uncovered", *flags]


def next_step(record: RunRecord, *, ships: bool, start: Path = Path()) -> list[str]:
    """To be run in `start`. Empty if nothing is left to do."""
    manifest = record.manifest
    if not record.is_complete:
        return manifest.command
    suite, flags = relative(record.suite_path, start), flags_of(manifest)
    if gate := record.gate:
        if gate.weakened or gate.not_recorded or (gate.too_many_tokens and not gate.regressions):
            return []  # Only a person may lower the bar, so no script is handed the command.
        if (gate.model_changed or gate.drifted) and not gate.regressions:
            return ["pytest", f"--skillopt-eval={suite}", "--skillopt-record", "--skillopt-no-cache", *flags]
        if not gate.passed:
            return ["pytest", "--skillopt-train", suite, *flags]
        if record.coverage and any(part.state == "untested" for part in record.coverage.sections):
            return grow_uncovered(manifest, suite)
        is_guarded = gate.baseline or gate.recorded
        return [] if is_guarded else ["pytest", f"--skillopt-eval={suite}", "--skillopt-record", *flags]
    if ships:
        return ["pytest-skillopt", "promote", relative(record.path, start)]
    if record.run_type == "mechanics":
        return ["pytest-skillopt", "init", relative(record.skill_path, start)]
    # Only more items can turn noise into evidence, or find failures to learn from.
    drafter = manifest.models.get("optimizer") or manifest.models["target"]
    return ["pytest-skillopt", "grow", suite, *for_grow(flags, "set", "allow-exec"), f"--optimizer={drafter}"]
