"""The gate's account of tokens and turns, and its limit on a rise in tokens."""

from __future__ import annotations

from pytest_skillopt.evidence.effort import Effort, effort, rises_beyond
from pytest_skillopt.evidence.tally import Tally
from pytest_skillopt.gate.against_baseline import AgainstBaseline
from pytest_skillopt.gate.plan import EvalPlan
from pytest_skillopt.gate.reruns import on_its_own_settings
from pytest_skillopt.jobs.draws import Draws, evaluator
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.of_evaluation import TokenLimit
from pytest_skillopt.suites.rivals import is_trigger_test

#: The most items that are run only to report a change, for a baseline that stored results but no tokens.
SAMPLE = 10


async def weigh(run: Run, plan: EvalPlan, draws: Draws, against: AgainstBaseline | None) -> TokenLimit | None:
    """Fill in the record's `effort`, and judge it if a limit is set."""
    before = {key: pair[0] for key, pair in against.first.items()} if against else {}
    # A trigger test is no task, and its tokens are mostly other skills' descriptions.
    after = {key: Tally.of(outcomes) for key, outcomes in draws.items() if not is_trigger_test(outcomes[0].item)}
    if not after:
        return None
    before = {key: tally for key, tally in before.items() if key in after}
    if plan.baseline and not plan.same_as_baseline:
        lacking = [key for key in before if key in plan.baseline.tallies and not before[key].has_effort]
        before |= await _measured(run, plan, [key for key in lacking if after[key].has_effort])
    found = run.record.effort = effort((before.get(key), tally) for key, tally in after.items())
    percent = plan.suite.settings.evaluation.max_token_increase
    if percent is None:
        return None
    if plan.same_as_baseline:
        return TokenLimit(percent=percent, state="within")
    if not against or found.token_increase is None:
        why = "the target reports no tokens" if against else "there is no baseline"
        if not plan.record_to:
            run.caveats.append(f"The limit on a rise in tokens was not applied, since {why}.")
        return TokenLimit(percent=percent, state="unmeasured")
    if found.token_increase <= percent:
        return TokenLimit(percent=percent, state="within")

    async def again(number: int) -> Effort:
        return effort(await against.reruns.every_item(number, list(before)))

    return TokenLimit(percent=percent, state="exceeded" if await rises_beyond(percent, again) else "unconfirmed")


async def _measured(run: Run, plan: EvalPlan, keys: list[str]) -> dict[str, Tally]:
    assert plan.baseline
    if not keys:
        return {}
    if plan.suite.settings.evaluation.max_token_increase is None and len(keys) > SAMPLE:
        run.caveats.append(
            f"The baseline holds no tokens or turns, so they are compared on {SAMPLE} of its items. Record it again."
        )
        keys = [keys[number * len(keys) // SAMPLE] for number in range(SAMPLE)]
    wanted = set(keys)
    items = [item for item in plan.items if item.id in wanted]
    with on_its_own_settings(plan):
        scores = await evaluator(run, plan.for_baseline())(plan.baseline.skill, items, "baseline", tolerant=True)
    return {key: Tally.of([outcome]) for key, outcome in scores.items()}
