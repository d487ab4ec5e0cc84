"""Putting a training run's best skill in the place of the user's own."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml

from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import SPLITS, Skill, Verdict
from pytest_skillopt.evidence.repeats import Finding, shows_a_gain
from pytest_skillopt.gate.baselines import from_run, scoring_models, with_results
from pytest_skillopt.gate.commit_baseline import is_built_in
from pytest_skillopt.runs.folder import (
    BEST_FOLDER,
    BEST_SKILL,
    MANIFEST,
    RESULT,
    SCORED_FILES,
    RunFolder,
    stored_runs,
    suite_of,
)
from pytest_skillopt.runs.trained_skill import best_skill, file_hashes, run_holding, scored_skill
from pytest_skillopt.skills.document import changed_files, read_skill
from pytest_skillopt.skills.edits import unified_diff
from pytest_skillopt.skills.references import bundled_files
from pytest_skillopt.suites.baseline import BASELINE_FILE, Baseline, read_baseline, require_replaceable, write_baseline


def find_run(given: str | None, output: Path | None) -> RunFolder:
    """The run that is named, or the latest of the suite that is named, or of the only suite."""
    path = Path(given or ".").expanduser().resolve()
    folder = path.parent if path.is_file() else path
    if named := run_holding(folder / BEST_SKILL):
        return named
    places = [output] if output else _usual_outputs(folder)
    for place in places:
        finished = [run for run in stored_runs(place.resolve(), mode="train") if (run.path / RESULT).is_file()]
        runs = [run for run in finished if _is_meant(run, given, folder)]
        if not runs and output and not given:
            runs = finished
        suites = sorted({run.path.parent.name for run in runs})
        if len(suites) > 1:
            raise InputError(f"several suites have been trained. Name one: {', '.join(suites)}.")
        if runs:
            return runs[0]
    where = f" for {given}" if given else ""
    raise InputError(f"no training run was found{where}. Run pytest --skillopt-train first, or pass --output DIR.")


def _usual_outputs(folder: Path) -> list[Path]:
    """Where runs may be: in or above the working folder, then in or above this one."""
    here = Path.cwd()
    homes = dict.fromkeys([here, *here.parents, folder, *folder.parents])
    return [home / "outputs" for home in homes]


def _is_meant(run: RunFolder, given: str | None, folder: Path) -> bool:
    if given == run.path.parent.name or given == run.path.name or run.path.is_relative_to(folder):
        return True
    suite = suite_of(run)
    return suite.is_relative_to(folder) or (folder.exists() and folder.is_relative_to(suite))


def _want_of_a_gain(result: Mapping[str, Any]) -> str:
    """Why a small suite's figures are not enough."""
    if (result["variations"] or {}).get("finding") == Finding.LOSS:
        return "the skill does worse on the variations"
    if result["on_suite"]["finding"] == Finding.UNCHANGED:
        return "no edit was kept"
    if result["on_suite"]["delta"]["soft"] > 0 and result["on_suite"]["delta"]["hard"] >= 0:
        return "the gain on the suite's items could be noise, which a run with more train.repeats may settle"
    return "the suite's items show no gain"


class Promotion:
    """A training run that is to be promoted, with the skill and the baseline that it would replace."""

    def __init__(self, run: RunFolder) -> None:
        self.run, self.manifest, self.result = run, run.json(MANIFEST), run.json(RESULT)
        if self.result.get("mode") != "train" or not (run.path / BEST_SKILL).is_file():
            raise InputError(f"{run.path} is not a training run with a {BEST_SKILL}. Name one that is.")
        if "skill_path" not in self.manifest or "verdict" not in self.result:
            raise InputError(f"{run.path} is damaged. Train again.")
        self.skill_path = (run.path / self.manifest["skill_path"]).resolve()
        if is_built_in(self.skill_path):
            raise InputError(
                f"the run began from a built-in starting skill, which is never replaced. Copy {run.path / BEST_SKILL} "
                f"to {suite_of(run) / 'SKILL.md'}, and the suite will use it."
            )
        self.baseline_path = suite_of(run) / BASELINE_FILE
        self._first, self.current = read_skill(run.path / "initial_skill.md"), read_skill(self.skill_path)
        # The run keeps only the files that it changed, so the others are those that the first skill would have today.
        self._files = bundled_files(self.skill_path, self._first.body)
        self._scored = scored_skill(run, self._files)
        #: The skill to write: the run's best, until `take` is given a part of it.
        self.best = best_skill(run, self._files)
        self._edited = self.best.fingerprint != self._scored.fingerprint
        self._rescored: RunFolder | None = None
        require_replaceable(self.baseline_path)

    def take(self, picked: Skill, evaluation: RunFolder) -> None:
        """Promote a part of the best skill, with the results of this evaluation of it."""
        self.best, self._rescored = picked, evaluation

    @property
    def is_done(self) -> bool:
        return not self.diff() and self.baseline_path.is_file()

    def diff(self) -> str:
        return unified_diff(self.current, self.best, self.skill_path.name)

    @property
    def paths(self) -> list[Path]:
        """The skill's files that would change."""
        own = [self.skill_path] if self.current.text != self.best.text else []
        return own + [self.skill_path.parent / name for name in changed_files(self.current, self.best)]

    def objections(self) -> list[str]:
        result, found = self.result, []
        if result.get("prune"):
            if not result["prune"]["no_worse"]:
                found.append("no held-out interval rules out a loss from pruning")
        elif result.get("on_suite") and not shows_a_gain(result):
            found.append(_want_of_a_gain(result))
        elif not result.get("on_suite") and result["verdict"] != Verdict.IMPROVED:
            found.append(f"the run's verdict is {result['verdict']}, not improved")
        scripted = any(name.startswith("scripted") for name in scoring_models(self.manifest["models"]).values())
        if result["run_type"] == "mechanics" or scripted:
            found.append("its scores come from a scripted model, which proves mechanics only")
        if self.current.text not in (self._first.text, self.best.text):
            found.append(f"{self.skill_path} has changed since the run began, and those changes would be lost")
        if changed := self._changed_files():
            found.append(f"{changed} changed since the run began, so its scores are not this skill's")
        if self._edited:
            found.append(f"{BEST_SKILL} or {BEST_FOLDER}/ was edited after it was scored")
        return found

    def _changed_files(self) -> str:
        """In words, or "" if there are none."""
        if "skill_files" not in self.manifest:  # The first release kept one hash of the text and the files.
            now = replace(self._first, files=self._files if self._uses_files else {})
            return "" if now.fingerprint == self.manifest["hashes"]["skill"] else "a file of the skill"
        then, today = self.manifest["skill_files"], file_hashes(self._files)
        promoted = file_hashes(self.run.files(SCORED_FILES))
        names = []
        for name in sorted({*then, *today}):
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
        files = bundled_files(self.skill_path, self.best.body)
        files |= {name: data for name, data in self.best.files.items() if name in files}
        baseline = replace(from_run(self.run, files), skill=replace(self.best, files=files if self._uses_files else {}))
        if self._rescored:
            rows = self._rescored.predictions("repeats") or self._rescored.predictions("eval")
            baseline = with_results(baseline, rows, baseline.splits)
        elif self._edited or self._changed_files():
            baseline = replace(baseline, tallies={})
        with suppress(InputError):
            earlier = read_baseline(self.baseline_path)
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
            shutil.copy2(self.baseline_path, backup / self.baseline_path.name)
        contents = {self.skill_path.name: self.best.encode()}
        contents |= {name: self.best.files[name] for name in changed_files(self.current, self.best)}
        # Every copy is made before the first file is replaced.
        for name in contents:
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.skill_path.parent / name, backup / name)
        for name, data in contents.items():
            path = (self.skill_path.parent / name).resolve()
            write_atomically(path, data)
            shutil.copymode(backup / name, path)
        write_baseline(self.baseline_path, baseline)
        return backup
