"""promptfoo's JavaScript and Python, described for checks/scripts/ to run. Nothing is run here."""

from __future__ import annotations

import re
import shutil
from typing import Any

from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.core.text import digest
from pytest_skillopt.core.types import Place
from pytest_skillopt.importers.foreign import from_place
from pytest_skillopt.importers.promptfoo.cases import Config
from pytest_skillopt.importers.promptfoo.references import FILE, is_file

#: Parts of the context that come from promptfoo's own provider.
_PROVIDERS_OWN = re.compile(
    r"context\??(?:\.|\[[\"']|\.get\([\"'])(trace|logProbs|providerResponse|provider|metadata)\b"
)
_TESTS_OWN = re.compile(r"""context\W{1,3}(?:get\W\W)?test\W{1,4}(?:get\W\W)?(assert|options|threshold)\b""")
_SUFFIXES = {"javascript": re.compile(r"\.[cm]?[jt]s"), "python": re.compile(r"\.py")}


def script(code: str, language: str, config: Config, place: Place) -> dict[str, Any]:
    """Inline code in this language, or a file in the language of its suffix."""
    described: dict[str, Any] = {"language": language, "code": code}
    if code.startswith("package:"):
        raise Unrunnable(f"{code} names a package, which is not loaded")
    if is_file(code):
        name, _, function = code.removeprefix(FILE).partition(":")
        path = config.path_of(name, place)
        language = next((each for each, suffix in _SUFFIXES.items() if suffix.fullmatch(path.suffix)), "")
        if not language:
            raise Unrunnable(f"{name} is neither JavaScript nor Python")
        if not path.is_file():
            raise Unrunnable(f"the file {name} is missing")
        code = config.reading.text(path)
        described = {"language": language, "file": from_place(path, place), "function": function, "hash": digest(code)}
    if used := _PROVIDERS_OWN.search(code):
        raise Unrunnable(f"the code reads context.{used[1]}, which only promptfoo's own provider gives")
    if used := _TESTS_OWN.search(code):
        raise Unrunnable(f"the code reads context.test.{used[1]}, which is not given here")
    if language == "javascript" and not shutil.which("node"):
        raise Unrunnable("JavaScript runs on Node.js, and there is no `node` on the PATH")
    return described
