"""`grow`: items drafted from the skill or from a failure, each placed in a split and added to grown.json."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace

from pytest_skillopt.agents.sandbox import chosen_sandbox
from pytest_skillopt.core.calls import Asker, Provider
from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import SPLITS, Item
from pytest_skillopt.drafting.drafts import wants
from pytest_skillopt.drafting.failures import Failure
from pytest_skillopt.drafting.files import append_item, save_files, stored
from pytest_skillopt.drafting.pipeline import Batch, Source, Wave, comparable, draft, tally
from pytest_skillopt.drafting.target import Target, missing_modules, runs_commands, target_of
from pytest_skillopt.drafting.writers import FailureWriter, Writer, writer_for
from pytest_skillopt.execution.calling import open_models
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.formats.json_text import opened_list
from pytest_skillopt.report.wording import usage_sentence
from pytest_skillopt.suites.native import GROWN_FILE
from pytest_skillopt.suites.splits import FEWEST_TO_SPLIT, family_of, is_runnable

SHARES = {"train": 2, "val": 1, "test": 2}
#: The fewest that leave a new suite enough held-out items for a verdict.
STARTER_ITEMS = 15
#: So many waves in a row that add nothing mean that the model has run dry.
IDLE_WAVES = 2
RUN_DRY = "For more, use a stronger --optimizer, or write some yourself for it to learn from."
OF_ANOTHER_SPLIT = "close to items of another split"


class Growth(Batch):
    """A batch for grown.json. An item joins the split of its kin, so that variations of one never straddle two."""

    #: The split of an item with no kin. By default, the one that is furthest below its share.
    split = ""
    #: An item with kin in any other split is dropped.
    only_there = False

    def __init__(
        self, suite: Suite, registry: Registry, model: Asker, grader: Asker, target: Target, say: Callable[..., None]
    ) -> None:
        super().__init__(suite, registry, model, grader, target)
        self._path, self._say = suite.root / GROWN_FILE, say
        self.splits = {split: list(suite.splits[split]) for split in SPLITS}
        opened_list(self._path)  # A file that is no list is refused before any call.

    def _splits_of_kin(self, item: Item) -> set[str]:
        family = family_of(item)
        of_family = {split for split, items in self.splits.items() if family in map(family_of, items)}
        return of_family | {entry.split for entry in self.known.alike(comparable(item))}

    def objection(self, item: Item) -> str:
        if objection := super().objection(item):
            return objection
        splits = self._splits_of_kin(item)
        if self.only_there and splits - {self.split}:
            return OF_ANOTHER_SPLIT
        return "close to items of two splits" if len(splits) > 1 else ""

    def keep(self, item: Item, source: Source) -> Item:
        emptiest = min(SPLITS, key=lambda name: len(self.splits[name]) / SHARES[name])
        (split,) = self._splits_of_kin(item) or {self.split or emptiest}
        item = replace(item, extra={"split": split, **item.extra})
        save_files(item, self.suite.root)
        append_item(self._path, stored(item))
        self.splits[split].append(item)
        self._say(f"  {split:<5} {one_line(item.prompt, 100)}  [{one_line(source.about or wants(item), 60)}]")
        return item

    def account(self) -> list[str]:
        lines = self.losses()
        if self.items:
            sizes = tally((split, len(items)) for split, items in self.splits.items())
            added = count(len(self.items), "model-written item")
            lines.append(f"Added {added} to {self._path}. The suite has {sizes}.")
            lines.append("Review them: mend or delete any that is wrong, since training will make the skill pass it.")
        return lines


class _UntilDry(Source):
    def __init__(self, writer: Writer, wanted: int, growth: Growth) -> None:
        super().__init__(wanted)
        self._writer, self._train = writer, growth.splits["train"]

    def waves(self) -> Iterator[Wave]:
        idle = 0
        while (before := len(self.kept)) < self.wanted and idle < IDLE_WAVES:
            yield self._writer.wave(self.wanted - before, self._train)
            idle = 0 if len(self.kept) > before else idle + 1


def writes_tasks(drafter: Provider, settings: Settings) -> bool:
    return not (drafter.scripted or settings.optimizer.writes_lines(drafter.embedded))


def _prepare_for_tasks(suite: Suite, target: Target) -> Iterator[str]:
    """Refuse before any call if no task could be proved, and say what the tasks will lack."""
    if "run" in target.tools and not target.allow_exec:
        raise InputError(
            "the suite's target runs commands, so proving a task runs model-written code here, in a sandbox. "
            "Pass --allow-exec to permit it."
        )
    if target.allow_exec and not chosen_sandbox(suite.settings.agent):
        yield "Code runs with no sandbox (agent.sandbox is 'off'): it can reach your files and the network."
    if target.has_shell and (missing := missing_modules(suite.skill)):
        yield f"The skill imports {', '.join(missing)}, not installed here. No task will need what is missing."
    if runs_commands(suite.skill) and not target.has_shell:
        steps = [] if target.is_program else ["add run to agent.tools"]
        steps += [] if target.allow_exec else ["pass --allow-exec"]
        yield f"No task will run the skill's scripts or real commands. For those that do, {' and '.join(steps)}."


def grow(
    suite: Suite,
    registry: Registry,
    wanted: int,
    limits: Limits,
    say: Callable[..., None],
    failure: Failure | None = None,
    *,
    allow_exec: bool = False,
) -> list[Item]:
    """Add up to so many items to the suite's grown file, and give them. A stop keeps the items so far."""
    size = sum(is_runnable(item) for item in suite.items)
    stays_small = (suite.is_small and size + wanted < FEWEST_TO_SPLIT) if size else wanted < STARTER_ITEMS
    target = target_of(suite, registry, allow_exec=allow_exec)

    async def work() -> Growth:
        async with open_models(registry, suite.settings, limits, suite.root) as models:
            model = models["optimizer"]
            growth = Growth(suite, registry, model, models["grader"], target, say)
            # A failure's items are there to be learnt from, and a suite that stays small has no other split.
            if failure or stays_small:
                growth.split = "train"
            if target.acts and writes_tasks(model.provider, suite.settings):
                say(*_prepare_for_tasks(suite, target))
            say(f"Drafting {count(wanted, 'item')} with {model.provider.spec}")
            await model.provider.prepare()
            writer = FailureWriter(growth, failure) if failure else writer_for(growth)
            try:
                await draft(growth, _UntilDry(writer, wanted, growth))
            finally:
                say(*growth.account())
                if growth.items and model.provider.scripted:
                    say("The model was scripted, so these items prove the mechanics only.")
                say(*(usage_sentence(*used) for used in models.used().items()))
            return growth

    growth = asyncio.run(work())
    if growth.failures and not growth.items:
        error, remedy = growth.failures[-1], "Choose a stronger --optimizer, or pass --set optimizer.edit_format=line."
        raise Stopped(StopReason.BACKEND, f"{error}. {'' if error.fault.is_outage else remedy}".strip())
    if not any(growth.splits.values()):
        raise Stopped(StopReason.FINISHED, f"no item could be drafted from this skill. {RUN_DRY}")
    if len(growth.items) < wanted:
        say(f"The model drafted nothing more that was new and sound. {RUN_DRY}")
    return growth.items
