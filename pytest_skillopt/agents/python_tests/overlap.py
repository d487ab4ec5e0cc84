"""Finding held-out items that repeat another split's prompt. A Python test's is known only once it has run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pytest_skillopt.core.text import digest, flat_text
from pytest_skillopt.core.types import Item, Outcome

#: The key of `Rollout.data` that lists the `question_of` each of a Python test's calls.
QUESTIONS = "questions"


def question_of(item: Item) -> str:
    """Equal for items that send the same messages and files, letter case, spacing and file names aside."""
    return digest(flat_text(item.transcript), item.extra.get("turns") or [], sorted(item.files.values()))


def _questions(outcome: Outcome) -> Sequence[str]:
    return outcome.rollout.data.get(QUESTIONS, ()) if outcome.item.agent == "python" else [question_of(outcome.item)]


class Asked:
    """What the items have asked so far."""

    def __init__(self) -> None:
        self._askers: dict[str, dict[str, Item]] = {}

    def note(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            for question in _questions(outcome):
                self._askers.setdefault(question, {})[outcome.item.id] = outcome.item

    def leak(self, held_out: Sequence[Item]) -> str:
        """Why these were not held out, if so. Pairs with no Python test are found when the suite is read."""
        ids = {item.id for item in held_out}
        pairs = []
        for askers in self._askers.values():
            seen = [item for item in askers.values() if item.id not in ids]
            for item in (askers[key] for key in askers.keys() & ids):
                twins = (other.id for other in seen if "python" in (item.agent, other.agent))
                if twin := min(twins, default=""):
                    pairs.append((item.id, twin))
        if not pairs:
            return ""
        (first, twin), others = min(pairs), len(dict(pairs)) - 1
        more = f", and {others:,} more did likewise" if others else ""
        return (
            f"the held-out item {first!r} sent the same prompt as the train or validation item {twin!r}{more}, "
            "so the test split is not held out. Give its items prompts of their own."
        )
