"""Both ends of the private line between the controller and each xdist worker, here or on another machine."""

from __future__ import annotations

import os
import pickle
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_skillopt import __version__
from pytest_skillopt.core import private_pytest
from pytest_skillopt.core.text import printable, redact, remember_secrets
from pytest_skillopt.execution.background import run_in_background
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.pool import Link, dismiss
from pytest_skillopt.execution.worker import serve
from pytest_skillopt.plugin.collection import CONCLUSIONS, Collection
from pytest_skillopt.plugin.registry import load_registry

#: As in xdist, unless --max-worker-restart is given.
RESTARTS_A_WORKER = 4
#: Options whose paths a worker would have to open.
_OPENED_BY_PYTEST = ("--rootdir=", "--confcutdir=", "-c=", "--config-file=")
#: It does not import the package: pytest warns of a plugin that was imported before it started.
_ASK_VERSION = """
from importlib.metadata import distributions
channel.send(next((found.version for found in distributions(name="pytest-skillopt")), None))
"""


class Workers:
    """The controller's hooks into xdist, which open a channel to each worker and replace one that is lost."""

    def __init__(self, plans: Sequence[Plan], arguments: Sequence[tuple[Path, str]]) -> None:
        self._briefing = pickle.dumps((plans, arguments))
        self._links: dict[Any, Link] = {}
        self._last_word: list[object] = []
        self._restarts_left = 0

    @property
    def links(self) -> list[Link]:
        return list(self._links.values())

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None:
        given = config.option.maxworkerrestart
        self._restarts_left = RESTARTS_A_WORKER * len(specs) if given is None else int(given)
        if any(not spec.popen or spec.chdir for spec in specs):
            keep_paths_at_home(config)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if not gateway.spec.popen or gateway.spec.python:
            _require_our_version(gateway)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel, root = node.gateway.newchannel(), str(node.config.rootpath)
        node.workerinput.update(skillopt_channel=channel, skillopt_plans=self._briefing, skillopt_root=root)
        self._links[node] = Link(
            node.gateway.id, channel, partial(private_pytest.is_down, node), partial(self._retire, node)
        )
        # This one replaces a worker that crashed while it reported checks.
        if self._last_word:
            dismiss(channel, self._last_word[0])

    def _retire(self, node: Any, cause: str, replace: bool) -> Link | None:
        del self._links[node]
        errors = _errors_of(node, private_pytest.forget_worker(node))
        node.config.hook.pytest_testnodedown(node=node, error=printable(redact("\n".join([cause, *errors]))))
        clone = None
        if replace and self._restarts_left > 0:
            self._restarts_left -= 1
            try:
                clone = private_pytest.clone_worker(node)
            except Exception as error:  # execnet has an error for each way in which a machine can be away.
                cause = printable(redact(str(error)))
                private_pytest.report_line(node.config, f"[{node.gateway.id}] not replaced: {cause}")
        private_pytest.expect_workers(node.config, len(self._links))
        return self._links.get(clone)

    def dismiss(self, last_word: object) -> None:
        self._last_word.append(last_word)
        for link in self.links:
            if link.is_down():
                link.retire("went down", False)
            else:
                dismiss(link.channel, last_word)


def _errors_of(node: Any, events: list[dict[str, Any]]) -> list[str]:
    sent = (facts.get("formatted_error") or facts.get("error") for facts in events)
    usage = getattr(node, "workeroutput", {}).get("usage_error", [])
    return [str(error) for error in (*sent, *usage) if error and error != "Not properly terminated"]


def keep_paths_at_home(config: pytest.Config) -> None:
    """Take this machine's paths out of the arguments that workers get.

    xdist refuses any argument that names a file which it has not copied. Our workers need none of them.

    Path arguments are dropped, and an option's path is joined to the option, where xdist does not look.
    """
    kept: list[str] = []
    for argument in map(str, config.invocation_params.args):
        if argument.startswith("-") or not os.path.exists(argument.partition("::")[0]):  # noqa: PTH110
            kept.append(argument)
        elif kept and _takes_a_value(kept[-1], config):
            kept[-1] += f"={argument}"
    portable = tuple(argument for argument in kept if not argument.startswith(_OPENED_BY_PYTEST))
    config.invocation_params = replace(config.invocation_params, args=portable)


def _takes_a_value(flag: str, config: pytest.Config) -> bool:
    named = private_pytest.option_attributes(config, flag)
    # pytest 9 describes an option by its nargs, and pytest 8 by its action.
    return named is not None and named.get("nargs") != 0 and named.get("action", "store") in ("store", "append")


def _require_our_version(gateway: Any) -> None:
    """The controller and its workers exchange pickles, which only one release can read."""
    theirs = gateway.remote_exec(_ASK_VERSION).receive()
    if theirs != __version__:
        has = f"pytest-skillopt {theirs}" if theirs else "no pytest-skillopt"
        raise pytest.UsageError(
            f"worker {gateway.id} ({gateway.spec.ssh or gateway.spec.socket or gateway.spec.python}) has {has}. "
            f"Install {__version__} there, or name another Python with //python= in --tx."
        )


class OnWorker:
    """The hooks of an xdist worker: do rollouts for the controller, then let xdist report the checks."""

    def __init__(self, config: pytest.Config) -> None:
        given: dict[str, Any] = vars(config)["workerinput"]
        self._channel = given["skillopt_channel"]
        self._plans, arguments = pickle.loads(given["skillopt_plans"])
        self._collection = Collection(self._plans, arguments)
        config.pluginmanager.register(self._collection, "skillopt-collection")

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        remember_secrets()
        self._registry = load_registry(session.config, [plan.suite.root for plan in self._plans])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        conclusions = run_in_background(lambda: serve(self._channel, self._registry, self._collection.selection))
        session.config.stash[CONCLUSIONS] = conclusions or {}
        return (yield)

    def pytest_sessionfinish(self) -> None:
        self._channel.close()
