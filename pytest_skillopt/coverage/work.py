"""How many rollouts coverage and pruning take."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Item
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.skills.parts import parts_of
from pytest_skillopt.training import Estimate, Work

#: How often pruning asks the optimizer to condense.
CONDENSE_ROUNDS = 2
#: How often a shorter skill that loses items is scored again with fewer changes.
PRUNE_PASSES = 4


def coverage_items(items: Iterable[Item]) -> list[Item]:
    """Those that can run, once each. Trigger tests read only the description, which is no part."""
    runnable = (item for item in items if not all(check.skip for check in item.checks))
    return list({item.id: item for item in runnable if item.agent != "trigger"}.values())


def pruning_items(plan: Plan) -> list[Item]:
    return coverage_items([*plan.splits["train"], *plan.splits["val"]])


def usual_rollouts(parts: int, items: int) -> int:
    """Beyond the first pass. Each item runs with no skill, without its likeliest part and without the unneeded ones."""
    # Then each part that is needed is found by halving. Few items need few parts, however many there are.
    return 4 * items + min(parts, items) * max(3, (parts - 1).bit_length())


def most_rollouts(parts: int, items: int) -> int:
    """Coverage stops here, whatever it has yet to try."""
    return 12 * items + 12 * parts + 60


def most_checking_rollouts(items: int) -> int:
    """The same for trying one set of pruning's changes."""
    return 2 * PRUNE_PASSES * items + 100


def evaluation_rollouts(plan: Plan, *, most: bool) -> int:
    if not plan.suite.settings.evaluation.measures_coverage:
        return 0
    rollouts = most_rollouts if most else usual_rollouts
    return rollouts(len(parts_of(plan.skill)), len(coverage_items(plan.items)))


def pruning_estimate(plan: Plan) -> Estimate:
    parts, items = len(parts_of(plan.skill, by_sentence=True)), len(pruning_items(plan))
    measuring = Work(train=items + usual_rollouts(parts, items))
    condensing = Work(train=items, optimizer=1)
    usual = measuring + Work(train=2 * items) + condensing * CONDENSE_ROUNDS
    checking = Work(train=most_checking_rollouts(items)) * (2 + CONDENSE_ROUNDS)
    most = Work(train=most_rollouts(parts, items), optimizer=CONDENSE_ROUNDS) + checking
    return Estimate(Work(train=3 * items), usual, most, items_shown=1)


def require_parts(plan: Plan) -> None:
    """Refuse coverage or pruning that could find nothing."""
    settings = plan.suite.settings
    if not (settings.train.prune if plan.mode == "train" else settings.evaluation.measures_coverage):
        return
    if plan.mode == "train" and settings.agent.train_description:
        raise InputError(f"{plan.suite.root}: pruning shortens a skill's body. Unset agent.train_description.")
    if not parts_of(plan.skill):
        raise InputError(f"{plan.skill_path} has no text under its frontmatter, so it has no parts to take away.")
    if not coverage_items(plan.items):
        raise InputError(
            f"{plan.suite.root}: coverage needs items that run the skill's text, and these are all trigger tests "
            "or skipped. Add some."
        )
