"""The `env` section."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from pytest_skillopt.core.settings.base import Section, key


class EnvSettings(Section):
    name: str = key(
        "",
        "The reader of the suite: a [format](formats.md), `triggers`, a [benchmark](environments.md) or a plugin's "
        "reader. Unset, the files decide.",
    )
    columns: dict[str, str] = key(
        {},
        "For a [table](environments.md#a-table-of-questions-and-answers): which column is the `prompt`, the "
        "`answer` and so on.",
    )
    answer_extractor: str = key(
        "", "For a table: [where in a reply](environments.md#finding-the-answer-in-a-reply) the answer stands."
    )
    metric: str = key("", "For a table: [how an answer is compared](environments.md#scoring-it) with the right one.")
    shuffle_choices: bool = key(
        True, "LiveMathematicianBench: shuffle each question's choices once, by `env.split_seed`."
    )
    use_theorem: bool = key(False, "LiveMathematicianBench: show the row's `theorem`.")
    use_sketch: bool = key(False, "LiveMathematicianBench: show the row's `sketch`.")
    max_steps: PositiveInt = key(50, "ALFWorld: the most commands in a game.")

    #: Paths are relative to the suite's folder once the settings are loaded.
    skill_init: str = key("", "The skill's file, if it is not the suite's `SKILL.md`, or [`FILE::NAME`](prompts.md).")
    data_path: str = key("", "One file of items, or a folder of them.")
    split_dir: str = key("", "The folder that holds `train/`, `val/` and `test/`, if it is not the suite's.")
    data_root: str = key("", "For a table or benchmark: a folder in which to look for the files that rows name.")
    data_dirs: list[str] = key([], "More such folders.")

    split_mode: Literal["ratio", "split_dir"] = key(
        "ratio", "With both paths set, `ratio` reads `env.data_path` and `split_dir` reads `env.split_dir`."
    )
    split_ratio: str = key(
        "", "How to [divide one file of items](suites.md#splitting-by-ratio), as `train:val:test`, such as `2:1:7`."
    )
    split_seed: int = key(42, "Another seed divides the items differently.")
    exec_timeout: PositiveFloat = key(120, "Seconds for one attempt at a call to the target or the grader.")

    checks: list[Any] = key([], "[Checks](suites.md#checks-for-the-whole-suite) that are added to every item.")
    ignore_case: bool = key(False, "Text checks ignore letter case, unless they say otherwise.")
    allow_leaks: bool = key(False, "Train though two splits share an item. There is then no held-out verdict.")
    allow_missing_files: bool = key(False, "Run an item even if files that it names are missing.")
    references: bool = key(
        True,
        "Give the target [the skill's other files](skill-folders.md). If false, only the body is sent and trained.",
    )
