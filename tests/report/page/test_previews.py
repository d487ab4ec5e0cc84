"""The files that rollouts made, on the page in real Chromium."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from playwright.sync_api import expect

from tests.support.chromium import MARKUP, dashboard
from tests.support.documents import picture, word, workbook

#: The skill names a folder, whose files are the target's work.
COPY = 'cp -R "$(grep -o "/.*/" "$SKILLOPT_SKILL")." . && echo Done'


def test_a_red_gate_shows_the_files_before_beside_after(project, page):
    versions = {
        "old": {"sales.xlsx": workbook(["Total", 42], [MARKUP])},
        "new": {
            "sales.xlsx": workbook(["Sum", "=A1"]),
            "chart.png": picture(),
            "notice.docx": word(MARKUP),
            ".env": b"",
        },
    }
    for version, files in versions.items():
        (project.path / version).mkdir()
        for name, content in files.items():
            (project.path / version / name).write_bytes(content)
    checks = [{"type": "file_contains", "path": "sales.xlsx", "value": "Total"}]
    project.suite(splits={"test": [{"id": "a", "prompt": "Add up.", "checks": checks}]}, skill=f"{project.path}/new/")
    (project.path / "old.md").write_text(f"{project.path}/old/")
    (project.path / "copy.sh").write_text(COPY)
    target = "--skillopt-target=command:sh copy.sh"
    assert project.pytest("--skillopt-eval=suites", "--skillopt-baseline=old.md", target).ret == 1
    run = shutil.copytree(project.runs()[-1], project.path / "moved")

    def sides(report):
        before, after = report.locator(".item .answer").all()
        expect(before.locator("td")).to_have_text(["Total", "42", MARKUP])
        expect(after.locator("td")).to_have_text(["Sum", "=A1"])
        expect(after).to_contain_text(".env not kept: it looks like a key")
        expect(after.locator(".artifact pre")).to_have_text(MARKUP)
        assert after.get_by_role("img", name="chart.png").evaluate("image => image.naturalWidth") == 8
        assert report.evaluate("window.ran") is None
        left, right = before.bounding_box(), after.bounding_box()
        assert (left["y"], left["x"] + left["width"] <= right["x"]) == (right["y"], True)
        return zip((before, after), versions.values(), strict=True)

    page.goto((run / "report.html").as_uri())
    for side, files in sides(page):
        address = side.get_by_role("link", name="sales.xlsx").evaluate("link => link.href")
        linked = Path(url2pathname(urlsplit(address).path))
        assert (linked.parents[1], linked.read_bytes()) == (run / "artifacts", files["sales.xlsx"])
    with dashboard() as url:
        page.goto(url.replace("/?", f"/report/desk/{project.runs()[-1].name}?"))
        for side, files in sides(page):
            with page.expect_download() as download:
                side.get_by_role("link", name="sales.xlsx").click()
            assert download.value.path().read_bytes() == files["sales.xlsx"]
