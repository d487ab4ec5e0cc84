"""Claude Code and Cursor, against stand-ins. real_cases.py tests the other agent CLIs."""

import json
from dataclasses import replace
from unittest.mock import ANY

import pytest

from pytest_skillopt.core.errors import InputError, Stopped
from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import redact
from pytest_skillopt.core.types import Check, Item, Skill, Status
from pytest_skillopt.models import prices
from tests.agents.test_mocks import mocked
from tests.support import hidden_rules, stand_in_cli
from tests.support.acting import REGISTRY, SKILL, MemoryBroker, roll_out
from tests.support.agent_clis import EACH, PROGRAMS, CountingBroker, warnings_of
from tests.support.replies import ask, provider_of

BYPASSES = ("dangerously", "bypass", "yolo", "--force", "allow-all", "full-access", "full-auto")
SHELL = {"claude-code": "--allowedTools Skill Bash", "cursor": '"Shell(*)"], "deny"'}
ITEM = Item(
    "a", "-h Take notes.", (Check("file_contains", "Keep notes", {"path": "notes.md"}),), files={"in.txt": b"x"}
)


@EACH
def test_the_candidate_is_installed_in_the_workspace_and_the_events_are_read(runs, provider):
    broker, skill = MemoryBroker(), replace(SKILL, files={"references/a.md": b"More."})
    outcome, cached = (roll_out(ITEM, f"{provider}:small", skill=skill, broker=broker) for _ in range(2))

    assert (outcome.status, outcome.rollout.answer, cached) == (Status.PASSED, SKILL.text.strip(), outcome)
    (call,) = outcome.rollout.tool_calls
    assert outcome.rollout.trajectory[-1] == call
    assert ("Keep notes." if provider == "cursor" else "loaded") in call["result"]
    assert "skillopt-" not in str(call)
    assert outcome.rollout.tokens == (None if provider == "cursor" else 30)
    (run,) = runs()
    folder = f"{stand_in_cli.FOLDERS[PROGRAMS[provider]]}/skills/notes"
    assert (run["files"][f"{folder}/SKILL.md"], run["files"][f"{folder}/references/a.md"]) == (SKILL.text, "More.")
    assert run["prompt"] == "Use the notes skill.\n\n-h Take notes.\n\nFiles in your workspace: in.txt"
    assert run["arguments"][-2:] == ["--model", "small"]


@EACH
def test_the_shell_needs_the_flag_and_permissions_are_never_bypassed(runs, provider):
    for allowed in (False, True):
        roll_out(ITEM, provider, allow_exec=allowed)
        granted = " ".join([*runs()[-1]["arguments"], runs()[-1]["files"].get(".cursor/cli.json", "")])
        assert (SHELL[provider] in granted) == allowed
        assert not any(word in granted.lower() for word in BYPASSES)


@EACH
def test_a_failed_run_is_an_error_and_a_missing_login_stops_the_job(runs, provider, monkeypatch):
    monkeypatch.setenv("STAND_IN_ERROR", "The prompt is too long")
    outcome = roll_out(ITEM, provider)
    assert (outcome.status, "too long" in outcome.error) == (Status.ERRORED, True)
    monkeypatch.setenv("STAND_IN_ERROR", "Not logged in")
    with pytest.raises(Stopped, match=f"Run `{PROGRAMS[provider]}` yourself and log in"):
        roll_out(ITEM, provider)


def test_a_skill_with_no_frontmatter_gets_one_and_later_turns_get_the_earlier_ones(runs):
    item = replace(ITEM, extra={"turns": ["Again."]})
    assert roll_out(item, "claude-code", skill=Skill("Keep notes."), cli_args=["--effort", "low"]).hard
    first, second = runs()
    assert first["files"][".claude/skills/candidate/SKILL.md"].startswith("---\nname: candidate\n")
    assert "notes.md" in second["files"]
    assert "Take notes." in second["prompt"]
    assert second["prompt"].endswith("Keep notes.\n</assistant>\n\nAgain.")
    assert second["arguments"][-2:] == ["--effort", "low"]


def test_a_comparison_with_no_skill_installs_and_names_none(runs):
    roll_out(ITEM, "claude-code", skill=Skill(""))
    assert (list(runs()[0]["files"]), runs()[0]["prompt"][:7]) == (["in.txt"], "-h Take")


def test_training_needs_no_key_with_a_cli_as_target_and_optimizer(project, runs):
    project.suite(splits=hidden_rules.splits(1, 1, 1, topics=["refunds"]))
    ran = project.train("--skillopt-target=claude-code", "--skillopt-optimizer=cursor")
    assert ran.ret == 0
    assert "Cite KB-11." in project.best_skill()
    asked = next(run for run in runs() if "--trust" in run["arguments"])
    assert '"tool": "Skill"' in asked["prompt"]
    assert json.loads(asked["files"][".cursor/cli.json"])["permissions"]["allow"] == []


def test_a_missing_cli_is_found_before_any_rollout(project, runs, tmp_path):
    project.suite()
    ran = project.train("--skillopt-target=claude-code", "--skillopt-optimizer=gemini")
    assert ran.ret == 4
    ran.stderr.fnmatch_lines(["*needs the `gemini` program on PATH*"])
    assert not (tmp_path / "log").exists()


@EACH
def test_a_new_version_or_another_model_is_not_answered_from_the_cache(runs, provider, tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CURSOR_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    identities = [provider_of(provider).identity, provider_of(provider).identity]
    monkeypatch.setenv("STAND_IN_VERSION", "1.1")
    identities.append(provider_of(provider).identity)
    (tmp_path / "settings.json").write_text('{"env": {"ANTHROPIC_MODEL": "large"}}')
    (tmp_path / "cli-config.json").write_text('{"model": {"modelId": "large"}}')
    identities.append(provider_of(provider).identity)
    assert [identities.index(identity) for identity in identities] == [0, 0, 2, 3]


@EACH
def test_mocked_tools_are_served_and_allowed_and_a_mocked_command_needs_the_flag(runs, provider):
    item = mocked(Check("file_absent", "**/mcp.json"))
    assert roll_out(item, provider).hard
    (run,) = runs()
    (servers,) = (json.loads(text)["mcpServers"] for name, text in run["files"].items() if name.endswith("mcp.json"))
    assert servers["mocks"]["args"][0].endswith("relay.py")
    assert "mcp__mocks" in run["arguments"] or "Mcp(mocks:*)" in run["files"][".cursor/cli.json"]
    with pytest.raises(InputError, match="mocked command"):
        REGISTRY.agents["program"].require(Setup("eval", SKILL, [item], Settings(), provider_of(provider), False))


def test_claude_code_is_given_a_slash_command_as_it_was_typed(runs):
    roll_out(Item("a", "/notes the roof", ITEM.checks), "claude-code")
    assert runs()[0]["prompt"] == "/notes the roof"


def test_settings_that_cannot_be_read_are_named(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    (tmp_path / "settings.json").write_bytes(b'\xef\xbb\xbf{"apiKeyHelper": "vault", // A comment.\r\n}')
    assert provider_of("claude-code").settings == {"apiKeyHelper": "vault"}
    (tmp_path / "settings.json").write_text('{"apiKeyHelper": ')
    with pytest.raises(InputError, match=r"settings\.json: cannot read"):
        provider_of("claude-code")


def test_claude_code_starts_within_itself_and_a_load_that_fails_is_no_load(runs, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    monkeypatch.setenv("STAND_IN_NO_LOAD", "Unknown skill: notes")
    assert "not seen to load" in roll_out(ITEM, "claude-code").rollout.trajectory[-1]["content"]
    assert not runs()[0]["nested"]


def test_claude_code_counts_what_it_had_spent_at_a_timeout(runs, monkeypatch):
    monkeypatch.setenv("STAND_IN_STALLS", "1")
    broker = CountingBroker()
    assert roll_out(ITEM, "claude-code", broker=broker, env={"exec_timeout": 2}).error_kind == "timeout"
    assert max(spent.input_tokens for spent in broker.spent) == 1
    assert sum(spent.cost or 0 for spent in broker.spent) > 0


def test_claude_code_costs_what_it_reports(runs):
    assert prices.cost(provider_of("claude-code"), ask("claude-code")) == 0.25
    assert prices.cost(provider_of("cursor"), ask("cursor")) is None


def test_claude_code_bills_a_key_only_when_told_to_or_when_it_has_no_login(runs, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-for-something-else")
    monkeypatch.setenv("CLI_KEY", "a-key-for-claude-code")
    assert "only if it has no login" in warnings_of("program", "claude-code")
    ask("claude-code")
    ask("claude-code", target_api_key_env="CLI_KEY")
    monkeypatch.setenv("STAND_IN_NO_LOGIN", "1")
    ask("claude-code")
    assert [run["key"] for run in runs()] == [None, "a-key-for-claude-code", None, "a-key-for-something-else"]


def test_claude_code_keeps_a_login_in_the_users_settings_and_nothing_else_of_them(runs, tmp_path, monkeypatch):
    sign_in = {"apiKeyHelper": "vault read key", "env": {"ANTHROPIC_AUTH_TOKEN": "a-token-in-the-settings"}}
    (tmp_path / "settings.json").write_text(json.dumps({**sign_in, "hooks": {}, "permissions": {"allow": ["Bash"]}}))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    assert roll_out(ITEM, "claude-code").hard
    (run,) = runs()
    assert run.pop("settings") == {**sign_in, "claudeMdExcludes": ANY}
    assert "a-token" not in str(run) + redact("a-token-in-the-settings")


@EACH
def test_a_skill_that_only_its_user_may_invoke_is_tested_as_invoked_and_its_trigger_tests_are_refused(runs, provider):
    skill = replace(SKILL, frontmatter=SKILL.frontmatter.replace("name:", "disable-model-invocation: true\nname:"))
    assert roll_out(ITEM, provider, skill=skill).hard
    assert "disable-model-invocation" in warnings_of("program", provider, skill)
    with pytest.raises(InputError, match="disable-model-invocation"):
        warnings_of("trigger", provider, skill)
