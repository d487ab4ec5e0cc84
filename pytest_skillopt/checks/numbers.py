"""Reading a text's last number, and writing it so that equal values compare equal."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

# A hyphen after a letter or a digit, as in KB-12 or 3-5, is no minus sign.
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])[-−][$€£]?)?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})++(?!\d)|\d++)(?:\.\d++)?(?:[eE][-+]?\d++)?|(?<![\w.])\.\d++)"
)
#: A longer number, or one with a longer exponent, is left as it is written.
_MOST_DIGITS, _MOST_EXPONENT_DIGITS = 100, 2
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{([-−]?[\d.]+)\}\{([\d.]+)\}")
_VULGAR_FRACTION = re.compile(r"[¼-¾⅐-⅞]")
_POWER_OF_TEN = re.compile(r"(?<=\d) ?(?:[x×*]|\\times) ?10\^\{?([-−+]?\d+)\}?|(?<=\d)[eE](−\d+)")
_LATEX_COMMA = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u2009\u202f])(?=\d{3}(?!\d))")
_WIDE = str.maketrans("０１２３４５６７８９．／－", "0123456789./-")
_SLASHES = ("/", " / ", "⁄")


def final_number(text: str) -> str:
    text = _LATEX_COMMA.sub(",", text.translate(_WIDE))
    text = _VULGAR_FRACTION.sub(lambda found: " " + unicodedata.normalize("NFKC", found[0]), text)
    text = _LATEX_FRACTION.sub(r"\1/\2", re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text))
    text = _POWER_OF_TEN.sub(lambda found: "e" + (found[1] or found[2]).replace("−", "-"), text)
    found = list(_NUMBER.finditer(text))[-3:]
    if not found:
        return ""
    written = [("-" if one["minus"] else "") + one["digits"].replace(",", "").lower() for one in found]
    gaps = ["", "", *(text[one.end() : after.start()] for one, after in pairwise(found))]
    # Three numbers joined by slashes are a date.
    divided = gaps[-1] in _SLASHES and gaps[-2] not in _SLASHES
    parts = written[-2:] if divided else written[-1:]
    if not all(map(_is_modest, parts)) or (divided and not Fraction(parts[1])):
        return "/".join(parts)
    if not divided:
        return _plain(Fraction(parts[0])) if "e" in parts[0] else parts[0]
    value = Fraction(parts[0]) / Fraction(parts[1])
    if gaps[-2] in (" ", "  ") and 0 < value < 1 and _is_modest(whole := written[0]) and whole.lstrip("-").isdigit():
        value = int(whole) + (-value if whole.startswith("-") else value)
    return _plain(value)


def _is_modest(number: str) -> bool:
    return len(number) <= _MOST_DIGITS and len(number.partition("e")[2].lstrip("+-0")) <= _MOST_EXPONENT_DIGITS


def _plain(value: Fraction) -> str:
    """A decimal where one is exact, else the fraction in its lowest terms."""
    decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if Fraction(decimal) == value else str(value)
