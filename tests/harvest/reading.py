from pytest_skillopt.formats.transcripts import TranscriptFile
from pytest_skillopt.harvest.exchanges import excerpts
from pytest_skillopt.harvest.readers import TRANSCRIPT_READERS


def read(path, text=None):
    if text is not None:
        path.write_bytes(text.encode())
    file = TranscriptFile(path)
    reader = next((reader for reader in TRANSCRIPT_READERS if reader.claims(file)), None)
    turns = reader.read(file) if reader else ()
    return list(excerpts(turns, lambda turn: turn.text.endswith("desk"))), file


def said(found):
    return [(one.exchange.request, one.exchange.answer, one.follow_up and one.follow_up.text) for one in found]
