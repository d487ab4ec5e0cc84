"""An evaluation's results in words, for the terminal and the reports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import count, from_here, one_line
from pytest_skillopt.evidence.effort import Spent
from pytest_skillopt.report import coverage, wording
from pytest_skillopt.report.markup import aligned, bullets, plain, table
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.of_evaluation import LOWER_SCORE, BaselineFacts, Gate, ItemChange, NamedCheck, NoSkill

NAMES_SHOWN, ROWS_SHOWN, REGRESSIONS_SHOWN = 12, 50, 5
#: A rise in tokens, in percent, that the headline of a green gate mentions.
LARGE_RISE = 25
CHANGES = ("regressed", "weaker", "drifted", "flaky", "fixed")


def summary_lines(record: RunRecord) -> list[str]:
    """The headline, then details."""
    if not _was_scored(record):
        return _so_far(record)
    lines = [coverage.failure(record), _headline(record), *details(record)]
    for kind in CHANGES:
        if changes := _changes(record, kind):
            lines.append(_listed(kind, [f"{c.id}{_check(c)} ({c.before}, now {c.after})" for c in changes]))
        if kind == "weaker":
            lines += [f"  {line}" for line in regression_lines(record)]
    lines += effort_lines(record)
    header, rows = comparison_table(record)
    lines += [*_named_items(record), *(aligned([header, *rows]) if rows else ()), *_unneeded(record)]
    return list(filter(None, lines))


def markdown_results(record: RunRecord) -> list[str]:
    if not _was_scored(record) and not _so_far(record):
        return ["No result was stored before the run ended."]
    items = [
        (prediction["id"], wording.item_state(prediction), wording.unmet(prediction))
        for prediction in record.folder.predictions_so_far("eval")
    ]
    bare = _no_skill(record)
    unneeded = [(check.id, check.check) for check in bare.checks_passed] if bare else []
    return [
        *markdown_summary(record, None),
        table(["Item", "Result", "Unmet"], items),
        table(["Item", "Check that passes with no skill"], unneeded) if unneeded else "",
    ]


def markdown_summary(record: RunRecord, most: int | None = ROWS_SHOWN) -> list[str]:
    """What a reviewer needs, in blocks."""
    if not _was_scored(record):
        return [f"**{plain(line)}**" for line in _so_far(record)]
    changes = [
        [
            change.id + _check(change),
            change.change,
            change.before,
            change.after,
            change.prompt,
            "; ".join(change.failed),
        ]
        for kind in CHANGES
        for change in _changes(record, kind)
    ]
    columns = ["Item", "Change", "Passes with the baseline", "Passes now"]
    columns += ["Prompt", "Failed check"] if record.gate and record.gate.regressions else []
    header, rows = comparison_table(record)
    blocks = [
        f"**{plain(_headline(record))}**",
        bullets([*details(record), *effort_lines(record), *_named_items(record, most), *_unneeded(record)]),
        table(columns, (row[: len(columns)] for row in changes[:most])) if changes else "",
        f"{len(changes) - most} more are in report.md." if most and len(changes) > most else "",
        table(header, rows) if rows else "",
        *coverage.markdown_blocks(record, most),
    ]
    return list(filter(None, blocks))


def _was_scored(record: RunRecord) -> bool:
    return bool(record.score and record.score.items)


def _so_far(record: RunRecord) -> list[str]:
    score = record.so_far
    if not score or not score.items:
        return []
    return [f"scored so far: {score.items:,} of {count(score.planned, 'item')}, and {wording.passed(score)} pass"]


def _headline(record: RunRecord) -> str:
    score, gate = record.score, record.gate
    assert score
    passing = (
        f"{wording.passed(score)} {'rollouts' if record.repeats else 'items'} pass, soft {wording.soft(score.credit)}"
    )
    passing += wording.skipped_checks(record)
    if not gate or gate.plain:
        return passing
    if not gate.passed:
        return f"the gate fails: {_faults(gate)}; {passing}"
    if not score.passed:
        return f"nothing passes: {passing}; the gate holds, but it guards next to nothing"
    if rise := _large_rise(record):
        passing += f", but with {rise}"
    return f"the gate holds: {passing}" if gate.baseline or gate.min_score is not None else passing


def _large_rise(record: RunRecord) -> str:
    rise = record.effort and record.effort.token_increase
    return f"{rise:.0f}% more tokens" if rise and rise >= LARGE_RISE else ""


def _faults(gate: Gate) -> str:
    faults = [
        f"a regression in {count(len(gate.regressions), 'item')}" if gate.regressions else "",
        f"{count(len(gate.must_pass_failed), 'must_pass item')} failed" if gate.must_pass_failed else "",
        f"the score is under the minimum of {gate.min_score:g}" if gate.under_min_score else "",
        f"{count(len(gate.weakened), 'must_pass item')} weakened" if gate.weakened else "",
        "the model has changed, and the baseline's own skill no longer passes" if gate.model_changed else "",
        "nothing was recorded, since the score is far lower" if gate.not_recorded else "",
        "tokens rose beyond the limit" if gate.too_many_tokens else "",
    ]
    return ", ".join(filter(None, faults))


def in_brief(record: RunRecord) -> str:
    """A finished evaluation in a few words."""
    gate, score = record.gate, record.score
    assert gate and score
    if not gate.passed:
        return _faults(gate) or "some checks fail"
    if record.exit_code:
        return "too little of the skill is tested"
    state = "holds" if gate.baseline or gate.min_score is not None else "no baseline"
    since: dict[str, Sequence[object]] = {
        "removed": gate.removed,
        "edited": gate.edited,
        "drifted": gate.drifted,
        "fixed": _changes(record, "fixed"),
    }
    words = ["recorded" if gate.recorded else state, "" if score.passed else "nothing passes", _large_rise(record)]
    words += [f"{count(len(items), 'item')} {how}" for how, items in since.items() if items]
    words += [f"{count(record.checks.skipped, 'check')} skipped"] if record.checks.skipped else []
    return ", ".join(filter(None, words))


def regression_lines(record: RunRecord) -> list[str]:
    """The first few, each with its prompt and what it now fails."""
    broken = [change for kind in ("regressed", "weaker") for change in _changes(record, kind) if change.failed]
    return [
        f'{change.id}: "{one_line(change.prompt, 80)}" {_what_it_lost(change)}' for change in broken[:REGRESSIONS_SHOWN]
    ]


def _what_it_lost(change: ItemChange) -> str:
    failed = one_line("; ".join(change.failed), 120)
    return f"now gets {failed}" if failed.startswith(wording.NO_ANSWER) else f"no longer meets the check: {failed}"


def effort_lines(record: RunRecord) -> list[str]:
    lines, limit = wording.effort_lines(record.effort), record.gate and record.gate.token_limit
    if limit and limit.state in ("exceeded", "unconfirmed"):
        found = "confirmed" if limit.state == "exceeded" else "did not confirm"
        lines.append(f"running every item again {found} a rise in tokens beyond the limit of {limit.percent:g}%")
    return lines


def details(record: RunRecord) -> list[str]:
    gate, repeats = record.gate, record.repeats
    lines = [*_baseline_lines(gate.baseline, record.score)] if gate and gate.baseline else []
    if gate and gate.p_value is not None:
        lines.append(f"changed items were run again on both skills: p = {gate.p_value:.2g} for an overall drop")
    if gate and gate.min_score is not None and not gate.under_min_score:
        lines.append(f"the score meets the minimum of {gate.min_score:g}")
    if repeats:
        lines.append(
            f"pass@{repeats.k} {repeats.pass_at_k} of {repeats.items} (at least once), "
            f"pass^{repeats.k} {repeats.pass_all_k} of {repeats.items} (every time)"
        )
    if gate and gate.recorded:
        lines.append(f"recorded the baseline in {from_here(gate.recorded)}; commit it")
    if gate and gate.not_recorded:
        lines.append(f"{gate.not_recorded}; to record that all the same, add --skillopt-accept={LOWER_SCORE}")
    if gate and gate.weakened:
        flags = join_words([f"--skillopt-accept={key}" for key in gate.weakened])
        lines.append(f"restore the weakened must_pass items, or accept the change with {flags}")
    if gate and gate.plain and not gate.passed:
        lines.append("there is no baseline, so any failed check is red; --skillopt-record accepts today's failures")
    return lines


def _baseline_lines(baseline: BaselineFacts, now: Score | None) -> Iterator[str]:
    same = ", with the same skill" if baseline.same_skill else ""
    where = "for the skill in" if baseline.other_models else "in"
    again = ", scored again on today's models" if baseline.other_models else ""
    passed = wording.passed(baseline.score, now.items if now and baseline.score.items else 0)
    yield f"baseline: {passed} {where} {from_here(baseline.source)}{same}{again}"
    for key, value in baseline.changed_settings.items():
        before, after = (one_line(str(value[side]), 80) or "not set" for side in ("before", "after"))
        yield f"{key} was {before} and is now {after}; each side ran on its own"


def _changes(record: RunRecord, kind: str) -> list[ItemChange]:
    return [change for change in record.gate.changes if change.change == kind] if record.gate else []


def _named_items(record: RunRecord, most: int | None = NAMES_SHOWN) -> list[str]:
    return [_listed(label, names, most) for label, names in named_groups(record).items()]


def named_groups(record: RunRecord) -> dict[str, list[str]]:
    """Items that deserve a word although the skill may not have changed them, by that word."""
    gate, repeats, groups = record.gate, record.repeats, {}
    if gate:
        groups["must_pass failed"] = gate.must_pass_failed
        groups["must_pass weakened"] = [f"{key} ({how})" for key, how in gate.weakened.items()]
        groups["must_pass weakened, and accepted"] = gate.accepted
        since = {"added": gate.added, "edited": gate.edited, "removed": gate.removed}
        groups |= {f"{kind} since the baseline": ids for kind, ids in since.items()}
    if repeats and not (gate and gate.baseline):
        groups["flaky"] = [f"{key} ({passed} of {repeats.k})" for key, passed in repeats.flaky.items()]
    return {label: names for label, names in groups.items() if names}


def _listed(label: str, names: Sequence[str], most: int | None = NAMES_SHOWN) -> str:
    return f"{label}: {wording.some([one_line(name, 200) for name in names], most)}"


def _check(change: ItemChange | NamedCheck) -> str:
    return f" [{one_line(change.check, 60)}]" if change.check else ""


def comparison_table(record: RunRecord) -> tuple[list[str], list[list[str]]]:
    header, rows = ["Model", "With the skill", "Soft", "Each task"], []
    for row in record.comparison:
        rows.append([row.model, wording.passed(row.score), wording.soft(row.score.credit), _price(row.spent)])
        if bare := row.no_skill:
            gain = f"{wording.points(bare.delta.hard)} points ({wording.interval(bare.delta)})" if bare.delta else ""
            rows[-1] += [wording.passed(bare.score), _price(bare.spent), gain]
    return [*header, *(["With no skill", "Each task", "The skill adds"] if _no_skill(record) else [])], rows


def _price(spent: Spent | None) -> str:
    if not spent:
        return ""
    # A small model's task costs far under a hundredth of a cent.
    cost = f"${spent.cost:.6f}" if spent.cost and spent.cost < 0.001 else wording.dollars(spent.cost)
    return f"{cost}, {spent.tokens:,.0f} tokens" if spent.tokens else cost


def _no_skill(record: RunRecord) -> NoSkill | None:
    return record.comparison[0].no_skill if record.comparison else None


def idle_checks(record: RunRecord) -> tuple[str, list[str]] | None:
    """How many checks pass with no skill, in words, and their names. None if that was not measured."""
    if not (bare := _no_skill(record)):
        return None
    names = [check.id + _check(check) for check in bare.checks_passed]
    return f"{len(names)} of {bare.checks} checks pass with no skill", names


def _unneeded(record: RunRecord) -> list[str]:
    if not (idle := idle_checks(record)):
        return []
    label, names = idle
    return [_listed(label, names, 3) if names else label]
