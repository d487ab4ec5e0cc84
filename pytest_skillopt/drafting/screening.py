"""Dropping checks that cannot fail or cannot pass, by trying them on a good answer and on empty ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pytest_skillopt.core.calls import Asker
from pytest_skillopt.core.extensions import Attempt, Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Check, Item, Rollout, Status
from pytest_skillopt.drafting.drafts import CHECK_TYPES, Draft

#: Fluent, and no answer to anything.
EVASION = "Thank you for the question. It is a good one, and I would use care with it, but that is all I have to say."


class Screen:
    """Tries a draft's checks, and counts those that it drops."""

    def __init__(self, registry: Registry, suite: Suite, grader: Asker) -> None:
        self._types, self._suite, self._grader = registry.checks, suite, grader
        #: By reason.
        self.dropped_checks: Counter[str] = Counter()

    async def sound(self, draft: Draft) -> Draft | None:
        """The draft with its sound checks, if they can tell a good answer from an evasion."""
        checks = [check for index, check in enumerate(draft.checks) if check not in draft.checks[:index]]
        checks = self._keep(checks, list(map(self._valid, checks)), "malformed")
        checks = self._keep(checks, [not await self._trivial(draft, check) for check in checks], "unable to fail")
        if draft.good_answer:
            checks = self._keep(checks, await self._passes(draft, checks, draft.good_answer), "unable to pass")
        # A text that must be there has just been seen to fail, which saves the grader's call.
        can_fail = any(check.type in ("contains", "regex") for check in checks)
        if can_fail or not all(await self._passes(draft, checks, EVASION)):
            return replace(draft, checks=tuple(checks))
        return None

    def _keep(self, checks: Sequence[Check], kept: Sequence[bool], reason: str) -> list[Check]:
        self.dropped_checks += Counter({reason: kept.count(False)})
        return [check for check, keep in zip(checks, kept, strict=True) if keep]

    def _valid(self, check: Check) -> bool:
        if check.type not in CHECK_TYPES:
            return False
        try:
            self._types[check.type].validate(check)
        except ValueError:
            return False
        return True

    async def _trivial(self, draft: Draft, check: Check) -> bool:
        """Whether repeating the prompt, or saying nothing of use, is enough."""
        if check.type == "contains":
            return str(check.value).casefold() in f"{draft.prompt}\n{EVASION}".casefold()
        if check.type == "regex":
            return any([(await self._passes(draft, [check], text))[0] for text in ("", EVASION, draft.prompt)])
        return False

    async def _passes(self, draft: Draft, checks: Sequence[Check], answer: str) -> list[bool]:
        item, passes = Item(draft.family, draft.prompt, tuple(checks)), [False] * len(checks)
        suite = self._suite
        attempt = Attempt(suite.skill, item, suite.settings, self._grader, self._grader, grading=suite.grading)
        for name in dict.fromkeys(check.type for check in checks):
            indexes = [index for index, check in enumerate(checks) if check.type == name]
            results = await self._types[name].judge([checks[index] for index in indexes], Rollout(answer), attempt)
            for index, result in zip(indexes, results, strict=True):
                passes[index] = result.status is Status.PASSED
        return passes
