"""Which of the scored items are no evidence of their own."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Item
from pytest_skillopt.evidence import Kinship
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.suites.copies import find_copies, originals
from pytest_skillopt.suites.splits import conversation_of, family_of


def copies_among(suite: Suite, items: Sequence[Item]) -> dict[str, str]:
    """By the id of each of these items that is a copy, the id of its original."""
    found = originals(find_copies(suite.splits, suite.settings))
    return {item.id: found[item.id] for item in items if item.id in found}


def kinship_of(run: Run, seen_splits: Collection[str]) -> Kinship:
    seen = {item.id for split in seen_splits for item in run.plan.suite.splits[split]}
    return Kinship(run.record.copies, seen, families_among(run.plan.items))


def families_among(items: Sequence[Item]) -> dict[str, str]:
    """By id, one name for all the items that are linked by a `family` or by the conversation that they came from."""
    # Items that were drafted from one without a family are named after its id.
    named = {family_of(item) for item in items if item.extra.get("family")}
    links: dict[tuple[str, str], tuple[str, str]] = {}

    def root(node: tuple[str, str]) -> tuple[str, str]:
        while links.setdefault(node, node) != node:
            node = links[node]
        return node

    for item in items:
        if family_of(item) in named:
            links[root(("item", item.id))] = root(("family", family_of(item)))
        if conversation := conversation_of(item):
            links[root(("item", item.id))] = root(("conversation", conversation))
    return {item.id: " ".join(root(("item", item.id))) for item in items}


def copy_caveats(kinship: Kinship, held_out_ids: Collection[str]) -> list[str]:
    leaked = [key for key in held_out_ids if kinship.is_leaked(key)]
    copies = [key for key in held_out_ids if key in kinship.originals and not kinship.is_leaked(key)]
    found = []
    if leaked:
        effect = "There is no verdict" if len(leaked) == len(held_out_ids) else "The verdict leaves some items out"
        found.append(
            f"{effect}: {len(leaked):,} of {len(held_out_ids):,} held-out items are copies or near copies of train or "
            f"validation items ({_names(leaked)})."
        )
    if copies:
        found.append(
            f"{len(copies):,} of {len(held_out_ids):,} held-out items are copies or near copies of another "
            f"({_names(copies)}), and count with it as one item. `pytest-skillopt check` names each pair."
        )
    return found


def _names(keys: Sequence[str]) -> str:
    return one_line(", ".join(keys), 200)
