"""Real Chromium, a dashboard to point it at, and markup that must stay text."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.forks import FORKS

MARKUP = """</script></pre>"'><script>window.ran = 1</script><img src=x onerror="window.ran = 1">"""
PATIENCE_MS = 120_000
#: The first is the same engine with no browser around it, so a page opens sooner.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, PROGRAMS)), None)):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on anything that the content policy had to block."""
    context, errors = browser.new_context(), []
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    yield context.new_page()
    context.close()
    assert errors == []


@contextmanager
def process(*arguments, fresh=False):
    python = [sys.executable] if fresh else FORKS.python()
    with subprocess.Popen([*python, "-m", *arguments], stdout=subprocess.PIPE, text=True) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def dashboard(*, fresh=False):
    """A `fresh` one is no fork, and nor are its jobs."""
    with process("pytest_skillopt.cli.main", "ui", "--port=0", fresh=fresh) as started:
        yield re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", started.stdout.readline())[0]


def assert_inert(page):
    assert page.evaluate("window.ran") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert "\x1b" not in page.content()
