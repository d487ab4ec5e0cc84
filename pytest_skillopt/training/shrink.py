"""The last pass: take out the changes that do harm, or that neither pass an item nor save steps, and credit the others.

It only adds rows to the score table. A shorter skill is exported if the table then shows it to be no worse.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Edit, Item
from pytest_skillopt.evidence import confirm, fails, passes
from pytest_skillopt.evidence.confirming import MARGIN, Draw
from pytest_skillopt.evidence.similarity import Similarity, edit_text, item_text, outcome_text
from pytest_skillopt.suites.splits import is_runnable
from pytest_skillopt.training.allowance import OutOfRollouts
from pytest_skillopt.training.candidates import Candidate, Change
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.stages.transcripts import chunks
from pytest_skillopt.training.work import MOST_SWEPT, last_pass_work

#: The items on which a change is tried: those that it most likely fixed, and those that it most likely broke.
PROBES = 3
#: The train items that are scored between two decisions.
SWEPT_AT_ONCE = 8
#: Each pass scores one shorter skill on validation.
PASSES = 4
#: The changes that are looked at, the latest first. Earlier ones stay.
MOST_CHANGES = 32
#: For a pass over a whole split. Among dozens of items, one may fail a few times running by chance.
STRICT_MARGIN = MARGIN + 2


class LastPass:
    """Takes out of the best candidate the changes that it does not need."""

    def __init__(self, training: Training) -> None:
        self._training, self._table = training, training.table
        self._settings = training.settings.optimizer
        #: By a change's edit, the items that are confirmed to fail without it.
        self.needed_by: dict[Edit, list[str]] = {}
        #: The changes that were taken out of some candidate.
        self.dropped: list[Change] = []

    async def run(self) -> None:
        training = self._training
        work = last_pass_work(training.sizes)
        training.allowance.allow(work.train + work.validation)
        # On a few validation items, a mere probe would be scored in full and win by its smaller diff.
        self._table.is_open = False
        with suppress(OutOfRollouts):
            mixed = await self._mixed_loser() if self._settings.use_blame else None
            if not (mixed and await self._shrink(mixed)):
                await self._shrink(training.best)

    async def _mixed_loser(self) -> Candidate | None:
        """The latest loser, if its edits truly fixed one of the best's items and broke another. One may be to blame."""
        best, draw = self._training.best, self._training.draw
        for loser in reversed(self._training.history.losers):
            found = self._table.compare(loser, best)
            builds_on_best = all(change in loser.changes for change in best.changes)
            if builds_on_best and len(loser.changes) > len(best.changes) + 1 and found.fixed and found.broken:
                broken = [item for item in self._training.validation if item.id in found.broken]
                fixed = [item for item in self._training.validation if item.id in found.fixed]
                harms = await _any_difference(draw, best, loser, broken)
                return loser if harms and await _any_difference(draw, loser, best, fixed) else None
        return None

    async def _shrink(self, candidate: Candidate) -> bool:
        """Whether a shorter form of the candidate is now the best."""
        # A single change has been tried already: without it, the skill is the first one.
        if len(candidate.changes) < 2:
            return False
        holder = self._training.best
        changes = candidate.changes[-MOST_CHANGES:]
        unwanted = await gather(self._is_unwanted(candidate, change) for change in changes)
        dropping = [change for change, drop in zip(changes, unwanted, strict=True) if drop]
        dropping = dropping and await self._spared_by_train(candidate, dropping)
        tried = set()
        for _ in range(PASSES):
            if not (shorter := self._without(candidate, dropping)):
                break
            restored = await self._savers(candidate, shorter, dropping)
            if not restored:
                tried.add(shorter.key)
                self._table.admit(shorter)
                lost = await self._lost_items(candidate, shorter)
                restored = await self._restore(candidate, dropping, lost, len(dropping))
            if not restored and self._settings.use_blame:
                # A good change looks useless while a harmful one overrules it.
                failing = self._most_alike(shorter, dropping, self._table.failing(shorter))
                restored = await self._restore(candidate, dropping, failing[:PROBES], PROBES)
            if not restored:
                break
            dropping = [change for change in dropping if change not in restored]
        best = self._training.best
        # A loser may shrink back to the skill that it lost to, which is no step.
        if best.key in tried and best.key != holder.key:
            self.dropped = [change for change in candidate.changes if change.edit not in _edits(best)]
            self._training.history.add_last_pass(best, candidate)
        return best.key in tried

    async def _is_unwanted(self, candidate: Candidate, change: Change) -> bool:
        shorter, draw = self._without(candidate, [change]), self._training.draw
        if shorter is None:
            return False
        harmed = 0
        if self._settings.use_blame:
            for item in self._broken_since(candidate, change)[:PROBES]:
                if await fails(draw, candidate, item):
                    harmed += await confirm(draw, shorter, candidate, item)
        if not (harmed or self._settings.use_shrink):
            return False
        needed = []
        for item in self._likeliest_fixed(candidate, change)[:PROBES]:
            if await confirm(draw, candidate, shorter, item):
                needed.append(item.id)
            if len(needed) > harmed:
                self.needed_by[change.edit] = needed
                return False
        return True

    def _broken_since(self, candidate: Candidate, change: Change) -> list[Item]:
        """Items that fail now, and were not known to fail before the change."""
        failing = [item for item in self._table.failing(candidate) if self._table.value(change.before, item) == 1]
        return self._most_alike(candidate, [change], failing)

    def _likeliest_fixed(self, candidate: Candidate, change: Change) -> list[Item]:
        """Items that pass now, and were not known to pass before the change."""
        fixed = [item for item in self._table.passing(candidate) if self._table.value(change.before, item) != 1]
        return self._most_alike(candidate, [change], fixed)

    def _most_alike(self, candidate: Candidate, changes: Sequence[Change], items: Sequence[Item]) -> list[Item]:
        outcomes = self._table.scores(candidate, items).values()
        similarity = Similarity([outcome_text(outcome) for outcome in outcomes])
        return [items[index] for index in similarity.ranked(_text(changes))]

    async def _spared_by_train(self, candidate: Candidate, dropping: list[Change]) -> list[Change]:
        """Those that train does without, since validation may lack a topic. Of a large split, the most alike are tried.

        Each item is tried once. A change returns as soon as it is missed, so its other items need no repeats.
        """
        deciding = {item.id for item in self._table.deciding}
        items = [item for item in self._training.train if item.id not in deciding and is_runnable(item)]
        ranked = Similarity(list(map(item_text, items))).ranked(_text(dropping))
        unmended = []
        for batch in chunks([items[index] for index in ranked[:MOST_SWEPT]], SWEPT_AT_ONCE):
            if not (shorter := self._without(candidate, dropping)):
                break
            await self._training.score(shorter, batch, "last pass")
            for item in batch:
                if self._table.value(shorter, item) != 1 and await self._is_lost(item, candidate, dropping):
                    restored = await self._restore(candidate, dropping, [item], len(dropping))
                    dropping = [change for change in dropping if change not in restored]
                    unmended += [] if restored else [item]
        # A change that returned for a later item may have mended these too.
        return [] if any(await gather(self._is_lost(item, candidate, dropping) for item in unmended)) else dropping

    async def _is_lost(self, item: Item, candidate: Candidate, dropping: Sequence[Change]) -> bool:
        shorter, draw = self._without(candidate, dropping), self._training.draw
        if not shorter or (await draw(shorter, item, 0)).hard or not await passes(draw, candidate, item):
            return False
        # An item that cannot be scored has not shown that it does without them.
        return self._table.value(shorter, item) is None or await fails(draw, shorter, item, STRICT_MARGIN)

    def _without(self, candidate: Candidate, changes: Sequence[Change]) -> Candidate | None:
        """None if there is nothing to take out, or what is left is no skill that the guards allow."""
        shorter = candidate.without(changes, "last pass") if changes else None
        return shorter if shorter and self._training.guards.fits(shorter.skill) else None

    async def _savers(self, candidate: Candidate, shorter: Candidate, dropping: Sequence[Change]) -> list[Change]:
        """Score the shorter skill, and find the changes without which an item keeps taking more."""
        training, table = self._training, self._table
        await training.score(shorter, training.validation, "last pass")
        items = {item.id: item for item in (*training.validation, *training.train)}
        savings = {key: table.saving(candidate, shorter, [item]) for key, item in items.items()}
        dearest = sorted((key for key in items if savings[key].cheaper), key=lambda key: -savings[key].share)
        savers: list[Change] = []
        for item in [items[key] for key in dearest[:PROBES]]:
            # Its first run chose the item, and so proves nothing.
            if await self._keeps_saving(candidate, shorter, item, MARGIN + 1):
                # Each goes with those before it, so of two that save the same steps, one stays.
                spare: list[Change] = []
                for change in [change for change in dropping if change not in savers]:
                    if without := self._without(candidate, [*spare, change]):
                        saves = await self._keeps_saving(candidate, without, item, MARGIN)
                        (savers if saves else spare).append(change)
        return savers

    async def _keeps_saving(self, longer: Candidate, shorter: Candidate, item: Item, repeats: int) -> bool:
        for repeat in range(repeats):
            await gather(self._training.draw(candidate, item, repeat) for candidate in (longer, shorter))
            saving = self._table.saving(longer, shorter, [item])
            if saving.cheaper - saving.dearer <= repeat:
                return False
        return True

    async def _lost_items(self, candidate: Candidate, shorter: Candidate) -> list[Item]:
        """Run again each deciding item that the shorter skill seems to have lost."""
        training = self._training
        flipped = [item for item in self._table.failing(shorter) if self._table.value(candidate, item) == 1]
        differs = partial(confirm, training.draw, bad=shorter, margin=STRICT_MARGIN)
        confirmed = await gather(differs(good=candidate, item=item) for item in flipped)
        # An earlier loser may now lead on items that the shorter skill missed by chance.
        leader = training.best
        missed = [item for item in self._table.failing(shorter) if self._table.value(leader, item) == 1]
        await gather(differs(good=leader, item=item) for item in missed)
        return [item for item, lost in zip(flipped, confirmed, strict=True) if lost]

    async def _restore(
        self, candidate: Candidate, dropping: Sequence[Change], lost: Sequence[Item], most: int
    ) -> list[Change]:
        """For each item, the first of the `most` likeliest changes whose return mends it."""
        similarity = Similarity([edit_text(change.edit) for change in dropping])
        without_all = candidate.without(dropping) or candidate
        restored: list[Change] = []
        for item in lost:
            suspects = [dropping[index] for index in similarity.ranked(item_text(item))]
            for change in dict.fromkeys([*restored, *suspects[:most]]):
                longer = candidate.without([other for other in dropping if other is not change])
                if longer and await _mends(self._training.draw, longer, without_all, item):
                    self.needed_by.setdefault(change.edit, []).append(item.id)
                    restored.append(change)
                    break
        return restored


def _text(changes: Sequence[Change]) -> str:
    return " ".join(edit_text(change.edit) for change in changes)


async def _any_difference(draw: Draw[Candidate], good: Candidate, bad: Candidate, items: Sequence[Item]) -> bool:
    for item in items[:PROBES]:
        if await confirm(draw, good, bad, item):
            return True
    return False


async def _mends(draw: Draw[Candidate], longer: Candidate, shorter: Candidate, item: Item) -> bool:
    """As `confirm`, in the order that is cheaper when most tries fail."""
    return await passes(draw, longer, item) and await fails(draw, shorter, item)


def _edits(candidate: Candidate) -> list[Edit]:
    return [change.edit for change in candidate.changes]
