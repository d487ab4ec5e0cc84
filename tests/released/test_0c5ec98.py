"""What the first release stored still opens whole.

Commit 0c5ec98 wrote the folder of its name, with the simulated desk as its models. It recorded the
baseline of `desk`, trained `desk`, stopped an evaluation of its validation split after three calls, and trained and
promoted `single`. Lock files are left out, and one absolute path is shortened. Never write them again with later code.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import strategies as st

from pytest_skillopt import skill_inputs
from pytest_skillopt.cli.main import main
from pytest_skillopt.execution.cache import FILE_NAME, CallStore
from tests.support.desk_model import without

HERE = Path(__file__).parent / "0c5ec98"
DESK = ("--skillopt-eval=suites/desk", "--skillopt-output=stored")


@pytest.fixture
def runs(desk):
    """The recording, the training and the stopped run."""
    shutil.rmtree(desk.folder)
    shutil.copytree(HERE / "project", desk.project.path, dirs_exist_ok=True)
    return sorted((desk.project.path / "stored/desk").iterdir())


def latest(desk, suite="desk"):
    return json.loads((max((desk.project.path / "stored" / suite).iterdir()) / "result.json").read_text())


def test_every_stored_reply_is_read(desk, runs):
    for folder in (desk.project.path / "stored/.cache", *(run / "logs" for run in runs)):
        with closing(sqlite3.connect(folder / FILE_NAME)) as database:
            texts = {key: json.loads(reply)["text"] for key, reply in database.execute("SELECT key, reply FROM calls")}
        with closing(CallStore(folder, pytest.fail)) as store:
            assert {key: store.get(key).text for key in texts} == texts != {}


def test_the_baseline_and_the_cache_gate_without_a_call(desk, runs):
    assert (desk.pytest(*DESK).ret, desk.calls, latest(desk)["verdict"]) == (0, [], "unchanged")
    gate = latest(desk)["gate"]
    assert [gate[name] for name in ("changes", "added", "removed", "edited")] == [[]] * 4


def test_the_stopped_run_pays_only_for_what_it_lacks(desk, runs):
    assert (desk.pytest(*DESK, "--skillopt-split=val").ret, len(desk.calls)) == (0, 0)
    shutil.rmtree(desk.project.path / "stored/.cache")
    ran = desk.pytest(*DESK, "--skillopt-split=val", "--skillopt-no-cache")
    assert (ran.ret, len(desk.calls)) == (0, 6 - 3)


def test_the_reports_are_written_again_with_every_item(runs):
    for run in runs:
        for name in ("report.md", "report.html"):
            (run / name).unlink()
        assert main(["report", str(run)]) == 0
    for run in runs[:2]:
        ids = [f"test-{topic}-0" for topic in ("refunds", "parcels", "invoices", "passwords", "vouchers", "repairs")]
        assert all(key in (run / name).read_text() for key in ids for name in ("report.md", "report.html"))
    assert "For repairs, cite KB-16." in (runs[1] / "report.html").read_text()


def test_the_training_run_is_a_baseline_and_is_promoted_only_with_the_files_that_it_had(desk, runs):
    best, tone = runs[1] / "best_skill.md", desk.folder / "references/tone.md"
    (desk.folder / "baseline.json").unlink()
    assert (desk.pytest(f"--skillopt-eval={best}").ret, desk.calls, latest(desk)["score"]["passed"]) == (0, [], 6)
    polite = tone.read_bytes()
    tone.write_text("Be rude.")
    assert main(["promote", "--yes", str(runs[1])]) == 4
    tone.write_bytes(polite)
    assert main(["promote", "--yes", str(runs[1])]) == 0
    assert (desk.folder / "SKILL.md").read_bytes() == best.read_bytes()


def test_a_promoted_one_file_suite_is_gated_whole_and_judged_on_its_test_split(desk, runs):
    single = desk.project.path / "suites/single"
    held_out = json.loads((single / "baseline.json").read_text())["items"]
    command = ("--skillopt-eval=suites/single", "--skillopt-output=stored")
    assert desk.pytest(*command).ret == 0
    result = latest(desk, "single")
    assert (result["score"]["items"], result["held_out"]["items"]) == (18, len(held_out))
    (single / "SKILL.md").write_text(without("refunds"))
    assert desk.pytest(*command).ret == 1


def test_a_saved_counterexample_is_a_train_item():
    def test_refund_window(days): ...

    test_refund_window.__qualname__ = "test_refund_window"
    skill_inputs(days=st.integers(100, 365), save_to="0c5ec98/counterexamples.json")(test_refund_window)
    (cases,) = (mark.args[1] for mark in test_refund_window.pytestmark)
    assert [case.marks[0].name for case in cases if case.values == (31,)] == ["skillopt_train"]
