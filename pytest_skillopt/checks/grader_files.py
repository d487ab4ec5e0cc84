"""Files as the grader is shown them, and what it is not shown."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping

from pytest_skillopt.agents.conversation import image_kind
from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.text import clip, redact
from pytest_skillopt.core.types import Artifacts
from pytest_skillopt.formats.documents import Damaged, Unreadable, open_document

GIVEN_CHARS, WRITTEN_CHARS = 60_000, 120_000
#: Anthropic takes 5 MB of base64 an image.
MOST_IMAGES, LARGEST_IMAGE = 10, 3_750_000
DOCUMENT = "[a document, as text]"
#: The remarks that stand for what is left out. They are in the text, since that is all that a user's label keeps.
_LEFT_OUT = re.compile(r"(?m)^\[(?:not text|not shown|further files)[^\n]*\]$|\[…\d+ characters cut…\]")
_IMAGE = re.compile(r"(?m)^\[image: ([^\n]*)\]$")


def as_text(files: Artifacts, room: int) -> dict[str, str]:
    """Short files are shown whole, and the long ones share the room that is left."""
    texts = {name: redact(_text(name, content), lookalikes=False) for name, content in files.items()}
    for index, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        texts[name] = clip(texts[name], max(room // (len(texts) - index), 200))
        room -= len(texts[name])
    return texts


def _text(name: str, content: bytes | str) -> str:
    if isinstance(content, str):
        return f"[not shown: {content}]"
    if image_kind(content):
        return f"[image: {name}]"
    try:
        document = open_document(content)
    except (Unreadable, Damaged) as why:
        return f"[not shown: {why}]"
    if document:
        pictures = (f"[image: {name}/{inner}]" for inner in document.pictures)
        return "\n".join([DOCUMENT, document.outline, *pictures]).encode(errors="replace").decode()
    text = readable(content)
    return f"[not text: {len(content):,} bytes]" if text is None else text


def images_in(*groups: Artifacts) -> dict[str, bytes]:
    """As many as one request takes, by the names that `as_text` gives them. The earlier group comes first."""
    found: dict[str, bytes] = {}
    for name, content in (file for group in groups for file in group.items()):
        if isinstance(content, str):
            continue
        try:
            document = open_document(content)
        except (Unreadable, Damaged):
            continue
        pictures = {f"{name}/{inner}": data for inner, data in document.pictures.items()} if document else {}
        for label, data in {name: content, **pictures}.items():
            if image_kind(data) and len(data) <= LARGEST_IMAGE and len(found) < MOST_IMAGES:
                found.setdefault(label, data)
    return found


def attached(images: Iterable[bytes]) -> list[dict[str, str]]:
    return [{"media_type": f"image/{image_kind(data)}", "data": b64encode(data).decode()} for data in images]


def unshown(texts: Mapping[str, str], images: Mapping[str, bytes]) -> dict[str, str]:
    """For each file that is not shown whole, why."""
    found = {}
    for name, text in texts.items():
        if remark := _LEFT_OUT.search(text):
            found[name] = remark[0].strip("[]…").removeprefix("not shown: ")
        elif any(image not in images for image in _IMAGE.findall(text)):
            found[name] = "an image that it could not be sent"
    return found


def without_remarks(text: str) -> str:
    return _LEFT_OUT.sub("", text).replace(DOCUMENT, "")
