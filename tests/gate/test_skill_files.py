"""The gate sees every file that a target gets, and stores none that is private."""

import json

import pytest

from pytest_skillopt import promote
from tests.support import hidden_rules
from tests.support.desk_model import commit, skill, without

REFUNDS = ["test-refunds-0", "test-refunds-1"]
SECRET = "hush-hush"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def as_format_1(desk, files):
    path = desk.folder / "baseline.json"
    stored = json.loads(path.read_text()) | {"format": 1, "files": {name: [text] for name, text in files.items()}}
    path.write_text(json.dumps(stored))


@pytest.mark.parametrize("baseline", ["file", "git"])
@pytest.mark.parametrize("way", ["linked folder", "parent path"])
def test_a_change_to_a_shared_reference_is_gated(desk, way, baseline):
    write(desk.project.path / "shared/index.md", "See [the rules](rules.md).")
    rules = write(desk.project.path / "shared/rules.md", skill())
    desk.write_skill(hidden_rules.SKILL + "Follow ../../shared/index.md.\n" * (way == "parent path"))
    if way == "linked folder":
        (desk.folder / "references").symlink_to("../../shared")
    desk.record() if baseline == "file" else commit(desk.project.path)
    rules.write_text(without("refunds"))
    assert desk.gate(*["--skillopt-baseline=git:HEAD"] * (baseline == "git")).ret == 1
    assert desk.result["gate"]["regressions"] == REFUNDS
    assert len(list(desk.project.runs()[-1].rglob("rules.md"))) == 2


def test_a_baseline_of_the_named_files_alone_still_gates(desk):
    write(desk.folder / "data/times.csv", "repair,5")
    rules = write(desk.project.path / "shared/rules.md", skill(["refunds"]))
    link = "Follow ../../shared/rules.md.\n"
    desk.write_skill(without("refunds") + link)
    rules.write_text("Nothing.")  # The target did not get it, so the refunds failed.
    desk.record()
    as_format_1(desk, {})
    rules.write_text(skill(["refunds"]))
    assert (desk.gate().ret, desk.result["gate"]["baseline"]["same_skill"]) == (0, True)
    desk.write_skill(without("refunds"))
    assert (desk.gate().ret, desk.result["gate"]["regressions"]) == (1, REFUNDS)
    desk.write_skill(without("refunds") + link)
    write(desk.folder / "references/new.md", "Be kind.")
    assert (desk.gate().ret, desk.result["gate"]["baseline"]["same_skill"]) == (0, False)


def test_a_private_file_reaches_no_baseline_run_or_model(desk):
    names = ("scripts/credentials.json", "scripts/prod.env", "references/mine.txt")
    private = [write(desk.folder / name, SECRET) for name in names]
    write(desk.folder / "data/times.csv", "repair,5")
    write(desk.project.path / ".gitignore", "mine.txt\noutputs/\n")
    desk.write_skill(without("refunds"))
    commit(desk.project.path)
    desk.record()
    assert SECRET not in (desk.folder / "baseline.json").read_text()

    as_format_1(desk, dict.fromkeys(names, SECRET))
    desk.write_skill(without("refunds", hidden_rules.TOPICS[-1]))
    ran = desk.gate()
    assert (ran.ret, SECRET in str(desk.calls)) == (1, False)
    ran.stdout.fnmatch_lines(["*baseline*holds*credentials.json*"])
    assert desk.pytest("--skillopt-train", "suites").ret == 0
    assert SECRET not in str(desk.calls)
    promote(desk.project.runs()[-1], force=True)
    files = (path for top in ("outputs", "suites") for path in (desk.project.path / top).rglob("*") if path.is_file())
    assert {path for path in files if SECRET.encode() in path.read_bytes()} == set(private)
    assert (desk.gate().ret, desk.result["gate"]["baseline"]["same_skill"]) == (0, True)
