"""Imports what most commands need, then forks a process for each `python -m MODULE` that forks.py asks for."""

import atexit
import gc
import os
import runpy
import socket
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from importlib.resources import files
from multiprocessing.connection import Connection

MODULES = """
pytest pdb unittest pytest_timeout xdist.plugin xdist.looponfail xdist.dsession
anthropic openai httpcore2 truststore anyio._backends._asyncio genai_prices.data jsonschema markdown_it
pytest_skillopt.plugin.entry pytest_skillopt.plugin.controller pytest_skillopt.plugin.json_output
"""
exit_codes = []


def warm_up():
    from _pytest.assertion.rewrite import AssertionRewritingHook
    from _pytest.config import default_plugins

    from pytest_skillopt.cli.main import make_parser
    from pytest_skillopt.core.decoding import decode
    from pytest_skillopt.report.page import rendering

    for name in (*MODULES.split(), *(f"_pytest.{plugin}" for plugin in default_plugins)):
        # Older SDKs bring other HTTP libraries.
        with suppress(ModuleNotFoundError):
            import_module(name)
    make_parser()
    del sys.modules["pytest_skillopt.cli.main"]  # It will run as __main__.
    decode("café".encode())
    for template in (files(rendering.__package__) / "templates").iterdir():
        if template.name.endswith(".html"):
            rendering._environment().get_template(template.name)

    # pytest warns of each plugin that was imported before it started.
    early, warn = set(sys.modules), AssertionRewritingHook._warn_already_imported
    AssertionRewritingHook._warn_already_imported = lambda hook, name: name in early or warn(hook, name)


def serve(channel):
    """Returns only in a forked process, with what that is to run."""
    with channel, Connection(os.dup(channel.fileno())) as connection:
        while streams := socket.recv_fds(channel, 1, 3)[1]:
            request = connection.recv()
            pid = os.fork()
            for number, stream in enumerate(streams):
                if not pid:
                    os.dup2(stream, number)
                os.close(stream)
            if not pid:
                return request
            connection.send(pid)
            connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def run(module, arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path[:0] = dict.fromkeys(map(os.path.abspath, environment["PYTHONPATH"].split(os.pathsep)))
    sys.argv[1:] = arguments
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if isinstance(end.code, int):
            exit_codes.append(end.code)
        raise


def skip_teardown():
    """Runs last, after threads and other exit handlers. Freeing every module takes as long as a short run."""
    for code in exit_codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    atexit.register(skip_teardown)
    gc.disable()
    warm_up()
    gc.freeze()  # A sweep would copy every page that a fork shares.
    gc.enable()
    run(*serve(socket.socket(fileno=int(sys.argv[1]))))
