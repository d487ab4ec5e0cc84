"""The six benchmarks trained on their samples, as users run them. All but the last test use scripted models."""

import json
import re
import shutil
from importlib.util import find_spec

import pytest

from tests.support.acting import calling
from tests.support.environments import SAMPLES, needs_soffice
from tests.support.project import OPENAI, ROOT, SCRIPTED

LESSON = "Check the result twice."
needs_alfworld = pytest.mark.skipif(not find_spec("alfworld"), reason='ALFWorld needs: pip install ".[alfworld]"')


def copy(project, *names):
    for name in names:
        shutil.copytree(SAMPLES / name, project.path / "suites" / name)


def taught(untaught, capable):
    """The optimizer proposes one lesson. The target fails until its skill has it."""

    def respond(call):
        if call.model == "optimizer":
            return json.dumps({"edits": [{"op": "append", "content": LESSON}]})
        return (capable if LESSON in call.system else untaught)(call)

    return respond


def held_out(project, name, metric="hard"):
    scores = project.result(name)["held_out"]
    return scores["baseline"][metric], scores["best"][metric]


def by_phrase(call, answers):
    return next(answer for phrase, answer in answers.items() if phrase in json.dumps(call.body["messages"]))


def answer_questions(call):
    last = call.body["messages"][-1]
    if "tools" in call.body and last["role"] != "tool":
        assert [tool["function"]["name"] for tool in call.body["tools"]] == ["glob", "grep", "read"]
        return calling(call, ("grep", {"pattern": "Customs|outlays"}))
    if "tools" in call.body:
        customs, defence, interest = (int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+) \|", last["content"]))
        return f"<answer>${customs if 'customs' in call.user else defence - interest:,} million</answer>"
    if "data:image/png;base64" in json.dumps(last):
        read = {"sent": "L. MAREN", "subject": "Boiler inspection", "depart": "9:15", "seat": "22G", "": "?"}
        return f"<answer>{by_phrase(call, read)}</answer>"
    if right := re.search(r"^(\w)\. (f is bounded and|24 div|A has an orth|At most 3n -)", call.user, re.MULTILINE):
        return f"I compared them.\n<answer>{right[1]}</answer>"
    found = re.search(r"heron|Reave|apricots|oboe|Brisk|indigo|$", call.user)[0]
    return f"<answer>The {found}.</answer>"


def test_the_four_question_benchmarks_train_on_workers(project, server):
    copy(project, "searchqa", "docvqa", "livemathematicianbench", "officeqa")
    server.respond = taught(lambda call: "I cannot tell.", answer_questions)
    assert project.train(*OPENAI, "-n2").ret == 0
    for name in ("searchqa", "livemathematicianbench", "officeqa"):
        assert held_out(project, name) == (0, 1)
        assert LESSON in project.best_skill(name)
    assert held_out(project, "docvqa") == (0, 0.5)
    assert held_out(project, "docvqa", "soft") == (0, pytest.approx((1 + 2 / 3) / 2))


def program(value):
    lines = [
        "import datetime, openpyxl",
        "book = openpyxl.load_workbook(INPUT_PATH)",
        "for a, b, c, d in book.active['A2:D3']:",
        f"    d.value = {value}",
        "book.save(OUTPUT_PATH)",
    ]
    return "```python\n" + "\n".join(lines) + "\n```"


def write_programs(call):
    if "reorder" in call.user:
        return program("misspelt")
    if "NameError" in call.user:
        return program("'reorder' if b.value < c.value else ''")
    return program("b.value + datetime.timedelta(c.value)")


@needs_soffice
def test_spreadsheetbench_runs_programs_on_every_case_once_it_is_allowed(project, server):
    copy(project, "spreadsheetbench")
    # Right for the workbook that it is shown, and for no other.
    server.respond = taught(lambda call: program("3.75 if d.row == 2 else 9"), write_programs)
    refused = project.train(*OPENAI)
    assert (refused.ret, server.calls) == (4, [])
    assert "--skillopt-allow-exec" in refused.stderr.str()
    assert project.train(*OPENAI, "--skillopt-allow-exec").ret == 0
    assert held_out(project, "spreadsheetbench") == (0, 1)
    reflection = server.calls_to("optimizer")[0].user
    assert "Orders!D2 is 3.75, not 5.6" in reflection
    assert reflection.count("- expected:") == 1
    assert any("Item | Quantity | Price" in call.user for call in server.calls_to("target"))


def play(call):
    thing, treat = ("egg", ["go to microwave 1", "heat egg 1 with microwave 1"])
    place = "shelf"
    if "apple on" in json.dumps(call.body):
        thing, treat, place = "apple", [], "countertop"
    fetch = ["go to fridge 1", "open fridge 1", f"take {thing} 1 from fridge 1"]
    moves = [*fetch, *treat, f"go to {place} 1", f"move {thing} 1 to {place} 1"]
    return f"Next.\n<action>{moves[sum(turn['role'] == 'assistant' for turn in call.body['messages'])]}</action>"


@needs_alfworld
def test_alfworld_steps_the_real_engine(project, server):
    copy(project, "alfworld")
    server.respond = taught(lambda call: "<action>fly away</action>", play)
    assert project.train(*OPENAI, "--skillopt-set=env.max_steps=7").ret == 0
    assert held_out(project, "alfworld") == (0, 1)
    reflection = server.calls_to("optimizer")[0].user
    assert reflection.count('{"action": "fly away", "observation": "Nothing happens."}') == 7


@needs_alfworld
def test_a_game_that_the_engine_cannot_load_is_an_error_and_no_loss(project):
    copy(project, "alfworld")
    (project.path / "suites/alfworld/games/place-apple.tw-pddl").write_text('{"task": "win", "pddl_problem": "("}')
    ran = project.train(*SCRIPTED)
    assert ran.ret == 2
    assert "the ALFWorld engine ended" in ran.stdout.str()


def test_promote_never_replaces_a_built_in_starting_skill(project):
    copy(project, "searchqa")
    assert project.train(*SCRIPTED).ret == 0
    refused = project.cli("promote", "--force")
    assert refused.ret == 4
    assert "to suites/searchqa/SKILL.md" in refused.stderr.str()


def test_the_documented_seventh_benchmark_runs(project):
    page = (ROOT / "docs" / "environments.md").read_text().partition("## A seventh benchmark")[2]
    for name, content in re.findall(r"`(suites/[\w/.]+)`:\n\n```\w*\n(.*?)```", page, re.DOTALL):
        (project.path / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / name).write_text(content)
    suite = project.path / "suites/anagrams"
    (suite / "SKILL.md").write_text("Reply with one word.\n")
    (suite / "skillopt.yaml").write_text("env: {name: anagrams}\n")
    (suite / "items.csv").write_text("word,anagram,split\nlisten,silent,train\nnight,thing,val\nheart,earth,test\n")
    assert project.train(*SCRIPTED).ret == 0
    assert project.result("anagrams")["held_out"]["items"] == 1


@pytest.mark.real_model
def test_searchqa_trains_with_the_embedded_model(project):
    copy(project, "searchqa")
    short = ("--skillopt-set=model.target_max_tokens=16", "--skillopt-set=model.score_cut_off=true")
    ran = project.train("--skillopt-target=local:smollm2-135m", *short)
    result = project.result("searchqa")
    assert (ran.ret, result["status"], result["run_type"]) == (0, "completed", "live")
    assert result["held_out"]["items"] == 3
    assert result["held_out"]["best"]["soft"] > 0
