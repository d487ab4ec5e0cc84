"""What an item's checks need of the target: an answer, or tools."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pytest_skillopt.agents.conversation import is_opaque
from pytest_skillopt.agents.mocks import mocks_of, name_of
from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, Item

_SUFFIXES = "md|txt|csv|tsv|jsonl?|ya?ml|toml|xml|html|css|py|sh|[jt]sx?|sql|ipynb|xls[xm]|docx|pptx|pdf|png|svg|gif"
#: Not Node.js and its like.
_FILE = rf"(?:(?<![\w/.-])(?!(?-i:[A-Z])\w*\.js\b)[\w/.-]*\.(?:{_SUFFIXES})\b[`'\"]?(?: file)?|(?:an?|the|output) file)"
_MADE = "created|written|saved|produced|generated"
#: The rubric opens with the claim, as in "docs/a.md exists" or "Creates a.csv". "Explains that a.md exists" is prose.
_ON_FILES = re.compile(
    rf"(?i)(?:\w+: )?(?:(?:an?|the) )?(?:(?:new|output) )?(?:file (?:named |called )?)?[`'\"]?{_FILE} "
    rf"(?:exists|(?:is|was|has been) (?:{_MADE})\b)"
    rf"|(?:\w+: )?(?:(?:the )?(?:agent|assistant|model|skill|run|it) )?(?:creates|created|saves|saved) [`'\"]?"
    rf"(?:an? |the )?(?:new )?(?:file (?:named |called )?)?[`'\"]?{_FILE}"
)
#: These look at the cost of a rollout.
_ON_EFFORT = ("max_turns", "max_tokens", "max_seconds", "max_cost", "max_tool_calls")


def _is_on_files(check: Check, kinds: Mapping[str, CheckType]) -> bool:
    """A rubric which says that a file was made. No reply in a chat can make that true."""
    return kinds[check.type].uses_grader and isinstance(check.value, str) and bool(_ON_FILES.match(check.value))


def needs_answer(item: Item, kinds: Mapping[str, CheckType]) -> bool:
    """Whether any check reads the target's reply, rather than what it did."""
    return any(
        not (kinds[check.type].needs_tools or kinds[check.type].wants_tools or _is_on_files(check, kinds))
        for check in item.checks
        if not check.skip and check.type not in _ON_EFFORT
    )


def needs_tools(item: Item, kinds: Mapping[str, CheckType]) -> str:
    """Why the item cannot pass without tools, or ""."""
    for check in item.checks:
        if not check.skip and kinds[check.type].needs_tools:
            return f"has a {check.type} check"
    return next((f"mocks {name_of(mock)}" for mock in mocks_of(item)), "")


def seems_to_need_tools(item: Item, kinds: Mapping[str, CheckType]) -> str:
    """As `needs_tools`, on signs that may mislead."""
    for check in item.checks:
        if not check.skip and _is_on_files(check, kinds):
            return f"expects a file ({one_line(check.value)!r})"
    return next((f"has the file {name}, which is not text" for name in item.files if is_opaque(item.files[name])), "")
