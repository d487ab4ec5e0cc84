"""Records that name their parents, in an order in which they can be followed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

#: A parent is looked for among so many records after its child.
LOOKAHEAD = 100

Line = tuple[int, dict[str, Any]]


def parents_first(records: Iterable[Line], id_key: str, parent_key: str) -> Iterator[Line]:
    """Each record once, though a resumed session writes its history again."""
    seen: set[str] = set()
    #: Ids that are their own parents, as in a file whose ids were blanked out.
    blanks: set[str] = set()
    held: dict[str, Line] = {}

    def oldest() -> Iterator[Line]:
        lineage = [held.pop(next(iter(held)))]
        while parent := held.pop(str(lineage[-1][1].get(parent_key)), None):
            lineage.append(parent)
        return reversed(lineage)

    for number, (line, record) in enumerate(records):
        name = str(record.get(id_key) or "")
        if name == record.get(parent_key):
            blanks.add(name)
        if not name or name in blanks:
            name = f"record {number}"
        if name not in seen:
            seen.add(name)
            held[name] = line, record
        if len(held) > LOOKAHEAD:
            yield from oldest()
    while held:
        yield from oldest()
