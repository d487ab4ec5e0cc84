"""A small suite's evidence: the first skill and the best one on new repeats of its items, and on their variations."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.text import count, one_line, printable
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item, Outcome, Scores, Skill, Status
from pytest_skillopt.evidence import Kinship, compare, paired
from pytest_skillopt.evidence.comparison import with_blame
from pytest_skillopt.evidence.designs import by_family, by_repeat
from pytest_skillopt.evidence.effort import effort_of
from pytest_skillopt.jobs import findings
from pytest_skillopt.jobs.kinship import families_among
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.small_suite import VARIES, runnable_items
from pytest_skillopt.suites.copies import find_copies, originals
from pytest_skillopt.training.cheaper import savings
from pytest_skillopt.training.must_pass import note_must_pass

#: These repeats are numbered apart from the search's and the gate's, so that no reply that chose a skill is reused.
SERIES = 500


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
    on_suite = compare(paired(*drawn), by_repeat, same_skill=same, kinship=Kinship(copied))
    outcomes = [outcome for _, after in drawn for outcome in after.values()]
    run.record.effort = effort_of((before[key], after[key]) for before, after in drawn for key in after)
    run.record.savings = savings(run, best, on_suite, drawn, Kinship(copied))
    _note_findings(run, outcomes)
    note_must_pass(run, outcomes)
    if variations:
        families = families_among(items)
        varied = {item.id: item.extra[VARIES] for item in variations}
        kinship = Kinship(families={key: families[copied.get(source, source)] for key, source in varied.items()})
        drawn = await _score_both(run, best, variations, 1, "variations")
        run.record.variations = compare(paired(*drawn), by_family, same_skill=same, kinship=kinship)
        run.record.savings_on_variations = savings(run, best, run.record.variations, drawn, kinship)
    # Only now: a run that stops before its variations are scored must not ship on this figure alone.
    run.record.on_suite = on_suite
    if any(figure and figure.errors_as_losses for figure in (run.record.on_suite, run.record.variations)):
        run.caveats.append("Counted as failures, the best skill's errors undo its gain, so none is claimed.")


def _numbered(skill: Skill, number: int) -> Skill:
    """A wording that the search never tried. At temperature 0, one that it did would get the reply that chose it."""
    return skill.with_body(f"{skill.body}\n<!-- {number} -->")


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


async def _score_both(
    run: Run, best: Skill, items: Sequence[Item], repeats: int, name: str
) -> list[tuple[Scores, Scores]]:
    async def score(skill: Skill, whose: str, number: int) -> Scores:
        phase = f"{whose} skill on the {name}" if number == 1 else ""
        return await run.evaluate.again(skill, items, number, phase, series=SERIES, wording=_numbered)

    async def one_repeat(number: int) -> tuple[Scores, Scores]:
        before = await score(run.plan.skill, "first", number)
        return with_blame(before, before if best == run.plan.skill else await score(best, "best", number))

    drawn = await gather(map(one_repeat, range(1, repeats + 1)))
    pairs = [(before[key], after[key]) for before, after in drawn for key in before]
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
