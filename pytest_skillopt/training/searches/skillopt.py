"""The loop of the SkillOpt paper (arXiv 2605.23904): rollout, reflect, aggregate, select, update, gate."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

from pytest_skillopt.core.errors import StopReason
from pytest_skillopt.core.types import Edit, Item, Outcome, Scores
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.history import Stage
from pytest_skillopt.training.search import Search
from pytest_skillopt.training.stages import paper
from pytest_skillopt.training.stages.transcripts import chunks
from pytest_skillopt.training.work import Estimate, Sizes, Work


class SkillOptSearch(Search):
    quotes_examples = False

    async def run(self, training: Training) -> StopReason | None:
        await training.score(training.first, training.validation, "first skill on validation")
        return await _Loop(training).run()

    def estimate(self, sizes: Sizes) -> Estimate:
        settings = sizes.settings
        reflections = math.ceil(sizes.batch / settings.gradient.minibatch_size) + 1
        start = Work(validation=sizes.validation)
        step = Work(sizes.batch, sizes.validation, 2 * sizes.batch if sizes.writes_lines else 2 * reflections + 1)
        epoch_end = Work(optimizer=2)
        if settings.optimizer.use_slow_update:
            epoch_end += Work(min(settings.optimizer.slow_update_samples, sizes.train), sizes.validation)
        whole = start + step * sizes.steps + epoch_end * settings.train.num_epochs
        return Estimate(start + Work(sizes.batch, sizes.validation, reflections), whole, whole)


class _Loop:
    def __init__(self, training: Training) -> None:
        self._training, self._optimizer, self._settings = training, training.optimizer, training.settings
        self._sizes = training.sizes
        self._current = training.first
        self._steps_without_gain = 0

    async def run(self) -> StopReason | None:
        settings, train = self._settings, self._training.train
        for epoch in range(1, settings.train.num_epochs + 1):
            seen: Scores = {}
            order = random.Random(f"{settings.train.seed}/{epoch}").sample(train, len(train))
            for batch in chunks(order, self._sizes.batch):
                if reason := self._reason_to_stop():
                    return reason
                seen |= await self._step(epoch, batch)
            if reason := self._reason_to_stop():
                return reason
            if not self._optimizer.writes_lines:
                await self._end_epoch(epoch, seen)
        return None

    async def _step(self, epoch: int, batch: Sequence[Item]) -> Scores:
        self._optimizer.step += 1
        self._steps_without_gain += 1
        budget = paper.edit_budget(self._settings.optimizer, self._optimizer.step, self._sizes.steps)
        scores = await self._training.score(self._current, batch, "rollout")
        self._optimizer.seen = outcomes = list(scores.values())
        edits = await self._edits(outcomes, budget)
        await self._gate(edits, scores, Stage(epoch, "step", budget))
        return scores

    async def _edits(self, outcomes: Sequence[Outcome], budget: int) -> list[Edit]:
        optimizer, skill, mode = self._optimizer, self._current.skill, self._settings.optimizer.skill_update_mode
        if mode == "full_rewrite_minibatch":
            return await paper.rewrite_from_minibatches(optimizer, skill, outcomes)
        merged = await paper.aggregate(optimizer, skill, await paper.reflect(optimizer, skill, outcomes, budget))
        new = [edit for edit in merged.edits if not optimizer.rejections.bars(edit, skill)]
        # An edit that cannot be applied must not take up the budget. With no other, its refusal is recorded.
        together = self._training.propose(self._current, new).edits  # A new file and its link need each other.
        usable = [edit for edit in new if edit in together or self._training.propose(self._current, [edit]).edits]
        edits = await paper.select(optimizer, skill, usable or new, budget, ranked=merged.ranked)
        if mode == "rewrite_from_suggestions":
            return await paper.rewrite_from_suggestions(optimizer, skill, edits)
        return edits

    async def _gate(self, edits: Sequence[Edit], shown: Scores, stage: Stage) -> None:
        """The candidate becomes the current skill if it is strictly better on validation."""
        training, current = self._training, self._current
        training.history.stage = stage
        candidate = await training.vetted(training.propose(current, edits))
        if candidate.edits and not self._settings.evaluation.use_gate:
            await training.score(candidate, training.validation, "validation")
            training.history.add(candidate, current, "", list(shown.values()), self._optimizer.take_fallbacks())
            self._current = candidate
        else:
            self._current = await training.race([candidate], shown.values(), against=current)
        if training.best is candidate:
            self._steps_without_gain = 0
        elif self._current is not candidate and not training.table.trouble(candidate):
            # Edits that broke nothing fixed nothing either. Of the others, some may be good on their own.
            useless = not training.table.compare(candidate, current).fixed
            self._optimizer.rejections.add(candidate.edits, "no gain", barred=current.skill if useless else False)

    async def _end_epoch(self, epoch: int, seen: Scores) -> None:
        settings, optimizer, current = self._settings.optimizer, self._optimizer, self._current
        guidance, after = [], Scores()
        if settings.use_slow_update:
            # The epoch's first rollouts were made with its earliest skill.
            sample = [outcome.item for outcome in seen.values()][: settings.slow_update_samples]
            after = await self._training.score(current, sample, "slow update")
            guidance = await paper.slow_update(optimizer, current.skill, seen, after)
        if settings.use_meta_skill and epoch < self._settings.train.num_epochs:
            accepted = [change.edit for change in current.changes]
            optimizer.notes = await paper.new_notes(optimizer, current.skill, accepted)
        facts = {"epoch": epoch, "meta_skill": optimizer.notes, "fallbacks": optimizer.take_fallbacks()}
        self._training.history.folder.write_json(f"phases/epoch_{epoch:02d}.json", facts)
        if guidance:
            await self._gate(guidance, after, Stage(epoch, "slow_update", 1))

    def _reason_to_stop(self) -> StopReason | None:
        train = self._settings.train
        if not train.early_stop:
            return None
        if not self._training.table.failing(self._training.best):
            return StopReason.PERFECT
        return StopReason.PATIENCE if 0 < train.patience <= self._steps_without_gain else None
