"""SearchQA (Dunn et al. 2017): quiz clues, answered from search snippets."""

from __future__ import annotations

from pytest_skillopt.core.types import Item
from pytest_skillopt.envs.environment import TAG_THE_ANSWER, Data, Environment, with_starting_skill
from pytest_skillopt.envs.rows import Row

CONTEXT_CHARS = 6000


class SearchQA(Environment):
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
