"""Facts in a skill that a question can ask for, found without a model."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_skillopt.core.text import digest

BLANK = "___"
LONGEST_FACT, FEWEST_LETTERS = 240, 10
_HIDDEN = re.compile(r"^\s*(```|~~~).*?(?:^\s*\1|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_MARKUP = re.compile(r"^\s*(?:[-*+>]|\d+[.)])\s+(?:\[[ x]\]\s*)?|\*\*|`|(?<=\])\([^)]*\)")
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?])\s+(?=[A-Z])|(?<=`[.!?])\s+(?=[A-Z])|(?<=[。！？])")
_LABEL = re.compile(r"^[\W\d]*\*\*[^*]+(?:\*\*[:：]|[:：]\*\*)")
_MARKED_TERMS = (
    re.compile(r"`([^`]{2,40})`"),
    re.compile(r'["“「]([^"“”「」]{2,30})["”」]'),
    re.compile(r"(?<![\w.-])((?:[A-Z]+-|[$€£])?\d[\d.,:]*\d%?|[$€£]\d)(?![\w-])"),
)
_NAMES = (
    re.compile(r"(?<=[a-z,] )([A-Z][A-Za-z0-9]{2,})\b"),
    re.compile(r"(?<=[\w,] )\*\*([^*]{3,30})\*\*"),
)
_LONG_WORD = re.compile(r"(?<= )([^\W\d_]{7,20})\b")


@dataclass(frozen=True)
class Fact:
    topic: str
    sentence: str
    term: str

    @property
    def cloze(self) -> str:
        return self.sentence.replace(self.term, BLANK)

    @property
    def family(self) -> str:
        """Questions on one sentence give each other's answers away."""
        return f"fact-{digest(self.sentence)[:6]}"


def facts_in(body: str) -> list[Fact]:
    """One fact from each sentence, then each one's second, and so on. Plain words are the last resort."""
    ranked: list[tuple[int, Fact]] = []
    for topic, marked in _sentences(body):
        sentence = _MARKUP.sub("", marked).strip()
        # A bold label says what the sentence is about, so it belongs in the question.
        claim = _LABEL.sub("", marked)
        terms = _terms(_MARKED_TERMS, claim) or _terms(_NAMES, claim)[:1]
        plain = [] if terms else sorted(_LONG_WORD.findall(claim), key=len)[-1:]
        for rank, term in (*enumerate(terms[:3]), *enumerate(plain, 3)):
            rest = sum(map(str.isalpha, sentence.replace(term, "")))
            if term and term in sentence and rest >= FEWEST_LETTERS and len(sentence) <= LONGEST_FACT:
                ranked.append((rank, Fact(topic, sentence, term)))
    # By hash within a rank, so that the first few come from all over a long skill.
    return [fact for _, fact in sorted(ranked, key=lambda entry: (entry[0], entry[1].family))]


def _terms(kinds: Sequence[re.Pattern[str]], text: str) -> list[str]:
    return list(dict.fromkeys(term.strip() for kind in kinds for term in kind.findall(text)))


def _sentences(body: str) -> Iterator[tuple[str, str]]:
    title = ""
    for line in _HIDDEN.sub("", body).splitlines():
        if line.startswith("#"):
            title = title or _MARKUP.sub("", line.lstrip("# ")).strip()
        elif not line.lstrip().startswith("|") and not re.fullmatch(r"\W*\[.*\]\(.*\)\W*", line):
            label = found[0] if (found := _LABEL.match(line)) else ""
            for sentence in _SENTENCE_END.split(line.removeprefix(label)):
                yield title, f"{label} {sentence.strip()}"
