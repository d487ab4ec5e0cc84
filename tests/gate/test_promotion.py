"""`pytest-skillopt promote`."""

import io
import json
import shutil
from pathlib import Path

import pytest

from pytest_skillopt.cli.main import main
from tests.support import hidden_rules
from tests.support.desk_model import skill, without
from tests.support.project import SCRIPTED

FIRST = hidden_rules.SKILL.replace("\n", "\r\n")


@pytest.fixture
def promote(capsys, monkeypatch):
    def command(*arguments, typed=""):
        capsys.readouterr()
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return main(["promote", *arguments]), "".join(capsys.readouterr())

    return command


def train(desk, *arguments, first=FIRST):
    desk.write_skill(first)
    assert desk.pytest("--skillopt-train", "suites", *arguments).ret == 0
    return desk.project.runs()[-1]


def test_promotion_shows_asks_replaces_backs_up_and_leaves_a_gate_that_works(desk):
    source, baseline = desk.folder / "SKILL.md", desk.folder / "baseline.json"
    desk.record()
    earlier = baseline.read_bytes()
    run = train(desk)
    source.chmod(0o640)

    ran = desk.project.cli("promote", stdin=b"y\n")
    assert ran.ret == 0
    ran.stdout.fnmatch_lines(["+- For refunds, cite KB-11.", "improved: *0 of 16*16 of 16*", "Replace *SKILL.md*y/N*"])
    assert (source.read_bytes(), source.stat().st_mode & 0o777) == ((run / "best_skill.md").read_bytes(), 0o640)
    (backup,) = (run / "backups").iterdir()
    assert [(backup / name).read_bytes() for name in ("SKILL.md", "baseline.json")] == [FIRST.encode(), earlier]

    assert (desk.gate().ret, desk.calls, desk.result["verdict"]) == (0, [], "unchanged")
    desk.write_skill(without("refunds"))
    assert desk.gate().ret == 1


def test_nothing_changes_without_a_yes_and_promoting_twice_is_harmless(desk, promote):
    run = train(desk)
    assert [promote(typed=typed)[0] for typed in ("n\n", "\n", "")] == [2, 2, 4]
    assert (desk.folder / "SKILL.md").read_bytes() == FIRST.encode()
    assert not (desk.folder / "baseline.json").exists()
    assert promote("--yes")[0] == 0
    code, said = promote("--yes")
    assert (code, "already" in said, len(list((run / "backups").iterdir()))) == (0, True, 1)


@pytest.mark.parametrize(
    ("arguments", "first", "touched", "objection"),
    [
        ((), without("refunds"), None, 'the decision is unsure: "Not on this evidence'),
        ((), skill(), None, 'the decision is unsure: "Nothing to ship'),
        ((*SCRIPTED, "--skillopt-optimizer=scripted"), FIRST, None, "scripted model"),
        (SCRIPTED, FIRST, None, "scripted model"),
        ((), FIRST, "suites/desk/SKILL.md", "has changed since the run began"),
        ((), FIRST, "outputs/desk/*/best_skill.md", "edited after it was scored"),
    ],
    ids=["inconclusive", "unchanged", "mechanics", "scripted target", "source changed", "best edited"],
)
def test_only_force_promotes_without_sound_evidence(desk, promote, arguments, first, touched, objection):
    run, source = train(desk, *arguments, first=first), desk.folder / "SKILL.md"
    for path in desk.project.path.glob(touched) if touched else ():
        path.write_bytes(path.read_bytes() + b"Mine.\n")
    before = source.read_bytes()

    code, said = promote("--yes")
    assert (code, objection in said, source.read_bytes()) == (4, True, before)
    assert promote("--yes", "--force")[0] == 0
    assert source.read_bytes() == (run / "best_skill.md").read_bytes()
    assert next(run.glob("backups/*/SKILL.md")).read_bytes() == before
    assert desk.gate().ret == 0


def test_items_that_cannot_be_read_may_hide_a_must_pass_item(desk, promote):
    train(desk)
    (desk.folder / "test" / "items.json").write_text("<<<<<<< HEAD\n")
    code, said = promote("--yes")
    assert (code, "must_pass items cannot be checked" in said) == (4, True)
    assert promote("--yes", "--force")[0] == 0


def test_the_run_is_found_by_any_of_its_names(desk, promote, monkeypatch):
    assert "no training run" in promote()[1]
    desk.project.suite("zoo")
    run = train(desk)
    assert "Name one: desk, zoo" in promote()[1]
    assert promote("typo")[0] == 4
    for name in ("desk", "suites/desk", "suites/desk/SKILL.md", "outputs/desk", run.name, run, run / "best_skill.md"):
        assert f"run: outputs/desk/{run.name}" in promote(str(name), typed="n\n")[1]
    desk.gate()
    assert "not a training run" in promote(str(desk.project.runs()[-1]))[1]
    monkeypatch.chdir(desk.folder)
    assert promote("--yes")[0] == 0


def test_a_baseline_of_other_items_keeps_them_and_takes_the_new_skill(desk, promote):
    desk.record("--skillopt-split=val")
    train(desk)
    assert promote("--yes")[0] == 0
    assert desk.gate("--skillopt-split=val").ret == 0
    gate = desk.result["gate"]
    assert (gate["baseline"]["same_skill"], gate["added"], gate["removed"]) == (True, [], [])
    assert "val-refunds-0" in (desk.folder / "baseline.json").read_text()


def test_a_linked_skill_stays_a_link(desk, promote):
    real = desk.project.path / "shipped.md"
    (desk.folder / "SKILL.md").rename(real)
    (desk.folder / "SKILL.md").symlink_to(real)
    run = train(desk)
    assert promote("--yes")[0] == 0
    assert ((desk.folder / "SKILL.md").is_symlink(), real.read_bytes()) == (True, (run / "best_skill.md").read_bytes())


@pytest.mark.parametrize("recorded", [False, True])
def test_promotion_keeps_a_one_file_suite_gated_whole_and_its_verdict_held_out(desk, promote, recorded):
    for split in ("train", "val", "test"):
        shutil.rmtree(desk.folder / split)
    items = hidden_rules.items("any", 5)
    (desk.folder / "items.json").write_text(json.dumps(items))
    if recorded:
        desk.record()
    held_out = {json.loads(line)["id"] for line in (train(desk) / "predictions/test_best.jsonl").open()}
    assert promote("--yes")[0] == 0
    for arguments in ((), ("--skillopt-record",), ()):
        assert (desk.gate(*arguments).ret, desk.result["score"]["items"]) == (0, len(items))
    assert desk.result["held_out"]["items"] == len(held_out)

    learnt_from = next(item for item in items if item["id"] not in held_out)
    desk.answers[learnt_from["prompt"]] = lambda text, _: "Hmm." if "Be curt" in text else None
    desk.write_skill(skill() + "Be curt.\n")
    assert (desk.gate().ret, desk.result["gate"]["regressions"]) == (1, [learnt_from["id"]])


@pytest.mark.parametrize("change", ["edited", "deleted", "added"])
def test_a_file_of_the_skill_that_changed_since_the_run_is_an_objection(desk, promote, change):
    rules = desk.folder / "references/rules.md"
    rules.parent.mkdir()
    if change != "added":
        rules.write_text(hidden_rules.rule("refunds"))
    train(desk)
    if change == "deleted":
        rules.unlink()
    else:
        rules.write_text("Nothing.")
    code, said = promote("--yes")
    assert (code, "references/rules.md changed since the run began" in said) == (4, True)

    assert promote("--yes", "--force")[0] == 0
    assert {item["runs"] for item in json.loads((desk.folder / "baseline.json").read_text())["items"].values()} == {0}


@pytest.mark.parametrize("unwritable", ["rules.md", "baseline.json"])
def test_promotion_writes_all_of_its_files_or_none(desk, promote, monkeypatch, unwritable):
    reference = desk.folder / "references/rules.md"
    reference.parent.mkdir()
    reference.write_text("None yet.\n")
    run = train(desk)
    (run / "best_skill/references/rules.md").write_text("Some.\n")
    before = {path: path.read_bytes() for path in desk.folder.rglob("*") if path.is_file()}
    write = Path.write_bytes

    def write_bytes(path, data):
        # Root may write to a read-only folder, so its refusal is played.
        if unwritable in path.name and path.is_relative_to(desk.folder):
            raise PermissionError(13, "Permission denied")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    code, said = promote("--yes", "--force")
    assert (code, "nothing was changed" in said, unwritable in said) == (4, True, True)
    assert {path: path.read_bytes() for path in desk.folder.rglob("*") if path.is_file()} == before
