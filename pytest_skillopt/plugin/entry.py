"""What pytest loads on every start. Without a job's flag nothing else is imported."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pytest

from pytest_skillopt.plugin import flags, hookspecs

#: The plugin of a pytest process that runs Python tests for a job.
HOST = "skillopt-host"


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    flags.add_flags(parser.getgroup("skillopt", "training and evaluating skills"))


@pytest.fixture
def run_skill(request: pytest.FixtureRequest) -> object:
    """Call it with a prompt to get the target's answer under the skill that is being trained or evaluated."""
    if not (host := request.config.pluginmanager.get_plugin(HOST)):
        pytest.skip("it runs a skill; pass --skillopt-train or --skillopt-eval")
    return host.run_skill


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    """Around the whole command, since a usage error ends it before any session does."""
    option = config.option
    is_job = option.skillopt_train or option.skillopt_eval is not None
    if not (is_job and option.skillopt_json) or option.help or hasattr(config, "workerinput"):
        return (yield)
    with _not_rewritten(config):
        from pytest_skillopt.plugin.outputs import JsonOutput

    output = JsonOutput(config)
    output.begin()
    try:
        code = yield
    except pytest.UsageError as error:
        output.end(pytest.ExitCode.USAGE_ERROR, str(error))
        raise
    output.end(code)
    return code


def pytest_configure(config: pytest.Config) -> None:
    for split in ("train", "val", "test"):
        config.addinivalue_line("markers", f"skillopt_{split}: a check in a skill suite's {split} split")
    config.addinivalue_line("markers", "skillopt(calls, rerun, must_pass): how to run a Python test that is an item")
    if config.pluginmanager.has_plugin(HOST) or not flags.has_job(config.option) or config.option.help:
        return
    from pytest_skillopt.core import desktop

    desktop.allow_open_files()
    desktop.allow_any_text()
    config.pluginmanager.register(_FewerSweeps(config), "skillopt-sweeps")
    if hasattr(config, "workerinput"):
        with _not_rewritten(config):
            from pytest_skillopt.plugin.workers import OnWorker

        config.pluginmanager.register(OnWorker(config), "skillopt-worker")
    else:
        with _not_rewritten(config):
            from pytest_skillopt.plugin.controller import Controller

        config.pluginmanager.register(Controller(config), "skillopt-controller")


@contextmanager
def _not_rewritten(config: pytest.Config) -> Iterator[None]:
    """pytest rewrites the asserts of a plugin's whole package, so each fresh install would compile it all again."""
    from pytest_skillopt.core.private_pytest import assertion_rewriter

    rewriter = assertion_rewriter(config)
    places = [(place, finder) for place, finder in enumerate(sys.meta_path) if finder is rewriter]
    for _, finder in places:  # None, with --assert=plain.
        sys.meta_path.remove(finder)
    try:
        yield
    finally:
        for place, finder in places:
            sys.meta_path.insert(place, finder)


class _FewerSweeps:
    """A job's imports and results live to the end, so looking among them for garbage only takes time."""

    def __init__(self, config: pytest.Config) -> None:
        usual = gc.get_threshold()
        gc.set_threshold(max(usual[0], 50_000), *usual[1:])
        config.add_cleanup(lambda: gc.set_threshold(*usual))
        config.add_cleanup(gc.unfreeze)  # Added early, so that it runs after pytest's own.

    def pytest_unconfigure(self) -> None:
        # pytest sweeps everything as it ends, and Python does as it exits. A caller of pytest.main lives on between.
        gc.freeze()
        atexit.register(gc.freeze)
