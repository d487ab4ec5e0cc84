"""Filling in a test's vars, in the order and with the exceptions that promptfoo has."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.formats.javascript_values import bounded, printed
from pytest_skillopt.importers.promptfoo import nunjucks

_PLAIN_TAG = re.compile(r"\{\{\s*+(\w++)\s*+\}\}", re.ASCII)
_UNCLOSED_TAG = re.compile(r"(?:\{%[^%\n]*+|\{\{[^}\n]*+|\{#[^#\n]*+)(?:\n|\Z)")
_RAW_BLOCK = re.compile(r"\{%\s*raw\s*%\}")
_ENV_NAME = re.compile(r"\benv(?:\.|\[[\"'])(\w+)")
#: promptfoo fills one var into another this many times.
_PASSES = 5


class Variables:
    """One test's vars. `unknowable` gives, by name, why a value that promptfoo would have cannot be had here."""

    def __init__(self, values: Mapping[str, Any], env: Mapping[str, Any], unknowable: Mapping[str, str]) -> None:
        self._env, self._unknowable = env, unknowable
        self.values = {
            name: each.removesuffix("\n") if isinstance(each, str) else each for name, each in values.items()
        }
        for _ in range(_PASSES):
            for name, value in self.values.items():
                tag = _PLAIN_TAG.search(value) if isinstance(value, str) else None
                if tag and tag[1] in self.values:
                    self.values[name] = bounded(value.replace(tag[0], printed(self.values[tag[1]]), 1))

    def render(self, template: str) -> str:
        """As an assertion's value, or a text in a JSON prompt, is rendered."""
        return self._render(template, self.values)

    def render_prompt(self, template: str) -> str:
        """In a prompt of plain text, each var is first rendered as a template too."""
        if is_literal(template):
            return template
        used = nunjucks.names_in(template) & self.values.keys()
        return self._render(template, {name: self._rendered_var(self.values[name]) for name in used})

    def _rendered_var(self, value: Any) -> Any:
        """A var often holds code or a template of its own, which stays as it is written."""
        if not isinstance(value, str) or is_literal(value):
            return value
        named = set(re.findall(r"(?:\{\{|\{%\s*+if\b|\bin\b(?=\s++\w++\s*+%\}))\s*+([A-Za-z_]\w*+)", value))
        looped = set(re.findall(r"\{%\s*+for\s++(\w++)", value))
        self._require_known(named)
        if named - looped - self.values.keys() - {"env"}:
            return value
        try:
            return self.render(value)
        except nunjucks.NotATemplate:
            return value

    def _render(self, template: str, values: Mapping[str, Any]) -> str:
        names = nunjucks.names_in(template)
        self._require_known(names)
        used = {name: values[name] for name in names if name in values}
        if "env" in names and "env" not in used:
            wanted = set(_ENV_NAME.findall(template))
            if not wanted or wanted - self._env.keys():
                raise Unrunnable("the template reads the environment, which may hold secrets and is not read")
            used["env"] = self._env
        return nunjucks.render(template, used)

    def _require_known(self, names: set[str] | frozenset[str]) -> None:
        for name in sorted(names & self._unknowable.keys()):
            raise Unrunnable(self._unknowable[name])


def is_literal(text: str) -> bool:
    """promptfoo takes a text with an unclosed tag as it is."""
    return not nunjucks.has_tags(text) or bool(_UNCLOSED_TAG.search(text) and not _RAW_BLOCK.search(text))
