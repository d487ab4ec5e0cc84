"""The files that never reach a model, a baseline or a run folder: what git ignores, and what looks like a key."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pytest_skillopt.core.text import redact
from pytest_skillopt.formats.paths import project_root

IGNORED, KEY = "git ignores it", "it looks like a key"

_SETTINGS = r"\.(?:json|ya?ml|toml|ini|cfg|conf|txt|properties|xml)"
_KEY_NAME = re.compile(
    r"(?i)(?:.*/)?(?:"
    r"\.env(?:rc|[._-][^/]*)?|\.dev\.vars|[^/]+\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfstate)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)\w*|[._]netrc|\.(?:pypirc|pgpass|htpasswd|git-credentials)|kubeconfig"
    r"|\.(?:ssh|aws|gnupg|kube|secrets)/.*"
    r"|(?:[^/]*[._-]|\.)?(?:credentials?|creds|secrets?|passwords?|cookies|(?:api|private)[_-]?keys?|service[_-]?account)"
    rf"(?:(?:[._-][^/]*)?{_SETTINGS})?|(?:[^/]*[._-]|\.)?token(?:\.txt|\.pickle)?|token\.json|keys?\.txt"
    r")"
)
_EXAMPLE_NAME = re.compile(r"(?i)example|sample|template|schema|\.dist\b")
#: Such a file is ordinary as often as not, so its contents decide.
SETTINGS_NAME = re.compile(
    r"(?i)(?:.*/)?(?:[^/]*(?:config|settings|secret|credential|token|password|cookie|auth|account|key)s?(?![a-z])[^/]*"
    rf"{_SETTINGS}|\.[^/]*rc|[^/]+\.(?:ini|cfg|conf|properties|tfvars))"
)
_DATABASE_NAME = re.compile(rf"(?i)(?:.*[/._-])?(?:database|db|connection)s?(?:[._-][^/]*)?{_SETTINGS}")
_LABELLED = re.compile(
    r"(?i)(?:passw(?:or)?d|pwd|_pass|secret|token|(?:api|access|private|secret)[_-]?key|authorization|_auth)"
    r"""["']?[ \t]*[:=][ \t]*["']?(?:Bearer |Basic )?([^\s"',]{6,})|://[^/\s:@]*:([^/\s@]{4,})@"""
)
_ISSUED = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n|[\w-]+: .*)++([A-Za-z0-9+/]{40})"
    r"|(?<![\w-])(sk-(?:ant|proj|or|svcacct)-[\w-]{32,}|sk-[A-Za-z0-9]{32,}|[sr]k_live_\w{24,}|gh[pousr]_\w{36,}"
    r"|github_pat_\w{50,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{24,}|AKIA[A-Z2-7]{16}\b|AIza[\w-]{35}|hf_[A-Za-z0-9]{34})"
)
_MADE_UP = re.compile(
    r"(?i)example|your|fake|dummy|placeholder|change.?me|replace|redacted|xxxx|1234|abcd|\.\.\.|\*\*\*"
    r"|^[$<{\[%#]|^(?-i:[A-Z_]+)$|^(?:string|password|secret|required|optional|env:.*)$"
)


def looks_like_a_key(name: str, data: bytes) -> bool:
    """`name` is a relative path with forward slashes."""
    if _KEY_NAME.fullmatch(name) and not _EXAMPLE_NAME.search(name.rpartition("/")[2]):
        return True
    is_settings = any(kind.fullmatch(name) for kind in (SETTINGS_NAME, _DATABASE_NAME, _KEY_NAME))
    text = data.replace(b"\0", b"").decode("latin-1")  # Keys are ASCII, in UTF-16 too.
    found = [*_ISSUED.finditer(text), *(_LABELLED.finditer(text) if is_settings else ())]
    holds_one_of_ours = redact(text, lookalikes=False) != text
    return holds_one_of_ours or any(not _MADE_UP.search(match[1] or match[2]) for match in found)


class Privacy:
    """Judges the files that come with `owner`: a skill's file, or a file of items.

    The user chose that file, so a rule of git's that covers it too, such as `.claude/`, says nothing of the others.
    """

    def __init__(self, owner: Path) -> None:
        self._owner = owner.parent.resolve() / owner.name
        self._said_by_git: dict[Path, bool | None] = {}

    def objection(self, path: Path, name: str, data: bytes) -> str:
        """Why the file, which goes by `name`, is kept back. Empty if it is not."""
        if self.ignores(path):
            return IGNORED
        real = "/".join(Path(os.path.realpath(path)).parts[-2:])
        return KEY if looks_like_a_key(name, data) or (path.is_symlink() and looks_like_a_key(real, data)) else ""

    def ignores(self, path: Path) -> bool:
        """A link counts as itself and as what it leads to."""
        places = {Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))}
        return any(map(self._ignores, places))

    def _ignores(self, path: Path) -> bool:
        said = self._ask_git(path)
        if said is None or (said and self._ask_git(self._owner)):
            return _in_ignore_files(path, self._owner)
        return said

    def _ask_git(self, path: Path) -> bool | None:
        """None where git cannot say. One question covers the whole of the file's folder."""
        if path not in self._said_by_git:
            asked = {path}
            with suppress(OSError):
                asked.update(path.parent.iterdir())
            ignored = _check_ignore(_repository(path), asked)
            self._said_by_git |= {each: None if ignored is None else each in ignored for each in asked}
        return self._said_by_git[path]


def git_environment() -> dict[str, str]:
    """In a git hook these variables would point at the user's index, or take any folder for the repository's top."""
    return {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}


def _repository(path: Path) -> Path | None:
    return next((folder for folder in path.parents if os.path.lexists(folder / ".git")), None)


def _check_ignore(repository: Path | None, paths: set[Path]) -> set[Path] | None:
    if repository is None:
        return None
    if (repository / ".git" / "copy-of-a-commit").exists():
        return set()
    names = b"".join(b"./" + os.fsencode(path.relative_to(repository).as_posix()) + b"\0" for path in paths)
    command = ["git", "check-ignore", "-z", "--stdin"]
    try:
        done = subprocess.run(command, cwd=repository, env=git_environment(), input=names, capture_output=True)
    except OSError:
        return None
    listed = filter(None, os.fsdecode(done.stdout).split("\0"))
    return {repository / name for name in listed} if done.returncode in (0, 1) else None


def mark_as_commit(folder: Path) -> None:
    """Make a copy of a commit a project of its own, in which nothing is ignored: git tracked all of it."""
    (folder / ".git").mkdir()
    (folder / ".git" / "copy-of-a-commit").touch()


def _in_ignore_files(path: Path, owner: Path) -> bool:
    """For a container that has no git or whose git distrusts the checkout, and for a project not yet in git."""
    top, ignored = _repository(path) or project_root(owner.parent), False
    for folder in reversed(path.parents):
        rules = folder / ".gitignore"
        if folder.is_relative_to(top) and os.path.isfile(rules):  # noqa: PTH113
            spared = owner.relative_to(folder).as_posix() if owner.is_relative_to(folder) else ""
            name = path.relative_to(folder).as_posix() + "/" * os.path.isdir(path)  # noqa: PTH112
            for pattern, excludes in _patterns(rules.read_bytes(), spared):
                ignored = excludes if pattern.search(name) else ignored
    return ignored


@lru_cache(maxsize=64)
def _patterns(rules: bytes, spared: str) -> list[tuple[re.Pattern[str], bool]]:
    from pathspec import GitIgnoreSpec

    patterns = []
    for line in rules.decode("utf-8-sig", errors="replace").splitlines():
        with suppress(ValueError):  # Git passes over a line that is no pattern.
            patterns += [(one.regex, bool(one.include)) for one in GitIgnoreSpec.from_lines([line]).patterns]
    return [(regex, excludes) for regex, excludes in patterns if regex and not (spared and regex.search(spared))]
