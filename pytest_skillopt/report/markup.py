"""Tables and lists, in Markdown that keeps other people's text as text, and for the terminal."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from pytest_skillopt.core.text import one_line, printable

#: Most cells of a large table are an id or a single word.
_HARMLESS = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*)?")


def plain(text: object, limit: int = 2000) -> str:
    if _HARMLESS.fullmatch(str(text)) and len(str(text)) <= limit:
        return str(text)
    flat = one_line(str(text), limit).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*\[\]|~@]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?=\s|#)|:(?=//))", r"\\\1", flat)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([plain(cell, 200) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {plain(line)}" for line in lines)


def aligned(rows: Sequence[Sequence[str]], sides: str = "") -> list[str]:
    """A table for the terminal. `sides` has a `<` or `>` for each column, where not all are set left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(sides.ljust(len(widths), "<"), widths, strict=True)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in rows]
