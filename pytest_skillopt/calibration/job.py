"""The work of `calibrate`: measure a grader against the labels, compare several, or improve one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_skillopt.calibration import wording
from pytest_skillopt.calibration.improving import improve, split_labels
from pytest_skillopt.calibration.labels import Label
from pytest_skillopt.calibration.measuring import agreeing, figures, measure
from pytest_skillopt.calibration.stored import StoredAnswers
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.calls import Usage
from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.events import Listener
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.grading import INSTRUCTIONS_FILE
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, from_here
from pytest_skillopt.execution.calling import open_models
from pytest_skillopt.execution.options import Options
from pytest_skillopt.report.wording import usage_lines
from pytest_skillopt.runs.manifest import Measured
from pytest_skillopt.suites.grading import Agreements, read_agreements, write_agreements

#: Under the output folder, and too deep for `promote` or `report` to take a grader's run for a skill's.
CALIBRATION_FOLDER = "calibration"
#: A grader that gives no verdict on a larger share of the labels gets no figure, since the rest may be the easy ones.
MOST_UNGRADED = 0.2
#: What --json prints, and the same for a person.
Account = tuple[dict[str, Any], list[str]]


@dataclass(frozen=True)
class Calibration:
    """What is asked for."""

    suite: Suite
    registry: Registry
    options: Options
    #: With none, the suite's own.
    graders: Sequence[str] = ()
    #: By grader, dollars for a million input and output tokens.
    prices: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    improve: bool = False
    #: Take instructions that agree more, even where that could be noise.
    force: bool = False
    listeners: Sequence[Listener] = ()

    @property
    def output(self) -> Path:
        return self.options.output_for(self.suite.skill_path.parent)


async def calibrate(asked: Calibration, labels: Sequence[Label]) -> Account:
    agreements = read_agreements(asked.suite.root)
    if not asked.suite.grading.instructions:
        agreements.learned_from = []
    if asked.improve:
        return await _improve(asked, labels, agreements)
    usable = [label for label in labels if label.case.key not in agreements.learned_from]
    result, lines = await _measure(asked, usable, agreements) if usable else (figures([]), [])
    if len(usable) < len(labels):
        lines.append(f"Left out: {count(len(labels) - len(usable), 'label')} that the instructions were trained on.")
    return result, lines


def _graders(asked: Calibration) -> list[Settings]:
    """The settings of each grader to measure. One provider's key and address are never used for another."""
    settings, prices = asked.suite.settings, asked.prices
    own = settings.model.grader or settings.model.optimizer or settings.model.target
    names = list(dict.fromkeys(asked.graders)) or [own]
    if not names[0]:
        stored = StoredAnswers(asked.suite, asked.output)
        latest = f" For the latest run's: {stored.calibrate_command()}" if stored.latest else ""
        raise InputError(
            f"no grader is set. Pass --grader PROVIDER:MODEL, or set model.grader in skillopt.yaml.{latest}"
        )
    if strays := prices.keys() - set(names):
        raise InputError(f"--price names {min(strays)}, which is no --grader. Spell them alike.")
    graders = []
    for name in names:
        changes: dict[str, Any] = {} if name == own else {"grader": name, "grader_price": None}
        if name.partition(":")[0] != own.partition(":")[0]:
            changes.update(grader_base_url="", grader_api_key_env="", grader_extra_body={})
        if name in prices:
            changes["grader_price"] = prices[name]
        graders.append(settings.model_copy(update={"model": settings.model.model_copy(update=changes)}))
    return graders


async def _measure(asked: Calibration, labels: Sequence[Label], agreements: Agreements) -> Account:
    suite, options, cache = asked.suite, asked.options, asked.output / CALIBRATION_FOLDER / ".cache"
    choices, records, unmeasured = _graders(asked), [], []
    async with open_models(
        asked.registry, suite.settings, options.limits, suite.root, cache, options.concurrency
    ) as models:
        for grader in [models.with_settings("grader", settings) for settings in choices]:
            record = (await measure(suite, labels, grader)).record()
            if why := _why_no_figure(record):
                unmeasured.append(why)
            else:
                records.append(record)
                _remember(suite, agreements, record)
    if not records:
        raise Stopped(StopReason.BACKEND, " ".join(unmeasured))
    result, lines = dict(records[0]), wording.measured_lines(records[0])
    if len(choices) > 1:
        good = agreeing(records)
        priced = [record for record in good if record["cost_per_1000"] is not None]
        cheapest = min(priced, key=lambda record: record["cost_per_1000"], default=None)
        result.update(graders=records, unmeasured=unmeasured, cheapest=cheapest and cheapest["grader"])
        lines = wording.comparison_lines(records, good, cheapest)
    return result | {"usage": _as_json(models.used())}, [*lines, *unmeasured, *usage_lines(models.used())]


def _why_no_figure(record: Mapping[str, Any]) -> str:
    total = record["labels"] + record["ungraded"]
    if record["ungraded"] <= MOST_UNGRADED * total:
        return ""
    return (
        f"{record['grader']} gave no verdict on {record['ungraded']:,} of {count(total, 'label')}, so it gets no "
        "figure. Run this again, or choose another grader."
    )


def _as_json(usage: Mapping[str, Usage]) -> dict[str, Any]:
    return {role: asdict(used) for role, used in usage.items() if used.calls or used.cached}


def _remember(suite: Suite, agreements: Agreements, record: Mapping[str, Any]) -> None:
    agreements.graders[record["grader"]] = Measured.model_validate(record)
    write_agreements(suite.root, agreements)


async def _improve(asked: Calibration, labels: Sequence[Label], agreements: Agreements) -> Account:
    suite, (settings,) = asked.suite, _graders(asked)
    if not (settings.model.optimizer or settings.model.target):
        raise InputError("no model is set to rewrite the instructions. Pass --optimizer PROVIDER:MODEL.")
    splits = split_labels(labels, suite, agreements.learned_from)
    options = replace(asked.options, output=asked.output / CALIBRATION_FOLDER)
    done = await improve(replace(suite, settings=settings), splits, options, asked.registry, asked.listeners)
    record, before, after = done.record, done.before.record(), done.after.record()
    if why := _why_no_figure(after):
        raise Stopped(StopReason.BACKEND, why)
    adopted = record.decision.ship == "yes" or (asked.force and after["agreement"] > before["agreement"])
    path = suite.root / INSTRUCTIONS_FILE
    if adopted:
        # The record goes first: instructions without it would be measured on the labels that they learnt from.
        learned = {label.case.key for split in ("train", "val") for label in splits[split]}
        agreements.learned_from = sorted(learned.union(agreements.learned_from))
        _remember(suite, agreements, after)
        write_atomically(path, f"{done.instructions}\n")
    elif before["grader"] not in agreements.graders:
        _remember(suite, agreements, before)
    improvement = {
        "verdict": record.verdict,
        "ship": record.decision.ship,
        "adopted": adopted,
        "before": before,
        "after": after,
        "splits": {split: len(of_split) for split, of_split in splits.items()},
        "instructions": from_here(path) if adopted else None,
        "run": from_here(record.path),
        "caveats": record.caveats,
    }
    lines = [*wording.improvement_lines(improvement, record.decision), *usage_lines(record.usage)]
    lines += [f"caveat: {caveat}" for caveat in record.caveats]
    if record.run_type != "live":
        lines.append("A model was scripted, so this proves the mechanics only.")
    if record.message:
        lines.append(f"The search stopped early: {record.message}")
    facts = {"improvement": improvement, "usage": _as_json(record.usage), "stopped": record.message or None}
    return (after if adopted else before) | facts, lines
