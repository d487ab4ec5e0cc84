"""The update modes that write the skill anew. A rewrite comes back as the edits that make it."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_skillopt.core.text import tagged
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Edit, Outcome, Skill, Status
from pytest_skillopt.skills.edits import apply_edits, edits_between, rewriting
from pytest_skillopt.training.stages.optimizer import Optimizer, Sections, edits_as_json, edits_in
from pytest_skillopt.training.stages.transcripts import chunks, transcripts

#: The last pass pays for each edit, so a rewrite with more changed passages is one edit.
MOST_HUNKS = 8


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
