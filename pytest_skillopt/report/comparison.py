"""Two stored runs side by side, on the items that both scored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import count, one_line, printable
from pytest_skillopt.evidence.tally import Tally
from pytest_skillopt.evidence.verdict import Kinship, compare_items
from pytest_skillopt.report import wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.runs.folder import MANIFEST, RESULT, SCORED_SKILL, SO_FAR, RunFolder

Prediction = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    first: RunFolder
    second: RunFolder
    pairs: list[tuple[Prediction, Prediction]]
    #: `verdict` and `held_out`, as in a training run's result.
    result: dict[str, Any]
    caveats: list[str]
    #: A sentence for each run that did not finish.
    stops: list[str]

    @property
    def sentence(self) -> str:
        return wording.verdict_sentence(self.result, "shared")

    def lines(self) -> list[str]:
        lines = [f"{self.result['verdict']}: {self.sentence}"]
        lines += [f"  {text}" for text in self.stops]
        lines += [f"  {name}: {run.path}" for name, run in (("first", self.first), ("second", self.second))]
        for word, sign in (("fixed", 1), ("broke", -1)):
            if moved := [after["id"] for before, after in self.pairs if sign * (after["hard"] - before["hard"]) > 0]:
                lines.append(f"  {word}: {wording.some(moved, 10)}")
        return list(map(printable, [*lines, *(f"  caveat: {text}" for text in self.caveats)]))


def final_skill(run: RunFolder) -> str:
    return run.text(SCORED_SKILL) or run.text("skill.md")


def compare_runs(first: RunFolder, second: RunFolder) -> Comparison:
    earlier, later = _scored(first), _scored(second)
    pairs = [(earlier[key], later[key]) for key in later if key in earlier]
    stops = [*_stop("first", first, len(earlier)), *_stop("second", second, len(later))]
    if stops and not pairs:
        raise InputError(f"there is nothing to compare yet. {' '.join(stops)} Resume with the same command.")
    if not pairs:
        raise InputError(f"{first.path} and {second.path} scored no item in common. Name two runs of one suite.")
    tallies = {after["id"]: (_tally(before), _tally(after)) for before, after in pairs}
    copies = first.json(RESULT).get("copies", {}) | second.json(RESULT).get("copies", {})
    # An original that was not scored lies in a split that training sees.
    kinship = Kinship(copies, seen=set(copies.values()) - tallies.keys())
    verdict, shared = compare_items(tallies, same_skill=False, kinship=kinship)
    unsure = _caveats(first, second, len(earlier) + len(later) - 2 * len(pairs))
    if repeated := len(copies.keys() & tallies.keys()):
        unsure.append(f"{count(repeated, 'item')} that copy another add nothing to the verdict.")
    if shared is None:
        raise InputError(f"all items that {first.path} and {second.path} share are copies of others. Add new items.")
    return Comparison(first, second, pairs, {"verdict": verdict, "held_out": shared}, unsure, stops)


def _stop(name: str, run: RunFolder, scored: int) -> list[str]:
    result = run.json(RESULT)
    if result["status"] == "completed":
        return []
    kind = "held-out item" if result["mode"] == "train" else "item"
    cause = one_line(result["message"], 200).rstrip(".")
    return [f"The {name} run, {run.path.name}, {result['status']} early with {count(scored, kind)} scored: {cause}."]


def _scored(run: RunFolder) -> dict[str, Prediction]:
    """By the item's hash, so that an edited item is never taken for the same one."""
    name = "test_best" if run.json(RESULT)["mode"] == "train" else "eval"
    predictions = run.predictions(name) or run.predictions(name + SO_FAR)
    return {prediction["item_hash"]: prediction for prediction in predictions if prediction["hard"] is not None}


def _tally(prediction: Prediction) -> Tally:
    return Tally(1, int(prediction["hard"]), (), prediction["soft"])


def _caveats(first: RunFolder, second: RunFolder, unshared: int) -> list[str]:
    has_stopped = any(run.json(RESULT)["status"] != "completed" for run in (first, second))
    which = "that only one run got to" if has_stopped else "scored in one run only, or edited since,"
    found = [f"{count(unshared, 'item')} {which} are left out."] if unshared else []
    earlier, later = (run.json(MANIFEST)["models"] for run in (first, second))
    found += [
        f"The {role} went from {earlier[role]} to {later[role]}, so the change is not the skill's alone."
        for role in ("target", "grader")
        if role in earlier and role in later and earlier[role] != later[role]
    ]
    own = (text for run in (first, second) for text in caveats(run.json(MANIFEST), run.json(RESULT)))
    return [*found, *dict.fromkeys(own)]
