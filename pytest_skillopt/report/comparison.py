"""Two stored runs side by side, on the items that both scored."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_skillopt.core.calls import SCORING_ROLES
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import count, one_line, printable
from pytest_skillopt.evidence import Comparison, Kinship, compare
from pytest_skillopt.evidence.designs import Answer
from pytest_skillopt.report import wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.folder import Prediction


@dataclass(frozen=True)
class TwoRuns:
    first: RunRecord
    second: RunRecord
    pairs: list[tuple[Prediction, Prediction]]
    shared: Comparison
    caveats: list[str]
    #: A sentence for each run that did not finish.
    stops: list[str]

    def lines(self) -> list[str]:
        lines = [f"{self.shared.verdict}: {wording.comparison_sentence(self.shared, 'shared')}"]
        lines += [f"  {text}" for text in self.stops]
        lines += [f"  {name}: {run.path}" for name, run in (("first", self.first), ("second", self.second))]
        for word, change in (("fixed", (0, 1)), ("broke", (1, 0))):
            if moved := [after["id"] for before, after in self.pairs if (before["hard"], after["hard"]) == change]:
                lines.append(f"  {word}: {wording.some(moved, 10)}")
        return list(map(printable, [*lines, *(f"  caveat: {text}" for text in self.caveats)]))


def compare_runs(first: RunRecord, second: RunRecord) -> TwoRuns:
    earlier, later = _scored(first), _scored(second)
    pairs = [(earlier[key], later[key]) for key in later if key in earlier]
    stops = [*_stop("first", first, len(earlier)), *_stop("second", second, len(later))]
    if stops and not pairs:
        raise InputError(f"there is nothing to compare yet. {' '.join(stops)} Resume with the same command.")
    if not pairs:
        raise InputError(f"{first.path} and {second.path} scored no item in common. Name two runs of one suite.")
    answers = {after["id"]: [(_answer(before), _answer(after))] for before, after in pairs}
    copies = first.copies | second.copies
    # An original that was not scored lies in a split that training sees.
    kinship = Kinship(copies, seen=set(copies.values()) - answers.keys())
    shared = compare(answers, kinship=kinship)
    if shared is None:
        raise InputError(f"all items that {first.path} and {second.path} share are copies of others. Add new items.")
    unsure = _caveats(first, second, len(earlier) + len(later) - 2 * len(pairs))
    if repeated := len(copies.keys() & answers.keys()):
        unsure.append(f"{count(repeated, 'item')} that copy another add nothing to the verdict.")
    return TwoRuns(first, second, pairs, shared, unsure, stops)


def _stop(name: str, run: RunRecord, scored: int) -> list[str]:
    if run.is_complete:
        return []
    kind = "held-out item" if run.mode == "train" else "item"
    cause = one_line(run.message, 200).rstrip(".")
    return [f"The {name} run, {run.path.name}, {run.status} early with {count(scored, kind)} scored: {cause}."]


def _scored(run: RunRecord) -> dict[str, Prediction]:
    """By the item's hash, so that an edited item is never taken for the same one."""
    name = "test_best" if run.mode == "train" else "eval"
    predictions = run.folder.predictions_so_far(name)
    return {prediction["item_hash"]: prediction for prediction in predictions if prediction["hard"] is not None}


def _answer(prediction: Prediction) -> Answer:
    return Answer(prediction["hard"] or 0, prediction["soft"] or 0)


def _caveats(first: RunRecord, second: RunRecord, unshared: int) -> list[str]:
    has_stopped = any(not run.is_complete for run in (first, second))
    which = "that only one run got to" if has_stopped else "scored in one run only, or edited since,"
    found = [f"{count(unshared, 'item')} {which} are left out."] if unshared else []
    earlier, later = (run.manifest.models for run in (first, second))
    found += [
        f"The {role} went from {earlier[role]} to {later[role]}, so the change is not the skill's alone."
        for role in SCORING_ROLES
        if role in earlier and role in later and earlier[role] != later[role]
    ]
    own = (text for run in (first, second) for text in caveats(run))
    return [*found, *dict.fromkeys(own)]
