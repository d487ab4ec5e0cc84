"""Which files are a skill's, and editing them."""

import subprocess

import pytest

from pytest_skillopt.core.types import Edit, Skill
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.skills.edits import apply_edits, patch
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.skills.hunks import hunks, with_hunks
from pytest_skillopt.skills.references import named_files
from pytest_skillopt.suites.skill_advice import file_lists

FILES = {
    "references/a.md": b"Say $ARGUMENTS twice.\nSee [more](b.md).\n",
    "references/b.md": b"More.\n",
    "references/logo.png": b"\x89PNG\0",
    "FORMS.md": b"Forms.\n",
    "../shared.md": b"Ours.\n",
    "scripts/run.py": b"print(1)\n",
}
SKILL = Skill("Read FORMS.md first.\n", files=FILES)


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def test_every_file_that_is_named_counts_wherever_it_lies(tmp_path):
    body = b"See FORMS.md, `templates/reply.txt` and assets/t.md.\n```\ncat rules/*.md\n```\nNot evals/.\n"
    given = ["assets/t.md", "deep/next.md", "forms.md", "rules/one.md", "templates/reply.txt"]
    others = ["evals/evals.json", "../secret.md", "rules/.hidden.md", "rules/x.py", "README.md", "scripts/run.py"]
    folder = tmp_path / "skill"
    write(folder, {**dict.fromkeys(given + others, b"text"), "SKILL.md": body, "forms.md": b"[on](deep/next.md)"})
    lists = file_lists(read_skill(folder / "SKILL.md"))
    assert lists == {
        "given": given,
        "agents_only": ["README.md", "rules/.hidden.md", "rules/x.py", "scripts/run.py"],
        "not_given": [],
    }


def test_code_counts_when_it_is_imported_or_named_under_its_folder(tmp_path):
    body = b"- examples/ has `login.py`.\n```python\nfrom core.gif import build\n```\n"
    names = ["core/gif.py", "examples/login.py", "examples/other.py"]
    write(tmp_path, {**dict.fromkeys(names, b"code"), "SKILL.md": body})
    assert list(named_files(read_skill(tmp_path / "SKILL.md"))) == names[:2]


def test_a_file_that_may_hold_a_key_is_not_sent_for_being_named(tmp_path):
    private = ["config.json", "conf/client_secret.json", "conf/api-key.txt", "prod.env", "id.pem"]
    public = ["config.example.json", "keywords.json", "tokens.json"]
    body = f"Keys go in {', '.join(private)}. See config.example.json, keywords.json and [colours](tokens.json)."
    write(tmp_path, {**dict.fromkeys(private + public, b"text"), "SKILL.md": body.encode()})
    assert list(named_files(read_skill(tmp_path / "SKILL.md"))) == public


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (Edit("append", content="x", file="../other/SKILL.md"), "not one of the skill's files"),
        (Edit("append", content="x", file="../shared.md"), "other skills may need it"),
        (Edit("append", content="x", file="references/new.md"), "not one of the skill's files"),
        (Edit("append", content="x", file="references/logo.png"), "not a text file"),
        (Edit("append", content="x", file="scripts/run.py"), "--skillopt-allow-exec"),
        (Edit("replace", "$ARGUMENTS", "it", "references/a.md"), "placeholder $ARGUMENTS"),
        (Edit("delete", "See [more](b.md).", file="references/a.md"), "removes the link to b.md"),
        (Edit("replace", "FORMS.md", "this"), "removes the link to FORMS.md"),
        (Edit("append", content="See [this](rules/none.md)."), "rules/none.md, which does not exist"),
        (Edit("append", content="x " * 5000, file="FORMS.md"), "takes FORMS.md past"),
    ],
)
def test_guards_cover_every_file(edit, reason):
    skill, (report,) = Guards(SKILL, [], None).apply(SKILL, [edit])
    assert skill == SKILL
    assert reason in report.reason


def test_a_script_changes_with_leave_to_run_code():
    skill, _ = Guards(SKILL, [], None, allow_exec=True).apply(SKILL, [Edit("replace", "1", "2", "scripts/run.py")])
    assert skill.files["scripts/run.py"] == b"print(2)\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_a_file_keeps_its_form_through_an_edit_the_patch_and_picking(tmp_path, encoding):
    name, text = "references/café menu.md", "The café’s crêpes cost 9 euros.\r\nTea.\r\nWe close at 9"
    write(tmp_path, {"SKILL.md": b"Serve.\n", name: text.encode(encoding)})
    first = read_skill(tmp_path / "SKILL.md")
    edits = [
        Edit("replace", "cost 9", "cost 5", name),
        Edit("replace", "at 9", "at 6", name),
        Edit("append", content="Go."),
    ]
    best, _ = apply_edits(first, edits)
    assert best.files[name] == text.replace("cost 9", "cost 5").replace("at 9", "at 6").encode(encoding)
    subprocess.run(
        ["git", "apply", "--whitespace=nowarn"], input=patch(first, best, "SKILL.md"), cwd=tmp_path, check=True
    )
    assert read_skill(tmp_path / "SKILL.md") == best
    assert with_hunks(first, hunks(first, best)) == best
    assert with_hunks(first, hunks(first, best)[2:]).files[name] == text.replace("at 9", "at 6").encode(encoding)
