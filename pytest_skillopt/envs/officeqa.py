"""OfficeQA (Databricks): figures from U.S. Treasury Bulletins, found with glob, grep and read."""

from __future__ import annotations

import re
from pathlib import Path, PurePath

from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.envs.environment import TAG_THE_ANSWER, Data, Environment, with_starting_skill
from pytest_skillopt.envs.rows import Row


class OfficeQA(Environment):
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
