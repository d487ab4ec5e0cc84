"""Finding the answer in a reply. Each extractor gives "" when there is none."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from pytest_skillopt.checks.numbers import final_number
from pytest_skillopt.core.errors import nearest
from pytest_skillopt.core.limits import REGEX_SECONDS
from pytest_skillopt.core.patterns import compiled
from pytest_skillopt.envs.choices import picked
from pytest_skillopt.envs.metrics import folded

REGEX_PREFIX = "regex:"
_TAGGED = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.DOTALL | re.IGNORECASE)

#: Takes the reply and the answers that the item offers, if it offers any.
Extractor = Callable[[str, Sequence[str]], str]


def whole(reply: str, choices: Sequence[str] = ()) -> str:
    return reply.strip()


def first_line(reply: str, choices: Sequence[str] = ()) -> str:
    return reply.strip().partition("\n")[0].strip()


def last_line(reply: str, choices: Sequence[str] = ()) -> str:
    return reply.strip().rpartition("\n")[2].strip()


def tag(reply: str, choices: Sequence[str] = ()) -> str:
    """The last <answer> tag, else the last line."""
    return _last(_TAGGED.findall(reply), last_line(reply))


def last_number(reply: str, choices: Sequence[str] = ()) -> str:
    return final_number(_tagged_or_whole(reply))


def boxed(reply: str, choices: Sequence[str] = ()) -> str:
    r"""What the last \boxed{…} holds, braces within it included."""
    _, found, rest = reply.rpartition("\\boxed{")
    depth = 1
    for index, character in enumerate(rest if found else ""):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if not depth:
            return rest[:index].strip()
    return ""


def choice(reply: str, choices: Sequence[str] = ()) -> str:
    """The letter of a multiple-choice answer, given as a letter or as the choice's whole text."""
    return picked(_tagged_or_whole(reply), choices)


def last_choice(reply: str, choices: Sequence[str] = ()) -> str:
    """As `choice`, but with no tag only the last line counts."""
    return picked(tag(reply), choices)


def label(reply: str, choices: Sequence[str] = ()) -> str:
    """The one label that the reply names, however it is cased or joined. Naming two is naming none."""
    answer = _tagged_or_whole(reply)
    if same := [one for one in choices if folded(one) == folded(answer)]:
        return same[0]
    words, named = _words(answer), []
    for one in sorted(choices, key=len, reverse=True):  # "not spam" does not also name "spam".
        if _words(one).strip() and _words(one) in words:
            named.append(one)
            words = words.replace(_words(one), " | ")
    return named[0] if len(named) == 1 else ""


EXTRACTORS: dict[str, Extractor] = {
    one.__name__: one for one in (tag, whole, first_line, last_line, last_number, boxed, choice, last_choice, label)
}


def extractor_named(name: str) -> Extractor:
    """Raises ValueError, naming the fix. A `regex:` extractor may raise TimeoutError when it is used."""
    if name in EXTRACTORS:
        return EXTRACTORS[name]
    if not name.startswith(REGEX_PREFIX):
        raise ValueError(f"unknown answer extractor {name!r}. {nearest(name, [*EXTRACTORS, 'regex:PATTERN'])}")
    pattern = compiled(name.removeprefix(REGEX_PREFIX))
    group = min(pattern.groups, 1)
    return lambda reply, _: _last([match[group] or "" for match in pattern.finditer(reply, timeout=REGEX_SECONDS)])


def _last(found: Sequence[str], otherwise: str = "") -> str:
    return found[-1].strip() if found else otherwise


def _tagged_or_whole(reply: str) -> str:
    return _last(_TAGGED.findall(reply), reply.strip())


def _words(text: str) -> str:
    return "".join(f" {word} " for word in re.findall(r"[^\W_]+", folded(text)))
