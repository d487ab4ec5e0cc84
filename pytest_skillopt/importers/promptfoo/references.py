"""The ways in which a promptfoo config names a file."""

from __future__ import annotations

import re
from typing import Any

from pytest_skillopt.formats.paths import ALTERNATIVES
from pytest_skillopt.suites.layout import SKILL_FILES

FILE = "file://"
_CODE = re.compile(r"\.(?:[cm]?[jt]s|py|rb|go|sh)(?::[\w.]+)?$")
_SKILL_PATH = re.compile(rf"(?i)(?:\S*[/\\])?(?:{'|'.join(map(re.escape, SKILL_FILES))})")


def is_file(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def is_glob(reference: str) -> bool:
    return bool(re.search(r"[*?]|\[.+\]", reference) or ALTERNATIVES.search(reference))


def is_code(reference: str) -> bool:
    return bool(_CODE.search(reference)) or reference.startswith(("exec:", "python:", "package:"))


def names_a_skill(value: Any) -> bool:
    return isinstance(value, str) and len(value) < 1000 and bool(_SKILL_PATH.fullmatch(value))
