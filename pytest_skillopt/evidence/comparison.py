"""Two skills on the same items: how far they differ, and whether that could be noise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from pytest_skillopt.core.results import Score, Stored
from pytest_skillopt.core.types import Scores, Verdict
from pytest_skillopt.evidence.designs import Answer, Design, Unit, by_item, mean
from pytest_skillopt.evidence.statistics import ALPHA, items_to_settle

#: By item id, the two skills' answers in each repeat. One that could not be scored is None.
Pairs = Mapping[str, Sequence[tuple[Answer | None, Answer | None]]]


class Finding(StrEnum):
    GAIN = "gain"
    LOSS = "loss"
    UNCLEAR = "unclear"
    UNCHANGED = "unchanged"


class Delta(Stored):
    hard: float
    soft: float
    ci95: tuple[float, float]
    p_value: float
    fixed: int
    broken: int


class AtWorst(Stored):
    """The same test, with the answers that errored under the second skill alone counted as failures."""

    items: int
    p_value: float


class Comparison(Stored):
    finding: Finding
    #: Those that both skills were scored on, less copies.
    items: int
    #: How many pieces of evidence they are.
    families: int = 0
    repeats: int = 1
    #: Items that are left out: for an error, as a copy of one that training saw, or as a copy of another.
    unscored: int = 0
    leaked: int = 0
    copies: int = 0
    baseline: Score
    best: Score
    delta: Delta
    #: How many items would show the observed change four times in five, if it is unclear.
    items_to_settle: int | None = None
    #: Present only if that undoes a gain.
    errors_as_losses: AtWorst | None = None

    @property
    def has_families(self) -> bool:
        """Then `delta` and `items_to_settle` count families."""
        return 0 < self.families < self.items

    @property
    def verdict(self) -> Verdict:
        return {
            Finding.GAIN: Verdict.IMPROVED,
            Finding.LOSS: Verdict.WORSE,
            Finding.UNCLEAR: Verdict.INCONCLUSIVE,
            Finding.UNCHANGED: Verdict.UNCHANGED,
        }[self.finding]


@dataclass(frozen=True)
class Kinship:
    """Which items are no evidence of their own."""

    #: By the id of each copy, the id of the item that it copies.
    originals: Mapping[str, str] = field(default_factory=dict)
    #: The items that training may have seen.
    seen: Collection[str] = ()
    #: By id, the family of each item that has one.
    families: Mapping[str, str] = field(default_factory=dict)

    def is_leaked(self, key: str) -> bool:
        return self.originals.get(key) in self.seen


_UNRELATED = Kinship()


def with_blame(first: Scores, best: Scores) -> tuple[Scores, Scores]:
    """No answer to one skill, where the other drew one, is that skill's failure and no outage."""

    def blamed(ours: Scores, theirs: Scores) -> Scores:
        return {key: outcome.as_failure() if theirs[key].scored else outcome for key, outcome in ours.items()}

    return blamed(first, best), blamed(best, first)


def paired(*repeats: tuple[Scores, Scores]) -> Pairs:
    """From the two skills' outcomes in each repeat."""
    pairs = defaultdict(list)
    for repeat in repeats:
        first, best = with_blame(*repeat)
        for key in first:
            before, after = (Answer(one.hard, one.soft) if one.scored else None for one in (first[key], best[key]))
            pairs[key].append((before, after))
    return pairs


def compare(
    pairs: Pairs, design: Design = by_item, *, same_skill: bool = False, kinship: Kinship = _UNRELATED
) -> Comparison | None:
    """None if no item was scored under both skills. A gain must hold with the second skill's errors as losses."""
    found = _compare(pairs, design, same_skill, kinship)
    lost = sum(bool(before and before.soft and not after) for repeats in pairs.values() for before, after in repeats)
    if found and found.finding is Finding.GAIN and lost:
        as_losses = {key: [(before, after or Answer(0, 0)) for before, after in pairs[key]] for key in pairs}
        at_worst = _compare(as_losses, design, same_skill, kinship)
        if at_worst and at_worst.finding is not Finding.GAIN:
            found.finding, found.items_to_settle = Finding.UNCLEAR, at_worst.items_to_settle
            found.errors_as_losses = AtWorst(items=lost, p_value=at_worst.delta.p_value)
    return found


def _compare(pairs: Pairs, design: Design, same_skill: bool, kinship: Kinship) -> Comparison | None:
    scored = [key for key, repeats in pairs.items() if any(map(all, repeats))]
    counted = [key for key in scored if not kinship.is_leaked(key)]
    items = _distinct({key: pairs[key] for key in counted}, kinship, whole=design is by_item)
    if not items:
        return None
    units = _by_family(items, kinship)
    p_value, interval, changes = design(units)
    before, after = _score([unit.before for unit in units]), _score([unit.after for unit in units])
    hard, soft = round(after.share - before.share, 12), round(after.credit - before.credit, 12)
    fixed, broken = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    finding = Finding.UNCLEAR
    if same_skill:
        finding = Finding.UNCHANGED
    elif p_value < ALPHA and sum(changes) < 0:
        finding = Finding.LOSS
    elif p_value < ALPHA and sum(changes) > 0 and hard >= 0:
        finding = Finding.GAIN
    low, high = (0.0, 0.0) if same_skill and not fixed + broken else interval
    return Comparison(
        finding=finding,
        items=len(items),
        families=len(units),
        repeats=max(map(len, pairs.values())),
        unscored=len(pairs) - len(scored),
        leaked=len(scored) - len(counted),
        copies=len(counted) - len(items),
        baseline=before,
        best=after,
        delta=Delta(
            hard=hard, soft=soft, ci95=(round(low, 4), round(high, 4)), p_value=p_value, fixed=fixed, broken=broken
        ),
        items_to_settle=items_to_settle(fixed, broken, len(units)) if finding is Finding.UNCLEAR else None,
    )


def _distinct(pairs: Pairs, kinship: Kinship, *, whole: bool) -> dict[str, Unit]:
    """Copies are one item, whose answer in each repeat is their mean. A `whole` answer passes if most of them do."""
    answers: defaultdict[str, defaultdict[int, list[tuple[Answer, Answer]]]] = defaultdict(lambda: defaultdict(list))
    for key, repeats in pairs.items():
        for number, (before, after) in enumerate(repeats):
            if before and after:
                answers[kinship.originals.get(key, key)][number].append((before, after))

    def merged(copies: Sequence[tuple[Answer, Answer]], side: int) -> Answer:
        hard, soft = mean([pair[side] for pair in copies])
        return Answer(float(hard > 0.5) if whole else hard, soft)

    return {
        key: Unit(
            [merged(copies, 0) for copies in repeats.values()], [merged(copies, 1) for copies in repeats.values()]
        )
        for key, repeats in answers.items()
    }


def _by_family(items: Mapping[str, Unit], kinship: Kinship) -> list[Unit]:
    families: dict[tuple[bool, str], Unit] = {}
    for key, item in items.items():
        family = key in kinship.families, kinship.families.get(key, key)
        before, after = families.get(family, ((), ()))
        families[family] = Unit([*before, *item.before], [*after, *item.after])
    return list(families.values())


def _score(groups: Sequence[Sequence[Answer]]) -> Score:
    """Each group weighs the same. `passed` and `items` count answers."""
    hard, soft = mean(list(map(mean, groups)))
    passed = sum(answer.hard == 1 for group in groups for answer in group)
    return Score(hard=hard, soft=round(soft, 12), passed=passed, items=sum(map(len, groups)))
