"""In real Chromium: each claim of a report opens to the answers that show it, on a steady target and a noisy one."""

import json
import random
import re
import shlex
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
from playwright.sync_api import expect

from pytest_skillopt import Reply, load_run
from pytest_skillopt.cli.main import main
from pytest_skillopt.core.types import Rollout
from pytest_skillopt.execution.options import GateOptions
from pytest_skillopt.gate.planning import plans_for
from pytest_skillopt.gate.subject import Subject
from pytest_skillopt.report import Overview, render, summary
from pytest_skillopt.runs.folder import FIRST_FILES, SCORED_FILES
from tests.support import hidden_rules, in_process, planted, shop, sources
from tests.support.chromium import MARKUP, assert_inert
from tests.support.desk_model import skill, without
from tests.support.hidden_rules import TOPICS, HiddenRules, rule
from tests.support.in_process import evaluate, train
from tests.support.project import OPENAI, write_suite
from tests.support.server import Raw
from tests.support.shown_runs import as_if_real
from tests.support.stored_run import outcomes, training_run

PHONE = {"width": 360, "height": 740}
FAIL_THEN_PASS, PASS_THEN_FAIL = ["failed", "passed"], ["passed", "failed"]


@pytest.fixture(scope="module", params=[0, 0.15], ids=["steady", "noisy"])
def noise(request):
    return request.param


def made(job, *arguments, **options):
    """In another thread, since Playwright holds this one's event loop."""
    with ThreadPoolExecutor(1) as pool:
        return as_if_real(pool.submit(job, *arguments, **options).result())


def show(page, run, name="report.html"):
    page.goto((run.path / name).as_uri())


def sides(row):
    return row.locator(".answer h3 .badge").all_text_contents()


def rows_having(page, *changes):
    """The statuses of each such row's answers, by its id."""
    rows = page.locator(", ".join(f'.item[data-change="{change}"]' for change in changes))
    read = """rows => rows.map(row => [row.querySelector("strong").textContent,
        [...row.querySelectorAll(".answer h3 .badge")].map(badge => badge.textContent)])"""
    return dict(rows.evaluate_all(read))


def assert_changes_have_both_answers(page):
    fixed, broken = rows_having(page, "fixed"), rows_having(page, "broke", "regressed", "weaker")
    assert fixed or broken
    assert fixed == dict.fromkeys(fixed, FAIL_THEN_PASS)
    assert broken == dict.fromkeys(broken, PASS_THEN_FAIL)


def offering(reply, target):
    return lambda role, system, user: target(role, system, user) if role == "target" else reply


def appends(*lines):
    return {"edits": [{"op": "append", "content": line} for line in lines]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, noise):
    """The first skill is weak, so the search scores it on only some of validation."""
    suite = write_suite(tmp_path_factory.mktemp("trained") / "desk", hidden_rules.splits(2, 4, 7))
    return made(train, suite, offering(appends(*map(rule, TOPICS)), HiddenRules(noise=noise).reply))


def test_each_item_that_an_edit_names_opens_to_a_failure_and_a_pass(trained, page):
    show(page, trained)
    edits, terminal = load_run(trained).edits, "\n".join(summary(load_run(trained)))
    links = page.locator(".diff .effect a")
    assert links.all_text_contents() == [key for edit in edits for key in edit.fixed]
    assert links.all_text_contents() == re.findall(r"\(fixed (\S+)\)", terminal)
    assert terminal.count("no fix was confirmed") == page.get_by_text("no fix was confirmed").count()
    sampled = {row["id"] for split in ("val", "train") for row in trained.predictions(f"{split}_initial")}
    assert set(links.all_text_contents()) - sampled, "the search itself never ran the first skill on some"
    for address in links.evaluate_all("links => links.map(link => link.hash)"):
        assert sides(page.locator(address)) == FAIL_THEN_PASS
    assert_changes_have_both_answers(page)
    page.locator("#skill").get_by_role("link", name=re.compile(r"\d+ items")).click()
    expect(page.locator("#shown")).to_contain_text(f"{len(rows_having(page, 'fixed'))} of")
    page.locator(".candidate.won > summary").first.click()
    contrast = page.locator(".candidate.won .contrast", has=page.locator(".badge.fixed")).first
    contrast.locator("summary").click()
    expect(contrast.locator(".answer").last).to_be_visible()
    assert sides(contrast) == FAIL_THEN_PASS


def test_back_returns_the_place_and_the_filter(trained, page):
    show(page, trained)
    page.locator("#split").select_option("held-out")
    page.locator("#search").fill("refunds")
    shown = page.locator("#shown").text_content()
    for link in (page.locator(".diff .effect a").last, page.locator("#skill p a")):
        link.scroll_into_view_if_needed()
        place, opened = page.evaluate("scrollY"), page.locator(".item[open]").count()
        link.click()
        assert page.evaluate("scrollY") > place
        page.go_back()
        page.wait_for_function("place => scrollY === place", arg=place)
        expect(page.locator("#shown")).to_have_text(shown)
        expect(page.locator("#search")).to_have_value("refunds")
        expect(page.locator(".item:not([hidden])")).to_have_count(7)
        expect(page.locator(".item[open]")).to_have_count(opened)
        expect(link).to_be_focused()
    page.go_forward()
    expect(page.locator("#change")).to_have_value("fixed")


def test_search_takes_words_in_any_order_and_phrases_in_quotes(trained, page):
    show(page, trained)
    for typed, found in (("refunds  TEST3", 1), ('"refunds test3"', 0), ('"test3 about" parcels', 1)):
        page.locator("#search").fill(typed)
        expect(page.locator(".item:not([hidden])")).to_have_count(found)


def test_a_runs_skill_on_the_train_split_is_not_called_held_out(trained, noise, page):
    suite, best = load_run(trained).suite_path, trained.path / "best_skill.md"

    def plan(chosen, registry):
        return plans_for(Subject(best, [suite], trained), chosen, registry)[0]

    reply, options = HiddenRules(noise=noise).reply, {"gate": GateOptions(split="train")}
    show(page, made(in_process._carry_out, plan, suite, reply, (), (), None, options))
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"baseline: \d+ of 16 \(\d+%\) in the train items"))
    expect(page.locator("#verdict")).not_to_contain_text("held-out")


def test_a_flake_gives_no_credit_to_an_edit_that_does_nothing(tmp_path, page):
    def target(role, system, user):
        """It knows every topic, and fails one item with the exact text of the first skill."""
        is_unlucky = "val0 about refunds" in user and not re.search("Smile|<!--", system)
        return "Pardon?" if is_unlucky or "repairs" in user else HiddenRules().reply(role, skill(), user)

    run = made(train, write_suite(tmp_path / "desk"), offering(appends("- Smile."), target))
    show(page, run)
    expect(page.locator(".diff .effect")).to_have_text(re.compile(r"step \d+ ·\s+no fix was confirmed"))
    assert "    append: - Smile. (no fix was confirmed)" in summary(load_run(run))
    assert (rows_having(page, "flaky"), rows_having(page, "fixed")) == ({"val-refunds-0": FAIL_THEN_PASS}, {})


def test_a_red_gate_shows_the_reruns_that_differ_and_an_empty_reply_as_that(tmp_path, noise, page):
    task, suite = HiddenRules(noise=noise), write_suite(tmp_path / "desk", hidden_rules.splits(test=4), skill())
    made(evaluate, suite, task.reply, gate=GateOptions(record=True))
    (suite / "SKILL.md").write_text(without(*TOPICS[:4]))

    def reply(role, system, user):
        is_mute = "test1 about addresses" in user and rule("refunds") not in system
        return Reply("") if is_mute else task.reply(role, system, user)

    run = made(evaluate, suite, reply)
    show(page, run)
    expect(page.locator(".decision")).to_have_text("No")
    assert set(rows_having(page, "regressed", "weaker")) == set(load_run(run).gate.regressions)
    assert_changes_have_both_answers(page)
    flaky = rows_having(page, "flaky")
    assert (bool(flaky), [pair for pair in flaky.values() if pair[0] == pair[1]]) == (bool(noise), [])
    closed = page.locator(".item:not([open])", has_text="about parcels").first
    expect(closed.get_by_text('unmet: contains "KB-12"')).to_be_visible()
    mute = page.locator(".item", has_text="test-addresses-1")
    expect(mute.locator(".why")).to_have_text(re.compile("^no answer: .*its reply was empty$"))
    expect(mute.locator(".answer").last).not_to_contain_text("KB-")
    (cause,) = next(change.failed for change in load_run(run).gate.changes if change.id == "test-addresses-1")
    assert cause == mute.locator(".why").text_content()


def test_repeats_have_a_flaky_filter_that_shows_a_pass_and_a_failure(tmp_path, page):
    asked = Counter()

    def reply(role, system, user):
        asked[user] += 1
        return "Pardon?" if "refunds" in user and asked[user] == 2 else HiddenRules().reply(role, system, user)

    show(page, made(evaluate, write_suite(tmp_path / "desk", skill=skill()), reply, "evaluation.repeats=3"))
    page.locator("#change").select_option("flaky")
    expect(page.locator(".item:not([hidden])")).to_have_count(2)
    assert rows_having(page, "flaky") == {f"test-refunds-{number}": PASS_THEN_FAIL for number in range(2)}


def shop_models(noise, edits, lost_in=()):
    """The item "tail" passes with the first skill, and fails in these of the best skill's final repeats."""
    usual = shop.models({"edits": edits})

    def reply(role, system, user):
        if role != "target":
            return usual(role, system, user)
        if user.startswith("My tail"):
            is_lost = "5 days" in system and any(f"<!-- {number} -->" in system for number in lost_in)
            return "Pardon?" if is_lost else "5 days, 2 weeks"
        return "Pardon?" if random.Random(system + user).random() < noise else system

    return reply


def test_a_small_suites_item_that_fell_is_named_first_on_a_phone(tmp_path, noise, page):
    lost_in, change = ((2, 4), "weaker") if noise else (range(1, 6), "broke")
    run = made(train, shop.write_shop(tmp_path / "shop"), shop_models(noise, [shop.REPAIRS, shop.RETURNS], lost_in))
    page.set_viewport_size(PHONE)
    show(page, run)
    expect(page.locator(".decision")).to_have_text("Yes, but read what broke")
    counts = f"5 of 5, now {5 - len(lost_in)} of 5"
    expect(page.locator("#broke li").first).to_contain_text(re.compile(f"tail suite .*{counts}"))
    assert summary(load_run(run))[1].startswith(f"  {change}: tail ({counts}), unmet: ")
    assert_changes_have_both_answers(page)
    for address in page.locator(".diff .effect a").evaluate_all("links => links.map(link => link.hash)"):
        assert sides(page.locator(address)) == FAIL_THEN_PASS
    for flaky in page.locator('.item[data-change="flaky"]').all():
        expect(flaky.locator(".why")).to_contain_text("unmet: ")
        assert sides(flaky)[-1] == "failed"
    page.locator("#small-suite").scroll_into_view_if_needed()
    for figure in page.locator("#small-suite dd, #small-suite .badge").all():
        expect(figure).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    expect(page.locator("#small-suite .rule")).to_contain_text("half of the suite's rise")


def test_two_runs_of_a_small_suite_are_compared_with_every_file_and_named_caveats(tmp_path, noise, page, capsys):
    suite, polite = shop.write_shop(tmp_path / "shop"), "Be brief and polite."
    first = made(train, suite, shop_models(noise, [shop.REPAIRS]), "evaluation.gate_metric=soft")
    (suite / "SKILL.md").write_text(shop.SKILL.replace("Be brief.", polite))
    second = made(train, suite, shop_models(noise, [shop.REPAIRS, shop.RETURNS]))
    second.write_json("result.json", {**second.json("result.json"), "caveats": ["It rained."]})
    (suite / "references" / "times.md").write_text("Since rewritten.")
    scored = made(evaluate, suite, shop_models(noise, []))
    for later, verdict in ((second, "Improved"), (scored, "Inconclusive")):
        assert main(["report", str(first.path), str(later.path)]) == 0
        assert "changed: SKILL.md, references/times.md" in capsys.readouterr().out
        show(page, later, f"compared-with-{first.path.name}.html")
        expect(page.locator(".verdict")).to_have_text(verdict)
        expect(page.locator("#verdict")).to_contain_text("went from 1 of 6 (17%, over 30 answers)")
    expect(page.locator("#caveats")).to_contain_text("First run: The suite is too small")
    show(page, second, f"compared-with-{first.path.name}.html")
    expect(page.locator(".diff .added")).to_have_text([polite, "Returns take 2 weeks."])
    expect(page.locator("#caveats")).to_contain_text(
        re.compile(r"Both runs: The suite is too small[\s\S]*Second run: It")
    )
    assert_changes_have_both_answers(page)
    expect(page.locator("#next pre").first).to_contain_text(re.compile(f"promote .*{second.path.name}"))


def test_files_that_training_creates_and_removes_show_in_its_page_and_in_a_comparison(tmp_path, page):
    edits = [
        {"op": "replace", "target": "references/times.md", "content": "references/days.md"},
        {"op": "create", "file": "references/days.md", "content": "Repairs take 5 days, and returns 2 weeks."},
        {"op": "remove", "file": "references/times.md"},
    ]
    suite, reply = shop.write_shop(tmp_path / "shop"), shop.models({"edits": edits})
    scored, run = made(evaluate, suite, reply), made(train, suite, reply, "train.repeats=2")
    assert main(["report", str(scored.path), str(run.path)]) == 0
    for name in ("report.html", f"compared-with-{scored.path.name}.html"):
        show(page, run, name)
        expect(page.locator(".file > summary")).to_contain_text(["SKILL.md", "days.md new file", "times.md removed"])
        expect(page.locator("#skill")).not_to_contain_text("Rewritten by a later edit")
        assert_changes_have_both_answers(page)


def test_the_summary_table_counts_items_after_a_small_suite_is_promoted(tmp_path, page):
    suite, reply = shop.write_shop(tmp_path / "shop"), shop.models()
    run = made(train, suite, reply)
    assert main(["promote", "--yes", str(run.path)]) == 0
    gated = made(evaluate, suite, reply)
    whole = Overview([load_run(run), load_run(gated)])
    assert [row.score for row in (*whole.rows, whole.total)] == ["0/6 → 6/6", "6/6 → 6/6", "6/12 → 12/12"]
    show(page, gated)
    expect(page.locator("#verdict")).to_contain_text("baseline: 6 of 6 (100%, over 30 answers)")


def test_coverage_of_a_long_skill_is_a_short_list_by_state_with_its_command(tmp_path, noise, page):
    text, items, reply, _ = planted.long_skill(8, hints=True, parts=8, asked=16, flips=noise / 3)
    text = text.replace("x.\n", f"x, {'and so on, ' * 2000}in full.\n") + "".join(f"- No {n}.\n" for n in range(40))
    show(page, made(planted.cover, tmp_path, reply, text, items))
    assert page.locator("#coverage").bounding_box()["height"] < 900
    expect(page.locator(".state h3", has_text="untested")).to_contain_text(re.compile(r"\d\d parts, 0\.\d%"))
    expect(page.locator(".state").last.locator(".part.needed")).to_have_count(8)
    expect(page.locator("#coverage .command").first).to_contain_text(re.compile(r"grow \S*desk --uncovered"))


def test_only_all_is_a_hundred_percent(tmp_path, page):
    run = training_run(tmp_path / "desk" / "1-train", test=("p" + "f" * 249, "p" * 249 + "f"))
    render(load_run(run))
    show(page, run)
    expect(page.locator("#verdict")).to_contain_text("from 1 of 250 (0.4%) to 249 of 250 (99.6%)")


def test_two_trajectories_stand_side_by_side_and_a_new_script_stands_out(tmp_path, page):
    run = training_run(tmp_path / "desk" / "1-train")
    guess = {"tool": "run", "arguments": {"command": f"cat {MARKUP}"}, "result": "no such file"}
    call = {"tool": "run", "arguments": {"command": "python scripts/total.py"}, "result": "42"}
    rollouts = {
        "initial": ("f", Rollout("", ({"role": "assistant", "content": "Hm."}, *[guess] * 3), turns=4, tokens=9100)),
        "best": ("p", Rollout("42", (call,), turns=2, tokens=2300, artifacts={"total.txt": b"42"})),
    }
    for name, (mark, rollout) in rollouts.items():
        run.write_predictions(f"test_{name}", [replace(outcomes("test", mark)["test-0"], rollout=rollout)])
    run.write_files(FIRST_FILES, {"references/old.md": b"Guess.\n"})
    run.write_files(SCORED_FILES, {"assets/logo.png": b"\x89PNG\0\xff", "scripts/total.py": b"print(42)\n"})
    common = {"target": "", "step": 1, "broke": [], "proven": True, "fixed": ["val-0"]}
    edits = [
        {**common, "op": "create", "file": "scripts/total.py", "content": "print(42)\n"},
        {**common, "op": "remove", "file": "references/old.md", "content": ""},
    ]
    run.write_json("result.json", {**run.json("result.json"), "edits": edits})
    render(load_run(run))
    show(page, run)
    before, after = page.locator(".item[open] .answer").all()
    expect(before.locator(".effort")).to_have_text("4 turns · 3 tool calls · 9,100 tokens · 0 files made")
    expect(after.locator(".effort")).to_have_text("2 turns · 1 tool call · 2,300 tokens · 1 file made")
    expect(before.locator(".steps b")).to_have_text(["assistant", "run", "run", "run"])
    expect(after.locator(".said")).to_have_text(["command: python scripts/total.py", "42"])
    left, right = (side.locator(".steps").bounding_box() for side in (before, after))
    assert (left["y"], left["x"] + left["width"] <= right["x"]) == (right["y"], True)
    assert_inert(page)
    expect(page.locator(".file .badge")).to_have_text(["new script", "new file", "removed file"])
    expect(page.locator(".file > .effect a")).to_have_text(["val-0"] * 2)
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#scripts")).to_be_in_viewport()
    page.locator("#scripts").get_by_role("link", name="scripts/total.py").click()
    expect(page.locator(".file.script .added")).to_be_in_viewport()


def run_as_written(project, page, purpose, stdin=b""):
    """The exit code of the command that the latest report gives for that purpose."""
    page.goto((project.runs("front-desk")[-1] / "report.html").as_uri())
    command = page.locator("main > :last-child p", has_text=purpose).locator("+ pre").text_content()
    program, *words = shlex.split(command)
    return (project.pytest(*words) if program == "pytest" else project.cli(*words, stdin=stdin)).ret


def test_each_page_ends_in_a_command_that_works_as_written(project, server, page):
    task = HiddenRules()
    draft = {"prompt": "When do you open?", "good_answer": "nine", "checks": [{"type": "contains", "value": "nine"}]}

    def respond(call):
        if call.system.startswith("You write test items"):
            return json.dumps({"items": [draft]})
        if call.model == "target" and "open" in call.user:
            return "At nine." if "nine" in call.system else "Who knows?"
        return task(call)

    server.respond = lambda call: Raw(401)
    suite = project.suite("front desk", hidden_rules.splits(1, 1, 7, TOPICS[:1]), "Say that we open at nine.\n")

    follow = partial(run_as_written, project, page)
    assert project.train(*OPENAI).ret == 2
    server.respond = respond
    assert (follow("go on from here"), len(project.runs("front-desk"))) == (0, 1)
    assert follow("which parts of the skill") == 0
    assert project.pytest("--skillopt-eval=best_skill.md", "--skillopt-cov").ret == 0  # On its run's models.
    assert follow("Put the new skill", stdin=b"y\n") == 0
    assert rule("refunds") in (suite / "SKILL.md").read_text()
    assert follow("Draft items for the untested parts") == 0
    assert "When do you open?" in (suite / "grown.json").read_text()
    (suite / "SKILL.md").write_text("Say that we open at nine.\n")
    assert project.pytest("--skillopt-eval=suites", *OPENAI).ret == 1
    (suite / "SKILL.md").write_text(project.runs("front-desk")[0].joinpath("best_skill.md").read_text())
    assert follow("run the gate again") == 0


def test_the_commands_that_prune_and_lower_the_bar_work_as_written(project, server, page):
    follow, kept = partial(run_as_written, project, page), "Say that we open at nine.\n"
    items = [{"prompt": f"Question {n}", "checks": [{"type": "contains", "value": "nine"}]} for n in range(12)]
    splits = {"train": items[:2], "val": items[2:5], "test": items[5:]}
    suite = project.suite("front desk", splits, f"{kept}\nNever give a time.\n")
    server.respond = lambda call: "At nine." if "nine" in call.system and "Never" not in call.system else "Soon."
    project.pytest("--skillopt-eval=suites", "--skillopt-cov", *OPENAI)
    assert follow("Drop the harmful") == 0
    assert project.best_skill("front-desk").strip() == kept.strip()

    (suite / "SKILL.md").write_text(kept)
    assert project.pytest("--skillopt-eval=suites", "--skillopt-record", *OPENAI).ret == 0
    server.respond = lambda call: "Soon."
    assert project.pytest("--skillopt-eval=suites", "--skillopt-record", "--skillopt-target=openai:weak").ret == 1
    assert follow("Lower the bar") == 0
    assert json.loads((suite / "baseline.json").read_text())["models"] == {"target": "openai:weak"}


def test_the_commands_that_measure_and_train_the_grader_work_as_written(project, server, page):
    follow = partial(run_as_written, project, page)
    items = [{"prompt": f"Question {number}", "grader": sources.RUBRIC} for number in range(2)]
    suite = project.suite("front desk", {"test": items})
    project.suite("back office")  # So that a command must name its suite.
    run = (f"--skillopt-eval={suite}", *OPENAI, "--skillopt-grader=openai:lenient")
    server.respond = sources.respond
    project.pytest(*run)
    (suite / "labels.jsonl").write_text("".join(json.dumps(sources.label(number)) + "\n" for number in range(40)))
    assert follow("measure the grader") == 0
    project.pytest(*run)
    assert follow("Train the grader") == 0
    assert sources.RULE in (suite / "grader_instructions.md").read_text()
