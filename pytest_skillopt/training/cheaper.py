"""Whether the best skill is cheaper than the first, and no worse, on rollouts that had no part in choosing it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pytest_skillopt.core.types import Scores, Skill
from pytest_skillopt.evidence import Comparison, Kinship
from pytest_skillopt.evidence.no_worse import keeps_its_score
from pytest_skillopt.evidence.saving import Pair, cut_chars, saving
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.of_training import Savings


def savings(
    run: Run, best: Skill, figure: Comparison | None, repeats: Sequence[tuple[Scores, Scores]], kinship: Kinship
) -> Savings | None:
    """`figure` compares the scores of the same repeats. As there, copies count once and so does a family."""
    if not figure or best == run.plan.skill:
        return None
    units: defaultdict[tuple[int, bool, str], list[Pair]] = defaultdict(list)
    for number, (before, after) in enumerate(repeats):
        for key in (key for key in before if not kinship.is_leaked(key)):
            original = kinship.originals.get(key, key)
            family = original in kinship.families, kinship.families.get(original, original)
            units[number, *family].append((before[key], after[key]))
    pairs = [pair for unit in units.values() for pair in unit]
    return Savings(
        saving=saving(units.values(), cut_chars(run.plan.skill, best)),
        no_worse=keeps_its_score(figure, pairs, run.plan.suite.settings.train.prune_margin),
    )
