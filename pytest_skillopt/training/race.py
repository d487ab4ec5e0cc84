"""Choosing among candidates on validation, paying only until each one's fate is known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cmp_to_key
from typing import TYPE_CHECKING

from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item, Scores
from pytest_skillopt.evidence.confirming import MOST_REPEATS
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.stages.transcripts import chunks
from pytest_skillopt.training.table import ScoreTable
from pytest_skillopt.training.work import Sizes

if TYPE_CHECKING:
    from pytest_skillopt.training.context import Training

#: The fewest items that are scored between two decisions. A large split has this many heats instead.
HEAT = 8
#: The most candidates that an optimizer hands in for one race.
MOST_FINALISTS = 3
#: How many candidates go on from the first heat. It drops the broken ones, but cannot rank the good ones.
FINALISTS = 2
#: A smaller gap than this, in items, never drops a candidate that could still catch up.
SMALLEST_GAP = 2
#: A saving is judged on up to so many rollouts of each candidate, if validation has fewer items.
COSTED_ROLLOUTS = 16
#: A first skill is weak if it fails more than this share of so many heats.
WEAK = ((1, 0.7), (2, 0.4))


def heat_size(validation: int) -> int:
    return max(HEAT, validation // HEAT)


def race_rollouts(sizes: Sizes, left: int) -> int:
    """What to keep back for a race: a third of what is left, but enough for one finalist and no more than two need."""
    heat = min(heat_size(sizes.validation), sizes.validation)
    least, most = ((passes * sizes.validation + heat) * sizes.repeats for passes in (1, 2))
    return min(max(left // 3, least), most)


def finalists_within(sizes: Sizes, rollouts: float) -> int:
    """So many can have a first heat, with enough left to score its leader in full."""
    heat = min(heat_size(sizes.validation), sizes.validation)
    return int(min(max(1 + (rollouts / sizes.repeats - sizes.validation) // heat, 1), MOST_FINALISTS))


async def score_first_skill(training: Training) -> Scores:
    """Score a sample, and the rest only if the skill does well there. A weak one is soon left behind in a race."""
    items = training.validation
    size = heat_size(len(items))
    for heats, failing_share in WEAK:
        sample = items[: heats * size]
        if training.settings.train.early_stop and len(items) > 1.5 * len(sample):
            scores = await training.score(training.first, sample, "first skill on validation")
            if len(training.table.failing(training.first)) > failing_share * len(sample):
                return scores
    return await training.score(training.first, items, "first skill on validation")


async def race(training: Training, candidates: Sequence[Candidate], holder: Candidate) -> Candidate:
    """The winner, scored in full. It is the holder unless a candidate beats that."""
    distinct = {candidate.key: candidate for candidate in reversed(candidates) if candidate.key != holder.key}
    field = list(reversed(distinct.values()))
    if len(field) > 1 and training.settings.train.early_stop:
        field = await _first_heat(training, field, holder)
    # Later gains are small, so a rival would have to be scored to the end to be told from the leader.
    first_win_ends = bool(holder.changes) and training.settings.train.early_stop
    for candidate in field:
        await _challenge(training, candidate, holder)
        if not training.table.is_complete(holder) and not _is_far_ahead(training.table, candidate, holder):
            await training.score(holder, training.validation, "validation")
        await _settle_cost(training, candidate, holder)
        if training.table.beats(candidate, holder):
            holder = candidate
            if first_win_ends:
                break
    await training.score(holder, training.validation, "validation")
    return holder


def _order(training: Training, holder: Candidate) -> list[Item]:
    """The holder's failures come first, since only they can show a gain."""
    if not training.table.is_complete(holder):
        return training.validation
    failing = {item.id for item in training.table.failing(holder)}
    return sorted(training.validation, key=lambda item: item.id not in failing)


async def _first_heat(training: Training, field: Sequence[Candidate], holder: Candidate) -> list[Candidate]:
    """The finalists, the leader first."""
    table = training.table
    items = _order(training, holder)[: heat_size(len(training.validation))]
    # The items that the holder passes can show only a saving.
    if table.is_complete(holder) and table.failing(holder) and not table.acts(holder):
        items = items[: len(table.failing(holder))]
    await gather(training.score(candidate, items, "first heat") for candidate in field)

    def ahead(one: Candidate, other: Candidate) -> int:
        mine, theirs = (
            (table.compare(a, holder).lead, table.saving(a, b).matters) for a, b in ((one, other), (other, one))
        )
        return (mine > theirs) - (mine < theirs)

    # The sort is stable, so between equals the search's own order decides.
    ranked = sorted((one for one in field if not table.trouble(one)), key=cmp_to_key(ahead), reverse=True)
    return [one for one in ranked[:FINALISTS] if not _is_far_ahead(table, ranked[0], one)]


def _is_far_ahead(table: ScoreTable, leader: Candidate, other: Candidate) -> bool:
    """By more than chance usually gives on the items where the two disagree."""
    found = table.compare(leader, other)
    gap = max(SMALLEST_GAP, 1.5 * math.sqrt(len(found.fixed) + len(found.broken)))
    return found.must_pass >= 0 and found.gain >= gap


async def _challenge(training: Training, candidate: Candidate, holder: Candidate) -> None:
    """Score the candidate until it has no chance against the holder."""
    table, order = training.table, _order(training, holder)
    if not (training.settings.train.early_stop and table.is_complete(holder)):
        await training.score(candidate, order, "validation")
        return
    failing, size = len(table.failing(holder)), heat_size(len(order))
    for heat in (*chunks(order[:failing], size), *chunks(order[failing:], size)):
        await training.score(candidate, heat, "validation")
        if table.trouble(candidate) or not _can_win(table, candidate, holder, order):
            return


def _can_win(table: ScoreTable, candidate: Candidate, holder: Candidate, items: Sequence[Item]) -> bool:
    found = table.compare(candidate, holder)
    left = [item for item in items if not table.repeats(candidate, item)]
    if must_pass := found.must_pass + sum(table.breaks(holder, item) for item in left):
        return must_pass > 0
    within_reach = sum(1 - (table.value(holder, item) or 0) for item in left)
    if found.gain + within_reach == 0:
        # It can only draw. Finding out is worth the calls if it may be cheaper, or if that would halve the diff.
        saving = table.saving(candidate, holder)
        may_be_cheaper = saving.matters or (table.acts(holder) and not saving.compared)
        return found.tie_break > 0 or may_be_cheaper or 2 * candidate.diff_size <= holder.diff_size
    return found.gain + within_reach > 0


async def _settle_cost(training: Training, one: Candidate, other: Candidate) -> None:
    """Run a few items again while two candidates draw, and one looks cheaper by what could still be chance."""
    table, items = training.table, training.validation
    if not (table.is_complete(one) and table.is_complete(other)) or table.trouble(one):
        return
    for repeat in range(1, min(math.ceil(COSTED_ROLLOUTS / len(items)), MOST_REPEATS)):
        savings = table.saving(one, other), table.saving(other, one)
        is_open = any(saving.compared and saving.matters and not saving.is_clear for saving in savings)
        if any(table.compare(one, other).lead) or not is_open:
            return
        await gather(training.draw(candidate, item, repeat) for candidate in (one, other) for item in items)
