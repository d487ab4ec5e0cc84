"""What a run records of its grader, for its reports and for the gate."""

from __future__ import annotations

from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import redact
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.models.specs import model_spec
from pytest_skillopt.suites.agreement_file import read_agreements


def model_names(plan: Plan) -> dict[str, str]:
    """By role. The grader's name covers its instructions, since with others it is another grader."""
    names = {role: redact(str(spec)) for role, spec in plan.models.items()}
    if "grader" in names:
        names["grader"] = plan.suite.grading.name(names["grader"])
    return names


def grader_record(plan: Plan) -> dict[str, Any] | None:
    if "grader" not in plan.models:
        return None
    settings = plan.suite.settings
    # An evaluation calls no optimizer, but the one that is set may well have written the skill.
    roles = ["target", "optimizer"] if settings.model.optimizer or plan.mode == "train" else ["target"]
    also = [role for role in roles if str(model_spec(role, settings)) == str(plan.models["grader"])]
    try:
        measured = read_agreements(plan.suite.root).graders.get(model_names(plan)["grader"])
    except InputError:  # The run does not need the file, and `calibrate` says what is wrong with it.
        measured = None
    return {"also": also, "measured": measured.model_dump(mode="json") if measured else None}
