"""SpreadsheetBench's odd rows, and its formulas."""

import asyncio
import io
import json

import openpyxl
import pytest

from pytest_skillopt import InputError
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item, Rollout, Skill
from pytest_skillopt.envs import calculator, workbooks
from pytest_skillopt.envs.spreadsheetbench import WorkbookCheck
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY
from tests.support.environments import SAMPLES, needs_soffice
from tests.support.in_process import evaluate


def book(*row, title="Sheet"):
    made, saved = openpyxl.Workbook(), io.BytesIO()
    made.active.title = title
    made.active.append(row)
    made.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("position", "sheets", "title", "meant"),
    [
        ("'Sheet1'!B1:3", "", "Sheet1", "Sheet1!B1:B3"),
        ("\xa0SHEET1'!B1", "'Sheet1','Sheet2'", "Sheet1", "SHEET1!B1"),
        ("B1", "All,New,Old", "All", "All!B1"),
        ("B1", "b2b, sez", "b2b, sez", "b2b, sez!B1"),
    ],
)
def test_a_row_is_read_as_the_real_data_spells_it(tmp_path, position, sheets, title, meant):
    (tmp_path / "spreadsheet/7").mkdir(parents=True)
    (tmp_path / "spreadsheet/7/1_7_init.xlsx").write_bytes(book(1, title=title))
    (tmp_path / "spreadsheet/7/1_8_golden.xlsx").write_bytes(book(1, 2, title=title))
    row = {"id": 7, "instruction": "Double it.", "answer_position": position, "answer_sheet": sheets}
    (tmp_path / "dataset.json").write_text(json.dumps([row]))
    (tmp_path / "skillopt.yaml").write_text("env: {name: spreadsheetbench, data_path: dataset.json}")
    ((check,),) = (item.checks for items in load_suite(tmp_path, REGISTRY).splits.values() for item in items)
    given, answer, where = (check.options[key] for key in ("input", "answer", "ranges"))
    assert (check.value, workbooks.differences(answer, given, where)) == (meant, [f"{title}!B1 is None, not 2"])


@needs_soffice
@pytest.mark.parametrize(
    ("written", "answer", "status"),
    [("=A1*2", 6, "passed"), (None, "=A1*2", "failed"), ("=_xlfn.NOTYET(A1)", 6, "errored")],
)
def test_formulas_are_calculated_on_both_sides(written, answer, status):
    check = Check("workbook", "B1", {"ranges": [("", "B1")], "input": book(3), "answer": book(3, answer)})
    code = f"import openpyxl\nb = openpyxl.load_workbook(INPUT_PATH)\nb.active['B1'] = {written!r}\nb.save(OUTPUT_PATH)"
    attempt = Attempt(Skill(""), Item("a", ""), Settings(), None, None, allow_exec=True)
    (result,) = asyncio.run(WorkbookCheck().judge([check], Rollout(f"```python\n{code}\n```"), attempt))
    assert result.status == status, result.evidence


def test_no_call_is_paid_for_without_a_calculator_that_works(monkeypatch, tmp_path):
    def run():
        return evaluate(SAMPLES / "spreadsheetbench", lambda *_: "No.", allow_exec=True, output=tmp_path)

    monkeypatch.setattr(calculator, "_NAMES", ("no-such-office",))
    with pytest.raises(InputError, match="Install LibreOffice"):
        run()
    monkeypatch.setattr(calculator, "_NAMES", ("false",))
    broken = run()
    assert (broken.exit_code, broken.calls) == (4, [])
    assert "cannot calculate formulas" in broken.result["message"]
