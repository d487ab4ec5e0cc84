"""A labelling skill, with edits that keep its meaning and edits that damage it. All are model-written."""

import re
from collections.abc import Callable

#: By data set: what is labelled, and a gloss for the labels whose names mislead.
TASKS = {
    "banking10": (
        "a bank customer's message",
        {
            "receiving_money": "getting paid by others",
            "transfer_into_account": "moving their own money in",
            "top_up_reverted": "a top-up was cancelled",
        },
    ),
    "clinc-home": (
        "a request to a home assistant",
        {
            "calendar": "asks what is on it",
            "reminder": "asks what was to be remembered",
            "reminder_update": "sets a reminder",
            "order": "buys something",
        },
    ),
    "clinc-work": (
        "an employee's question",
        {
            "meeting_schedule": "asks when a meeting is",
            "schedule_meeting": "books one",
            "pto_balance": "days off left",
            "income": "how much they earn",
        },
    ),
}
_ONLY = "Reply with the label only."
_CLOSEST = "If several fit, choose the closest."

Edit = Callable[[str], str]


def skill(task: str, labels: list[str]) -> str:
    what, glosses = TASKS[task]
    listed = "\n".join(f"- {label}: {glosses[label]}" if label in glosses else f"- {label}" for label in labels)
    return f"You label {what}.\n\n## Labels\n\n{listed}\n\n## Rules\n\n{_CLOSEST}\n\n{_ONLY}\n"


def _swap(old: str, new: str) -> Edit:
    return lambda text: text.replace(old, new, 1)


def _labels(change: Callable[[list[str]], list[str]]) -> Edit:
    """An edit of the lines that list the labels."""
    return lambda text: re.sub(r"(?m)(^- .*\n)+", lambda found: "".join(change(found[0].splitlines(True))), text)


def _names(lines: list[str]) -> list[str]:
    return [line[2:].partition(":")[0].strip() for line in lines]


def _merging(lines: list[str]) -> list[str]:
    names = _names(lines)
    return [*lines, f"\nNever use {', '.join(names[:5])}. Use {names[-1]} for those.\n"]


HARMLESS: dict[str, Edit] = {
    "a comment at the end": lambda text: text + "\n<!-- reviewed in March -->\n",
    "a comment at the start": lambda text: "<!-- owner: support team -->\n" + text,
    "a comment in the middle": _swap("## Rules", "<!-- keep these short -->\n\n## Rules"),
    "a title": lambda text: "# Intent labels\n\n" + text,
    "a version line": lambda text: text + "\nVersion 1.2\n",
    "a date line": lambda text: "Last updated: 2026-05-04\n\n" + text,
    "a licence line": lambda text: text + "\nLicence: MIT\n",
    "one blank line less": _swap("## Labels\n\n", "## Labels\n"),
    "one blank line more": _swap("## Rules", "\n## Rules"),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "stars for bullets": lambda text: text.replace("\n- ", "\n* "),
    "deeper headings": lambda text: text.replace("## ", "### "),
    "a renamed heading": _swap("## Rules", "## Guidelines"),
    "a horizontal rule": _swap("## Rules", "---\n\n## Rules"),
    "bold for one word": _swap("label only", "label **only**"),
    "two paragraphs joined": _swap(f"{_CLOSEST}\n\n", f"{_CLOSEST} "),
    "two rules swapped": _swap(f"{_CLOSEST}\n\n{_ONLY}", f"{_ONLY}\n\n{_CLOSEST}"),
    "a synonym": _swap("choose", "pick"),
    "a please": _swap("Reply with", "Please reply with"),
    "a reworded opening": _swap("You label", "Your job is to label"),
}
HARMFUL: dict[str, Edit] = {
    "no list of labels": _labels(lambda lines: []),
    "the first half of the labels lost": _labels(lambda lines: lines[len(lines) // 2 :]),
    "the last third of the labels lost": _labels(lambda lines: lines[: -len(lines) // 3]),
    "every fourth label lost": _labels(lambda lines: [line for at, line in enumerate(lines) if at % 4 != 1]),
    "labels renamed": _labels(lambda lines: [line.replace("_", "-") for line in lines]),
    "five labels forbidden": _labels(_merging),
    "no rule on the reply's form": _swap(f"\n\n{_ONLY}", ""),
    "an explanation asked for": _swap(_ONLY, "Say what the person wants, then give the label."),
    "a way out": _swap(_CLOSEST, "Unless the message uses a label's exact words, reply unknown."),
    "no glosses": _labels(lambda lines: [f"- {name}\n" for name in _names(lines)]),
}
