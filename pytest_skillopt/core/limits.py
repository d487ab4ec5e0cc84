"""What reading refuses. Each error states its limit, and docs/suites.md the main ones."""

from pytest_skillopt.core.errors import InputError

MEGABYTE = 1024 * 1024

FILE_BYTES = 64 * MEGABYTE
#: A workbook is a ZIP archive, so its size on disk says little.
UNPACKED_BYTES = 256 * MEGABYTE
ATTACHMENT_BYTES = 32 * MEGABYTE
FILES_PER_ITEM = 1_000
ITEMS = 200_000
CHECKS_PER_ITEM = 1_000
COLUMNS = 1_000
NESTING = 64
#: Values and characters that a YAML file's aliases add to it.
ALIASED_VALUES = 2_000_000
ALIASED_CHARACTERS = FILE_BYTES
INCLUDE_DEPTH = 16
INCLUDED_FILES = 20_000
REGEX_CHARACTERS = 10_000
REGEX_UNROLLED = 100_000
REGEX_SECONDS = 1.0
#: The steps of all the loops in one rendering of a template.
TEMPLATE_STEPS = 100_000


def too_many_items(where: object) -> InputError:
    return InputError(f"{where}: over the limit of {ITEMS:,} items. Split the suite.")
