"""What the target is asked for each of a config's test cases."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import InputError, Unrunnable
from pytest_skillopt.formats.javascript_values import dump
from pytest_skillopt.formats.values import as_list, as_text, field, map_leaves, mark_read, plain, text_of
from pytest_skillopt.formats.yaml_text import parse_yaml
from pytest_skillopt.importers.promptfoo import nunjucks
from pytest_skillopt.importers.promptfoo.cases import Case, Config
from pytest_skillopt.importers.promptfoo.references import FILE, is_code, is_file, names_a_skill
from pytest_skillopt.importers.promptfoo.templates import Variables, is_literal
from pytest_skillopt.suites.item_keys import FIELDS
from pytest_skillopt.suites.messages import Chat, is_message_list, read_chat

_FILE_NAME = re.compile(r"[\w./*-]+\.(?:txt|md|j2|jsonl?|csv|ya?ml|[cm]?[jt]s|py)(?::\w+)?")
_HOSTED = ("langfuse://", "portkey://", "helicone://")
_DIVIDER = re.compile(r"(?m)^[ \t]*---[ \t]*$")
_NO_TASK = "Follow your instructions."


@dataclass(frozen=True)
class _Prompt:
    #: Text, or JSON whose texts are each a template. Empty if the prompt is the skill, or is code.
    template: Any
    #: As the config writes it.
    source: str
    labels: tuple[str, ...]


class Prompts:
    """A config's prompts. The skill becomes the system prompt, so a prompt that is the skill adds nothing."""

    def __init__(self, config: Config, skill: Path | None = None) -> None:
        self._config, self._skill = config, skill.resolve() if skill else None
        #: The first prompt's references to skills.
        self.skills: list[str] = []
        self._prompts: list[_Prompt] = []
        given = field(config.document, "prompts")
        if isinstance(given, dict) and "$ref" not in given:
            given = [{"id": source, "label": label} for source, label in given.items()]
        with config.problems.at(config.place):
            for entry in as_list(config.inline(given, config.place) if isinstance(given, dict) else given):
                self._add(entry)
        if len(self._prompts) > 1:
            self._warn(f"only the first of its {len(self._prompts)} prompts is used")

    def _warn(self, text: str) -> None:
        self._config.reading.warn(f"{self._config.place.path}: {text}.")

    def _add(self, entry: Any) -> None:
        mark_read(entry, "id")
        source = as_text(field(entry, "raw", "id") if isinstance(entry, dict) else entry, "a prompt")
        labels = (source, *(as_text(field(entry, key)) for key in ("label", "id")))
        try:
            templates = list(self._templates(source))
        except InputError:
            if not self._prompts:
                raise
            templates = [""]  # Only the first is sure to be used.
        self._prompts += [_Prompt(template, source, labels) for template in templates]

    def _templates(self, source: str) -> Iterator[Any]:
        if names_a_skill(source):
            yield self._skill_left_out(source)
        elif not (source.startswith((FILE, "exec:")) or _FILE_NAME.fullmatch(source)):
            yield self._parsed(source)
        elif is_code(source):
            yield ""
        else:
            for path in self._config.matching(source, self._config.place):
                yield from [""] if path == self._skill else self._in_file(path)

    def _skill_left_out(self, reference: str) -> str:
        if not self._prompts:
            self.skills.append(reference)
        return ""

    def _in_file(self, path: Path) -> list[Any]:
        text, suffix = self._config.reading.text(path), path.suffix.lower()
        if suffix == ".txt":
            return [self._parsed(part.strip()) for part in _DIVIDER.split(text) if part.strip()]
        if suffix == ".jsonl":
            return [self._parsed(line) for line in text.split("\n") if line.strip()]
        if suffix == ".csv":
            rows = self._config.reading.document(path, ("prompt", "label"))
            return [self._parsed(as_text(field(row, "prompt") or next(iter(row.values())))) for row in rows]
        if suffix in (".yaml", ".yml"):
            with suppress(InputError, IndexError):  # It may be YAML only once it is rendered.
                return [_map_texts(plain(parse_yaml(text, self._config.place)[0][0]), self._included)]
        return [self._parsed(text)]

    def _parsed(self, text: str) -> Any:
        value = _json(text)
        return text if value is None else _map_texts(value, self._included)

    def _included(self, text: str) -> str:
        if names_a_skill(text):
            return self._skill_left_out(text)
        if not is_file(text) or is_code(text):
            return text
        path = self._config.path_of(text, self._config.place)
        return "" if path == self._skill else self._config.reading.text(path)

    def name_unset_vars(self, known: set[str]) -> None:
        wanted: set[str] = set()

        def gather(template: str) -> None:
            # Logic, or a default, may be there to deal with a var that is not set.
            if not is_literal(template) and not re.search(r"\{%|\|\s*d(efault)?\(| or | if ", template):
                with suppress(Unrunnable):
                    wanted.update(nunjucks.names_in(template))

        _map_texts(self._prompts[0].template if self._prompts else "", gather)
        for name in sorted(wanted - known - {"env"}):
            self._warn(f"no test sets the prompt's var {name}, so it is left empty. Check its spelling and case")

    def _chosen(self, case: Case) -> _Prompt:
        if not self._prompts:
            return _Prompt("{{prompt}}" if "prompt" in case.vars else "", "", ())
        patterns = [as_text(pattern, '"prompts"') for pattern in case.prompts] or ["*"]
        for prompt in self._prompts:
            for label in prompt.labels:
                if any(fnmatchcase(label, pattern) or label.startswith(f"{pattern}:") for pattern in patterns):
                    return prompt
        raise Unrunnable(f"the test is for the prompt {patterns[0]}, and none has that label")

    def as_system(self, case: Case, variables: Variables) -> str:
        """With a simulated user, the prompt is the system prompt. No var is sent that it does not hold."""
        template = self._chosen(case).template
        return variables.render_prompt(template if isinstance(template, str) else dump(template, 2)).strip()

    def fill(self, case: Case, variables: Variables, *, has_images: bool) -> Chat:
        prompt = self._chosen(case)
        if prompt.source.startswith(_HOSTED):
            raise Unrunnable(f"the prompt {prompt.source} is kept by an outside service")
        if not prompt.template and is_code(prompt.source):
            self._warn(
                f"the prompt {prompt.source} is code, which is not run, so each test's vars are sent in its place"
            )
        if isinstance(prompt.template, str):
            if nunjucks.has_tags(prompt.template) and is_literal(prompt.template):
                self._warn("a tag in the prompt is not closed on its line, so, as in promptfoo, no var is filled in")
            filled = _as_chat(variables.render_prompt(prompt.template), self._config)
        else:
            filled = _map_texts(prompt.template, variables.render)
        prefix, suffix = (variables.render_prompt(as_text(case.options[end], end)) for end in ("prefix", "suffix"))
        if not is_message_list(filled):
            text = filled if isinstance(filled, str) else dump(filled, 2)
            if text.strip():
                text = text if prefix else text.lstrip()
                return Chat((), prefix + (text if suffix else text.rstrip()) + suffix, "", "")
            filled = []
        chat = _conversation(filled, has_images) or _from_vars(variables.values)
        return Chat(chat.earlier, prefix + chat.prompt + suffix, chat.system, "")


def _json(text: str) -> Any:
    """The list or the object that the text is, if it is one."""
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.lstrip().startswith(("[", "{")) else None
    return None


def _map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    return map_leaves(value, lambda leaf: change(leaf) if isinstance(leaf, str) else leaf)


def _as_chat(text: str, config: Config) -> Any:
    """A rendered prompt's messages, if it is a list of them in JSON or YAML. Otherwise the text."""
    if text.lstrip().startswith("- role:"):
        try:
            return plain(parse_yaml(text, config.place)[0][0])
        except InputError:
            raise Unrunnable("the prompt is not valid YAML once its vars are filled in") from None
    messages = _json(text)
    if messages is None and re.match(r'\s*\[\s*\{\s*"role"', text):
        raise Unrunnable("the prompt is not valid JSON once its vars are filled in")
    return messages if is_message_list(messages) else text


def _conversation(messages: list[Any], has_images: bool) -> Chat | None:
    """None if every message is empty, as one that held the skill is."""
    said = []
    for message in messages:
        if not isinstance(message, dict) or "content" not in message or message.get("tool_calls"):
            said.append(message)
        elif text := _text(message["content"], has_images):
            said.append({**message, "content": "" if names_a_skill(text) else text})
    said = [message for message in said if not isinstance(message, dict) or message.get("content") != ""]
    if not said:
        return None
    if all(field(message, "role") == "system" for message in said):
        said[-1] = {**said[-1], "role": "user"}
    try:
        chat = read_chat(said)
    except ValueError as error:
        raise Unrunnable(f"the prompt's messages cannot be sent: {error}") from None
    if chat.answer:
        raise Unrunnable("the prompt ends with the start of the assistant's reply, which cannot be sent")
    return chat


def _text(content: Any, has_images: bool) -> str:
    texts = []
    for part in as_list(content):
        kind = str(part.get("type", "text")) if isinstance(part, dict) else "text"
        if isinstance(part, dict) and "text" in part:
            texts.append(text_of(part["text"]))
        elif not isinstance(part, dict):
            texts.append(text_of(part))
        elif not (has_images and "image" in kind):  # An image from a var's file is attached instead.
            raise Unrunnable(f"the prompt has a part of type {kind}, and only text and image files are sent")
    return "\n".join(texts).strip()


def _from_vars(variables: Mapping[str, Any]) -> Chat:
    """With no template, the var that looks like the task is the prompt, and the others are its context."""
    rest = {name: text_of(value) for name, value in variables.items() if text_of(value)}
    task = next((name for name in FIELDS["prompt"] if name in rest), None)
    if task is None and len(rest) == 1 and " " in next(iter(rest.values())):
        task = next(iter(rest))
    prompt = rest.pop(task) if task else _NO_TASK
    return Chat((), prompt, "\n".join(f"{name}: {text}" for name, text in rest.items()), "")
