import random
import struct
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from awm.errors import InvalidInput
from awm.text.decoding import decode

WESTERN = "# Café\n\nThe “naïve” plan costs €5 – or less.\n"
TEXTS = [WESTERN, "plain", "Сервер слушает порт 8080\n", "上传文件的大小限制是一百兆。\n请勿重试。\n", "Ship it 🚀\n"]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_encodings_read_alike(text, mark, encoding):
    assert decode((mark + text).encode(encoding)) == text


@pytest.mark.parametrize("text", [WESTERN, "café", "Größe ———————— Maß", "ação, “é” e coração"])
def test_windows_1252(text):
    assert decode(text.encode("cp1252")) == text


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_line_ends_and_accents_are_normalised(newline):
    assert decode(unicodedata.normalize("NFD", WESTERN).replace("\n", newline).encode()) == WESTERN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("text", [WESTERN, "only ASCII so far "])
def test_a_cut_off_last_character_is_dropped(text, encoding):
    assert decode((text + "🚀").encode(encoding)[:-1]) == text


def test_a_stray_byte_leaves_the_rest_of_utf8_alone():
    assert decode(WESTERN.encode() + b"it\x92s fine\n") == WESTERN + "it’s fine\n"


def test_a_stray_nul_or_padding_is_not_binary():
    assert decode(WESTERN.encode() * 3 + b"\x00" + WESTERN.encode()) == WESTERN * 4
    assert decode(WESTERN.encode() + bytes(512)) == WESTERN


def test_colour_codes_and_no_break_spaces_do_not_hide_a_heading():
    assert decode("\x1b[1;32m#\xa0Title\x1b[0m".encode()) == "# Title"


def test_an_empty_file_is_empty_text():
    assert decode(b"") == decode(b"\xef\xbb\xbf") == decode(b"\xff\xfe") == ""


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"%PDF-1.7\n1 0 obj\n", "PDF"),
        (b"\x89PNG\r\n\x1a\n", "PNG"),
        (bytes(100), "binary"),
        (random.Random(1).randbytes(4000), "binary"),
        (struct.pack("<300H", *range(300)), "binary"),
        ("Сервер слушает порт 8080".encode("cp1251"), "encoding"),
        ("アップロードの上限は二十メガバイトです".encode("shift_jis"), "encoding"),
    ],
    ids=["pdf", "png", "zeros", "random", "integers", "windows-1251", "shift-jis"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(data, cause):
    with pytest.raises(InvalidInput, match=cause):
        decode(data)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"]), st.binary())
def test_any_bytes_give_storable_text_or_a_refusal(mark, data):
    try:
        text = decode(mark + data)
    except InvalidInput as error:
        assert "The file" in str(error)
    else:
        assert not set(text.encode()) & set(b"\x00\r")
