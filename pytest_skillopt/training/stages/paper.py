"""The requests of the SkillOpt paper's loop, in its order: reflect, aggregate, select, rewrite, and an epoch's end.

A rewrite comes back as the edits that make it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_skillopt.core.settings.training import OptimizerSettings
from pytest_skillopt.core.text import clip, tagged
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Edit, Outcome, Scores, Skill, Status
from pytest_skillopt.skills.edits import (
    SLOW_UPDATE,
    apply_edits,
    edits_between,
    rewriting,
    slow_guidance,
    without_repeats,
)
from pytest_skillopt.training.stages.lessons import draw_lessons
from pytest_skillopt.training.stages.memory import gist
from pytest_skillopt.training.stages.optimizer import Optimizer, Sections, edits_as_json, edits_in
from pytest_skillopt.training.stages.transcripts import chunks, transcripts

#: The most edits that the autonomous scheduler may choose, as a multiple of the learning rate.
AUTONOMOUS_REACH = 4
#: The last pass pays for each edit, so a rewrite with more changed passages is one edit.
MOST_HUNKS = 8
NOTES_CHARS = 2000
FIXED_SHOWN = 4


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


async def rewrite_from_suggestions(optimizer: Optimizer, skill: Skill, suggestions: Sequence[Edit]) -> list[Edit]:
    if not suggestions:
        return []
    return await _rewrite(optimizer, skill, {"suggested_edits": edits_as_json(suggestions)}, suggestions)


async def rewrite_from_minibatches(optimizer: Optimizer, skill: Skill, outcomes: Sequence[Outcome]) -> list[Edit]:
    """A draft for each minibatch of failures, then drafts joined in groups until one is left."""
    gradient = optimizer.settings.gradient

    async def draft(minibatch: Sequence[Outcome]) -> list[Edit]:
        return await _rewrite(
            optimizer, skill, {"failures": transcripts(minibatch)}, [], optimizer.missing_texts(*minibatch)
        )

    async def join(group: Sequence[list[Edit]]) -> list[Edit]:
        if len(group) == 1:
            return group[0]
        shown = "\n".join(tagged("draft", apply_edits(skill, edits)[0].body) for edits in group)
        return await _rewrite(optimizer, skill, {"drafts": shown}, group[0])

    failures = [outcome for outcome in outcomes if outcome.status is Status.FAILED]
    written = await gather(map(draft, chunks(failures, gradient.minibatch_size)))
    drafts = [edits for edits in written if edits]
    while len(drafts) > 1:
        drafts = await gather(map(join, chunks(drafts, gradient.merge_batch_size)))
    return drafts[0] if drafts else []


async def _rewrite(
    optimizer: Optimizer, skill: Skill, sections: Sections, fallback: Sequence[Edit], wanted: Sequence[str] = ()
) -> list[Edit]:
    reply = await optimizer.consult("rewrite", skill, sections, wants="skill", wanted=wanted) or {}
    if isinstance(text := reply.get("skill"), str) and text.strip():
        whole = rewriting(skill, text)
        edits = edits_between(skill.body, whole.content)
        return edits if len(edits) <= MOST_HUNKS else [whole]
    optimizer.fell_back("rewrite", "applied the edits as a patch")
    return list(fallback) or edits_in(reply)


async def slow_update(optimizer: Optimizer, skill: Skill, before: Scores, after: Scores) -> list[Edit]:
    """Guidance from train items at the epoch's end, set beside how they did earlier in it."""
    passed = {key: outcome.hard for key, outcome in before.items() if outcome.scored}
    failing = [now for now in after.values() if now.scored and not now.hard]
    worse = [now for now in failing if passed.get(now.item.id)]
    stuck = [now for now in failing if not passed.get(now.item.id)]
    better = [now for key, now in after.items() if now.hard and passed.get(key) == 0]
    if not failing:
        return []
    sections = {
        "current_guidance": slow_guidance(skill),
        "got_worse": transcripts(worse),
        "still_failing": transcripts(stuck),
        "got_better": transcripts(better[:FIXED_SHOWN]),
    }
    reply = await optimizer.consult("slow_update", skill, sections, wants="guidance") or {}
    if not isinstance(guidance := reply.get("guidance"), str):
        optimizer.fell_back("slow_update", "kept the current guidance")
        return []
    guidance = without_repeats(guidance, skill)
    return [Edit(SLOW_UPDATE, content=guidance)] if guidance.strip() else []


async def new_notes(optimizer: Optimizer, skill: Skill, accepted: Sequence[Edit]) -> str:
    record = {"edits_that_helped": edits_as_json(accepted)}
    reply = await optimizer.consult("meta_skill", skill, record, wants="meta_skill") or {}
    if isinstance(notes := reply.get("meta_skill"), str):
        return clip(notes, NOTES_CHARS)
    optimizer.fell_back("meta_skill", "kept the earlier notes")
    return optimizer.notes
