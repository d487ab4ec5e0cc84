"""One project, model server and dashboard for all the browser tests. Each test has a suite of its own."""

import os
from types import SimpleNamespace

import pytest

from tests.conftest import ACCOUNTS
from tests.support.chromium import browser, dashboard, page  # noqa: F401
from tests.support.server import ModelServer


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "pytest.ini").write_text("[pytest]\naddopts = -p no:hypothesispytest -p no:anyio --assert=plain\n")
    with ModelServer() as server, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith((*ACCOUNTS, "PYTEST_XDIST"))]:
            patch.delenv(name)
        for name, value in server.environment.items():
            patch.setenv(name, value)
        patch.chdir(folder)
        with dashboard() as url:
            yield SimpleNamespace(folder=folder, server=server, url=url)


@pytest.fixture
def ui(_shared, monkeypatch):
    for name, value in _shared.server.environment.items():
        monkeypatch.setenv(name, value)
    return _shared
