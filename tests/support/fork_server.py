"""Imports what most commands need, then forks a process for each command that fork_client.py stands for."""

import atexit
import fcntl
import gc
import marshal
import os
import pkgutil
import runpy
import shlex
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from select import select
from types import SimpleNamespace

from execnet import gateway_io

from pytest_skillopt.core import desktop

MODULES = """
pytest pdb unittest pytest_timeout xdist.plugin xdist.looponfail xdist.dsession xdist.remote
anthropic openai httpcore2 truststore anyio._backends._asyncio genai_prices.data jsonschema markdown_it
pytest_skillopt.dashboard.app waitress
"""
MOST_FILES = 16
exit_codes = []


def warm_up():
    from _pytest.assertion.rewrite import AssertionRewritingHook
    from _pytest.config import default_plugins

    from pytest_skillopt import plugin
    from pytest_skillopt.cli.main import make_parser
    from pytest_skillopt.core.decoding import decode
    from pytest_skillopt.report.page import rendering

    for name in (*MODULES.split(), *(f"_pytest.{name}" for name in default_plugins)):
        # Older SDKs bring other HTTP libraries.
        with suppress(ModuleNotFoundError):
            import_module(name)
    for found in pkgutil.iter_modules(plugin.__path__, f"{plugin.__name__}."):
        import_module(found.name)
    make_parser()
    runpy.run_path(Path(__file__).with_name("installed.py"))["remember_distributions"]()
    del sys.modules["pytest_skillopt.cli.main"]  # It will run as __main__.
    decode("café".encode())
    for template in (files(rendering.__package__) / "templates").iterdir():
        if template.name.endswith(".html"):
            rendering._environment().get_template(template.name)

    # pytest warns of each plugin that was imported before it started.
    early, warn = set(sys.modules), AssertionRewritingHook._warn_already_imported
    AssertionRewritingHook._warn_already_imported = lambda hook, name: name in early or warn(hook, name)


def serve(listener):
    """Ends when standard input does. Returns only in a forked process, with what that is to run."""
    with listener:
        while sys.stdin not in select([listener, sys.stdin], [], [])[0]:
            client = listener.accept()[0]
            if not os.fork():
                break
            client.close()
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
        else:
            os._exit(0)
    with client, client.makefile("rb") as reading:
        sent = socket.recv_fds(client, 1, MOST_FILES)[1]
        numbers, *request = marshal.load(reading)
        if pid := os.fork():
            close(sent)
            watch(pid, client)
    # First out of the way, since one may have come under the number that another needs.
    copies = [fcntl.fcntl(one, fcntl.F_DUPFD, max(numbers) + 1) for one in sent]
    close(sent)
    for copy, number in zip(copies, numbers, strict=True):
        os.dup2(copy, number)
    close(copies)
    return request


def close(descriptors):
    for descriptor in descriptors:
        os.close(descriptor)


def watch(pid, client):
    """Passes signals on. Tells the client how the process ended, or kills it if the client ends first."""

    def kill_with_client():
        with suppress(OSError):
            while number := client.recv(1):
                os.kill(pid, number[0])
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_with_client, daemon=True).start()
    with suppress(OSError):
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def run(arguments, folder, environment, client_pid):
    from pytest_skillopt.jobs import live

    # The dashboard finds a job's run by the id of the process that it started.
    live.os = SimpleNamespace(**vars(os) | {"getpid": lambda: client_pid})
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    here, arguments = ([], arguments[1:]) if arguments[0] == "-P" else ([""], arguments)
    added = environment["PYTHONPATH"].split(os.pathsep) if environment.get("PYTHONPATH") else []
    sys.path[:0] = dict.fromkeys(map(os.path.abspath, [*here, *added]))
    try:
        match arguments:
            case ["-m", module, *rest]:
                sys.argv[1:] = rest
                runpy.run_module(module, run_name="__main__", alter_sys=True)
            case [*_, "-c", code]:
                sys.argv[:] = ["-c"]
                exec(code, {"__name__": "__main__"})
            case _:
                sys.exit(f"a fork server cannot run {arguments}")
    except SystemExit as end:
        if isinstance(end.code, int):
            exit_codes.append(end.code)
        raise
    exit_codes.append(0)


def skip_teardown():
    """Runs last, after threads and other exit handlers. Freeing every module takes as long as a short run."""
    for code in exit_codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    atexit.register(skip_teardown)
    descriptor, (other_server, seeded_server) = sys.argv[1], map(shlex.split, sys.argv[2:])
    usual = gateway_io.popen_args
    gateway_io.popen_args = lambda spec: usual(spec) if spec.python else [*other_server, *usual(spec)[1:]]
    desktop.PYTEST = (*seeded_server, "-m", "pytest")
    gc.disable()
    warm_up()
    gc.freeze()  # A sweep would copy every page that a fork shares.
    gc.enable()
    run(*serve(socket.socket(fileno=int(descriptor))))
