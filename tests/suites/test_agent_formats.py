"""waza, Vally, `claude plugin eval` and Harbor: suites whose graders look at what an agent did."""

import pytest

from pytest_skillopt.suites import discovery
from tests.support.acting import REGISTRY
from tests.support.playing import run, states, write
from tests.support.suites import SKILL, checks_of, items_of, skips_of, suites_under

READ = ("read", {"path": "in.txt"})


def warned(suite):
    return "\n".join(suite.warnings)


def waza(folder, **task):
    folder.write("eval.yaml", {"skill": "desk", "tasks": ["tasks/*.json"]})
    inputs = {"prompt": "Go", "files": [{"path": "in.txt", "content": "x"}]}
    folder.write("tasks/one.json", {"id": "one", "inputs": inputs, **task})


def grader(kind, **config):
    return {"type": kind, "name": kind, "config": config}


def test_wazas_graders_on_tools_and_files_hold_under_the_tool_loops_names(folder):
    graders = [
        grader("behavior", max_tool_calls=2, required_tools=["view"], forbidden_tools=["edit", "web_fetch"]),
        grader("action_sequence", matching_mode="in_order_match", expected_actions=["view", "create"]),
        grader("action_sequence", matching_mode="exact_match", expected_actions=["view"]),
        grader("tool_constraint", expect_tools=[{"tool": "VIEW", "path_pattern": r"\.txt$"}]),
        grader("file", content_patterns=[{"path": "out.md", "must_not_match": ["TODO"]}]),
        grader("diff", expected_files=[{"path": "out.md", "contains": ["+done", "-TODO"]}]),
    ]
    waza(folder, expected={"outcomes": [{"type": "task_completed"}]}, graders=graders)
    assert states(*run(folder.path, [READ], [write("out.md", "done")], "Done")) == "p" + "ppfs" + "pfp" + "ppp"
    assert states(*run(folder.path, [READ], "Done")) == "p" + "ppps" + "fpp" + "fff"


def test_wazas_tool_calls_grader(folder):
    expect = [{"tool": "^VIEW"}, {"tool": "view", "args": {"path": {"equals": "in.txt"}}}]
    waza(folder, graders=[grader("tool_calls", required_tools=["view"], min_calls=2, max_calls=1, expect=expect)])
    assert states(*run(folder.path, [READ], "Done")) == "pfppp"
    assert states(*run(folder.path, [READ, READ], "Done")) == "ppfpp"


@pytest.mark.parametrize(("mode", "wanted"), [("positive", True), ("negative", False)])
def test_wazas_trigger_grader_is_a_trigger_test(folder, mode, wanted):
    waza(folder, graders=[grader("trigger", skill_path="skills/desk/SKILL.md", mode=mode)])
    (one,) = folder.items()
    assert [(check.type, check.value, check.skip) for check in one.checks] == [("triggers", wanted, "")]


def test_a_graders_file_is_found_from_the_top_and_a_rubrics_name_is_not_its_text(folder):
    folder.write("../.git/HEAD", "")
    folder.write("../shared/tone.md", "---\nname: tone\n---\nIs calm.\n")
    folder.write("../shared/in.txt", "x")
    snapshot = grader("diff", context_dir="shared", expected_files=[{"path": "in.txt", "snapshot": "in.txt"}])
    rubrics = [grader("prompt", rubric=name) for name in ("shared/tone.md", "groundedness")]
    waza(folder, graders=[snapshot, *rubrics, grader("prompt", prompt="Is better", mode="pairwise")])
    (one,) = folder.items()
    assert [value for _, value, _ in checks_of(one)] == [r"\Ax\Z", "Is calm."]
    assert ["groundedness" in why or "pairwise" in why for _, why in skips_of(one)] == [True, True]


def test_a_target_with_no_tools_skips_the_checks_on_them(folder):
    waza(folder, expected={"output_contains": ["done"], "behavior": {"max_tool_calls": 3, "required_tools": ["view"]}})
    assert states(*run(folder.path, "Done", tools=False)) == "pss"


def test_wazas_code_and_programs_run_only_with_leave(folder):
    folder.write("grade.sh", 'grep -q Done && test -d "$WAZA_WORKSPACE_DIR"')
    code = grader("code", assertions=["len(output.split()) == 2", "len(tool_calls) > 0", "duration_ms < 5"])
    waza(folder, graders=[code, grader("program", command="sh", args=["grade.sh"])])
    assert states(*run(folder.path, "Done now", allow_exec=True)) == "pfsp"
    assert states(*run(folder.path, "Done now")) == "ssss"


@pytest.mark.parametrize(
    ("pattern", "found", "other"), [(r"[\x{2600}-\x{26FF}]", "Sun ☀", "Sun"), (r"\Q1+1\E", "1+1", "11")]
)
def test_a_pattern_is_read_as_go_reads_it(folder, pattern, found, other):
    waza(folder, graders=[grader("text", regex_match=[pattern])])
    assert [states(*run(folder.path, answer)) for answer in (found, other)] == ["p", "f"]


def test_what_checks_or_asks_nothing_is_named_and_refuses_nothing(folder):
    waza(folder, expected={"output_contains": ["a"]}, graders=[grader("file"), grader("text", contains=None)])
    folder.write("tasks/two.json", {"inputs": {"prompt": ""}, "expected": {"output_contains": ["a"]}})
    warnings = warned(folder.load())
    assert all(said in warnings for said in ("file grader file checks", "text grader text checks", "prompt is empty"))


def test_a_skill_is_found_at_any_depth_and_finds_its_tests(folder):
    skill = folder.write("../skills/shop/till/SKILL.md", SKILL)
    folder.write("../evals/till/eval.yaml", {"skill": "till", "tasks": ["t.json"]})
    folder.write("../evals/till/t.json", {"inputs": {"prompt": "Go"}, "expected": {"output_contains": ["a"]}})
    for path in (skill.parent, folder.path.parent):
        assert [suite.skill_path for suite in suites_under(path)] == [skill.resolve()]


STIMULI = """\
tags: {skill: desk}
environment:
  files: [{src: fixtures/site, dest: .}]
scoring: {threshold: 0.7, weights: {output-contains: 3, file-matches: 1}}
stimuli:
  - name: Writes a note
    turns: [Write it, Thanks]
    graders:
      - {type: skill-invocation, config: {required: [desk], disallowed: [other]}}
      - {type: output-contains, config: {substring: DONE}}
      - {type: file-matches, config: {path: "*.md", pattern: "(?i)^note$"}}
      - {type: file-not-contains, config: {path: gone.md, value: x}}
      - {type: tool-calls, config: {required: [{name: create, path: md$}], disallowed: [view]}}
      - {type: house-style}
"""


def test_vallys_stimuli_with_weights_files_and_a_trigger_test(folder):
    folder.write("../evals/notes/notes.eval.yaml", STIMULI)
    folder.write("../evals/notes/fixtures/site/in.txt", "x")
    (suite,) = suites_under(folder.path.parent)
    note, trigger = sorted(items_of(suite), key=lambda one: one.id)
    assert (suite.skill_path.parent, note.files, note.extra) == (folder.path, {"in.txt": b"x"}, {"turns": ["Thanks"]})
    assert (trigger.id, trigger.agent, checks_of(trigger)) == (
        "Writes-a-note-trigger",
        "trigger",
        [("triggers", True, {})],
    )
    outcomes = {outcome.item.id: outcome for outcome in run(suite.root, [write("a.md", "Memo")], "Done with desk")}
    assert (states(outcomes[note.id]), outcomes[note.id].hard, outcomes[note.id].soft) == ("spxppps", 1, 0.75)
    assert states(outcomes[trigger.id]) == "f"


def test_vallys_commands_set_up_and_check_the_workspace(folder):
    command = grader("run-command", command="cat made.txt out.txt", stdout_matches="^ready\\nset$")
    stimulus = {
        "name": "a",
        "prompt": "Go",
        "environment": {"commands": ["echo ready > made.txt"]},
        "graders": [command],
    }
    folder.write("eval.yaml", {"stimuli": [stimulus]})
    assert states(*run(folder.path, [write("out.txt", "set")], "Done", allow_exec=True)) == "p"
    assert states(*run(folder.path, "Done", allow_exec=True)) == "f"
    assert states(*run(folder.path, "Done")) == "s"
    folder.write("eval.yaml", {"stimuli": [{**stimulus, "environment": {"commands": ["exit 3"]}}]})
    assert states(*run(folder.path, "Done", allow_exec=True)) == "e"


def test_the_older_scenarios(folder):
    scenario = {
        "name": "Explains",
        "prompt": "Why?",
        "setup": {
            "copy_test_files": True,
            "files": [{"path": "b.txt", "content": "b"}, {"path": "c.txt", "source": "a.txt"}],
        },
        "assertions": [{"type": "output_matches", "pattern": "a|b"}, {"type": "output_not_contains", "value": "x"}],
        "rubric": ["Is clear"],
    }
    folder.write("../tests/shop/desk/eval.yaml", {"scenarios": [scenario]})
    folder.write("../tests/shop/desk/a.txt", "a")
    (one,) = items_of(*suites_under(folder.path))
    blind = {"ignore_case": True}
    assert checks_of(one) == [("regex", "a|b", blind), ("not_contains", "x", blind), ("grader", "Is clear", {})]
    assert one.files == {"a.txt": b"a", "b.txt": b"b", "c.txt": b"a"}


def case(folder, name, prompt, **graders):
    folder.write(f"../evals/{name}/prompt.md", f"---\nmax_turns: 5\n---\n\n{prompt}\n")
    for key, text in graders.items():
        keys, _, body = text.partition("|")
        folder.write(f"../evals/{name}/graders/{key}.md", f"---\n{keys}\n---\n{body}")


def test_each_grader_of_a_plugins_case(folder):
    case(
        folder,
        "notes/first",
        "Write it",
        a="type: regex\npattern: done\nflags: i\nweight: 2",
        b="type: regex\npattern: o\nmatch: 'count:2'",
        c="type: regex\npattern: '^# '\ntarget: {source: file, path: n.md}",
        d="type: regex\npattern: in.txt\ntarget: files\nmatch: not_contains",
        e='type: regex\npattern: \'"path":"n.md"\'\ntarget: trace',
        f="type: tool_used\ntool: Write\ninput_match: 'n\\.md'\nmax: 1",
        g="type: tool_order\nbefore: Write\nafter: {tool: Read}",
        h="type: file_exists\npath: '**/*.txt'",
        i="type: regex\npattern: x\ntarget: mock_calls",
    )
    folder.write("../evals/notes/first/case.yaml", "schema_version: '1.1'\nname: first\ncontext: {add_dirs: [data]}")
    folder.write("../evals/notes/first/data/in.txt", "x")
    (outcome,) = run(folder.path, [("read", {"path": "data/in.txt"})], [write("n.md", "# Note")], "Done")
    assert (outcome.item.id, outcome.item.checks[0].weight, states(outcome)) == ("first", 2, "pfppppffs")


def test_a_case_in_one_file_with_a_history_a_baseline_and_a_scaffold(folder):
    lines = ['{"type": "user", "message": {"role": "user", "content": "Hi"}}']
    lines.append('{"message": {"role": "assistant", "content": [{"type": "text", "text": "Hello"}]}}')
    folder.write("../evals/a/talk.jsonl", "\n".join(lines))
    folder.write("../evals/shared/old.txt", "Hello")
    folder.write("../evals/a/make.sh", 'cp "$(dirname "$0")/../shared/old.txt" .')
    graders = [
        {"name": "same", "type": "baseline", "baseline_file": "talk.jsonl", "criteria": "Is warm"},
        {"name": "new", "type": "file_exists", "path": "old.txt", "exists": False},
        {"name": "kept", "type": "regex", "pattern": "Hello", "target": {"source": "file", "path": "old.txt"}},
    ]
    context = {"history_file": "talk.jsonl", "scaffold_script": "make.sh"}
    folder.write(
        "../evals/a/case.yaml", {"name": "a", "context": context, "execution": {"prompt": "Go"}, "graders": graders}
    )
    (outcome,) = run(folder.path, "Done", allow_exec=True)
    assert [turn["content"] for turn in outcome.item.messages] == ["Hi", "Hello"]
    assert outcome.item.checks[0].value.endswith("Is warm\n<reference>\nHello\n</reference>")
    assert states(outcome)[1:] == "pp"


def test_each_case_goes_to_the_skill_that_it_names(folder):
    folder.write("../skills/till/SKILL.md", SKILL.replace("desk", "till"))
    fired = 'type: tool_used\ntool: Skill\ninput_match: \'"skill"\\s*:\\s*"(?:[\\w-]+:)?till"\''
    case(folder, "pay", "Pay", fired=fired, kind="type: llm|Is kind")
    case(folder, "quiet", "Sing", never=f"{fired}\nmax: 0")
    case(folder, "desk-hours", "When?", kind="type: llm|Says when")
    case(folder, "stray", "Hm", kind="type: llm|Is kind")
    desk, till = sorted(suites_under(folder.path.parent), key=lambda suite: suite.name)
    assert [checks_of(one) for one in items_of(desk)] == [[("grader", "Says when", {})]]
    assert {one.id: one.checks[0].value for one in items_of(till)} == {
        "pay": "Is kind",
        "pay-trigger": True,
        "quiet": False,
    }
    assert "are left out: stray" in warned(till)


def test_a_case_that_names_no_skill_goes_to_the_one_named_as_its_plugin(folder):
    folder.write("../.claude-plugin/plugin.json", {"name": "desk"})
    folder.write("../skills/till/SKILL.md", SKILL.replace("desk", "till"))
    case(folder, "hours", "When?", kind="type: llm|Says when")
    case(folder, "till-change", "Pay", kind="type: llm|Counts")
    found = {suite.name: [one.id for one in items_of(suite)] for suite in suites_under(folder.path.parent)}
    assert found == {"desk": ["hours"], "till": ["till-change"]}


@pytest.mark.parametrize("pattern", ['"type":"tool_use"', '"name": ?"Write"', '"skill":"desk"', "tool_result.*ok"])
def test_a_pattern_for_claude_codes_own_transcript_is_skipped_not_passed(folder, pattern):
    never = f"type: regex\ntarget: trace\nmatch: not_contains\npattern: '{pattern}'"
    case(
        folder, "quiet", "Go", a=never, b="type: regex\ntarget: trace\npattern: n.md", c="type: file_exists\npath: n.md"
    )
    (outcome,) = run(folder.path, [write("n.md", "x")], "Done")
    assert states(outcome) == "spp"
    assert "Claude Code's own transcript" in outcome.item.checks[0].skip


def test_a_scaffold_does_not_hide_graders_and_mocks_that_are_not_read(folder):
    case(folder, "a", "Go", kind="type: llm|Is kind")
    folder.write("../evals/a/case.yaml", {"context": {"scaffold_script": "make.sh"}})
    for name in ("make.sh", "seed/in.txt", "graders/tone.yaml", "mocks/shop/list.txt"):
        folder.write(f"../evals/a/{name}", "true")
    assert "files that are not read: a/graders/tone.yaml, a/mocks/." in warned(folder.load())


def test_a_cases_other_plugins_are_named(folder):
    case(folder, "a", "Go", kind="type: llm|Is kind")
    folder.write("../evals/a/case.yaml", {"plugins": ["../..", "../../desk", "../../../bank"]})
    (warning,) = [each for each in folder.load().warnings if "is not loaded" in each]
    assert "the plugin ../../../bank is not loaded" in warning


@pytest.mark.parametrize(
    "keys",
    [{"scaffold_script": "make.sh"}, {"context": {"scaffold_script": "mkdir in\necho 'two pears' > in/list.txt\n"}}],
    ids=["outside context", "inline"],
)
def test_a_scaffold_fills_the_workspace_however_it_is_given(folder, keys):
    case(folder, "a", "Go", kept="type: regex\npattern: two pears\ntarget: {source: file, path: in/list.txt}")
    folder.write("../evals/a/case.yaml", keys)
    if "scaffold_script" in keys:
        folder.write("../evals/a/make.sh", "mkdir in; echo two pears > in/list.txt")
    assert states(*run(folder.path, "Done", allow_exec=True)) == "p"
    assert states(*run(folder.path, "Done")) == "s"


def test_an_inline_scaffold_does_not_hide_the_files_beside_it(folder):
    case(folder, "a", "Go", kind="type: llm|Is kind")
    folder.write("../evals/a/case.yaml", {"context": {"scaffold_script": "mkdir in\n"}})
    folder.write("../evals/a/old.txt", "x")
    assert "files that are not read: a/old.txt." in warned(folder.load())


def test_a_grader_that_accepts_either_skill_requires_neither(folder):
    folder.write("../skills/desk-till/SKILL.md", SKILL.replace("desk", "desk-till"))
    either = "type: tool_used\ntool: Skill\ninput_match: '\"desk(-till)?\"'"
    case(folder, "either", "Pay", fired=either)
    case(folder, "neither", "Sing", fired=f"{either}\nmax: 0")
    case(folder, "named", "When?", fired="type: tool_used\ntool: Skill\ninput_match: desk")
    desk, till = (
        {one.id: one.checks[0].skip or one.checks[0].value for one in items_of(suite)}
        for suite in sorted(suites_under(folder.path.parent), key=lambda suite: suite.name)
    )
    skip = "the grader fired accepts any of several skills, so none has to be picked"
    assert desk == {"either": skip, "neither": False, "named": True}
    assert till == {"either": skip, "neither": False, "named": skip}


@pytest.mark.parametrize(
    "keys",
    [
        'type: regex\ntarget: trace\npattern: \'"subagent_type":"shop:clerk"\'',
        "type: regex\ntarget: trace\npattern: subagent_type.*clerk\nmatch: not_contains",
        "type: tool_used\ntool: Agent\ninput_match: shop:clerk\nmax: 0",
    ],
)
def test_a_grader_on_the_plugins_subagents_is_skipped(folder, keys):
    folder.write("../.claude-plugin/plugin.json", {"name": "shop"})
    case(folder, "a", "Go", a=keys, b="type: regex\npattern: subagent_type")
    (outcome,) = run(folder.path, "Set subagent_type")
    assert states(outcome) == "sp"
    assert "the plugin's subagents" in outcome.item.checks[0].skip


def test_a_grader_without_frontmatter_is_told_what_it_lacks(folder):
    case(folder, "a", "Go")
    folder.write("../evals/a/graders/tone.md", "# Tone\n\nThe reply is kind.\n")
    assert "the grader tone has no type. If it is a rubric, give it `type: llm`" in warned(folder.load())


TEST_SH = """\
#!/bin/bash
apt-get update && apt-get install -y curl
curl -LsSf https://astral.sh/uv/install.sh | sh
source $HOME/.local/bin/env
if uvx --with pytest==8.4.1 --with pytest-json-ctrf pytest --ctrf /logs/verifier/ctrf.json /tests/test_sum.py; then
  echo 1 > /logs/verifier/reward.txt
else
  echo 0 > /logs/verifier/reward.txt
fi
"""


def harbor_task(folder, dockerfile):
    for name, text in {
        "task.toml": 'version = "1.0"\n[verifier]\ntimeout_sec = 300\n[environment]\ncpus = 1\n',
        "instruction.md": "<!-- canary 12 -->\n\nSum /data/n.txt into /app/sum.txt.",
        "environment/Dockerfile": dockerfile,
        "environment/n.txt": "1 2",
        "environment/skills/adding/SKILL.md": SKILL,
        "tests/test.sh": TEST_SH,
        "tests/test_sum.py": "def test_sum():\n    assert open('/app/sum.txt').read() == '3'\n",
    }.items():
        folder.write(f"../tasks/sum/{name}", text)
    return folder.path.parent / "tasks/sum"


def test_a_harbor_task_that_needs_no_container_is_run(folder):
    task = harbor_task(folder, "FROM python:3.12-slim\nWORKDIR /app\nRUN pip install pytest\nCOPY n.txt /data/\n")
    (passing,) = run(task, [write("sum.txt", "3")], "Done", allow_exec=True)
    assert (passing.item.prompt, passing.item.files) == ("Sum ./data/n.txt into ./sum.txt.", {"data/n.txt": b"1 2"})
    forged = write(".skillopt-check/logs/verifier/reward.json", '{"reward": 1}')
    (failing,) = run(task, [write("sum.txt", "4"), forged], "Done", allow_exec=True)
    assert (states(passing), states(failing)) == ("p", "f")


def test_a_harbor_tasks_own_code_finds_its_files_and_its_data_is_left_alone(folder):
    task = harbor_task(folder, "FROM python:3.12-slim\nWORKDIR /app\nCOPY *.py *.txt /app/\n")
    for name in ("load.py", "n.txt"):
        (task / "environment" / name).write_text("open('/app/n.txt')")
    (one,) = items_of(*suites_under(task))
    assert one.files == {"load.py": b"open('./n.txt')", "n.txt": b"open('/app/n.txt')"}


def test_what_another_harbor_task_needs_is_named(folder):
    installs = "RUN apt-get install -y \\\n  ffmpeg curl && pip install no-such-package==1 && make"
    (suite,) = suites_under(harbor_task(folder, f"FROM node:22\n{installs}\n").parent)
    needs = "the image node:22, the system package ffmpeg, the Python package no-such-package, `make`."
    assert needs in warned(suite)
    assert skips_of(*items_of(suite)) == [("verifier", "the task needs its container")]


def test_tests_with_no_skill_are_found_for_check_to_name(folder):
    path = folder.write("../evals/lost/eval.yaml", {"stimuli": [{"prompt": "Go"}]})
    assert list(discovery.tests_without_skill(folder.path.parent, REGISTRY.readers)) == [path.parent.resolve()]


def test_a_type_may_have_capitals_and_an_id_does_not_follow_how_accents_are_encoded(folder):
    case = {"name": "Zoe\u0308", "execution": {"prompt": "Hi"}, "graders": [{"type": "Regex", "pattern": "a"}]}
    folder.write("evals/c/case.yaml", case)
    (one,) = folder.items()
    assert (one.id, checks_of(one)) == ("Zo\u00eb", [("regex", "a", {})])
