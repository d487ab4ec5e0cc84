"""What a command asks for, beyond each suite's settings."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from pytest_skillopt.formats.paths import enclosing
from pytest_skillopt.suites.layout import skill_in

GIT = "git:"
_PACKAGE = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Limits:
    calls: int | None = None
    cost: float | None = None
    seconds: float | None = None

    def __bool__(self) -> bool:
        return any(limit is not None for limit in (self.calls, self.cost, self.seconds))


@dataclass(frozen=True)
class GateOptions:
    #: The skill to evaluate, or a folder of suites. None for training.
    skill: str | None = None
    split: str | None = None
    #: A file, "git:REF" or "none". Without it each suite uses its own.
    baseline: str | None = None
    record: bool = False
    #: Score the baseline's skill on today's models and settings rather than its own.
    todays_settings: bool = False
    #: What the user lets through in so many words: items' ids, addresses and "lower-score".
    accept: tuple[str, ...] = ()
    #: Run only the suites that the change since the baseline's commit can affect.
    changed: bool = False

    @property
    def commit(self) -> str | None:
        """The REF of a baseline that is git:REF."""
        return self.baseline.removeprefix(GIT) if self.baseline and self.baseline.startswith(GIT) else None


@dataclass(frozen=True)
class Options:
    """A command's choices that hold for all of its suites."""

    #: The project's folder. `outputs/` goes here, and suites are looked for here.
    root: Path
    output: Path | None = None
    #: KEY=VALUE texts that beat each suite's skillopt.yaml.
    overrides: tuple[str, ...] = ()
    concurrency: int = 16
    limits: Limits = field(default_factory=Limits)
    #: The suites, or folders of them.
    paths: tuple[Path, ...] = ()
    use_cache: bool = True
    allow_exec: bool = False
    dry_run: bool = False
    #: No config file or --rootdir fixed `root`, so it follows the working folder.
    root_is_guessed: bool = False
    #: pytest's --timeout, which cannot see rollouts itself.
    timeout: float | None = None
    #: pytest's --maxfail.
    max_failures: int = 0
    gate: GateOptions = field(default_factory=GateOptions)
    command: tuple[str, ...] = ()
    started: float = field(default_factory=time.monotonic)

    def output_for(self, skill_folder: Path | None = None) -> Path:
        if self.output:
            return self.output
        skill_folder = skill_folder and Path(os.path.normpath(skill_folder))  # A prompt may lie above its suite.
        # A benchmark's built-in skill lies in this package, which says nothing of where the user's project is.
        if skill_folder and skill_folder.is_relative_to(_PACKAGE):
            skill_folder = None
        root = self._steady_root(skill_folder or self.root) if self.root_is_guessed else self.root
        # Whatever lies in a skill's folder ships with the skill. The folder of any other prompt is the project's.
        if skill_folder and root.is_relative_to(skill_folder) and skill_in(skill_folder):
            root = skill_folder.parent
        return root / "outputs"

    def _steady_root(self, start: Path) -> Path:
        """A folder that is the same wherever the command is typed: one that has runs already, or the repository."""
        for folder in enclosing(start):
            if (folder / "outputs" / ".cache").is_dir() or os.path.lexists(folder / ".git"):
                return folder
        return self.root

    @property
    def default_output(self) -> Path:
        """Where runs are, when no suite has been named."""
        return self.output_for(self.root)
