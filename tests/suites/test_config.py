"""skillopt.yaml, and configs that were written for Microsoft SkillOpt."""

import pytest

from pytest_skillopt.suites.config import load_settings
from tests.support.suites import item

BASE = """\
model:
  backend: azure_openai
  optimizer: gpt-5.5
  target: gpt-5.5
  optimizer_backend: openai_chat
  target_backend: openai_chat
  azure_openai_endpoint: ""
  codex_exec_use_sdk: null
train: {num_epochs: 3, batch_size: 10}
gradient: {analyst_workers: 16}
optimizer: {lr_control_mode: fixed}
env: {name: "", skill_init: "", split_mode: ratio}
"""


@pytest.fixture
def folder(folder, monkeypatch):
    for name in ("QWEN_CHAT_BASE_URL", "QWEN_CHAT_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    folder.write("items.json", [item("a")])
    folder.write("../configs/_base_/default.yaml", BASE)
    folder.write("skillopt.yaml", "_base_: ../configs/_base_/default.yaml\nTrain: {Batch-Size: 20}\nsplit_ratio: 2:1:7")
    return folder


def test_flags_beat_the_file_which_beats_its_base(folder):
    settings = folder.load("edit_budget=7", "train.seed=1", "optimizer.lr_control_mode=autonomous").settings
    assert (settings.train.num_epochs, settings.train.batch_size, settings.train.seed) == (3, 20, 1)
    assert (settings.optimizer.learning_rate, settings.optimizer.lr_scheduler) == (7, "autonomous")
    assert settings.env.split_ratio == "2:1:7"


@pytest.mark.parametrize(
    ("flags", "target", "optimizer"),
    [
        ("", "openai:gpt-5.5", "openai:gpt-5.5"),
        ("model.azure_openai_endpoint=https://example.invalid", "azure:gpt-5.5", "azure:gpt-5.5"),
        ("model.target_backend=azure_openai target_model=mine", "azure:mine", "openai:gpt-5.5"),
        ("model.backend=claude_code_exec", "claude-code", "openai:gpt-5.5"),
        ("model.target_backend=claude_code_exec model.target=sonnet", "claude-code:sonnet", "openai:gpt-5.5"),
        ("model.backend=codex", "codex:gpt-5.5", "codex:gpt-5.5"),
        ("model.optimizer_backend=claude_chat model.optimizer=opus", "openai:gpt-5.5", "anthropic:opus"),
        ("model.backend=qwen model.target=qwen3:4b", "compatible:qwen3:4b", "openai:gpt-5.5"),
        ("model.backend=qwen model.target=scripted model.optimizer=local:x", "scripted", "local:x"),
    ],
)
def test_back_ends_become_providers(folder, flags, target, optimizer):
    model = folder.load(*flags.split()).settings.model
    assert (model.target, model.optimizer) == (target, optimizer)


def test_a_back_ends_own_keys_carry_over_to_its_role_alone(folder, monkeypatch):
    monkeypatch.setenv("QWEN_CHAT_API_KEY", "not-a-real-key")
    flags = "backend=qwen target=Q qwen_chat_base_url=http://example.invalid qwen_chat_thinking_mode=disabled"
    model = folder.load(*flags.split(), "env.max_completion_tokens=99").settings.model
    assert (model.target_base_url, model.optimizer_base_url) == ("http://example.invalid", "")
    assert (model.target_api_key_env, model.target_max_tokens) == ("QWEN_CHAT_API_KEY", 99)
    assert model.target_extra_body == {"chat_template_kwargs": {"enable_thinking": False}}
    assert "its model is gpt-5.5. Set model.target" in folder.error("model.backend=qwen")


def test_a_key_with_no_effect_says_so_without_its_value(folder):
    suite = folder.load("model.azure_openai_api_key=not-a-real-key")
    assert [warning.partition(": ")[2] for warning in suite.warnings] == [
        "no effect here: gradient.analyst_workers (use --skillopt-concurrency).",
        "no effect here: model.azure_openai_api_key (use an environment variable).",
    ]


def test_paths_are_found_from_the_top_of_a_skillopt_checkout(folder):
    folder.write("../configs/qa.yaml", "env: {split_mode: split_dir, split_dir: data/qa, skill_init: skills/first.md}")
    folder.write("../data/qa/val/cases.json", [item("v")])
    folder.write("../skills/first.md", "First.")
    folder.write("skillopt.yaml", "_base_: [../configs/_base_/default.yaml, ../configs/qa.yaml]")
    suite = folder.load()
    assert (suite.skill.body, [one.id for one in suite.splits["val"]]) == ("First.", ["v"])


def test_every_bad_key_is_named_with_its_line(folder):
    folder.write("skillopt.yaml", "train:\n  num_epoch: 2\n  batch_size: 0\nmodel:\n  backend: qwem\n")
    errors = sorted(error.removeprefix(f"{folder.path}/") for error in folder.problems().errors)
    assert errors[0] == "skillopt.yaml:2: unknown key 'train.num_epoch'. Did you mean 'train.num_epochs'?"
    assert errors[1].startswith("skillopt.yaml:3: train.batch_size is '0'.")
    assert errors[2] == "skillopt.yaml:5: unknown model.backend 'qwem'. Did you mean 'qwen'?"


def test_bases_that_loop_or_go_on_are_refused(folder):
    folder.write("skillopt.yaml", "_base_: 0.yaml")
    folder.write("0.yaml", "_base_: skillopt.yaml")
    assert "Remove the loop" in folder.error()
    for number in range(20):
        folder.write(f"{number}.yaml", f"_base_: {number + 1}.yaml")
    assert "past the limit of 16" in folder.error()


def test_one_entry_of_a_mapping_can_be_set(folder):
    settings = load_settings(folder.path, ["env.columns={prompt: text}", "env.columns.answer=label"])
    assert settings.env.columns == {"prompt": "text", "answer": "label"}


@pytest.mark.parametrize("key", ["evaluation.quick_gate", "gradient.end_batch_early"])
def test_a_key_that_is_gone_is_refused_by_name(folder, key):
    assert f"unknown key {key!r}" in folder.error(f"{key}=true")
