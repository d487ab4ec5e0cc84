"""A pruning run in words."""

from __future__ import annotations

from pathlib import Path

from pytest_skillopt.core.paths import join_words, relative
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import Verdict
from pytest_skillopt.evidence import Comparison
from pytest_skillopt.report import wording
from pytest_skillopt.report.coverage import place
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.next_step import grow_uncovered
from pytest_skillopt.runs.of_training import Cut, EditText, Pruning

CHANGES_SHOWN = 12


def conclusion(record: RunRecord) -> tuple[str, str]:
    """Of any training run: its outcome in a few words, and the evidence."""
    if record.prune:
        return _title(record.prune, record.verdict), _evidence(record.prune, record.held_out)
    return record.verdict, wording.verdict_sentence(record)


def _title(prune: Pruning, verdict: Verdict) -> str:
    if not prune.is_shorter:
        return "not pruned"
    if verdict in ("improved", "worse"):
        return f"shorter and {verdict}"
    return "shorter and no worse" if prune.no_worse else "shorter, but a loss is not ruled out"


def _evidence(prune: Pruning, held_out: Comparison | None) -> str:
    if not prune.is_shorter:
        return "no part was dropped or condensed"
    if not held_out:
        return "no held-out comparison was made"
    before, after = wording.passed(held_out.baseline), wording.passed(held_out.best)
    sentence = f"held-out items passed went from {before} to {after}, {wording.interval(held_out.delta)} points"
    loss = f"a loss of over {100 * prune.margin:g} points (train.prune_margin)"
    if prune.no_worse:
        return f"{sentence}, which rules out {loss}"
    if prune.items_to_settle:
        return f"{sentence}. About {prune.items_to_settle:,} held-out {wording.units(held_out)} would rule out {loss}"
    return sentence


def details(record: RunRecord, most: int | None = CHANGES_SHOWN, start: Path = Path()) -> list[str]:
    prune = record.prune
    assert prune
    before, after = prune.before, prune.after
    costs = [wording.dollars(size.cost_per_1000_requests) for size in (before, after)]
    cost = "cost unknown" if before.cost_per_1000_requests is None else " to ".join(costs)
    lines = [
        f"the skill went from about {before.tokens:,} to {after.tokens:,} tokens "
        f"({after.tokens / before.tokens - 1:+.0%}); sending it with 1,000 requests: {cost}"
    ]
    changes = [f"dropped, {part.state}: {_name(part)}" for part in prune.dropped]
    changes += [f"condensed: {_name(edit)}" for edit in prune.condensed]
    changes += [f"left as it was: {_name(one)}, since {one.reason}" for one in prune.refused]
    lines += changes[:most]
    if most and len(changes) > most:
        lines.append(f"and {len(changes) - most} more in the report")
    if prune.untested_kept:
        grow = [*grow_uncovered(record.manifest, relative(record.suite_path, start)), "--split=train"]
        lines.append(
            f"{count(prune.untested_kept, 'untested part')} kept word for word: test them with "
            f"{join_words(grow)}, or drop them with --skillopt-set train.prune_untested=true"
        )
    return lines


def _name(change: Cut | EditText) -> str:
    if isinstance(change, Cut):
        return f"{change.title} ({place(change)})"
    return f'"{one_line(change.target or change.content, 60)}"'
