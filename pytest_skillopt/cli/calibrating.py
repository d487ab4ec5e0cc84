"""The work of `calibrate`: mark, then measure, compare or improve."""

from __future__ import annotations

import argparse
import asyncio
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_skillopt.calibration import wording
from pytest_skillopt.calibration.improving import FEWEST_LABELS, improve, split_labels
from pytest_skillopt.calibration.labels import LABELS_FILE, Label, read_labels
from pytest_skillopt.calibration.measuring import agreeing, figures, measure
from pytest_skillopt.calibration.picking import TO_MARK, pick, unmarked
from pytest_skillopt.cli.calling import Project, open_project
from pytest_skillopt.cli.commands import STOPPED, Result
from pytest_skillopt.cli.marking import mark
from pytest_skillopt.cli.project import say
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.events import Event
from pytest_skillopt.core.grading import INSTRUCTIONS_FILE
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import count, from_here
from pytest_skillopt.execution.calling import Models, open_models
from pytest_skillopt.execution.options import Limits, Options
from pytest_skillopt.report.grader import TRUSTED_KAPPA
from pytest_skillopt.report.wording import usage_sentence
from pytest_skillopt.suites.agreement_file import Measured, read_agreements, write_agreements

#: Under the output folder, and too deep for `promote` or `report` to take a grader's run for a skill's.
CALIBRATION_FOLDER = "calibration"


def calibrate(options: argparse.Namespace) -> Result:
    if options.improve and len(options.grader) > 1:
        raise InputError("--improve trains the instructions for one grader. Pass --grader once.")
    if options.mark and (options.json or options.mark < 0):
        raise InputError("--mark takes a number of answers to ask about, and --json asks nothing. Change one.")
    overrides = list(options.set)
    if options.optimizer:
        overrides.append(f"model.optimizer={options.optimizer}")
    if len(options.grader) == 1:
        overrides.append(f"model.grader={options.grader[0]}")
    with open_project(options.path, overrides) as project:
        return _Calibration(project, options, overrides).run()


class _Calibration:
    def __init__(self, project: Project, options: argparse.Namespace, overrides: Sequence[str]) -> None:
        self._project, self._options, self._suite = project, options, project.suite
        self._overrides = tuple(overrides)
        given = options.output.expanduser().resolve() if options.output else None
        places = Options(project.config.rootpath, given, root_is_guessed=not project.config.inipath)
        self._output = places.output_for(self._suite.skill_path.parent)
        self._limits = Limits(options.max_calls, options.max_cost)
        self._agreements = read_agreements(self._suite.root)
        if not self._suite.grading.instructions:
            self._agreements.learned_from = []

    def run(self) -> Result:
        suite, options = self._suite, self._options
        labels = read_labels(suite.root)
        candidates = unmarked(suite, self._output, labels)
        if candidates and self._to_mark():
            mark(suite.root, pick(candidates, labels, self._to_mark()))
            labels = read_labels(suite.root)
        waiting = len({graded.case.key for graded in candidates} - {label.case.key for label in labels})
        usable = [label for label in labels if label.case.key not in self._agreements.learned_from]
        if options.improve:
            result, lines = self._improve(labels)
        elif usable:
            result, lines = asyncio.run(self._measure(usable))
        else:
            result, lines = figures([]), [self._nothing_to_measure(waiting)]
        if len(usable) < len(labels) and not options.improve:
            lines.append(
                f"Left out: {count(len(labels) - len(usable), 'label')} that the instructions were trained on."
            )
        result = {"suite": from_here(suite.root), **result, "unmarked": waiting}
        return Result(result, lines, self._next(result), STOPPED if result.get("stopped") else 0)

    def _to_mark(self) -> int:
        options = self._options
        if options.mark is not None:
            return int(options.mark)
        has_other_work = options.json or options.improve or len(options.grader) > 1
        return TO_MARK if sys.stdin.isatty() and sys.stdout.isatty() and not has_other_work else 0

    def _nothing_to_measure(self, waiting: int) -> str:
        how = "Run the suite, which needs grader checks, to store answers that you can mark"
        if waiting:
            how = f"Mark some of the {count(waiting, 'stored answer')} at a terminal or in the dashboard"
        return f"There are no labels to measure with. {how}, or write {self._suite.root / LABELS_FILE}."

    def _graders(self) -> list[Settings]:
        """The settings of each grader to measure. One provider's key and address are never used for another."""
        settings, prices = self._suite.settings, dict(self._options.price)
        own = settings.model.grader or settings.model.optimizer or settings.model.target
        names = list(dict.fromkeys(self._options.grader)) or [own]
        if not names[0]:
            raise InputError("no grader is set. Pass --grader PROVIDER:MODEL, or set model.grader in skillopt.yaml.")
        if prices.keys() - set(names):
            raise InputError(
                f"--price names {min(prices.keys() - set(names))}, which is no --grader. Spell them alike."
            )
        graders = []
        for name in names:
            changes: dict[str, Any] = {} if name == own else {"grader": name, "grader_price": None}
            if name.partition(":")[0] != own.partition(":")[0]:
                changes.update(grader_base_url="", grader_api_key_env="", grader_extra_body={})
            if name in prices:
                changes["grader_price"] = prices[name]
            graders.append(settings.model_copy(update={"model": settings.model.model_copy(update=changes)}))
        return graders

    async def _measure(self, labels: Sequence[Label]) -> tuple[dict[str, Any], list[str]]:
        suite, cache = self._suite, self._output / CALIBRATION_FOLDER / ".cache"
        choices, records = self._graders(), []
        registry, concurrency = self._project.registry, self._options.concurrency
        async with open_models(registry, suite.settings, self._limits, suite.root, cache, concurrency) as models:
            for grader in [models.with_settings("grader", settings) for settings in choices]:
                records.append((await measure(suite, labels, grader)).record())
                self._remember(records[-1])
        if len(records) == 1:
            return {**records[0], "usage": models.used()}, [*wording.measured_lines(records[0]), *_usage(models)]
        good = agreeing(records)
        priced = [record for record in good if record["cost_per_1000"] is not None]
        cheapest = min(priced, key=lambda record: record["cost_per_1000"], default=None)
        result = {**records[0], "graders": records, "cheapest": cheapest and cheapest["grader"], "usage": models.used()}
        return result, [*wording.comparison_lines(records, good, cheapest), *_usage(models)]

    def _remember(self, record: Mapping[str, Any]) -> None:
        self._agreements.graders[record["grader"]] = Measured.model_validate(record)
        write_agreements(self._suite.root, self._agreements)

    def _improve(self, labels: Sequence[Label]) -> tuple[dict[str, Any], list[str]]:
        suite, project = self._suite, self._project
        (settings,) = self._graders()
        if not (settings.model.optimizer or settings.model.target):
            raise InputError("no model is set to rewrite the instructions. Pass --optimizer PROVIDER:MODEL.")
        splits = split_labels(labels, suite, self._agreements.learned_from)
        output = self._output / CALIBRATION_FOLDER
        options = Options(project.config.rootpath, output, self._overrides, self._options.concurrency, self._limits)
        listeners = [] if self._options.json else [_PhaseTeller()]
        trained = replace(suite, settings=settings)
        done = asyncio.run(improve(trained, splits, options, project.registry, listeners))
        before, after = done.before.record(), done.after.record()
        adopted = after["agreement"] > before["agreement"]
        path = suite.root / INSTRUCTIONS_FILE
        if adopted:
            # The record goes first: instructions without it would be measured on the labels that they learnt from.
            learned = {label.case.key for split in ("train", "val") for label in splits[split]}
            self._agreements.learned_from = sorted(learned.union(self._agreements.learned_from))
            self._remember(after)
            write_atomically(path, f"{done.instructions}\n")
        elif before["grader"] not in self._agreements.graders:
            self._remember(before)
        improvement = {
            "verdict": done.result["verdict"],
            "adopted": adopted,
            "before": before,
            "after": after,
            "splits": {split: len(of_split) for split, of_split in splits.items()},
            "instructions": from_here(path) if adopted else None,
            "run": from_here(done.folder),
            "caveats": done.result["caveats"],
        }
        usage = {role: used for role, used in done.result["usage"].items() if used["calls"] or used["cached"]}
        lines = [*wording.improvement_lines(improvement), *(usage_sentence(*used) for used in usage.items())]
        lines += [f"caveat: {caveat}" for caveat in done.result["caveats"]]
        if done.result["run_type"] != "live":
            lines.append("A model was scripted, so this proves the mechanics only.")
        stopped = done.result["message"] if done.result["status"] != "completed" else None
        if stopped:
            lines.append(f"The search stopped early: {stopped}")
        return {**(after if adopted else before), "improvement": improvement, "usage": usage, "stopped": stopped}, lines

    def _next(self, result: Mapping[str, Any]) -> str:
        root, options = self._suite.root, self._options
        flags = [f"--set={override}" for override in self._overrides]
        if options.output:
            flags.append(f"--output={options.output}")
        again = ["pytest-skillopt", "calibrate", root, *flags]
        if result["labels"] < FEWEST_LABELS and result["unmarked"]:
            return command_line(*again)
        is_weak = result["kappa"] is not None and result["kappa"] < TRUSTED_KAPPA
        if is_weak and result["labels"] >= FEWEST_LABELS and not options.improve and len(options.grader) < 2:
            return command_line(*again, "--improve")
        flags = [flag.replace("--", "--skillopt-", 1) for flag in flags]
        if not result["labels"]:
            flags.append("--skillopt-split=all")
        if result.get("cheapest"):
            names = [record["grader"] for record in result["graders"]]
            flags.append(f"--skillopt-grader={list(dict.fromkeys(options.grader))[names.index(result['cheapest'])]}")
        return command_line("pytest", "--skillopt-eval", root, *flags)


class _PhaseTeller:
    """Says once what the search is doing, however many candidates it does that to."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, event: Event) -> None:
        if event.kind == "phase" and event.data.get("items") and event.data["name"] != self._last:
            self._last = event.data["name"]
            say(f"  {self._last}")


def _usage(models: Models) -> list[str]:
    return [usage_sentence(*used) for used in models.used().items()]
