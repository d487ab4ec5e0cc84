"""Gathering what the hooks offer."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_skillopt.core import private_pytest
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.plugin import builtin


def load_registry(config: pytest.Config, suites: Iterable[Path] = ()) -> Registry:
    """All that the hooks offer, with the built-ins and these suites' conftest.py files.

    pytest loads a suite's conftest.py only on collecting it, which is too late to read the suite.
    """
    manager = config.pluginmanager
    if not manager.is_registered(builtin):
        manager.register(builtin, "skillopt-builtin")
    for folder in suites:
        if folder.is_dir():
            private_pytest.load_conftests(config, folder)
    return Registry(
        providers=dict(ChainMap(*config.hook.pytest_skillopt_providers())),
        agents=dict(ChainMap(*config.hook.pytest_skillopt_agents())),
        checks=dict(ChainMap(*config.hook.pytest_skillopt_checks())),
        searches=dict(ChainMap(*config.hook.pytest_skillopt_searches())),
        readers=[reader for readers in config.hook.pytest_skillopt_readers() for reader in readers],
    )


@contextmanager
def project_config(paths: Iterable[Path] = ()) -> Iterator[pytest.Config]:
    """pytest's view of a project, with its plugins and conftest.py files, outside a test run."""
    config = pytest.Config.fromdictargs({}, ["--capture=no", *(str(path) for path in paths if path.exists())])
    try:
        yield config
    finally:
        private_pytest.unconfigure(config)
