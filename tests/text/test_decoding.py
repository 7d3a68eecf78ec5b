import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from awm import InvalidInput, decode

WESTERN = "# Café\n\nThe “naïve” plan costs €5 – or less.\n"
POLISH = "# Hasła\n\nZażółć gęślą jaźń.\n"


@pytest.mark.parametrize("encoding", [None, "cp1250"])
def test_utf8_and_what_is_marked_as_utf16_need_no_name(encoding):
    saved = [POLISH.encode(), *(f"\ufeff{POLISH}".encode(each) for each in ("utf-8", "utf-16-le", "utf-16-be"))]
    assert {decode(each, encoding) for each in saved} == {POLISH}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (POLISH, "cp1250"),
        (WESTERN, "cp1252"),
        ("Порт 80", "cp1251"),
        ("東京", "shift_jis"),
        (POLISH, "utf-16-le"),
        (POLISH, "utf-32"),
    ],
)
def test_any_other_encoding_is_read_by_its_name_and_never_guessed(text, encoding):
    with pytest.raises(InvalidInput, match="--encoding"):
        decode(text.encode(encoding))
    assert decode(text.encode(encoding), encoding) == text


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (WESTERN.encode() + b"it\x92s fine\n", None, "Line 4 is not UTF-8"),
        (b"one\n\x81", "cp1252", "Line 2 is not CP1252"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", None, "binary"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "cp1252", "binary"),
        (b"text", "klingon", "names none"),
        (b"text", "base64", "names none"),
    ],
)
def test_a_refusal_names_the_cause(data, encoding, cause):
    with pytest.raises(InvalidInput, match=cause):
        decode(data, encoding)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_line_ends_accents_and_leftovers_are_normalised(newline):
    text = unicodedata.normalize("NFD", WESTERN).replace("\n", newline).replace("# ", "\x1b[1m#\xa0")
    assert decode(text.encode() + b"\x1a\0\0") == WESTERN


@settings(max_examples=200, derandomize=True)
@given(st.binary(max_size=40), st.sampled_from([None, "cp1250", "utf-16-be"]))
def test_any_bytes_give_clean_text_or_a_refusal(data, encoding):
    try:
        text = decode(data, encoding)
    except InvalidInput:
        return
    assert not {"\0", "\r", "\ufeff"} & set(text) and text.encode().decode() == text
