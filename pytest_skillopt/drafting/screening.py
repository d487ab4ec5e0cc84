"""Dropping checks that cannot fail or cannot pass, by trying them on a good answer and on a bad one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pytest_skillopt.core.calls import Asker
from pytest_skillopt.core.extensions import Attempt, Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Check, Item, Rollout, Status
from pytest_skillopt.drafting.drafts import CHECK_TYPES, Draft

#: Fluent, and no answer to anything. It stands in where there is no real bad answer.
EVASION = "Thank you for the question. It is a good one, and I would use care with it, but that is all I have to say."


class Screen:
    """Tries a draft's checks, and counts those that it drops."""

    def __init__(self, registry: Registry, suite: Suite, grader: Asker) -> None:
        self._types, self._suite, self._grader = registry.checks, suite, grader
        #: By reason.
        self.dropped_checks: Counter[str] = Counter()

    async def sound(self, draft: Draft) -> Item | None:
        """The item with its sound checks, if they can tell a good answer from a bad one.

        Raises `CallError` if the grader gives no verdict, since that is no failure.
        """
        item, good, bad = draft.item, draft.good_answer, draft.bad_answer
        checks = [check for index, check in enumerate(item.checks) if check not in item.checks[:index]]
        checks = self._without(checks, [check for check in checks if not self._valid(check)], "malformed")
        if not bad:
            trivial = [check for check in checks if await self._trivial(item, check)]
            checks = self._without(checks, trivial, "unable to fail")
        if good:
            # A rubric that has a real answer to be tried on is not paid for twice.
            tried = [check for check in checks if not (bad and check.type == "grader")]
            checks = self._without(checks, await self._not(Status.PASSED, item, tried, good), "unable to pass")
        if bad:
            checks = self._without(checks, await self._not(Status.FAILED, item, checks, bad), "met by the bad answer")
        # A text that must be there has been seen to fail, which saves the grader's call.
        seen_to_fail = bad or any(check.type in ("contains", "regex") for check in checks)
        if checks and (seen_to_fail or await self._not(Status.PASSED, item, checks, EVASION)):
            return replace(item, checks=tuple(checks))
        return None

    def _without(self, checks: Sequence[Check], unsound: Sequence[Check], reason: str) -> list[Check]:
        self.dropped_checks += Counter({reason: len(unsound)})
        return [check for check in checks if check not in unsound]

    def _valid(self, check: Check) -> bool:
        if check.type not in CHECK_TYPES:
            return False
        try:
            self._types[check.type].validate(check)
        except ValueError:
            return False
        return True

    async def _trivial(self, item: Item, check: Check) -> bool:
        """Whether repeating the prompt, or saying nothing of use, is enough."""
        if check.type == "contains":
            return str(check.value).casefold() in f"{item.prompt}\n{EVASION}".casefold()
        if check.type == "regex":
            return not all([await self._not(Status.PASSED, item, [check], text) for text in ("", EVASION, item.prompt)])
        return False

    async def _not(self, status: Status, item: Item, checks: Sequence[Check], answer: str) -> list[Check]:
        """The checks that do not have this status on the answer."""
        suite, others = self._suite, []
        attempt = Attempt(suite.skill, item, suite.settings, self._grader, self._grader, grading=suite.grading)
        for name in dict.fromkeys(check.type for check in checks):
            of_type = [check for check in checks if check.type == name]
            results = await self._types[name].judge(of_type, Rollout(answer), attempt)
            others += [check for check, result in zip(of_type, results, strict=True) if result.status is not status]
        return others
