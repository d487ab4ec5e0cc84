"""What the second release stored still opens whole.

Commit 051f912 wrote the folder of its name, with simulated models. These are its suites, with their runs in order:

    desk      trained; trained by another optimizer, which is a second look at the same test items
    promoted  trained, then promoted
    shop      a small suite, trained with variations
    pruned    pruned
    guarded   recorded; a red gate; coverage with repeats and no skill; stopped after two calls, without the cache
    graded    evaluated, then marked, calibrated and harvested

Lock files and report.html are left out, and absolute paths are shortened. Never write them again with later code.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pytest_skillopt.calibration.labels import read_labels
from pytest_skillopt.cli.main import main
from pytest_skillopt.execution.cache import FILE_NAME, CallStore
from tests.support.desk_model import without

PROJECT = Path(__file__).parent / "051f912" / "project"
#: What the report of each run must still say.
REPORTED = {
    "desk": [["6 of 6", "For repairs, cite KB-16.", "test-repairs-0"], ["1 earlier run", "0.062"]],
    "promoted": [["6 of 6"]],
    "shop": [["5 days", "variations", "not held-out evidence"]],
    "pruned": [["For refunds, cite KB-11.", "redundant"]],
    "guarded": [["3 of 3"], ["test-refunds-0", "2 of 3"], ["63.6%", "pass^2", "no skill"], ["budget of 2 calls"]],
    "graded": [["3 of 3"]],
}


@pytest.fixture(autouse=True)
def released(desk):
    shutil.rmtree(desk.folder)
    shutil.copytree(PROJECT, desk.project.path, dirs_exist_ok=True)


def runs(suite):
    return [Path("stored", suite, run.name) for run in sorted((PROJECT / "stored" / suite).iterdir())]


def gate(desk, suite, *arguments):
    """The exit code, and the folder of the new run."""
    before = set(Path("stored", suite).iterdir())
    code = desk.pytest(f"--skillopt-eval=suites/{suite}", "--skillopt-output=stored", *arguments).ret
    (run,) = set(Path("stored", suite).iterdir()) - before
    return code, run


def result(run):
    return json.loads((run / "result.json").read_text())


def test_every_stored_reply_is_read():
    for path in list(Path("stored").rglob(FILE_NAME)):
        with closing(sqlite3.connect(path)) as database:
            texts = {key: json.loads(reply)["text"] for key, reply in database.execute("SELECT key, reply FROM calls")}
        with closing(CallStore(path.parent, pytest.fail)) as store:
            assert {key: store.get(key).text for key in texts} == texts != {}


def test_every_report_is_written_again():
    for suite, reported in REPORTED.items():
        for run, facts in zip(runs(suite), reported, strict=True):
            (run / "report.md").unlink()
            assert main(["report", str(run)]) == 0
            for name in ("report.md", "report.html"):
                text = (run / name).read_text()
                assert [fact for fact in facts if fact not in text] == [], run / name


@pytest.mark.parametrize("suite", ["guarded", "promoted"])
def test_a_baseline_gates_without_a_call_and_catches_a_regression(desk, suite):
    code, run = gate(desk, suite)
    assert (code, desk.calls) == (0, [])
    assert [result(run)["gate"][name] for name in ("changes", "added", "removed", "edited")] == [[]] * 4
    Path("suites", suite, "SKILL.md").write_text(without("refunds"))
    assert gate(desk, suite)[0] == 1


def test_the_stopped_run_pays_only_for_what_it_lacks(desk):
    flags = ("--skillopt-output=stored", "--skillopt-split=val", "--skillopt-no-cache")
    assert (desk.pytest("--skillopt-eval=suites/guarded", *flags).ret, len(desk.calls)) == (0, 3 - 2)


@pytest.mark.parametrize(
    ("suite", "flags", "file"),
    [
        ("desk", [], "SKILL.md"),
        ("shop", ["--keep-variations"], "references/times.md"),
        ("pruned", ["--force"], "SKILL.md"),
    ],
)
def test_a_training_run_is_promoted(suite, flags, file):
    run, promoted = runs(suite)[0], Path("suites", suite, file)
    before = promoted.read_bytes()
    assert main(["promote", "--yes", *flags, str(run)]) == 0
    assert promoted.read_bytes() == (run / "best_skill" / file).read_bytes() != before


def test_the_labels_the_agreement_and_the_harvested_item_are_read(desk):
    assert [label.passed for label in read_labels(Path("suites/graded").resolve())] == [True, True, False]
    code, run = gate(desk, "graded", "-k", "not triggers")  # That release never ran them with the other items.
    assert (code, desk.calls) == (0, [])
    assert "agreed with 67% of 3 labels" in (run / "report.md").read_text()
    _, run = gate(desk, "graded", "--skillopt-split=train")
    assert "Do you take returns?" in (run / "predictions/eval.jsonl").read_text()


def test_a_run_that_set_a_key_which_is_gone_can_still_be_scored(desk):
    run = runs("desk")[0]
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["overrides"].append("evaluation.quick_gate=false")
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert desk.pytest(f"--skillopt-eval={run / 'best_skill.md'}").ret == 0
