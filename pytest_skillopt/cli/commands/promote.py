"""Replace your skill with a training run's best one, after showing the diff and the evidence."""

from __future__ import annotations

import argparse
import json
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pytest_skillopt.cli.asking import answer
from pytest_skillopt.cli.commands import BAD_INPUT, STOPPED, Result
from pytest_skillopt.cli.project import say
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import command_line, relative
from pytest_skillopt.core.text import count, from_here, printable
from pytest_skillopt.drafting import FIXTURES, append_item
from pytest_skillopt.formats.json_text import opened_list
from pytest_skillopt.gate import Promotion, refusal
from pytest_skillopt.plugin.api import Choices, promotion_of
from pytest_skillopt.plugin.flags import positive
from pytest_skillopt.report import pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.runs.finding import find_run
from pytest_skillopt.runs.folder import VARIATIONS
from pytest_skillopt.runs.next_step import carried_flags
from pytest_skillopt.skills.document import changed_files
from pytest_skillopt.suites.native import GROWN_FILE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="a run's folder, its best_skill.md or a suite (default: the latest run)")
    add("--output", type=Path, metavar="DIR", help="where the runs are (default: the nearest outputs/)")
    add("-y", "--yes", action="store_true", help="do not ask")
    add("--force", action="store_true", help="promote even without evidence that the skill is better")
    add("--pick", action="store_true", help="ask about each change, and score the chosen ones before writing them")
    add("--allow-exec", action="store_true", help="with --pick: let code run while scoring, as --skillopt-allow-exec")
    add("--accept", action="append", default=[], metavar="URL", help="with --pick: as --skillopt-accept")
    add("--max-calls", type=positive(int), metavar="N", help="with --pick: make no more model calls than this")
    add("--max-cost", type=positive(float), metavar="USD", help="with --pick: spend no more than this")
    add("--keep-variations", action="store_true", help=f"add the run's model-written variations to {GROWN_FILE}")


def run(options: argparse.Namespace) -> Result:
    promotion = promotion_of(find_run(options.run, options.output), force=options.force)
    variations = _new_variations(promotion) if options.keep_variations else []
    if promotion.is_done and not promotion.objections():
        say(f"{promotion.skill_path} is already the best skill of {promotion.run.path}.")
        _keep(promotion, variations)
        return Result(_fields(promotion) | {"promoted": True}, following=_gate(promotion))
    if not options.pick:
        print(printable(promotion.diff()) or "The two skills are the same.")
    say(*_evidence(promotion))
    # A part may be good where the whole is not, so it is the chosen changes that are decided on.
    chosen = _picked(promotion, options) if options.pick else promotion
    return _ship(chosen, variations, options) if chosen else _declined(promotion)


def _ship(promotion: Promotion, variations: Sequence[Mapping[str, Any]], options: argparse.Namespace) -> Result:
    fields, objections = _fields(promotion), promotion.objections()
    say(*(f"{state} script, written by a model: {name}" for name, state in promotion.scripts().items()))
    if objections and not options.force:
        return Result(fields, exit_code=BAD_INPUT, error=refusal(objections))
    say(*(f"forced: {objection}" for objection in objections))
    if options.json and not (options.yes or options.pick):
        agreeing = command_line(*options.command_line, "--yes")
        return Result(fields, [], agreeing, STOPPED, "nothing was changed, for want of --yes")
    paths = ", ".join(map(str, promotion.paths or [promotion.skill_path]))
    if not (options.yes or _agreed(f"Replace {paths} and update {promotion.baseline_path}?")):
        return _declined(promotion)
    backup = promotion.carry_out()
    say(f"Promoted. The earlier files are in {backup}", f"Commit {paths} and {promotion.baseline_path}.")
    _keep(promotion, variations)
    if not options.keep_variations and promotion.record.variations:
        say(f"To add the variations to the suite, read {promotion.run.path / VARIATIONS} and pass --keep-variations.")
    if variations:
        added = (promotion.suite_path / name for name in (GROWN_FILE, FIXTURES))
        fields["commit"] += [from_here(path) for path in added if path.exists()]
    return Result(fields | {"promoted": True, "backup": from_here(backup)}, following=_gate(promotion))


def _declined(promotion: Promotion) -> Result:
    return Result(_fields(promotion), ["Nothing was changed."], exit_code=STOPPED)


def _picked(promotion: Promotion, options: argparse.Namespace) -> Promotion | None:
    """None if no change was chosen. All of them together have been judged already."""
    from pytest_skillopt.cli import picking

    if (stale := promotion.changes_since()) and not options.force:
        raise InputError(refusal(stale))
    picked = picking.pick(promotion, partial(_agreed, advice="Drop --pick to take every change."))
    if picked == promotion.current:
        return None
    if picked.text == promotion.best.text and not changed_files(picked, promotion.best):
        return promotion
    choices = Choices(allow_exec=options.allow_exec, accept=options.accept)
    choices |= {"max_calls": options.max_calls, "max_cost": options.max_cost}
    part = picking.judged(promotion, picked, choices)
    say("With the chosen changes:", *_evidence(part))
    return part


def _fields(promotion: Promotion) -> dict[str, Any]:
    return {
        "run": from_here(promotion.run.path),
        "promoted": False,
        "diff": promotion.diff(),
        "scripts": list(promotion.scripts()),
        "evidence": [from_here(line) for line in _evidence(promotion)],
        "objections": [from_here(objection) for objection in promotion.objections()],
        "decision": promotion.record.decision.as_json(),
        "commit": [from_here(path) for path in (*promotion.paths, promotion.baseline_path)],
    }


def _gate(promotion: Promotion) -> str:
    """The command that guards the skill from now on."""
    suite = relative(promotion.suite_path)
    return command_line("pytest", f"--skillopt-eval={suite}", *carried_flags(promotion.record.manifest.command))


def _new_variations(promotion: Promotion) -> list[dict[str, Any]]:
    """Those that the suite does not have yet."""
    written = promotion.run.json(VARIATIONS).get("items")
    if not written:
        raise InputError(f"{promotion.run.path} has no variations. Drop --keep-variations.")
    before, _ = opened_list(promotion.suite_path / GROWN_FILE)
    return [item for item in written if json.dumps(item["prompt"], ensure_ascii=False) not in before]


def _keep(promotion: Promotion, variations: Sequence[Mapping[str, Any]]) -> None:
    path = promotion.suite_path / GROWN_FILE
    if variations and (fixtures := promotion.run.path / FIXTURES).is_dir():
        shutil.copytree(fixtures, path.parent / FIXTURES, dirs_exist_ok=True)
    for item in variations:
        # Its original was trained on, so it could never count as held out.
        append_item(path, {**item, "split": "train"})
    if variations:
        say(f"Added {count(len(variations), 'model-written variation')} to {path}. Review them, and commit it too.")


def _evidence(promotion: Promotion) -> list[str]:
    record = promotion.record
    return [
        f"run: {promotion.run.path}",
        f"models: {wording.models_named(record.manifest)}",
        ": ".join(pruning.conclusion(record)),
        *small_suite.figure_lines(record),
        *small_suite.dispute_lines(record),
        *([f"held-out items that newly fail: {', '.join(lost)}"] if (lost := promotion.newly_failing()) else []),
        *(f"caveat: {text}" for text in caveats(record)),
        wording.decision_line(record.decision),
    ]


def _agreed(question: str, advice: str = "Pass --yes to promote without asking.") -> bool:
    try:
        return answer(printable(from_here(f"{question} [y/N] "))).strip().lower() in ("y", "yes")
    except EOFError:
        raise InputError(f"nothing was changed, since nobody answered. {advice}") from None
