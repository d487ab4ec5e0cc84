"""Two stored runs side by side, on the items that both scored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle, islice

from pytest_skillopt.core.calls import SCORING_ROLES
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import count, one_line, printable
from pytest_skillopt.evidence import Comparison, Kinship, compare
from pytest_skillopt.evidence.designs import Answer, by_item, by_repeat
from pytest_skillopt.report import wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.changes import Tries, by_id, change_of, scored
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.skill_texts import final_texts
from pytest_skillopt.runs.trained_skill import final_skill

#: A file's text before and after, by its path. None where the skill lacks it. The skill's own file is named "".
Versions = Mapping[str, tuple[str | None, str | None]]


@dataclass(frozen=True)
class TwoRuns:
    first: RunRecord
    second: RunRecord
    #: Each run's answers to each shared item.
    pairs: list[tuple[Tries, Tries]]
    shared: Comparison
    #: The files that differ.
    versions: Versions
    caveats: list[str]
    #: A sentence for each run that did not finish.
    stops: list[str]

    def lines(self) -> list[str]:
        lines = [f"{self.shared.verdict}: {wording.comparison_sentence(self.shared, 'shared')}"]
        lines += [f"  {text}" for text in self.stops]
        lines += [f"  {name}: {run.path}" for name, run in (("first", self.first), ("second", self.second))]
        if names := [name or self.second.skill_path.name for name in self.versions]:
            lines.append(f"  changed: {wording.some(names, 10)}")
        for word in ("broke", "weaker", "fixed"):
            if moved := [after[0]["id"] for before, after in self.pairs if change_of(before, after) == word]:
                lines.append(f"  {word}: {wording.some(moved, 10)}")
        return list(map(printable, [*lines, *(f"  caveat: {text}" for text in self.caveats)]))


def compare_runs(first: RunRecord, second: RunRecord) -> TwoRuns:
    earlier, later = _scored(first), _scored(second)
    pairs: list[tuple[Tries, Tries]] = [(earlier[key], later[key]) for key in later if key in earlier]
    stops = [*_stop("first", first, len(earlier)), *_stop("second", second, len(later))]
    if stops and not pairs:
        raise InputError(f"there is nothing to compare yet. {' '.join(stops)} Resume with the same command.")
    if not pairs:
        raise InputError(f"{first.path} and {second.path} scored no item in common. Name two runs of one suite.")
    are_small = all(_is_small(run) for run in (first, second))
    answers = {after[0]["id"]: _answers(before, after, are_small=are_small) for before, after in pairs}
    copies = first.copies | second.copies
    # An original that was not scored lies in a split that training sees.
    kinship = Kinship(copies, seen=set(copies.values()) - answers.keys())
    shared = compare(answers, by_repeat if are_small else by_item, kinship=kinship)
    if shared is None:
        raise InputError(f"all items that {first.path} and {second.path} share are copies of others. Add new items.")
    unsure = _caveats(first, second, len(earlier) + len(later) - 2 * len(pairs))
    if repeated := len(copies.keys() & answers.keys()):
        unsure.append(f"{count(repeated, 'item')} that copy another add nothing to the verdict.")
    return TwoRuns(first, second, pairs, shared, _versions(first, second), unsure, stops)


def _is_small(run: RunRecord) -> bool:
    """It trained on a small suite, and so has repeats in the place of held-out items."""
    return run.mode == "train" and run.manifest.small


def _files(run: RunRecord) -> dict[str, str] | None:
    return final_texts(run.folder, trained=run.mode == "train")


def _versions(first: RunRecord, second: RunRecord) -> Versions:
    versions: dict[str, tuple[str | None, str | None]] = {"": (final_skill(first.folder), final_skill(second.folder))}
    before, after = _files(first), _files(second)
    if before is not None and after is not None:
        versions |= {name: (before.get(name), after.get(name)) for name in sorted({*before, *after})}
    return {name: texts for name, texts in versions.items() if texts[0] != texts[1]}


def _stop(name: str, run: RunRecord, scored: int) -> list[str]:
    if run.is_complete:
        return []
    kind = "held-out item" if run.mode == "train" and not _is_small(run) else "item"
    cause = one_line(run.message, 200).rstrip(".")
    return [f"The {name} run, {run.path.name}, {run.status} early with {count(scored, kind)} scored: {cause}."]


def _scored(run: RunRecord) -> dict[str, Tries]:
    """By the item's hash, so that an edited item is never taken for the same one."""
    name = "suite_best" if _is_small(run) else "test_best" if run.mode == "train" else "eval"
    return {tries[0]["item_hash"]: tries for tries in by_id(scored(run.folder.predictions_so_far(name))).values()}


def _answers(before: Tries, after: Tries, *, are_small: bool) -> list[tuple[Answer, Answer]]:
    """Repeats pair off. Where each item counts once, a lone answer stands beside each of the other run's."""
    first, second = ([Answer(one["hard"] or 0, one["soft"] or 0) for one in tries] for tries in (before, after))
    repeats = (min if are_small else max)(len(first), len(second))
    return list(islice(zip(cycle(first), cycle(second), strict=False), repeats))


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
    whose: dict[str, str] = {}
    for name, run in (("First run", first), ("Second run", second)):
        unkept = ["It kept no copy of the skill's other files, so they are not compared."] * (_files(run) is None)
        for text in dict.fromkeys([*caveats(run), *unkept]):
            whose[text] = "Both runs" if text in whose else name
    return [*found, *(f"{name}: {text}" for text, name in whose.items())]
