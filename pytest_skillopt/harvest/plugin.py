"""The built-in readers of transcripts, registered as any plugin's are. Only `harvest` loads them."""

from __future__ import annotations

from collections.abc import Sequence

from pluggy import HookimplMarker

from pytest_skillopt.formats.transcripts import TranscriptReader
from pytest_skillopt.harvest.readers import TRANSCRIPT_READERS


@HookimplMarker("pytest")(trylast=True)
def pytest_skillopt_transcripts() -> Sequence[TranscriptReader]:
    return TRANSCRIPT_READERS
