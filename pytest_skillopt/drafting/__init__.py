"""Having a model write items, and keeping the sound ones: `draft` puts each `Source`'s `Draft`s into a `Batch`."""

from pytest_skillopt.drafting.drafts import Draft, wants
from pytest_skillopt.drafting.failures import find_failure
from pytest_skillopt.drafting.files import FIXTURES, adding_to, append_item, stored
from pytest_skillopt.drafting.growing import OF_ANOTHER_SPLIT, STARTER_ITEMS, Growth, grow, writes_tasks
from pytest_skillopt.drafting.pipeline import Batch, Source, Wave, draft
from pytest_skillopt.drafting.target import runs_commands, target_of
from pytest_skillopt.drafting.variations import write_variations
from pytest_skillopt.drafting.writers import writer_for

__all__ = [
    "FIXTURES",
    "OF_ANOTHER_SPLIT",
    "STARTER_ITEMS",
    "Batch",
    "Draft",
    "Growth",
    "Source",
    "Wave",
    "adding_to",
    "append_item",
    "draft",
    "find_failure",
    "grow",
    "runs_commands",
    "stored",
    "target_of",
    "wants",
    "write_variations",
    "writer_for",
    "writes_tasks",
]
