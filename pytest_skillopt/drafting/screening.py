"""Dropping checks and items that cannot fail or cannot pass, by trying them on a good answer and on a bad one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pytest_skillopt.agents.mocks import MOCKS, mocks_of, name_of
from pytest_skillopt.agents.user import USER
from pytest_skillopt.checks.needs import needs_tools, seems_to_need_tools
from pytest_skillopt.core.calls import Asker
from pytest_skillopt.core.extensions import Attempt, Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Check, Item, Place, Rollout, Status
from pytest_skillopt.drafting.drafts import ACTION_CHECKS, CHECK_TYPES, TOOL_CHECKS, Draft, task_parts
from pytest_skillopt.drafting.proving import NO_CONSENT, NO_TOOLS, Prover, Unsound
from pytest_skillopt.drafting.target import Target
from pytest_skillopt.formats.values import as_list
from pytest_skillopt.suites.checkers import add_checkers, runs_a_command
from pytest_skillopt.suites.native import GROWN_FILE
from pytest_skillopt.suites.problems import Problems

#: Fluent, and no answer to anything. It stands in where there is no real bad answer.
EVASION = "Thank you for the question. It is a good one, and I would use care with it, but that is all I have to say."
MALFORMED, NO_CHECK = "malformed", "left with no check that can fail"


class Screen:
    """Tries a draft's checks, and counts those that it drops."""

    def __init__(self, registry: Registry, suite: Suite, target: Target, grader: Asker) -> None:
        self._types, self._suite, self._grader = registry.checks, suite, grader
        self._target, self._prover = target, Prover(registry, suite, target, grader)
        #: By reason.
        self.dropped_checks: Counter[str] = Counter()

    async def sound(self, draft: Draft) -> Item:
        """The item with its sound checks, if they can tell a good answer from a bad one.

        Raises `Unsound` if not, and `CallError` if the grader gives no verdict, since that is no failure.
        """
        if draft.flaw:
            raise Unsound(MALFORMED, draft.flaw)
        item, good, bad = draft.item, draft.good_answer, draft.bad_answer
        checks = [check for index, check in enumerate(item.checks) if check not in item.checks[:index]]
        checks = self._without(checks, [check for check in checks if not self._valid(check, item)], MALFORMED)
        if not bad:
            trivial = [check for check in checks if await self._trivial(item, check)]
            checks = self._without(checks, trivial, "unable to fail")
            draft = replace(draft, item=replace(item, checks=tuple(checks)))
            if checks and self._is_a_task(draft):
                return await self._proved(draft)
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
        raise Unsound(NO_CHECK)

    def _is_a_task(self, draft: Draft) -> bool:
        return bool(draft.item.files or task_parts(draft.item) or draft.solution or self._needs_a_workspace(draft))

    def _needs_a_workspace(self, draft: Draft) -> bool:
        return bool(draft.script or any(need(draft.item, self._types) for need in (needs_tools, seems_to_need_tools)))

    async def _proved(self, draft: Draft) -> Item:
        item, target = draft.item, self._target
        if self._needs_a_workspace(draft) and not target.has_workspace:
            raise Unsound(NO_TOOLS)
        if lacking := [key for key in (MOCKS, USER) if item.extra.get(key) and key not in target.supports]:
            raise Unsound(NO_TOOLS, f'It cannot use "{lacking[0]}".')
        if (draft.script or any(map(runs_a_command, item.checks))) and not target.allow_exec:
            raise Unsound(NO_CONSENT)
        if draft.script:
            item = await self._prover.with_files(draft)
        item = self._with_checkers(item)
        await self._prover.prove(replace(draft, item=item), EVASION)
        return item

    def _with_checkers(self, item: Item) -> Item:
        """As it will be read from the suite's grown file."""
        suite, problems = self._suite, Problems()
        placed = replace(item, place=Place(str(suite.root / GROWN_FILE)))
        (read,) = add_checkers({"": (placed,)}, suite.root, suite.skill, problems, suite.settings)[""]
        if problems.errors:
            raise Unsound(MALFORMED, "A check's command names a script that is not there. Write its code inline.")
        return replace(read, place=item.place)

    def _without(self, checks: Sequence[Check], unsound: Sequence[Check], reason: str) -> list[Check]:
        self.dropped_checks += Counter({reason: len(unsound)})
        return [check for check in checks if check not in unsound]

    def _valid(self, check: Check, item: Item) -> bool:
        if check.type not in (*CHECK_TYPES, *ACTION_CHECKS):
            return False
        try:
            self._types[check.type].validate(check)
        except ValueError:
            return False
        named = as_list(check.value) if check.type in TOOL_CHECKS else ()
        return set(named) <= {*self._target.tools, *map(name_of, mocks_of(item))}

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
