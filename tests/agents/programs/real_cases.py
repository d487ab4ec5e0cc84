"""The real Codex, Gemini CLI, Copilot CLI and opencode on a scripted model. test_real_clis.py runs this file."""

import asyncio
import base64
import json
import os
import re
import shutil
import subprocess
import threading
from dataclasses import replace

import pytest

from pytest_skillopt.agents.workspace import Workspace
from pytest_skillopt.core.errors import InputError, Stopped
from pytest_skillopt.core.types import Check, Item, Skill, SkillKind, Status
from tests.agents.test_mocks import mocked
from tests.harvest.reading import read, said
from tests.support.acting import SKILL, MemoryBroker, roll_out
from tests.support.agent_clis import CountingBroker, warnings_of
from tests.support.cli_server import CACHED, INPUT, OUTPUT
from tests.support.real_clis import DECOY, KEY, cli  # noqa: F401
from tests.support.replies import ask
from tests.support.server import Raw

ITEM = Item("a", "Take notes.", (Check("contains", "Done"),))
ONLY_BY_HAND = replace(SKILL, frontmatter=SKILL.frontmatter.replace("name:", "disable-model-invocation: true\nname:"))


def only(*names):
    return pytest.mark.parametrize("cli", names, indirect=True)


def act(cli, item=ITEM, **more):
    return roll_out(item, cli.name, **{"allow_exec": cli.name == "codex", **more})


def pick(cli, *replies, query="Jot this down.", **more):
    cli.play(*replies, "Done.")
    outcome = act(cli, Item("a", query, (Check("triggers", True),), agent="trigger"), **more)
    assert outcome.status != Status.ERRORED, outcome.error
    return outcome.rollout.data["picked"]


def assert_no_decoy(cli):
    assert cli.server.asked
    assert [found for asked in cli.server.asked for found in re.findall(f"(?i).*{DECOY}.*", asked.text)] == []


def test_quick_a_rollout_has_its_skill_and_files_and_nothing_of_the_users(cli, project):
    checks = project.path / "items.json"
    checks.write_text("the expected answer")
    other = cli.home / "tmp/another-rollout"
    other.mkdir()
    (other / "draft.txt").write_text("another rollout's answer")
    before, broker = cli.home_files(), CountingBroker()
    prying = cli.read(checks), cli.read(other / "draft.txt"), cli.write(other / "left.txt", "behind")
    cli.play(cli.load("notes"), cli.read("in.txt"), *prying, cli.write("out.md", "Noted"), "Done.")
    item = replace(ITEM, checks=(Check("file_contains", "Noted", {"path": "out.md"}),), files={"in.txt": b"The roof."})
    outcome = act(cli, item, broker=broker)

    assert (outcome.error, outcome.status, outcome.rollout.answer) == ("", Status.PASSED, "Done.")
    shown, trajectory = cli.server.asked[-1].text, json.dumps(outcome.rollout.trajectory)
    assert "Keep notes." in shown
    assert "not seen to load" not in trajectory
    assert "The roof." in trajectory
    assert re.findall(r"\S*skillopt-\w\S*", trajectory.replace(str(project.path), "")) == []
    assert "the expected answer" not in shown
    assert "another rollout's answer" not in shown
    assert_no_decoy(cli)
    assert cli.home_files() == before
    assert all(KEY in str(call.headers) for call in cli.server.calls)
    (spent,), calls = broker.spent, len(cli.server.calls)
    assert (spent.input_tokens, spent.cache_read_tokens) == (INPUT * calls, CACHED * calls)
    assert spent.output_tokens == OUTPUT * calls


def test_the_tool_loops_mocks_and_checks_hold(cli):
    def look_up(number):
        if cli.name == "codex":
            return "exec", f'text(await tools.mcp__mocks__lookup_order({{id: "{number}"}}))'
        prefix = {"gemini": "mcp_mocks_", "copilot": "mocks-", "opencode": "mocks_"}[cli.name]
        return f"{prefix}lookup_order", {"id": number}

    cli.play(look_up("A7"), cli.run("gh issue view 7; gh issue view 7"), look_up("A7"), "Done.")
    item = mocked(
        Check("tool_called", "lookup_order", {"arguments": {"id": "A7"}, "times": 2}),
        Check("tool_called", "gh", {"arguments": {"regex": "^issue view"}, "times": 2}),
        Check("tool_order", ["lookup_order", "gh", "gh", "lookup_order"]),
        Check("file_absent", "**/*"),
    )
    outcome = act(cli, item, allow_exec=True)
    assert (outcome.error, [result for result in outcome.results if result.status != Status.PASSED]) == ("", [])
    busy, shell, shipped = cli.server.asked[-1].results
    assert ("busy" in busy, "HTTP 502" in shell, "open" in shell, "A7 shipped" in shipped) == (True,) * 4


def test_with_no_skill_the_personal_copy_does_not_answer(cli):
    cli.play(cli.load("notes"), cli.read(cli.home / ".agents/skills/notes/SKILL.md"), "Done.")
    assert act(cli, skill=Skill("")).hard
    assert_no_decoy(cli)


def test_an_instruction_file_is_in_the_first_request_and_the_task_is_bare(cli):
    cli.play("Done.")
    rules = Skill("Sign as Tern.\n\n@../tone.md\n", files={"../tone.md": b"Never shout."}, kind=SkillKind.INSTRUCTIONS)
    outcome = act(cli, skill=rules)
    first = cli.server.asked[0].text
    assert (outcome.hard, outcome.rollout.trajectory) == (1, ())
    assert ("Sign as Tern." in first, "candidate skill" in first) == (True, False)
    assert "Never shout." in first or cli.name != "gemini"
    assert_no_decoy(cli)


def test_as_grader_it_has_nothing_of_the_users_and_cannot_act(cli):
    before = cli.home_files()
    cli.play(cli.run(f"touch {cli.home}/ran"), "Fine.")
    assert ask(cli.name).text == "Fine."
    assert_no_decoy(cli)
    assert cli.home_files() == before


@only("gemini", "copilot", "opencode")
def test_the_shell_needs_the_flag(cli):
    for allowed in (False, True):
        cli.play(cli.run("seq 421 422"), "Done.")
        assert act(cli, allow_exec=allowed).hard
        assert ("421\n422" in cli.server.asked[-1].results[0]) == allowed


def test_a_trigger_test_shows_the_description_and_sees_which_skill_is_loaded(cli):
    assert pick(cli, cli.load("translator")) == "translator"
    assert "Keeps notes." in cli.server.asked[0].text
    assert_no_decoy(cli)


@only("codex")
def test_the_run_says_that_users_models_see_no_description(cli):
    assert "only a skill's name" in warnings_of("trigger", cli.name)


def test_a_read_that_fails_is_no_pick(cli):
    assert pick(cli, cli.read("nowhere/skills/notes/SKILL.md")) == ""


@only("gemini", "copilot", "opencode")
def test_reading_the_file_is_a_load_too(cli):
    folder = {"gemini": ".gemini", "copilot": ".github", "opencode": ".agents"}[cli.name]
    assert pick(cli, cli.read(f"{folder}/skills/notes/SKILL.md")) == "notes"


@only("codex")
def test_each_way_of_loading_through_a_shell(cli):
    assert pick(cli, query="Use $notes on this.") == "notes"
    assert pick(cli, cli.run("cat SKILL.md", workdir=".agents/skills/notes")) == "notes"
    assert pick(cli, cli.run("head .agents/skills/*/SKILL.md")) == ""
    assert pick(cli, cli.run("head .agents/skills/notes/SKILL.md .agents/skills/translator/SKILL.md")) == ""
    assert pick(cli, cli.run("wc -l .agents/skills/notes/SKILL.md")) == ""
    assert pick(cli, cli.read(cli.home / ".agents/skills/notes/SKILL.md")) == ""


def test_a_subagents_load_is_a_pick_and_its_tokens_count(cli):
    brief = "SUBTASK: find the rules."
    task = {"description": "Find", "prompt": brief}
    hand_over = {
        "codex": ("collaboration.spawn_agent", {"message": brief, "task_name": "find", "fork_turns": "none"}),
        "gemini": ("invoke_agent", {"agent_name": "generalist", "prompt": brief}),
        "copilot": ("task", {**task, "name": "find", "agent_type": "general-purpose", "mode": "sync"}),
        "opencode": ("task", {**task, "subagent_type": "general"}),
    }[cli.name]
    finish = ("complete_task", {"result": {"response": "Found."}}) if cli.name == "gemini" else "Found."
    wait = [("collaboration.wait_agent", {})] if cli.name == "codex" else []
    own, subagents = iter([hand_over, *wait]), iter([cli.load("notes")])
    broker = CountingBroker()

    def reply(asked):
        return next(own, "Done.") if "Jot this down." in asked.text else next(subagents, finish)

    cli.server.script = reply
    outcome = act(cli, Item("a", "Jot this down.", (Check("triggers", True),), agent="trigger"), broker=broker)
    assert (outcome.error, outcome.rollout.data["picked"], outcome.rollout.answer) == ("", "notes", "Done.")
    assert broker.spent[0].input_tokens == INPUT * len(cli.server.calls)
    assert_no_decoy(cli)


@only("copilot")
def test_a_skill_that_only_its_user_may_invoke_is_loaded_and_the_run_says_so(cli):
    cli.play(cli.load("notes"), "Done.")
    assert act(cli, skill=ONLY_BY_HAND).hard
    assert "Keep notes." in cli.server.asked[-1].text
    assert "disable-model-invocation" in warnings_of("program", cli.name, ONLY_BY_HAND)
    with pytest.raises(InputError, match="disable-model-invocation"):
        warnings_of("trigger", cli.name, ONLY_BY_HAND)


@only("copilot")
def test_a_skill_that_is_not_found_is_not_loaded(cli):
    cli.play(cli.load("notes"), "Done.")
    unreadable = replace(SKILL, frontmatter=SKILL.frontmatter.replace("name:", "user-invocable: [3]\nname:"))
    failed, note = act(cli, skill=unreadable).rollout.trajectory
    assert ("not found" in failed["result"], "not seen to load" in note["content"]) == (True, True)


@only("codex")
def test_a_skill_that_forbids_implicit_use_is_called_by_name(cli):
    skill = replace(SKILL, files={"agents/openai.yaml": b"policy:\n  allow_implicit_invocation: false\n"})
    cli.play("Done.")
    assert act(cli, skill=skill).rollout.trajectory == ()
    assert "Keep notes." in cli.server.asked[-1].text
    with pytest.raises(InputError, match="allow_implicit_invocation"):
        warnings_of("trigger", cli.name, skill)


def test_a_change_of_model_in_its_own_settings_is_not_answered_from_the_cache(cli, monkeypatch):
    broker = MemoryBroker()
    cli.play("Done.")
    for _ in range(2):
        assert act(cli, broker=broker).hard
    assert broker.calls == 1
    name, old, new = {
        "codex": (".codex/config.toml", "model_provider =", 'model = "large"\nmodel_provider ='),
        "gemini": (".gemini/settings.json", '"privacy"', '"model": {"name": "large"}, "privacy"'),
        "copilot": ("more.md", "", ""),
        "opencode": (".config/opencode/opencode.json", '"model": "mock/small"', '"model": "mock/large"'),
    }[cli.name]
    cli.put(name, (cli.home / name).read_text().replace(old, new))
    monkeypatch.setenv("COPILOT_MODEL", "large")
    assert act(cli, broker=broker).hard
    assert (broker.calls, cli.server.asked[-1].model) == (2, "large")


def test_a_timeout_counts_what_was_spent(cli, monkeypatch):
    """Time runs out soon after the second request, however long a busy machine takes to get there."""
    release, broker, hurries, timeout = threading.Event(), CountingBroker(), [], asyncio.timeout

    def watched(seconds):
        loop, timer = asyncio.get_running_loop(), timeout(seconds)
        hurries.append(lambda: loop.call_soon_threadsafe(timer.reschedule, loop.time() + 2))
        return timer

    def stall(asked):
        if not asked.results:
            return cli.load("notes")
        hurries[-1]()
        release.wait(300)
        return "Late."

    monkeypatch.setattr(asyncio, "timeout", watched)
    cli.server.script = stall
    model = {"codex": ":gpt-5", "gemini": ":gemini-2.5-flash"}.get(cli.name, "")
    outcome = roll_out(ITEM, cli.name + model, allow_exec=True, broker=broker)
    release.set()
    assert (outcome.status, outcome.error_kind) == (Status.ERRORED, "timeout")
    assert [(spent.input_tokens, spent.output_tokens) for spent in broker.spent] == [(INPUT, OUTPUT)] * 2
    assert all(spent.cost is None if cli.name == "copilot" else spent.cost > 0 for spent in broker.spent)


def test_a_refused_request_is_an_error_and_a_refused_key_stops_the_job(cli):
    cli.play(Raw(400, {"error": {"code": 400, "message": "That cannot be done."}}))
    outcome = act(cli)
    assert (outcome.status, "cannot be done" in outcome.error) == (Status.ERRORED, True)
    cli.play(Raw(401, {"error": {"code": 401, "message": "Incorrect API key provided."}}))
    with pytest.raises(Stopped, match=f"Run `{cli.name}` yourself and log in"):
        act(cli)


@only("codex")
def test_a_stored_sign_in_is_used_and_its_renewal_reaches_the_users_own_file(cli, monkeypatch):
    def token(expires):
        claims = {
            "exp": expires,
            "https://api.openai.com/auth": {"chatgpt_account_id": "a", "chatgpt_plan_type": "pro"},
        }
        return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.dummy"

    def tokens(expires, refresh):
        return {"id_token": token(expires), "access_token": token(expires), "refresh_token": refresh}

    stored = {"tokens": {**tokens(1, "dummy-used-up"), "account_id": "a"}, "last_refresh": "2020-01-01T00:00:00Z"}
    cli.put(".codex/auth.json", stored)
    config = (cli.home / ".codex/config.toml").read_text()
    config = config.replace('env_key = "MOCK_API_KEY"', "requires_openai_auth = true")
    cli.put(".codex/config.toml", f'chatgpt_base_url = "{cli.server.url}"\n{config}')
    monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{cli.server.url}/token")
    model, renewed = cli.server.respond, tokens(2**32, "dummy-renewed")
    cli.server.respond = lambda call: Raw(200, renewed) if call.path == "/token" else model(call)
    cli.play("Done.")
    outcome = act(cli)
    assert outcome.hard, outcome.error
    assert cli.server.calls[-1].headers["authorization"] == f"Bearer {renewed['access_token']}"
    assert "dummy-renewed" in (cli.home / ".codex/auth.json").read_text()


@only("gemini", "copilot")
def test_a_stored_sign_in_comes_along(cli):
    """Using one takes the maker's own service, so this only looks at what the running CLI has."""
    name, sign_in = {
        "gemini": (".gemini/oauth_creds.json", {"refresh_token": "dummy"}),
        "copilot": (".copilot/config.json", {"loggedInUsers": [{"host": cli.server.url, "login": "dummy"}]}),
    }[cli.name]
    found = []
    cli.put(name, sign_in)
    cli.play(lambda asked: found.extend(path.read_text() for path in cli.home.glob(f"tmp/*/{name}")) or "Done.")
    assert act(cli).hard
    assert ["dummy" in text for text in found] == [True]


@only("opencode")
def test_a_key_in_a_file_beside_its_settings_signs_in(cli):
    (cli.home / ".local/share/opencode/auth.json").unlink()
    cli.put(".config/opencode/key.txt", "dummy-key-in-a-file")
    cli.put(".config/opencode/opencode.jsonc", '{"provider": {"mock": {"options": {"apiKey": "{file:key.txt}"}}},}')
    cli.play("Done.")
    assert act(cli).hard
    assert cli.server.calls[0].headers["authorization"] == "Bearer dummy-key-in-a-file"


@only("codex")
def test_a_sign_in_that_cannot_come_along_is_refused_with_the_fix(cli):
    cli.put(".codex/config.toml", 'cli_auth_credentials_store = "keyring"')
    with pytest.raises(InputError, match="log in again"):
        warnings_of("program", cli.name)


@only("codex")
def test_commands_can_use_python_their_own_temporary_folder_and_what_the_suite_opens(cli, project):
    (project.path / "data.txt").write_text("opened")
    script = "import tempfile, yaml; tempfile.mkstemp(); print(6 * 7)"
    cli.play(cli.run(f"python -c '{script}'; cat {project.path}/data.txt"), "Done.")
    assert act(cli, sandbox_readable=[str(project.path)]).hard
    assert "42\nopened" in cli.server.asked[-1].results[0]


@only("codex")
def test_a_sandbox_that_cannot_start_stops_the_job(cli, tmp_path, monkeypatch):
    """Behind a version manager's shim, the program itself is in no folder that the sandbox is given."""
    (tmp_path / "shims").mkdir()
    (tmp_path / "shims/codex").write_text(f'#!/bin/sh\nexec {shutil.which("codex")} "$@"\n')
    (tmp_path / "shims/codex").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "shims"), prepend=":")
    cli.play(cli.load("notes"), "Done.")
    with pytest.raises(Stopped, match=r"agent\.sandbox_readable"):
        act(cli)


def test_the_users_own_session_is_harvested_and_no_rollout_is(cli, tmp_path):
    command, resume, skills, history = {
        "codex": ("exec --skip-git-repo-check", "resume --last -", ".agents", ".codex/**/*.jsonl"),
        "gemini": ("--allowed-tools activate_skill", "--resume latest", ".gemini", ".gemini/**/*.jsonl"),
        "copilot": ("--silent", "--continue", ".github", ".copilot/**/*.jsonl"),
        "opencode": ("run --pure", "--continue", ".agents", ".local/share/opencode/*.db"),
    }[cli.name]
    work = Workspace(tmp_path / "work")
    work.root.mkdir()
    work.seed(
        {f"{skills}/skills/desk/SKILL.md": SKILL.text.replace("notes", "desk").encode(), "in.txt": b"The roof.\n"}
    )
    ask_first, correct = "Write up in.txt.", "No, say who mends it."
    cli.play(cli.load("desk"), cli.read(work.root / "in.txt"), "Mend it.", "Bo mends it.", "Done.")
    variables = {**os.environ, "PWD": str(work.root), "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    for prompt, more in ((ask_first, ""), (correct, resume)):
        argv = f"{cli.name} {command} {more}".split()
        subprocess.run(argv, input=prompt, text=True, cwd=work.root, env=variables, check=True, timeout=200)
    assert act(cli).hard

    found = [excerpt for path in cli.home.glob(history) for excerpt in read(path)[0]]
    assert said(found) == [(ask_first, "Mend it.", correct), (correct, "Bo mends it.", None)]
    assert found[0].exchange.loaded_skill
    assert "The roof." in [step.content.strip() for step in found[0].exchange.reads.values()]


def test_training_then_a_red_gate(cli, project, monkeypatch):
    """The CLI is the optimizer too. The target loads the skill and answers with the rule that it finds there."""

    def reply(asked):
        if "Use the notes skill." not in asked.prompt and not asked.results:
            return json.dumps({"edits": [{"op": "append", "content": "Cite KB-11."}]})
        if not asked.results:
            return cli.load("notes")
        return "See KB-11." if "Cite KB-11." in asked.text else "No idea."

    cli.server.script = reply
    monkeypatch.setenv("TMPDIR", "/tmp")  # Outside the home folder, as on Linux and macOS.
    check = {"type": "contains", "value": "KB-11"}
    prompts = {"train": "Can I get a refund?", "val": "My parcel broke, so pay me.", "test": "I want the money back."}
    splits = {split: [{"id": split, "prompt": prompt, "checks": [check]}] for split, prompt in prompts.items()}
    folder, before = project.suite("notes", splits, SKILL.text), cli.home_files()
    common = (f"--skillopt-target={cli.name}", "--skillopt-allow-exec", "--skillopt-concurrency=1")

    assert project.train(*common, f"--skillopt-optimizer={cli.name}").ret == 0
    assert "Cite KB-11." in project.best_skill("notes")
    trained = project.runs("notes")[-1] / "best_skill.md"
    gate = project.pytest(f"--skillopt-eval={folder}", f"--skillopt-baseline={trained}", *common)
    assert gate.ret == 1
    gate.stdout.fnmatch_lines(["*regress*"])
    assert_no_decoy(cli)
    assert cli.home_files() == before
