"""The report and the dashboard in real Chromium."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from pytest_skillopt.cli.main import main
from pytest_skillopt.report import render
from pytest_skillopt.runs.loading import load_run
from tests.support import hidden_rules, shown_runs
from tests.support.chromium import MARKUP, PATIENCE_MS, assert_inert, dashboard, process
from tests.support.project import EXAMPLES, OPENAI, SCRIPTED, write_suite
from tests.support.server import Raw
from tests.support.stored_run import step, training_run


def held(server, suffix=""):
    """Makes the target wait until the event is set."""
    go, rules = threading.Event(), server.respond

    def respond(call):
        go.wait(PATIENCE_MS / 1000)
        return rules(call) + (suffix if call.model == "target" else "")

    server.respond = respond
    return go


def test_a_job_is_started_watched_and_reported_and_markup_stays_text(project, server, page):
    splits = hidden_rules.splits()
    for split in ("val", "test"):
        splits[split][0]["id"] = f"{split}{MARKUP}"
    project.suite(splits=splits, skill=f"{hidden_rules.SKILL}{MARKUP}\n")
    go = held(server, f"{MARKUP}\x1b[31m")
    answer, server.respond = server.respond, lambda call: Raw(401)
    started = []
    page.on("request", lambda request: request.method == "POST" and started.append(request.url))
    with dashboard() as url:
        page.goto(url)
        expect(page.locator("#about")).to_have_text("16 train, 8 val, 16 test items")
        page.get_by_role("button", name="Start").click()
        expect(page.locator("#printed")).to_contain_text("no target model is set")
        expect(page.locator("#printed")).not_to_contain_text("--skillopt")
        page.get_by_label("Target model").fill("openai:target")
        page.get_by_label("Optimizer").fill("openai:optimizer")
        expect(page.get_by_label("Edits a step")).to_be_hidden()
        page.get_by_label("Search").select_option("skillopt")
        page.get_by_label("Edits a step").fill("8")
        page.get_by_role("button", name="Start").dblclick()
        expect(page.locator("#message")).to_contain_text("rejected the key")
        expect(page.locator("#message")).to_contain_text("start pytest-skillopt ui again")
        expect(page.locator("#spent")).to_have_text(re.compile(r"\d+ calls? \([1-9]\d* failed\)"))
        expect(page.locator("#next")).to_contain_text("press Resume")
        assert (len(started), len(project.runs())) == (2, 1)
        server.respond = answer
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("#phase")).to_have_text("first skill on validation")
        expect(page.locator("#items .running", has_text=MARKUP)).to_be_visible()
        expect(page.locator("#items-of")).to_have_text("Scoring: first skill on validation")
        assert_inert(page)
        go.set()
        expect(page.locator("#status")).to_have_text("completed")
        expect(page.locator("#best")).to_have_text("8 of 8 (100%)")
        expect(page.locator("#items-of")).to_have_text("Last scored: best skill on test")
        expect(page.locator("#log")).to_contain_text("accepted, best on validation 8 of 8")
        expect(page.locator("#decision")).to_contain_text("Ship it? Yes.")
        expect(page.locator("#label")).to_be_hidden()
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Open report").click()
        report = opened.value
        expect(report.locator(".verdict")).to_have_text("Improved")
        expect(report.locator(".diff")).to_contain_text(MARKUP)
        report.locator(".diff .added", has_text="For refunds").get_by_role("link", name=f"val{MARKUP}").press("Enter")
        item = report.locator(".item[open]", has_text=f"val{MARKUP}")
        expect(item.locator(".answer pre")).to_have_text(
            [f"I am not sure.{MARKUP}\\x1b[31m", f"Please see KB-11.{MARKUP}\\x1b[31m"]
        )
        assert_inert(report)


def test_a_run_from_a_terminal_is_stopped_and_resumed_and_outlives_the_dashboard(project, server, page):
    skill = project.suite() / "SKILL.md"
    go = held(server)
    with (
        process("pytest", "--skillopt-train", "suites", *OPENAI, "--skillopt-max-calls=900") as run,
        dashboard() as url,
    ):
        page.goto(url)
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#status")).to_have_text("stopped")
        assert run.wait(PATIENCE_MS / 1000) == 2
        expect(page.locator("#resume").get_by_label("Most calls")).to_have_value("900")
        skill.write_text("Be brief.")
        page.get_by_role("button", name="Resume").click()
        expect(page.get_by_role("dialog")).to_contain_text("The skill changed since this run stopped")
        page.get_by_role("button", name="Cancel").click()
        skill.write_bytes(hidden_rules.SKILL.encode())
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("#log")).to_contain_text("resuming")
    go.set()
    with dashboard() as url:
        page.goto(url)
        expect(page.locator("#status")).to_have_text("completed")
    assert len(project.runs()) == 1
    assert project.result()["verdict"] == "improved"


def test_runs_of_two_suites_of_one_name_are_told_apart_and_a_new_run_starts_once_agreed(project, page):
    for team in ("sales", "support"):
        suite = write_suite(project.path / team / "desk", model={"target": "scripted"})
        project.pytester.runpytest_inprocess("--assert=plain", f"--skillopt-eval={suite}", "--skillopt-output=outputs")
    sales, support = project.runs()
    (support / "result.json").unlink()
    manifest = json.loads((support / "manifest.json").read_text())
    (support / "manifest.json").write_text(json.dumps({**manifest, "command": ["pytest"]}))  # Not pytester's flags.
    (suite / "SKILL.md").write_text("Be brief.")
    with dashboard(fresh=True) as url:
        page.goto(url)
        listed = page.locator("#runs a")
        expect(listed.locator("strong")).to_have_text(["support/desk · eval", "sales/desk · eval"])
        expect(listed).to_contain_text([support.name, sales.name])
        expect(page.locator(".scripted")).to_have_text(["scripted: mechanics only"] * 3)
        page.get_by_role("button", name="Resume").click()
        page.get_by_role("button", name="Start a new run").click()
        expect(listed).to_have_count(3)
        expect(page.locator("#status")).to_have_text("completed")
    page.goto((sales / "report.html").as_uri())
    expect(page.locator("header")).to_contain_text(f"run {sales.name} · suite sales/desk")
    expect(page.get_by_text("scripted: mechanics only")).to_have_count(1)


def test_two_thousand_items_offline_on_a_dark_phone_by_keyboard(tmp_path, page):
    test = ("f" * 1990 + "p" * 10, "p" * 1997 + "f" * 3)
    run = training_run(tmp_path / "desk" / "1-train", test=test, steps=[step("rejected"), step("accepted")])
    render(load_run(run))
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto((run.path / "report.html").as_uri())
    assert fetched == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    expect(page.locator(".decision")).to_be_in_viewport()
    expect(page.locator("#broke h2")).to_be_in_viewport()
    assert [page.locator(f".plot .{action}").count() for action in ("accepted", "rejected")] == [1, 1]
    expect(page.locator("#shown")).to_have_text("2,002 of 2,002 items")
    page.locator("#change").press("b")
    expect(page.locator("#shown")).to_have_text("3 of 2,002 items")
    page.locator("#search").press_sequentially("1999")
    expect(page.locator("#shown")).to_have_text("1 of 2,002 items")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".item:not([hidden]) .answer h3")).to_have_text(["First skill passed", "Best skill failed"])
    expect(page.locator(".item:not([hidden]) .prompt")).to_be_visible()


def made(kind, folder):
    """In another thread, since Playwright holds this one's event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(kind, folder).result()


def show(page, run):
    page.goto((run.path / "report.html").as_uri())


def listed_items(page):
    return page.locator(".item:not([hidden])")


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    return made(shown_runs.raced, tmp_path_factory.mktemp("raced"))


def test_the_first_screen_says_whether_to_ship_and_what_broke_and_its_list_opens(raced, page):
    show(page, raced)
    expect(page.locator(".decision")).to_have_text("Yes, but read what broke")
    expect(page.locator("#verdict pre")).to_contain_text("pytest-skillopt promote")
    expect(page.locator("#broke h2")).to_contain_text("items broke (7 held-out")
    for part in (".decision", "#broke summary", ".tiles"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    link = page.locator("#broke").get_by_role("link", name="test-addresses-6")
    expect(link).to_be_hidden()
    page.locator("#broke").get_by_text(re.compile(r"and \d+ more")).click()
    link.click()
    item = page.locator(".item[open]", has_text="test-addresses-6")
    expect(item).to_be_in_viewport()
    expect(item.locator("h3")).to_have_text(["First skill passed", "Best skill failed"])


def test_the_list_of_what_an_edit_fixed_opens(tmp_path, page):
    run = training_run(tmp_path / "desk" / "1-train", val=("f" * 13, "p" * 13))
    edit = {"op": "append", "target": "", "content": "B", "step": 1, "broke": [], "proven": True}
    edit["fixed"] = [f"val-{number}" for number in range(13)]
    run.write_json("result.json", {**run.json("result.json"), "edits": [edit]})
    render(load_run(run))
    show(page, run)
    last = page.locator(".diff").get_by_role("link", name="val-12")
    expect(last).to_be_hidden()
    page.locator(".diff").get_by_text("and 7 more").click()
    expect(last).to_be_visible()


def test_one_filter_lists_all_that_still_fails(raced, page):
    show(page, raced)
    page.get_by_role("link", name="Still failing").click()
    stored = [row for split in ("test", "val", "train") for row in raced.predictions(f"{split}_best")]
    failing = {row["id"] for row in stored if row["status"] == "failed"}
    assert {key.partition("-")[0] for key in failing} == {"test", "val", "train"}
    expect(listed_items(page)).to_have_count(len(failing))
    assert set(listed_items(page).locator("summary strong").all_text_contents()) == failing


def test_each_candidate_shows_how_far_it_got_and_why_it_lost(raced, page):
    show(page, raced)
    steps = raced.json("history.json")["steps"]
    expect(page.locator("details.candidate")).to_have_count(len(steps))
    (won,) = (step for step in steps if step["action"] == "accepted")
    expect(page.locator(".candidate.won .score")).to_have_text("12 of 16 (75%)")
    expect(page.locator(".diff .effect")).to_contain_text(f"step {won['step']} ·")
    few_shot = page.locator(".candidate", has=page.locator("strong", has_text="few-shot"))
    (lost,) = (step for step in steps if step["name"] == "few-shot")
    passed, met = lost["raced"]["passed"], lost["raced"]["items"]
    expect(few_shot.locator(".score")).to_have_text(f"{passed} of {met}, partial")
    expect(few_shot.locator("rect.failed")).to_have_attribute("width", f"{100 * (met - passed) / 16}%")
    expect(few_shot.locator(".why")).to_have_text(lost["reason"], ignore_case=True)
    few_shot.locator("summary").first.click()
    expect(few_shot.locator(".about > pre")).to_be_visible()


def test_the_items_that_an_edit_fixed_pass(project, page):
    project.suite(splits=hidden_rules.splits(test=1))
    shutil.copytree(EXAMPLES / "support-desk", project.path / "suites" / "support-desk")
    assert project.pytester.runpytest_inprocess("--assert=plain", "--skillopt-train", "suites", *SCRIPTED).ret == 0
    # There the edits pass more checks, but no whole item.
    page.goto((project.runs("support-desk")[0] / "report.html").as_uri())
    expect(page.locator(".diff .effect").first).to_contain_text("no fix was confirmed")
    expect(page.locator(".diff .effect a")).to_have_count(0)
    (run,) = project.runs()
    page.goto((run / "report.html").as_uri())
    expect(page.locator(".decision")).to_have_text("This run cannot say")
    credited = [key for edit in json.loads((run / "result.json").read_text())["edits"] for key in edit["fixed"]]
    links = page.locator(".diff .effect a")
    assert sorted(links.all_text_contents()) == sorted(credited) != []
    for link in links.all():
        expect(page.locator(link.get_attribute("href")).locator("h3 .badge")).to_have_text(["failed", "passed"])


def test_a_stopped_training_run_says_which_skill_each_result_is_of(tmp_path, page):
    show(page, made(shown_runs.out_of_budget, tmp_path / "budget"))
    expect(page.locator(".decision")).to_have_text("Nothing to ship yet")
    expect(page.locator("#verdict")).to_contain_text("the first skill passes 7 of 56")
    assert set(page.locator(".item h3").all_text_contents()) == {"First skill passed", "First skill failed"}
    show(page, made(shown_runs.stopped_on_test, tmp_path / "test"))
    expect(page.locator(".decision")).to_have_text("Not yet")
    expect(page.locator("#verdict")).to_contain_text("The best skill got to 14 of 56 held-out items")
    assert page.locator(".item", has_text="test-parcels-0").locator("h3").all_text_contents() == [
        "First skill failed",
        "Best skill passed",
    ]
    page.locator('#answers a[data-result="failed earlier"]').click()
    expect(listed_items(page).first).to_contain_text("The best skill was not run on this item")
    assert set(listed_items(page).locator("h3").all_text_contents()) == {"First skill failed"}
    page.get_by_role("link", name="Still failing").click()
    expect(listed_items(page).filter(has_text="best skill was not run on this item")).to_have_count(0)


def test_a_stopped_evaluation_shows_its_items_alone_and_in_a_comparison(raced, tmp_path, page):
    stopped = made(shown_runs.stopped_evaluation, tmp_path)
    show(page, stopped)
    expect(page.locator("#verdict")).to_contain_text("14 of 56 items, and 7 of 14 (50%) pass")
    expect(page.get_by_role("link", name="Spent")).to_contain_text("15 calls (1 failed)")
    expect(listed_items(page)).to_have_count(14)
    assert main(["report", str(raced.path), str(stopped.path)]) == 0
    page.goto((stopped.path / f"compared-with-{raced.path.name}.html").as_uri())
    expect(page.locator(".banner")).to_contain_text("stopped early with 14 items scored")
    expect(page.locator("#broke h2")).to_have_text("7 items broke")


def test_a_small_suite_a_folder_and_coverage_each_have_their_place(tmp_path, page):
    show(page, made(shown_runs.small_folder, tmp_path))
    expect(page.locator(".decision")).to_have_text("Yes, on a small suite's evidence")
    expect(page.locator("#small-suite .badge")).to_have_text(["a gain", "a gain"])
    expect(page.locator(".file > summary")).to_have_text(re.compile(r"references/times\.md \+2 .2"))
    expect(page.locator(".item[open] h3")).to_contain_text(["0 of 2 repeats pass", "2 of 2 repeats pass"])
    show(page, made(shown_runs.covered, tmp_path))
    page.get_by_role("link", name="Coverage").click()
    page.locator(".part.needed summary").first.click()
    page.locator(".part[open]").get_by_role("link").first.click()
    expect(page.locator(".item[open]", has_text="refunds-t0")).to_be_in_viewport()


def test_a_grader_that_disagrees_holds_back_a_yes_and_an_inconclusive_run_explains_its_interval(tmp_path, page):
    measured = {"labels": 40, "agreement": 0.7, "kappa": 0.4, "kappa_ci95": [0.1, 0.7], "scripted": False}
    grader = {"also": [], "measured": {**measured, "false_passes": 9, "false_fails": 3}}
    run = training_run(tmp_path / "desk" / "1-train", models={"target": "a", "grader": "b"}, grader=grader)
    render(load_run(run))
    show(page, run)
    expect(page.locator(".decision")).to_have_text("Check the grader first")
    page.get_by_role("link", name="Grader agrees 70%").click()
    expect(page.locator("#grader")).to_be_in_viewport()
    expect(page.locator("#grader")).to_contain_text("9 false passes")
    run = training_run(tmp_path / "desk" / "2-train", test=("f" * 5 + "p" * 5, "p" * 10))
    render(load_run(run))
    show(page, run)
    expect(page.locator(".decision")).to_have_text("Not on this evidence")
    expect(page.locator("#verdict")).to_contain_text("The interval lies above zero, but with only 5 changed items")
