"""Choosing the stored answers whose marks would teach most about the grader."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pytest_skillopt.calibration.labels import Case, Label
from pytest_skillopt.calibration.stored import Graded

#: How many answers are offered at a sitting.
TO_MARK = 20


def pick(candidates: Sequence[Graded], labels: Sequence[Label], number: int) -> list[Case]:
    """First those graded both ways. Then as many passes as failures, spread over the rubrics, doubtful ones first."""
    verdicts = Counter(label.passed for label in labels)
    groups = Counter((label.case.rubric, label.passed) for label in labels)
    prompts = Counter(label.case.prompt for label in labels)
    left = {graded.case.key: graded for graded in candidates}

    def urgency(key: str) -> tuple[object, ...]:
        graded = left[key]
        balance = (verdicts[graded.group[1]], groups[graded.group])
        return -len(graded.verdicts), *balance, not graded.doubtful, prompts[graded.case.prompt], key

    picked: dict[str, Case] = {}
    while left and len(picked) < number:
        key = min(left, key=urgency)
        graded = left.pop(key)
        verdicts[graded.group[1]] += 1
        groups[graded.group] += 1
        prompts[graded.case.prompt] += 1
        picked[key] = graded.case
    # In the order of their hashes, since the order of picking would give the verdicts away.
    return [picked[key] for key in sorted(picked)]
