"""Secrets that are known by what stands before them, as in `DB_PASS=…`, `--password …` or `curl -u name:…`.

Every pattern is bounded or never goes back, so that the time grows with the text and no faster.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto

Span = tuple[int, int]
_LONGEST_VALUE = 500


class _Label(Enum):
    #: Its value may be a plain word, or several.
    PASSWORD = auto()
    KEY = auto()
    #: A word with other meanings, such as `token`: its value must look the part.
    PERHAPS = auto()


class _Tie(Enum):
    """How a value is tied to its label, from the surest way to the loosest."""

    #: `name=value`, `--name value` or `<name>value</name>`.
    SET = auto()
    #: `name: value`, which prose has too.
    LISTED = auto()
    #: "The name is value."
    SAID = auto()
    #: It only comes next.
    NEAR = auto()


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_PASSWORD = _any_of("pass_?(?:word|wd|wort|phrase|code) pwd pswd psw kennwort contrase[nñ]a senha mot_de_passe")
_KEY = _any_of(
    "secret_?(?:key)? (?:api|access|auth|refresh|session|bot|bearer)_?token"
    " (?:api|access|auth|account|app|client|db|database|encryption|license|master|priv|private|service|signing)_?key"
)
#: Matched against a name in lower case, with `_` between its words.
_NAMES = (
    (re.compile(rf"(?:{_PASSWORD}|_pass|_pw|(?:db|ssh|store|key|user|admin|root)pass|^pw)_?\d*$"), _Label.PASSWORD),
    (re.compile(rf"(?!secret$){_KEY}_?\d*$|._secret$"), _Label.KEY),
    (
        re.compile(rf"(?:{_PASSWORD}|{_KEY}|token|credentials?|(?:^|_)(?:pass|auth|pin|pat|psk))(?:_|\d*$)"),
        _Label.PERHAPS,
    ),
)
_VARIABLE = re.compile(r"[A-Z\d_]*(?:SECRET|TOKEN|_KEY|^PASS|_AUTH)\d*|[A-Z\d_]*(?:PASSWORD|SECRET|API_KEY)_[A-Z\d_]+")
#: Names that only speak of a secret.
_ABOUT = re.compile(
    r"_(?:files?|path|dir|ur[il]|endpoint|name|ids?|count|len|length|size|type|kind|limit|budget|usage|rate|ttl|env|at"
    r"|field|label|policy|stdin|prompt|header|expiry|timeout|required|enabled|method|mode|provider|user|host|port)$"
    r"|(?:^|_)(?:primary|foreign|sort|cache|partition|public)_key$|(?:first|second|must|should|one|single)_pass$"
)
#: Words that follow a label in prose and in code, and are nobody's secret.
_ORDINARY = re.compile(
    "(?i)"
    + _any_of(
        """a an the my your our their his her its it this that these those them you we i me they he she one any all no
        not none null nil undefined true false yes on off ok and or but if then so as at by for from in into of to with
        without via is are was were be been has have had can cannot could must should will would may might do does did
        don't doesn't isn't can't won't it's what which who how why when where here there now still also only just too
        very never always again same different see use ask enter type click choose pick set reset change check keep
        please thanks required optional missing empty blank unset unknown hidden invalid valid incorrect wrong right
        expired weak strong long short secure insecure safe fine good bad new old sent case-sensitive forgotten lost
        mandatory minimum maximum min max below above flag option argument parameter field value instead str string
        text int integer number bool boolean bytes object varchar secretstr password passwords token secret key n/a
        tbd todo redacted await lambda function"""
    )
)
#: What follows a verb, as in "Password: write it down".
_OBJECT = re.compile(r"(?i) (?:an?|the|your|their|it|them|this|that|one|be|is|are|not|at least)\b")
_DESCRIBES = re.compile(r"(?:ed|ing|ly|[ai]ble|ive|ous|ful|less|ant|ent|al|ary)$")

_NAME = re.compile(
    r"(?:\\[nrt])?(?P<name>(?i:(?:api|access|secret|private|auth|license) (?=key|token)|mot de )?[\w.-]++)"
)
_HINT = re.compile(r"(?i)pass|pw|psw|psk|secret|token|key|auth|cred|pin|pat|kennwort|contrase|senha")
_SIGN = re.compile(
    r"""(?:\\{0,3}["'`])?(?:\]|\*{1,2})?(?::[ ]?(?:str|string)(?=[ ]?=))?
    (?: (?P<set>=(?![=>\s])|>(?=[^<\n]{1,200}</))
      | [ \t]{0,40}(?:=>|[:?]=|[=!]={1,2}|=|[:：](?!:))(?:(?:\*\*|__|\*)(?=\s))?[ \t]{0,40}
      | (?P<said>(?:[ ](?:for|of|to)(?:[ ][\w.@-]{1,40}){1,3}?)?[ ](?:is|was)[ ](?:now[ ])?)
      | (?:[ ]is|[ ]for(?:[ ][\w.@-]{1,40}){1,3}):[ ]
      | ["']?,?\s{1,40}["']?value["']?[:=][ ]?
      | (?P<near>[ ]{0,40}\|[ ]{1,40}|\((?=\\?["'])|[ ]to[ ]|[ \t]{1,40})
    )""",
    re.VERBOSE,
)
_NEXT_LINE = re.compile(r"\r?\n[ \t]{0,40}(?=\S{1,200}(?<!:)[ \t]*+\r?$)", re.MULTILINE)
_QUOTED = re.compile(
    r"""(?:[bru@](?=["']))?(\\{0,3}["'`]|\*\*)(?![\s,;)])((?:\\.|[^\n\\]){1,500}?)\1|[“‘]([^\n”’]{1,500})[”’]"""
)
_BARE = re.compile(r"""(?:[^\s"'`\\;&,<]|[&,;](?![\w ]{1,30}=|[\s"'&]|$)|<(?!/)|\\(?![nrt"'\\]))++""")
_WORDS = re.compile(r"[^\W\d_]++(?: [^\W\d_]++){0,11}")
_CLAUSE_END = re.compile(r"""[.!]?[ \t]*+(?:[\r\n,;)|"'`#]|\\[rn"]|$)|[.!] """)
_PLACEHOLDER = re.compile(
    r"\$[{(].*|\$[A-Z_]+|\$[a-z_]+|%\w+%|%s|[<{].*[>}]|(?:\{\{|<[a-z]).*|\[redacted\]?|[\W_]+|[xX]+|(?i:your[_ -].*)"
    r"|(?:~|\.{1,2}|[A-Z]:)[/\\].*|/(?:[\w.-]+/.*|[a-z]+)|https?://.*"
)
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[](?:.*[)\]])?|[A-Za-z_]+(?:\??\.[A-Za-z_]+)+!?")
#: As in `connect(password=db_password)`.
_SECRET_VARIABLE = re.compile(r"[A-Za-z_]*_(?i:pass\w*|pwd?|token|key|secret)|[a-z]+(?:Password|Token|Key)")
_PLAIN = re.compile(r"[^\W\d]+(?:[-'’/][^\W\d]+)*:?")

_ARGUMENT = r"""(?:\\?"([^"\n]{1,200}?)\\?"|'([^'\n]{1,200})'|([^\s"'`\\]++))"""
_SAME_COMMAND = r"\b(?:[^\n|;&]|(?<=\\)\n){0,300}?\s"
#: Places that hold a secret whatever it looks like.
_PLACES = tuple(
    map(
        re.compile,
        (
            r"""://[^\s/:@"'`]{0,200}:(?!\d{1,5}[/?#])([^\s"'`]{1,200}?)@(?=[\w.\[\]:-]++(?![^\s/"'`,]{0,200}@))""",
            r"://([\w-]{16,200})@",
            rf"""(?:curl|https?|xh){_SAME_COMMAND}(?:-[a-zA-Z]{{0,5}}[uUa][ ]?|--(?:proxy-)?(?:user|auth)[ =])"""
            r"""(?:\\?["'][^\s:"']{0,100}:([^"'\\\n]{1,200})|[^\s:"']{0,100}:(?!//)([^\s"'`\\]++))""",
            rf"(?:mysql|mariadb)[a-z]{{0,6}}{_SAME_COMMAND}-p{_ARGUMENT}",
            rf"sshpass -p ?{_ARGUMENT}",
            rf"(?:(?:docker|podman|az|oc|cf|registry) login|mongo(?:sh|dump|restore)?){_SAME_COMMAND}-p {_ARGUMENT}",
            rf"redis-cli{_SAME_COMMAND}-a {_ARGUMENT}",
            rf"(?:sqlcmd|(?:un)?zip){_SAME_COMMAND}-P {_ARGUMENT}",
            rf"(?:requirepass |-pass(?:in|out)? pass:|machine \S{{1,200}}\s+login \S{{1,200}}\s+password ){_ARGUMENT}",
            r"(?i)identified (?:with \w{1,40} )?by \\?['\"]([^'\"\\\n]{1,200})",
            r"""(?:auth ?= ?|BasicAuth)\(\\?["'][^"'\n]{0,100}["'], ?\\?["']([^"'\\\n]{1,200})""",
            r"(?i)authorization\W{1,6}(?:basic|token|bearer|apikey|bot) +([\w.~+/=-]{6,})",
            r"(?i)bearer +(?![a-z-]*(?:ation|tokens?|based)\b)([\w.~+/=-]{12,})",
            r"""(?i)cookie\\?["']?: \\?["']?([\w.-]{1,100}=[^\n"'\\]{8,})""",
            r"[?&](?:key|sig|signature|X-Amz-Signature)=([\w%.~+/=-]{12,})",
        ),
    )
)


def labelled(text: str) -> Iterator[Span]:
    for pattern in _PLACES:
        for match in pattern.finditer(text):
            group = match.lastindex or 0
            if not _PLACEHOLDER.fullmatch(match[group][:200]):
                yield match.span(group)
    done = 0
    for name in _NAME.finditer(text):
        if name.start() >= done and (span := _after(name, text)):
            done = span[1]
            yield span


def _label(name: str) -> _Label | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[. -]", "_", name).lower().strip("_")
    if _ABOUT.search(words):
        return None
    label = next((label for pattern, label in _NAMES if pattern.search(words)), None)
    if label is not _Label.PASSWORD and (_VARIABLE.fullmatch(name) or name in ("--token", "--secret", "--pass")):
        return _Label.KEY
    return label


def _after(match: re.Match[str], text: str) -> Span | None:
    name = match["name"][-100:]
    label = _label(name) if _HINT.search(name) and not name.endswith(".") else None
    sign = label and _SIGN.match(text, match.end())
    if not (label and sign):
        return None
    is_argument = name.startswith("-") or text.endswith(("ENV ", "setx ", "setenv "), 0, match.start())
    tie = _Tie.SET if is_argument else _Tie[(sign.lastgroup or "listed").upper()]
    start = sign.end()
    if below := _NEXT_LINE.match(text, start):
        start, tie = below.end(), _Tie.NEAR
    if quoted := _QUOTED.match(text, start):
        span = quoted.span(quoted.lastindex or 0)
        if tie is _Tie.NEAR and (name.isupper() or sign["near"] in ("(", " to ")):
            tie = _Tie.LISTED
        return span if _is_quoted_secret(text[slice(*span)], label, tie) else None
    # A quotation may have been cut off.
    return _unquoted(text, start + text.startswith(('"', "'"), start), name, label, tie)


def _is_quoted_secret(value: str, label: _Label, tie: _Tie) -> bool:
    if _says_nothing(value) or _ORDINARY.fullmatch(value.split()[-1].strip(".!?:")):
        return False
    if tie is _Tie.NEAR or label is _Label.PERHAPS:
        return _looks_secret(value) or (tie in (_Tie.SET, _Tie.LISTED) and len(value) >= 6 and " " not in value)
    return True


def _unquoted(text: str, start: int, name: str, label: _Label, tie: _Tie) -> Span | None:
    bare = _BARE.match(text, start, start + _LONGEST_VALUE)
    if not bare or _PLACEHOLDER.fullmatch(bare[0]):
        return None
    value = bare[0].rstrip(".,:)]}")
    is_code = _CODE.fullmatch(value) or _CODE.fullmatch(bare[0].rstrip(".,:")) or _SECRET_VARIABLE.fullmatch(value)
    if _says_nothing(value) or (is_code and not (tie is _Tie.SET and name.isupper())):
        return None
    span = (start, start + len(value))
    if tie is _Tie.NEAR or label is _Label.PERHAPS:
        is_set = tie is _Tie.SET and name.lower().endswith(("pass", "token", "secret")) and len(value) >= 6
        is_pin = name.lower() == "pin" and value.isdigit() and len(value) >= 4
        return span if _looks_secret(value) or is_set or is_pin else None
    if tie is _Tie.SET or (len(value) > 3 and not _PLAIN.fullmatch(value)):
        return span
    return _plain_words(text, span, label, tie) if _PLAIN.fullmatch(value) else None


def _plain_words(text: str, first: Span, label: _Label, tie: _Tie) -> Span | None:
    """A password of plain words stops at an ordinary one. Prose is mostly made of those."""
    start, end = first
    if tie is _Tie.SAID:
        is_secret = label is _Label.PASSWORD and _CLAUSE_END.match(text, end)
        return first if is_secret and not _DESCRIBES.search(text[start:end]) else None
    if label is not _Label.PASSWORD:
        return first if _CLAUSE_END.match(text, end) else None
    words = _WORDS.match(text, start)
    more = words[0].split(" ")[1:] if words else []
    if words and more and _CLAUSE_END.match(text, words.end()) and not any(map(_ORDINARY.fullmatch, more)):
        return words.span()
    return None if _OBJECT.match(text, end) else first


def _says_nothing(value: str) -> bool:
    return not value.strip() or bool(_PLACEHOLDER.fullmatch(value[:200]) or _ORDINARY.fullmatch(value))


def _looks_secret(value: str) -> bool:
    """Letters with digits or marks among them, or letters that no word would have."""
    if len(value) < 6 or " " in value or not re.search(r"[^\W\d_]", value) or re.match(r"\d+-[a-z]+$|v?\d+\.\d", value):
        return False
    return bool(re.search(r"[\d@#%^&+]|!.", value) or (len(value) >= 16 and value.isalpha() and not value.istitle()))
