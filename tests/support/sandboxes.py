"""Running a test in each sandbox that this system offers."""

import pytest

from pytest_skillopt.agents import confinement


@pytest.fixture(params=confinement.OFFERED, ids=lambda sandbox: sandbox.name)
def each_sandbox(request, monkeypatch):
    if why := confinement.flaw(request.param):
        pytest.skip(f"needs {request.param.name} ({why})")
    monkeypatch.setattr(confinement, "OFFERED", [request.param])
    return request.param
