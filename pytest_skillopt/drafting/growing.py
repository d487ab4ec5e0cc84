"""The work of `grow`: draft, screen, place and write."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Any

from pytest_skillopt.cli.project import say
from pytest_skillopt.core.errors import CallError, Stopped, StopReason
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, one_line, redact
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item
from pytest_skillopt.drafting.drafting import Drafter, FailureDrafter, JsonDrafter, LineDrafter
from pytest_skillopt.drafting.drafts import Draft
from pytest_skillopt.drafting.failures import Failure
from pytest_skillopt.drafting.grown_file import append_draft
from pytest_skillopt.drafting.placing import Placer
from pytest_skillopt.drafting.screening import Screen
from pytest_skillopt.execution.calling import Models, open_models
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.formats.json_text import opened_list
from pytest_skillopt.report.wording import usage_sentence
from pytest_skillopt.suites.native import GROWN_FILE
from pytest_skillopt.suites.splits import FEWEST_TO_SPLIT, family_of, is_runnable

#: So many waves in a row that add nothing mean that the model has run dry.
IDLE_WAVES = 2
RUN_DRY = "For more, use a stronger --optimizer, or write some yourself for it to learn from."


def grow(
    suite: Suite, registry: Registry, wanted: int, limits: Limits, failure: Failure | None = None
) -> list[dict[str, Any]]:
    """Add up to so many items to the suite's grown file, and give them. A stop keeps the items so far."""
    opened_list(suite.root / GROWN_FILE)

    async def work() -> list[dict[str, Any]]:
        async with open_models(registry, suite.settings, limits, suite.root) as models:
            growth = _Growth(suite, registry, models, wanted, failure)
            try:
                await growth.run()
            finally:
                for line in growth.account():
                    say(line)
            return growth.items

    return asyncio.run(work())


class _Growth:
    def __init__(self, suite: Suite, registry: Registry, models: Models, wanted: int, failure: Failure | None) -> None:
        self.items: list[dict[str, Any]] = []
        self._failure = failure
        size = sum(is_runnable(item) for items in suite.splits.values() for item in items)
        stays_small = suite.is_small and size + wanted < FEWEST_TO_SPLIT
        #: The split of an item with no kin. A failure's items are there to be learnt from.
        self._split = "train" if failure or stays_small else ""
        self._suite, self._models, self._wanted = suite, models, wanted
        self._optimizer = models["optimizer"]
        self._screen = Screen(registry, suite, models["grader"])
        self._placer = Placer(suite.splits)
        self._path = suite.root / GROWN_FILE
        self._train = list(suite.splits["train"])
        self._ids = {item.id for items in suite.splits.values() for item in items}
        self._dropped: Counter[str] = Counter()
        self._failures: list[CallError] = []
        self._ran_dry = False

    @property
    def added(self) -> int:
        return len(self.items)

    def _drafter(self) -> Drafter:
        suite = self._suite
        if self._failure:
            return FailureDrafter(self._optimizer, suite.skill, self._failure)
        if not suite.settings.optimizer.writes_lines(self._optimizer.provider.embedded):
            return JsonDrafter(self._optimizer, suite.skill)
        checked = {(family_of(i), str(c.value)) for items in suite.splits.values() for i in items for c in i.checks}
        return LineDrafter(self._optimizer, suite.skill, checked)

    async def run(self) -> None:
        say(f"Drafting {count(self._wanted, 'item')} with {self._optimizer.provider.spec}")
        await self._optimizer.provider.prepare()
        drafter, idle = self._drafter(), 0
        while (before := self.added) < self._wanted and idle < IDLE_WAVES:
            requests = drafter.requests(self._wanted - self.added, self._train)
            # A spent budget must not cancel the calls that it has paid for.
            for outcome in await asyncio.gather(*map(self._take, requests), return_exceptions=True):
                if outcome:
                    raise outcome
            idle = 0 if self.added > before else idle + 1
        if self._failures and not self.added:
            remedy = "Choose a stronger --optimizer, or pass --set optimizer.edit_format=line."
            failure = self._failures[-1]
            raise Stopped(StopReason.BACKEND, f"{failure}. {'' if failure.fault.is_outage else remedy}".strip())
        if not self._ids:
            raise Stopped(StopReason.FINISHED, f"no item could be drafted from this skill. {RUN_DRY}")
        self._ran_dry = self.added < self._wanted

    async def _take(self, request: Awaitable[list[Draft]]) -> None:
        try:
            drafts = await request
        except CallError as error:
            self._failures.append(error)
        else:
            await gather(map(self._consider, drafts))

    async def _consider(self, draft: Draft) -> None:
        if self.added >= self._wanted:
            return
        if self._failure:
            draft = replace(draft, family=self._failure.family)
        objection = self._placer.objection(draft) if draft.prompt else "without a usable question"
        sound = None
        try:
            sound = None if objection else await self._screen.sound(draft)
        except CallError as error:
            self._failures.append(error)
            objection = "not judged by the grader"
        # Asked again, since others were placed while the grader was at work.
        if objection := objection or self._placer.objection(draft):
            self._dropped[objection] += 1
        elif sound is None:
            self._dropped["left with no check that can fail"] += 1
        elif self.added < self._wanted:
            self._add(sound)

    def _add(self, draft: Draft) -> None:
        split, author = self._placer.place(draft, self._split), redact(str(self._optimizer.provider.spec))
        item = append_draft(self._path, draft, split, author, self._ids)
        self.items.append(item)
        if split == "train":
            marks = {"written_by": author, "family": draft.family}
            self._train.append(Item(item["id"], draft.prompt, draft.checks, extra=marks))
        wants = "; ".join(f"{check.type} {check.value}" for check in draft.checks)
        say(f"  {split:<5} {one_line(draft.prompt, 100)}  [{one_line(wants, 60)}]")

    def account(self) -> list[str]:
        dropped = (("items", self._dropped), ("checks", self._screen.dropped_checks))
        lines = [f"Dropped {what}: {_tally(reasons.most_common())}." for what, reasons in dropped if reasons]
        if self._failures and self.added:
            lines.append(f"{count(len(self._failures), 'request')} gave nothing: {self._failures[-1]}")
        lines += [usage_sentence(*used) for used in self._models.used().items()]
        if self.added:
            sizes = _tally(list(self._placer.sizes.items()))
            lines.append(f"Added {count(self.added, 'model-written item')} to {self._path}. The suite has {sizes}.")
            lines.append("Review them: mend or delete any that is wrong, since training will make the skill pass it.")
        if self._ran_dry:
            lines.append(f"The model drafted nothing more that was new and sound. {RUN_DRY}")
        if self.added and self._optimizer.provider.scripted:
            lines.append("The model was scripted, so these items prove the mechanics only.")
        return lines


def _tally(counts: Sequence[tuple[str, int]]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts)
