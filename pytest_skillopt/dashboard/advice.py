"""Advice for someone who has the page's fields in front of them, and no command line."""

from __future__ import annotations

import re

from pytest_skillopt.core.errors import StopReason

_FIELDS = {
    "--skillopt-target": "Target model",
    "--skillopt-optimizer": "Optimizer",
    "--skillopt-grader": "Grader",
    "--skillopt-max-calls": "Most calls",
    "--skillopt-max-cost": "Most dollars",
    "--skillopt-max-time": "Most seconds",
}
_FLAG = re.compile("|".join(_FIELDS))
_CHOICE = re.compile(r"^  --skillopt-target ", re.MULTILINE)
#: The form takes no address.
_WITH_ADDRESS = re.compile(r"(compatible:MODEL)@URL(?:, such as \S+?(?=\.?$))?", re.MULTILINE)
_ADDRESS = "For compatible:MODEL, set model.base_url in the suite's skillopt.yaml to the server's address."
_ABOUT_A_KEY = re.compile("rejected the key|needs a key|characters that no key has")
_NEW_KEY = (
    "Jobs get their keys from the terminal in which the dashboard was started: set the key there, and start "
    "pytest-skillopt ui again."
)


def for_the_page(message: str) -> str:
    """A command's message, with the page's fields named in the place of its flags."""
    text = _CHOICE.sub("  ", message).replace("or pass one of:", "or type one of these under Target model:")
    text = _FLAG.sub(lambda flag: f'"{_FIELDS[flag[0]]}"', text)
    if _WITH_ADDRESS.search(text):
        text = _WITH_ADDRESS.sub(r"\1", text.replace("@URL  ", "      ")).rstrip() + f"\n{_ADDRESS}"
    return f"{text.rstrip()}\n{_NEW_KEY}" if _ABOUT_A_KEY.search(text) else text


def next_step(reason: StopReason) -> str:
    """For a run that did not finish."""
    if reason == StopReason.INTERRUPTED:
        return "Resume goes on from here. No reply is paid for twice."
    if reason.is_budget:
        return "Resume goes on from here with a new budget. No reply is paid for twice."
    return "Mend the cause, then press Resume. To use another model, start a new job."
