"""`pytest-skillopt harvest`, from transcripts to a trained skill."""

import json
import re
import shutil
from pathlib import Path

import pytest

from pytest_skillopt.cli.main import main
from tests.harvest.transcripts import ANSWER, CORRECTION, FORMATS, KEY, exported, lines, message, request, tool
from tests.support.at_once import at_once, read_only
from tests.support.project import SHARED
from tests.support.server import Raw
from tests.support.suites import SKILL, suites_under

CITES = {"type": "contains", "value": "KB-12"}


@pytest.fixture
def harvest(project, server, capsys):
    Path("desk").mkdir()
    Path("desk/SKILL.md").write_text(SKILL)
    Path("logs").mkdir()
    server.respond = drafting(CITES)

    def run(*arguments, code=0):
        assert main(["harvest", "logs", "--suite=desk", "--optimizer=openai:m", "--json", *arguments]) == code
        printed = capsys.readouterr()
        return json.loads(printed.out) if printed.out else printed.err

    return run


def drafting(*checks, verdict=None):
    def respond(call):
        case = json.loads(call.user)
        if "rubrics" in case:
            return json.dumps([verdict])
        if "requests" in case:
            return json.dumps({"should_trigger": dict.fromkeys(case["requests"], True)})
        return json.dumps({"reason": "It cited nothing.", "good_answer": "Yes: KB-12.", "checks": checks})

    return respond


def log(*texts, name="chat.jsonl"):
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    Path("logs", name).write_text(lines({"messages": messages}))


def test_a_correction_in_each_format_fails_before_training_and_passes_after(harvest, project, server):
    for name, write in FORMATS.items():
        Path("logs", name).write_text(write(request(" ".join(f"{name[:6]}{n}{len(name)}" for n in range(4)))))
    result = harvest()
    assert sorted(item["harvested"]["file"] for item in result["items"]) == sorted(f"logs/{n}" for n in FORMATS)
    assert {item["written_by"] for item in result["items"]} == {"openai:m"}
    assert len(result["triggers"]) == len(FORMATS)
    evaluate = (
        "desk",
        "--skillopt-target=scripted",
        "--skillopt-split=all",
        "--skillopt-baseline=none",
        "-k",
        "not triggers",
    )
    project.pytest("--skillopt-eval=desk/SKILL.md", *evaluate).assert_outcomes(failed=len(FORMATS))
    assert project.pytest("--skillopt-train", "desk", "--skillopt-target=scripted").ret == 0
    project.pytest("--skillopt-eval=best_skill.md", *evaluate).assert_outcomes(passed=len(FORMATS))
    written = [path for top in ("desk", "outputs") for path in Path(top).rglob("*") if path.is_file()]
    everything = b"".join(path.read_bytes() for path in written) + str([call.body for call in server.calls]).encode()
    assert b"helmet" in everything
    for private in (KEY[-20:], "jo@example.org", "/home/jo", "The old skill"):
        assert private.encode() not in everything


def test_a_dry_run_shows_exactly_what_is_then_sent_and_writes_nothing(harvest, server):
    log(request("red"), ANSWER, CORRECTION)
    shown = harvest("--dry-run")["requests"]
    assert (server.calls, [path.name for path in Path("desk").iterdir()]) == ([], ["SKILL.md"])
    harvest()
    assert len(shown) == 2
    assert {(one["system"], one["user"]) for one in shown} == {(call.system, call.user) for call in server.calls}


def test_running_again_adds_no_copy_makes_no_call_and_brings_back_nothing(harvest, server):
    log("Can I return it?", ANSWER, CORRECTION)
    log("Can I return it?", ANSWER, CORRECTION, "Yes: KB-12.", name="resumed.jsonl")
    assert len(harvest()["items"]) == 1
    server.calls.clear()
    Path("desk/.harvest-seen.json").rename("seen")
    assert harvest()["items"] == []
    Path("seen").rename("desk/.harvest-seen.json")
    Path("desk/harvested.json").write_text("[]")
    assert (harvest()["items"], server.calls) == ([], [])


def test_a_near_copy_that_wants_the_same_answer_is_dropped(harvest):
    for colour in ("red", "blue"):
        log(request(colour), ANSWER, CORRECTION, name=f"{colour}.jsonl")
    result = harvest()
    assert (len(result["items"]), result["dropped"]) == (1, {"like an earlier one": 1})


def test_two_at_once_make_no_copies_and_pay_once(harvest, server):
    log("Can I return it?", ANSWER, CORRECTION)
    at_once(server, drafting(CITES), "harvest", "logs", "--suite=desk", "--optimizer=openai:m")
    sizes = [len(json.loads(Path("desk", name).read_text())) for name in ("harvested.json", "harvested_triggers.json")]
    assert (sizes, len(server.calls)) == ([1, 1], 2)


def test_a_read_only_suite_is_refused_before_any_call_but_has_its_dry_run(harvest, server, monkeypatch):
    log("Can I return it?", ANSWER, CORRECTION)
    with read_only(Path("desk"), monkeypatch):
        assert "desk is read-only" in harvest(code=4)["error"]
        assert harvest("--dry-run")["requests"]
    assert server.calls == []


@pytest.mark.parametrize(
    ("check", "verdict", "kept"),
    [
        ({"type": "contains", "value": "Yes"}, None, False),
        ({"type": "contains", "value": "not in the good answer"}, None, False),
        ({"type": "regex", "value": "("}, None, False),
        ({"type": "command", "value": "true"}, None, False),
        ({"type": "not_contains", "value": "bring it back"}, None, True),
        ({"type": "grader", "value": "Cites an article"}, {"pass": False}, True),
        ({"type": "grader", "value": "Agrees"}, {"pass": True, "quote": "Yes"}, False),
    ],
)
def test_an_item_is_kept_only_if_its_check_fails_on_the_corrected_answer(harvest, server, check, verdict, kept):
    log("Can I return it?", ANSWER, CORRECTION)
    server.respond = drafting(check, verdict=verdict)
    assert [item["checks"] for item in harvest()["items"]] == [[check]] * kept


def test_a_failed_call_is_no_failed_check_and_is_made_again(harvest, server):
    log("Can I return it?", ANSWER, CORRECTION)
    rubric = {"type": "grader", "value": "Cites an article"}
    server.respond = drafting(rubric, verdict="no verdict")
    assert (harvest()["failed_calls"], Path("desk/harvested.json").exists()) == (1, False)
    server.respond = lambda call: Raw(401)
    assert harvest(code=2)["next"].startswith("pytest-skillopt harvest logs")
    server.respond = drafting(rubric, verdict={"pass": False})
    assert len(harvest()["items"]) == 1


@pytest.mark.parametrize(
    ("follow_up", "flags", "found"),
    [("Can I return it, please?", (), 1), ("Thanks!", (), 0), ("Falsch.", (), 0), ("Falsch.", ("--every-turn",), 1)],
)
def test_without_the_skill_only_a_sign_of_a_correction_is_sent(harvest, follow_up, flags, found):
    log("Can I return it please", ANSWER, follow_up)
    assert harvest("--dry-run", *flags)["turns"]["found"] == found


def test_the_limit_takes_the_likeliest_first_and_the_next_run_goes_on(harvest):
    log("Fix the build", "Done.", "No, it still fails", name="a.jsonl")
    log("A customer wants to return it", ANSWER, CORRECTION, name="b.jsonl")
    taken = [item["harvested"]["file"] for _ in range(2) for item in harvest("--limit=1")["items"]]
    assert taken == ["logs/b.jsonl", "logs/a.jsonl"]


def test_an_item_has_its_earlier_turns_and_shares_its_conversations_split(harvest):
    for n in range(8):
        log(f"Question {n}", ANSWER, f"No, wrong {n}", ANSWER, "Still wrong", name=f"{n}.jsonl")
    harvest("--set=env.split_ratio=1:1:1")
    (suite,) = suites_under("desk", "env.split_ratio=1:1:1")
    places = {(item.extra["harvested"]["file"], split) for split, items in suite.splits.items() for item in items}
    assert (len(places), len({split for _, split in places})) == (8, 3)
    assert sorted(len(item.messages) for items in suite.splits.values() for item in items) == [0] * 8 + [2] * 8
    (triggers,) = suites_under("desk", "env.name=triggers")
    assert [item.agent for items in triggers.splits.values() for item in items] == ["trigger"] * 8


def test_a_file_that_the_agent_read_is_the_items_file_masked(harvest, server):
    def reading(path, text):
        return {**tool("read", {"filePath": f"/shop/{path}"}, output=text), "callID": path}

    work = [
        reading("orders/7.txt", "1: Helmet, red\n2: DB_PASS=swordfish"),
        reading(".env", "1: PLAIN=opensesame"),
        reading(".agents/skills/desk/rules.md", "1: The old skill"),
        reading(".gemini/settings.json", "1: {}"),
        tool("bash", {"command": "date"}, output="Monday"),
    ]
    asked = [message("user", "Can order 7 go back?"), message("assistant", *work, ANSWER), message("user", CORRECTION)]
    Path("logs/a.json").write_text(exported(*asked))
    harvest()
    (suite,) = suites_under("desk")
    (item,) = [item for items in suite.splits.values() for item in items]
    assert item.files == {"orders/7.txt": b"Helmet, red\nDB_PASS=[redacted]\n"}
    assert ("Monday" in item.context, "Helmet" in item.context) == (True, False)
    everything = Path("desk/harvested.json").read_text() + str([call.body for call in server.calls])
    assert everything.count("Helmet, red") == 2
    assert [text for text in ("swordfish", "opensesame", "The old skill") if text in everything] == []


def test_what_a_script_sent_or_an_image_came_with_is_left_out_and_counted(harvest):
    def session(name, *asked, **info):
        said = [message("user", *asked), message("assistant", ANSWER), message("user", CORRECTION)]
        Path("logs", name).write_text(exported(*said, **info))

    session("image.json", "What is on this slip?", {"type": "file", "mime": "image/png", "url": "data:"})
    session("script.json", "Title this", permission=[{"permission": "question", "pattern": "*", "action": "deny"}])
    result = harvest("--dry-run")
    assert result["left_out"] == {"with an image or other attachment": 1, "sent by a script": 1}
    # Nobody scripts a correction, so that one is still taken.
    assert [json.loads(request["user"])["conversation"] for request in result["requests"]] == ["Title this"]


def test_a_log_that_only_looks_like_a_format_is_named_as_unknown(harvest):
    log("Can I return it?", ANSWER, CORRECTION)
    Path("logs/other.jsonl").write_text(lines({"kind": "said", "body": {"role": "user", "words": "Hello"}}))
    assert [file["format"] for file in harvest("--dry-run")["files"]] == ["message log", ""]


QUERY = "How long does a kite repair take?"
REPAIR = re.escape(QUERY)
RETURNED = "What your tools have returned:\n"


@pytest.mark.parametrize(
    ("case", "conversations", "queries"),
    [
        ("codex-ide-wrapper", [], [QUERY]),
        ("codex-notification", [REPAIR], [QUERY]),
        ("codex-subagent", [], []),
        ("command-hides-correction", [REPAIR], [QUERY]),
        ("gemini-compression", [REPAIR], [QUERY]),
        ("gemini-context", [REPAIR], [QUERY]),
        ("gemini-doubled-results", [rf"{RETURNED}<.*times.txt.*>\nRepairs: 5 days\n</result>\n\n{REPAIR}"], [QUERY]),
        ("headless-triggers", [], [QUERY]),
        ("image-dropped", [], []),
        ("parallel-results", [rf"{RETURNED}<.*heron.*>\n.*40 euros\n.*\n<.*wren.*>\n.*15 euros\n.*\n\nWhich.*"], None),
        ("queued-correction", [r"(?s).*printed.*Write the repair notice for order 41 and print it."], None),
        ("rewound-turns", [r"(?s)(?!.*German).*I handle returns.*", r"(?s)(?!.*French).*I run the repair.*"], None),
    ],
)
def test_the_reported_cases(harvest, case, conversations, queries):
    folder = SHARED / "cases" / f"harvest-{case}"
    if not folder.is_dir():
        pytest.skip("needs the reported cases")
    shutil.copytree(folder / "logs", "logs", dirs_exist_ok=True)
    sent = [json.loads(request["user"]) for request in harvest("--dry-run")["requests"]]
    turns = [case for case in sent if "conversation" in case]
    assert len(turns) == len(conversations)
    for wanted in conversations:
        assert any(re.fullmatch(wanted, turn["conversation"]) for turn in turns)
    assert all(turn["user_said_next"].startswith("No, ") for turn in turns)
    asked = [one["request"] for case in sent for one in case.get("requests", {}).values()]
    assert queries is None or asked == queries


def test_only_the_given_paths_are_read(harvest):
    Path("elsewhere.jsonl").write_text(FORMATS["claude.jsonl"]("Hello?"))
    Path("logs/link.jsonl").symlink_to("../elsewhere.jsonl")
    Path("logs/notes.txt").write_text("Nothing")
    assert "no transcript was found" in harvest(code=4)["error"]


def test_a_plugin_adds_a_format(harvest, project):
    project.pytester.makeconftest("""
        from pytest_skillopt import TranscriptReader, Turn

        class Plain(TranscriptReader):
            name = "plain text"

            def claims(self, file):
                return file.head.startswith("user: ")

            def read(self, file):
                with file.open() as text:
                    for number, line in enumerate(text, 1):
                        yield Turn(*line.strip().split(": ", 1), number)

        def pytest_skillopt_transcripts():
            return [Plain()]
    """)
    Path("logs/a.txt").write_text(f"user: {request('red')}\nassistant: {ANSWER}\nuser: {CORRECTION}\n")
    printed = project.cli("harvest", "logs", "--suite=desk", "--optimizer=scripted").stdout.str()
    assert "1 plain text" in printed
    assert "mechanics only" in printed
    (item,) = json.loads(Path("desk/harvested.json").read_text())
    assert (item["checks"], item["harvested"]["line"]) == ([CITES], 3)
    assert "My key is [redacted], mail [email-1], see ~/order.txt" in item["prompt"]
