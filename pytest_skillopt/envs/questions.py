"""The benchmarks whose rows are questions with known answers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePath

from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.envs.choices import labelled, lettered, plain_label, with_choices
from pytest_skillopt.envs.environment import TAG_THE_ANSWER, Data, Environment, with_starting_skill
from pytest_skillopt.envs.rows import Row
from pytest_skillopt.formats.values import as_text, field

CONTEXT_CHARS = 6000
TAG_THE_LETTER = "End your reply with the letter of one choice between <answer> and </answer>."


class SearchQA(Environment):
    """SearchQA (Dunn et al. 2017): quiz clues, answered from search snippets."""

    name = "searchqa"
    defaults = with_starting_skill(name)
    source = (
        "Get SearchQA from https://huggingface.co/datasets/lucadiliello/searchqa and save rows of id, question, "
        "context and answers as train/items.json, val/items.json and test/items.json under env.split_dir."
    )
    fields = ("question", "context", "answer")
    metric = "squad"
    id_columns = ("key",)

    def item(self, row: Row, data: Data) -> Item:
        context = f"{_whole_snippets(row.text('context'))}\n\n{TAG_THE_ANSWER}"
        return Item("", row.text("question"), (self.answer(row.texts("answer", "answers"), data),), context)


def _whole_snippets(context: str) -> str:
    if len(context) <= CONTEXT_CHARS:
        return context
    end = context.rfind("[DOC]", 1, CONTEXT_CHARS + len("[DOC]"))
    return context[: end if end > 0 else CONTEXT_CHARS].rstrip()


class DocVQA(Environment):
    """DocVQA (Mathew et al. 2021): questions about the image of a page."""

    name = "docvqa"
    defaults = with_starting_skill(name)
    source = (
        "Get DocVQA from https://huggingface.co/datasets/lmms-session/DocVQA and save rows of questionId, question, "
        "answers and image_path in train/, val/ and test/ under env.split_dir, with the images under env.data_root."
    )
    fields = ("question", "answer", "image")
    metric = "anls"
    id_columns = ("questionId",)

    def item(self, row: Row, data: Data) -> Item:
        # SkillOpt's own tables may name the image at the end of the question.
        question, _, path = (part.strip() for part in row.text("question").partition("document_path:"))
        check = self.answer(row.texts("answer", "answers", "ground_truth"), data)
        image = data.image(row.text("image", "image_path", required=not path) or path, row)
        return Item("", question, (check,), TAG_THE_ANSWER, files=image)


class LiveMathematicianBench(Environment):
    """LiveMathematicianBench: multiple-choice questions on theorems from recent papers."""

    name = "livemathematicianbench"
    defaults = with_starting_skill(name)
    source = (
        "Get the monthly qa_*_final.json files from "
        "https://huggingface.co/datasets/LiveMathematicianBench/LiveMathematicianBench "
        "and put them in one folder, named by env.data_path."
    )
    fields = ("question", "choices", "answer")
    extractor = "last_choice"

    def row_id(self, row: Row) -> str:
        month, number = (row.text(name, required=False) for name in ("month", "no"))
        return f"{month}:{number}" if month and number else super().row_id(row)

    def item(self, row: Row, data: Data) -> Item:
        if isinstance(inner := row.get("mcq"), Mapping):
            row = replace(row, cells={**row.cells, **inner})
        env, question, choices = data.settings.env, row.text("question"), labelled(row.listed("choices"))
        if isinstance(given := row.get("answer", "correct_choice"), Mapping):
            correct = plain_label(field(given, "label"))
            # The monthly files may list only the wrong choices under "choices".
            if text := as_text(field(given, "text")).strip():
                choices = dict(sorted({correct: text, **choices}.items()))
        else:
            correct = row.text("answer", "correct_choice")
        texts, letter = lettered(choices, correct, f"{env.split_seed}/{question}" if env.shuffle_choices else None)
        aids = [name for name, wanted in (("theorem", env.use_theorem), ("sketch", env.use_sketch)) if wanted]
        context = "\n\n".join([*(f"{name.title()}: {row.text(name)}" for name in aids), TAG_THE_LETTER])
        kinds = row.text("theorem_type", required=False).replace("\n", ", ")
        notes = kinds and f"Kind of theorem: {kinds}"
        return Item("", with_choices(question, texts), (self.answer([letter], data, texts),), context, notes)


class OfficeQA(Environment):
    """OfficeQA (Databricks): figures from U.S. Treasury Bulletins, found with glob, grep and read.

    The workspace holds a question's own bulletins, not the whole corpus. The metric is SkillOpt's, not Databricks'.
    """

    name = "officeqa"
    defaults = with_starting_skill(
        name, {"agent.name": "tools", "agent.tools": ["glob", "grep", "read"], "agent.max_turns": 24}
    )
    source = (
        "Get officeqa_full.csv and the parsed bulletins from https://huggingface.co/datasets/databricks/officeqa "
        "(access is on request). Set env.data_path to the table and env.data_dirs to the folder of .txt files."
    )
    fields = ("question", "answer", "source_files")
    metric = "figures"
    id_columns = ("uid",)

    def roots(self, folder: Path, settings: Settings) -> list[Path]:
        return [path for root in super().roots(folder, settings) for path in (root / "transformed", root)]

    def item(self, row: Row, data: Data) -> Item:
        # One answer, even where it reads like a list.
        question, check = row.text("question"), self.answer([row.text("answer", "ground_truth")], data)
        names = [name.strip() for text in row.texts("source_files") for name in re.split(r"[\r\n,]", text)]
        files = {PurePath(name).name: data.file(name, row) for name in names if name}
        return Item("", question, (check,), TAG_THE_ANSWER, files=files)
