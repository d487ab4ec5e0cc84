"""Whether a skill does the same work for less: in tokens a rollout, or in turns where tokens are unknown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Literal

from pytest_skillopt.core.results import Stored
from pytest_skillopt.core.types import Outcome, Skill
from pytest_skillopt.evidence.statistics import ALPHA, sign_test

#: The smallest saving that matters, as a share. Two rollouts that differ by less are alike.
SMALLEST_SAVING = 0.15

#: One item's outcome with the other skill, then with the one that may be cheaper.
Pair = tuple[Outcome, Outcome]
Measure = Literal["tokens", "turns"]


class Saving(Stored):
    """Only rollouts that pass under both skills are evidence, since giving up on a task is cheap too."""

    measure: Measure = "tokens"
    #: How much less those take. If there are none, how much less the others take.
    share: float = 0
    #: The pieces of evidence, and how many of them took less and more.
    compared: int = 0
    cheaper: int = 0
    dearer: int = 0
    #: Of the exact sign test.
    p_value: float = 1

    @property
    def matters(self) -> bool:
        return self.share >= SMALLEST_SAVING

    @property
    def is_clear(self) -> bool:
        return self.matters and self.cheaper > self.dearer and self.p_value < ALPHA


def saving(units: Iterable[Sequence[Pair]], cut: int = 0) -> Saving:
    """A unit is one piece of evidence. `cut` is how much more of the author's text the second skill lacks."""
    scored = [[pair for pair in unit if all(one.scored for one in pair)] for unit in units]
    has_tokens = any(before.rollout.tokens and after.rollout.tokens for unit in scored for before, after in unit)
    measure: Measure = "tokens" if has_tokens else "turns"
    measured = [[pair for pair in unit if all(getattr(one.rollout, measure) for one in pair)] for unit in scored]
    passed = [[pair for pair in unit if all(one.hard for one in pair)] for unit in measured]
    everything, evidence = (_flat(measured), _flat(passed))
    if not everything or (cut > 0 and _only_shortens(evidence or everything, cut)):
        return Saving()
    shares = [(_share(unit, measure), _share([pair[::-1] for pair in unit], measure)) for unit in passed if unit]
    cheaper, dearer = (sum(share[side] >= SMALLEST_SAVING for share in shares) for side in (0, 1))
    overall = _share(everything, measure)
    return Saving(
        measure=measure,
        # What it saves where it passes may be spent again where it fails.
        share=_share(evidence, measure) if evidence and overall > 0 else overall,
        compared=len(shares),
        cheaper=cheaper,
        dearer=dearer,
        p_value=sign_test(cheaper, dearer),
    )


def cut_chars(first: Skill, other: Skill) -> int:
    """The characters of the first skill's words that the other has nowhere. Text that has only moved is not cut."""
    changed = [name for name in {*first.files, *other.files} if first.files.get(name) != other.files.get(name)]

    def words(skill: Skill) -> Counter[bytes]:
        texts = [skill.body.encode(errors="replace"), *(skill.files.get(name, b"") for name in changed)]
        return Counter(word for text in texts for word in text.split())

    return sum(len(word) + 1 for word in (words(first) - words(other)).elements())


def _only_shortens(pairs: Sequence[Pair], cut: int) -> bool:
    """Whether the cut could explain the saving. That is for pruning to judge: no suite covers all of a skill."""
    turns, turns_after = _means(pairs, "turns")
    if turns <= 1:
        return True
    if _share(pairs, "turns") >= SMALLEST_SAVING:
        return False
    tokens, tokens_after = _means(pairs, "tokens")
    return tokens - tokens_after <= cut * max(turns, turns_after)  # A character is about a token at most.


def _flat(units: Iterable[Sequence[Pair]]) -> list[Pair]:
    return [pair for unit in units for pair in unit]


def _means(pairs: Sequence[Pair], measure: Measure) -> tuple[float, float]:
    before, after = (fmean(getattr(pair[side].rollout, measure) or 0 for pair in pairs) for side in (0, 1))
    return before, after


def _share(pairs: Sequence[Pair], measure: Measure) -> float:
    before, after = _means(pairs, measure)
    return round(1 - after / before, 4)
