"""SpreadsheetBench (Ma et al. 2024): the model writes a program, which must turn each workbook into its answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

from pytest_skillopt.agents.conversation import Conversation
from pytest_skillopt.agents.sandbox import ending, require_commands, run_command
from pytest_skillopt.agents.workspace import Refused, fresh_workspace
from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.extensions import Agent, Attempt, CheckType, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import clip
from pytest_skillopt.core.threads import in_daemon_thread
from pytest_skillopt.core.types import Check, CheckResult, Item, Rollout, Status
from pytest_skillopt.envs import calculator, workbooks
from pytest_skillopt.envs.environment import Data, Environment, with_starting_skill
from pytest_skillopt.envs.rows import Row
from pytest_skillopt.formats.paths import children

INPUT, OUTPUT, PROGRAM = "input.xlsx", "output.xlsx", "solution.py"
BRIEF = """\
Write one Python program in a ```python block. The variables INPUT_PATH and OUTPUT_PATH are already set: read the \
workbook at the first, carry out the instruction, and save the result at the second. openpyxl is installed. \
The cells {position} are checked by value, once LibreOffice has calculated any formulas; it may lack Excel's newest \
functions. The program may be run on other workbooks of the same layout. If it saves nothing, you are \
shown what it printed and may try again."""
_RUN = f"import runpy; runpy.run_path({PROGRAM!r}, dict(INPUT_PATH={INPUT!r}, OUTPUT_PATH={OUTPUT!r}), '__main__')"
_CODE = re.compile(r"^[ \t]*```(\w*)[ \t]*\r?\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
#: How the names of an input and its answer end, in the original release and in Verified.
_ENDINGS = {"_input.xlsx": "_answer.xlsx", "_init.xlsx": "_golden.xlsx", "initial.xlsx": "golden.xlsx"}


class SpreadsheetBench(Environment):
    name = "spreadsheetbench"
    defaults = with_starting_skill(name, {"agent.name": name, "agent.max_turns": 30})
    source = (
        "Get spreadsheetbench_verified_400.tar.gz from https://huggingface.co/datasets/KAKA22/SpreadsheetBench "
        "and unpack it. Set env.data_root to its folder and env.data_path to the dataset.json in it."
    )
    fields = ("instruction", "spreadsheet_path", "answer_position", "answer_sheet")

    def item(self, row: Row, data: Data) -> Item:
        instruction, position = row.text("instruction"), row.text("answer_position")
        folder = row.text("spreadsheet_path", required=False) or f"spreadsheet/{row.text('id')}"
        cases = [[data.file(f"{folder}/{name}", row) for name in pair] for pair in _pairs(data.path(folder, row))]
        if not cases:
            raise ValueError(f"{folder} has no pair such as 1_ID_init.xlsx and 1_ID_golden.xlsx. Add one")
        where = workbooks.ranges(position)
        if not all(sheet for sheet, _ in where):
            where = workbooks.ranges(position, _default_sheet(row.text("answer_sheet", required=False), cases[0][1]))
        shown = ", ".join(f"{sheet}!{cells}" if sheet else cells for sheet, cells in where)
        checks = (Check("workbook", shown, {"ranges": where, "input": given, "answer": got}) for given, got in cases)
        return Item("", instruction, tuple(checks), BRIEF.format(position=shown), files={INPUT: cases[0][0]})


def _pairs(folder: Path) -> list[tuple[str, str]]:
    """By the number of the case alone, since a name may misspell the task's id."""
    names, pairs = [path.name for path in children(folder)], []
    for ending_of_input, ending_of_answer in _ENDINGS.items():
        inputs, answers = (
            {
                name.removesuffix(end).partition("_")[0]: name
                for name in names
                if name.endswith(end) and name[0] not in ".~"
            }
            for end in (ending_of_input, ending_of_answer)
        )
        pairs += [(name, answers[case]) for case, name in inputs.items() if case in answers]
    return pairs


def _default_sheet(named: str, answer: bytes) -> str:
    """`answer_sheet` may list every sheet that the task touches, and a sheet's own name may hold a comma."""
    return named if "," not in named or named in workbooks.open_workbook(answer) else named.partition(",")[0]


class Programmer(Agent):
    """Asks for a program until one saves a workbook. It never learns whether the workbook is right."""

    def most_calls(self, item: Item, settings: Settings) -> int:
        return settings.agent.max_turns

    async def run(self, attempt: Attempt) -> Rollout:
        await calculator.prove(attempt)  # Before any call is paid for.
        conversation, workbook = Conversation(attempt), attempt.item.files[INPUT]
        try:
            shown = await in_daemon_thread(lambda: workbooks.preview(workbook))
        except ValueError as error:
            raise CallError(f"the input of item {attempt.item.id!r} is {error}") from None
        message, tried = f"{attempt.item.message}\n\nThe workbook begins:\n{shown}", set()
        for _ in range(attempt.settings.agent.max_turns):
            conversation.say(message)
            program = _program((await conversation.reply()).text)
            if program in tried:
                break
            tried.add(program)
            saved, message = await _run(program, workbook, attempt)
            if saved is not None:
                break
        return conversation.rollout()


class WorkbookCheck(CheckType):
    """The answer's program, run on one input, gives the right cells."""

    def __init__(self) -> None:
        self._calculated: dict[tuple[bytes, str], bytes] = {}

    def require(self, setup: Setup) -> None:
        require_commands(setup, "SpreadsheetBench")
        calculator.program()

    def validate(self, check: Check) -> None:
        if not isinstance(check.options.get("answer"), bytes):
            raise ValueError("only env.name spreadsheetbench can make this check")

    def describe(self, check: Check) -> str:
        return f"its program gives the right values in {check.value}"

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        return [await self._judge_case(check, _program(rollout.answer), attempt) for check in checks]

    async def _judge_case(self, check: Check, program: str, attempt: Attempt) -> CheckResult:
        saved, trouble = await _run(program, check.options["input"], attempt)
        if saved is None:
            return CheckResult(Status.FAILED, trouble)
        where = check.options["ranges"]
        try:
            bare = await in_daemon_thread(lambda: workbooks.uncalculated(saved, where))
        except ValueError as error:
            return CheckResult(Status.FAILED, f"the output is {error}")
        output = await calculator.calculated(bare, attempt) if bare else saved
        try:
            wrong = await self._differences(check, output, attempt, has_formulas=bool(bare))
        except ValueError as error:
            return CheckResult(Status.ERRORED, f"the item's answer cannot be used: {error}")
        if wrong and bare and (name := await in_daemon_thread(lambda: workbooks.unknown_function(output, where))):
            return CheckResult(Status.ERRORED, f"this LibreOffice cannot calculate {name}; install a later one")
        return CheckResult(Status.FAILED if wrong else Status.PASSED, "; ".join(wrong))

    async def _differences(self, check: Check, output: bytes, attempt: Attempt, *, has_formulas: bool) -> list[str]:
        """From the values that Excel stored in the answer, unless they are stale."""
        stored, where = check.options["answer"], check.options["ranges"]
        is_stale = await in_daemon_thread(lambda: workbooks.is_stale(stored))
        answer = await self._as_calculated(check, attempt) if is_stale else stored
        wrong = await in_daemon_thread(lambda: workbooks.differences(answer, output, where))
        # Where LibreOffice and Excel disagree, a formula is right if it gives what the answer's own gives here.
        if wrong and has_formulas and (ours := await self._as_calculated(check, attempt)) != answer:
            return wrong if await in_daemon_thread(lambda: workbooks.differences(ours, output, where)) else []
        return wrong

    async def _as_calculated(self, check: Check, attempt: Attempt) -> bytes:
        """The answer. It stays as it is if it has no formula, or one that LibreOffice does not know."""
        stored, where = check.options["answer"], check.options["ranges"]
        if (key := (stored, str(check.value))) not in self._calculated:
            bare = await in_daemon_thread(lambda: workbooks.uncalculated(stored, where))
            fresh = await calculator.calculated(bare, attempt) if bare else stored
            unknown = await in_daemon_thread(lambda: workbooks.unknown_function(fresh, where)) if bare else ""
            self._calculated[key] = stored if unknown else fresh
        return self._calculated[key]


def _program(reply: str) -> str:
    blocks = [dedent(code) for kind, code in _CODE.findall(reply) if kind.lower() in ("python", "python3", "py", "")]
    return blocks[-1] if blocks else ""


async def _run(program: str, workbook: bytes, attempt: Attempt) -> tuple[bytes | None, str]:
    """The workbook that the program saved, or None and what went wrong."""
    if not program.strip():
        return None, "The reply has no ```python block."
    with fresh_workspace(attempt.skill.files, {INPUT: workbook, PROGRAM: program.encode()}) as workspace:
        finished = await run_command(["python", "-c", _RUN], workspace.root, attempt)
        if finished.code == 0:
            with suppress(Refused):
                return workspace.read(OUTPUT), ""
    settings = attempt.settings.agent
    printed = clip(finished.output.strip(), settings.max_output_chars)
    return None, f"The program gave no workbook ({ending(finished, settings)}). It printed:\n{printed}"
