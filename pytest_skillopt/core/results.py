"""The base of what a run stores, and the score that all of it is made from."""

from __future__ import annotations

import json
from typing import Any

from pydantic import BaseModel, ConfigDict

from pytest_skillopt.core.atomic import to_json


class Stored(BaseModel):
    """A part of a stored document. Its fields are the document's keys."""

    model_config = ConfigDict(defer_build=True)

    def as_json(self) -> dict[str, Any]:
        """Plain values. A key that was never set is left out."""
        return dict(json.loads(to_json(self.model_dump(exclude_unset=True), indent=None)))


class Score(Stored):
    """Means over the scored items. They are None where there are none."""

    hard: float | None
    soft: float | None
    passed: int
    items: int

    @property
    def share(self) -> float:
        """Of the items, those that pass."""
        return self.hard or 0.0

    @property
    def credit(self) -> float:
        """Of the checks, those that pass."""
        return self.soft or 0.0
