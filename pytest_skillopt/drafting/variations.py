"""Having a model write variations of a small suite's items. The search is never given them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from importlib.resources import files

from pytest_skillopt.core.calls import Request
from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.text import count, one_line, redact, tagged
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item
from pytest_skillopt.drafting.drafts import Draft, drafts_in, shown_item, stored_check
from pytest_skillopt.drafting.screening import Screen
from pytest_skillopt.execution.plan import graded_types
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.small_suite import VARIES, items_to_vary, runnable_items, writes_lines
from pytest_skillopt.runs.folder import VARIATIONS
from pytest_skillopt.skills.document import system_prompt
from pytest_skillopt.suites.splits import family_of

ITEM_CHARS = 8000
#: The share of their words that two prompts have in common if one is a copy of the other.
COPY = 0.95


class Variations:
    """Writes and screens the variations of one run's items."""

    def __init__(self, run: Run) -> None:
        self._run, self._plan, self._registry = run, run.plan, run.session.registry
        self._wanted = run.plan.suite.settings.train.variations
        self._author = redact(str(run.plan.models["optimizer"]))
        self._dropped: Counter[str] = Counter()
        self._failures: list[str] = []

    async def write(self) -> list[Item]:
        """The variations that pass the screen, which are stored with the run. A caveat tells of any shortfall."""
        if not self._wanted:
            return []
        originals = items_to_vary(self._plan, self._registry)
        self._run.emit("phase", name="writing variations", items=[])
        families = await gather(map(self._vary, originals))
        written = [variation for family in families for variation in family]
        if written:
            self._run.folder.write_json(VARIATIONS, {"items": list(map(_stored, written)), "dropped": self._dropped})
        self._run.caveats += self._caveats(written, tried=bool(originals))
        return written

    async def _vary(self, item: Item) -> list[Item]:
        is_graded = bool(graded_types(item, self._registry))
        try:
            drafts = await self._run.model("optimizer").ask(self._request(item, is_graded), drafts_in)
        except CallError as error:
            self._failures.append(str(error))
            return []
        distinct = self._without_copies(drafts[: self._wanted])
        screened = await gather(self._screened(draft, is_graded) for draft in distinct)
        sound = filter(None, screened)
        marks = {"written_by": self._author, "family": family_of(item), VARIES: item.id}
        return [
            Item(name, draft.prompt, draft.checks, extra=marks, place=item.place)
            for name, draft in zip(self._free_ids(item), sound, strict=False)
        ]

    def _without_copies(self, drafts: Sequence[Draft]) -> list[Draft]:
        prompts = [item.message for item in self._plan.items]
        distinct = []
        for draft in drafts:
            if any(_is_copy(draft.prompt, prompt) for prompt in prompts):
                self._dropped["a copy of another item"] += 1
            else:
                prompts.append(draft.prompt)
                distinct.append(draft)
        return distinct

    def _free_ids(self, item: Item) -> list[str]:
        """Enough ids for the item's variations, none of which the suite uses."""
        taken = {other.id for other in self._plan.items}
        ids = [f"{item.id}-v{number}" for number in range(1, len(taken) + self._wanted + 1)]
        return [name for name in ids if name not in taken]

    def _request(self, item: Item, is_graded: bool) -> Request:
        system = (files("pytest_skillopt.drafting") / "prompts" / "variations.md").read_text(encoding="utf-8").strip()
        task = f"Write {count(self._wanted, 'variation')}."
        if not is_graded:
            task += ' Use no "grader" check.'
        parts = [tagged("skill", system_prompt(self._plan.skill)), tagged("test", shown_item(item, ITEM_CHARS)), task]
        salt = f"seed {self._plan.suite.settings.train.seed}"
        return Request.of(system, "\n\n".join(parts), purpose="vary", salt=salt, hints={"reply": {"items": []}})

    async def _screened(self, draft: Draft, is_graded: bool) -> Draft | None:
        if not is_graded and any(check.type == "grader" for check in draft.checks):
            self._dropped["graded, though its original is not"] += 1
            return None
        screen = Screen(self._registry, self._plan.suite, self._run.model("grader" if is_graded else "optimizer"))
        try:
            sound = await screen.sound(draft)
        except CallError as error:
            self._failures.append(str(error))
            return None
        if sound is None:
            self._dropped["left with no check that can fail"] += 1
        return sound

    def _caveats(self, written: list[Item], *, tried: bool) -> list[str]:
        if self._failures:
            why = self._failures[-1]
        elif tried:
            why = "the model wrote none that passed the screen"
        elif writes_lines(self._plan, self._registry):
            why = "the optimizer is a small model that writes one line at a time"
        else:
            why = "an item with files, earlier turns or tools gets none"
        if not written:
            return [f"No variations could be written ({why.rstrip('.')}), so the suite's items are the only evidence."]
        varied = {variation.extra[VARIES] for variation in written}
        left = [item.id for item in runnable_items(self._plan) if item.id not in varied and VARIES not in item.extra]
        return [f"{count(len(left), 'item')} got no variation: {one_line(', '.join(left), 200)}."] if left else []


def _is_copy(prompt: str, other: str) -> bool:
    return SequenceMatcher(None, prompt.casefold().split(), other.casefold().split()).ratio() >= COPY


def _stored(item: Item) -> dict[str, object]:
    return {"id": item.id, "prompt": item.prompt, "checks": list(map(stored_check, item.checks)), **item.extra}
