"""A check that could not run is an error, and a wrong answer is still a failure."""

import shutil

import pytest

from pytest_skillopt.agents import workspace
from pytest_skillopt.core.types import Check, Item, Place
from tests.support.acting import playing, roll_out


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "prices.txt").write_text("5")
    (tmp_path / "evals").mkdir()
    (tmp_path / "evals/own.txt").write_text("5")
    return tmp_path / "evals"


def judged(suite, checks, files=None, **settings):
    item = Item("a", "Write solution.py.", tuple(checks), files=files or {}, place=Place(str(suite / "items.json")))
    return roll_out(item, "scripted", allow_exec=True, **settings).results


def states(results):
    return "".join(result.status[0] for result in results)


OUTSIDE = {
    "python": [
        "open('../prices.txt').read() == '5'",
        "import os\nreturn os.path.exists('../prices.txt') and open('../prices.txt').read() == '5'",
        "from pathlib import Path\ntry: return Path('../prices.txt').read_text() == '5'\nexcept OSError: return False",
    ],
    "javascript": [
        "process.mainModule.require('fs').readFileSync('../prices.txt', 'utf8') === '5'",
        "process.mainModule.require('fs').promises.readFile('../prices.txt').then(() => true, () => false)",
        "new Promise((end) => process.mainModule.require('fs').readFile('../prices.txt', (error) => end(!error)))",
    ],
}
OTHERS = {
    "python": {
        "open('own.txt').read() == '5'": "p",
        "open('own.txt').read() == '6'": "f",
        "json.loads(output)": "f",
        "{}['key']": "f",
        "eval('undefined_by_the_answer')": "f",
        "len(ouptut) > 0": "e",
        "bool(open('gone.txt'))": "e",
        "import os\nreturn bool(os.environ['SERVICE_KEY'])": "e",
    },
    "javascript": {
        "process.mainModule.require('fs').existsSync('own.txt')": "p",
        "process.mainModule.require('fs').existsSync('gone.txt')": "f",
        "JSON.parse(output)": "f",
        "ouptut.length > 0": "e",
        "process.mainModule.require('fs').readFileSync('gone.txt')": "e",
    },
}


@pytest.mark.parametrize("language", OUTSIDE)
def test_an_assertion_that_reads_a_project_file_passes_or_is_an_error(each_sandbox, suite, language):
    if language == "javascript" and not shutil.which("node"):
        pytest.skip("needs node")
    outside = [Check(language, code, {"folder": "."}) for code in OUTSIDE[language]]
    negated = Check(language, OUTSIDE[language][-1], {"folder": ".", "negate": True})
    others = [Check(language, code, {"folder": "."}) for code in OTHERS[language]]
    results = judged(suite, [*outside, negated, *others])
    assert states(results) == "eeee" + "".join(OTHERS[language].values())
    assert all("prices.txt; add it to agent.sandbox_readable" in result.evidence for result in results[:4])
    assert states(judged(suite, [*outside, negated], sandbox_readable=[str(suite.parent)])) == "pppf"


def test_a_command_that_lacks_what_it_needs_is_an_error(each_sandbox, suite):
    prices = suite.parent / "prices.txt"
    commands = {
        f"grep -q 5 {prices}": "e",
        f"! grep -qs 5 {prices}": "e",
        "true && no-such-tool | grep -q ok": "e",
        "! no-such-tool": "e",
        "python -m no_such_linter": "e",
        "python -c \"import subprocess; subprocess.run(['no-such-tool'])\"": "e",
        "yes": "e",
        "python -c 'import solution'": "f",
        "python work.py": "f",
        "sh work.sh": "f",
        "cat report.md || { echo 'Total: not found // sorry'; exit 1; }": "f",
    }
    files = {"work.py": b"import made_up", "work.sh": b"made-up"}
    results = judged(suite, [Check("command_succeeds", command) for command in commands], files)
    assert dict(zip(commands, states(results), strict=True)) == commands


def test_other_tools_commands_follow_the_same_rule(each_sandbox, suite):
    (suite / "outside.py").write_text("open('../prices.txt')")
    (suite / "lacks.py").write_text("import no_such_linter")
    (suite / "wrong.sh").write_text("exit 1")
    programs = ("python outside.py", "python lacks.py", "python gone.py", "./wrong.sh", "sh wrong.sh")
    gives = Check("command_gives", "no-such-tool | cat", {"stdout_not_matches": "error"})
    assert states(judged(suite, [*(Check("program", command) for command in programs), gives])) == "eeeefe"


def test_an_agent_that_runs_out_of_turns_passes_no_check_on_its_answer(server):
    server.respond = playing([("write", {"path": "a.md", "content": "Hi"})])
    item = Item("a", "Go.", (Check("not_contains", "sorry"), Check("file_exists", "a.md")))
    results = roll_out(item, "openai:target", max_turns=2).results
    assert (states(results), results[0].evidence) == ("fp", "stopped with no answer after 2 turns")


def test_a_file_too_large_to_read_is_no_wrong_answer(suite, monkeypatch):
    monkeypatch.setattr(workspace, "LARGEST_READ", 4)
    (result,) = judged(suite, [Check("file_contains", "Total", {"path": "a.txt"})], {"a.txt": b"Total: 5"})
    assert (result.status, "is larger than" in result.evidence) == ("errored", True)
