"""How much a search may ask for, in rollouts and optimizer requests."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pytest_skillopt.core.settings import Settings

#: Train items beyond so many add nothing to a budget, and the last pass does not try a shorter skill on them.
MOST_SWEPT = 200


@dataclass(frozen=True)
class Sizes:
    """What an estimate rests on."""

    train: int
    validation: int
    settings: Settings
    #: The optimizer is a small model, which is asked for one line at a time.
    writes_lines: bool
    #: The suite is too small to split, so its items are both train and validation.
    small: bool = False
    #: The optimizer can call tools.
    investigates: bool = False

    @property
    def repeats(self) -> int:
        """How often a candidate is run on each item. With few items, one lucky answer would choose the winner."""
        return math.ceil(self.settings.train.repeats / 2) if self.small else 1

    @property
    def batch(self) -> int:
        return min(self.train, self.settings.train.batch_size * self.settings.train.accumulation)

    @property
    def steps(self) -> int:
        """The batches that cover the train split, for every epoch."""
        return self.settings.train.num_epochs * math.ceil(self.train / self.batch)

    @property
    def budget(self) -> int:
        """The default search's rollouts: both splits once for each epoch, and never too few for a whole round."""
        train = self.settings.train
        epochs = train.num_epochs * (min(self.train, MOST_SWEPT) + self.validation) * self.repeats
        return train.max_rollouts or max(epochs, 4 * self.validation * self.repeats + 100)


@dataclass(frozen=True)
class Work:
    train: int = 0
    validation: int = 0
    optimizer: int = 0

    def __add__(self, other: Work) -> Work:
        return Work(self.train + other.train, self.validation + other.validation, self.optimizer + other.optimizer)

    def __mul__(self, times: int) -> Work:
        return Work(self.train * times, self.validation * times, self.optimizer * times)


@dataclass(frozen=True)
class Estimate:
    #: Up to the first candidate that could be exported.
    first_step: Work
    usual: Work
    most: Work
    #: How many train items one request to the optimizer shows. None for a minibatch.
    items_shown: int | None = None
    #: The rollouts that the search may spend, if it has a budget.
    budget: int | None = None


def last_pass_work(sizes: Sizes) -> Work:
    """The last pass stops at this many rollouts, whatever it has yet to try."""
    settings = sizes.settings.optimizer
    if not (settings.use_blame or settings.use_shrink):
        return Work()
    swept = 0 if sizes.small else min(sizes.train, MOST_SWEPT)
    return Work(train=6 * swept, validation=4 * sizes.validation + 200)
