"""Refusing edits that should not be paid for, whatever they would score."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.types import Edit, Item, Skill, SkillKind
from pytest_skillopt.skills.answer_tables import AnswerTables, words
from pytest_skillopt.skills.document import changed_files, document
from pytest_skillopt.skills.edits import CREATE, REMOVE, EditReport, apply_edits
from pytest_skillopt.skills.folder import why_not_new
from pytest_skillopt.skills.links import links_in, needing, targets, text_of
from pytest_skillopt.skills.references import is_document, is_script, named_files, readable_references, reference_texts
from pytest_skillopt.skills.variables import template_objection, vars_of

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
NEW_FILE_CHARS, MOST_NEW_FILES = 20_000, 12
#: No item would miss these.
_FOR_PEOPLE = re.compile(r"(?i)(?:.*/)?(?:licen[cs]e|copying|notice|readme|changelog)[^/]*")


def _training_terms(text: str) -> set[str]:
    return {term.lower() for term in _TRAINING_TALK.findall(text)}


def _pastes(prompt: str, text: str, its_words: str) -> bool:
    """Whether the text, whose `words` are given too, holds a prompt that is given as its `words`."""
    if prompt not in its_words:
        return False
    if len(prompt.split()) >= TELLING_WORDS or len(prompt.encode()) > TELLING_BYTES:
        return True
    phrase = r"[\W_]+".join(prompt.split())
    return bool(re.search(rf"(?<![^\W_]){phrase}{_AS_A_KEY}", text.lower()))


def _is_script(skill: Skill, file: str) -> bool:
    return file in skill.files and is_script(file, skill.files[file])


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
        checks: Mapping[str, CheckType] | None = None,
        path: Path | None = None,
        for_chat: bool = False,
    ) -> None:
        """With `quotes_examples`, an edit may hold train prompts. With `allow_exec`, it may change a script.

        `checks` know the items' answers. Files are created and removed only with `path`, which is the skill's own.
        With `for_chat`, the target has only the files that it is shown.
        """
        self._initial, self._allow_exec = initial, allow_exec
        self._path, self._for_chat = path, for_chat
        #: The skill has every file in its folder, named or not.
        self._is_folder = bool(path and path.name.lower() == "skill.md")
        self._tables = AnswerTables(train, checks or {})
        self._initial_chars = len(initial.body)
        self.max_chars = max_chars or _with_room_to_grow(initial)
        prompts = {words(text) for item in train for text in (item.prompt, item.context) if not quotes_examples}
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
        edits, refused = list(edits), dict[int, str]()
        names = {*skill.files, *(edit.file for edit in edits if edit.op == CREATE and edit.file)}
        while True:
            versions, reports = self._each(skill, edits, refused)
            # Links are judged on what the edits make together. Without one edit, another may be left dangling.
            for index in (index for index, report in enumerate(reports) if report.applied):
                edit, (before, after) = edits[index], versions[index : index + 2]
                if objection := self._loose_end(edit, skill, versions[-1]) or self._link_objection(
                    edit.file, before, after, versions[-1], names
                ):
                    refused[index] = objection
                    break
            else:
                return versions[-1], reports

    def _each(
        self, skill: Skill, edits: Sequence[Edit], refused: Mapping[int, str]
    ) -> tuple[list[Skill], list[EditReport]]:
        """The skill at first and after each edit, by the guards that judge an edit alone."""
        versions, reports = [skill], []
        for index, edit in enumerate(edits):
            edited, (report,) = apply_edits(versions[-1], [edit])
            objection = refused.get(index) or report.reason or self._objection(versions[-1], edited, edit)
            versions.append(versions[-1] if objection else edited)
            reports.append(EditReport(edit, not objection, objection))
        return versions, reports

    def _objection(self, before: Skill, after: Skill, edit: Edit) -> str:
        file = edit.file
        is_code = _is_script(before, file) or _is_script(after, file)
        if is_code and not self._allow_exec:
            return f"{file} is a script, which changes only with --skillopt-allow-exec"
        if edit.op == REMOVE:
            return self._removal_objection(file)
        if file and file not in self._initial.files:
            if objection := self._new_file_objection(after, file):
                return objection
        elif edit.op == CREATE and file in before.files:
            return f"{file} is already there; edit it"
        old, new = document(before, file), document(after, file)
        return (
            self._size_objection(old, new, file)
            or ("" if is_code else self._template_objection(old, new))
            or self._text_objection(old, new)
            or self._table_objection(before, after, file)
        )

    def _new_file_objection(self, skill: Skill, file: str) -> str:
        if not self._path:
            return "no file can be added to this skill"
        if self._for_chat and _is_script(skill, file):
            return f"{file} is a script, and the model can run none"
        if len(skill.files.keys() - self._initial.files.keys()) > MOST_NEW_FILES:
            return f"it takes the skill past {MOST_NEW_FILES} new files"
        why = why_not_new(self._path, file, skill.files[file])
        return why and f"the skill cannot have {file}: {why}"

    def _removal_objection(self, file: str) -> str:
        if file not in self._initial.files:
            return ""
        # Any other prompt lies among files that are not its own.
        if not self._is_folder:
            return "no file can be removed from this skill"
        if _FOR_PEOPLE.fullmatch(file) or (self._for_chat and file not in reference_texts(self._initial)):
            return f"{file} is not there for this model, so nothing would show that it is missed"
        return ""

    def _size_objection(self, before: Skill, after: Skill, file: str) -> str:
        if file:
            is_new = file not in self._initial.files
            most = NEW_FILE_CHARS if is_new else _with_room_to_grow(document(self._initial, file))
            return f"it takes {file} past {most:,} characters" if len(after.body) > most else ""
        if len(after.body) > max(self.max_chars, len(before.body)):
            return f"it takes the skill past {self.max_chars:,} characters (optimizer.max_skill_chars)"
        return ""

    def _loose_end(self, edit: Edit, start: Skill, final: Skill) -> str:
        file = edit.file
        if edit.op == REMOVE and file in start.files and file not in final.files and (users := needing(final, file)):
            return f"{users[0]} still names {file}"
        if edit.op == CREATE and file in final.files:
            given = reference_texts(final) if self._for_chat else named_files(final)
            if file not in given and not (_is_script(final, file) and self._is_folder and needing(final, file)):
                return f"the model would never get to {file}; link to it from the skill"
        return ""

    def _link_objection(self, file: str, before: Skill, after: Skill, final: Skill, names: set[str]) -> str:
        """`before` and `after` lie on either side of an edit to the file. `names` are the files that it may mean."""
        if file and (file not in final.files or _is_script(final, file)):
            return ""
        old, new, kept = (links_in(text_of(skill, file), file, names) for skill in (before, after, final))
        for link in sorted(old - new - kept):
            led_to = targets(link, file, names)
            # A passage may move to a new file, and take its links along.
            moved = any(link in text_of(final, name) for name in final.files.keys() - self._initial.files.keys())
            if not (moved or (led_to and led_to.isdisjoint(final.files))):
                return f"it removes the link to {link}"
        for link in sorted((new - old) & kept):
            is_the_tasks = link in self._own_text and not targets(link, file, self._initial.files)
            if not targets(link, file, final.files) and not is_the_tasks:
                return f"it links to {link}, which does not exist"
        return ""

    def _template_objection(self, before: Skill, after: Skill) -> str:
        if lost := set(_PLACEHOLDER.findall(before.body)) - set(_PLACEHOLDER.findall(after.body)):
            return f"it removes the placeholder {min(lost)}"
        is_embedded = self._initial.kind is SkillKind.EMBEDDED
        return template_objection(before.body, after.body, self._vars, is_embedded=is_embedded)

    def _text_objection(self, before: Skill, after: Skill) -> str:
        if not after.encode().startswith(after.frontmatter.encode(after.encoding, errors="replace")):
            return f"it adds a character that the file's encoding, {after.encoding}, cannot hold"
        if talk := _training_terms(after.body) - _training_terms(before.body) - self._own_terms:
            return f"it speaks of the training process ({min(talk)!r})"
        old, new = ((skill.body, words(skill.body)) for skill in (before, after))
        if any(_pastes(prompt, *new) and not _pastes(prompt, *old) for prompt in self._prompts):
            return "it pastes in a train prompt"
        return ""

    def _table_objection(self, before: Skill, after: Skill, file: str) -> str:
        def is_code(name: str) -> bool:
            return _is_script(after, name) or not is_document(name)

        def is_strict(name: str) -> bool:
            return bool(name) and (is_code(name) or name not in self._initial.files)

        if not is_strict(file):
            return self._tables.in_prose(text_of(before, file), text_of(after, file))
        # Together and since the first skill, so that a table cannot come in a row at a time.
        alike = [n for n in changed_files(self._initial, after) if is_strict(n) and is_code(n) == is_code(file)]
        old, new = ("\n".join(text_of(skill, name) for name in alike) for skill in (self._initial, after))
        return self._tables.in_files(old, new, is_code=is_code(file))
