"""DocVQA (Mathew et al. 2021): questions about the image of a page."""

from __future__ import annotations

from pytest_skillopt.core.types import Item
from pytest_skillopt.envs.environment import TAG_THE_ANSWER, Data, Environment, with_starting_skill
from pytest_skillopt.envs.rows import Row


class DocVQA(Environment):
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
