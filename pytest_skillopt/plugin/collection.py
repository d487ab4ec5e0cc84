"""Collecting the plans' checks in place of the project's other tests, and noting which were selected.

The tree is suite, items file, item, check. A check reports what the job found.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pluggy
import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import relative
from pytest_skillopt.core.suite import NotRun
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import SPLITS, Check, Item
from pytest_skillopt.execution.plan import Plan, only_items
from pytest_skillopt.jobs.findings import Conclusion, Finding

#: By suite name.
CONCLUSIONS = pytest.StashKey[dict[str, Conclusion]]()
NOT_RUN = pytest.StashKey[Sequence[NotRun]]()
LABEL_CHARS = 40
#: The suite, item id and check index of each selected test.
Selection = set[tuple[str, str, int]]


def _node_id(path: Path, config: pytest.Config) -> str:
    # Every worker must give the same ids, and one on another machine has a rootdir of its own.
    root = vars(config).get("workerinput", {}).get("skillopt_root", config.rootpath)
    return Path(relative(path, root)).as_posix()


def _name(text: str) -> str:
    return one_line(text, 200).replace("::", ":")


class SuiteNode(pytest.Collector):
    def __init__(self, *, plan: Plan, **node: Any) -> None:
        super().__init__(**node)
        self.plan = plan

    def collect(self) -> Iterator[pytest.Collector]:
        by_file: dict[str, list[tuple[str, Item]]] = {}
        for split, items in self.plan.splits.items():
            for item in items:
                by_file.setdefault(item.place.path, []).append((split, item))
        for file, entries in by_file.items():
            path = Path(file) if file else self.path
            name, nodeid = relative(path, self.path), _node_id(path, self.config)
            yield ItemsFile.from_parent(self, name=name, path=path, nodeid=nodeid, suite=self.name, entries=entries)


class ItemsFile(pytest.Collector):
    def __init__(self, *, suite: str, entries: Sequence[tuple[str, Item]], **node: Any) -> None:
        super().__init__(**node)
        self._suite, self._entries = suite, entries

    def collect(self) -> Iterator[pytest.Item]:
        for split, item in self._entries:
            for index, label in enumerate(_labels(item.checks)):
                # A Python test keeps the id that plain pytest gives it.
                name = item.extra["test"] if item.agent == "python" else f"{_name(item.id)}::{label}"
                # Left to pytest, a name that holds "::" gives an id that --lf does not match.
                node = {"name": name, "nodeid": f"{self.nodeid}::{name}"}
                test = CheckTest.from_parent(self, suite=self._suite, split=split, item=item, index=index, **node)
                if split in SPLITS:
                    test.add_marker(f"skillopt_{split}")
                yield test


def _subject(check: Check) -> object:
    return check.options.get("path", "") if check.value is None else check.value


def _labels(checks: Sequence[Check]) -> Iterator[str]:
    seen: Counter[tuple[str, str]] = Counter()
    for check in checks:
        value = re.sub(r"[^\w.$%@+=-]+", "_", str(_subject(check)))[:LABEL_CHARS].strip("_")
        seen[check.type, value] += 1
        # pytest reads an id back only if nothing follows its closing bracket.
        inside = "-".join(filter(None, (value, str(seen[check.type, value]) * (seen[check.type, value] > 1))))
        yield f"{_name(check.type)}[{inside}]" if inside else _name(check.type)


class CheckTest(pytest.Item):
    def __init__(self, *, suite: str, split: str, item: Item, index: int, **node: Any) -> None:
        super().__init__(**node)
        self.suite, self.split, self.item, self.index = suite, split, item, index

    @property
    def ihook(self) -> pluggy.HookRelay:
        """The suite's: pytest knows of no conftest.py for an items folder, since it never walks into one."""
        suite = self.getparent(SuiteNode)
        assert suite
        return suite.ihook

    @property
    def finding(self) -> Finding:
        conclusion = self.config.stash.get(CONCLUSIONS, {}).get(self.suite)
        if conclusion and (found := conclusion.findings.get((self.item.id, self.index))):
            return found
        return Finding("skipped", "not run: the job stopped early")

    def setup(self) -> None:
        found = self.finding
        self.user_properties.extend(found.properties.items())
        if found.outcome == "errored":
            pytest.fail(found.message, pytrace=False)

    def runtest(self) -> None:
        found = self.finding
        if found.outcome == "skipped":
            raise pytest.skip.Exception(found.message, _use_item_location=True)
        if found.outcome == "xfailed":
            # With a traceback to format, each would take a tenth of a second.
            raise pytest.xfail.Exception(found.message, pytrace=False)
        if found.outcome == "failed":
            pytest.fail(found.message, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, max(self.item.place.line - 1, 0), self.name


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
            for plan in self._plans:
                name, root = plan.suite.name, plan.suite.root
                nodeid = _node_id(root, collector.config)
                report.result.append(SuiteNode.from_parent(collector, name=name, path=root, nodeid=nodeid, plan=plan))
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
