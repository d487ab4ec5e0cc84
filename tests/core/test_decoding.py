import pytest

from pytest_skillopt import Edit
from pytest_skillopt.core.decoding import decode
from pytest_skillopt.skills.document import parse_skill
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY

TABLE = "prompt,contains\n{},x\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Ile trwa naprawa roweru w Łodzi? pięć dni", "cp1250"),
        ("Jak dlouho trvá oprava počítače?", "cp1250"),
        ("Сколько длится ремонт?", "cp1251"),
        ("修理には何日かかりますか", "cp932"),
        ("Is the café open? It’s £5 – a naïve guess", "cp1252"),
        ("Größe", "cp1252"),
        ("Plain", "utf-8"),
        ("€5", "utf-8"),
        ("Page one\fPage two", "utf-8"),
        ('<meta charset="windows-1252">', "utf-8"),
        ("\ufeffGröße", "utf-8"),
        ("\x1b[0m\x1a", "utf-8"),
        ("Größe", "utf-16-le"),
        ("Größe", "utf-16-be"),
    ],
)
def test_text_is_read_as_it_was_saved(text, encoding):
    assert decode(TABLE.format(text).encode(encoding)) == (TABLE.format(text), encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_the_mark_and_its_byte_order_are_kept(encoding):
    assert decode("\ufeffé".encode(encoding)) == ("\ufeffé", encoding)


def test_an_image_is_not_text():
    with pytest.raises(ValueError, match="not a text file"):
        decode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")


def test_each_file_that_is_not_unicode_gets_one_warning_with_its_encoding(tmp_path):
    (tmp_path / "references").mkdir()
    (tmp_path / "SKILL.md").write_bytes("Charge £5 at the café.\n".encode("cp1252"))
    (tmp_path / "references" / "ru.md").write_bytes("Ремонт длится пять дней.".encode("cp1251"))
    (tmp_path / "references" / "wide.md").write_bytes("Größe".encode("utf-16"))
    (tmp_path / "items.csv").write_bytes("prompt,contains\nIle trwa naprawa w Łodzi?,pięć dni\n".encode("cp1250"))
    suite = load_suite(tmp_path, REGISTRY)
    warned = [warning.removeprefix(str(tmp_path))[1:] for warning in suite.warnings if "not Unicode" in warning]
    assert sorted((text.partition(":")[0][-5:], text.partition("read as ")[2][:12]) for text in warned) == [
        ("LL.md", "Windows-1252"),
        ("ru.md", "Windows-1251"),
        ("s.csv", "Windows-1250"),
    ]


def test_an_edit_that_the_encoding_cannot_hold_makes_the_file_utf_8_unless_that_changes_the_frontmatter():
    tick = [Edit("append", "", "End with ✓.")]
    plain = parse_skill("---\nname: desk\n---\nWork at the café.\n", "cp1252")
    edited, _ = Guards(plain, [], None).apply(plain, tick)
    assert decode(edited.encode()) == (edited.text, "utf-8")
    assert "✓" in edited.text

    accented = parse_skill("---\nname: café\n---\nWork.\n", "cp1252")
    kept, (report,) = Guards(accented, [], None).apply(accented, tick)
    assert (kept, report.applied) == (accented, False)


def test_utf_8_with_a_stray_byte_is_never_read_in_silence(tmp_path):
    (tmp_path / "SKILL.md").write_text("Be brief.\n")
    (tmp_path / "items.csv").write_bytes(TABLE.format("été").encode() + b"caf\xe9,y\n")
    assert any("items.csv: the file is not Unicode" in text for text in load_suite(tmp_path, REGISTRY).warnings)
