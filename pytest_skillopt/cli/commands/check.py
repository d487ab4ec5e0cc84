"""Find what is wrong with suites and skills, without calling a model."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pytest_skillopt.cli.commands import BAD_INPUT, Result, add_overrides
from pytest_skillopt.cli.project import find_skills
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, from_here, redact, slug
from pytest_skillopt.importers.promptfoo.reader import config_overrides
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.report.wording import some
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.skills.embedded import file_of
from pytest_skillopt.suites.advice import item_advice, size_advice
from pytest_skillopt.suites.baseline import baseline_of, read_baseline
from pytest_skillopt.suites.code import exec_warnings
from pytest_skillopt.suites.config import config_in
from pytest_skillopt.suites.discovery import find_suites, tests_without_skill, unread_tests
from pytest_skillopt.suites.loading import inspect_suite, suite_names
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.skill_advice import file_lists, skill_advice
from pytest_skillopt.suites.trigger_sets import trigger_files
from pytest_skillopt.suites.validation import missing_splits

Report = dict[str, Any]

FILE_LISTS = {
    "given": "the target gets the skill with",
    "agents_only": "only a target with tools gets",
    "not_given": "no target gets",
}
FILES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="suites, skills or folders of them (default: here)")
    parser.add_argument("--strict", action="store_true", help="exit 4 on a warning too")
    add_overrides(parser)
    parser.set_defaults(fields_on_error={"suites": []})


def run(options: argparse.Namespace) -> Result:
    reports = _checked(options)
    failed = any(report["errors"] or (options.strict and report["warnings"]) for report in reports)
    following = join_words(options.command_line) if failed else _next(reports, options)
    # A person who has read the findings needs no command.
    return Result({"suites": reports}, [_text(reports)], following if options.json else "", BAD_INPUT if failed else 0)


def _next(reports: Sequence[Report], options: argparse.Namespace) -> str:
    ready = [report["path"] for report in reports if report["items"]]
    if not ready:
        return join_words(["pytest-skillopt", "init", reports[0]["path"]])
    settings = [f"--skillopt-set={text}" for text in options.set]
    return join_words(["pytest", "--skillopt-train", *ready, *settings, "--skillopt-dry-run"])


def _checked(options: argparse.Namespace) -> list[Report]:
    paths = [Path(path).expanduser().resolve() for path in options.paths or ["."]]
    with project_config(paths) as config:
        folders = find_suites(paths, load_registry(config).readers)
        registry = load_registry(config, folders)
        reports = _reports(paths, folders, registry, [*config_overrides(paths), *options.set])
    if not reports:
        unread = [warning for path in paths if path.is_file() for warning in unread_tests(path.parent)]
        fix = " ".join(unread) or "Name a folder with a SKILL.md."
        raise InputError(f"no suite or skill under {', '.join(map(str, paths))}. {fix}")
    return reports


def _reports(paths: Sequence[Path], folders: Sequence[Path], registry: Registry, overrides: list[str]) -> list[Report]:
    reports, covered = [], set()
    for folder, name in zip(folders, suite_names(folders), strict=True):
        suite, problems = inspect_suite(folder, registry, overrides)
        is_marked = overrides or config_in(folder) or any(reader.claims(folder) for reader in registry.readers)
        if not is_marked and file_of(suite.skill_path).exists():
            continue  # It is a skill alone, which is reported below.
        _add_what_the_gate_reads(folder, registry, overrides, problems)
        covered.add(suite.skill_path.resolve())
        reports.append(_suite_report(name, suite, problems))
    for path in paths:
        for skill in find_skills(path):
            if skill.resolve() not in covered:
                covered.add(skill.resolve())
                reports.append(_skill_report(skill))
        for folder in tests_without_skill(path, registry.readers):
            if folder not in folders:
                warning = f"{folder}: no skill was found for the tests here. Set env.skill_init in its skillopt.yaml."
                reports.append(_report(slug(folder.name), folder, [], [warning]))
    return reports


def _add_what_the_gate_reads(folder: Path, registry: Registry, overrides: list[str], problems: Problems) -> None:
    """A report's figures and advice are for training, which reads neither the baseline nor trigger sets."""
    if trigger_files(folder):
        scored = inspect_suite(folder, registry, overrides, triggers=True)[1]
        problems.errors += scored.errors
        problems.warnings += scored.warnings
    if (baseline := baseline_of(folder)).exists():
        try:
            read_baseline(baseline)
        except InputError as error:
            problems.warnings.append(str(error))


def _suite_report(name: str, suite: Suite, problems: Problems) -> Report:
    errors, warnings = [*problems.errors, *problems.obstacles], list(problems.warnings)
    if not problems.errors:  # Otherwise the splits lack the items that could not be read.
        # One list of items is meant for evaluation first, and may be too short to divide.
        (warnings if suite.unsplit else errors).extend(missing_splits(suite))
        warnings += size_advice(suite)
    warnings += [*exec_warnings(suite), *item_advice(suite)]
    if suite.skill.text:
        warnings += skill_advice(suite.skill_path, suite.skill)
    checks = [check for item in suite.items for check in item.checks]
    return _report(name, suite.root, errors, warnings) | {
        "items": sum(map(len, suite.splits.values())),
        "checks": len(checks),
        "skipped": sum(bool(check.skip) for check in checks),
        "splits": {split: len(items) for split, items in suite.splits.items()},
        "files": file_lists(suite.skill),
    }


def _skill_report(path: Path) -> Report:
    problems = Problems(warnings=[f"{path}: the skill has no items. Add items.json or evals/evals.json beside it."])
    problems.warnings += unread_tests(path.parent)
    files = {}
    with problems.at(str(path)):
        skill = read_skill(path)
        problems.warnings += skill_advice(path, skill)
        files = file_lists(skill)
    return _report(slug(path.parent.name), path.parent, problems.errors, problems.warnings) | {"files": files}


def _report(name: str, path: Path, errors: Iterable[str], warnings: Iterable[str]) -> Report:
    def shown(messages: Iterable[str]) -> list[str]:
        return [redact(from_here(message)) for message in dict.fromkeys(messages)]

    counts = {"items": 0, "checks": 0, "skipped": 0, "splits": {}, "files": {}}
    return {"name": name, "path": from_here(path), **counts, "errors": shown(errors), "warnings": shown(warnings)}


def _text(reports: Sequence[Report]) -> str:
    lines = []
    for report in reports:
        splits = ", ".join(f"{size:,} {split}" for split, size in report["splits"].items())
        skipped = f" ({report['skipped']:,} skipped)" if report["skipped"] else ""
        sizes = f"{count(report['items'], 'item')} ({splits}), {count(report['checks'], 'check')}{skipped}"
        lines.append(f"{report['name']}: {sizes if report['items'] else 'no items'}")
        for kind, names in report["files"].items():
            if names:
                lines.append(f"  {FILE_LISTS[kind]}: {some(names, FILES_SHOWN)}")
        lines += [f"  {kind}: {message}" for kind in ("error", "warning") for message in report[f"{kind}s"]]
    errors, warnings = (sum(len(report[kind]) for report in reports) for kind in ("errors", "warnings"))
    return "\n".join([*lines, f"{count(errors, 'error')}, {count(warnings, 'warning')}"])
