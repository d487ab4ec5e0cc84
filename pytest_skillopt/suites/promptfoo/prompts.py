"""What the target is asked for each of a config's test cases."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.suites.formats.json_text import parse_json
from pytest_skillopt.suites.formats.text import read_text
from pytest_skillopt.suites.formats.values import as_list, as_text, field, text_of
from pytest_skillopt.suites.items import FIELDS
from pytest_skillopt.suites.layout import SKILL_FILES
from pytest_skillopt.suites.paths import Includes
from pytest_skillopt.suites.promptfoo.cases import FILE, Config, is_code
from pytest_skillopt.suites.promptfoo.templates import render, vars_in

_SKILL_PATH = re.compile(rf"(?i)(?:\S*[/\\])?(?:{'|'.join(map(re.escape, SKILL_FILES))})")
_FILE_NAME = re.compile(r"[\w./*-]+\.(?:txt|md|j2|json|ya?ml|[cm]?[jt]s|py)(?::\w+)?")
_NO_TASK = "Follow your instructions."


def names_a_skill(value: Any) -> bool:
    return isinstance(value, str) and len(value) < 1000 and bool(_SKILL_PATH.fullmatch(value))


class Prompt:
    """The config's first prompt. The skill becomes the system prompt, so a prompt that is the skill adds nothing."""

    def __init__(self, config: Config, skill: Path | None = None) -> None:
        self._config, self._skill = config, skill
        #: References to skills.
        self.skills: list[str] = []
        self._turns: list[tuple[str, str]] = []
        given = field(config.document, "prompts")
        prompts = list(given) if isinstance(given, dict) else as_list(given)
        if len(prompts) > 1:
            self._warn(f"only the first of its {len(prompts)} prompts is used")
        with config.problems.at(config.place):
            for prompt in prompts[:1]:
                self._load(as_text(field(prompt, "raw", "id") if isinstance(prompt, dict) else prompt, "a prompt"))

        given_vars = {name.partition(".")[0] for case in config.cases for name in case.vars}
        # A template's own logic may set a name, and its tests are skipped anyway.
        wanted = {name for _, template in self._turns if "{%" not in template for name in vars_in(template)}
        if config.cases and (unset := sorted(wanted - given_vars - {"env"})):
            self._warn(f"no test sets the prompt's var {unset[0]}, so it is left empty. Check its spelling and case")

    def _warn(self, text: str) -> None:
        self._config.problems.warnings.append(f"{self._config.place.path}: {text}.")

    def _load(self, given: str) -> None:
        config = self._config
        prompt: Any = given
        if names_a_skill(given):
            self.skills.append(given)
            return
        if given.startswith((FILE, "exec:")) or _FILE_NAME.fullmatch(given):
            if is_code(given):
                self._warn(f"the prompt {given} is code, which is not run, so each test's vars are sent in its place")
                return
            path = Includes(config.project).matching(given.removeprefix(FILE), config.folder, config.place)[0]
            if self._skill and path == self._skill.resolve():
                return
            is_yaml = path.suffix in (".yaml", ".yml")
            prompt = config.read(path) if is_yaml else read_text(path).split("\n---\n")[0]
        if isinstance(prompt, str) and re.match(r'\s*\[\s*\{\s*"', prompt):
            prompt = self._chat(prompt)
        for turn in prompt if isinstance(prompt, list) else [{"content": prompt}]:
            self._add(as_text(field(turn, "role")) or "user", field(turn, "content"))

    def _chat(self, text: str) -> Any:
        try:
            return parse_json(re.sub(r"(\{\{[\w .-]+)\| *dump *\}\}", r'"\1}}"', text), self._config.place)[0][0]
        except InputError:
            return text

    def _add(self, role: str, content: Any) -> None:
        if names_a_skill(content):
            self.skills.append(content)
        elif isinstance(content, str) and content.startswith(FILE) and not is_code(content):
            path = self._config.path_of(content, self._config.place)
            if not self._skill or path != self._skill.resolve():
                self._turns.append((role, read_text(path)))
        else:
            parts = (field(part, "text") if isinstance(part, dict) else part for part in as_list(content))
            self._turns.append((role, "\n".join(map(text_of, parts))))

    def fill(self, variables: Mapping[str, Any]) -> tuple[str, str]:
        """The context and the prompt. Turns before the last become context."""
        turns = [(role, text) for role, template in self._turns if (text := render(template, variables).strip())]
        if turns:
            earlier = (text if role == "system" else f"{role}: {text}" for role, text in turns[:-1])
            return "\n\n".join(earlier), turns[-1][1]
        rest = {name: text for name, value in variables.items() if (text := text_of(value))}
        task = next((name for name in FIELDS["prompt"] if name in rest), None)
        if task is None and len(rest) == 1 and " " in next(iter(rest.values())):
            task = next(iter(rest))
        prompt = rest.pop(task) if task else _NO_TASK
        return "\n".join(f"{name}: {text}" for name, text in rest.items()), prompt
