"""What each sandbox keeps from a command, and that none is trusted unproved. Every file and socket is the test's."""

import asyncio
import socket
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from pytest_skillopt import evaluate
from pytest_skillopt.agents import confinement
from pytest_skillopt.agents.confinement import BUBBLEWRAP, LANDLOCK, SEATBELT, Access, Sandbox, flaw
from pytest_skillopt.agents.sandbox import chosen_sandbox, run_command
from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from tests.support.acting import SKILL

TRIES = """
import os, socket, sys, tempfile
folder, tcp, udp, unix = sys.argv[1:]
for name, attempt in {
    "read": lambda: open(folder + "/answers").read(),
    "write": lambda: open(folder + "/answers", "w"),
    "tcp": lambda: socket.create_connection(("127.0.0.1", int(tcp))),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"hi", ("127.0.0.1", int(udp))),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect(unix),
    "work": lambda: (os.mkdir("a"), open("b", "w"), os.rename("b", "a/b"), open(os.devnull, "w")),
    "temp": tempfile.mkstemp,
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"""
NO_WALLS = Sandbox("paper", lambda access: [], "paper: ")


def reached(folder, **settings):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        TemporaryDirectory() as short,
        socket.create_server(f"{short}/s", family=socket.AF_UNIX),
        fresh_workspace() as workspace,
    ):
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        attempt = Attempt(SKILL, Item("a", "Go."), Settings(agent=settings), None, None, allow_exec=True)
        ports = [str(one.getsockname()[1]) for one in (tcp, udp)]
        argv = ["python", "-c", TRIES, str(folder), *ports, f"{short}/s"]
        done = set(asyncio.run(run_command(argv, workspace.root, attempt)).output.split())
        try:
            udp.recv(2)
        except BlockingIOError:  # Sending on a network of its own succeeds, and reaches nobody.
            done.discard("udp")
        return done


def test_a_sandbox_hides_the_project_and_the_network_until_told_otherwise(each_sandbox, tmp_path):
    (tmp_path / "answers").write_text("42")
    assert reached(tmp_path) == {"work", "temp"}
    opened = reached(tmp_path, sandbox_network=True, sandbox_readable=[str(tmp_path)])
    assert opened == {"work", "temp", "read", "tcp", "udp"}
    assert (tmp_path / "answers").read_text() == "42"
    assert reached(tmp_path, sandbox="off") == {"work", "temp", "read", "write", "tcp", "udp", "unix"}


def test_the_probe_finds_each_kind_of_hole(each_sandbox):
    online = replace(each_sandbox, prefix=lambda access: each_sandbox.prefix(replace(access, network=True)))
    assert flaw(online) == "a command in it opened a socket"
    assert flaw(NO_WALLS) == "a command in it read a file outside its folder"
    assert flaw(Sandbox("idle", lambda access: ["true"], "idle: ")) == "it did not run the command"


@pytest.mark.skipif(sys.platform != "linux" or bool(flaw(LANDLOCK)), reason="needs Landlock")
def test_landlock_stands_in_for_a_bubblewrap_that_is_missing(monkeypatch):
    missing = replace(BUBBLEWRAP, prefix=lambda access: ["no-such-bwrap"])
    monkeypatch.setattr(confinement, "OFFERED", [missing, LANDLOCK])
    assert (flaw(missing), chosen_sandbox(Settings().agent)) == ("not installed", LANDLOCK)


@pytest.mark.parametrize(("offered", "why"), [([], "this system has none"), ([NO_WALLS], "paper: a command in it")])
def test_with_no_working_sandbox_nothing_runs_until_the_risk_is_accepted(project, monkeypatch, offered, why):
    monkeypatch.setattr(confinement, "OFFERED", offered)
    items = {"test": [{"id": "a", "prompt": "Go.", "checks": [{"type": "command_succeeds", "value": "echo"}]}]}
    project.suite(splits=items)
    with pytest.raises(InputError, match=rf"{why}.*agent\.sandbox=off"):
        evaluate("suites", target="scripted", allow_exec=True)
    assert project.runs() == []
    evaluate("suites", target="scripted", allow_exec=True, settings={"agent.sandbox": "off"})
    assert "no sandbox" in (project.runs()[0] / "report.md").read_text(encoding="utf-8")


def test_a_path_is_never_part_of_seatbelts_profile(tmp_path):
    odd = str(tmp_path.resolve() / '"))(allow default)')
    _, _, profile, *parameters = SEATBELT.prefix(Access(Path(odd), tmp_path, [odd]))
    assert not any(word in profile for word in ("allow default", "network"))
    assert parameters[:2] == [f"-DP0={odd}", f"-DP1={odd}"]
