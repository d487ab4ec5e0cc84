"""The evaluation job: score one skill, and say whether CI may pass."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from pytest_skillopt.agents.mocks.recording import recorded_mocks
from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.results import Score
from pytest_skillopt.core.threads import in_daemon_thread
from pytest_skillopt.core.types import Outcome, Status, Verdict, mean_scores
from pytest_skillopt.coverage import measure
from pytest_skillopt.evidence import compare
from pytest_skillopt.evidence.regression import Change, is_far_worse
from pytest_skillopt.evidence.tally import Tally
from pytest_skillopt.execution.evaluator import Cutoff
from pytest_skillopt.gate.against_baseline import AgainstBaseline, model_names
from pytest_skillopt.gate.comparison import comparison
from pytest_skillopt.gate.effort import weigh
from pytest_skillopt.gate.findings import Reasons, gate_findings
from pytest_skillopt.gate.plan import EvalPlan
from pytest_skillopt.jobs.draws import Draws, as_selected, draw, evaluator, every, require_scored, store_so_far, worst
from pytest_skillopt.jobs.kinship import copies_among, copy_caveats, kinship_of
from pytest_skillopt.jobs.looks import note_looks
from pytest_skillopt.jobs.own_settings import own_settings
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.report.page.rendering import compile_template
from pytest_skillopt.runs.of_evaluation import LOWER_SCORE, Gate, Repeats, SoFar, TokenLimit
from pytest_skillopt.suites.baseline import Baseline, item_hash, read_baseline, write_baseline


async def gate(run: Run) -> None:
    plan = run.plan
    assert isinstance(plan, EvalPlan)
    run.record.gate, run.record.repeats, run.record.comparison = None, None, []
    run.folder.write("skill.md", plan.skill.encode())
    against = None
    async with run.session.budget.clock():
        preparing = asyncio.ensure_future(_prepare_report(run))
        try:
            draws = await _first_pass(run, plan)
            await preparing
        finally:
            preparing.cancel()
        if plan.baseline:
            against = AgainstBaseline(run, plan, plan.baseline, draws)
            await against.decide()
        token_limit = await weigh(run, plan, draws, against)
        if plan.suite.settings.evaluation.compare:
            run.record.comparison = await comparison(run, plan, {key: one[0] for key, one in draws.items()})
    _conclude(run, plan, draws, against, token_limit)
    if plan.suite.settings.evaluation.measures_coverage:
        await _cover(run, plan, draws)


async def _prepare_report(run: Run) -> None:
    """The work that needs no answer is done while the models are waited for."""
    run.record.copies = await in_daemon_thread(lambda: copies_among(run.plan.suite, run.plan.items))
    await in_daemon_thread(lambda: compile_template("eval.html"))


async def _cover(run: Run, plan: EvalPlan, draws: Draws) -> None:
    known = [outcomes[0] for outcomes in draws.values()]
    minimum = plan.suite.settings.evaluation.coverage_fail_under
    earlier = plan.baseline.skill if plan.baseline else None
    async with run.session.budget.clock():
        await measure(run, known, minimum=minimum, earlier=earlier)


async def _first_pass(run: Run, plan: EvalPlan) -> Draws:
    repeats = plan.suite.settings.evaluation.repeats
    # Only a different baseline can show that a refusal is this skill's doing. Nothing unanswered is recorded.
    no_answer_fails = bool(plan.baseline) and not (plan.same_as_baseline or plan.record_to)
    scorer = evaluator(run, plan, no_answer_fails=no_answer_fails)
    cutoff = _cutoff(run, plan)
    arrived: list[Outcome] = []
    try:
        draws = await draw(
            run, scorer, plan.skill, plan.items, "evaluate", range(repeats), cutoff=cutoff, arrived=arrived.append
        )
    except BaseException:
        so_far = store_so_far(run, "eval", plan.items, arrived)
        run.record.so_far = SoFar(**dict(mean_scores(so_far)), planned=len(plan.items))
        raise
    outcomes = every(draws)
    run.folder.write_predictions("eval", map(worst, draws.values()))
    if mocks := recorded_mocks(map(worst, draws.values())):
        run.folder.write_json("recorded_mocks.json", {"mocks": mocks})
    scored = plan.scored_ids
    score = run.record.score = mean_scores(outcome for outcome in outcomes if outcome.item.id in scored)
    if repeats > 1:
        run.folder.write_predictions("repeats", outcomes)
        run.record.repeats = _repeats(draws, repeats)
    try:
        require_scored(outcomes)
    except Stopped:
        run.findings.update(gate_findings(draws, Reasons("not judged: the run stopped" if plan.is_gated else "")))
        raise
    if not score.items:
        reason = next((result.evidence for outcome in outcomes for result in outcome.results), "it has no checks")
        raise Stopped(StopReason.BAD_INPUT, f"every check was skipped, so nothing was tested. The first: {reason}")
    if len(draws) < len(plan.items):
        run.caveats.append(f"--maxfail ended the run after {len(draws)} of {len(plan.items)} items.")
    return draws


def _cutoff(run: Run, plan: EvalPlan) -> Cutoff | None:
    """-x saves calls only where the first failure settles the result."""

    def failures(outcome: Outcome) -> int:
        return sum(result.status is Status.FAILED for result in as_selected(run, outcome).results)

    most, settings = run.session.options.max_failures, plan.suite.settings.evaluation
    needs_every_item = plan.is_gated or settings.compare or settings.repeats > 1 or settings.measures_coverage
    return Cutoff(failures, most) if most and not needs_every_item else None


def _repeats(draws: Draws, repeats: int) -> Repeats:
    tallies = {key: Tally.of(outcomes) for key, outcomes in draws.items()}
    passes = {key: tally.passed for key, tally in tallies.items() if tally.runs == repeats}
    return Repeats(
        k=repeats,
        items=len(passes),
        pass_at_k=sum(passed > 0 for passed in passes.values()),
        pass_all_k=sum(passed == repeats for passed in passes.values()),
        flaky={key: passed for key, passed in passes.items() if 0 < passed < repeats},
    )


def _conclude(
    run: Run, plan: EvalPlan, draws: Draws, against: AgainstBaseline | None, token_limit: TokenLimit | None
) -> None:
    """Decide whether CI may pass and, if it may, record the baseline that was asked for."""
    minimum = plan.suite.settings.evaluation.min_score
    assert run.record.score
    shortfall = _shortfall(run.record.score, minimum)
    findings = gate_findings(draws, Reasons(_excuse(plan), shortfall, against))
    accept = run.session.options.gate.accept
    weakened = {key: how for key, how in plan.weakened.items() if key not in accept}
    refusal = "" if LOWER_SCORE in accept else _far_lower(plan, draws)
    too_dear = token_limit and token_limit.state == "exceeded"
    passed = not (weakened or refusal or too_dear) and all(found.outcome != "failed" for found in findings.values())
    recorded = None
    if passed and plan.record_to:
        write_baseline(plan.record_to, _as_baseline(plan, draws))
        recorded = str(plan.record_to)
    run.findings.update(findings)
    must_pass = [key for key, outcomes in draws.items() if outcomes[0].item.must_pass]
    run.record.gate = Gate(
        passed=passed,
        plain=not plan.is_gated,
        regressions=against.regressions if against else [],
        must_pass_failed=[key for key in must_pass if not worst(draws[key]).hard],
        min_score=minimum,
        under_min_score=bool(shortfall),
        recorded=recorded,
        baseline=None,
        weakened=weakened,
        accepted=[key for key in plan.weakened if key in accept],
        not_recorded=refusal or None,
        token_limit=token_limit,
    )
    if against:
        against.fill_in(run.record.gate)
        _note_verdict(run, plan, against)


def _far_lower(plan: EvalPlan, draws: Draws) -> str:
    """How recording would lower the bar by far, or "" if it would not."""
    if not (plan.record_to and plan.record_to.is_file()):
        return ""
    try:
        earlier = read_baseline(plan.record_to)
    except InputError:
        return ""  # Recording is how a damaged baseline is mended.
    if earlier.models.get("target", "").startswith("scripted"):
        return ""
    same = [item.id for item in plan.items if earlier.hashes.get(item.id) == item_hash(item)]
    pairs = [(earlier.tallies[key], Tally.of(draws[key])) for key in same if key in earlier.tallies]
    rates = [(then.rate.share, now.rate.share) for then, now in pairs if now.runs]
    before, after = sum(then for then, _ in rates), sum(now for _, now in rates)
    if not is_far_worse(before, before - after):
        return ""
    return f"{after:.0f} of {len(rates)} items pass, where the recorded baseline has {before:.0f}"


def _shortfall(score: Score, minimum: float | None) -> str:
    """How the score falls under the minimum, or "" if it does not."""
    if minimum is None or score.passed / score.items >= minimum:
        return ""
    return f"{score.passed} of {score.items} pass, under the minimum score of {minimum}"


def _excuse(plan: EvalPlan) -> str:
    """Why a failed check need not fail the run, apart from what a baseline says of it."""
    if plan.record_to:
        return "recorded as a known failure"
    if plan.suite.settings.evaluation.min_score is not None:
        return "the score is high enough"
    return ""


def _as_baseline(plan: EvalPlan, draws: Draws) -> Baseline:
    hashes = {item.id: item_hash(item) for item in plan.items}
    tallies = {key: Tally.of(outcomes) for key, outcomes in draws.items()}
    settings = own_settings(plan.suite.settings, plan.overrides)
    baseline = Baseline("", plan.skill, plan.whole_splits, hashes, tallies, model_names(plan), rivals=plan.rivals)
    return replace(baseline, settings=settings, trained=plan.trained, trained_on=tuple(plan.suite.trained_on))


def _note_verdict(run: Run, plan: EvalPlan, against: AgainstBaseline) -> None:
    """Record the verdict. Only the gate's rule says `worse`, and only items that no training saw can say `improved`."""
    seen_splits = () if plan.suite.unsplit and not plan.trained else ("train", "val")
    items = [item for split in plan.whole_splits if split not in seen_splits for item in plan.splits[split]]
    items = [item for item in items if item.id not in plan.suite.trained_on]
    verdict = Verdict.NO_HELD_OUT
    is_held_out = plan.suite.unsplit or plan.whole_splits == ("test",)
    if items and is_held_out and not plan.suite.leak:
        first = {item.id: against.first[item.id] for item in items if item.id in against.first}
        pairs = {key: [(before.answer, after.answer)] for key, (before, after) in first.items()}
        kinship = kinship_of(run, seen_splits)
        held_out = run.record.held_out = compare(pairs, same_skill=against.unchanged, kinship=kinship)
        verdict = held_out.verdict if held_out else verdict
        if not against.unchanged:
            run.caveats += copy_caveats(kinship, pairs)
    has_a_fix = Change.FIXED in against.changes.values()
    if verdict is Verdict.WORSE or (verdict is Verdict.IMPROVED and not has_a_fix):
        verdict = Verdict.INCONCLUSIVE
    run.record.verdict = Verdict.WORSE if against.regressions else verdict
    if run.record.verdict is Verdict.IMPROVED:
        note_looks(run, plan.skill, items)
