"""The default search: have the optimizer find a few finalists, race them, and go on while there is budget and gain."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pytest_skillopt.core.errors import StopReason
from pytest_skillopt.core.types import Outcome, Status
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.history import Stage
from pytest_skillopt.training.investigation.conversation import MOST_TURNS
from pytest_skillopt.training.investigation.trials import USUAL_ITEMS
from pytest_skillopt.training.offers import Drafts
from pytest_skillopt.training.race import finalists_within, race_rollouts
from pytest_skillopt.training.sampling import quoted, varied
from pytest_skillopt.training.search import Search
from pytest_skillopt.training.searches.drafts import REPAIRS, TRIAL_ITEMS, Drafter
from pytest_skillopt.training.searches.few_shot import few_shot
from pytest_skillopt.training.stages.lessons import draw_lessons
from pytest_skillopt.training.stages.transcripts import chunks, takes_steps
from pytest_skillopt.training.work import Estimate, Sizes, Work

#: Before the optimizer is asked, train items are rolled out so many at a time, until so many of them have failed.
LOOK, FAILURES_WANTED = 12, 4
#: The sentences that a small optimizer writes for one candidate.
LESSONS = 16


class RaceSearch(Search):
    """The default search: in each round new candidates race the best one on validation."""

    ignores = (
        "gradient.minibatch_size",
        "gradient.merge_batch_size",
        "optimizer.learning_rate",
        "optimizer.min_learning_rate",
        "optimizer.lr_scheduler",
        "optimizer.skill_update_mode",
        "optimizer.use_slow_update",
        "optimizer.slow_update_samples",
        "optimizer.use_meta_skill",
        "evaluation.use_gate",
    )

    async def run(self, training: Training) -> StopReason | None:
        settings, sizes, allowance = training.settings.train, training.sizes, training.allowance
        allowance.allow(sizes.budget - allowance.used)
        write = partial(_lessons, training) if training.optimizer.writes_lines else Drafter(training).write
        stalls = 0
        for number in range(1, sizes.steps + 1):
            parent = training.best
            is_perfect = training.table.is_complete(parent) and not training.table.failing(parent)
            if settings.early_stop and is_perfect and (stalls or not _may_waste_steps(training, parent)):
                return StopReason.PERFECT
            if number > 1 and not _can_afford_a_round(training):
                return None
            training.optimizer.step = number
            seen = await _look(training, parent, afresh=bool(stalls), for_failures=not is_perfect)
            if settings.early_stop and number > 1 and not (_failures(seen) or _may_waste_steps(training, parent)):
                return StopReason.NOTHING_TO_LEARN
            training.history.stage = Stage(number)
            drafts = await write(parent, seen)
            winner = await _race(training, parent, drafts, number, seen)
            if drafts.stop:
                raise drafts.stop
            gained = training.table.compare(winner, parent).lead > (0, 0, 0)
            stalls = 0 if gained or training.table.is_cheaper(winner, parent) else stalls + 1
            if settings.early_stop and drafts.sees_no_gain:
                return StopReason.NOTHING_TO_LEARN
            if settings.early_stop and 0 < settings.patience <= stalls:
                return StopReason.PATIENCE
        return None

    def estimate(self, sizes: Sizes) -> Estimate:
        """A small suite's figures are in items, each of which is run `sizes.repeats` times."""
        budget, requests = sizes.budget // sizes.repeats, LESSONS if sizes.writes_lines else 1
        look = 0 if sizes.small else min(LOOK, sizes.batch)
        trial = 0 if sizes.small or sizes.writes_lines else min(TRIAL_ITEMS, sizes.train)
        first_step = Work(look + trial, 2 * sizes.validation, requests)
        if sizes.investigates:
            raced = min(budget, 3 * sizes.validation)
            usual = Work(budget - raced, raced, min(4 + (budget - raced) // (2 * USUAL_ITEMS), MOST_TURNS))
        else:
            usual = first_step * min(sizes.steps, 3)
            usual = usual if usual.train + usual.validation <= budget else Work(0, budget, usual.optimizer)
        turns = MOST_TURNS if sizes.investigates else 0
        # A request that is too long is sent again, and a lesson may be drawn twice.
        most = Work(budget // 2, budget - budget // 2, sizes.steps * (turns + 2 * (requests + REPAIRS)))
        # A conversation holds the trials so far.
        return Estimate(first_step, usual, most, budget // 2 if sizes.investigates else sizes.train, sizes.budget)


def _may_waste_steps(training: Training, parent: Candidate) -> bool:
    """A skill that only advises is shortened by pruning, and a small optimizer cannot read steps."""
    return not training.optimizer.writes_lines and any(map(takes_steps, training.table.scores(parent).values()))


def _can_afford_a_round(training: Training) -> bool:
    """Raises `Stopped` if it is a limit of the command's that is too near, so that the run resumes from here."""
    needed = race_rollouts(training.sizes, 0) + TRIAL_ITEMS
    if training.allowance.left < needed:
        return False
    return not training.optimizer.calls_tools or training.allowance.affordable(needed) >= needed


async def _race(
    training: Training, parent: Candidate, drafts: Drafts, number: int, seen: Sequence[Outcome]
) -> Candidate:
    training.history.stage = Stage(number, diagnosis=drafts.diagnosis)
    field = drafts.candidates
    if drafts.by_experiment:
        field = field[: finalists_within(training.sizes, training.allowance.affordable())]
    elif number == 1 and _failures(seen) and not training.sizes.small and (examples := few_shot(training)):
        field = [*field, examples]
    if training.best is not parent and training.best not in field:
        field = [*field, training.best]  # On a small suite, its trial has scored it in full.
    for draft, reason in (*drafts.dropped, *((one, "too few rollouts were left") for one in drafts.candidates)):
        if draft not in field:
            training.history.add(draft, parent, reason)
    if not (field or drafts.dropped):
        field = [training.propose(parent, [], "draft")]
    winner = await training.race(field, seen, against=parent)
    for loser in field:
        if loser is not winner:
            training.optimizer.rejections.add(loser.edits, "it lost", barred=False)
    return winner


async def _look(training: Training, parent: Candidate, *, afresh: bool, for_failures: bool) -> list[Outcome]:
    """Roll the parent out on train items that it has not met. Gives all of its train outcomes."""

    def seen() -> list[Outcome]:
        return list(training.table.scores(parent, training.train).values())

    order = varied(training.train, training.optimizer.salt)
    unmet = [item for item in order if not training.table.repeats(parent, item)]
    # An item that the skill quotes as an example would pass, and teach nothing.
    quotes = quoted(parent.skill, training.train)
    most = training.allowance.left // 3
    if training.optimizer.calls_tools:  # A limit of the command's must leave room for trials and the race.
        most = min(most, max(training.allowance.affordable() // 3, LOOK))
    unmet = sorted(unmet, key=lambda item: item.id in quotes)[: int(most)]
    for number, items in enumerate(chunks(unmet, min(LOOK, training.sizes.batch))):
        is_due = number == 0 and (afresh or not seen())
        if is_due or (for_failures and len(_failures(seen())) < FAILURES_WANTED):
            await training.score(parent, items, "rollout")
    return seen()


def _failures(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.status is Status.FAILED]


async def _lessons(training: Training, parent: Candidate, seen: Sequence[Outcome]) -> Drafts:
    """A small model cannot write a draft, so it writes a sentence for each failure."""
    edits = await draw_lessons(training.optimizer, parent.skill, _failures(seen), LESSONS)
    return Drafts([training.propose(parent, edits[:LESSONS], "lessons")])
