"""One answer for a command of many suites."""

import json
import re
from pathlib import Path

from pytest_skillopt.core.suite import NotRun
from pytest_skillopt.report import Overview
from tests.support import hidden_rules
from tests.support.desk_model import skill, without


def test_ten_skills_fit_one_screen_and_a_regression_shows_what_broke(desk):
    items = {"test": hidden_rules.splits()["test"][:1]}
    names = ["desk", *(f"skill-{number}" for number in range(9))]
    for name in names[1:]:
        desk.project.suite(name, items, skill())
    ran = desk.gate("--skillopt-dry-run", "--skillopt-json=out.json")
    ran.stdout.fnmatch_lines(["total for 10 suites: usually 25 calls, about $0.00; at most 25 calls*"])
    assert json.loads(Path("out.json").read_text())["total"]["usually"] == {"calls": 25, "cost": 0}
    desk.record()
    desk.write_skill(without("refunds"))
    desk.edit_items(lambda items: items[0].update(prompt=items[0]["prompt"] + " <b>|"))
    ran = desk.gate("--skillopt-summary=summary.md")
    assert ran.ret == 1

    screen = re.search(r"(?s)= skillopt =+\n(.*?every report: \S+)", ran.stdout.str())[1].splitlines()
    assert len(screen) <= 30
    assert max(map(len, screen[:12])) <= 100
    assert [line.split()[0] for line in screen[:12]] == ["Skill", *names, "Total"]
    assert re.fullmatch(r"desk +no +16/16 → 14/16 +1\.0 +33 +\$0 +a regression in 2 items", screen[1])
    assert re.fullmatch(r"Total +25/25 → 23/25 +1\.0 +33 +\$0 +1 no, 9 yes", screen[11])
    ran.stdout.fnmatch_lines(['    test-refunds-0: "*about refunds* <b>|" no longer meets the check: *'])

    summary = Path("summary.md").read_text()
    assert [line.split()[1] for line in summary.splitlines()[:13]] == ["Skill", "---", *names, "Total"]
    assert re.search(r"\| test-refunds-0 \| regressed \| .*refunds.*&lt;b&gt;\\\| \| \w.* \|\n", summary)
    assert summary.index("### desk: failed") < summary.index("<details>") < summary.index("### skill-0: passed")
    page = Path("outputs/index.html").read_text()
    links = set(re.findall(r'<a href="(.*?)"', page))
    assert (len(links), all(Path("outputs", link).is_file() for link in links), "<b>" in page) == (10, True, False)


def test_what_was_not_run_has_a_row_and_its_reason():
    left = [NotRun("a", Path(), "unaffected"), NotRun("b", Path(), "no_tests"), NotRun("c", Path(), "no_tests", True)]
    whole = Overview([], {"d": "the disk is full"}, left)
    assert [(row.skill, row.decision, row.result) for row in (*whole.rows, whole.total)] == [
        ("d", "unsure", "stopped: the disk is full"),
        ("c", "not run", "changed, but it has no tests"),
        ("b", "not run", "it has no tests"),
        ("a", "not run", "the change cannot affect it"),
        ("Total", "", "1 unsure, 3 not run"),
    ]
    assert "| c | not run |" in whole.markdown()
