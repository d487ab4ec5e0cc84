"""Having a model write variations of a small suite's items. The search is never given them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pytest_skillopt.agents.user import USER, user_of
from pytest_skillopt.core.calls import Request
from pytest_skillopt.core.text import count, one_line, tagged
from pytest_skillopt.core.types import Item
from pytest_skillopt.drafting.drafts import Draft, drafts_in, shown_item, task_parts
from pytest_skillopt.drafting.files import save_files, stored
from pytest_skillopt.drafting.pipeline import Batch, Source, Wave, draft
from pytest_skillopt.drafting.target import target_of
from pytest_skillopt.drafting.writers import briefing, shown_skill
from pytest_skillopt.execution.plan import graded_types
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.small_suite import VARIES, items_to_vary, runnable_items, writes_lines
from pytest_skillopt.runs.folder import VARIATIONS
from pytest_skillopt.skills.variables import VARS, vars_of
from pytest_skillopt.suites.splits import family_of

ITEM_CHARS = 8000


class _Original(Source):
    def __init__(self, item: Item, run: Run, batch: Batch) -> None:
        super().__init__(run.plan.suite.settings.train.variations)
        self._item, self._plan, self._batch = item, run.plan, batch
        self._is_graded = bool(graded_types(item, run.session.registry))

    def waves(self) -> Iterator[Wave]:
        yield [self._vary()]

    def name(self, item: Item, number: int) -> str:
        return f"{self._item.id}-v{number}"

    async def _vary(self) -> list[Draft]:
        item, drafts = self._item, []
        marks = {"family": family_of(item), VARIES: item.id} | ({VARS: vars_of(item)} if vars_of(item) else {})
        # The run's plan allows for screening so many, and for no calls of a kind that the original does not take.
        for one in (await self._batch.model.ask(self._request(), drafts_in))[: self.wanted]:
            extra: dict[str, object] = {**task_parts(item), **task_parts(one.item), **marks}
            if user_of(item):
                extra[USER] = {**user_of(item), "brief": (user_of(one.item) or user_of(item))["brief"]}
            files = {**item.files, **one.item.files}
            varied = replace(one.item, extra=extra, files=files, messages=item.messages, place=item.place)
            if not self._is_graded and any(check.type == "grader" for check in varied.checks):
                self._batch.dropped["graded, though its original is not"] += 1
            elif _shape(varied) != _shape(item):
                self._batch.dropped["with other turns than its original"] += 1
            else:
                drafts.append(replace(one, item=varied))
        return drafts

    def _request(self) -> Request:
        item, target = self._item, self._batch.target
        task = f"Write {count(self.wanted, 'variation')}."
        if not self._is_graded:
            task += ' Use no "grader" check.'
        acts = target.acts
        sections = {**shown_skill(self._plan.skill, acts=acts), "test": shown_item(item, ITEM_CHARS)}
        user = "\n\n".join([*(tagged(tag, text) for tag, text in sections.items() if text), task])
        system, salt = briefing("variations", target, acts=acts), f"seed {self._plan.suite.settings.train.seed}"
        return Request.of(system, user, purpose="vary", salt=salt, hints={"reply": {"items": []}})


def _shape(item: Item) -> tuple[int, bool]:
    return len(item.extra.get("turns", ())), bool(user_of(item))


async def write_variations(run: Run) -> list[Item]:
    """The variations that pass the screen, which are stored with the run. A caveat tells of any shortfall."""
    plan, registry = run.plan, run.session.registry
    if not plan.suite.settings.train.variations:
        return []
    run.emit("phase", name="writing variations", items=[])
    model = run.model("optimizer")
    target = target_of(plan.suite, registry, allow_exec=plan.allow_exec)
    batch = Batch(plan.suite, registry, model, run.model("grader") if "grader" in plan.models else model, target)
    sources = [_Original(item, run, batch) for item in items_to_vary(plan, registry)]
    await draft(batch, *sources)
    written = [item for source in sources for item in source.kept]
    if not written:
        why = _why_none(run, batch, tried=bool(sources)).rstrip(".")
        run.caveats.append(f"No variations could be written ({why}), so the suite's items are the only evidence.")
        return []
    for item in written:
        save_files(item, run.folder.path)
    run.folder.write_json(VARIATIONS, {"items": list(map(stored, written)), "dropped": batch.dropped})
    varied = {item.extra[VARIES] for item in written}
    if left := [item.id for item in runnable_items(plan) if item.id not in varied and VARIES not in item.extra]:
        run.caveats.append(f"{count(len(left), 'item')} got no variation: {one_line(', '.join(left), 200)}.")
    return written


def _why_none(run: Run, batch: Batch, *, tried: bool) -> str:
    if batch.failures:
        return str(batch.failures[-1])
    if tried:
        return "the model wrote none that passed the screen"
    if writes_lines(run.plan, run.session.registry):
        return "the optimizer is a small model that writes one line at a time"
    return "an item with set-up commands, its own agent or checks on single turns gets none"
