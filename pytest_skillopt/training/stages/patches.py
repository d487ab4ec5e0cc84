"""From a batch's outcomes to the edits of one step: reflect on minibatches, aggregate their patches, select."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_skillopt.core.settings.training import OptimizerSettings
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Edit, Outcome, Skill, Status
from pytest_skillopt.training.stages.lessons import draw_lessons
from pytest_skillopt.training.stages.memory import gist
from pytest_skillopt.training.stages.optimizer import Optimizer, edits_as_json, edits_in
from pytest_skillopt.training.stages.transcripts import chunks, transcripts

#: The most edits that the autonomous scheduler may choose, as a multiple of the learning rate.
AUTONOMOUS_REACH = 4


@dataclass(frozen=True)
class Patch:
    #: "failures" or "successes".
    source: str
    edits: Sequence[Edit]
    #: The optimizer put these in order when it merged them.
    ranked: bool = False


async def reflect(optimizer: Optimizer, skill: Skill, outcomes: Sequence[Outcome], budget: int) -> list[Patch]:
    """A patch for each minibatch, those from failures first. Errored rollouts are never shown."""
    settings = optimizer.settings.gradient
    failures = [outcome for outcome in outcomes if outcome.status is Status.FAILED]
    if optimizer.writes_lines:
        return [Patch("failures", await draw_lessons(optimizer, skill, failures, budget))]
    successes = [] if settings.failure_only else [outcome for outcome in outcomes if outcome.hard]

    async def analyse(source: str, minibatch: Sequence[Outcome]) -> Patch:
        sections = {source: transcripts(minibatch), "most_edits": str(budget)}
        reply = await optimizer.consult(
            f"reflect_{source}", skill, sections, wanted=optimizer.missing_texts(*minibatch)
        )
        return Patch(source, edits_in(reply), ranked=source == "failures")

    work = [analyse("failures", minibatch) for minibatch in chunks(failures, settings.minibatch_size)]
    work += [analyse("successes", minibatch) for minibatch in chunks(successes, settings.minibatch_size)]
    return await gather(work)


async def aggregate(optimizer: Optimizer, skill: Skill, patches: Sequence[Patch]) -> Patch:
    """Merge patches in groups, then the groups' results, until one list of edits is left."""
    level = [patch for patch in patches if patch.edits]
    while len(level) > 1:
        groups = chunks(level, optimizer.settings.gradient.merge_batch_size)
        level = await gather(_merge(optimizer, skill, group) for group in groups)
    return Patch("failures", _by_support(level), ranked=bool(level) and level[0].ranked)


async def _merge(optimizer: Optimizer, skill: Skill, patches: Sequence[Patch]) -> Patch:
    union = _by_support(patches)
    # Where one patch already holds every idea, there is nothing to ask.
    if len(union) <= max(len(_by_support([patch])) for patch in patches):
        return Patch(patches[0].source, union)
    listed = "\n".join(f"from {patch.source}: {edits_as_json(patch.edits)}" for patch in patches)
    merged = edits_in(await optimizer.consult("merge", skill, {"proposed": listed}))
    if not merged:
        optimizer.fell_back("merge", "kept every distinct edit")
    return Patch(patches[0].source, merged or union, ranked=bool(merged))


def _by_support(patches: Sequence[Patch]) -> list[Edit]:
    """Each distinct edit once: those from failures first, then those proposed most often."""
    support = Counter(gist(edit) for patch in patches for edit in patch.edits)
    first: dict[tuple[str, str], tuple[bool, Edit]] = {}
    for patch in patches:
        for edit in patch.edits:
            first.setdefault(gist(edit), (patch.source != "failures", edit))
    return [first[key][1] for key in sorted(first, key=lambda key: (first[key][0], -support[key]))]


def edit_budget(settings: OptimizerSettings, step: int, steps: int) -> int:
    """The most edits at a step, counted from 1."""
    high = settings.learning_rate
    low = min(settings.min_learning_rate, high)
    progress = (step - 1) / max(steps - 1, 1)
    left = {"linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}.get(settings.lr_scheduler, 1)
    return math.floor(low + (high - low) * left + 0.5)


async def select(optimizer: Optimizer, skill: Skill, edits: Sequence[Edit], budget: int, *, ranked: bool) -> list[Edit]:
    """The edits to try in this step, best first.

    Edits that the optimizer has just `ranked` need no call to rank them again.
    """
    autonomous = optimizer.settings.optimizer.lr_scheduler == "autonomous"
    needs_no_ranking = ranked or len(edits) <= budget
    settled = len(edits) <= 1 if autonomous else needs_no_ranking
    if settled or optimizer.writes_lines:
        return list(edits[:budget])
    stage = "rank_autonomous" if autonomous else "rank"
    listed = "\n".join(f"{number}. {edits_as_json([edit])}" for number, edit in enumerate(edits, 1))
    sections = {"proposed": listed, "most_edits": str(budget * AUTONOMOUS_REACH if autonomous else budget)}
    reply = await optimizer.consult(stage, skill, sections, wants="ranking") or {}
    order = _ranked(reply, edits)
    if not order or "ranking" not in reply:
        optimizer.fell_back(stage, "took the edits in the order given")
    if autonomous and isinstance(count := reply.get("count"), int) and count > 0:
        budget = min(count, budget * AUTONOMOUS_REACH)
    elif autonomous:
        optimizer.fell_back(stage, "took optimizer.learning_rate edits")
    return list(dict.fromkeys([*order, *edits]))[:budget]


def _ranked(reply: Mapping[str, Any], edits: Sequence[Edit]) -> list[Edit]:
    numbered = {str(number): edit for number, edit in enumerate(edits, 1)}
    if isinstance(ranking := reply.get("ranking"), list):
        return [numbered[str(number)] for number in ranking if str(number) in numbered]
    known = {gist(edit): edit for edit in edits}
    return [known[gist(edit)] for edit in edits_in(reply) if gist(edit) in known]
