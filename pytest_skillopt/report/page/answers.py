"""The page's list of items, each with its answers before and after."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pytest_skillopt.core.text import clip
from pytest_skillopt.report.small_suite import by_id, passes, scored, worst
from pytest_skillopt.runs.folder import Prediction, RunFolder
from pytest_skillopt.runs.of_training import Step

MOST_ITEMS = 3000
#: Texts share this many characters, within these bounds for each.
PAGE_CHARS, SHORTEST, LONGEST = 6_000_000, 600, 20_000
BROKEN = ("regressed", "broke", "weaker")
#: Of items that only an earlier skill was run on.
EARLIER = {"failed": "failed earlier", "passed": "passed earlier"}
#: What a reader needs most comes first, and is the last to be left out.
CHANGES = (*BROKEN, "drifted", "flaky", "errored", "failing", "fixed", "passing", *EARLIER.values(), "skipped")
FIRST, BEST = "First skill", "Best skill"


@dataclass(frozen=True)
class Answer:
    #: Which skill gave it.
    skill: str
    prediction: Prediction
    note: str = ""


@dataclass
class Row:
    split: str
    before: Answer | None
    after: Answer
    change: str
    #: What was not measured.
    note: str = ""
    anchor: str = ""

    @property
    def id(self) -> str:
        return str(self.after.prediction["id"])

    @property
    def still_fails(self) -> bool:
        return self.after.prediction["status"] == "failed" and self.change not in EARLIER.values()


def paired(split: str, before: Sequence[Prediction], after: Sequence[Prediction], skills: tuple[str, str]) -> list[Row]:
    """`skills` name the two sides. An item that was edited between the two has no earlier answer."""
    earlier = {prediction["item_hash"]: prediction for prediction in before}
    rows = []
    for now in after:
        was = earlier.get(now["item_hash"])
        rows.append(Row(split, Answer(skills[0], was) if was else None, Answer(skills[1], now), change_of(was, now)))
    return rows


def change_of(before: Prediction | None, after: Prediction) -> str:
    was = before["status"] if before else None
    if "errored" in (was, after["status"]):
        return "errored"
    if after["status"] == "passed":
        return "fixed" if was == "failed" else "passing"
    if after["status"] == "failed":
        return "broke" if was == "passed" else "failing"
    return "skipped"


def by_split(rows: Sequence[Row]) -> str:
    """Such as `2 held-out, 1 train`."""
    numbers = Counter(row.split for row in rows)
    return ", ".join(f"{number:,}\N{NO-BREAK SPACE}{split}" for split, number in numbers.items())


class Answers:
    def __init__(self, rows: Sequence[Row], linked: Collection[str] = ()) -> None:
        """Items whose ids are `linked` from elsewhere on the page are kept before all but broken ones."""
        self.splits = list(dict.fromkeys(row.split for row in rows))
        self._all = sorted(rows, key=lambda row: (self.splits.index(row.split), CHANGES.index(row.change)))
        needed = sorted(
            self._all, key=lambda row: (row.change not in BROKEN, row.id not in linked, CHANGES.index(row.change))
        )
        kept = {id(row) for row in needed[:MOST_ITEMS]}
        self.rows = [row for row in self._all if id(row) in kept]
        for number, row in enumerate(self.rows, 1):
            row.anchor = f"item-{number}"
        self.left_out = len(rows) - len(self.rows)
        self.changes = [change for change in CHANGES if any(row.change == change for row in self.rows)]
        self.anchors = {row.id: row.anchor for row in self.rows}
        self.still_failing = [row for row in self._all if row.still_fails]
        self._limit = min(max(PAGE_CHARS // (3 * len(self.rows) + 1), SHORTEST), LONGEST)

    def having(self, *changes: str) -> list[Row]:
        """Those that the page leaves out too, which have no anchor."""
        return [row for row in self._all if row.change in changes]

    @property
    def broken(self) -> list[Row]:
        return self.having(*BROKEN)

    @property
    def compared(self) -> list[Row]:
        return [row for row in self._all if row.before and row.change not in ("errored", "skipped")]

    def clipped(self, text: str) -> str:
        return clip(text, self._limit)

    def trajectory(self, prediction: Prediction) -> str:
        return self.clipped("\n".join(json.dumps(step, ensure_ascii=False) for step in prediction["trajectory"]))


def training_rows(run: RunFolder, steps: Sequence[Step], *, changed: bool) -> list[Row]:
    """If the skill has not `changed`, the first one is the best, and an item has one answer."""

    def rows(split: str, name: str, between: Mapping[str, Sequence[Prediction]] | None = None) -> list[Row]:
        first, best = run.predictions_so_far(f"{name}_initial"), run.predictions_so_far(f"{name}_best")
        if not changed:
            return paired(split, (), best or first, (FIRST, FIRST))
        return _with_earlier(split, first, best, between or {})

    if repeats := run.predictions("suite_best"):
        own = _repeated(run.predictions("suite_initial"), repeats, changed=changed)
        return [*own, *rows("variation", "variations")]
    accepted = [step for step in steps if step.action == "accepted"]
    between = {f"Skill of step {step.step}": run.predictions(f"train_{step.key}") for step in accepted}
    return [*rows("held-out", "test"), *rows("validation", "val"), *rows("train", "train", between)]


def _with_earlier(
    split: str, first: Sequence[Prediction], best: Sequence[Prediction], between: Mapping[str, Sequence[Prediction]]
) -> list[Row]:
    """An item that the best skill never met has the answer of the latest skill that did."""
    rows = paired(split, first, best, (FIRST, BEST))
    for row in rows:
        row.note = "" if row.before else "The first skill was not run on this item."
    latest = {}
    for skill, predictions in {FIRST: first, **between}.items():
        for prediction in predictions:
            latest[prediction["id"]] = Answer(skill, prediction)
    for row in rows:
        latest.pop(row.id, None)
    for answer in latest.values():
        change = EARLIER.get(answer.prediction["status"]) or change_of(None, answer.prediction)
        rows.append(Row(split, None, answer, change, "The best skill was not run on this item."))
    return rows


def _repeated(first: Sequence[Prediction], best: Sequence[Prediction], *, changed: bool) -> list[Row]:
    """A small suite's items: a usual answer of the first skill beside the worst of the best skill."""
    before, rows = by_id(first), []
    for key, repeats in by_id(best).items():
        after = Answer(BEST if changed else FIRST, worst(repeats), f"{passes(repeats)} repeats pass; this is the worst")
        was = _usual(before[key]) if changed else None
        change = change_of(was, _usual(repeats))
        if change in ("fixed", "passing") and after.prediction["status"] == "failed":
            change = "flaky"
        earlier = Answer(FIRST, was, f"{passes(before[key])} repeats pass") if was else None
        rows.append(Row("suite", earlier, after, change))
    return rows


def _usual(repeats: Sequence[Prediction]) -> Prediction:
    """One that passed only if most of them did."""
    ranked = sorted(scored(repeats), key=lambda prediction: prediction["soft"] or 0)
    return ranked[(len(ranked) - 1) // 2] if ranked else repeats[0]
