"""Render a stored run's reports again, or compare two runs."""

from __future__ import annotations

import argparse
import webbrowser
from pathlib import Path

from pytest_skillopt.cli.commands import Result
from pytest_skillopt.cli.project import output_folder
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import from_here
from pytest_skillopt.report import account, compare_runs, comparison_page, render, summary
from pytest_skillopt.runs import RunRecord, load_run
from pytest_skillopt.runs.folder import MANIFEST, RESULT, RunFolder, stored_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", type=Path, metavar="RUN", help="a run, or a folder of runs for its latest (default: outputs)")
    add("later", nargs="?", type=Path, metavar="LATER_RUN", help="a second run, to compare with the first")
    add("--open", action="store_true", help="show the page in a browser")


def run(options: argparse.Namespace) -> Result:
    runs = [load_run(_finished_run(path)) for path in (output_folder(options.run), options.later) if path]
    try:
        page, result = _compare(*runs) if options.later else _render(*runs, as_json=options.json)
    except Exception as error:
        if isinstance(error, InputError | OSError):
            raise
        where = " or ".join(str(run.path) for run in runs)
        raise InputError(f"a file in {where} is damaged ({error!r}). Restore it, or run the job again.") from None
    if options.open:
        webbrowser.open(page.resolve().as_uri())
    return result


def _finished_run(path: Path) -> RunFolder:
    folder = path.resolve().parent if path.is_file() else path.resolve()
    if (folder / MANIFEST).is_file():
        return RunFolder(folder)
    for run in (*stored_runs(folder), *stored_runs(folder, suite=".")):
        if run.has(RESULT):
            return run
    raise InputError(f"no finished run in {path}. Name a run's folder, or make one with pytest --skillopt-train.")


def _render(run: RunRecord, *, as_json: bool) -> tuple[Path, Result]:
    render(run)
    if not as_json:
        return run.path / "report.html", Result({}, summary(run))
    fields = account(run)
    return run.path / "report.html", Result(fields, following=fields["next"])


def _compare(first: RunRecord, second: RunRecord) -> tuple[Path, Result]:
    if first.path == second.path:
        raise InputError(f"both arguments mean {first.path}. Name two runs' own folders.")
    comparison, name = compare_runs(first, second), f"compared-with-{first.path.name}.html"
    second.folder.write(name, comparison_page(comparison))
    page = second.path / name
    fields = {
        "runs": [from_here(first.path), from_here(second.path)],
        "report": from_here(page),
        "verdict": comparison.shared.verdict,
        "held_out": comparison.shared.as_json(),
        "caveats": [*comparison.stops, *comparison.caveats],
    }
    return page, Result(fields, [*comparison.lines(), f"  report: {page}"])
