"""The `train`, `gradient` and `optimizer` sections."""

from __future__ import annotations

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from pytest_skillopt.core.settings.base import Section, key


class TrainSettings(Section):
    search: str = key(
        "race",
        "How to look for a better skill: [`race`](training.md#the-default-search), "
        "[`skillopt`](training.md#the-papers-loop) or a plugin's search.",
    )
    num_epochs: PositiveInt = key(
        4,
        "Limits the length of a search. Each epoch allows one round for each batch that it takes to cover the "
        "train split.",
        le=1000,
    )
    max_rollouts: PositiveInt | None = key(
        None,
        "The most rollouts that training takes, besides the verdict's. Unset, the default search has "
        "[a budget](training.md#the-budget) that follows from the splits and `train.num_epochs`.",
    )
    batch_size: PositiveInt = key(40, "The most train items in a batch.")
    accumulation: PositiveInt = key(1, "The batches in one round.")
    seed: int = key(42, "Orders the items. With another seed the optimizer is asked afresh.")
    early_stop: bool = key(
        True, "Stop scoring a candidate that cannot win, and stop training when there is nothing left to gain."
    )
    patience: NonNegativeInt = key(4, "Training stops after this many rounds in a row with no gain; 0 for never.")
    repeats: PositiveInt = key(
        5, "For a [small suite](small-suites.md): how often each skill answers each item for the result.", le=20
    )
    variations: NonNegativeInt = key(
        6, "For a small suite: how many variations the optimizer writes of each item; 0 for none.", le=20
    )
    prune: bool = key(
        False,
        "The key for `--skillopt-prune`: [shorten the skill](coverage.md#pruning), in place of a search for a "
        "better one.",
    )
    prune_untested: bool = key(False, "Pruning also drops the parts that no item needs.")
    prune_margin: float = key(
        0.1,
        "A pruned or cheaper skill is no worse if a held-out loss of more than this share of the items is ruled out.",
        gt=0,
        lt=1,
    )


class GradientSettings(Section):
    minibatch_size: PositiveInt = key(8, "The items in one request to the optimizer.")
    merge_batch_size: int = key(8, "The lists of edits that are merged in one request.", ge=2)
    failure_only: bool = key(False, "Show the optimizer no answer that passed.")


class OptimizerSettings(Section):
    learning_rate: PositiveInt = key(4, "The most edits in the first step.")
    min_learning_rate: PositiveInt = key(2, "The most edits in the last step.")
    lr_scheduler: Literal["constant", "linear", "cosine", "autonomous"] = key(
        "cosine",
        "How that limit falls from step to step. With `autonomous` the optimizer chooses, up to four times the "
        "learning rate.",
    )
    skill_update_mode: Literal["patch", "rewrite_from_suggestions", "full_rewrite_minibatch"] = key(
        "patch", "Whether a candidate is [edited or written anew](training.md#the-papers-loop)."
    )
    edit_format: Literal["auto", "json", "line"] = key(
        "auto",
        "`json`, or `line` for a [small optimizer](training.md#small-optimizers). `auto` means `line` for `local` "
        "and `json` for any other.",
    )
    use_slow_update: bool = key(True, "Have the optimizer write guidance into the skill at the end of each epoch.")
    slow_update_samples: PositiveInt = key(20, "The items that this guidance draws on.")
    use_meta_skill: bool = key(True, "Let the optimizer keep notes from one epoch to the next.")
    use_blame: bool = key(True, "[The last pass](training.md#the-last-pass) takes out edits that break items.")
    use_shrink: bool = key(True, "The last pass takes out edits that no train or validation item needs.")
    max_items_chars: int = key(
        80_000, "The room for train items in one request, in characters. Lower it for a small context window.", ge=1000
    )
    max_skill_chars: PositiveInt | None = key(
        None,
        "The longest body, in characters. Unset, it may double, or grow by 8,000 if that is more. A limit that "
        "leaves no room to grow gets a warning.",
    )

    def writes_lines(self, embedded: bool) -> bool:
        return self.edit_format == "line" or (self.edit_format == "auto" and embedded)
