"""The mocks and simulated users of waza, `claude plugin eval` and promptfoo."""

from tests.suites.test_agent_formats import case, grader, waza
from tests.support.playing import run, states

SCRIPTED_USER = ["model.user=scripted"]


def results(outcome):
    return [step["result"] for step in outcome.rollout.tool_calls if not step.get("command")]


def test_wazas_mocked_servers(folder):
    responses = [
        {"match": {"repo": "a"}, "sequence": [{"error": "busy"}, {"return": []}]},
        {"match_regex": {"repo": "^b"}, "return": {"open": 2}},
        {"match_schema": {"required": ["page"]}, "return": "more"},
    ]
    server = {"name": "github", "fixtures": "hub", "tools": {"list_issues": {"responses": responses}}}
    expect = [{"tool": "github-list_issues", "args": {"repo": {"contains": "b"}}}]
    waza(folder, graders=[grader("tool_calls", required_tools=["github-me"], expect=expect)])
    folder.write("eval.yaml", {"skill": "desk", "tasks": ["tasks/*.json"], "mcp_mocks": [server]})
    folder.write("hub/me.json", {"description": "Who am I", "responses": [{"return": "ada"}]})
    asked = [{"repo": "a"}, {"repo": "a"}, {"repo": "bb"}, {"repo": "a", "page": 2}]
    (outcome,) = run(folder.path, [*(("list_issues", each) for each in asked), ("me", {})], "Done")

    assert (results(outcome), states(outcome)) == (["error: busy", "[]", '{"open": 2}', "more", "ada"], "pp")
    assert states(*run(folder.path, [("list_issues", {"repo": "a"})], "Done")) == "ff"
    assert "no effect" not in str(folder.load().warnings)


def test_wazas_mocked_commands_which_a_task_may_replace(folder):
    responses = [
        {"args": ["account", "show"], "stdout": {"name": "Test"}},
        {"args_regex": ["group", r"\d+"], "fixture": "fixtures/group.txt", "exit_code": 3},
    ]
    mocks = [{"name": "az", "expect_calls": 3, "responses": responses}]
    waza(folder, expected={"output_contains": ["done"]}, golden=True)
    folder.write("tasks/two.json", {"id": "two", "inputs": {"prompt": "Hi"}, "command_mocks": []})
    folder.write("eval.yaml", {"skill": "desk", "tasks": ["tasks/*.json"], "command_mocks": mocks})
    folder.write("fixtures/group.txt", "gone")
    commands = [("run", {"command": f"az {line}"}) for line in ("account show", "group 7", "group 7x")]
    one, two = run(folder.path, commands, "Done")

    assert results(one)[:2] == ['{"name": "Test"}\n[exit code 0]', "gone\n[exit code 3]"]
    assert "no mocked reply" in results(one)[2]
    assert (states(one), one.item.must_pass, two.item.extra) == ("pp", True, {})
    assert states(run(folder.path, "Done")[0]) == "pf"
    (folder.path / "fixtures/group.txt").unlink()
    assert "its mocks cannot be used" in folder.items()[0].checks[0].skip


def test_wazas_responder_and_checkpoints(folder):
    checkpoints = [
        {"after_turn": 1, "graders": [grader("text", contains=["Which"])], "on_failure": "stop"},
        {"after_turn": 2, "graders": [grader("text", contains=["Which"]), grader("behavior", required_tools=["LS"])]},
        {"after_turn": 3, "graders": [grader("text", contains=["Bye"])]},
    ]
    inputs = {"prompt": "Go", "responder": {"instructions": "You want the red one.", "max_followups": 4}}
    waza(folder, inputs=inputs, checkpoints=checkpoints, expected={"output_contains": ["done"]})
    (outcome,) = run(folder.path, [("list", {})], "Which?", "Done", settings=SCRIPTED_USER)
    assert states(outcome) == "p" + "fp" + "s" + "p"
    assert outcome.rollout.trajectory[-1] == {"role": "user", "content": "You want the red one."}


def test_a_plugins_mocks(folder):
    used = "type: tool_used\ntool: mcp__plugin_project_tracker__create"
    case(folder, "a", "Go", a=used, b="type: regex\npattern: 'Made #1: Leak'\ntarget: mock_calls")
    expect = "expect:\n  title: /^l/i\n  meta.rank: [1, 2]"
    folder.write("../evals/mocks/tracker/create.md", f"---\n{expect}\n---\n\nMade #1: {{{{input.title}}}}\n")
    folder.write("../evals/mocks/tracker/get.md", "{{file:fixtures/{input.id}.json}}")
    folder.write("../evals/mocks/tracker/fixtures/7.json", '{"open": true}\n')
    folder.write("../evals/mocks/tracker/close.md", "Closed")
    folder.write("../evals/mocks/tracker/ask.md", "---\ntype: agent\n---\nAnswer as the tracker.")
    folder.write("../evals/mocks/tracker/_tools.json", {"tools": [{"name": "get", "description": "Gets one."}]})
    folder.write("../evals/a/mocks/tracker/close.md", "---\nerror: true\n---\nLocked")
    right = ("create", {"title": "Leak", "meta": {"rank": 1}})
    (outcome,) = run(folder.path, [right, ("get", {"id": "7"}), ("close", {})], "Done")

    assert (results(outcome), states(outcome)) == (["Made #1: Leak", '{"open": true}', "error: Locked"], "ppp")
    assert "Gets one." in str(outcome.item.extra["mocks"])
    assert states(*run(folder.path, [right, ("create", {"title": "Leak", "meta": {"rank": 3}})], "Done")) == "ppf"
    assert "ask.md: a mock that a model answers is left out" in str(folder.load().warnings)


def test_promptfoos_simulated_user_opens_and_assertions_read_the_whole_conversation(folder):
    whole = {"type": "equals", "value": "User: You are Ada.\n---\nAssistant: Hello"}
    started = [{"role": "user", "content": "I am {{who}}"}]
    config = {
        "prompts": ["file://SKILL.md"],
        "defaultTest": {"provider": {"id": "promptfoo:simulated-user", "config": {"maxTurns": 1}}},
        "tests": [
            {"vars": {"instructions": "You are Ada."}, "assert": [whole]},
            {"vars": {"instructions": "Be brief.", "who": "Bo", "initialMessages": started}, "assert": [whole]},
        ],
    }
    folder.write("promptfooconfig.json", config)
    first, second = run(folder.path, "Hello", settings=SCRIPTED_USER)
    assert (states(first), first.item.transcript) == ("p", "")
    assert second.rollout.answer.split("\n---\n") == [
        *("User: I am Bo", "Assistant: Hello"),
        *("User: Be brief.", "Assistant: Hello"),
    ]
