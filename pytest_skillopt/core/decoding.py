"""Turning a file's bytes into text, whichever encoding its editor chose."""

from __future__ import annotations

import codecs
from contextlib import suppress

#: Unicode, and what Notepad and Excel save in. Offered every encoding, the library takes "naïve" for Baltic.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "gb18030", "big5hkscs"),
)


def decode(data: bytes) -> tuple[str, str]:
    """The text, with any byte-order mark, and the encoding that gives the same bytes back.

    Raises ValueError for bytes that are not text.
    """
    import chardet

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1, compat_names=False)
    encoding = _for_writing_back(found["encoding"], data)
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode(encoding)):
            # Plain ASCII fits every code page, and an edit may add any character to it.
            return text, "utf-8" if text.encode() == data else encoding
    raise ValueError("it is not a text file")


def _for_writing_back(name: str | None, data: bytes) -> str:
    """A codec that keeps the mark and its byte order."""
    if name in ("utf-16", "utf-32"):
        return name + ("-le" if data.startswith(codecs.BOM_LE) else "-be")
    # The library names no encoding for ASCII with control characters, such as a terminal's log.
    return "utf-8" if name in ("utf-8-sig", None) else name


def readable(data: bytes) -> str | None:
    """The text for someone to read. None for a file that is not text."""
    try:
        return decode(data)[0].removeprefix("\ufeff")
    except ValueError:
        return None
