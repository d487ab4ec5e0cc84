"""Finding a suite's Python tests, and making an item of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_skillopt.agents.python_tests.hosting import collect, files_of_tests
from pytest_skillopt.agents.python_tests.messages import NEEDS_ASYNC_PLUGIN, Found
from pytest_skillopt.core.errors import nearest
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.suites.config import has_own_config
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.problems import Problems

_OPTIONS = {"calls": int, "rerun": bool, "must_pass": bool, "search": bool}


class PythonTestReader(Layout):
    supplements = True

    def claims(self, folder: Path) -> bool:
        return bool(files_of_tests(folder) and (skill_in(folder) or has_own_config(folder)))

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        if settings.env.name == "triggers":
            return {}
        collected = collect(files_of_tests(folder), settings)
        problems.errors += collected.errors
        if collected.unmarked:
            problems.warnings.append(
                f"{collected.unmarked[0]} takes run_skill but has no split, so it is left out"
                f"{f', as are {len(collected.unmarked) - 1} more' if collected.unmarked[1:] else ''}. "
                "Mark it skillopt_train, skillopt_val or skillopt_test."
            )
        uses = Counter(test.name for test in collected.tests)
        splits: dict[str, list[Item]] = {}
        for test in collected.tests:
            with problems.at(f"{test.place}: {test.name}"):
                item = _item(test, folder, shares_name=uses[test.name] > 1)
                splits.setdefault(test.splits[0], []).append(item)
        return splits


def _item(test: Found, folder: Path, *, shares_name: bool) -> Item:
    if len(test.splits) > 1:
        raise ValueError(f"it is marked for {' and '.join(test.splits)}. Keep one split")
    if test.needs_async_plugin:
        raise ValueError(NEEDS_ASYNC_PLUGIN)
    for key, value in test.options.items():
        if key not in _OPTIONS:
            raise ValueError(f"the skillopt marker has no {key!r}. {nearest(key, _OPTIONS.keys() - {'search'})}")
        if type(value) is not _OPTIONS[key]:
            raise ValueError(f"the skillopt marker's {key} must be of type {_OPTIONS[key].__name__}")
    file = Path(test.place.path).relative_to(folder).as_posix()
    name = f"{file}:{test.name}" if shares_name else test.name
    return Item(
        name,
        name,
        (Check("asserts"),),
        notes=test.notes,
        must_pass=test.options.get("must_pass", False),
        extra={**test.options, "file": file, "test": test.name, "source": test.source},
        place=test.place,
        agent="python",
    )
