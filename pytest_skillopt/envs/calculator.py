"""Calculating a workbook's formulas as SpreadsheetBench's authors do: LibreOffice opens it and saves it again."""

from __future__ import annotations

import asyncio
import io
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from pytest_skillopt.agents.sandbox import ending, run_command, with_readable
from pytest_skillopt.agents.workspace import Refused, fresh_workspace
from pytest_skillopt.core.errors import CallError, InputError
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.text import one_line
from pytest_skillopt.envs.workbooks import open_workbook

LEAST_SECONDS = 120
_NAMES = ("soffice", "libreoffice", "/Applications/LibreOffice.app/Contents/MacOS/soffice")
_INSTALL = "Install LibreOffice Calc (apt install libreoffice-calc, or brew install --cask libreoffice)."


def program() -> Path:
    if found := next(filter(None, map(shutil.which, _NAMES)), None):
        return Path(found).resolve()
    raise InputError(f"SpreadsheetBench needs soffice to calculate formulas, and it is not on PATH. {_INSTALL}")


@lru_cache(maxsize=8)  # One process may make several runs, each on a loop of its own.
def _cores(_: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(os.cpu_count() or 1)


async def calculated(workbook: bytes, attempt: Attempt) -> bytes:
    """In the sandbox, since a formula can read files and addresses.

    Raises `CallError`: a workbook that nothing calculated is no wrong answer.
    """
    soffice = program()
    attempt = with_readable(attempt, [soffice.parents[1]] if soffice.parent.name in ("program", "MacOS") else [])
    seconds = max(attempt.settings.agent.command_timeout, LEAST_SECONDS)
    agent = attempt.settings.agent.model_copy(update={"command_timeout": seconds})
    attempt = replace(attempt, settings=attempt.settings.model_copy(update={"agent": agent}))
    command = [str(soffice), "--headless", "--calc", "--convert-to", "xlsx", "--outdir", "done", "book.xlsx"]
    async with _cores(asyncio.get_running_loop()):
        with fresh_workspace({"book.xlsx": workbook}) as workspace:
            finished = await run_command(command, workspace.root, attempt)
            with suppress(Refused):
                if finished.code == 0:
                    return workspace.read("done/book.xlsx")
    raise CallError(f"LibreOffice calculated nothing ({ending(finished, agent)}): {one_line(finished.output, 300)}")


@dataclass
class _Proof:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_given: bool = False


@lru_cache(maxsize=8)
def _proof(_: asyncio.AbstractEventLoop) -> _Proof:
    return _Proof()


async def prove(attempt: Attempt) -> None:
    """Raises `InputError` unless LibreOffice can add, in this sandbox. It is tried once in a run."""
    import openpyxl

    proof = _proof(asyncio.get_running_loop())
    async with proof.lock:
        if proof.is_given:
            return
        book, saved = openpyxl.Workbook(), io.BytesIO()
        book.worksheets[0]["A1"] = "=1+1"
        book.save(saved)
        try:
            total = open_workbook(await calculated(saved.getvalue(), attempt)).worksheets[0]["A1"].value
            if total != 2:
                raise ValueError(f"LibreOffice gave {total!r} for =1+1")
        except (CallError, ValueError) as error:
            raise InputError(
                f"SpreadsheetBench cannot calculate formulas here: {error}. {_INSTALL} It also needs bubblewrap "
                "as the sandbox, or agent.sandbox=off."
            ) from None
        proof.is_given = True
