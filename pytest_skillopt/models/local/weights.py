"""Finding an embedded model on disk, and downloading and converting it on first use."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.text import digest, slug
from pytest_skillopt.models.local import families
from pytest_skillopt.models.local.template import read_json, template_source

CONVERSION_FORMAT = 1
SETTINGS_FILES = ("config.json", "generation_config.json", "tokenizer_config.json", "chat_template.jinja")
#: Not Mistral's consolidated.safetensors, which holds the same weights again.
LARGE_FILES = ("tokenizer.json", "model*.safetensors")


def models_folder() -> Path:
    return Path(os.environ.get("SKILLOPT_MODEL_DIR") or user_cache_path("pytest-skillopt") / "models")


def folder_by_name(name: str) -> Path:
    """For our own three models, whose weights never change, and for any that is already stored by name."""
    return models_folder() / f"{slug(Path(name).name)}-{digest(name)[:8]}-v{CONVERSION_FORMAT}"


def locate(name: str) -> tuple[Path, str]:
    """Where the int8 model of a Hugging Face id or a folder is or will be, and what identifies its weights.

    Raises `InputError` for a model that cannot run, having downloaded only its settings.
    """
    given = Path(name).expanduser()
    if not given.is_dir() and folder_by_name(name).is_dir():
        return folder_by_name(name), ""
    source = given if given.is_dir() else _settings_from_hub(name)
    is_converted = (source / "model.bin").is_file()
    _require_runnable(name, source, is_converted)
    # The hub keeps each revision in a folder named after its commit.
    weights = _content_hash(source) if given.is_dir() else source.name
    if is_converted:
        return source.absolute(), weights
    return models_folder() / f"{weights[:16]}-v{CONVERSION_FORMAT}", weights


def convert_once(name: str, folder: Path, revision: str = "") -> Path:
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if not folder.is_dir():
            from pytest_skillopt.models.local.convert import convert

            source = Path(name).expanduser()
            if not source.is_dir():
                source = _download(name, (*SETTINGS_FILES, *LARGE_FILES), revision)
            for pattern in LARGE_FILES:
                if not any(source.glob(pattern)):
                    raise _refusal(name, f"it has no {pattern}")
            staged = Path(scratch, "model")
            staged.mkdir()
            try:
                convert(source, staged)
            except (LookupError, ValueError) as error:
                raise _refusal(name, f"its files do not fit its config.json ({error!r})") from None
            staged.rename(folder)
    return folder


def _require_runnable(name: str, source: Path, is_converted: bool) -> None:
    try:
        config, template = read_json(source / "config.json"), template_source(source)
    except (ValueError, TypeError, LookupError) as error:
        raise _refusal(name, f"its settings cannot be read ({error})") from None
    if not config:
        raise _refusal(name, "it has no config.json")
    if not is_converted and (obstacle := families.obstacle(config)):
        raise _refusal(name, obstacle)
    if is_converted and not (source / "tokenizer.json").is_file():
        raise _refusal(name, "it has no tokenizer.json")
    if not template:
        raise _refusal(name, "it has no chat template")


def _refusal(name: str, why: str) -> InputError:
    return InputError(
        f"local:{name} cannot run: {why}. Serve it with Ollama, llama.cpp or vLLM instead, "
        "and name it as compatible:MODEL@URL, such as compatible:MODEL@http://localhost:11434/v1."
    )


def _settings_from_hub(name: str) -> Path:
    """A model that was used before needs no network, and stays at its revision."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # It is no id. The download will say so.
        cached = try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str) and template_source(Path(cached).parent):
            return Path(cached).parent
    return _download(name, SETTINGS_FILES)


def _download(name: str, patterns: tuple[str, ...], revision: str = "") -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=list(patterns)))
    except Exception as error:  # The hub raises its own, httpx's and the system's errors.
        cause = str(error).strip().partition("\n")[0]
        message = f"could not download {name} ({cause}). Check the name and the network."
        raise Stopped(StopReason.BACKEND, message) from None


def _content_hash(source: Path) -> str:
    """Reading gigabytes takes a while, so the hash is kept for as long as no file's size or time changes."""
    patterns = (*SETTINGS_FILES, *LARGE_FILES, "model.bin")
    paths = sorted(path for pattern in patterns for path in source.glob(pattern))
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    memo = models_folder() / "hashes" / digest(stamps)
    if memo.is_file() and (known := memo.read_text(encoding="ascii")):
        return known
    hashes = {}
    for path in paths:
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    memo.parent.mkdir(parents=True, exist_ok=True)
    memo.write_text(digest(hashes), encoding="ascii")
    return digest(hashes)
