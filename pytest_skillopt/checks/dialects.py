"""Other tools' regexes, which are JavaScript's or Go's, in Python's syntax."""

from __future__ import annotations

import re

_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\[xu]\{(?P<code>[0-9a-fA-F]{1,6})\}|\\k<\w+>|\\.|\[:\w+:\]|.", re.DOTALL
)
_INLINE_MULTILINE = re.compile(r"\(\?[a-zA-Z]*m")
#: Both take these for ASCII alone.
_IN_A_SET = {r"\d": "0-9", r"\w": "0-9A-Za-z_", "[": r"\["}
_OUTSIDE_A_SET = {f"\\{letter}": f"(?a:\\{letter})" for letter in "dDwWbB"} | {r"\z": r"\Z"}


def translated(pattern: str, *, multiline: bool = False) -> str:
    multiline = multiline or bool(_INLINE_MULTILINE.search(pattern))
    parts, in_set = [], False
    for token in _TOKEN.finditer(re.sub(r"(?<!\\)\[\^\](?![^\[]*\])", r"[\\s\\S]", pattern)):
        text = token[0]
        if token["quoted"] is not None:
            parts.append(re.escape(token["quoted"]))
        elif token["code"]:
            parts.append(f"\\U{int(token['code'], 16):08x}")
        elif text.startswith("\\k<"):
            parts.append(f"(?P={text[3:-1]})")
        elif in_set:
            in_set = text != "]" or parts[-1] == "["
            parts.append(_IN_A_SET.get(text, text))
        elif text == "$" and not multiline:
            parts.append(r"\Z")  # Python's also matches before a last line break.
        else:
            in_set = text == "["
            parts.append(_OUTSIDE_A_SET.get(text, text))
    return "".join(parts)
