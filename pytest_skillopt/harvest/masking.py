"""Masking keys, tokens, e-mail addresses and home paths. detect-secrets knows the keys, and is asked offline only."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString

from pytest_skillopt.core.text import redact
from pytest_skillopt.harvest.labels import Span, labelled

SECRET = "[redacted]"
#: Finds what masking leaves behind, which no check may ask for.
MARK = re.compile(r"\[(redacted|email-\d+)\]")
#: A shorter secret is masked where its label is, and not looked for elsewhere.
_SHORTEST_SECRET = 6
_PRIVATE_KEY = re.compile(
    r"-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY.*?(?:END [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]*-{4,5}|\Z)", re.DOTALL
)
#: Rules of the library that take quadratic time on a long line. `_SHAPES` and the labels find what they would.
_SLOW_RULES = ("Cloudant", "Ibm", "Jwt", "Npm", "OpenAI", "Softlayer")
_SHAPES = (
    r"\b(?:sk|pk|rk|xai|gsk|hf|npm|github_pat|whsec|xapp)[-_](?=[\w-]{0,200}\d)[\w-]{16,}",
    r"\b(?:AIza[\w-]{30,}|hf_[A-Za-z]{30,})",
    r"eyJ(?:(?<![\w-]...)|(?<=\\[nrt]...))[\w=-]++\.[\w=-]+",
)
_RUN = re.compile(r"[A-Za-z0-9+/_=-]{20,}")
_WORD = re.compile(r"[A-Za-z0-9]{20,}")
_TOKEN_END = re.compile(r"[\w+=-]*(?:[./][\w+=-]+)*")
_EMAIL = re.compile(r"(?<![\w.+%-])(?<!\\)[\w.+%-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})*\.[^\W\d_]{2,}")
#: An address that follows an escaped line break, as in a tool's arguments.
_ESCAPE = re.compile(r"(\\[nrt])(?=[\w.+%-]{1,64}@)")
_HOME = re.compile(
    r"(?i:(?:\b[a-z]:|/mnt/[a-z]|/c)[\\/]+Users[\\/]+)(?:[^\\/\s\"']+ [^\\/\s\"']+(?=[\\/])|[^\\/\s\"']+)"
    r"|(?:(?<![\w.])|(?<=\\[nt]))(?:/(?:home|Users)/[\w.@-]*\w|/root\b)"
)
#: Claude Code names a project's folder after its path, with dashes.
_DASHED_HOME = re.compile(r"(?<=[/\\])(?:[A-Z]-)?-(?:home|Users)-[^-/\\\s]+")


def mask(text: str) -> str:
    return mask_together([text])[0]


def mask_together(texts: Sequence[str]) -> list[str]:
    """A secret that is known by its label in one text is masked in the others too. An address keeps its number."""
    texts = [_PRIVATE_KEY.sub(SECRET, text.encode(errors="replace").decode()) for text in texts]
    found = [[*labelled(text), *_shaped(text), *_random_looking(text)] for text in texts]
    secrets = _Secrets(text[start:end] for text, spans in zip(texts, found, strict=True) for start, end in spans)
    addresses: dict[str, str] = {}

    def numbered(address: re.Match[str]) -> str:
        return addresses.setdefault(address[0].lower(), f"[email-{len(addresses) + 1}]")

    masked = []
    for text, spans in zip(texts, found, strict=True):
        text = _without(text, [*spans, *secrets.places_in(text)])
        text = _EMAIL.sub(numbered, _ESCAPE.sub(r"\1 ", redact(text)))
        masked.append(without_home(text))
    return masked


def without_home(text: str) -> str:
    home = Path.home()
    if home != home.parent:
        text = re.sub(rf"(?<![\w.]){re.escape(str(home))}(?![\w-])", "~", text)
    return _DASHED_HOME.sub("~", _HOME.sub("~", text))


class _Secrets:
    """Kept by how they start, so that one pass over a text finds any number of them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._all = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for secret in self._all:
            self._lengths[secret[:_SHORTEST_SECRET]].add(len(secret))

    def places_in(self, text: str) -> Iterator[Span]:
        done = 0
        for start in range(len(text) if self._all else 0):
            lengths = self._lengths.get(text[start : start + _SHORTEST_SECRET])
            if lengths and start >= done:
                end = start + max((n for n in lengths if text[start : start + n] in self._all), default=0)
                starts_a_longer_word = end < len(text) and text[start : end + 1].isalpha()
                if end > start and not starts_a_longer_word:
                    done = end
                    yield start, end


def _without(text: str, spans: Iterable[Span]) -> str:
    kept, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            kept += [text[done:start], SECRET]
        done = max(done, end)
    return "".join([*kept, text[done:]])


def _shaped(text: str) -> Iterator[Span]:
    for pattern in _known_shapes():
        end = 0
        while match := pattern.search(text, end):
            # Some rules match only the start of a token, and some the marks around it.
            start = match.end() - len(match[0].lstrip(' \t\n"=:'))
            end = match.start() + len(match[0].rstrip(' \t\n"'))
            rest = _TOKEN_END.match(text, end)
            end = rest.end() if rest else end
            yield start, end


def _random_looking(text: str) -> Iterator[Span]:
    detector = Base64HighEntropyString()
    for run in _RUN.finditer(text):
        # A long path or name is varied too, but has few digits.
        if _digit_groups(run[0]) >= 2 and detector.calculate_shannon_entropy(run[0]) > detector.entropy_limit:
            yield run.span()
        else:
            yield from (word.span() for word in _WORD.finditer(text, *run.span()) if _digit_groups(word[0]) >= 3)


def _digit_groups(text: str) -> int:
    return len(re.findall(r"\d+", text))


@cache
def _known_shapes() -> list[re.Pattern[str]]:
    detectors: Iterable[type] = get_mapping_from_secret_type_to_class().values()
    wanted = [rule for rule in detectors if not rule.__name__.startswith(("IPPublic", "BasicAuth", *_SLOW_RULES))]
    return [*map(re.compile, _SHAPES), *(pattern for rule in wanted for pattern in getattr(rule, "denylist", ()))]
