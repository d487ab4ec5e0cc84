"""LiveMathematicianBench: multiple-choice questions on theorems from recent papers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pytest_skillopt.core.types import Item
from pytest_skillopt.envs.choices import labelled, lettered, plain_label, with_choices
from pytest_skillopt.envs.environment import Data, Environment, with_starting_skill
from pytest_skillopt.envs.rows import Row
from pytest_skillopt.formats.values import as_text, field

TAG_THE_LETTER = "End your reply with the letter of one choice between <answer> and </answer>."


class LiveMathematicianBench(Environment):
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
