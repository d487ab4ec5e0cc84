import gc
import os
import signal

import pytest
from execnet import gateway_io
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from pytest_skillopt.agents.python_tests import hosting
from pytest_skillopt.cli.setup import wizard
from tests.support.desk_model import Desk
from tests.support.forks import FORKS
from tests.support.hidden_rules import HiddenRules
from tests.support.installed import remember_distributions
from tests.support.project import Project, PytestCommand
from tests.support.sandboxes import each_sandbox  # noqa: F401
from tests.support.server import ModelServer

ACCOUNTS = ("OPENAI_", "ANTHROPIC_", "AZURE_", "AWS_", "GOOGLE_", "SKILLOPT_BASE", "SKILLOPT_API", "GITHUB_STEP")

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.register_profile("long", parent=settings.get_profile("seeded"), max_examples=1000)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever modules are loaded, so examples would vary with the order of tests.
providers._get_local_constants = lambda: providers._local_constants

# This process holds millions of objects, and at the usual pace it would keep sweeping them.
gc.set_threshold(50_000)
remember_distributions()

# A shell's background job ignores SIGINT, and the runs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_real_accounts(monkeypatch):
    """No test may reach a provider or a CI summary through the developer's own variables."""
    for name in list(os.environ):
        if name.startswith(ACCOUNTS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", os.devnull)
    # Should a cloud's library ever look for a login, it must not ask the machine's metadata service.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")


def pytest_unconfigure():
    FORKS.close()


@pytest.fixture
def project(pytester, monkeypatch):
    # Our dependencies' plugins would double the cost of a subprocess.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest -p no:anyio -p no:huggingface_hub -p no:platformdirs")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    project, usual = Project(pytester), gateway_io.popen_args
    # For the workers of a run inside this process.
    monkeypatch.setattr(gateway_io, "popen_args", lambda spec: [*project.python(), *usual(spec)[1:]])
    for module in (hosting, wizard):
        monkeypatch.setattr(module, "PYTEST", PytestCommand(project))
    return project


@pytest.fixture
def desk(project, monkeypatch, tmp_path):
    # pytester makes the project the home folder, which no suite counts as its project.
    monkeypatch.setenv("HOME", str(tmp_path))
    return Desk(project)


@pytest.fixture
def server(monkeypatch):
    """Serves the hidden-rules task to both SDKs. Set `server.respond` for anything else."""
    with ModelServer(HiddenRules()) as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running
