"""Collecting the plans' checks in place of the project's other tests, and noting which were selected."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.execution.plan import Plan, only_items
from pytest_skillopt.plugin.nodes import CheckTest, SuiteNode

#: The suite, item id and check index of each selected test.
Selection = set[tuple[str, str, int]]


class Collection:
    """Collects a test for each check of the plans.

    Tests come from the plans, not from the disk, so a worker needs none of the suite's files.
    """

    def __init__(self, plans: Sequence[Plan], arguments: Sequence[tuple[Path, str]]) -> None:
        self.selection: Selection = set()
        self._plans, self._wanted = plans, arguments

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        typed, session.config.args = session.config.args, []
        try:
            return (yield)
        finally:
            session.config.args = typed

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result += [SuiteNode.of(collector, plan) for plan in self._plans]
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, object, object]:
        items[:] = [test for test in items if not isinstance(test, CheckTest) or self._was_named(test)]
        result = yield
        checks = [test for test in items if isinstance(test, CheckTest)]
        self.selection = {(test.suite, test.item.id, test.index) for test in checks}
        if config.option.skillopt_train and not config.option.collectonly:
            splits = {plan.suite.name: plan.reported_split for plan in self._plans}
            items[:] = [test for test in items if not isinstance(test, CheckTest) or test.split == splits[test.suite]]
        return result

    def _was_named(self, test: CheckTest) -> bool:
        """An argument narrows the tests only by naming a split's folder, an items file or a test id."""
        suite = test.getparent(SuiteNode)
        assert suite
        narrowing = [(path, name) for path, name in self._wanted if path.is_relative_to(suite.path)]
        if not narrowing:
            return True
        return any(
            (test.path.is_relative_to(path) or path in (suite.path, suite.plan.suite.skill_path))
            and (not name or f"{test.name}::".startswith((f"{name}::", f"{name}[")))
            for path, name in narrowing
        )


def narrowed(plans: Sequence[Plan], selection: Selection) -> list[Plan]:
    """The plans for the selected tests. Training takes a suite whole or not at all."""
    chosen = []
    for plan in plans:
        every = {(plan.suite.name, item.id, index) for item in plan.items for index in range(len(item.checks))}
        picked = every & selection
        if picked == every:
            chosen.append(plan)
        elif picked and plan.mode == "train":
            raise InputError(
                f"the selection takes {len(picked)} of the {len(every)} checks of {plan.suite.name}, which would "
                "change its training scores. Select whole suites, or drop -k, -m, --lf, --deselect and test ids."
            )
        elif picked:
            chosen.append(_partial(plan, picked, every - picked))
    if not chosen:
        raise InputError("the selection leaves no check to run. See what there is with --collect-only.")
    return chosen


def _partial(plan: Plan, picked: Selection, left_out: Selection) -> Plan:
    """The plan for only those items that have a selected check."""
    ids = {item_id for _, item_id, _ in picked}
    splits = only_items(plan.splits, lambda item: item.id in ids)
    deselected = frozenset((item_id, index) for _, item_id, index in left_out if item_id in ids)
    return replace(plan, splits=splits, partial=True, deselected=deselected)
