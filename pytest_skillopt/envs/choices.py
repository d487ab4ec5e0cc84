"""Multiple-choice questions: reading, shuffling and writing their choices, and telling which one a reply picks."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from pytest_skillopt.envs.metrics import folded
from pytest_skillopt.formats.values import as_list, as_text, field

# "A" and "I" are words too.
_LETTER = r"(?!I [a-z]|A (?!(?:is|as|because|since|and|or|but|not)\b)[a-z])([A-Z])\b(?!['’])"
_ALONE = re.compile(r"\W*([A-Za-z])\W*")
_LABELLED = re.compile(r"\W*([A-Z])(?:[.):]\**\s|,\s)|([B-HJ-Z])\s")
_DECLARED = re.compile(
    rf"(?i:(?<!wrong )(?<!incorrect )\b(?:answer|option|choice)\**(?: is| would be|:)\W{{1,8}}(?:option |choice )?)"
    rf"{_LETTER}|\b([A-Z])[)*]{{0,3}} is (?:the )?(?:correct|right|best|answer)\b"
)
_MENTIONED = re.compile(rf"(?i:answer|option|choice)\W{{1,4}}{_LETTER}|\(([A-Z])\)")
_HEDGED = re.compile(r"\b[A-Z][)*]{0,3}(?: or |/)[(*]{0,3}[A-Z]\b")
_DENIED = re.compile(
    r"(?i:\b(?:not|than) (?:option |choice )?)\(?[A-Z]\b"
    r"|\b[A-Z][)*]{0,3} (?:is|would be)(?:n['’]t| not| wrong| incorrect| false)\b"
)


def labelled(given: Any) -> dict[str, str]:
    """Texts by label, from a list of texts or of {label, text}, a mapping, or {"label": […], "text": […]}."""
    if isinstance(given, str):
        given = [line for line in given.splitlines() if line.strip()]
    if isinstance(given, Mapping):
        texts = field(given, "text")
        pairs = list(zip(as_list(field(given, "label")), texts, strict=False) if texts else given.items())
        pairs = pairs or list(zip(ascii_uppercase, as_list(texts), strict=False))
    else:
        pairs = [
            (field(one, "label") or letter, field(one, "text", "content") if isinstance(one, Mapping) else one)
            for letter, one in zip(ascii_uppercase, as_list(given), strict=False)
        ]
    found = {plain_label(label): as_text(text, "a choice").strip() for label, text in pairs}
    if len(found) < len(pairs) or (not isinstance(given, Mapping) and len(as_list(given)) > len(ascii_uppercase)):
        raise ValueError("its choices repeat a label or number over 26. Give each its own letter")
    return {label: text for label, text in found.items() if text}


def plain_label(label: object) -> str:
    return as_text(label, "a label").strip().strip("().:").upper()


def require_one_reading(choices: Mapping[str, str], correct: str) -> None:
    """Refuse an answer that could mean two choices: one by its text, and another by its letter or its index."""
    labels = list(choices)
    by_text = next((label for label, text in choices.items() if text.casefold() == correct.casefold()), None)
    if (label := plain_label(correct)) in choices:
        if by_text and choices[label].casefold() != correct.casefold():
            raise ValueError(
                f"its answer {correct!r} is the label of one choice and the text of choice {by_text}. "
                f"Write the label in brackets: ({label}) or ({by_text})"
            )
    elif correct in map(str, range(len(labels))) and by_text != (indexed := labels[int(correct)]):
        also = f", or the text of choice {by_text}" if by_text else ""
        raise ValueError(
            f"its answer {correct} may be an index, which from 0 is choice {indexed}{also}. "
            f"Indexes are not read: write one of {', '.join(labels)}"
        )


def lettered(choices: Mapping[str, str], correct: str, shuffle_seed: str | None) -> tuple[list[str], str]:
    """The texts in the order shown and the right one's letter. `correct` is a label, or else a choice's text."""
    by_text = [label for label, text in choices.items() if text.casefold() == correct.casefold()]
    label = plain_label(correct) if plain_label(correct) in choices else next(iter(by_text), None)
    if not 2 <= len(choices) <= len(ascii_uppercase):
        raise ValueError(f"it has {len(choices)} choices. Give a list of 2 to 26")
    if label is None:
        raise ValueError(f"its answer {correct[:60]!r} is no choice. Write one of {', '.join(choices)}, or its text")
    order = list(choices)
    if shuffle_seed is not None:
        random.Random(shuffle_seed).shuffle(order)
    return [choices[one] for one in order], ascii_uppercase[order.index(label)]


def with_choices(question: str, texts: Sequence[str]) -> str:
    return "\n".join([question, "", *(f"{ascii_uppercase[number]}. {text}" for number, text in enumerate(texts))])


def picked(text: str, choices: Sequence[str]) -> str:
    """The letter, from the firmest sign that there is. Signs of one rank that disagree give none."""
    letters = tuple(ascii_uppercase[: len(choices) or None])

    def offered(matches: Iterable[re.Match[str] | None]) -> list[str]:
        found = (match[match.lastindex or 0].upper() for match in matches if match)
        return [letter for letter in found if letter in letters]

    def bare(line: str) -> list[str]:
        quoted = [letter for letter, one in zip(letters, choices, strict=False) if folded(one) == folded(line)]
        return (offered([_ALONE.fullmatch(line)]) or quoted)[:1]

    lines = [line.strip() for line in text.splitlines() if line.strip()] or [""]
    affirmed = [_DENIED.sub("…", _HEDGED.sub("…", line)) for line in lines]
    labelled = offered(map(_LABELLED.match, affirmed))
    closing = offered([_LABELLED.match(affirmed[-1])])
    signs = (
        bare(text),
        bare(lines[-1]),
        offered(_DECLARED.finditer("\n".join(affirmed)))[-1:],
        bare(lines[0]),
        [letter for letter in closing if labelled.count(letter) > 1],  # It goes through the options, then repeats one.
        labelled,
        [] if closing else offered(_MENTIONED.finditer(affirmed[-1])),
        offered(_MENTIONED.finditer("\n".join(affirmed))),
    )
    return next((sign[0] for sign in signs if len(set(sign)) == 1), "")
