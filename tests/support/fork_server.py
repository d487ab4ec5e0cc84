"""Imports what most commands need, then forks a process for each command that fork_client.py stands for."""

import atexit
import gc
import marshal
import os
import pkgutil
import runpy
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from importlib.resources import files
from select import select

from execnet import gateway_io

MODULES = """
pytest pdb unittest pytest_timeout xdist.plugin xdist.looponfail xdist.dsession xdist.remote
anthropic openai httpcore2 truststore anyio._backends._asyncio genai_prices.data jsonschema markdown_it
"""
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
        streams = socket.recv_fds(client, 1, 3)[1]
        request = marshal.load(reading)
        pid = os.fork()
        for number, stream in enumerate(streams):
            if not pid:
                os.dup2(stream, number)
            os.close(stream)
        if pid:
            watch(pid, client)
    return request


def watch(pid, client):
    """Tells the client how the process ended, or kills it if the client ends first."""

    def kill_with_client():
        with suppress(OSError):
            client.recv(1)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_with_client, daemon=True).start()
    with suppress(OSError):
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def run(arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path[:0] = dict.fromkeys(map(os.path.abspath, ["", *environment.get("PYTHONPATH", "").split(os.pathsep)]))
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
    _, descriptor, *other_server = sys.argv
    usual = gateway_io.popen_args
    gateway_io.popen_args = lambda spec: usual(spec) if spec.python else [*other_server, *usual(spec)[1:]]
    gc.disable()
    warm_up()
    gc.freeze()  # A sweep would copy every page that a fork shares.
    gc.enable()
    run(*serve(socket.socket(fileno=int(descriptor))))
