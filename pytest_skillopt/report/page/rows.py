"""The rows of a page's answers: each item with what became of it, and the answers that show that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_skillopt.report.changes import Tries, by_id, change_of, contrast, passes, scored, share, wavers, worst
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.folder import Prediction, RunFolder
from pytest_skillopt.runs.of_training import Step

#: Of items that only an earlier skill was run on.
EARLIER = {"failing": "failed earlier", "passing": "passed earlier"}
FIRST, BEST = "First skill", "Best skill"
#: Training runs an item again only until it is sure, so a smaller gap between two pass rates says nothing.
CLEAR_GAP = 0.75
#: The fixed items, and the broken ones, whose answers a candidate shows.
SHOWN_A_CANDIDATE = 3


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
    still_fails: bool
    #: What was measured, or was not.
    note: str = ""
    #: A failure of the later skill, where `after` is one of its passes.
    slip: Answer | None = None
    anchor: str = ""

    @property
    def id(self) -> str:
        return str(self.after.prediction["id"])

    @property
    def has_two_skills(self) -> bool:
        return bool(self.before and self.before.skill != self.after.skill)

    @property
    def acts(self) -> bool:
        predictions = [answer.prediction for answer in (self.before, self.after) if answer]
        return any(one["trajectory"] or one.get("artifacts") or one.get("turns", 0) > 1 for one in predictions)


def row_of(
    split: str, before: Tries, after: Tries, skills: tuple[str, str], change: str = "", check: str | None = None
) -> Row:
    """`skills` name the two sides. With only one, a flaky item shows a pass and a failure of that skill."""
    change = change or change_of(before, after)
    fails = worst(after)["status"] == "failed"
    if not before and wavers(after):
        before, skills = after, (skills[1], skills[1])
    if not before:
        return Row(split, None, _answer(skills[1], worst(after), after), change, fails)
    was, now = contrast(before, after, change, check)
    slip = Answer(skills[1], worst(after)) if fails and now["hard"] and change == "flaky" else None
    fails = fails and change != "fixed"
    return Row(split, _answer(skills[0], was, before), _answer(skills[1], now, after), change, fails, slip=slip)


def _answer(skill: str, prediction: Prediction, tries: Tries) -> Answer:
    return Answer(skill, prediction, f"{passes(tries)} repeats pass" if len(scored(tries)) > 1 else "")


def training_rows(run: RunFolder, steps: Sequence[Step], *, changed: bool) -> list[Row]:
    """If the skill has not `changed`, the first one is the best."""
    again = by_id(run.predictions("reruns_initial")), by_id(run.predictions("reruns_best"))

    def rows(split: str, name: str, between: Sequence[Step] = ()) -> list[Row]:
        first, best = (by_id(run.predictions_so_far(f"{name}_{skill}")) for skill in ("initial", "best"))
        is_searched = name in ("val", "train")
        if is_searched:
            keys = dict.fromkeys([*best, *first])
            first, best = _with_reruns(keys, first, again[0]), _with_reruns(keys, best, again[1])
        if not changed:
            return [row_of(split, (), tries, (FIRST, FIRST)) for tries in (best or first).values()]
        pair = _searched if is_searched else _judged
        found = [pair(split, first.get(key, ()), tries) for key, tries in best.items()]
        earlier = {f"Skill of step {step.step}": by_id(run.predictions(f"{name}_{step.key}")) for step in between}
        return found + _unmet_by_the_best(split, best, {FIRST: first, **earlier})

    if run.has("predictions/suite_best.jsonl"):
        return [*rows("suite", "suite"), *rows("variation", "variations")]
    accepted = [step for step in steps if step.action == "accepted"]
    found = [*rows("held-out", "test"), *rows("validation", "val")]
    return [*found, *rows("train", "train", accepted)]


def _with_reruns(
    keys: Mapping[str, None], first: Mapping[str, Tries], reruns: Mapping[str, Tries]
) -> dict[str, list[Prediction]]:
    return {key: tries for key in keys if (tries := [*first.get(key, ()), *reruns.get(key, ())])}


def _judged(split: str, first: Tries, best: Tries, change: str = "") -> Row:
    row = row_of(split, first, best, (FIRST, BEST), change)
    row.note = "" if first else "The first skill was not run on this item."
    return row


def _searched(split: str, first: Tries, best: Tries) -> Row:
    change = change_of(first, best)
    if scored(first) and scored(best) and (wavers(first) or wavers(best)):
        gap = share(best) - share(first)
        change = "flaky" if abs(gap) < CLEAR_GAP else "fixed" if gap > 0 else "broke"
    return _judged(split, first, best, change)


def _unmet_by_the_best(split: str, best: Mapping[str, Tries], earlier: Mapping[str, Mapping[str, Tries]]) -> list[Row]:
    """Each has the answer of the latest skill that met it."""
    rows: dict[str, Row] = {}
    for skill, items in earlier.items():
        rows |= {key: row_of(split, (), tries, (skill, skill)) for key, tries in items.items() if key not in best}
    for row in rows.values():
        row.change, row.still_fails = EARLIER.get(row.change, row.change), False
        row.note = "The best skill was not run on this item."
    return list(rows.values())


def candidate_rows(run: RunFolder, steps: Sequence[Step]) -> dict[int, list[Row]]:
    """By step, a few of the items that its candidate fixed and broke, beside the skill that led at the time."""
    leader, name, rows = by_id(run.predictions("val_initial")), FIRST, {}
    for step in steps:
        own, own_name = by_id(run.predictions(f"val_{step.key}")), f"Skill of step {step.step}"
        shown: list[Row] = []
        for change, keys in (("broke", step.broken), ("fixed", step.fixed)):
            stored = [
                key for key in keys if key in leader and key in own and change_of(leader[key], own[key]) == change
            ]
            shown += [
                row_of("validation", leader[key], own[key], (name, own_name)) for key in stored[:SHOWN_A_CANDIDATE]
            ]
        rows[step.step] = shown
        if step.action == "accepted":
            leader, name = own, own_name
    return rows


def evaluation_rows(record: RunRecord) -> list[Row]:
    """The gate ran changed items again, so it knows better than the first pair of answers, and has more to show."""
    run, gate = record.folder, record.gate
    baseline, repeats = by_id(run.predictions("baseline")), by_id(run.predictions("repeats"))
    old, new = (by_id(run.predictions(f"reruns_{side}")) for side in ("baseline", "eval"))
    judged = {change.id: change for change in gate.changes} if gate else {}
    rows = []
    for now in run.predictions_so_far("eval"):
        key, skills = now["id"], ("Baseline", "This skill")
        before, after = baseline.get(key, []), repeats.get(key, [now])
        if not (change := judged.get(key)):
            rows.append(row_of("scored", before, after, skills, "" if not gate else change_of((), after)))
            continue
        row = row_of("scored", before + old.get(key, []), after + new.get(key, []), skills, change.change, change.check)
        what = f"The check {change.check}" if change.check else "It"
        row.note = f"{what} passed {change.before} tries with the baseline, and {change.after} now."
        # The note has the gate's own counts, which take in stored results.
        row.before = row.before and Answer(row.before.skill, row.before.prediction)
        row.after, row.still_fails = Answer(row.after.skill, row.after.prediction), now["status"] == "failed"
        rows.append(row)
    return rows
