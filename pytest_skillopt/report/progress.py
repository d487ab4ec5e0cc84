"""Events as plain lines, for the run's log and the terminal."""

from __future__ import annotations

from pytest_skillopt.core.events import Event
from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import count, from_here, printable
from pytest_skillopt.report.wording import SCRIPTED, passed
from pytest_skillopt.runs.of_training import Step


def event_line(event: Event) -> str:
    """The line for an event that deserves one, else ""."""
    data, line = event.data, ""
    scored_on = "the suite" if data.get("small_suite") else "validation"
    if event.kind == "start":
        models = ", ".join(f"{role} {name}" for role, name in data["models"].items())
        line = f"{data['mode']} with {models}" + ("" if data["run_type"] == "live" else f" ({SCRIPTED})")
    elif event.kind == "note":
        line = data["text"]
    elif event.kind == "best":
        line = f"the {data['skill']} skill passes {passed(Score.model_validate(data))} on {scored_on}"
    elif event.kind == "step":
        step = Step.model_validate(data)
        train = f"train {passed(step.train)}, " if step.train.items else ""
        tried: str = step.action if step.edits else "no usable edit"
        if step.blamed:
            tried = f"{count(len(step.blamed), 'edit')} taken out"
        line = f"{step.title}: {train}{tried}, best on {scored_on} {passed(step.best)}"
    elif event.kind == "finish" and data["message"]:
        line = f"{data['status']} ({data['stop_reason']})"
    return printable(from_here(line))
