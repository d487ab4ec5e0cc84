"""Inputs for a Python test from Hypothesis strategies, and the search for one that fails."""

from __future__ import annotations

import copy
import json
import os
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import gettempdir
from typing import Any, TypeVar

import hypothesis
import pytest
from filelock import FileLock
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample, Unsatisfiable

from pytest_skillopt.agents.python_tests.messages import SEARCH_VARIABLE
from pytest_skillopt.core.atomic import to_json, write_atomically
from pytest_skillopt.core.text import digest
from pytest_skillopt.core.types import SPLITS

Test = TypeVar("Test", bound=Callable[..., Any])
Values = dict[str, Any]

FORMAT = 1
_QUIET = hypothesis.settings(
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


def skill_inputs(
    *,
    train: int = 8,
    val: int = 4,
    test: int = 8,
    seed: int = 0,
    save_to: str = "",
    **strategies: st.SearchStrategy[Any],
) -> Callable[[Test], Test]:
    """Parametrize a test with up to this many draws in each split. `save_to` names a file for counterexamples."""
    if not strategies or not all(isinstance(one, st.SearchStrategy) for one in strategies.values()):
        raise TypeError("skill_inputs takes a Hypothesis strategy for each argument, such as amount=st.integers()")
    strategy = st.fixed_dictionaries(strategies)

    def decorate(function: Test) -> Test:
        store = _Store(
            Path(function.__globals__["__file__"]).parent / save_to if save_to else None, function.__qualname__
        )
        saved = {_key(values): values for values in store.read(strategies.keys())}
        drawn = _draw(strategy, dict(zip(SPLITS, (train, val, test), strict=True)), seed, saved)
        drawn["train"] |= saved
        cases = [
            pytest.param(
                *(values[name] for name in strategies), id=key, marks=getattr(pytest.mark, f"skillopt_{split}")
            )
            for split in SPLITS
            for key, values in drawn[split].items()
        ]
        if calls := int(os.environ.get(SEARCH_VARIABLE, 0)):
            search = _Search(strategy, {*drawn["val"], *drawn["test"]}, seed, calls, store)
            marks = [pytest.mark.skillopt_train, pytest.mark.skillopt(search=search, rerun=False)]
            cases.append(pytest.param(*[None] * len(strategies), id="search", marks=marks))
        pytest.mark.parametrize(list(strategies), cases)(function)
        return function

    return decorate


def _key(values: Values) -> str:
    return digest(repr(sorted(values.items())))[:10]


def _draw(
    strategy: st.SearchStrategy[Values], counts: Mapping[str, int], seed: int, taken: Collection[str]
) -> dict[str, dict[str, Values]]:
    """A value's split follows from the value alone, so no change of seed or count can leak a held-out one."""
    drawn: dict[str, dict[str, Values]] = {split: {} for split in SPLITS}

    @hypothesis.seed(seed)
    @hypothesis.settings(_QUIET, max_examples=60 + 9 * max(counts.values()), phases=[hypothesis.Phase.generate])
    @hypothesis.given(strategy)
    def keep(values: Values) -> None:
        if " at 0x" in repr(values):
            raise TypeError(f"skill_inputs tells values apart by their repr, and this has none of its own: {values!r}")
        split = SPLITS[int(key := _key(values), 16) % len(SPLITS)]
        if len(drawn[split]) < counts[split] and key not in taken:
            drawn[split][key] = values

    keep()
    if empty := [split for split in SPLITS if counts[split] and not drawn[split]]:
        raise ValueError(f"the strategies give too few values to fill the {empty[0]} split; widen them")
    return drawn


@dataclass(frozen=True)
class _Store:
    path: Path | None
    test: str

    def _all(self) -> dict[str, list[Values]]:
        if not (self.path and self.path.exists()):
            return {}
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            document = json.loads(self.path.read_bytes())
            if document["format"] == FORMAT:
                return {test: [dict(values) for values in saved] for test, saved in document["tests"].items()}
        raise ValueError(f"{self.path} is not a file of counterexamples in format {FORMAT}; mend it or delete it")

    def read(self, names: Collection[str]) -> list[Values]:
        saved = self._all().get(self.test, [])
        if any(values.keys() != set(names) for values in saved):
            raise ValueError(f"{self.path} holds other arguments than {self.test} takes; mend or delete those entries")
        return saved

    def add(self, values: Values) -> str:
        """Says what became of them."""
        if not self.path:
            return "Pass save_to= to skill_inputs to keep it as a train item."
        try:
            if json.loads(json.dumps(values, allow_nan=False)) != values:
                raise ValueError
        except (TypeError, ValueError):
            return "JSON cannot hold it, so it was not saved."
        with FileLock(Path(gettempdir(), f"skillopt-{digest(str(self.path))[:16]}.lock")):
            tests = self._all()
            if values not in tests.setdefault(self.test, []):
                tests[self.test].append(values)
                write_atomically(self.path, to_json({"format": FORMAT, "tests": tests}))
        return f"It is saved as a train item in {self.path.name}."


@dataclass(frozen=True)
class Failure:
    message: str
    calls: slice


@dataclass(frozen=True)
class _Search:
    strategy: st.SearchStrategy[Values]
    held_out: Collection[str]
    seed: int
    most_calls: int
    store: _Store

    def __call__(self, test: Callable[[Values], object], calls_made: Callable[[], int]) -> Failure | None:
        tried: dict[str, Failure | None] = {}

        def fails(values: Values) -> bool:
            # Past the limit nothing new fails, so Hypothesis settles for the smallest so far.
            key, before = _key(values), calls_made()
            if key not in tried and key not in self.held_out and before < self.most_calls:
                tried[key] = None
                try:
                    test(copy.deepcopy(values))
                except (Exception, pytest.fail.Exception) as error:
                    if calls_made() == before:
                        raise
                    message = "".join(traceback.format_exception_only(error)).strip()
                    tried[key] = Failure(message, slice(before, calls_made()))
            return tried.get(key) is not None

        limits = hypothesis.settings(
            _QUIET, max_examples=self.most_calls, phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink]
        )
        try:
            smallest = hypothesis.find(self.strategy, fails, settings=limits, random=Random(self.seed))
        except (NoSuchExample, Unsatisfiable):
            return None
        failure = tried[_key(smallest)]
        assert failure
        return Failure(
            f"{failure.message}\nThe smallest failing input is {smallest!r}. {self.store.add(smallest)}", failure.calls
        )
