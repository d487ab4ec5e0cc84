"""A simulated run never ships, whatever its figures."""

from pytest_skillopt.runs import load_run
from pytest_skillopt.runs.decision import decide


def decision(run):
    """As if its models had been real."""
    record = load_run(run.folder)
    record.run_type = "live"
    return decide(record)
