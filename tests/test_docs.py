"""The manual's commands work, its reference is the code's, and its links lead somewhere."""

import json
import re
import shutil
import tomllib

import pytest

from pytest_skillopt import __version__
from pytest_skillopt.agents.confinement import OFFERED, flaw
from pytest_skillopt.models.catalog import RECOMMENDED
from tests.support import manual, reference
from tests.support.desk_model import commit, git
from tests.support.forks import FORKS
from tests.support.project import EXAMPLES, ROOT

PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())
README_EXAMPLE, README_REST = PAGES[ROOT / "README.md"].split("## Your own skill")
#: The embedded model would take minutes. The real_model tests train a real one on the same suite.
LOCAL_STAND_IN = """
from pytest_skillopt import Provider, Reply


class Reciting(Provider):
    free = True

    async def complete(self, request):
        return Reply(request.system)


def pytest_skillopt_providers():
    return {"local": Reciting}
"""


@pytest.fixture
def forked(tmp_path):
    """The README's first example runs the commands as they are installed, and the rest run forks."""
    FORKS.scripts(tmp_path)
    return tmp_path


def test_the_tutorial_prints_what_it_shows(project, server, forked):
    server.respond = manual.reciting_stand_in
    tutorial = PAGES[ROOT / "docs/getting-started.md"]
    manual.write_files(tutorial, project.path)
    for command in manual.commands(tutorial):
        output = command.run(project.path, forked)
        assert command.matches(output), f"{command.line}\n{output}"
    assert project.result()["run_type"] == "live"
    assert server.calls_to("gpt-6-luna")


def test_the_readme_trains_and_gates_its_example(project):
    shutil.copytree(EXAMPLES / "bike-shop", project.path / "example_suites/bike-shop")
    (project.path / "conftest.py").write_text(LOCAL_STAND_IN)
    run_by_ci = (ROOT / ".ci/run").read_text().splitlines()
    output = ""
    for command in manual.commands(README_EXAMPLE):
        if command.line.partition("#")[0].strip() not in run_by_ci:  # That is the command that runs this test.
            output += command.run(project.path)
    for finding in ("bike-shop: improved: ", "bike-shop: the gate fails: a regression"):
        assert finding in README_EXAMPLE
        assert finding in output


def test_the_readme_takes_a_skill_with_a_script_from_no_tests_to_a_red_gate(project, server, forked):
    if all(map(flaw, OFFERED)):
        pytest.skip("needs a sandbox")
    server.respond = manual.totals_stand_in
    manual.write_files(README_REST, project.path)
    commit(project.path)
    git(project.path, "branch", "--move", "--force", "main")
    git(project.path, "config", "user.name", "Reader")
    git(project.path, "config", "user.email", "reader@example.invalid")
    for command in manual.commands(README_REST):
        output = command.run(project.path, forked)
        assert command.matches(output), f"{command.line}\n{output}"
    assert "the gate fails" in output
    assert (project.path / "skills/totals/grown.json").is_file()
    assert "--skillopt-allow-exec" in (project.path / ".github/workflows/skills.yml").read_text()


@pytest.mark.parametrize("name", ["agents", "configuration", "environments", "json", "python-tests", "triggers"])
def test_a_page_that_opens_with_a_scripted_example_shows_its_real_output(project, forked, name):
    shutil.copytree(EXAMPLES, project.path / "example_suites")
    shutil.copytree(ROOT / "benchmarks/samples", project.path / "benchmarks/samples")
    opening = manual.commands(PAGES[ROOT / f"docs/{name}.md"].partition("\n## ")[0])[0]
    output = opening.run(project.path, forked)
    assert opening.shown
    assert opening.matches(output), output


def test_the_command_is_installed(tmp_path):
    assert manual.Command("pytest-skillopt --version").run(tmp_path).strip() == __version__


def test_the_readme_opens_with_an_item_of_its_example():
    shown = json.loads(re.search(r"```json\n(.*)", README_EXAMPLE)[1])
    assert shown in json.loads((EXAMPLES / "bike-shop/test/items.json").read_text())


def test_the_extras_that_the_manual_installs_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    named = ",".join(re.findall(r"pip install \S*\[(.*?)\]", MANUAL)).split(",")
    assert set(named) <= set(extras)


@pytest.mark.parametrize("page", reference.PAGES, ids=lambda page: page.name)
def test_the_reference_is_up_to_date(page):
    assert PAGES[page] == reference.renewed(page), f"docs/{page.name} is out of date. Run: ./run {reference.RENEW}"


def test_the_manual_names_no_flag_or_key_that_is_gone():
    known = "".join(PAGES[page] for page in reference.PAGES)
    # This page also names the keys of other tools' configs.
    ours = MANUAL.replace(PAGES[ROOT / "docs/formats.md"], "")
    flags = re.findall(r"--skillopt-[a-z-]*[a-z]", ours)
    keys = re.findall(r"`((?:model|train|gradient|optimizer|evaluation|env|agent)\.(?!csv|py)\w+)", ours)
    keys = [reference.ROLE_KEY.sub("model.ROLE_", key) for key in keys]
    assert {name for name in (*flags, *keys) if not re.search(f"`{name}[` ]", known)} == set()


def test_the_readme_lists_every_page_and_the_architecture_every_package():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in PAGES[ROOT / "README.md"]] == []
    packages = [path.parent.name for path in ROOT.glob("pytest_skillopt/*/__init__.py")]
    assert [name for name in packages if f"`{name}/`" not in PAGES[ROOT / "docs/architecture.md"]] == []


def test_examples_name_only_the_hosted_models_that_the_catalog_recommends():
    current = {name for roles in RECOMMENDED.values() for name, _ in roles.values()}
    assert set(re.findall(r"(?:openai|anthropic):((?:gpt|claude)-[\w.-]*\w)", MANUAL)) <= current


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
        assert anchor in ["", *(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)]
