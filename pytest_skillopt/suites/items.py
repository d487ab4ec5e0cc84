"""An item as it is written, in any of its spellings, into an `Item`."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.mocks import MOCKS, Mock
from pytest_skillopt.agents.user import USER, user_in
from pytest_skillopt.checks.answers import ANSWER_CHECKS
from pytest_skillopt.core.text import canonical, digest, slug
from pytest_skillopt.core.types import Check, Item, Place, is_note_key
from pytest_skillopt.formats import values
from pytest_skillopt.formats.values import (
    as_flag,
    as_id,
    as_list,
    as_text,
    fold,
    is_blank,
    mark_read,
    skip_reason,
    text_of,
)
from pytest_skillopt.suites.attachments import Attachments, MissingFile
from pytest_skillopt.suites.check_specs import (
    ON_FILE_TEXT,
    action_type,
    cell_values,
    column_type,
    known_type,
    make_check,
    parse_checks,
)
from pytest_skillopt.suites.files import TABLES, entries_of, unread_lists
from pytest_skillopt.suites.item_keys import (
    COLUMNS,
    FIELDS,
    READ_LATER,
    REFERENCES,
    advice_on,
    as_prose,
    is_field,
    is_trigger_case,
    sorted_keys,
)
from pytest_skillopt.suites.messages import Chat, is_message_list, read_chat
from pytest_skillopt.suites.mock_specs import merged, read_mocks
from pytest_skillopt.suites.prose import parse_assertions
from pytest_skillopt.suites.reading import Reading
from pytest_skillopt.suites.splits import own_split
from pytest_skillopt.suites.turns import read_turns, read_user
from pytest_skillopt.suites.variables import read_vars, with_vars_filled

_DESCRIBED = "The answer does what this describes: "
#: The key in `Item.extra` of the reason that a whole item cannot be run.
SKIPPED = "_skipped"
EMPTY_PROMPT = "the task's prompt is empty, and a model cannot be sent nothing"
#: Stands for the prompt of an item that is skipped for lack of one.
NOT_RUN = "(not run)"
NO_ASSERTIONS = Check("none", skip="the item has no assertions")


def with_ignore_case(checks: Sequence[Check], ignore: bool) -> tuple[Check, ...]:
    """The checks, with `ignore_case` set on the built-in ones that compare text. A check's own choice wins."""
    completed = []
    for check in checks:
        kind = ANSWER_CHECKS.get(check.type)
        if check.type in ON_FILE_TEXT or (kind and "ignore_case" in kind.options):
            check = replace(check, options={"ignore_case": ignore, **check.options})
        completed.append(check)
    return tuple(completed)


def skipped(item: Item, reason: str) -> Item:
    checks = tuple(replace(check.stand_in or check, skip=_reason(check) or reason, detail="") for check in item.checks)
    return replace(item, checks=checks, extra={**item.extra, SKIPPED: reason})


def _reason(check: Check) -> str:
    return check.stand_in.skip if check.stand_in else check.skip


class Ids:
    """Ids for items that have none. They follow from the text, so adding an item renames no other."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def named(self, name: str) -> str:
        """The same however the name's accents are encoded."""
        return self.unique(slug(unicodedata.normalize("NFC", name)))

    def unique(self, name: str) -> str:
        self._seen[name] += 1
        return name if self._seen[name] == 1 else f"{name}-{self._seen[name]}"

    def of(self, *content: object, prefix: str = "item") -> str:
        return self.unique(f"{prefix}-{digest(*map(_composed, content))[:10]}")


def _composed(content: object) -> object:
    """An id decides its item's split, so it must not follow how an editor encodes accents."""
    if isinstance(content, dict):
        return {key: _composed(value) for key, value in content.items()}
    return canonical(content) if isinstance(content, str) else content


@dataclass
class ItemFiles:
    """Reads one suite's files of items into `splits`."""

    attachments: Attachments
    reading: Reading
    #: The file was written for another tool, so an item whose files are missing is skipped and not refused.
    foreign: bool = False
    #: Files not to attach. An item that names the skill would show the target its first version for ever.
    unattached: Collection[str] = ()
    splits: dict[str, list[Item]] = field(default_factory=dict)
    _ids: Ids = field(default_factory=Ids)
    #: For each key of `Item.extra`, whether it is used or has had its warning.
    _explained: dict[str, bool] = field(default_factory=dict)

    def add(self, path: Path, split: str = "all") -> None:
        start = Place(str(path), 1)
        with self.reading.problems.at(start):
            entries, around = entries_of(self.reading.document(path, COLUMNS), start)
            for key in unread_lists(around, entries):
                self.reading.warn(f"{path}: the list {key!r} is not read. Move its items to the list that is.")
                mark_read(around, key)
                for entry in around[key]:
                    mark_read(entry, *(entry if isinstance(entry, dict) else ()))
            mark_read(around, "skill_name", "skill")
            shared = parse_checks(values.field(around, "checks"), start)
            ignore_case = values.field(around, "ignore_case")
            mocks = cache(partial(self._mocks, values.field(around, "mocks"), start))
            if not self.foreign:
                mocks()  # So that a fault in them is told once, and not for each item.
            shared_vars = read_vars(values.field(around, "vars"))
            for entry, place in entries:
                if self.foreign and is_trigger_case(entry):
                    self.reading.warn(f"{path}: its should_trigger cases are left out. Move them to a trigger set.")
                    mark_read(entry, *entry)
                    continue
                label = values.field(entry, *FIELDS["id"])
                with self.reading.problems.at(place if label is None else f"{place}: item {str(label)[:80]!r}"):
                    own, item = self._item(entry, place, shared, mocks, shared_vars, ignore_case)
                    if own and split not in ("all", own):
                        raise ValueError(f"its split is {own}, but it lies in the {split} split. Move it")
                    self.splits.setdefault(own or split, []).append(item)

    def _mocks(self, given: Any, place: Place) -> list[Mock]:
        def load(name: str) -> Any:
            folders = Path(place.path).parents[:2]  # The suite is above train/ or evals/.
            home = next((folder for folder in folders if (folder / name).is_file()), folders[0])
            return self.reading.document(self.reading.existing(name, home, place))

        return read_mocks(given, place, load)

    def _item(
        self,
        entry: Any,
        place: Place,
        shared: list[Check],
        mocks: Callable[[], list[Mock]],
        shared_vars: dict[str, Any],
        ignore_case: Any,
    ) -> tuple[str, Item]:
        if not isinstance(entry, dict):
            raise ValueError(f'{str(entry)[:40]!r} is not an item. Write an object with "id", "prompt" and "checks"')
        known, columns, extra = sorted_keys(entry)
        mark_read(entry, *(key for key in entry if key not in extra and (is_field(key) or column_type(key))))
        try:
            declared = [*self._mocks(known.get("mocks"), place), *mocks()]
            turn_checks, unusable = self._conversation(entry, known, extra, place), ""
        except ValueError as error:
            if not self.foreign:
                raise
            declared, turn_checks, unusable = [], [], str(error)
        self._note_unread(entry, extra, place)
        chat, unsent = self._chat_or_why_not(entry, known, place)
        user = user_in(extra)
        prompt = chat.prompt
        context = "\n\n".join(filter(None, (chat.system, as_prose(known.get("context")))))
        if chat.answer:
            known.setdefault("expected_output", chat.answer)
            extra.setdefault("expected_output", chat.answer)
        if not prompt and unusable:
            prompt = NOT_RUN
        if not prompt and not user:
            mark_read(entry, *entry)
            filled = [repr(key[:40]) for key, value in entry.items() if not is_blank(value)]
            raise ValueError(f'it has no "prompt", only {", ".join(filled[:8]) or "blanks"}. Add one, or remove it')
        at_the_end = self._checks(known, columns, place, values.field(entry, *REFERENCES))
        checks = (*turn_checks, *(c for c in at_the_end if not (turn_checks and c is NO_ASSERTIONS)), *shared)
        if not all(map(_is_built_in, checks)):  # Another plugin's check may read any key.
            mark_read(entry, *extra)
        if (ignore_case := known.get("ignore_case", ignore_case)) is not None:
            checks = with_ignore_case(checks, as_flag(ignore_case, '"ignore_case"'))
        own_vars = read_vars(known.get("vars"))
        images = [as_text(name, "an image") for name in _names(known.get("images"))]
        name = as_id(known.get("id")) or self._ids.of(context, prompt, *chat.earlier, *user.values(), *own_vars.items())
        item = Item(
            id=name,
            prompt=prompt,
            messages=chat.earlier,
            checks=checks,
            context=context,
            notes=_notes(known, extra),
            must_pass=as_flag(known.get("must_pass"), '"must_pass"'),
            extra={**extra, MOCKS: own} if (own := merged(declared, name)) else extra,
            place=place,
        )
        item = with_vars_filled(item, {**shared_vars, **own_vars})
        if reason := skip_reason(known.get("skip")) or unsent or unusable:
            return own_split(known.get("split")), skipped(replace(item, checks=checks or (NO_ASSERTIONS,)), reason)
        return own_split(known.get("split")), self._attached(item, _names(known.get("files")), images)

    def _conversation(
        self, entry: dict[str, Any], known: dict[str, Any], extra: dict[str, Any], place: Place
    ) -> list[Check]:
        """Put the item's user and turns in `extra`, as agents read them. Gives the turns' own checks."""
        if (key := next((key for key in extra if fold(key) == USER), None)) and (user := read_user(entry[key])):
            mark_read(entry, key)
            del extra[key]
            extra[USER] = user
        extra.pop("turns", None)
        turns = read_turns(values.field(entry, "turns"), place)
        opens = bool(turns) and not (known.get("prompt") or known.get("messages"))
        if opens:
            known["prompt"] = turns[0][0]
        if later := [text for text, _ in turns[opens:]]:
            extra["turns"] = later
        checks = []
        for number, (_, keys) in enumerate(turns, 1 if opens else 2):
            own, columns, rest = sorted_keys(keys)
            checked = ("checks", "assertions", "expected_output", "expected")
            mark_read(keys, *(name for kind in checked for name in FIELDS[kind]), *filter(column_type, keys))
            found = self._checks(own, columns, place, values.field(rest, *REFERENCES))
            checks += [replace(check, turn=number) for check in found if check is not NO_ASSERTIONS]
        return checks

    def _chat_or_why_not(self, entry: dict[str, Any], known: dict[str, Any], place: Place) -> tuple[Chat, str]:
        """What cannot be sent skips its item where another tool would run the suite."""
        try:
            chat = self._chat(known, place)
        except ValueError as error:
            if not (known.get("messages") and self.foreign):
                raise
            return Chat((), text_of(known.get("prompt")) or NOT_RUN, "", ""), f"its messages cannot be sent: {error}"
        if self.foreign and not chat.prompt and isinstance(entry.get("prompt"), str):
            mark_read(entry, "prompt")
            return replace(chat, prompt=NOT_RUN), EMPTY_PROMPT
        return chat, ""

    def _chat(self, known: dict[str, Any], place: Place) -> Chat:
        prompt, messages = known.get("prompt"), known.get("messages")
        if messages is None and is_message_list(prompt):  # As in OpenAI's evals: {"input": [...]}.
            prompt, messages = None, prompt
        prompt = as_text(prompt, '"prompt"')
        if messages is None:
            return Chat((), prompt, "", "")
        if prompt and not is_message_list(messages) and not _is_json_list(messages):
            # A plugin's agent may read the key from `Item.extra` in a shape of its own.
            self.reading.warn(f'{place.path}: "messages" is not sent, since it is no list of roles and contents.')
            return Chat((), prompt, "", "")
        chat = read_chat(messages, prompt)
        if chat.system:
            self.reading.warn(
                f"{place.path}: the skill is the system prompt, so system messages are sent as the item's context. "
                "Remove any that repeat the skill."
            )
        return chat

    def _note_unread(self, entry: dict[str, Any], extra: dict[str, Any], place: Place) -> None:
        """A key with a likely cause gets a warning of its own. `Reading` names the other unused ones together."""
        for key in sorted(extra.keys() - self._explained.keys() - ({USER} if user_in(extra) else set())):
            advice = advice_on(key, self.foreign)
            self._explained[key] = bool(advice) or is_note_key(key) or fold(key) in map(fold, READ_LATER)
            if advice:
                self.reading.warn(f"{place}: the key {key!r} is not read{advice}")
        mark_read(entry, *(key for key in extra if self._explained.get(key)))
        mark_read(entry, *(key for key, value in entry.items() if is_blank(value) and self._explained.get(key)))

    def _checks(
        self, known: dict[str, Any], columns: list[tuple[str, Any]], place: Place, reference: Any
    ) -> list[Check]:
        written = [check for given in known.get("checks", ()) for check in parse_checks(given, place)]
        asserted = []
        for given in known.get("assertions", ()):
            asserted += parse_assertions(given, place, lenient=self.foreign)
        if written:  # Prose beside checks describes them.
            asserted = [check for check in asserted if check.type != "grader" and not check.skip]
        checks = [*written, *_column_checks(columns, place), *(check for check in asserted if check not in written)]
        if written or asserted:
            # Another plugin's check may read the expected answer.
            if "expected" in known and all(known_type(check.type) or action_type(check.type) for check in checks):
                self.reading.warn(
                    f"{place.path}: an expected answer beside checks or assertions is not checked. "
                    "Rename the key to equals, contains, number or grader to check it."
                )
            return checks
        if "expected_output" in known:
            checks.append(Check("grader", _DESCRIBED + as_prose(known["expected_output"])))
        if "expected" in known:
            checks += [make_check("icontains", each) for each in as_list(known["expected"])]
            self.reading.warn(
                f"{place.path}: an item with an expected answer passes only when the answer contains it, "
                "in any letter case. Rename the key to equals, contains, number or grader to choose."
            )
        if checks or not self.foreign:
            return checks
        return [Check("grader", _DESCRIBED + as_prose(reference))] if reference else [NO_ASSERTIONS]

    def _attached(self, item: Item, *lists: Any) -> Item:
        try:
            loaded = (self.attachments.load(given, item.place) for given in lists if given)
            files = {name: data for each in loaded for name, data in each.items() if name not in self.unattached}
        except MissingFile as missing:
            if not self.foreign:
                raise ValueError(f"{missing}. {missing.fix}") from None
            return skipped(item, str(missing))
        return replace(item, files=files) if files else item


def _is_built_in(check: Check) -> bool:
    return bool(check.skip or check.type in ANSWER_CHECKS or known_type(check.type) or action_type(check.type))


def _notes(known: dict[str, Any], extra: dict[str, Any]) -> str:
    """The author's notes, with what keys such as `expected_output`, or an assertion's `trap`, say."""
    remarks = [(key, value) for key, value in extra.items() if is_note_key(key)]
    for given in known.get("assertions", ()):
        for assertion in as_list(given):
            if isinstance(assertion, dict) and (trap := values.field(assertion, "trap", "pitfall", "rationale", "why")):
                remarks.append(("trap" if values.field(assertion, "trap", "pitfall") else "why", trap))
    lines = [as_prose(known.get("notes")), *(f"{key}: {text_of(value)}" for key, value in remarks)]
    return "\n".join(filter(None, lines))


def _column_checks(columns: list[tuple[str, Any]], place: Place) -> list[Check]:
    checks = []
    for name, value in columns:
        is_one = not isinstance(value, list) or name.endswith(("all", "any", "none", "equals"))
        given = [value] if is_one else value
        if place.path.lower().endswith(TABLES):
            given = [each for cell in given for each in cell_values(name, cell)]
        checks += [make_check(name, each) for each in given]
    return checks


def _is_json_list(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith("[")


def _names(given: Any) -> Any:
    """A table's cell holds one name on each line, or between bars."""
    if isinstance(given, str):
        return [name.strip() for name in given.replace("|", "\n").splitlines() if name.strip()]
    return given or []
