"""Listening on loopback."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from waitress.server import create_server

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.dashboard.app import create_app
from pytest_skillopt.dashboard.runs import Runs
from pytest_skillopt.dashboard.suites import Suites
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.suites.discovery import find_suites

HOST = "127.0.0.1"
LARGEST_REQUEST = 64 * 1024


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
