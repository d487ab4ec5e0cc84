"""Drafting for a target that acts. Models are the loopback server's; tools, scripts and checks are real."""

import json

import pytest
import yaml

from pytest_skillopt.agents.confinement import OFFERED, flaw
from pytest_skillopt.cli.main import main
from pytest_skillopt.core.calls import Provider
from pytest_skillopt.drafting.target import missing_modules, target_of
from pytest_skillopt.suites.loading import inspect_suite, load_suite
from tests.support.acting import REGISTRY, playing
from tests.support.in_process import train
from tests.support.project import write_suite

SKILL = "Summarise the notes that you are given.\n"
DOUBLER = "Double a reading with `python scripts/double.py IN OUT`.\n"
DOUBLE = "import sys\nprint(2 * int.from_bytes(open(sys.argv[1], 'rb').read()), file=open(sys.argv[2], 'w'))\n"
GH = {"command": "gh", "replies": [{"when": {"regex": "^issue view"}, "result": "open"}]}
RUN_IT = {"tool": "run", "arguments": {"command": "python scripts/double.py in.bin out.txt"}}
READING = {
    "prompt": "Double in.bin into out.txt",
    "script": "open('in.bin', 'wb').write((617).to_bytes(4))",
    "solution": [RUN_IT],
    "checks": [
        {"type": "file_contains", "path": "out.txt", "value": "1234"},
        {"type": "command_succeeds", "value": "test -s out.txt"},
    ],
}


@pytest.fixture
def folder(project, monkeypatch):
    folder = project.path / "notes"
    folder.mkdir()
    (folder / "SKILL.md").write_text(SKILL)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def doubler(folder):
    (folder / "scripts").mkdir()
    (folder / "scripts" / "double.py").write_text(DOUBLE)
    (folder / "SKILL.md").write_text(DOUBLER)
    return folder


def task(prompt, *checks, writes="3 bells", **keys):
    solution = [{"tool": "write", "arguments": {"path": "out.md", "content": writes}}]
    checks = checks or [{"type": "file_contains", "path": "out.md", "value": "3 bells"}]
    return {"prompt": prompt, "files": {"in.txt": "bell " * 3}, "solution": solution, "checks": checks, **keys}


def offer(server, *drafts):
    server.respond = lambda call: json.dumps({"items": drafts})


def grow(*flags, items=3):
    return main(["grow", "--optimizer=openai:writer", f"--items={items}", *flags])


def kept(folder):
    return {item.prompt: item for item in load_suite(folder, REGISTRY).splits["train"]}


def test_the_drafter_is_told_what_the_target_can_do(folder, server):
    offer(server, {"prompt": "Hello", "good_answer": "KB-1", "checks": [{"type": "contains", "value": "KB-1"}]})
    assert grow(items=1) == 0
    assert "has no tools and no files" in server.calls[-1].system
    assert grow("--set=agent.name=tools") == 0
    told = server.calls[-1].system
    assert [text in told for text in ("no tools", "command_succeeds", '"script"', "{keys}")] == [False] * 4
    assert all(text in told for text in ("list, glob, grep, read, write. It can run no code", '"files"', '"mocks"'))


@pytest.mark.parametrize("flags", [[], ["--set=agent.name=tools"]])
def test_a_draft_with_files_and_a_check_on_one_is_kept_whole(folder, server, flags):
    checks = [{"type": "file_exists", "value": "out.md"}]
    offer(server, {"prompt": "Sum it up", "files": {"in.txt": "é\r\n"}, "good_answer": "Done.", "checks": checks})
    assert grow(*flags, items=1) == 0
    (item,) = kept(folder).values()
    assert (item.files, [check.type for check in item.checks]) == ({"in.txt": "é\r\n".encode()}, ["file_exists"])


def test_only_proved_tasks_are_kept_and_the_drafter_learns_why(folder, server, capsys):
    viewed = {"type": "tool_called", "value": "gh", "arguments": {"regex": "^issue view 7"}}
    view = {"tool": "run", "arguments": {"command": "gh issue view 7"}}
    talk = [{"assistant": "Which issue?"}, {"user": "Seven"}, view]
    offer(
        server,
        task("Count what is there"),
        task("Is my ticket still open?", viewed, mocks=[GH], solution=talk, user="Your issue is number 7."),
        task("A wrong solution", writes="4 bells"),
        task("Done before it starts", {"type": "file_exists", "value": "in.txt"}),
        task("Needs a shell", solution=[{"tool": "run", "arguments": {"command": "echo 3 bells > out.md"}}]),
        task("Makes its own input", script=f"open({str(folder / 'ran')!r}, 'w')"),
        task("Checked by code", {"type": "command_succeeds", "value": "test -f out.md"}),
        task("Names one of the user's files", files=["SKILL.md"]),
        task("With a broken mock", mocks=[{"command": "gh issue"}]),
        task("Names a tool that is not there", {"type": "tool_not_called", "value": "Bash"}),
    )
    assert grow("--set=agent.name=tools", "--set=agent.sandbox=off") == 0
    items = kept(folder)
    assert list(items) == ["Count what is there", "Is my ticket still open?"]
    extra = items["Is my ticket still open?"].extra
    assert (extra["mocks"], extra["user"], "turns" in extra) == ([GH], {"brief": "Your issue is number 7."}, False)
    said = capsys.readouterr().out
    for reason in ("reference solution fails", "doing nothing passes", "the target lacks", "not allowed", "malformed"):
        assert reason in said
    assert "out.md holds: 4 bells" in server.calls[-1].user
    assert sorted(path.name for path in folder.iterdir()) == ["SKILL.md", "grown.json"]


def test_a_chat_suite_is_never_turned_into_another_by_a_draft(folder, server):
    write_suite(folder, {"train": [{"id": "own", "prompt": "Hi", "contains": "KB-1"}]}, SKILL)
    offer(server, task("Count what is there"))
    assert grow() == 0
    assert not (folder / "grown.json").exists()


def test_from_a_bare_skill_with_a_script_to_a_test_that_needs_it(doubler, server, project, capsys):
    if all(map(flaw, OFFERED)):
        pytest.skip("needs a sandbox")
    broken = {**READING, "prompt": "Another reading, please", "script": "import absent_module"}
    offer(server, broken, READING, READING)
    assert main(["init", "--yes", "--target=openai:m", "--no-connect", "--items=2"]) == 0
    said = capsys.readouterr().out
    assert said.endswith("next: pytest --skillopt-train . --skillopt-allow-exec\n")
    assert "No module named 'absent_module'" in said
    assert DOUBLE.strip() in server.calls[0].user
    assert "run" in yaml.safe_load((doubler / "skillopt.yaml").read_text())["agent"]["tools"]
    suite = load_suite(doubler, REGISTRY)
    assert [list(item.files) for item in suite.splits["train"]] == [["in.bin"]]
    assert (list(suite.skill.files), suite.warnings) == (["scripts/double.py"], ())
    server.respond = playing([tuple(RUN_IT.values())], "Done.")
    project.pytest("--skillopt-eval=.", "--skillopt-allow-exec").assert_outcomes(passed=2)
    server.calls.clear()
    assert grow() == 4
    assert "Pass --allow-exec" in capsys.readouterr().err
    assert not server.calls


@pytest.mark.parametrize(
    ("flags", "config"), [([], ""), (["--yes", "--no-allow-exec"], ""), (["--yes"], "agent: {sandbox: 'off'}")]
)
def test_init_runs_no_code_without_consent(doubler, server, capsys, flags, config):
    if config:
        (doubler / "skillopt.yaml").write_text(config)
    offer(server, READING)
    assert main(["init", "--target=openai:m", "--no-connect", "--items=1", *flags]) == 2
    said = capsys.readouterr().out
    assert "to test it? [no]" in said
    assert "would run code, which was not allowed" in said
    assert "add run to agent.tools and pass --allow-exec" in said


def test_a_skill_that_acts_is_known_by_its_text(folder):
    def read(text):
        (folder / "SKILL.md").write_text(text)
        return inspect_suite(folder, REGISTRY, ["model.target=scripted"])[0]

    texts = ["```bash\ngh issue list\n```", "Call the `lookup_order` tool.", "Use the MCP server.", SKILL]
    assert [target_of(read(text), REGISTRY, allow_exec=False).acts for text in texts] == [True, True, True, False]
    code = "import json\nfrom absent_module.a import b\nimport os.path as p, absent_too\nimport duties are due"
    assert missing_modules(read(code).skill) == ["absent_module", "absent_too"]


def test_a_variation_keeps_or_varies_its_items_turns_files_and_mocks(folder, monkeypatch):
    monkeypatch.setattr(Provider, "calls_tools", True)
    wants = [{"type": "contains", "value": "KB-1"}]
    items = [
        {"id": "talk", "prompt": "Plan my trip", "turns": ["To Oslo"], "checks": wants},
        {"id": "file", "prompt": "Read a.txt", "files": ["a.txt", "b.bin"], "mocks": [GH], "checks": wants},
    ]
    (folder / "items.json").write_text(json.dumps(items))
    (folder / "a.txt").write_text("old")
    (folder / "b.bin").write_bytes(b"\0\xff")

    def reply(role, system, user):
        if not system.startswith("You write variations"):
            return '{"edits": []}' if role == "optimizer" else "KB-1"
        drafts = [{"prompt": "What does the note say?", "files": {"a.txt": "new"}}]
        if "To Oslo" in user:
            drafts = [
                {"prompt": "I need a holiday"},
                {"prompt": "Book something warm", "turns": ["Malta"]},
                {"prompt": "Somewhere cold, then", "turns": ["Nuuk", "In May"]},
            ]
        return json.dumps({"items": [{**draft, "good_answer": "KB-1", "checks": wants} for draft in drafts]})

    run = train(folder, reply, "train.repeats=2", "train.variations=3").folder
    (run.path / "SKILL.md").write_text(SKILL)
    (run.path / "grown.json").write_text(json.dumps(run.json("variations.json")["items"]))
    written = kept(run.path)
    assert {prompt: item.extra.get("turns") for prompt, item in written.items()} == {
        "I need a holiday": ["To Oslo"],
        "Book something warm": ["Malta"],
        "What does the note say?": None,
    }
    varied = written["What does the note say?"]
    assert (varied.files, varied.extra["mocks"]) == ({"a.txt": b"new", "b.bin": b"\0\xff"}, [GH])
