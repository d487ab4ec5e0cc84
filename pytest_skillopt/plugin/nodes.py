"""The collection tree: suite, items file, item, check. A check reports what the job found."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pluggy
import pytest

from pytest_skillopt.core.paths import relative
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.findings import Conclusion, Finding

#: By suite name.
CONCLUSIONS = pytest.StashKey[dict[str, Conclusion]]()
LABEL_CHARS = 40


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

    @classmethod
    def of(cls, session: pytest.Session, plan: Plan) -> SuiteNode:
        root = plan.suite.root
        return cls.from_parent(
            session, name=plan.suite.name, path=root, nodeid=_node_id(root, session.config), plan=plan
        )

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
