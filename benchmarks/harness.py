"""Running a tool's command and measuring it from outside."""

from __future__ import annotations

import os
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.simulation import Models
from tests.support.project import ROOT
from tests.support.server import ModelServer

_OFFLINE = "BENCHMARK_IS_OFFLINE"


@dataclass(frozen=True)
class Measure:
    seconds: float
    cpu_seconds: float
    #: The peak of the largest process.
    megabytes: float
    target_calls: int
    optimizer_calls: int
    target_calls_by_split: Counter[str]
    #: From the first call's arrival to the last one's reply.
    calling_seconds: float
    #: From the command's start to the first call's arrival.
    starting_seconds: float


def measure(
    command: Sequence[object],
    folder: Path,
    models: Models,
    variables: Mapping[str, str] | None = None,
    exits: Sequence[int] = (0,),
) -> Measure:
    """The server counts the calls. `{url}` in a variable stands for its address."""
    moments: list[float] = []

    def respond(call):
        moments.append(time.monotonic())
        reply = models(call)
        moments.append(time.monotonic())
        return reply

    log = folder / "output.log"
    with ModelServer(respond) as server, log.open("wb") as output:
        # Nothing else is passed on, so that no tool sees a real key.
        environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        environment |= {"HOME": str(folder), **server.environment}
        environment |= {name: value.replace("{url}", server.url) for name, value in (variables or {}).items()}
        started = time.monotonic()
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in exits or not moments:
        sys.exit(f"{process.args} exited {process.returncode}:\n{log.read_text(errors='replace')[-3000:]}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    calls = (len(server.calls_to(role)) for role in ("target", "optimizer"))
    cpu_seconds = usage.ru_utime + usage.ru_stime
    spans = (max(moments) - min(moments), min(moments) - started)
    return Measure(seconds, cpu_seconds, megabytes, *calls, Counter(models.rolled_out), *spans)


def run_pytest(arguments: Sequence[str], output: Path, settings: Iterable[str] = ()) -> list[Path]:
    """Run pytest as a user would, with their models and keys. Gives the folder of each run that it made or resumed."""

    def results() -> set[tuple[Path, int]]:
        return {(file.parent, file.stat().st_mtime_ns) for file in output.glob("*/*/result.json")}

    before = results()
    flags = [f"--skillopt-output={output}", *(f"--skillopt-set={setting}" for setting in settings)]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "pytest", "-qq", "--tb=no", *arguments, *flags]
    ran = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True)
    runs = sorted(run for run, _ in results() - before)
    if ran.returncode not in (0, 1) or not runs:
        sys.exit(ran.stdout + ran.stderr)
    return runs


def uncached_calls(run: Path) -> int:
    """The calls that a run would have paid for with an empty cache."""
    with closing(sqlite3.connect(next(run.glob("logs/calls-*.sqlite")))) as journal:
        return journal.execute("SELECT COUNT(*) FROM calls").fetchone()[0]


def go_offline() -> None:
    """Start this command again in a network namespace that has only loopback: some peers call home."""
    if _OFFLINE not in os.environ:
        script = 'ip link set lo up && exec "$@"'
        command = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", sys.executable, *sys.orig_argv[1:]]
        try:
            os.execvpe(command[0], command, {**os.environ, _OFFLINE: "1"})
        except OSError:
            sys.exit("Peers run in a network namespace, which needs Linux with `unshare` and `ip`.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(f"\n{os.cpu_count()} cores; load average {os.getloadavg()[0]:.1f} over the last minute.\n", flush=True)
