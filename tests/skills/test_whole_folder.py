"""A target gets the skill as it would be installed, and no model gets a private file."""

import json
import os
from pathlib import Path

import pytest

from pytest_skillopt.agents.prepared import _without_private
from pytest_skillopt.core.types import Item, Place
from pytest_skillopt.formats.private import IGNORED, KEY, looks_like_a_key
from pytest_skillopt.skills import folder as skill_folder
from pytest_skillopt.skills.document import parse_skill, read_skill, system_prompt
from pytest_skillopt.skills.invoking import loaded_body
from tests.support import in_process, playing
from tests.support.desk_model import commit, git
from tests.support.suites import SKILL, item, project_with_a_skill

#: Joined here, so that no scanner takes this file for a leak.
TOKEN = "ghp" + "_" + "Zq7Lm" * 8


@pytest.fixture
def desk(tmp_path):
    made = project_with_a_skill(tmp_path)
    made.write("items.json", [item("a")])
    return made


def write(desk, *names):
    for name in names:
        desk.write(name, f"Text of {name.replace('../', '')}")


def test_every_file_but_the_tests_travels_and_a_chat_model_is_shown_the_named_ones(desk):
    named = ["dev/setup.md", "tasks/repair.md", "tests/how.md"]
    unnamed = ["README.md", "config.json", "data/items.json", "lib/util.py", "templates/.eslintrc.json", "times.csv"]
    tests = [
        "check.py",
        "evals/notes.md",
        "fixtures/x.txt",
        "in/a.txt",
        "lib/test_util.py",
        "val/key.md",
        "v2/SKILL.md",
    ]
    write(
        desk, *named, *unnamed, *tests, "__pycache__/x.pyc", "out/r/manifest.json", "out/r/config.yaml", "out/r/logs/x"
    )
    desk.write("SKILL.md", f"{SKILL}See {', '.join(named)} and [the key](val/key.md).")
    desk.write("scripts/times.py", "open('times.csv')")
    desk.write("triggers.json", [{"query": "Hello", "should_trigger": False}])
    checks = [{"type": "command_succeeds", "value": "python check.py"}]
    (desk.path / "items.json").unlink()
    desk.write("val/items.json", [item("a", files=["in/a.txt", "times.csv"], checks=checks)])
    suite = desk.load()
    assert list(suite.skill.files) == sorted([*named, *unnamed, "scripts/times.py"])
    assert [name for name in suite.skill.files if f"Text of {name}" in system_prompt(suite.skill)] == named
    assert "no target gets val/key.md, since it belongs to the tests" in "".join(suite.warnings)
    assert "no target gets v2/, since it is another skill" in "".join(suite.warnings)


def test_links_and_parent_paths_are_followed_within_the_project(desk, tmp_path):
    write(desk, "../shared/a.md", "../shared/b.md", "../rules/c.md", "../lib/d.md", "../../outside.md", "../e.md")
    write(desk, "../other/SKILL.md", "../other/items.json", "../unrelated.md", "deep.md")
    desk.write("../shared/a.md", "On to [b](b.md).")
    desk.write("../README.md", "[More](unrelated.md)")
    desk.write("../DESIGN.md", "The project has unrelated.md and rules/.")
    desk.write("../rules/c.md", "Back to ../unrelated.md.")
    desk.write("wide.md", "[Deep](deep.md)".encode("utf-16"))
    desk.write("assets/e.md", "../../e.md")  # A link as git checks it out on Windows.
    desk.write("assets/loop.md", "../assets/loop.md")
    body = (
        "[a](../shared/a.md) ${CLAUDE_SKILL_DIR}/../lib/d.md ../../outside.md ../other/items.json ../README.md wide.md"
    )
    desk.write("SKILL.md", f"{SKILL}{body} ../DESIGN.md")
    (desk.path / "references").symlink_to("../rules")
    (desk.path / "references/round").symlink_to("../rules")
    (desk.path / "up").symlink_to("..")
    (desk.path / "assets/items.json").symlink_to("../items.json")
    (desk.path / "assets/far.md").symlink_to(tmp_path / "outside.md")
    suite = desk.load()
    shared = {"../README.md", "../lib/d.md", "../shared/a.md", "../shared/b.md", "assets/e.md", "references/c.md"}
    assert set(suite.skill.files) == {*shared, "../DESIGN.md", "deep.md", "wide.md"}
    assert shared <= suite.skill.shared
    assert suite.skill.files["assets/e.md"] == b"Text of e.md"
    assert "Text of deep.md" in system_prompt(suite.skill)
    assert "gets ../../outside.md, assets/far.md, since it lies outside the project" in "".join(suite.warnings)


def test_the_tool_loop_reaches_every_file_by_the_path_that_it_is_told(desk):
    write(desk, "data/times.csv", "../shared/b.md")
    desk.write("../shared/a.md", "See ../shared/b.md.")
    desk.write("SKILL.md", SKILL + "Read ../shared/a.md and ${CLAUDE_SKILL_DIR}/data/times.csv.")
    paths = ["_up_/shared/a.md", "../shared/b.md", "./data/times.csv", "items.json"]
    (outcome,) = playing.run(desk.path, [("read", {"path": p}) for p in paths], "Done", settings=["agent.name=tools"])
    results = [step["result"] for step in outcome.rollout.tool_calls]
    assert results == [
        "See b.md.",
        "Text of shared/b.md",
        "Text of data/times.csv",
        "error: there is no file items.json",
    ]


def test_the_run_says_what_a_chat_target_does_not_get(desk):
    write(desk, "data/times.csv", "LICENSE")
    desk.write("SKILL.md", SKILL + "Status: !`git status` in ${CLAUDE_SKILL_DIR}/")
    ran = in_process.evaluate(desk.path, lambda *_: "KB-12")
    assert ran.calls[0][1].system.endswith("in ./")
    assert "names, and not data/times.csv. Set agent.name" in json.dumps(ran.result)
    assert "Only Claude Code fills in !`git status`," in json.dumps(ran.result)


def test_a_stored_caveat_names_its_file_from_the_working_folder(desk, monkeypatch):
    monkeypatch.chdir(desk.path)
    write(desk, ".env")
    caveats = in_process.evaluate(desk.path, lambda *_: "KB-12").result["caveats"]
    assert [caveat.partition(": ")[0] for caveat in caveats if ".env" in caveat] == ["SKILL.md"]


def test_unnamed_files_beyond_the_limit_are_left_out_and_named(desk, monkeypatch):
    monkeypatch.setattr(skill_folder, "MOST_FILES", 2)
    write(desk, "a.txt", "b.txt", "references/z.md")
    skill = read_skill(desk.path / "SKILL.md")
    assert (list(skill.files), list(skill.left_out)) == (["a.txt", "references/z.md"], ["b.txt"])


@pytest.mark.parametrize(
    ("body", "prompt", "expected"),
    [
        ("Fix $ARGUMENTS.", "/desk A7 'by noon'", "Fix A7 'by noon'."),
        ("$1, $ARGUMENTS[0], $2, \\$1.00", '/shop:desk A7 "by noon"', "by noon, A7, $2, $1.00"),
        ("$order/$when/$other", "/desk $when", "$when//$other"),
        ("It costs $5.", "/desk where's A7", "It costs $5.\n\nARGUMENTS: where's A7"),
        ("Fix $ARGUMENTS.", "/desk", "Fix ."),
        ("Fix $ARGUMENTS.", "/desktop A7", "Fix $ARGUMENTS."),
    ],
)
def test_arguments_fill_the_body(body, prompt, expected):
    skill = parse_skill(f"---\nname: desk\narguments:\n- order\n- when\n---\n{body}\n")
    assert loaded_body(skill, Item("a", prompt)) == expected


def test_a_trigger_test_shows_when_to_use_and_a_command_needs_no_model(desk):
    desk.write("SKILL.md", SKILL.replace("customers.", "customers.\nwhen_to_use: >\n  For a torn\n  sail."))
    desk.write("../kite/SKILL.md", "---\ndescription: Kites.\nwhen_to_use: In wind.\n---\n")
    desk.write("triggers.json", [{"query": query, "should_trigger": True} for query in ("It ripped", "/desk A7")])
    ran = in_process.evaluate(desk.path, lambda *_: "desk", "env.name=triggers", "agent.other_skills=[../kite]")
    ((_, request),) = ran.calls
    assert "- desk: Answers customers. - For a torn sail.\n- kite: Kites. - In wind." in request.system
    assert ran.exit_code == 0


@pytest.mark.parametrize(
    ("name", "text", "is_key"),
    [
        *(
            (name, "", True)
            for name in ("scripts/prod.env", ".env.local", "a/id_rsa", "client_secret_12.json", "token")
        ),
        *((name, "", False) for name in (".env.example", "tokens.json", "secrets.md", "scripts/credentials.py")),
        ("config.yaml", "db:\n  password: tr0ub4dor", True),
        ("references/db.yaml", "url: postgres://admin:tr0ub4dor@db/shop", True),
        ("database.yml", "password: tr0ub4dor", True),
        ("database.yml", "password: <%= ENV['PASSWORD'] %>", False),
        ("settings.ini", "url = redis://:tr0ub4dor@db", True),
        (".env.example", "API_KEY=tr0ub4dor", True),
        ("config.json", '{"api_key": "YOUR_KEY", "token": "${TOKEN}", "max_tokens": 1000000}', False),
        ("scripts/push.sh", f"curl -H 'Authorization: {TOKEN}'", True),
        ("notes.txt", f"-----BEGIN {'PRIVATE'} KEY-----\n{'Zq7Lm' * 9}", True),
        ("references/aws.md", "A key looks like AKIAIOSFODNN7EXAMPLE, and password: tr0ub4dor is weak.", False),
    ],
)
def test_what_looks_like_a_key(name, text, is_key):
    assert [looks_like_a_key(name, text.encode(encoding)) for encoding in ("utf-8", "utf-16")] == [is_key] * 2


@pytest.mark.parametrize("where", ["git", "no git program", "no repository", "an ignored skill"])
def test_what_git_ignores_stays_out_of_the_skill_and_the_items(desk, where, monkeypatch):
    desk.write("../.gitignore", "*.local.*\n!ok.local.md\nbuild/\n" + "desk/\n" * (where == "an ignored skill"))
    write(desk, "references/a.local.md", "references/ok.local.md", "build/x.md", "scripts/prod.env", "../z.local.md")
    write(desk, "in/a.txt", "in/b.local.txt", "in/.env")
    (desk.path / "references/z.md").symlink_to("../../z.local.md")
    desk.write("items.json", [item("a", files=["in"])])
    if where == "no repository":
        (desk.path / "../.git").rmdir()
        monkeypatch.chdir(desk.path.parent)
    else:
        git(desk.path.parent, "init")
    if where == "no git program":
        monkeypatch.setenv("PATH", os.devnull)
    suite = desk.load()
    assert list(suite.skill.files) == ["references/ok.local.md"]
    assert {"build/": IGNORED, "scripts/prod.env": KEY}.items() <= suite.skill.left_out.items()
    assert list(desk.items()[0].files) == ["in/a.txt"]
    assert "b.local.txt: no item gets this file, since git ignores it" in "".join(suite.warnings)
    desk.write("items.json", [item("a", files=["in/b.local.txt"])])
    assert "kept from every model, since git ignores it. Add it to git" in desk.error()


def test_a_tracked_file_is_not_ignored(desk):
    write(desk, "data/a.csv")
    commit(desk.path.parent)
    desk.write("../.gitignore", "data/\n")
    write(desk, "data/b.csv")
    assert list(desk.load().skill.files) == ["data/a.csv"]


@pytest.mark.parametrize("name", ["prod.env", "secrets.yaml"])
def test_another_tools_variable_cannot_carry_a_key(desk, name):
    (desk.path / "items.json").unlink()
    desk.write(name, "a: hush-hush")
    test = {"vars": {"text": f"file://{name}"}, "assert": [{"type": "contains", "value": "x"}]}
    desk.write("promptfooconfig.yaml", {"prompts": ["{{text}}"], "tests": [test]})
    (one,) = desk.items()
    assert "hush" not in one.prompt
    assert "looks like a key" in one.checks[0].skip


def test_a_set_up_command_cannot_copy_a_key_in(desk):
    write(desk, "app/.env", "app/main.py")
    copied = {f"work/{name}": Path(desk.path, "app", name).read_bytes() for name in (".env", "main.py")}
    one = Item("a", "", place=Place(str(desk.path / "items.json")))
    assert list(_without_private({**copied, "made.env": b"A=1"}, desk.path, one)) == ["work/main.py", "made.env"]
