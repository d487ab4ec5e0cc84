"""Having a model write items, and keeping the sound ones: `draft` puts each `Source`'s `Draft`s into a `Batch`."""

from pytest_skillopt.drafting.drafts import Draft, stored, wants
from pytest_skillopt.drafting.failures import find_failure
from pytest_skillopt.drafting.files import adding_to, append_item
from pytest_skillopt.drafting.growing import OF_ANOTHER_SPLIT, Growth, grow
from pytest_skillopt.drafting.pipeline import Batch, Source, Wave, draft
from pytest_skillopt.drafting.variations import write_variations
from pytest_skillopt.drafting.writers import writer_for

__all__ = [
    "OF_ANOTHER_SPLIT",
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
    "stored",
    "wants",
    "write_variations",
    "writer_for",
]
