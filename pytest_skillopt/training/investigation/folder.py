"""The folder that the optimizer's tools work in. It is made from train items alone."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_skillopt.agents.workspace import Refused, Workspace, inner_name
from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Item, Outcome, Skill
from pytest_skillopt.skills.invoking import in_one_folder
from pytest_skillopt.training.stages.transcripts import task_text, transcript
from pytest_skillopt.training.work import MOST_SWEPT

#: Items often share a file, such as a database. It is stored once if it is this large, or all of its copies could be.
LINKED_BYTES, COPIED_BYTES = 1 << 20, 64 << 20


class Folder:
    def __init__(self, workspace: Workspace, train: Sequence[Item], withheld: Collection[bytes]) -> None:
        """A task's file with one of the `withheld` contents is left out."""
        self.workspace, self._train, self._withheld = workspace, train, withheld
        self._linked_bytes = min(LINKED_BYTES, COPIED_BYTES // max(len(train), 1))
        self._large: dict[bytes, Path] = {}
        self._homes: dict[str, str] = {}
        taken = {"tasks.md"}
        for number, item in enumerate(train):
            name = slug(item.id) if slug(item.id).casefold() not in taken else f"{slug(item.id)}~{number}"
            taken.add(name.casefold())
            self._homes[item.id] = f"train/{name}"

    def add_tasks(self, checks: Mapping[str, CheckType]) -> None:
        """A check's own files are left out, since one may hold the answers to every split."""
        listed = [task_text(item, checks, named=True) for item in self._train]
        self._put("train/tasks.md", "\n".join(listed))
        for item, text in zip(self._train, listed, strict=True):
            whole = task_text(item, checks, whole=True, named=True)
            # Thousands of folders are slow to make and to search, so there a task gets one only for something new.
            if len(listed) <= MOST_SWEPT or whole != text:
                self._put(f"{self._homes[item.id]}/task.md", whole)
            for name, data in item.files.items():
                if data not in self._withheld:
                    self._put(f"{self._homes[item.id]}/files/{name}", data)

    def add_skill(self, folder: str, skill: Skill) -> None:
        whole = in_one_folder(skill)
        for name, data in {**whole.files, "SKILL.md": skill.body.encode(errors="replace")}.items():
            self._put(f"{folder}/{name}", data)

    def add_rollouts(self, draft: int, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            stem = f"{self._homes[outcome.item.id]}/draft-{draft}"
            self._put(f"{stem}.md", transcript(outcome, whole=True, named=True))
            for name, made in outcome.rollout.artifacts.items():
                if isinstance(made, bytes) and made not in self._withheld:
                    self._put(f"{stem}-made/{name}", made)

    def _put(self, name: str, content: str | bytes) -> None:
        data = content if isinstance(content, bytes) else content.encode(errors="replace")
        # The optimizer's commands may have put anything in the way.
        with suppress(Refused, OSError):
            path = self.workspace.resolve(inner_name(name))
            path.unlink(missing_ok=True)
            if len(data) >= self._linked_bytes and (stored := self._large.get(data)) and stored.is_file():
                path.parent.mkdir(parents=True, exist_ok=True)
                os.link(stored, path, follow_symlinks=False)
                return
            self.workspace.write(str(path), data)
            if len(data) >= self._linked_bytes:
                self._large[data] = path
                path.chmod(0o555 if data.startswith(b"#!") else 0o444)
            elif data.startswith(b"#!"):
                path.chmod(0o755)
