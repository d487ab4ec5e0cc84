"""The default search: ask for a few whole candidates, race them, and go on from the winner while that pays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pytest_skillopt.core.errors import StopReason
from pytest_skillopt.core.types import Outcome, Status
from pytest_skillopt.evidence import fails
from pytest_skillopt.evidence.confirming import MOST_REPEATS
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.history import Stage
from pytest_skillopt.training.race import FINALISTS, heat_size
from pytest_skillopt.training.sampling import like, varied
from pytest_skillopt.training.search import Search
from pytest_skillopt.training.searches.drafts import FIRST_DRAFTS, LATER_DRAFTS, REPAIRS, TRIAL_ITEMS, Drafter, Drafts
from pytest_skillopt.training.searches.few_shot import few_shot
from pytest_skillopt.training.stages.lessons import draw_lessons
from pytest_skillopt.training.work import Estimate, Sizes, Work

#: The train items that are rolled out for the optimizer to read: in the first round, and the bounds for later ones.
FIRST_LOOK, FEWEST_LOOKED, MOST_LOOKED = 12, 4, 16
#: The sentences that a small optimizer writes for one candidate.
LESSONS = 16
#: About the share of items that any change of text flips on a real model.
FLIPPED_SHARE = 0.1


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
        settings = training.settings.train
        drafter = Drafter(training)
        stalls, last_gain_at = 0, training.rollouts
        for number in range(1, training.sizes.steps + 1):
            parent = training.best
            if settings.early_stop and training.table.is_complete(parent) and not training.table.failing(parent):
                return StopReason.PERFECT
            training.optimizer.step = number
            seen = await _look(training, parent, stalls)
            if settings.early_stop and number > 1 and _has_nothing_to_learn(training, parent, seen):
                return StopReason.NOTHING_TO_LEARN
            in_doubt = stalls or not _failures(seen)
            if settings.early_stop and in_doubt and await _only_flakes_are_left(training, parent):
                return StopReason.ONLY_FLAKES
            write = partial(_lessons, training) if training.optimizer.writes_lines else drafter.write
            winner = await _race(training, await write(parent, seen), number, seen)
            if _paid(training, winner, parent):
                stalls, last_gain_at = 0, training.rollouts
                continue
            stalls += 1
            # A round can fail by bad luck, so cheap ones are tried again.
            spent = training.rollouts - last_gain_at >= max(len(training.validation), 2 * MOST_LOOKED)
            if settings.early_stop and settings.patience and (stalls >= settings.patience or spent):
                return StopReason.PATIENCE
        return None

    def estimate(self, sizes: Sizes) -> Estimate:
        if sizes.small:
            return _small_estimate(sizes)
        size, heat = sizes.validation, min(heat_size(sizes.validation), sizes.validation)
        requests = LESSONS if sizes.writes_lines else 1 + REPAIRS
        trials = 0 if sizes.writes_lines else (FIRST_DRAFTS + 1) * min(TRIAL_ITEMS, sizes.train)
        look = Work(min(FIRST_LOOK, sizes.batch), 0, LESSONS if sizes.writes_lines else 1)
        first_step = look + Work(validation=2 * size)
        runners = FIRST_DRAFTS + 1  # With the few-shot candidate, no round has more.
        first_round = first_step + Work(trials, (runners - 2) * heat, 0 if sizes.writes_lines else REPAIRS)
        later = Work(min(MOST_LOOKED, sizes.batch), size, requests)
        passes = FINALISTS if sizes.settings.train.early_stop else runners
        longest = Work(sizes.batch + REPAIRS * trials, passes * size + runners * heat, 2 * requests)
        longest += Work(validation=min(size, MOST_LOOKED) * MOST_REPEATS)
        most = Work(validation=size) + longest * sizes.steps
        return Estimate(first_step, first_round + later * min(sizes.steps - 1, 1), most, items_shown=sizes.train)


def _small_estimate(sizes: Sizes) -> Estimate:
    """The items that were scored are those that the optimizer reads, and there is no trial."""
    start, requests = Work(validation=sizes.validation), LESSONS if sizes.writes_lines else 1
    step = Work(0, LATER_DRAFTS * sizes.validation, requests)
    longest = step + Work(0, sizes.validation * MOST_REPEATS, requests)
    return Estimate(start + step, start + step * min(sizes.steps, 3), start + longest * sizes.steps, sizes.train)


async def _race(training: Training, drafts: Drafts, number: int, seen: Sequence[Outcome]) -> Candidate:
    parent = training.best
    training.history.stage = Stage(number, diagnosis=drafts.diagnosis)
    for draft, reason in drafts.dropped:
        training.history.add(draft, parent, reason)
    field = drafts.candidates or [training.propose(parent, [], "draft")]
    if number == 1 and not training.sizes.small and (examples := few_shot(training)):
        field.append(examples)
    winner = await training.race(field, seen)
    for loser in field:
        if loser is not winner:
            training.optimizer.rejections.add(loser.edits, "it lost", barred=False)
    return winner


async def _look(training: Training, parent: Candidate, stalls: int) -> list[Outcome]:
    """Roll the parent out on new train items, the likeliest to fail first. Gives all of its train outcomes."""
    table, failing = training.table, training.table.failing(parent)
    unmet = [item for item in training.train if not table.repeats(parent, item)]
    unmet = varied(unmet, training.optimizer.salt)
    wanted = FIRST_LOOK
    if table.is_complete(parent) and 2 * len(failing) < len(training.validation):
        # An item that the skill quotes as an example would pass, and teach nothing.
        unmet = sorted(like(failing, unmet), key=lambda item: item.prompt in parent.skill.body)
        wanted = min(max(2 * len(failing), FEWEST_LOOKED), MOST_LOOKED)
    if not _failures(list(table.scores(parent, training.train).values())):
        wanted *= 2**stalls  # The failures are rare, or unlike their validation items.
    await training.score(parent, unmet[: min(wanted, training.sizes.batch)], "rollout")
    return list(table.scores(parent, training.train).values())


def _failures(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.status is Status.FAILED]


def _has_nothing_to_learn(training: Training, parent: Candidate, seen: Sequence[Outcome]) -> bool:
    """With no failure to read, a new draft would only trade one chance failure for another."""
    failing = training.table.failing(parent)
    return not _failures(seen) and len(failing) < FLIPPED_SHARE * len(training.validation)


async def _only_flakes_are_left(training: Training, parent: Candidate) -> bool:
    """Whether each validation item that still fails passes when it is run again. No edit can mend that."""
    failing = training.table.failing(parent)
    if not training.table.is_complete(parent) or len(failing) > MOST_LOOKED:
        return False
    for item in failing:
        if await fails(training.draw, parent, item):
            return False
    return True


async def _lessons(training: Training, parent: Candidate, seen: Sequence[Outcome]) -> Drafts:
    """A small model cannot write a draft, so it writes a sentence for each failure."""
    edits = await draw_lessons(training.optimizer, parent.skill, _failures(seen), LESSONS)
    return Drafts([training.propose(parent, edits[:LESSONS], "lessons")])


def _paid(training: Training, winner: Candidate, parent: Candidate) -> bool:
    """Whether the round gained more than noise would. Noise breaks about as many items as it fixes."""
    found = training.table.compare(winner, parent)
    return (found.gain, found.tie_break) > (0, 0) and len(found.fixed) >= 2 * len(found.broken)
