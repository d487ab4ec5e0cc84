"""The work of `harvest`, and its account of it."""

from __future__ import annotations

import argparse
import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pytest_skillopt.cli.calling import Project, open_project
from pytest_skillopt.cli.commands import STOPPED, Result
from pytest_skillopt.core.errors import InputError, Stopped
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, flat_text, from_here, one_line
from pytest_skillopt.execution.calling import open_models
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.harvest import drafting, plugin
from pytest_skillopt.harvest.drafting import Question, TriggerQuestion
from pytest_skillopt.harvest.files import HarvestFiles
from pytest_skillopt.harvest.finding import LONGEST_TEXT, Finder
from pytest_skillopt.harvest.harvesting import Harvest, source_name
from pytest_skillopt.harvest.scanning import FileRead, scan
from pytest_skillopt.report.wording import usage_sentence
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.trigger_reader import TriggerReader
from pytest_skillopt.suites.trigger_sets import trigger_files

FILES_NAMED = 10

Account = tuple[dict[str, Any], list[str]]


def harvest(options: argparse.Namespace) -> Result:
    overrides = [*options.set, *([f"model.optimizer={options.optimizer}"] if options.optimizer else [])]
    with open_project(options.suite, overrides, "--suite ") as project:
        suite = project.suite
        if not (options.dry_run or suite.settings.model.optimizer or suite.settings.model.target):
            raise InputError("no model is set to write the items. Pass --optimizer, or run pytest-skillopt init.")
        files = HarvestFiles(suite.root)
        finder = Finder(suite, files.seen, options.limit, every_turn=options.every_turn)
        project.config.pluginmanager.register(plugin, "skillopt-harvest")
        hook = project.config.hook.pytest_skillopt_transcripts
        read = scan(options.paths, [reader for readers in hook() for reader in readers], finder)
        skill = drafting.skill_as_shown(suite.skill)
        questions = [drafting.question_about(find, skill) for find in finder.turns()]
        triggers = drafting.question_about_triggers(finder.requests(), skill) if finder.requests() else None
        if options.dry_run:
            result, lines = _dry_run(questions, triggers)
        else:
            result, lines = asyncio.run(_ask(project, files, questions, triggers, options))
    found = {
        "suite": from_here(suite.root),
        "dry_run": options.dry_run,
        "files": [{**vars(file), "path": from_here(file.path)} for file in read],
        "turns": {"found": finder.found, "chosen": len(questions), "seen_before": len(finder.seen_before)},
    }
    following = _next(options, suite, result, more=finder.found > len(questions))
    lines = [*_reading(read), *_finding(finder), *lines]
    return Result({**found, **result}, lines, following, STOPPED if result.get("stopped") else 0)


def _reading(read: Sequence[FileRead]) -> list[str]:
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


def _finding(finder: Finder) -> list[str]:
    line = f"Found {count(finder.found, 'new turn')} where the user may have corrected an answer"
    if finder.found > len(finder.turns()):
        line += f", and took the likeliest {len(finder.turns()):,}"
    lines = [f"{line}."]
    if finder.seen_before:
        lines.append(f"Passed over {count(len(finder.seen_before), 'turn')} that an earlier harvest looked at.")
    if finder.too_long:
        lines.append(f"Passed over {count(finder.too_long, 'turn')} of more than {LONGEST_TEXT:,} characters.")
    return lines


def _dry_run(questions: Sequence[Question], triggers: TriggerQuestion | None) -> Account:
    asked = []
    for question in questions:
        line = question.find.excerpt.exchange.line
        asked.append((f"{source_name(question.find)}:{line}, {question.find.sign or 'replied to'}", question.request))
    if triggers:
        asked.append((f"{count(len(triggers.finds), 'request')} for trigger tests", triggers.request))
    sent = [{"about": about, "system": one.system, "user": one.messages[0]["content"]} for about, one in asked]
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


async def _ask(
    project: Project,
    files: HarvestFiles,
    questions: Sequence[Question],
    triggers: TriggerQuestion | None,
    options: argparse.Namespace,
) -> Account:
    suite, stopped = project.suite, ""
    limits = Limits(options.max_calls, options.max_cost)
    async with open_models(project.registry, suite.settings, limits, suite.root) as models:
        optimizer = models["optimizer"]
        made = Harvest(suite, project.registry, files, optimizer, models["grader"])
        try:
            if questions or triggers:
                await optimizer.provider.prepare()
                await made.run(questions, triggers, _queries(suite))
        except Stopped as stop:
            stopped = str(stop)
    if made.failures and not made.answered:
        stopped = stopped or str(made.failures[-1])
    lines = [*_made(made, files), *(usage_sentence(*used) for used in models.used().items())]
    if optimizer.provider.scripted and (made.items or made.triggers):
        lines.append("The model was scripted, so these prove the mechanics only.")
    if stopped:
        lines.append(f"Stopped: {stopped}")
    result = {
        "items": made.items,
        "triggers": made.triggers,
        "dropped": dict(made.dropped),
        "failed_calls": len(made.failures),
        "scripted": optimizer.provider.scripted,
        "usage": models.used(),
        "stopped": stopped or None,
    }
    return result, lines


def _queries(suite: Suite) -> set[str]:
    if not trigger_files(suite.root):
        return set()
    settings = suite.settings.model_copy(update={"env": suite.settings.env.model_copy(update={"data_path": ""})})
    splits = TriggerReader().gather(suite.root, settings, Problems())
    return {flat_text(item.prompt) for items in splits.values() for item in items}


def _made(made: Harvest, files: HarvestFiles) -> list[str]:
    lines = []
    for item in made.items:
        wants = "; ".join(f"{check['type']} {check['value']}" for check in item["checks"])
        lines.append(f"  {one_line(item['prompt'], 60)}  [{one_line(wants, 100)}]")
    if made.dropped:
        lines.append(f"Dropped: {', '.join(f'{number:,} {why}' for why, number in made.dropped.most_common())}.")
    if made.failures and made.answered:
        lines.append(f"{count(len(made.failures), 'call')} failed, and will be made next time: {made.failures[-1]}")
    if made.items:
        lines.append(f"Added {count(len(made.items), 'model-written item')} to {files.items}.")
    if made.triggers:
        lines.append(f"Added {count(len(made.triggers), 'model-labelled trigger test')} to {files.triggers}.")
    if made.items or made.triggers:
        lines.append("Read them before you train or commit: a check may be wrong, and names are not masked.")
    else:
        lines.append("Nothing was added.")
    return lines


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
