"""Putting a training run's best skill in the place of the user's own."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import yaml

from pytest_skillopt.core.atomic import write_all_or_none
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import from_here, one_line
from pytest_skillopt.core.types import SPLITS, Skill
from pytest_skillopt.gate.baseline_files import back_up_baseline
from pytest_skillopt.gate.baselines import from_run
from pytest_skillopt.gate.commit_baseline import is_built_in
from pytest_skillopt.gate.must_pass import unproven
from pytest_skillopt.runs import load_run, suite_of
from pytest_skillopt.runs.folder import BEST_FOLDER, BEST_SKILL, INITIAL_SKILL, SCORED_FILES, RunFolder, file_hashes
from pytest_skillopt.runs.trained_skill import best_skill, created_files, let_run, removed_files, scored_skill
from pytest_skillopt.skills.document import as_saved, changed_files, read_document, read_skill
from pytest_skillopt.skills.edits import unified_diff
from pytest_skillopt.skills.embedded import file_of
from pytest_skillopt.skills.folder import why_not_new, with_files
from pytest_skillopt.skills.references import is_script, named_files
from pytest_skillopt.suites.baseline import Baseline, baseline_of, encoded, read_baseline, require_replaceable
from pytest_skillopt.suites.rivals import rivals_of


class Promotion:
    """A training run that is to be promoted, with the skill and the baseline that it would replace."""

    def __init__(self, run: RunFolder, suite: Suite) -> None:
        """`suite` is the run's, as it is today."""
        self._suite, self._unproven = suite, unproven(run, suite)
        self.record = load_run(run)
        if self.record.mode != "train" or not run.has(BEST_SKILL):
            raise InputError(f"{run.path} is not a training run with a {BEST_SKILL}. Name one that is.")
        self.run, self.skill_path = run, self.record.skill_path
        if is_built_in(self.skill_path):
            copy = f"{run.path / BEST_SKILL} to {suite_of(run) / 'SKILL.md'}"
            if created_files(run):
                copy = f"all that {run.path / BEST_FOLDER} holds to {suite_of(run)}"
            raise InputError(
                "the run began from a built-in starting skill, which is never replaced. "
                f"Copy {copy}, and the suite will use it."
            )
        self.suite_path = suite_of(run)
        self.baseline_path = baseline_of(self.suite_path)
        self._first, self.current = read_document(run.path / INITIAL_SKILL), read_skill(self.skill_path)
        self._created, self._removed = created_files(run), removed_files(run)
        # The run keeps only the files that it changed, so the others are those that the first skill would have today.
        self._files = self._files_of(self._first)
        self._scored = scored_skill(run, self._files)
        best = best_skill(run, self._files)
        self._edited = best.fingerprint != self._scored.fingerprint
        # The folder as it will be, with whatever else the user keeps in it.
        files, names = {**self.current.files, **best.files}, {*self.current.files, *self._created} - self._removed
        self.best = as_saved(replace(best, files={name: files[name] for name in sorted(names)}), self.skill_path)[1]
        require_replaceable(self.baseline_path)

    def _files_of(self, skill: Skill) -> dict[str, bytes]:
        """Today's files. Only the suite can tell an unnamed one from a test, so it counts only if the run had it."""
        today, known = with_files(skill, self.skill_path), {*self.record.manifest.skill_files, *self._created}
        return named_files(today) | {name: data for name, data in today.files.items() if name in known}

    @property
    def is_done(self) -> bool:
        return not self.diff() and self.baseline_path.is_file()

    def diff(self) -> str:
        return unified_diff(self.current, self.best, self.skill_path.name)

    @property
    def paths(self) -> list[Path]:
        """The skill's files that would change."""
        own = [file_of(self.skill_path)] if self.current.text != self.best.text else []
        return own + [self.skill_path.parent / name for name in changed_files(self.current, self.best)]

    def scripts(self) -> dict[str, str]:
        """Whether each script that would ship is "new" or "changed"."""
        changed = [name for name in changed_files(self.current, self.best) if name in self.best.files]
        scripts = [name for name in changed if is_script(name, self.best.files[name])]
        return {name: "changed" if name in self.current.files else "new" for name in scripts}

    def objections(self) -> list[str]:
        """The run's decision unless it is yes, and what has happened since that the decision does not cover."""
        decision = self.record.decision
        doubt = f'the decision is {decision.ship}: "{decision.answer}. {decision.reason}"'
        if decision.ship == "yes":
            names = one_line(", ".join(self._unproven), 300)
            doubt = names and f"the run does not show that the new skill passes the must_pass items {names}"
        return [*([doubt] if doubt else []), *self.changes_since()]

    def changes_since(self) -> list[str]:
        found = []
        if self.current.text not in (self._first.text, self.best.text):
            found.append(f"{self.skill_path} has changed since the run began, and those changes would be lost")
        if changed := self._changed_files():
            found.append(f"{changed} changed since the run began, so its scores are not this skill's")
        for name in sorted(self._created):
            data = self.best.files[name]
            if self.current.files.get(name) != data and (why := why_not_new(self.skill_path, name, data)):
                found.append(f"the run's new file {name} has no place in the skill, since {why}")
        if self._edited:
            found.append(f"{BEST_SKILL} or {BEST_FOLDER}/ was edited after it was scored")
        return found

    def _changed_files(self) -> str:
        """In words, or "" if there are none."""
        then, today = self.record.manifest.skill_files, file_hashes(self._files)
        promoted = file_hashes(self.run.files(SCORED_FILES)) | dict.fromkeys(self._removed)
        names = []
        # An earlier release took in files that are now kept back.
        withheld = tuple(self.current.left_out)
        for name in sorted(name for name in {*then, *today} - self._created if not name.startswith(withheld)):
            if today.get(name) not in (then.get(name), promoted.get(name, "")):
                names.append(name)
        return one_line(", ".join(names), 300)

    @property
    def _uses_files(self) -> bool:
        with suppress(yaml.YAMLError, KeyError, TypeError):
            return bool(yaml.safe_load(self.run.text("config.yaml"))["env"]["references"])
        return True

    def newly_failing(self) -> list[str]:
        """Held-out items that a better mean could hide."""
        passed = {row["id"] for row in self.run.predictions("test_initial") if row["hard"]}
        return [row["id"] for row in self.run.predictions("test_best") if row["hard"] == 0 and row["id"] in passed]

    def _baseline(self) -> Baseline:
        """The new skill on every item that was gated before, with the run's results where they are that skill's."""
        today = self._files_of(self.best)
        written, names = {**today, **self.best.files}, {*today, *self._created} - self._removed
        files = {name: written[name] for name in sorted(names)}
        baseline = replace(from_run(self.run, files), skill=replace(self.best, files=files if self._uses_files else {}))
        if self._edited or self._changed_files():
            baseline = replace(baseline, tallies={})
        with suppress(InputError):
            baseline = replace(baseline, rivals=rivals_of(self._suite))
            earlier = read_baseline(self.baseline_path)
            # Promoting this skill accepts no change to a neighbour.
            baseline = replace(baseline, rivals=earlier.rivals or baseline.rivals)
            splits = tuple(split for split in SPLITS if split in (*earlier.splits, *baseline.splits))
            baseline = replace(baseline, splits=splits, hashes={**earlier.hashes, **baseline.hashes})
        return baseline

    def carry_out(self) -> Path:
        """Gives the folder of the backup, which lies in the run: anything beside a skill would ship with it."""
        if read_skill(self.skill_path).fingerprint != self.current.fingerprint:
            raise InputError(f"{self.skill_path} changed while you were being asked. Run promote again.")
        baseline = self._baseline()
        backup = self.run.path / "backups" / datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]
        backup.mkdir(parents=True)
        if self.baseline_path.is_file():
            back_up_baseline(self.baseline_path, backup / self.baseline_path.name, self.skill_path)
        home = self.skill_path.parent
        contents = {name: self.best.files.get(name) for name in changed_files(self.current, self.best)}
        contents[file_of(self.skill_path).name] = as_saved(self.best, self.skill_path)[0]
        # Every copy is made before the first file is replaced.
        for name in (name for name in contents if (home / name).is_file()):
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(home / name, backup / name)
        # A link is written through, but it is the link that is removed.
        files = {home / name if data is None else (home / name).resolve(): data for name, data in contents.items()}
        try:
            write_all_or_none({**files, self.baseline_path.resolve(): encoded(baseline)})
        except OSError as error:
            shutil.rmtree(backup, ignore_errors=True)
            raise InputError(f"nothing was changed: {error.filename} cannot be written ({error.strerror}).") from None
        for name in self._created:
            let_run(home / name, self.best.files[name])
        return backup


def refusal(objections: Sequence[str]) -> str:
    return from_here(f"not promoted: {'; '.join(objections)}. Pass --force to promote it anyway.")
