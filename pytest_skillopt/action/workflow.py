"""What the runner says of the event that started a job."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Workflow:
    event: str
    payload: dict[str, Any]
    repository: str
    actor: str
    commit: str
    #: Where runs go. action.yml caches and uploads from here.
    output: Path

    @classmethod
    def from_environment(cls) -> Workflow:
        return cls(
            os.environ["GITHUB_EVENT_NAME"],
            json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()),
            os.environ["GITHUB_REPOSITORY"],
            os.environ["GITHUB_ACTOR"],
            os.environ["GITHUB_SHA"],
            Path(os.environ["RUNNER_TEMP"], "skillopt"),
        )

    @property
    def summary(self) -> Path:
        return self.output / "summary.md"

    @property
    def pull_request(self) -> dict[str, Any] | None:
        return self.payload["pull_request"] if self.event == "pull_request" else None

    @property
    def is_from_a_fork(self) -> bool:
        if not self.pull_request:
            return False
        source = self.pull_request["head"]["repo"] or {}  # A fork may have been deleted.
        return source.get("full_name") != self.repository

    @property
    def base(self) -> str | None:
        """The commit that the change goes onto. None for an event that has no change, such as a schedule."""
        if self.event == "merge_group":
            return str(self.payload["merge_group"]["base_sha"])
        if self.event == "push" and not (self.payload["created"] or self.payload["forced"]):
            return str(self.payload["before"])
        # A pull request's commit is its merge. HEAD^ would be its own earlier commit, if its branch were checked out.
        return f"{self.commit}^" if self.event in ("push", "pull_request") else None
