"""Adding items to a suite's grown.json. It is kept as text, so its items stay just as their reviewer left them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.drafting.drafts import Draft, stored_check
from pytest_skillopt.formats.json_text import opened_list


def append_item(path: Path, item: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(item, ensure_ascii=False).join(opened_list(path)))


def append_draft(path: Path, draft: Draft, split: str, author: str, ids: set[str]) -> dict[str, Any]:
    """Gives the new item, whose id joins the `ids` that are taken."""
    name = next(name for number in count(1) if (name := f"{draft.family}-{number}") not in ids)
    fields = {"id": name, "split": split, "prompt": draft.prompt, "checks": list(map(stored_check, draft.checks))}
    item = {**fields, "written_by": author, "family": draft.family}
    append_item(path, item)
    ids.add(name)
    return item
