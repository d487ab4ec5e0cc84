"""A small suite's evidence: the first skill and the best one on new repeats of its items, and on their variations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.text import count, one_line, printable
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item, Outcome, Skill, Status
from pytest_skillopt.evidence.repeats import Answer, Answers, Finding, by_family, over_repeats
from pytest_skillopt.evidence.verdict import with_blame
from pytest_skillopt.jobs import findings
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.small_suite import runnable_items
from pytest_skillopt.suites.copies import find_copies, originals
from pytest_skillopt.suites.splits import family_of

#: These repeats are numbered apart from the search's and the gate's, so that no reply that chose a skill is reused.
FIRST_REPEAT = 500

#: One repeat of an item, with the first skill and with the best one.
Pair = tuple[Outcome, Outcome]
#: The pairs of each repeat.
Repeats = Sequence[Sequence[Pair]]
Figure = dict[str, Any] | None


async def judge_on_suite(run: Run, best: Skill, variations: Sequence[Item]) -> None:
    """Fill in the run's `on_suite` and `variations`."""
    repeats, same = run.plan.suite.settings.train.repeats, best == run.plan.skill
    items = runnable_items(run.plan)
    copied = originals(find_copies({"train": items}, run.plan.suite.settings))
    if copied:
        run.caveats.append(
            f"{len(copied):,} of {len(items):,} items are copies or near copies of another "
            f"({one_line(', '.join(copied), 200)}), and count with it as one item."
        )
    drawn = await _score_both(run, best, items, repeats, "suite")
    figure = _surviving_errors(run, drawn, partial(_over_items, copied=copied, same_skill=same))
    run.result["on_suite"] = figure and {**figure, "repeats": repeats}
    _note_findings(run, [after for repeat in drawn for _, after in repeat])
    if variations:
        families = {item.id: family_of(item) for item in items}
        kin = {families[copy]: families[original] for copy, original in copied.items()}
        drawn = await _score_both(run, best, variations, 1, "variations")
        run.result["variations"] = _surviving_errors(run, drawn, partial(_over_families, kin=kin, same_skill=same))


def _note_findings(run: Run, outcomes: Sequence[Outcome]) -> None:
    """A check passes if the best skill passed it in every scored repeat. Any other is an expected failure."""
    for item in run.plan.items:
        repeats = [outcome for outcome in outcomes if outcome.item.id == item.id]
        scored = [outcome for outcome in repeats if outcome.scored] or repeats
        for index, check in enumerate(item.checks):
            failed = [outcome for outcome in scored if outcome.results[index].status is Status.FAILED]
            if scored:
                excuse = f"failed in {len(failed)} of {count(len(scored), 'repeat')}"
                run.findings[item.id, index] = findings.finding((failed or scored)[0], index, excuse)
            else:
                run.findings[item.id, index] = findings.Finding("skipped", printable(check.why_skipped))


async def _score_both(run: Run, best: Skill, items: Sequence[Item], repeats: int, name: str) -> Repeats:
    async def one_repeat(number: int) -> list[Pair]:
        score = partial(run.evaluate, items=items, repeat=FIRST_REPEAT + number, tolerant=True, quiet=number > 0)
        before = after = await score(_marked(run.plan.skill, number), phase=f"first skill on the {name}")
        if best != run.plan.skill:
            after = await score(_marked(best, number), phase=f"best skill on the {name}")
        before, after = with_blame(before, after)
        return [(before[key], after[key]) for key in before]

    drawn = await gather(map(one_repeat, range(repeats)))
    pairs = [pair for repeat in drawn for pair in repeat]
    errors = [one.error for pair in pairs for one in pair if one.status is Status.ERRORED]
    scored = [(before, after) for before, after in pairs if before.scored and after.scored]
    lost = len(pairs) - len(scored)
    allowed = max(1, run.plan.suite.settings.evaluation.max_error_rate * len(pairs))
    if errors and (not scored or lost > allowed):
        raise Stopped(StopReason.BACKEND, f"{lost} of {len(pairs)} rollouts errored (on the {name}): {errors[-1]}")
    if errors:
        run.caveats.append(f"The figure for the {name} leaves out {count(lost, 'rollout')} that errored.")
    run.folder.write_predictions(f"{name}_initial", (before for before, _ in pairs))
    run.folder.write_predictions(f"{name}_best", (after for _, after in pairs))
    return drawn


def _marked(skill: Skill, number: int) -> Skill:
    """The skill with a comment that means nothing. At temperature 0, repeats of one text would be copies."""
    return skill.with_body(f"{skill.body}\n<!-- {number + 1} -->")


def _surviving_errors(run: Run, repeats: Repeats, test: Callable[[Repeats], Figure]) -> Figure:
    """The figure for the pairs scored under both skills. A gain must hold with the best skill's errors as losses."""

    def figure_for(counts: Callable[[Outcome, Outcome], bool]) -> Figure:
        counted = []
        for pairs in repeats:
            counted.append([pair for pair in pairs if counts(*pair)])
        return test(counted)

    figure = figure_for(lambda first, best: first.scored and best.scored)
    if not figure or figure["finding"] != Finding.GAIN:
        return figure
    at_worst = figure_for(_counts_at_worst)
    if at_worst and at_worst["finding"] != Finding.GAIN:
        run.caveats.append("Counted as failures, the best skill's errors undo its gain, so none is claimed.")
        return {**figure, "finding": Finding.UNCLEAR}
    return figure


def _counts_at_worst(first: Outcome, best: Outcome) -> bool:
    return first.scored and (best.scored or best.status is Status.ERRORED)


def _over_items(repeats: Repeats, copied: Mapping[str, str], *, same_skill: bool) -> Figure:
    """Copies are one item, whose answer in each repeat is their mean."""
    items: dict[str, tuple[list[Answer], list[Answer]]] = {}
    for pairs in repeats:
        for key, sides in _grouped(pairs, lambda item: copied.get(item.id, item.id)).items():
            for answers, side in zip(items.setdefault(key, ([], [])), sides, strict=True):
                answers.append(Answer(fmean(one.hard for one in side), fmean(one.soft for one in side)))
    return over_repeats(items.values(), same_skill=same_skill)


def _over_families(repeats: Repeats, kin: Mapping[str, str], *, same_skill: bool) -> Figure:
    """`kin` gives, for the family of each copy, that of its original."""
    (pairs,) = repeats
    families = _grouped(pairs, lambda item: kin.get(family_of(item), family_of(item)))
    return by_family(families.values(), same_skill=same_skill)


def _grouped(pairs: Sequence[Pair], key: Callable[[Item], str]) -> Mapping[str, Answers]:
    groups: dict[str, tuple[list[Answer], list[Answer]]] = {}
    for pair in pairs:
        for answers, outcome in zip(groups.setdefault(key(pair[0].item), ([], [])), pair, strict=True):
            answers.append(Answer(outcome.hard, outcome.soft) if outcome.scored else Answer(0, 0))
    return groups
