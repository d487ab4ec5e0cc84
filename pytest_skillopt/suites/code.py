"""A suite's own code, which runs only where the user allows it."""

from __future__ import annotations

from dataclasses import replace

from pytest_skillopt.agents.prepared import PREPARED
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count
from pytest_skillopt.core.types import Check, Item


def exec_warnings(suite: Suite) -> list[str]:
    needing = [item for item in suite.items for check in item.checks if _is_code(check)]
    if not needing:
        return []
    number = count(len(needing), "check")
    return [f"{needing[0].place}: code runs only with --skillopt-allow-exec, so without it {number} will be skipped."]


def _is_code(check: Check) -> bool:
    return bool(check.stand_in and not check.skip)


def without_code(suite: Suite) -> Suite:
    """The suite for a run that may not execute anything."""

    def stood_in(item: Item) -> Item:
        checks = tuple(check.stand_in or check for check in item.checks)
        return replace(item, checks=checks, agent="" if item.agent == PREPARED else item.agent)

    if not any(check.stand_in for item in suite.items for check in item.checks):
        return suite
    splits = {split: tuple(map(stood_in, items)) for split, items in suite.splits.items()}
    return replace(suite, splits=splits, warnings=(*suite.warnings, *exec_warnings(suite)))
