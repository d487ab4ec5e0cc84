"""An evaluation's plan: which skill is scored on which of a suite's items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import SPLITS, Item, Skill, SkillKind
from pytest_skillopt.evidence.effort import CONFIRMING_PASSES
from pytest_skillopt.evidence.regression import MOST_ROUNDS, RERUNS_A_ROUND
from pytest_skillopt.execution.job import Job
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.gate.subject import Subject
from pytest_skillopt.gate.trust import stored_overrides
from pytest_skillopt.runs import load_manifest
from pytest_skillopt.runs.folder import BEST_SKILL, RunFolder
from pytest_skillopt.runs.trained_skill import best_skill, removed_files, run_holding
from pytest_skillopt.skills.document import read_document, read_skill, skill_name
from pytest_skillopt.skills.folder import LIKE_A_TEST, with_files, without_private
from pytest_skillopt.skills.references import named_files
from pytest_skillopt.suites.baseline import Baseline
from pytest_skillopt.suites.layout import SKILL_FILES
from pytest_skillopt.suites.loading import load_suites
from pytest_skillopt.suites.rivals import Rivals, among, offered_in, rivals_of

NO_SKILL = "no-skill"
#: Before a role's name in `models`, for a baseline that has models of its own.
OF_BASELINE = "baseline "
#: Beside the splits of a plan: trigger tests made of its items' prompts. They guard, and count in no score.
REQUESTS = "requests"


@dataclass(frozen=True)
class EvalPlan(Plan):
    """An evaluation's plan, with the baseline that it is gated against and the targets to compare."""

    baseline: Baseline | None = None
    record_to: Path | None = None
    #: The agent of each further target to compare, by its key in `models`.
    other_targets: Mapping[str, str] = field(default_factory=dict)
    #: The baseline's settings and agent, where they are not today's.
    baseline_settings: Settings | None = None
    baseline_agent: str = ""
    #: The splits that are scored. Of any other, `splits` holds only the must_pass items.
    whole_splits: tuple[str, ...] = SPLITS
    #: The skill, or its forerunner, was trained on this suite.
    trained: bool = False
    #: By id, how each must_pass item of the baseline's commit has been weakened since.
    weakened: Mapping[str, str] = field(default_factory=dict)
    #: The ids of the items that differ from the baseline's commit. None if more may, such as a setting.
    changed_items: frozenset[str] | None = None
    #: The skills that it competes with, and the baseline's where those are others and a trigger test would show it.
    rivals: Rivals = field(default_factory=dict)
    baseline_rivals: Rivals | None = None

    def __post_init__(self) -> None:
        if self.partial and self.record_to:
            raise InputError(
                f"--skillopt-record needs every check of {self.suite.name}, and only some are selected. "
                "Drop -k, -m, --lf, --deselect and test ids."
            )

    @property
    def is_gated(self) -> bool:
        """Otherwise it is plain pytest, where any failed check fails the run."""
        return bool(self.baseline or self.record_to) or self.suite.settings.evaluation.min_score is not None

    @property
    def same_as_baseline(self) -> bool:
        """Neither the skill, a setting nor a rival has changed, so nothing can have regressed."""
        if not self.baseline or self.baseline_settings or self.baseline_rivals is not None:
            return False
        return self.baseline.skill.fingerprint == self.skill.fingerprint

    @property
    def scored_ids(self) -> set[str]:
        """The items that make the score. A selection may hold nothing but another split's must_pass items."""
        ids = {item.id for split in self.whole_splits for item in self.splits.get(split, ())}
        return ids or {item.id for item in self.items}

    def for_baseline(self) -> EvalPlan:
        """The plan that runs the baseline's skill."""
        plan = self if self.baseline_rivals is None else replace(self, rivals=self.baseline_rivals)
        if not self.baseline_settings:
            return plan
        roles = [role for role in self.models if role.startswith(OF_BASELINE)]
        models = {role.removeprefix(OF_BASELINE): self.models[role] for role in roles}
        suite = replace(self.suite, settings=self.baseline_settings)
        return replace(plan, suite=suite, models=models, agent=self.baseline_agent)

    def job(self, skill: Skill, item: Item, *, repeat: int, fresh: bool) -> Job:
        return super().job(skill, among(item, self.rivals), repeat=repeat, fresh=fresh)

    def warned(self, warning: str) -> EvalPlan:
        return replace(self, suite=replace(self.suite, warnings=(*self.suite.warnings, warning)))

    def passes(self, *, reruns: bool) -> int:
        """The most rollouts of one item, with nothing cached."""
        settings = self.suite.settings.evaluation
        targets = 1 + len(self.other_targets)
        skills = 2 if NO_SKILL in settings.compare else 1
        compared = targets * skills - 1
        if not self.baseline:
            return settings.repeats + compared
        if self.same_as_baseline:
            return settings.repeats + compared + reruns * RERUNS_A_ROUND
        if not reruns:
            return settings.repeats * (1 if self.baseline.tallies else 2) + compared
        # One round may be run over, and one more answer tells drift from flakiness.
        weighing = 0 if settings.max_token_increase is None else CONFIRMING_PASSES
        return 2 * (settings.repeats + (MOST_ROUNDS + 1) * RERUNS_A_ROUND + weighing) + 1 + compared


def plan_evaluation(subject: Subject, options: Options, registry: Registry) -> list[EvalPlan]:
    """A plan for each of the subject's suites, as yet with no baseline or models."""
    stored = stored_overrides(subject.run, options, registry) if subject.run else ()
    overrides, split = (*stored, *options.overrides), options.gate.split
    suites = load_suites(subject.folders, registry, overrides, allow_exec=options.allow_exec, triggers=True)
    trained_on = load_manifest(subject.run).trained_on if subject.run else ()
    if subject.skill_path and len(suites) > 1:
        suites = [_own_suite(subject.skill_path, suites)]
    source = subject.run.path if subject.run else None
    plans: list[EvalPlan] = []
    offered = cache(offered_in)
    for suite in suites:
        suite = replace(suite, trained_on=suite.trained_on.union(trained_on))
        chosen = _chosen_split(suite, split, subject.run)
        whole = SPLITS if chosen == "all" else (chosen,)
        if not any(suite.splits[name] for name in whole):
            raise InputError(f"{suite.root}: the {chosen} split has no items. Add some, or pass --skillopt-split.")
        notes = []
        if subject.note and not plans:
            notes.append(subject.note)
        if split and split != chosen:
            notes.append(f"the suite is too small to have a {split} split, so all of its items are scored")
        path = subject.skill_path or suite.skill_path
        output = source.parent.parent if source and not options.output else options.output_for(suite.skill_path.parent)
        plan = EvalPlan(
            "eval",
            suite,
            skill_for(suite, path),
            path,
            _gated_items(suite, whole),
            output,
            overrides,
            source_run=source,
            notes=tuple(notes),
            allow_exec=options.allow_exec,
            whole_splits=whole,
            trained=bool(source or suite.trained_on),
            rivals=rivals_of(suite, offered),
        )
        plans.append(plan)
    return plans


def _chosen_split(suite: Suite, asked_for: str | None, training_run: RunFolder | None) -> str:
    """The split to score, or "all"."""
    if suite.is_small:
        return "all"  # It has no splits to choose among.
    if asked_for:
        return asked_for
    if training_run:
        return "all" if load_manifest(training_run).small else "test"
    return "all" if suite.unsplit else "test"


def skill_for(suite: Suite, path: Path) -> Skill:
    """The skill at a path, as this suite runs it.

    A skill that is kept apart from its suite still needs the suite's references.
    """
    if path.resolve() == suite.skill_path.resolve():
        return suite.skill
    skill = read_skill(path)
    if suite.skill.kind is not SkillKind.SKILL:  # A draft of such a prompt may have any name.
        imported = with_files(skill, suite.skill_path).files
        skill = replace(skill, files={**imported, **(skill.files if skill.kind is suite.skill.kind else {})})
    run = run_holding(path)
    if not suite.settings.env.references:
        return replace(skill, files={})
    if run and path.parent == run.path:  # What lies beside it is the run's, not the skill's.
        is_best = path.name == BEST_SKILL
        files = best_skill(run, suite.skill.files).files if is_best else suite.skill.files
    elif (named_files(skill) or (run and removed_files(run))) and path.name in SKILL_FILES:
        files = skill.files
    else:
        files = {**suite.skill.files, **skill.files}
    # A copy may hold what is kept back from the suite's own skill, as an earlier release's best_skill/ may.
    files = {name: data for name, data in files.items() if suite.skill.left_out.get(name) != LIKE_A_TEST}
    return without_private(replace(skill, files=files), suite.skill_path)


def _gated_items(suite: Suite, whole: Sequence[str]) -> dict[str, tuple[Item, ...]]:
    splits = {name: suite.splits[name] for name in whole}
    for name in SPLITS:
        must_pass = tuple(item for item in suite.splits[name] if item.must_pass)
        if must_pass and name not in whole:
            splits[name] = must_pass
    return splits


def _own_suite(path: Path, suites: Sequence[Suite]) -> Suite:
    name = skill_name(read_document(path))
    matches = [suite for suite in suites if suite.skill_path.resolve() == path]
    if name and not matches:
        matches = [suite for suite in suites if name in (skill_name(suite.skill), suite.name)]
    if len(matches) != 1:
        listed = ", ".join(str(suite.root) for suite in matches or suites)
        raise InputError(f"{path}: cannot tell which suite it belongs to. Add one of these paths: {listed}.")
    return matches[0]
