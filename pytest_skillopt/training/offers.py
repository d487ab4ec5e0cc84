"""Making numbered drafts of what the optimizer writes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_skillopt.core.errors import Stopped
from pytest_skillopt.core.text import one_line
from pytest_skillopt.skills.document import system_prompt
from pytest_skillopt.skills.edits import rewriting
from pytest_skillopt.training.candidates import Candidate, changed_chars
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.stages.arguments import as_list
from pytest_skillopt.training.stages.optimizer import edits_in

#: A skill that is longer than this, or has references, is mature: it is edited and never written anew.
MATURE_CHARS = 3000
#: The share of a mature skill's text that a candidate may replace or delete.
REPLACED_SHARE = 1 / 3
DIAGNOSIS_CHARS = 2000


@dataclass
class Drafts:
    """What a round puts forward."""

    #: The most promising first.
    candidates: list[Candidate] = field(default_factory=list)
    diagnosis: str = ""
    #: Drafts that their trials ruled out, each with the reason.
    dropped: list[tuple[Candidate, str]] = field(default_factory=list)
    #: The optimizer chose them by trials of its own.
    by_experiment: bool = False
    #: After its trials it handed in nothing.
    sees_no_gain: bool = False
    #: The limit that cut the optimizer short. It stops the run once these have been raced.
    stop: Stopped | None = None


def offers_in(reply: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A reply's candidates. A plain list of edits is one, and a bare number stands for that draft."""
    listed = as_list(reply.get("candidates"))
    if not listed and ("candidates" not in reply or edits_in(reply)):
        return [reply]
    return [offer if isinstance(offer, dict) else {"draft": offer} for offer in listed]


class Offers:
    def __init__(self, training: Training) -> None:
        self._training = training
        first = training.first.skill
        self.mature = len(system_prompt(first)) > MATURE_CHARS or bool(training.optimizer.files_of(first))
        #: A draft's number is its place here.
        self.numbered = [training.first]

    def number(self, candidate: Candidate) -> int:
        if candidate not in self.numbered:
            self.numbered.append(candidate)
        return self.numbered.index(candidate)

    def draft(self, parent: Candidate, offer: Mapping[str, Any], kind: str, *, as_whole: bool = False) -> Candidate:
        """The parent with the offer's `skill` for its body and with its `edits`, as far as the guards allow."""
        training, text, name = self._training, offer.get("skill"), f"{kind} {len(self.numbered)}"
        if offer.get("name"):
            name = f"{name} ({one_line(str(offer['name']), 40)})"
        anew = [rewriting(parent.skill, text)] if isinstance(text, str) and text.strip() else []
        candidate = training.propose(parent, [*anew, *edits_in(offer)], name)
        if anew or as_whole:
            candidate = training.as_whole(candidate)
        first = training.first.skill
        removed, _ = changed_chars(first, candidate.skill)
        if self.mature and removed > REPLACED_SHARE * max(len(system_prompt(first)), MATURE_CHARS):
            candidate = training.refuse(candidate, "it rewrites over a third of a long skill")
        self.numbered.append(candidate)
        return candidate
