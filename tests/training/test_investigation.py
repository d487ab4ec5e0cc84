"""The optimizer with tools, played by a script on the hidden-rules target."""

import json
import re
from itertools import count

import pytest

import pytest_skillopt
from pytest_skillopt import Provider, Reply
from pytest_skillopt.agents import confinement
from pytest_skillopt.agents.programs.tools_as_text import from_text, in_text
from pytest_skillopt.core.calls import Request
from pytest_skillopt.core.errors import CallError, Fault, InputError, Stopped, StopReason
from pytest_skillopt.execution.options import Limits
from tests.support import hidden_rules
from tests.support.hidden_rules import TOPICS, rule
from tests.support.in_process import train
from tests.support.optimizers import TASK, appends, optimizer_says, rollouts
from tests.support.project import OPENAI, write_suite
from tests.support.server import Raw, completion

needs_sandbox = pytest.mark.skipif(all(map(confinement.flaw, confinement.OFFERED)), reason="needs a sandbox")
KNOWS_ALL = "\n".join(map(rule, TOPICS))
ONE_ROUND = ("train.num_epochs=1", "train.max_rollouts=200")


@pytest.fixture(autouse=True)
def models_call_tools(monkeypatch):
    monkeypatch.setattr(Provider, "calls_tools", True)


def calls(*made):
    """A reply that calls each (tool, arguments)."""
    listed = [{"id": f"c{n}", "name": name, "arguments": arguments} for n, (name, arguments) in enumerate(made)]
    return Reply("", data={"tool_calls": listed})


def tries(**arguments):
    return calls(("try_draft", arguments))


def hands_in(*numbers):
    return {"diagnosis": "Codes were missing.", "candidates": [{"draft": number} for number in numbers]}


def in_turn(*replies):
    """The last reply is given again and again."""
    turns = count()
    return optimizer_says(lambda *_: replies[min(next(turns), len(replies) - 1)])


def results(trained):
    """What the tools gave in the longest conversation."""
    longest = max((request.messages for request in trained.requests("investigate")), key=len)
    return [message["content"] for message in longest if message["role"] == "tool"]


def test_it_tries_drafts_on_items_of_its_choice_and_its_finalist_wins(suite):
    quoting = f"{rule('refunds')}\nFor instance: Question train0 about refunds"
    asked = ["train-refunds-0", "train-refunds-1", "train-parcels-0"]
    mended = tries(draft=1, edits=appends(*map(rule, TOPICS[1:]))["edits"], count=16)
    trained = train(suite, in_turn(tries(skill=quoting, tasks=asked), mended, hands_in(2)))
    first, second = results(trained)
    assert all(part in first for part in ("passed 2 of these 3", "I am not sure.", "Please see KB-11."))
    assert "It quotes these tasks, so their results say little: train-refunds-0." in first
    assert "draft 2: 15 of 15 unquoted" in second
    assert "on 2 shared, draft 2 fixed 1 and broke 0" in second
    left = [int(re.search(r"left for trials: (\d+)", result)[1]) for result in (first, second)]
    assert left[0] - left[1] == 16
    fates = [(step["name"], step["action"]) for step in trained.steps]
    assert fates == [("draft 1", "rejected"), ("draft 2", "accepted")]
    assert (trained.result["verdict"], len(trained.result["edits"])) == ("improved", 1)
    assert "draft 2: it passed 16 of 16 train items" in trained.folder.text("logs/run.log")


def test_its_folder_holds_the_skill_and_the_train_items_and_nothing_held_out(tmp_path):
    splits = hidden_rules.splits()
    for name, items in splits.items():
        items[0]["files"] = [f"fixtures/{name}.txt"]
    suite = write_suite(tmp_path / "desk", splits)
    (suite / "fixtures").mkdir()
    for name in splits:
        (suite / f"fixtures/{name}.txt").write_text(f"The ledger of {name}")
    looking = calls(
        ("grep", {"pattern": "ledger|Question (val|test)"}),
        ("grep", {"pattern": "not sure", "glob": "draft-0.md"}),
        ("read", {"path": "skill/SKILL.md"}),
        ("read", {"path": str(suite / "fixtures/val.txt")}),
        ("try_draft", {"tasks": ["val-refunds-0"]}),
        ("try_draft", {"draft": 7}),
        ("run", {"command": "ls"}),
    )
    trained = train(suite, in_turn(looking, hands_in()), *ONE_ROUND)
    found, answers, skill, outside, held_out, no_draft, no_shell = results(trained)
    assert found == "train/train-refunds-0/files/fixtures/train.txt:1: The ledger of train"
    assert (answers.count("I am not sure."), skill.strip()) == (12, "# Desk\n\nAnswer the customer.")
    assert "outside the workspace" in outside
    assert "is not the id of a task" in held_out
    assert "there is no draft 7" in no_draft
    assert "there is no tool 'run'" in no_shell
    assert not re.search("Question (val|test)\\d", str(trained.requests("investigate")))


@needs_sandbox
def test_no_command_reaches_a_held_out_item_even_where_the_targets_could(suite):
    looking = calls(("run", {"command": f"grep -rh Question train {suite.parent}; rm -r skill"}))
    readable = f"agent.sandbox_readable={json.dumps([str(suite.parent)])}"
    trained = train(suite, in_turn(looking, hands_in()), readable, *ONE_ROUND, allow_exec=True)
    assert set(re.findall(r"Question ([a-z]+)", results(trained)[0])) == {"train"}
    assert (suite / "SKILL.md").exists()
    unconfined = train(suite, in_turn(hands_in()), "agent.sandbox=off", *ONE_ROUND, allow_exec=True)
    assert "run" not in [tool["name"] for tool in unconfined.requests("investigate")[0].data["tools"]]


def test_a_finalist_that_it_never_tried_is_tried_before_it_is_raced(suite):
    last = {"candidates": [{"skill": KNOWS_ALL}]}
    trained = train(suite, in_turn(tries(skill=rule("refunds")), last), *ONE_ROUND)
    asked = [request.messages[0]["content"] for request in trained.requests("rollout") if KNOWS_ALL in request.system]
    assert (asked[0].startswith("Question train"), trained.result["verdict"]) == (True, "improved")


def test_trials_stop_short_of_the_race_and_an_endless_optimizer_still_gives_its_best_draft(suite):
    turns = count()

    def endless(*_):
        number = next(turns)
        return tries(skill=KNOWS_ALL if number == 1 else f"Tip {number}.", count=16)

    trained = train(suite, optimizer_says(endless), "train.max_rollouts=100")
    assert 85 < len(rollouts(trained, "train") + rollouts(trained, "val")) <= 100
    assert "for want of rollouts" in "".join(results(trained))
    assert results(trained)[-1].endswith("hand in your finalists now.")
    assert (trained.result["verdict"], trained.exit_code) == ("improved", 0)


def test_a_limit_on_calls_shrinks_the_trials_so_that_a_finalist_is_still_raced(suite):
    almost = "\n".join(map(rule, TOPICS[1:]))
    greedy = calls(*(("try_draft", {"skill": f"{almost}\nTip {n}.", "count": 16}) for n in range(8)))
    trained = train(suite, in_turn(greedy, hands_in(1)), limits=Limits(calls=110))
    assert len(trained.calls) <= 110
    assert (trained.result["stop_reason"], trained.result["verdict"]) == ("budget_calls", "improved")
    assert "110 calls has too little left for another round" in trained.result["message"]
    resumed = train(suite, in_turn(tries(skill=KNOWS_ALL), hands_in(9)))
    assert (resumed.folder.path, resumed.result["stop_reason"]) == (trained.folder.path, "validation_perfect")
    assert len(resumed.requests("investigate")) == 2


def test_a_budget_too_small_for_one_step_is_refused(suite):
    with pytest.raises(InputError, match=r"train\.max_rollouts 9 is too small"):
        train(suite, TASK.reply, "train.max_rollouts=9")


def test_an_optimizer_that_replies_at_once_still_trains(suite):
    assert train(suite, TASK.reply).result["verdict"] == "improved"


def test_a_server_that_refuses_tools_gets_plain_requests(suite):
    def reply(role, system, user):
        if "try_draft" in system:
            raise CallError("this model does not support tools", Fault.REJECTED)
        return TASK.reply(role, system, user)

    trained = train(suite, reply)
    assert (trained.result["verdict"], len(trained.requests("investigate"))) == ("improved", 1)
    assert not any("failed" in caveat for caveat in trained.result["caveats"])


def test_on_a_small_suite_a_draft_that_wins_its_trial_is_a_step_even_if_it_is_not_handed_in(tmp_path):
    suite = write_suite(tmp_path / "desk", {})
    (suite / "items.json").write_text(json.dumps(hidden_rules.items("train", 1)[:4]))
    trained = train(suite, in_turn(tries(skill=KNOWS_ALL), hands_in()), "train.variations=0")
    (step,) = trained.steps
    assert (step["name"], step["action"], len(step["fixed"])) == ("draft 1", "accepted", 4)


def test_when_everything_passes_it_is_asked_for_wasted_steps_and_the_cheaper_skill_wins(tmp_path):
    quick = "- Do not look around first."
    optimizer = iter([tries(edits=appends(quick)["edits"]), hands_in(1)])

    def reply(role, system, user):
        if role == "optimizer":
            return next(optimizer, hands_in())
        question, looks = re.search(r"(Question \w+ about \w+)(\+*)", user).groups()
        if quick in system or len(looks) == 3:
            return Reply(TASK.reply(role, system, question), 100)
        return Reply("", 100, data=calls(("read", {"path": f"{question}{looks}+"})).data)

    trained = train(write_suite(tmp_path / "desk", skill=KNOWS_ALL, agent={"name": "tools"}), reply)
    (asked,) = [request.messages[0]["content"] for request in trained.requests("investigate")[:1]]
    assert all(part in asked for part in ("all pass", "4 turns, 400 tokens"))
    assert quick in trained.skill
    assert trained.result["effort"]["delta"]["turns"] == -3


@pytest.mark.parametrize("form", ["json", "plain"])
def test_the_first_request_leads_with_the_script_that_failed_and_leaves_out_the_bulk(tmp_path, form):
    suite = write_suite(tmp_path / "desk", skill="Run `scripts/z.py` or `scripts/a.py`.", agent={"name": "tools"})
    files = {f"scripts/schemas/{n}.xsd": "<a/>" * 4000 for n in range(20)}
    for name, text in {**files, "scripts/a.py": "pass\n" * 2000, "scripts/z.py": "1 / 0\n" * 500}.items():
        (suite / name).parent.mkdir(parents=True, exist_ok=True)
        (suite / name).write_text(text)

    def reply(role, system, user):
        if role == "target":
            return calls(("read", {"path": "scripts/z.py", "lines": 1})) if "Question" in user else "No."
        return "I have no tools." if form == "plain" and "try_draft" in system else appends()

    trained = train(suite, reply, *ONE_ROUND)
    asked = trained.requests("draft" if form == "plain" else "investigate")[0].messages[0]["content"]
    assert re.findall('<file path="(.*?)"', asked)[0] == "scripts/z.py"
    assert ("<a/>" in asked, "scripts/schemas/0.xsd" in asked, len(asked) < 30_000) == (False, True, True)


def test_an_agent_cli_is_told_of_the_tools_and_calls_them_in_text():
    call = {"id": "1", "name": "read", "arguments": {"path": "a.md"}}
    earlier = {"role": "assistant", "content": "", "tool_calls": [call]}
    turns = {"role": "user", "content": "Go."}, earlier, {"role": "tool", "id": "1", "content": "Text"}
    request = Request("Rules.", turns, data={"tools": [{"name": "read"}]})
    sent = in_text(request)
    assert '{"name": "read"}' in sent.system
    (again,) = from_text(Reply(f"Let me look.\n{sent.messages[1]['content']}"), request).data["tool_calls"]
    assert again | {"id": "1"} == call
    assert from_text(Reply('{"edits": []}'), request) == Reply('{"edits": []}')


@needs_sandbox
def test_over_http_a_stopped_investigation_resumes_without_paying_again(project, server):
    """The command prints something new each time, which must not spoil the cache."""
    script = [("run", {"command": "date +%s%N"}), ("try_draft", {"skill": KNOWS_ALL})]
    is_down = True

    def respond(call):
        if call.model == "target":
            return TASK(call)
        turn = sum(message["role"] == "assistant" for message in call.body["messages"])
        if turn == len(script):
            return Raw(401) if is_down else json.dumps(hands_in(1))
        name, arguments = script[turn]
        reply = completion(call, None)
        function = {"name": name, "arguments": json.dumps(arguments)}
        reply.body["choices"][0]["message"]["tool_calls"] = [{"id": "c", "type": "function", "function": function}]
        return reply

    server.respond = respond
    project.suite()
    flags = (*OPENAI, "--skillopt-allow-exec")
    project.train(*flags, "--skillopt-dry-run").stdout.fnmatch_lines(["*budget*132 rollouts*"])
    assert project.train(*flags).ret == 2
    is_down = False
    resumed = project.train(*flags, "-n2")
    resumed.stdout.fnmatch_lines(["*improved*"])
    assert len(server.calls_to("optimizer")) == 4


def test_odd_arguments_are_taken_for_what_they_mean_or_refused_with_a_reason(suite):
    edit = {"op": "append", "content": rule("refunds"), "file": None, "target": ""}
    unused = {"draft": "", "skill": "", "name": "", "edits": [{"op": "", "content": ""}], "tasks": [], "count": 0}
    cases = [
        ("try_draft", {**unused, "skill": "Tip."}, "of these 12 tasks"),
        ("try_draft", {**unused, "edits": json.dumps([edit]), "count": 2.0}, "of these 2 tasks"),
        ("try_draft", json.dumps({"edits": edit, "tasks": "train-refunds-0"}), "passed 1 of these 1"),
        ("try_draft", {"draft": "1", "tasks": None, "count": 10**30}, "of these 4 tasks"),
        ("try_draft", {"draft": 1, "count": -1}, "already run every task"),
        ("try_draft", {"skill": "Half a pair: \ud83d", "count": 1}, "draft"),
        ("try_draft", {"edits": ["Be brief."]}, "error: each edit must be an object"),
        ("try_draft", {"tasks": [{"id": 1}]}, "error: "),
        ("try_draft", {"skill": 5}, "error: "),
        ("try_draft", None, "error: "),
        ("grep", {"pattern": "Answer the", "path": "", "glob": ""}, "skill/SKILL.md"),
        ("read", {"path": "skill/SKILL.md", "start": "", "lines": 0}, "Answer the customer."),
    ]
    last = {"candidates": json.dumps({"draft": 2.0, "skill": "", "edits": []})}
    trained = train(suite, in_turn(calls(*(case[:2] for case in cases)), last, hands_in()), *ONE_ROUND)
    for (*call, wanted), result in zip(cases, results(trained), strict=True):
        assert wanted in result, call
    assert rule("refunds") in trained.skill


@needs_sandbox
def test_a_plain_reply_whose_script_crashes_is_told_the_error_and_mends_it(tmp_path):
    def with_script(source):
        script = {"op": "create", "file": "scripts/code.py", "content": source}
        missing = {"op": "delete", "target": "No such line."}
        return {"edits": [missing, script, *appends(f"{KNOWS_ALL}\nRun `scripts/code.py`.")["edits"]]}

    replies = calls(("list", {})), with_script("print(1 / 0)"), with_script("print(1)")
    suite = write_suite(tmp_path / "desk", agent={"name": "tools"})
    trained = train(suite, in_turn(*replies), *ONE_ROUND, allow_exec=True)
    assert "ZeroDivisionError" in trained.requests("investigate")[2].messages[-1]["content"]
    assert (trained.steps[0]["action"], trained.steps[-1]["action"]) == ("skipped", "accepted")
    assert (trained.result["verdict"], trained.folder.text("best_skill/scripts/code.py")) == ("improved", "print(1)\n")


@pytest.mark.parametrize("slip", ["Let me think.", hands_in(7)])
def test_a_slip_after_its_trials_does_not_end_the_search(suite, slip):
    trained = train(suite, in_turn(tries(skill=rule("refunds")), slip, tries(skill=KNOWS_ALL), hands_in(2)), *ONE_ROUND)
    assert KNOWS_ALL in trained.skill


def test_a_conversation_that_outgrows_the_context_before_any_trial_gives_way_to_plain_requests(suite):
    def reply(role, system, user):
        if "try_draft" not in system:
            return TASK.reply(role, system, user)
        if "<skill>" in user:
            return calls(("list", {}))
        raise CallError("the prompt is too long", Fault.TOO_LONG)

    assert train(suite, reply, *ONE_ROUND).result["verdict"] == "improved"


def test_an_item_that_errors_in_a_trial_of_the_first_skill_does_not_stop_the_run(tmp_path):
    suite = write_suite(tmp_path / "desk", hidden_rules.splits(train=8))
    models = in_turn(tries(count=1), tries(skill=KNOWS_ALL), hands_in(1))
    asked = []

    def reply(role, system, user):
        asked.append(role)
        if role == "target" and asked.count("optimizer") == 1:
            raise CallError("a secret", Fault.REJECTED)
        return models(role, system, user)

    trained = train(suite, reply, *ONE_ROUND)
    assert ("1 more could not be scored" in results(trained)[0], "secret" in results(trained)[0]) == (True, False)
    assert trained.result["verdict"] == "improved"


def test_the_error_of_a_validation_rollout_is_not_passed_on(suite):
    models = in_turn(tries(skill="Tip."), hands_in(1), tries(skill=KNOWS_ALL), hands_in(2))

    def reply(role, system, user):
        if role == "target" and "Tip." in system and "Question val" in user:
            raise CallError(f"cannot take {user}", Fault.REJECTED)
        return models(role, system, user)

    trained = train(suite, reply)
    assert "Question val" in trained.steps[0]["reason"]
    assert "draft 1: it could not be scored" in str(trained.requests("investigate"))
    assert "Question val" not in str(trained.requests("investigate"))


def test_a_folder_that_every_item_names_comes_without_the_files_of_held_out_items(tmp_path):
    splits = hidden_rules.splits(train=1)
    for name, items in splits.items():
        for item in items:
            item.update(prompt=f"{item['prompt']}, in {name}.txt.", files=["fixtures", "val"])
    suite = write_suite(tmp_path / "desk", splits, agent={"name": "tools"})
    (suite / "fixtures").mkdir()
    for name in (*splits, "shared"):
        (suite / f"fixtures/{name}.txt").write_text(f"The ledger of {name}")
    looking = calls(("glob", {"pattern": "train/train-refunds-0/files/**"}))
    (found,) = results(train(suite, in_turn(looking, hands_in()), *ONE_ROUND))
    assert [path.rpartition("/")[2] for path in found.split()] == ["shared.txt", "train.txt"]


def test_near_a_limit_on_calls_an_optimizer_that_keeps_reading_is_cut_short_for_the_race(suite):
    greedy = calls(*(("try_draft", {"skill": f"{KNOWS_ALL}\nTip {n}.", "count": 16}) for n in range(8)))
    trained = train(suite, in_turn(greedy, calls(("list", {}))), limits=Limits(calls=110))
    assert (len(trained.calls) <= 110, trained.result["verdict"]) == (True, "improved")


def test_when_the_optimizers_next_turn_is_too_dear_its_best_draft_is_still_raced(suite):
    turns = count()

    def dear(*_):
        if next(turns):
            raise Stopped(StopReason.BUDGET_COST, "the budget is spent")
        return tries(skill=KNOWS_ALL)

    trained = train(suite, optimizer_says(dear))
    assert (trained.result["stop_reason"], trained.result["verdict"]) == ("budget_cost", "improved")
    resumed = train(suite, in_turn(hands_in(1)))
    assert (resumed.folder.path, resumed.exit_code) == (trained.folder.path, 0)
    assert len(resumed.requests("investigate")) == 1


@pytest.mark.parametrize(("is_small", "action"), [(False, "not scored"), (True, "accepted")])
def test_a_stop_in_mid_investigation_reports_the_drafts_that_were_tried(tmp_path, is_small, action):
    suite = write_suite(tmp_path / "desk", {} if is_small else None)
    if is_small:
        (suite / "items.json").write_text(json.dumps(hidden_rules.items("train", 1)[:4]))
    turns = count()

    def stops(*_):
        if next(turns):
            raise Stopped(StopReason.BACKEND, "the key was revoked")
        return tries(skill=KNOWS_ALL)

    trained = train(suite, optimizer_says(stops), "train.variations=0")
    assert ([step["action"] for step in trained.steps], trained.exit_code) == ([action], 2)
    assert "draft 1" in trained.folder.text("report.html")


def test_the_dry_run_expects_a_few_turns_and_its_limit_still_covers_the_verdict(project):
    splits = hidden_rules.splits(test=30)
    splits["train"][0]["turns"] = ["And then?"]
    project.suite(splits=splits, agent={"name": "tools"})
    project.train(*OPENAI, "--skillopt-dry-run", "--skillopt-json=out.json")
    (suite,) = json.loads((project.path / "out.json").read_text())["suites"]
    rollouts, verdict = 132, 2 * 240
    assert 3 <= suite["usually"]["by_role"]["target"] / (rollouts + verdict) < 3.2
    assert suite["ample_calls"] > 12 * verdict + 3 * rollouts
    # The optimizer may try every draft on the conversation.
    assert suite["at_most"]["by_role"]["target"] >= 24 * (rollouts + 6 * 16 + 4 * 8 + 200) + 12 * verdict


def reasoned(call, said):
    """A reply that begins with signed reasoning. `said` is its text, or the arguments of a trial."""
    text, arguments = (said, None) if isinstance(said, str) else ("", said)
    if call.path.endswith("/responses"):
        tool = {"type": "function_call", "call_id": "c", "name": "try_draft", "arguments": json.dumps(arguments)}
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        thought = {"type": "reasoning", "summary": [], "encrypted_content": "signed"}
        return Raw(200, {"status": "completed", "output": [thought, tool if arguments else message]})
    reply = completion(call, text)
    if call.path.endswith("/messages"):
        tool = {"type": "tool_use", "id": "c", "name": "try_draft", "input": arguments}
        thought = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
        reply.body["content"] = [thought, *([tool] if arguments else reply.body["content"])]
    else:
        tool = {"id": "c", "type": "function", "function": {"name": "try_draft", "arguments": json.dumps(arguments)}}
        reply.body["choices"][0]["message"] |= {"reasoning_content": "signed", "tool_calls": [tool] * bool(arguments)}
    return reply


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
def test_over_each_api_its_reasoning_goes_back_through_trials_and_mends(project, server, provider):
    script = iter([{"skill": f"{KNOWS_ALL}\n\ud83d"}, json.dumps(hands_in(5)), json.dumps(hands_in(1))])
    server.respond = lambda call: TASK(call) if call.model == "target" else reasoned(call, next(script))
    result = pytest_skillopt.train(project.suite(), target="openai:target", optimizer=f"{provider}:optimizer")
    last = json.dumps(server.calls_to("optimizer")[-1].body)
    assert (last.count('"signed"'), "passed 12 of these 12" in last, "there is no draft 5" in last) == (2, True, True)
    assert result.verdict == "improved"


def test_a_trial_left_in_the_text_may_hold_tags_and_a_garbled_one_hands_nothing_in(suite):
    content = f'{KNOWS_ALL}\nCall so: <tool_call>{{"name": "run"}}</tool_call>'
    call = json.dumps({"name": "try_draft", "arguments": appends(content)})
    said = f"<tool_call>{call}</tool_call>"
    trained = train(suite, in_turn(Reply(f"<tool_call>{call[:-1]}</tool_call>"), Reply(said), hands_in(1)))
    assert "neither a call" in trained.requests("investigate")[1].messages[-1]["content"]
    assert "It passed 12 of these 12" in results(trained)[0]
    assert (trained.result["verdict"], trained.requests("repair")) == ("improved", [])
    from_a_cli = from_text(Reply(f"Let me try.\n{said}\n{said}"), trained.requests("investigate")[0])
    assert [made["arguments"] for made in from_a_cli.data["tool_calls"]] == [appends(content)] * 2
