"""Small text helpers that keep other people's text harmless."""

from __future__ import annotations

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Mapping

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub obeys `::name::` at the start of a line. It, Azure Pipelines and TeamCity obey `##name[` anywhere.
_LINE_COMMAND = re.compile(r"^([^\w\n]*?)::(?=.*::)", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"##(?=(?:vso|teamcity)?\[)", re.IGNORECASE)
_SECRET_NAME = re.compile(r"(?i)(api_?key|token|secret|password)$")
_SECRET_SHAPE = re.compile(r"\bsk-[A-Za-z0-9_*-]{16,}|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)")
_SHORTEST_KEY = 8
#: Anything shorter may be an ordinary word, as in POSTGRES_PASSWORD=postgres.
_SHORTEST_UNMISTAKABLE = 16
_CANONICAL = json.JSONEncoder(sort_keys=True, default=str)
_PLAIN = str.maketrans("‘’“”\u00a0\u202f", "''\"\"  ")
_secrets: set[str] = set()


def digest(*parts: object) -> str:
    """A stable hash of JSON-like values."""
    return hashlib.sha256(_CANONICAL.encode(parts).encode()).hexdigest()


def slug(name: str) -> str:
    """A name that is safe as one path component."""
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "unnamed"


def printable(text: str) -> str:
    """Spell out control characters and the marks of a CI command, so that text drives no terminal and no CI job."""
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))
    text = _LINE_COMMAND.sub(r"\1\\x3a:", text)
    return _INLINE_COMMAND.sub(r"#\\x23", text)


def printable_json(document: str) -> str:
    """The same JSON, with the marks of a CI command escaped. No line of JSON can start with `::`."""
    return _INLINE_COMMAND.sub(r"#\\u0023", document)


def clip(text: str, limit: int) -> str:
    """Keep both ends of a long text: answers often end with the part that matters."""
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail]} […{len(text) - limit} characters cut…] {text[-tail:]}"


def one_line(text: str, limit: int = 100) -> str:
    flat = printable(" ".join(text.split()))
    return flat if len(flat) <= limit else flat[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def remember_secrets(*keys: str, variables: Mapping[str, object] = os.environ) -> None:
    """Note these keys, and the values of key-like environment variables, for `redact`."""
    named = (str(value) for name, value in variables.items() if _SECRET_NAME.search(name))
    _secrets.update(value for value in named if len(value) >= _SHORTEST_UNMISTAKABLE)
    _secrets.update(key for key in keys if len(key) >= _SHORTEST_KEY)


def redact(text: str, *, lookalikes: bool = True) -> str:
    """Hide known secrets. Leave `lookalikes` off for answers, where hiding a word could fail a check."""
    for secret in tuple(_secrets):
        if lookalikes or len(secret) >= _SHORTEST_UNMISTAKABLE:
            text = text.replace(secret, "[redacted]")
    return _SECRET_SHAPE.sub("[redacted]", text) if lookalikes else text


def from_here(text: object) -> str:
    """The text with paths under the working folder made relative."""
    if os.sep not in str(text):
        return str(text)
    here = os.getcwd().rstrip(os.sep)  # noqa: PTH109
    return re.sub(rf"(?<![\w./-]){re.escape(here + os.sep)}", "", str(text)) if here else str(text)


def canonical(text: str) -> str:
    """One form for texts that differ only in line endings or in how their accents are encoded."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))


def typed_plainly(text: str) -> str:
    """Editors curl quotes and harden spaces unasked, and so do models."""
    return text if text.isascii() else canonical(text).translate(_PLAIN)


def flat_text(text: str) -> str:
    """The same whatever the letter case, the spacing and the kind of quotes."""
    return " ".join(typed_plainly(text).casefold().split())


def tagged(tag: str, text: str) -> str:
    inner = text.strip("\n").replace(f"</{tag}>", f"<\\/{tag}>")
    return f"<{tag}>\n{inner}\n</{tag}>"
