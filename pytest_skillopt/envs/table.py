"""Any table of questions and answers, read through `env.columns`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.envs.answers import answer_check, extractor_named
from pytest_skillopt.envs.choices import labelled, lettered, require_one_reading, with_choices
from pytest_skillopt.envs.environment import Data, Environment
from pytest_skillopt.envs.rows import Row, columns_named
from pytest_skillopt.formats.values import fold, is_blank

MOST_LABELS = 500
_ANSWER = ("answer", "answers", "target", "label", "expected")
#: These read a reply's layout, which says nothing about the table's own answers.
_BY_LAYOUT = ("tag", "whole", "first_line", "last_line", "label")
#: Columns that look like a field which is read only when it is mapped.
_ONLY_IF_MAPPED = {"choices": "choices", "options": "choices", "image": "image"}


class Table(Environment):
    name = "table"
    source = "Set env.data_path to the table, and put the files that it names beside it or under env.data_root."
    fields = ("prompt", "answer", "context", "choices", "image", "notes")

    def labels(self, rows: Sequence[Row], settings: Settings) -> Sequence[str]:
        if self.scoring(settings)[1] != "label":
            return ()
        found: set[str] = set()
        for row in rows:
            with suppress(ValueError):  # `item` reports it.
                found.update(row.texts(*_ANSWER))
        if len(found) > MOST_LABELS:
            raise InputError(
                f"{rows[0].place.path}: {len(found):,} different answers are over the label extractor's limit of "
                f"{MOST_LABELS}. Choose another env.answer_extractor."
            )
        return tuple(sorted(found))

    def warnings(self, rows: Sequence[Row]) -> Sequence[str]:
        mapped = rows[0].columns
        used = {fold(name) for source in mapped.values() for name in columns_named(source)}
        filled = {name: row for row in rows for name, cell in row.cells.items() if not is_blank(cell)}
        return [
            f"{row.place.path}: the column {name!r} is not sent with the questions. "
            f"To send it, set env.columns.{field} to {name}."
            for name, row in filled.items()
            if (field := _ONLY_IF_MAPPED.get(fold(name))) and field not in mapped and fold(name) not in used
        ]

    def item(self, row: Row, data: Data) -> Item:
        prompt, accepted = row.text("prompt", "question", "input"), row.texts(*_ANSWER)
        metric, extractor = self.scoring(data.settings)
        if "choices" in row.columns:
            choices = labelled(row.listed("choices"))
            require_one_reading(choices, accepted[0])
            texts, letter = lettered(choices, accepted[0], None)
            prompt = with_choices(prompt, texts)
            check = answer_check([letter], metric, data.settings.env.answer_extractor or "choice", texts)
        else:
            check = self.answer([_bare(text, extractor) for text in accepted], data)
        files = data.image(row.text("image"), row) if "image" in row.columns else {}
        context, notes = (row.text(name, required=False) for name in ("context", "notes"))
        return Item("", prompt, (check,), context, notes, files=files)


def _bare(answer: str, extractor: str) -> str:
    """A worked solution that ends "#### 18" is scored as 18, and "(B)" as B."""
    if extractor in _BY_LAYOUT:
        return answer
    try:
        found = extractor_named(extractor)(answer, ())
    except TimeoutError:
        raise ValueError("the regex of env.answer_extractor ran too long on its answer. Simplify it") from None
    if not found and extractor in ("last_number", "choice", "last_choice"):
        raise ValueError(f"the {extractor} extractor finds nothing in its answer {answer[:60]!r}. Correct one of them")
    return found or answer
