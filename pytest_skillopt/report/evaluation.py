"""An evaluation's results in words, for the terminal and the reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.core.text import count, from_here, one_line
from pytest_skillopt.report import coverage, wording
from pytest_skillopt.report.markup import bullets, plain, table
from pytest_skillopt.runs.folder import SO_FAR, RunFolder

NAMES_SHOWN, ROWS_SHOWN = 12, 50
CHANGES = ("regressed", "weaker", "drifted", "flaky", "fixed")
_Result = Mapping[str, Any]
_Table = tuple[list[str], list[list[str]]]


def summary_lines(result: _Result) -> list[str]:
    """The headline, then details."""
    if not _was_scored(result):
        return _so_far(result)
    lines = [_headline(result), *details(result), *_named_changes(result), *_named_items(result)]
    if failure := coverage.failure(result):
        lines.insert(0, failure)
    return [*lines, *_aligned(comparison_table(result)), *_unneeded(result)]


def markdown_results(run: RunFolder, result: _Result) -> list[str]:
    if not _was_scored(result) and not _so_far(result):
        return ["No result was stored before the run ended."]
    items = [
        (prediction["id"], wording.item_state(prediction), wording.unmet(prediction))
        for prediction in run.predictions("eval") or run.predictions("eval" + SO_FAR)
    ]
    unneeded = [(check["id"], check["check"]) for check in _no_skill(result).get("checks_passed", ())]
    return [
        *markdown_summary(result, None),
        table(["Item", "Result", "Unmet"], items),
        table(["Item", "Check that passes with no skill"], unneeded) if unneeded else "",
    ]


def markdown_summary(result: _Result, most: int | None = ROWS_SHOWN) -> list[str]:
    """What a reviewer needs, in blocks."""
    if not _was_scored(result):
        return [f"**{plain(line)}**" for line in _so_far(result)]
    changes = [
        [change["id"] + _check(change), change["change"], _rate(change["before"]), _rate(change["after"])]
        for kind in CHANGES
        for change in _changes(result, kind)
    ]
    header, rows = comparison_table(result)
    blocks = [
        f"**{plain(_headline(result))}**",
        bullets([*details(result), *_named_items(result, most), *_unneeded(result)]),
        table(["Item", "Change", "Passes with the baseline", "Passes now"], changes[:most]) if changes else "",
        f"{len(changes) - most} more are in report.md." if most and len(changes) > most else "",
        table(header, rows) if rows else "",
        *coverage.markdown_blocks(result, most),
    ]
    return list(filter(None, blocks))


def _was_scored(result: _Result) -> bool:
    return bool(result.get("score") and result["score"]["items"])


def _so_far(result: _Result) -> list[str]:
    score = result.get("so_far")
    if not score or not score["items"]:
        return []
    return [f"scored so far: {score['items']:,} of {count(score['planned'], 'item')}, and {wording.passed(score)} pass"]


def _headline(result: _Result) -> str:
    score, gate = result["score"], result.get("gate")
    passing = (
        f"{wording.passed(score)} {'rollouts' if result.get('repeats') else 'items'} pass, soft {score['soft']:.2f}"
    )
    passing += wording.skipped_checks(result)
    if not gate or gate["plain"]:
        return passing
    faults = [
        f"a regression in {count(len(gate['regressions']), 'item')}" if gate["regressions"] else "",
        f"{count(len(gate['must_pass_failed']), 'must_pass item')} failed" if gate["must_pass_failed"] else "",
        f"the score is under the minimum of {gate['min_score']:g}" if gate["under_min_score"] else "",
    ]
    if not gate["passed"]:
        return f"the gate fails: {', '.join(filter(None, faults))}; {passing}"
    if not score["passed"]:
        return f"nothing passes: {passing}; the gate holds, but it guards next to nothing"
    return f"the gate holds: {passing}" if gate["baseline"] or gate["min_score"] is not None else passing


def details(result: _Result) -> list[str]:
    gate, lines = result.get("gate") or {}, []
    if baseline := gate.get("baseline"):
        same = ", with the same skill" if baseline["same_skill"] else ""
        where = "for the skill in" if baseline["other_models"] else "in"
        again = ", scored again on today's models" if baseline["other_models"] else ""
        lines.append(
            f"baseline: {wording.passed(baseline['score'])} {where} {from_here(baseline['source'])}{same}{again}"
        )
        for key, value in baseline.get("changed_settings", {}).items():
            before, after = (one_line(str(value[side]), 80) or "not set" for side in ("before", "after"))
            lines.append(f"{key} was {before} and is now {after}; each side ran on its own")
    if gate.get("p_value") is not None:
        lines.append(f"changed items were run again on both skills: p = {gate['p_value']:.2g} for an overall drop")
    if gate.get("min_score") is not None and not gate["under_min_score"]:
        lines.append(f"the score meets the minimum of {gate['min_score']:g}")
    if repeats := result.get("repeats"):
        k, items = repeats["k"], repeats["items"]
        lines.append(
            f"pass@{k} {repeats['pass_at_k']} of {items} (at least once), "
            f"pass^{k} {repeats['pass_all_k']} of {items} (every time)"
        )
    if gate.get("recorded"):
        lines.append(f"recorded the baseline in {from_here(gate['recorded'])}; commit it")
    if gate.get("plain") and not gate["passed"]:
        lines.append("there is no baseline, so any failed check is red; --skillopt-record accepts today's failures")
    return lines


def _changes(result: _Result, kind: str) -> list[_Result]:
    return [change for change in (result.get("gate") or {}).get("changes", ()) if change["change"] == kind]


def _named_changes(result: _Result) -> list[str]:
    return [
        _listed(kind, [f"{c['id']}{_check(c)} ({_rate(c['before'])}, now {_rate(c['after'])})" for c in changes])
        for kind in CHANGES
        if (changes := _changes(result, kind))
    ]


def _named_items(result: _Result, most: int | None = NAMES_SHOWN) -> list[str]:
    return [_listed(label, names, most) for label, names in named_groups(result).items()]


def named_groups(result: _Result) -> dict[str, list[str]]:
    """Items that deserve a word although the skill may not have changed them, by that word."""
    gate, repeats = result.get("gate") or {}, result.get("repeats")
    groups = {
        "must_pass failed": gate.get("must_pass_failed"),
        **{f"{kind} since the baseline": gate.get(kind) for kind in ("added", "edited", "removed")},
    }
    if repeats and not gate.get("baseline"):
        groups["flaky"] = [f"{key} ({passed} of {repeats['k']})" for key, passed in repeats["flaky"].items()]
    return {label: names for label, names in groups.items() if names}


def _listed(label: str, names: Sequence[str], most: int | None = NAMES_SHOWN) -> str:
    more = f" and {len(names) - most} more" if most and len(names) > most else ""
    return f"{label}: {', '.join(one_line(name, 200) for name in names[:most])}{more}"


def _check(change: _Result) -> str:
    return f" [{one_line(change['check'], 60)}]" if change["check"] else ""


def rates_sentence(change: _Result) -> str:
    what = f"The check {change['check']}" if change["check"] else "It"
    return f"{what} passed {_rate(change['before'])} tries with the baseline, and {_rate(change['after'])} now."


def _rate(rate: _Result) -> str:
    return f"{rate['passed']} of {rate['runs']}"


def comparison_table(result: _Result) -> _Table:
    header, rows = ["Model", "With the skill", "Soft"], []
    for row in result.get("comparison", ()):
        rows.append([row["model"], wording.passed(row["score"]), f"{row['score']['soft'] or 0:.2f}"])
        if bare := row["no_skill"]:
            rows[-1] += [wording.passed(bare["score"]), _gain(bare["delta"]) if bare["delta"] else ""]
    return [*header, *(["With no skill", "The skill adds"] if _no_skill(result) else [])], rows


def _gain(delta: _Result) -> str:
    low, high = map(wording.points, delta["ci95"])
    return f"{wording.points(delta['hard'])} points (95% interval {low} to {high})"


def _no_skill(result: _Result) -> _Result:
    return (result.get("comparison") or [{}])[0].get("no_skill") or {}


def idle_checks(result: _Result) -> tuple[str, list[str]] | None:
    """How many checks pass with no skill, in words, and their names. None if that was not measured."""
    if not (bare := _no_skill(result)):
        return None
    names = [check["id"] + _check(check) for check in bare["checks_passed"]]
    return f"{len(names)} of {bare['checks']} checks pass with no skill", names


def _unneeded(result: _Result) -> list[str]:
    if not (idle := idle_checks(result)):
        return []
    label, names = idle
    return [_listed(label, names, 3) if names else label]


def _aligned(comparison: _Table) -> list[str]:
    header, rows = comparison
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)] if rows else []
