"""The step that keeps one comment on the pull request up to date. It never changes the gate's result."""

from __future__ import annotations

import itertools
import json
import os
import re
from typing import Any
from urllib.request import Request, urlopen

from pytest_skillopt.action.workflow import Workflow
from pytest_skillopt.core.text import digest, one_line

#: Who writes with the job's own token. Anyone can copy the marker, but not this.
AUTHOR = "github-actions[bot]"
#: GitHub takes 65,536 characters.
MOST_CHARS = 60_000
PAGE, SECONDS = 100, 30


def comment(workflow: Workflow) -> int:
    if not workflow.pull_request or workflow.is_from_a_fork:
        return 0  # A fork's token cannot write. Its result is on the job's page.
    issues, number = f"repos/{workflow.repository}/issues", workflow.pull_request["number"]
    marker = f"<!-- pytest-skillopt {digest(os.environ['INPUT_NAME'])[:12]} -->"
    body = {"body": f"{marker}\n{_text(workflow)}"}
    try:
        if earlier := _earlier(f"{issues}/{number}/comments", marker):
            _call("PATCH", f"{issues}/comments/{earlier}", body)
        else:
            _call("POST", f"{issues}/{number}/comments", body)
    except OSError as error:
        cause = one_line(str(error)).replace("%", "%25")
        print(f"::warning::The comment was not written ({cause}). The job needs the permission pull-requests: write.")
    return 0


def _text(workflow: Workflow) -> str:
    # An earlier commit's green must not stay up.
    text = workflow.summary.read_text(encoding="utf-8") if workflow.summary.is_file() else "### Not tested\n"
    # Bots obey `@name` and `/command` even in a code block, and `#1` links from another thread.
    text = re.sub(r"(?m)@|#(?=\d)|^[ \t]*/", "\\g<0>\u200b", text)
    run = f"{os.environ['GITHUB_SERVER_URL']}/{workflow.repository}/actions/runs/{os.environ['GITHUB_RUN_ID']}"
    assert workflow.pull_request
    heading = f"Skills at {workflow.pull_request['head']['sha'][:7]}: [the whole summary, and the reports]({run})"
    return f"{heading}\n\n{text[:MOST_CHARS]}" + ("\n\n(cut short)" if text[MOST_CHARS:] else "")


def _earlier(comments: str, marker: str) -> int | None:
    for page in itertools.count(1):
        listed = _call("GET", f"{comments}?per_page={PAGE}&page={page}")
        for one in listed:
            if (one["user"] or {}).get("login") == AUTHOR and one["body"].startswith(marker):
                return int(one["id"])
        if len(listed) < PAGE:
            break
    return None


def _call(method: str, path: str, body: dict[str, str] | None = None) -> Any:
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    data = json.dumps(body).encode() if body else None
    request = Request(f"{os.environ['GITHUB_API_URL']}/{path}", data, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['INPUT_TOKEN']}")
    with urlopen(request, timeout=SECONDS) as response:
        return json.load(response)
