"""A baseline stays small and out of a shipped skill, and still gates on every file."""

import shutil

from pytest_skillopt import promote
from tests.support import hidden_rules
from tests.support.desk_model import commit, skill, without

PADDING = "Be kind.\n" * 5000


def test_a_large_file_is_named_and_found_again_or_the_gate_refuses(desk):
    rules = desk.folder / "rules.md"
    rules.write_text(skill() + PADDING)
    (desk.folder / "schema.bin").write_bytes(bytes(range(256)) * 4000)
    desk.write_skill(hidden_rules.SKILL + "Follow rules.md.\n")
    desk.record()
    assert (desk.folder / "baseline.json").stat().st_size < 4000
    rules.write_bytes((skill() + PADDING).replace("\n", "\r\n").encode())  # As a checkout on Windows has it.
    assert (desk.gate().ret, desk.result["gate"]["baseline"]["same_skill"]) == (0, True)

    rules.write_text(without("refunds") + PADDING)
    ran = desk.gate()
    assert (ran.ret, desk.calls) == (4, [])
    ran.stderr.fnmatch_lines(["*baseline.json: rules.md changed since this was recorded, and git does not have it*"])

    rules.write_bytes((skill() + PADDING).encode())
    commit(desk.project.path)
    rules.write_text(without("refunds") + PADDING)
    assert (desk.gate().ret, desk.result["gate"]["regressions"]) == (1, ["test-refunds-0", "test-refunds-1"])


def test_a_shipped_skills_baseline_lies_beside_it_unless_it_has_one_inside(desk):
    top = desk.project.path / "skills"
    desk.folder = shutil.move(desk.folder, top / "desk")
    beside, inside = top / ".baselines/desk/baseline.json", desk.folder / "baseline.json"
    desk.write_skill(without("refunds"))
    assert desk.pytest("--skillopt-eval=skills", "--skillopt-record").ret == 0
    recorded = beside.read_text()
    assert desk.pytest("--skillopt-train", "skills").ret == 0
    promote(desk.project.runs()[-1], force=True)
    assert (beside.read_text() != recorded, inside.exists()) == (True, False)
    desk.write_skill(without("refunds"))
    ran = desk.pytest("--skillopt-eval=.")
    ran.stdout.fnmatch_lines(
        ["desk: the gate fails: a regression in 2 items*", "*in skills/.baselines/desk/baseline.json"]
    )

    beside.rename(inside)
    assert desk.pytest("--skillopt-eval=skills", "--skillopt-record").ret == 0
    assert (inside.read_text().count('"passed": 0'), beside.exists()) == (2, False)
