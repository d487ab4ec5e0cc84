"""What a user does in the dashboard, in real Chromium, with the real SDK over loopback."""

import json
import re
import shlex
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import pytest_skillopt
from pytest_skillopt.cli.main import main
from pytest_skillopt.runs.folder import file_hashes
from tests.support import hidden_rules
from tests.support.chromium import MARKUP, PATIENCE_MS, assert_inert
from tests.support.hidden_rules import HiddenRules
from tests.support.project import write_suite
from tests.support.server import Raw
from tests.support.stored_run import training_run

MODELS = {"target": "openai:target", "optimizer": "openai:optimizer"}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def exit_code(command):
    program, *words = shlex.split(command)
    # Playwright has this thread's event loop.
    with ThreadPoolExecutor() as pool:
        return pool.submit({"pytest": pytest.main, "pytest-skillopt": main}[program], words).result()


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_an_improved_run_leads_to_coverage_and_to_promotion(ui, page, noise):
    name, ui.server.respond = f"improved-{noise}", HiddenRules(noise=noise)
    first = f"{hidden_rules.SKILL}Sign as {name}.\n"  # Or the cache would hold another test's replies.
    skill = write_suite(ui.folder / "suites" / name, skill=first) / "SKILL.md"
    run = pytest_skillopt.train(skill.parent, **MODELS)
    page.goto(f"{ui.url}#{name}/{run.folder.name}")
    button(page, "Promote…").click()
    expect(page.locator("#diff")).to_contain_text(f"+{hidden_rules.rule('refunds')}")
    expect(page.locator("#scripts")).to_be_hidden()
    button(page, "Cancel").click()
    if noise:
        paid = len(ui.server.calls)
        button(page, "Coverage…").click()
        expect(page.locator("#printed")).to_contain_text(re.compile(r"target openai:target.*coverage +of", re.DOTALL))
        assert len(ui.server.calls) == paid
        button(page, "Start").click()
        expect(page.locator("#coverage")).to_contain_text("of the skill is needed by 16 items")
    assert skill.read_text() == first
    button(page, "Promote…").click()
    button(page, "Replace the files").click()
    expect(page.locator("#promoted")).to_be_visible()
    expect(button(page, "Promote…")).to_have_count(0)
    assert skill.read_text() == (run.folder / "best_skill.md").read_text() != first
    assert exit_code(page.locator("#next pre").first.inner_text()) == 0


def test_promotion_names_a_script_and_ships_only_what_was_shown(ui, page):
    first = f"Run scripts/total.py. {MARKUP}\n"
    suite = write_suite(ui.folder / "suites" / "scripted", skill=first)
    script, old = suite / "scripts" / "total.py", b"print(1)\n"
    script.parent.mkdir()
    script.write_bytes(old)
    skills, hashed = (first, f"{first}Be brief.\n"), file_hashes({"scripts/total.py": old})
    run = training_run(ui.folder / "outputs" / "scripted" / "1-train", skills=skills, skill_files=hashed)
    run.write("best_skill.md", skills[1])
    run.write_files("phases/first_files", {"scripts/total.py": old})
    run.write_files("phases/scored_files", {"scripts/total.py": b"print(2)\n", "scripts/count.py": b"print(3)\n"})
    page.goto(f"{ui.url}#scripted/1-train")
    button(page, "Promote…").click()
    expect(page.locator("#scripts")).to_contain_text("scripts/count.py (new), scripts/total.py (changed)")
    expect(page.locator("#diff")).to_contain_text("+print(2)")
    assert_inert(page)
    (suite / "SKILL.md").write_text(f"{first}My own edit.\n")
    button(page, "Replace the files").click()
    expect(page.locator("#printed")).to_contain_text("nothing was changed")
    button(page, "Promote…").click()
    expect(page.locator("#objections")).to_contain_text("those changes would be lost")
    expect(button(page, "Replace the files")).to_be_hidden()
    assert script.read_bytes() == old
    assert exit_code(page.locator("#forced").inner_text() + " --yes") == 0
    expect(page.locator("#promoted")).to_be_visible()


def test_a_run_shows_failures_is_stopped_in_a_race_and_finishes_on_a_small_budget(ui, page):
    prices = {"target_price": [1, 2], "optimizer_price": [1, 2]}
    write_suite(ui.folder / "suites" / "stopped", model={**MODELS, **prices})
    task, is_up, racing, go = HiddenRules(noise=0.1), threading.Event(), threading.Event(), threading.Event()
    refused = set()

    def respond(call):
        if call.user not in refused and not is_up.is_set():
            refused.add(call.user)
            return Raw(500, {"error": {"message": "out of order"}})
        is_up.wait(PATIENCE_MS / 1000)
        if call.model == "target" and "Question val" in call.user and "KB-" in call.system:
            racing.set()
            go.wait(PATIENCE_MS / 1000)
        return task(call)

    ui.server.respond = respond
    page.goto(ui.url)
    page.locator("[name=suite]").select_option("suites/stopped")
    button(page, "Start").click()
    expect(page.locator("#message")).to_contain_text(re.compile("8 calls failed so far.*out of order"))
    expect(page.locator("#status")).to_have_text("running")
    page.locator("#start").get_by_label("Most calls").fill("900")
    button(page, "Start").click()
    expect(page.get_by_role("dialog")).to_contain_text("A job on suites/stopped is still running")
    button(page, "Cancel").click()

    is_up.set()
    assert racing.wait(PATIENCE_MS / 1000)
    button(page, "Stop").click()
    expect(page.locator("#status")).to_have_text("stopped")
    expect(page.locator("#log")).to_contain_text("not scored")
    expect(page.locator("#log")).not_to_contain_text("rejected")
    expect(page.locator("#spent")).to_contain_text("at least $0.0")
    expect(page.locator("#unanswered")).to_contain_text("ended with no reply, and may still be billed")

    go.set()
    # A twin with half of the test items pays for all the rest, which leaves 16 calls.
    # A round starts only if the limit could pay for it, whatever the cache holds.
    twin = write_suite(ui.folder / "suites" / "twin", hidden_rules.splits(test=1), model={**MODELS, **prices})
    with pytest.raises(pytest_skillopt.InputError, match="too small"):
        pytest_skillopt.train(twin, max_calls=50)
    pytest_skillopt.train(twin)
    page.locator("#resume").get_by_label("Most calls").fill("50")
    button(page, "Resume").click()
    expect(page.locator("#status")).to_have_text("completed")
    assert len(list(ui.folder.glob("outputs/stopped/*"))) == 1


def test_the_form_takes_what_its_help_offers_and_forgets_nothing_but_a_stale_estimate(ui, page):
    write_suite(ui.folder / "suites" / "form", {"test": [{"prompt": "Hello", "grader": "Is kind"}]})
    page.goto(ui.url)
    page.locator("[name=suite]").select_option("suites/form")
    page.get_by_label("Optimizer").fill("openai:large")
    page.locator("[name=mode]").select_option("eval")
    button(page, "Estimate").click()
    printed = page.locator("#printed")
    expect(printed).to_contain_text("set model.base_url")
    expect(printed).not_to_contain_text("@URL")
    page.get_by_label("Target model").fill(" OpenAI:small ")
    page.reload()
    expect(page.get_by_label("Grader")).to_have_attribute("placeholder", "openai:large, as above")
    button(page, "Estimate").click()
    expect(printed).to_contain_text(re.compile("form: eval.*target openai:small, grader openai:large", re.DOTALL))
    page.get_by_label("Target model").fill("openai:other")
    expect(page.locator("#job")).to_be_hidden()


def test_a_deleted_runs_link_shows_no_other_run(ui, page):
    deleted, _ = (training_run(ui.folder / "outputs" / "deleted" / f"{number}-train") for number in (1, 2))
    page.goto(f"{ui.url}#deleted/1-train")
    expect(page.locator("#used")).to_contain_text("run 1-train")
    shutil.rmtree(deleted.path)
    expect(page.locator("#gone")).to_contain_text("has no deleted/1-train")
    expect(page.locator("#run")).to_be_hidden()


def test_marks_show_the_graders_agreement_and_can_be_undone(ui, page, capsys):
    items = [{"prompt": f"Question {number}", "grader": f"Is kind {MARKUP}"} for number in range(12)]
    suite = write_suite(ui.folder / "suites" / "graded", {"test": items}, MARKUP)

    def respond(call):
        if call.model == "target":
            return f"Answer {call.user.split()[-1]}"
        is_odd = int(json.loads(call.user)["answer"].split()[-1]) % 2
        return json.dumps([{"pass": bool(is_odd), "quote": "Answer", "reason": "I think so."}])

    def labels():
        return [json.loads(line) for line in (suite / "labels.jsonl").read_text().splitlines()]

    ui.server.respond = respond
    run = pytest_skillopt.evaluate(suite, target="openai:target", grader="openai:judge")
    own = {"prompt": "Hi", "answer": "Answer 1", "rubric": "Is short", "passed": True}
    (suite / "labels.jsonl").write_text(json.dumps(own))
    page.goto(f"{ui.url}#graded/{run.folder.name}")
    with page.expect_response("**/api/marks?*") as batch:
        page.get_by_role("link", name="Mark its answers").click()
    cases, progress = batch.value.json()["cases"], page.locator("#progress")
    assert [set(case) for case in cases] == [{"key", "prompt", "answer", "rubric"}] * 12
    expect(page.locator("#rubric")).to_have_text(f"Is kind {MARKUP}")
    assert_inert(page)

    button(page, "Pass").dblclick(delay=100)
    expect(button(page, "Undo")).to_be_enabled()
    expect(progress).to_contain_text("answer 2 of 12, 2 marked")
    expect(page.locator("#agreement")).to_contain_text("of 1 label")
    button(page, "Undo").click()
    expect(progress).to_contain_text("answer 1 of 12, 1 marked")
    assert labels() == [own]

    # The user agrees with the grader on all but the first three.
    for number, case in enumerate(cases):
        passes = bool(int(case["answer"].split()[-1]) % 2) == (number >= 3)
        expect(button(page, "Pass")).to_be_enabled()
        page.keyboard.press("s" if number >= 10 else "p" if passes else "f")
    expect(page.locator("#agreement")).to_contain_text("openai:judge agrees with 70% of 10 labels (kappa 0.")
    expect(button(page, "Show the skipped ones")).to_be_visible()
    assert [label["prompt"] for label in labels()[1:]] == [case["prompt"] for case in cases[:10]]
    page.reload()
    expect(page.locator("#command")).to_be_visible()
    assert exit_code(page.locator("#command").inner_text()) == 0
    assert "openai:judge agrees with 73% of 11 labels" in capsys.readouterr().out
    assert exit_code("pytest-skillopt calibrate suites/graded") == 4
    assert page.locator("#command").inner_text() in capsys.readouterr().err
    button(page, "Show the skipped ones").click()
    expect(progress).to_contain_text("answer 1 of 2, 11 marked")
