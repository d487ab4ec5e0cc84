"""Listening on loopback: the routes, and the guard that every request passes."""

from __future__ import annotations

import hmac
import logging
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import from_here, printable, redact
from pytest_skillopt.dashboard import arguments, promoting
from pytest_skillopt.dashboard.jobs import Jobs
from pytest_skillopt.dashboard.marks import Marks
from pytest_skillopt.dashboard.next_steps import next_steps
from pytest_skillopt.dashboard.runs import DAMAGE, ConfinedRun, Runs
from pytest_skillopt.dashboard.suites import Suites
from pytest_skillopt.jobs.live import ask_to_stop
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.report import run_page
from pytest_skillopt.report.page.rendering import asset, content_policy
from pytest_skillopt.runs import load_run
from pytest_skillopt.runs.folder import RESULT
from pytest_skillopt.suites.discovery import find_suites

HOST = "127.0.0.1"
LARGEST_REQUEST = 64 * 1024
HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def serve(paths: Sequence[Path], output: Path, port: int, announce: Callable[[str], None]) -> None:
    with project_config(paths) as config:
        registry = load_registry(config, find_suites(paths, load_registry(config).readers))
        token = secrets.token_urlsafe(24)
        app = create_app(Suites(paths, registry), Runs(output), token)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        try:
            server = create_server(app, host=HOST, port=port, max_request_body_size=LARGEST_REQUEST)
        except OSError as error:
            raise InputError(f"cannot listen on {HOST}:{port} ({error.strerror}). Pass another --port.") from None
        url = f"http://{HOST}:{server.effective_port}/?token={token}"  # type: ignore[union-attr]
        announce(url)
        server.run()


def create_app(suites: Suites, runs: Runs, token: str) -> Flask:
    app, routes = Flask(__name__, static_folder=None), _Routes(suites, runs)
    app.before_request(lambda: _guard(token))
    app.after_request(_with_headers)
    for kind in (HTTPException, OSError, *DAMAGE):
        app.register_error_handler(kind, _refusal)
    pages: dict[str, Callable[..., ResponseReturnValue]] = {
        "/": lambda: _page("dashboard", "pytest-skillopt"),
        "/mark": lambda: _page("marking", "Mark answers: pytest-skillopt"),
        "/report/<path:name>": routes.report,
        "/api/suites": suites.listing,
        "/api/runs": runs.listing,
        "/api/runs/<path:name>": routes.run,
        "/api/next/<path:name>": routes.next,
        "/api/promote/<path:name>": routes.preview,
        "/api/jobs/<int:number>": routes.jobs.state,
        "/api/marks": lambda: routes.marks.batch(request.args.get("suite", ""), request.args.getlist("skipped")),
    }
    for rule, view in pages.items():
        app.add_url_rule(rule, rule, view)
    app.post("/api/marks")(routes.mark)
    app.post("/api/undo")(routes.undo)
    app.post("/api/promote/<path:name>")(routes.promote)
    app.post("/api/jobs")(routes.start)
    app.post("/api/stop/<path:name>")(routes.stop)
    app.post("/api/resume/<path:name>")(routes.resume)
    return app


def _guard(token: str) -> None:
    host, port = request.headers.get("Host", ""), request.environ["SERVER_PORT"]
    if host not in (f"127.0.0.1:{port}", f"localhost:{port}"):
        abort(403, f"The dashboard answers only as 127.0.0.1:{port}.")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        abort(403, "The dashboard takes requests only from its own page.")
    # Never a cookie, which the browser would send to every other port of this machine.
    given = request.headers.get("X-Token") or (request.args.get("token", "") if request.method == "GET" else "")
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        abort(403, "Open the address that pytest-skillopt ui printed. Its token is new at each start.")


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


def _refusal(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return Response(error.description, error.code, mimetype="text/plain")
    known = isinstance(error, InputError | OSError)
    message = str(error) if known else f"the run's files are damaged ({error!r})."
    return Response(printable(redact(from_here(message))), 400, mimetype="text/plain")


def _choices() -> dict[str, Any]:
    if not isinstance(choices := request.get_json(), dict):
        raise InputError("send the choices as a JSON object.")
    return choices


def _page(name: str, title: str) -> ResponseReturnValue:
    own = partial(asset, package="pytest_skillopt.dashboard")
    style, script = asset("theme.css") + own(f"{name}.css"), own("api.js") + own(f"{name}.js")
    page = own("base.html").format(title=title, style=style, body=own(f"{name}.html"), script=script)
    return page, {"Content-Security-Policy": f"{content_policy(style, script)}; connect-src 'self'"}


class _Routes:
    def __init__(self, suites: Suites, runs: Runs) -> None:
        self._suites, self._runs, self.jobs = suites, runs, Jobs(runs)
        self.marks = Marks(suites, runs.output)

    def _run(self, name: str) -> ConfinedRun:
        return self._runs.by_id().get(name) or abort(404, "There is no such run.")

    def mark(self) -> ResponseReturnValue:
        return self.marks.add(_choices())

    def undo(self) -> ResponseReturnValue:
        return self.marks.undo(_choices())

    def report(self, name: str) -> ResponseReturnValue:
        # Rendered afresh: a stored page may have come with a cloned repository, and could read the token.
        if not (run := self._run(name)).has(RESULT):
            abort(404, "This run has no report yet.")
        policy = "sandbox allow-scripts allow-downloads"
        return run_page(load_run(run), served=True), {"Content-Security-Policy": policy}

    def run(self, name: str) -> ResponseReturnValue:
        return self._runs.detail(self._run(name))

    def next(self, name: str) -> ResponseReturnValue:
        run = self._run(name)
        return [] if self._runs.is_running(run) else next_steps(run, self._suites, self._runs)

    def preview(self, name: str) -> ResponseReturnValue:
        return promoting.preview(promoting.promotion_for(self._run(name), self._suites))

    def promote(self, name: str) -> ResponseReturnValue:
        promoting.promote(self._run(name), self._suites, _choices().get("shown"))
        return {}

    def start(self) -> ResponseReturnValue:
        choices = _choices()
        command = arguments.for_new_job(choices, self._suites, self._runs)
        # The very same job is refused, so there is nothing to ask.
        is_settled = choices.get("dry_run") or choices.get("new_run") is True or command in self.jobs.running()
        if not is_settled and self._is_busy(choices["suite"]):
            abort(409, f"A job on {choices['suite']} is still running. A second one pays for its own calls.")
        return {"job": self.jobs.start(command)}

    def _is_busy(self, suite: str) -> bool:
        """A job of ours may have no run yet, and a terminal's run is no job of ours."""
        folder = str(self._suites.folders()[suite])
        if any(folder in job and "--skillopt-dry-run" not in job for job in self.jobs.running()):
            return True
        return any(run["status"] == "running" and run["suite_id"] == suite for run in self._runs.listing())

    def stop(self, name: str) -> ResponseReturnValue:
        if not self._runs.is_running(run := self._run(name)):
            raise InputError("this run is not running.")
        ask_to_stop(run)
        return {}

    def resume(self, name: str) -> ResponseReturnValue:
        run = self._run(name)
        if (status := self._runs.brief(run)["status"]) in ("running", "completed"):
            raise InputError(f"this run is {status}, so there is nothing to resume.")
        choices = _choices()
        command = arguments.for_resuming(run, choices, self._suites, self._runs)
        if choices.get("new_run") is not True:
            cause = arguments.why_it_would_start_anew(run, self._runs, self._suites.registry)
            if cause:
                abort(409, f"{cause} Going on starts a new run, which pays for every reply that is not in the cache.")
        return {"job": self.jobs.start(command)}
