"""Finding the training run that a user means."""

from __future__ import annotations

from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.runs.folder import BEST_SKILL, RESULT, RunFolder, stored_runs
from pytest_skillopt.runs.loading import suite_of
from pytest_skillopt.runs.trained_skill import run_holding


def find_run(given: str | None, output: Path | None) -> RunFolder:
    """The run that is named, or the latest of the suite that is named, or of the only suite."""
    path = Path(given or ".").expanduser().resolve()
    folder = path.parent if path.is_file() else path
    if named := run_holding(folder / BEST_SKILL):
        return named
    places = [output] if output else _usual_outputs(folder)
    for place in places:
        finished = [run for run in stored_runs(place.resolve(), kind="train") if run.has(RESULT)]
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
