"""The account that `harvest` gives of its work."""

from __future__ import annotations

import argparse
from collections import Counter
from dataclasses import asdict
from typing import Any

from pytest_skillopt.cli.commands import STOPPED, Result
from pytest_skillopt.cli.project import open_project
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, from_here, one_line
from pytest_skillopt.drafting import stored, wants
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.harvest import FILES, Harvest, Survey, harvest, plugin, survey
from pytest_skillopt.report.wording import usage_sentence

FILES_NAMED = 10

Account = tuple[dict[str, Any], list[str]]


def run_harvest(options: argparse.Namespace) -> Result:
    overrides = [*options.set, *([f"model.optimizer={options.optimizer}"] if options.optimizer else [])]
    with open_project(options.suite, overrides, "--suite ", adds_to=() if options.dry_run else FILES) as project:
        suite = project.suite
        if not (options.dry_run or suite.settings.model.optimizer or suite.settings.model.target):
            raise InputError("no model is set to write the items. Pass --optimizer, or run pytest-skillopt init.")
        project.config.pluginmanager.register(plugin, "skillopt-harvest")
        hook = project.config.hook.pytest_skillopt_transcripts
        readers = [reader for readers in hook() for reader in readers]
        surveyed = survey(suite, options.paths, readers, options.limit, every_turn=options.every_turn)
        if options.dry_run:
            result, lines = _dry_run(surveyed)
        else:
            limits = Limits(options.max_calls, options.max_cost)
            result, lines = _account(harvest(suite, project.registry, limits, surveyed))
    finder = surveyed.finder
    found = {
        "suite": from_here(suite.root),
        "dry_run": options.dry_run,
        "files": [{**vars(file), "path": from_here(file.path)} for file in surveyed.read],
        "turns": {"found": finder.found, "chosen": len(finder.turns()), "seen_before": len(finder.seen_before)},
        "left_out": {reason: len(keys) for reason, keys in finder.left_out.items()},
    }
    following = _next(options, suite, result, more=finder.found > len(finder.turns()))
    lines = [*_reading(surveyed), *_finding(surveyed), *lines]
    return Result({**found, **result}, lines, following, STOPPED if result.get("stopped") else 0)


def _reading(surveyed: Survey) -> list[str]:
    read = surveyed.read
    formats = Counter(file.format for file in read if file.format)
    kinds = ", ".join(f"{number:,} {name}" for name, number in formats.items())
    exchanges = count(sum(file.exchanges for file in read), "answered request")
    lines = [f"Read {count(formats.total(), 'transcript')} ({kinds}) with {exchanges}."]
    troubled = [file for file in read if file.passed_over or file.error]
    for file in troubled[:FILES_NAMED]:
        if file.error:
            lines.append(f"  {file.path}: not read to the end ({file.error})")
        else:
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in file.passed_over.items())
            total = count(sum(file.passed_over.values()), "line")
            lines.append(f"  {file.path}: passed over {total} ({reasons}), first at line {file.first_passed_over}")
    if troubled[FILES_NAMED:]:
        lines.append(f"  and likewise in {count(len(troubled) - FILES_NAMED, 'more file')}, which --json lists")
    unknown = [file.path for file in read if not (file.format or file.error)]
    if unknown:
        lines.append(f"  {count(len(unknown), 'file')} in no known format, such as {unknown[0]}")
    return lines


def _finding(surveyed: Survey) -> list[str]:
    finder = surveyed.finder
    line = f"Found {count(finder.found, 'new turn')} where the user may have corrected an answer"
    if finder.found > len(finder.turns()):
        line += f", and took the likeliest {len(finder.turns()):,}"
    lines = [f"{line}."]
    if finder.seen_before:
        lines.append(f"Passed over {count(len(finder.seen_before), 'turn')} that an earlier harvest looked at.")
    return lines + [f"Left out {count(len(keys), 'request')} {reason}." for reason, keys in finder.left_out.items()]


def _dry_run(surveyed: Survey) -> Account:
    questions = surveyed.questions
    sent = [{"about": q.about, "system": q.request.system, "user": q.request.messages[0]["content"]} for q in questions]
    lines, instructions = [], ""
    for request in sent:
        if request["system"] != instructions:
            instructions = request["system"]
            lines += ["", "===== Instructions, sent with what follows", instructions]
        lines += ["", f"===== {request['about']}", request["user"]]
    size = sum(len(request["system"]) + len(request["user"]) for request in sent)
    lines += [
        "",
        f"No model was called. This would be {count(len(sent), 'call')} to the optimizer, with {size:,} characters.",
        "A rubric is then tried in one call to the grader, which gets that conversation and answer, and the skill.",
    ]
    return {"requests": sent}, lines


def _account(made: Harvest) -> Account:
    lines = [f"  {one_line(item.prompt, 60)}  [{one_line(wants(item), 100)}]" for item in made.items]
    lines += made.losses()
    if made.items:
        lines.append(f"Added {count(len(made.items), 'model-written item')} to {made.files.items}.")
    if made.triggers:
        lines.append(f"Added {count(len(made.triggers), 'model-labelled trigger test')} to {made.files.triggers}.")
    if made.items or made.triggers:
        lines.append("Read them before you train or commit: a check may be wrong, and names are not masked.")
        if made.model.provider.scripted:
            lines.append("The model was scripted, so these prove the mechanics only.")
    else:
        lines.append("Nothing was added.")
    lines += [usage_sentence(*used) for used in made.usage.items()]
    if made.stopped:
        lines.append(f"Stopped: {made.stopped}")
    result = {
        "items": list(map(stored, made.items)),
        "triggers": made.triggers,
        "dropped": dict(made.dropped),
        "failed_calls": len(made.failures),
        "scripted": made.model.provider.scripted,
        "usage": {role: asdict(used) for role, used in made.usage.items()},
        "stopped": made.stopped or None,
    }
    return result, lines


def _next(options: argparse.Namespace, suite: Suite, result: dict[str, Any], *, more: bool) -> str:
    models = suite.settings.model
    if result.get("items") and not result["stopped"]:
        target = [] if models.target else [f"--skillopt-target={models.optimizer}"]
        return command_line("pytest", "--skillopt-train", suite.root, *target)
    if not (more or result.get("requests") or result.get("stopped") or result.get("failed_calls")):
        return ""
    words = ["pytest-skillopt", "harvest", *options.paths, "--suite", suite.root, f"--limit={options.limit}"]
    words += [f"--set={override}" for override in options.set]
    if options.every_turn:
        words.append("--every-turn")
    if options.optimizer or not (models.optimizer or models.target):
        words.append(f"--optimizer={options.optimizer or 'PROVIDER:MODEL'}")
    return command_line(*words)
