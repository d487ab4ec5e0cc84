"""Refusing edits that should not be paid for, whatever they would score."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence

from pytest_skillopt.core.types import Edit, Item, Skill, SkillKind
from pytest_skillopt.skills.document import document
from pytest_skillopt.skills.edits import EditReport, apply_edits
from pytest_skillopt.skills.references import is_script, links, named_paths, readable_references
from pytest_skillopt.skills.variables import template_objection, vars_of

_LINK = re.compile(r"(?<![\w-])(?:references|scripts)/[\w./-]*\w")
#: What a host fills in before the model reads the skill: $ARGUMENTS, ${VAR}, {{ name }}, {name} and !`command`.
_PLACEHOLDER = re.compile(
    r"\$ARGUMENTS(?:\[\d+\])?|\$\{\w+\}|\$[A-Z][A-Z_]{2,}\b|\{\{[^{}\n]{1,80}\}\}|\{[A-Za-z_]\w*\}|!`[^`\n]+`"
)
_TRAINING_TALK = re.compile(
    r"\b(?:train(?:ing)? (?:set|split|items?|examples?|step|run)|validation (?:set|split|score|items?)|held-out"
    r"|rollouts?|minibatch(?:es)?|failed (?:checks?|items?|trajector\w+)|the optimi[sz]er|the grader|epoch \d+)\b",
    re.IGNORECASE,
)
#: A shorter prompt may just name its topic, as any rule on that topic would. Scripts without spaces count by length.
TELLING_WORDS, TELLING_BYTES = 4, 36
#: What follows such a prompt where it is quoted, or is a key in a list of answers.
_AS_A_KEY = r"""[.!]?(?:[?？"”」`]|['’](?!\w)|\s*(?:->|=>|→|\|)|\s+a(?:nswer)?:)"""
GROWTH_CHARS = 8000


def _training_terms(text: str) -> set[str]:
    return {term.lower() for term in _TRAINING_TALK.findall(text)}


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", text.lower()), ""])


def _pastes(prompt: str, text: str, words: str) -> bool:
    """Whether the text, whose `_words` are given too, holds a prompt that is given as its `_words`."""
    if prompt not in words:
        return False
    if len(prompt.split()) >= TELLING_WORDS or len(prompt.encode()) > TELLING_BYTES:
        return True
    phrase = r"[\W_]+".join(prompt.split())
    return bool(re.search(rf"(?<![^\W_]){phrase}{_AS_A_KEY}", text.lower()))


def _with_room_to_grow(skill: Skill) -> int:
    return len(skill.body) + max(len(skill.body), GROWTH_CHARS)


class Guards:
    """Applies edits to a skill, and refuses those that break a rule."""

    def __init__(
        self,
        initial: Skill,
        train: Sequence[Item],
        max_chars: int | None,
        *,
        quotes_examples: bool = False,
        allow_exec: bool = False,
    ) -> None:
        """With `quotes_examples`, an edit may hold train prompts. With `allow_exec`, it may change a script."""
        self._initial, self._allow_exec = initial, allow_exec
        self._initial_chars = len(initial.body)
        self.max_chars = max_chars or _with_room_to_grow(initial)
        prompts = {_words(text) for item in train for text in (item.prompt, item.context) if not quotes_examples}
        self._prompts = [prompt for prompt in prompts if prompt.strip()]
        # A skill about machine learning may well say "validation set".
        own_text = " ".join(
            [initial.text, *readable_references(initial).values(), *(f"{item.message} {item.checks}" for item in train)]
        )
        self._own_terms = _training_terms(own_text)
        self._own_text = own_text
        self._vars = {name for item in train for name in vars_of(item)}

    def fits(self, skill: Skill) -> bool:
        return len(skill.body) <= max(self.max_chars, self._initial_chars)

    def apply(self, skill: Skill, edits: Iterable[Edit]) -> tuple[Skill, list[EditReport]]:
        """Like `apply_edits`, leaving out each edit that a guard refuses."""
        reports = []
        for edit in edits:
            edited, (report,) = apply_edits(skill, [edit])
            if report.applied and (objection := self._objection(skill, edited, edit.file)):
                report = EditReport(edit, False, objection)
            elif report.applied:
                skill = edited
            reports.append(report)
        return skill, reports

    def _objection(self, before: Skill, after: Skill, file: str) -> str:
        if file and is_script(file, before.files[file]) and not self._allow_exec:
            return f"{file} is a script, which changes only with --skillopt-allow-exec"
        old, new = document(before, file), document(after, file)
        return (
            self._size_objection(old, new, file)
            or self._link_objection(old.body, new.body, file)
            or self._text_objection(old, new)
        )

    def _size_objection(self, before: Skill, after: Skill, file: str) -> str:
        if file:
            most = _with_room_to_grow(document(self._initial, file))
            return f"it takes {file} past {most:,} characters" if len(after.body) > most else ""
        if len(after.body) > max(self.max_chars, len(before.body)):
            return f"it takes the skill past {self.max_chars:,} characters (optimizer.max_skill_chars)"
        return ""

    def _link_objection(self, before: str, after: str, file: str) -> str:
        old, new = self._links(before, file), self._links(after, file)
        if lost := old - new:
            return f"it removes the link to {min(lost)}"
        for link in sorted(new - old):
            if not self._exists(link, file) and link not in self._own_text:
                return f"it links to {link}, which does not exist"
        return ""

    def _links(self, text: str, file: str) -> set[str]:
        """Relative links, and any other mention that makes a file part of the skill."""
        found = {path for _, path in links(text)} | set(_LINK.findall(text))
        return found | {path for path in named_paths(text) if self._exists(path, file)}

    def _exists(self, link: str, file: str) -> bool:
        """Whether the link, as it stands in that file, leads to a file or folder of the skill."""
        for start in ("", posixpath.dirname(file)):
            path = posixpath.normpath(posixpath.join(start, link)).lower()
            if any(f"{name.lower()}/".startswith(f"{path}/") for name in self._initial.files):
                return True
        return False

    def _text_objection(self, before: Skill, after: Skill) -> str:
        if not after.encode().startswith(after.frontmatter.encode(after.encoding, errors="replace")):
            return f"it adds a character that the file's encoding, {after.encoding}, cannot hold"
        if lost := set(_PLACEHOLDER.findall(before.body)) - set(_PLACEHOLDER.findall(after.body)):
            return f"it removes the placeholder {min(lost)}"
        is_embedded = self._initial.kind is SkillKind.EMBEDDED
        if objection := template_objection(before.body, after.body, self._vars, is_embedded=is_embedded):
            return objection
        if talk := _training_terms(after.body) - _training_terms(before.body) - self._own_terms:
            return f"it speaks of the training process ({min(talk)!r})"
        old, new = ((skill.body, _words(skill.body)) for skill in (before, after))
        if any(_pastes(prompt, *new) and not _pastes(prompt, *old) for prompt in self._prompts):
            return "it pastes in a train prompt"
        return ""
