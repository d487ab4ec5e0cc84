"""An instruction file and a prompt in a Python file go through train, promote and the gate."""

import json
import subprocess

import pytest

from pytest_skillopt import promote
from tests.support.desk_model import commit, git
from tests.support.hidden_rules import TOPICS, rule

PROMPT = "# Desk\n\nYou answer for {company}. See docs/notes.md.\n"
HEAD, TAIL = 'raise SystemExit("imported")\r\n\r\nDESK = dedent("""\r\n', '""").strip()  # café\r\nOTHER = 1\r\n'
PROGRAM = HEAD + "".join(f"    {line}".rstrip() + "\r\n" for line in PROMPT.splitlines()) + TAIL


@pytest.mark.parametrize(("name", "text"), [("AGENTS.md", PROMPT + "@docs/tone.md\n"), ("app/desk.py::DESK", PROGRAM)])
def test_train_promote_and_gate(desk, name, text):
    top, file = desk.project.path, desk.project.path / name.partition("::")[0]
    for path, content in {file: text, top / "docs/notes.md": "NOTES", top / "docs/tone.md": "TONE"}.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode())
    (top / ".gitignore").write_text("outputs/\n")
    (desk.folder / "SKILL.md").unlink()
    (desk.folder / "skillopt.yaml").write_text(f"env:\n  skill_init: ../../{name}\n")
    for path in desk.folder.glob("*/items.json"):
        path.write_text(json.dumps({"vars": {"company": "Tern"}, "items": json.loads(path.read_text())}))
    commit(top)

    assert desk.pytest("--skillopt-train", "suites").ret == 0
    sent = {system for model, system, _ in desk.calls if model == "target"}
    assert {("for Tern." in one, "NOTES" in one, "TONE" in one) for one in sent} == {(True, False, name == "AGENTS.md")}
    run = desk.project.runs()[-1]
    subprocess.run(["git", "apply", "--check", run / "diff.patch"], cwd=file.parent, check=True)
    assert promote(run)[0] == file
    trained = file.read_bytes().decode()
    assert all(part in trained for part in ("{company}", *map(rule, TOPICS)))
    assert "::" not in name or (trained.startswith(HEAD) and trained.endswith(TAIL))
    assert git(top, "diff", "--name-only").split() == [name.partition("::")[0]]
    assert (desk.gate().ret, desk.result["gate"]["baseline"]["same_skill"]) == (0, True)

    commit(top)
    file.write_bytes(trained.replace("OTHER = 1", "OTHER = 2").encode())
    assert (desk.gate("--skillopt-baseline=git:HEAD").ret, desk.result["gate"]["baseline"]["same_skill"]) == (0, True)
    file.write_bytes(trained.replace(rule("refunds"), "").encode())
    assert desk.pytest(f"--skillopt-eval={name}", "suites", "--skillopt-baseline=git:HEAD").ret == 1
    assert desk.result["gate"]["regressions"] == ["test-refunds-0", "test-refunds-1"]
