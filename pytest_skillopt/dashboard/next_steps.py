"""Where a run that has ended leads: a button where the dashboard can do it, and else the command."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from pytest_skillopt.core.errors import InputError, StopReason
from pytest_skillopt.core.paths import command_line, join_words, relative
from pytest_skillopt.core.text import from_here, printable
from pytest_skillopt.dashboard import advice, arguments
from pytest_skillopt.dashboard.promoting import promotion_for
from pytest_skillopt.dashboard.runs import ConfinedRun, Runs
from pytest_skillopt.dashboard.suites import Suites
from pytest_skillopt.runs import RunRecord, load_manifest, load_run
from pytest_skillopt.runs.folder import BEST_SKILL, RESULT
from pytest_skillopt.runs.next_step import carried_flags

_FORM_MODELS = ("model.target", "model.optimizer", "model.grader")


@dataclass
class NextStep:
    text: str
    command: str = ""
    #: "resume", "promote", "coverage" or "mark", and what the page needs for it.
    action: str = ""
    given: dict[str, Any] = field(default_factory=dict)
    #: The run's skill is the suite's own by now.
    promoted: bool = False


def next_steps(run: ConfinedRun, suites: Suites, runs: Runs) -> list[dict[str, Any]]:
    """The most pressing comes first."""
    record = load_run(run) if run.has(RESULT) else None  # One that was killed has none.
    steps = [] if record and record.is_complete else [_resuming(run, record, suites, runs)]
    if record:
        trained = run if record.mode == "train" else _source(record, runs)
        shipping = _shipping(trained, suites) if trained and trained.has(RESULT) else None
        steps += [shipping] if shipping else []
        if record.is_complete:
            # The command after an evaluation is about the suite's own skill.
            is_own = not trained or bool(shipping and shipping.promoted)
            if record.decision.next and (not shipping if record.mode == "train" else is_own):
                steps.append(NextStep("To go on, run this where you started the dashboard:", record.decision.next))
            steps += [] if record.coverage else [_coverage(run, record, trained, suites, runs)]
            steps += _marking(record, suites)
    steps = steps or [NextStep("Open the report for the details, or start a new job.")]
    return [asdict(step) | {"text": printable(step.text), "command": printable(step.command)} for step in steps]


def _resuming(run: ConfinedRun, record: RunRecord | None, suites: Suites, runs: Runs) -> NextStep:
    try:
        arguments.for_resuming(run, {}, suites, runs)
    except InputError as error:
        manifest = load_manifest(run)
        where = f"In {run.at(manifest.working_folder)}, run:"
        return NextStep(f"{from_here(error)} {where}", join_words(manifest.command))
    budget = {key: value for key, value in vars(arguments.recorded_flags(run)[0]).items() if key.startswith("max_")}
    text = advice.next_step(record.stop_reason if record else StopReason.INTERRUPTED)
    return NextStep(text, action="resume", given=budget)


def _source(record: RunRecord, runs: Runs) -> ConfinedRun | None:
    """The training run whose best skill an evaluation scored."""
    return next((run for run in runs.by_id().values() if run.path / BEST_SKILL == record.skill_path), None)


def _shipping(trained: ConfinedRun, suites: Suites) -> NextStep | None:
    record, backups = load_run(trained), trained.backups()
    if record.decision.ship != "yes" and not backups:
        return None
    try:
        promotion = promotion_for(trained, suites)
    except InputError as error:
        command = command_line("pytest-skillopt", "promote", trained.path)
        return NextStep(f"{from_here(error)} Promote it in a terminal:", command)
    if not promotion.is_done:
        return NextStep("Replace your skill with the trained one.", action="promote", given={"run": trained.id})
    files = f"{relative(promotion.skill_path)}, any file that changed with it, and {relative(promotion.baseline_path)}"
    kept = f" The earlier files are in {relative(backups[-1])}." if backups else ""
    gate = ["pytest", f"--skillopt-eval={relative(record.suite_path)}", *carried_flags(record.manifest.command)]
    return NextStep(f"Promoted. Commit {files}.{kept} From now on this guards it:", join_words(gate), promoted=True)


def _coverage(run: ConfinedRun, record: RunRecord, trained: ConfinedRun | None, suites: Suites, runs: Runs) -> NextStep:
    """The form's choices for it, if they can say all that the run's command did."""
    text, manifest = "See which parts of this skill the items need.", record.manifest
    # A trained skill brings its run's settings with it.
    brought = load_manifest(trained).overrides if trained else []
    overrides = [override.partition("=")[::2] for override in manifest.overrides]
    choices = {key.removeprefix("model."): value for key, value in overrides if key in _FORM_MODELS}
    choices |= {"suite": relative(record.suite_path), "mode": "coverage", "skill": trained.id if trained else ""}
    try:
        flags, others = arguments.recorded_flags(run)
        arguments.for_new_job(choices, suites, runs)
        fits = not (others or flags.split)
        fits &= all(key in _FORM_MODELS or f"{key}={value}" in brought for key, value in overrides)
        fits &= bool(trained) or suites.load(choices["suite"]).skill_path.resolve() == record.skill_path
    except InputError:
        fits = False
    if fits:
        return NextStep(text, action="coverage", given=choices)
    skill = relative(trained.path / BEST_SKILL if trained else record.skill_path)
    flags_of_run = [*carried_flags(manifest.command), *carried_flags(manifest.command, ["split"])]
    words = ["pytest", f"--skillopt-eval={skill}", choices["suite"], "--skillopt-cov", *dict.fromkeys(flags_of_run)]
    return NextStep(text, join_words(words))


def _marking(record: RunRecord, suites: Suites) -> list[NextStep]:
    suite, manifest = relative(record.suite_path), record.manifest
    if not manifest.grader or (manifest.measured and not manifest.measured.is_weak) or suite not in suites.folders():
        return []
    return [NextStep("These scores rest on a grader. See if it agrees with you.", "", "mark", {"suite": suite})]
