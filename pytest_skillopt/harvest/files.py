"""The files that harvesting adds to a suite."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from pytest_skillopt.core.atomic import to_json, write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.formats.json_text import opened_list
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.suites.native import HARVESTED_FILE, HARVESTED_TRIGGERS

SEEN_FILE = ".harvest-seen.json"
FILES = (HARVESTED_FILE, HARVESTED_TRIGGERS, SEEN_FILE)
_KEY = re.compile(r'"harvested-([0-9a-f]{12})"')


class _Seen(BaseModel):
    format: Literal[1] = 1
    #: Hashes of the turns that a model has answered about. They hold no text.
    keys: list[str] = []


class HarvestFiles:
    """Raises `InputError` at once for a file that could not be added to later."""

    def __init__(self, folder: Path) -> None:
        self.items, self.triggers = folder / HARVESTED_FILE, folder / HARVESTED_TRIGGERS
        self._seen_path = folder / SEEN_FILE
        self._seen = self._read_seen()
        #: The keys of the turns to pass over: those asked about before, and those that the files hold.
        self.seen = set(self._seen.keys)
        for path in (self.items, self.triggers):
            self.seen.update(_KEY.findall(opened_list(path)[0]))

    def _read_seen(self) -> _Seen:
        if not self._seen_path.exists():
            return _Seen()
        try:
            return _Seen.model_validate_json(read_text(self._seen_path))
        except ValidationError:
            raise InputError(f"{self._seen_path}: it is damaged, or from a later release. Delete it.") from None

    def remember(self, *keys: str) -> None:
        self._seen.keys += keys
        write_atomically(self._seen_path, to_json(self._seen.model_dump()))
