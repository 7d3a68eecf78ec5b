"""The bytes of a text file as clean text, however it was saved."""

import codecs
import re
import unicodedata

from awm.errors import InvalidInput

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_WIDE_MARKS = {
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
_SIGNATURES = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a zip archive or an Office document",
    b"\x1f\x8b": "a gzip archive",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"SQLite format 3\x00": "an SQLite database",
}

# Tabs, line and page breaks, and the escapes of a terminal log all belong in text.
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1b"))
_MAX_CONTROL_SHARE = 0.01
_SAMPLE_BYTES = 1 << 16
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")

# From the stand-ins that "surrogateescape" leaves for bad bytes. Five bytes mean nothing in Windows-1252.
_AS_WINDOWS_1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_HIGH_RUN = re.compile(rb"[\x80-\xff]{4,}")
# As Windows-1252 these are Â, Ã, â and ð, which hardly ever end a text.
_COMMON_UTF8_LEADS = b"\xc2\xc3\xe2\xf0"


def decode(data: bytes) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252 as NFC text with LF line ends. Refuse anything else."""
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise InvalidInput(f"The file is binary ({kind}), not text. Convert it to Markdown or plain text.")
    encoding = _wide_encoding(data)
    text = _decode_wide(data, encoding) if encoding else _decode_narrow(data.removeprefix(codecs.BOM_UTF8))
    # Files that were joined have marks in the middle too.
    text = text.replace("\ufeff", "").replace("\x00", "").removesuffix("\x1a")
    # Pasted text brings both along, and either hides a Markdown heading from the parser.
    text = _COLOUR_CODE.sub("", text).replace("\xa0", " ")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def _wide_encoding(data: bytes) -> str | None:
    """Which form of UTF-16 or UTF-32 this is, or None for text with one byte to an ASCII character."""
    # A crash can leave zeros at the end of a file, and DOS left a Ctrl-Z.
    unpadded = data.rstrip(b"\x00") if data.endswith(bytes(8)) else data.removesuffix(b"\x1a")
    sample = (unpadded or data)[:_SAMPLE_BYTES]
    for encoding, mark in _WIDE_MARKS.items():
        if data.startswith(mark) and not _has_many_controls(_decode_wide(sample, encoding).encode()):
            return encoding
    if not _has_many_controls(sample):
        return None
    readings = {encoding: _decode_wide(sample, encoding) for encoding in _WIDE_MARKS}
    plausible = [encoding for encoding, text in readings.items() if _reads_as_text(text)]
    if not plausible:
        raise InvalidInput("The file is binary (it is full of control bytes), not text. Save it as UTF-8 text.")
    return max(plausible, key=lambda encoding: (_count_spaces(readings[encoding]), _count_ascii(readings[encoding])))


def _has_many_controls(data: bytes) -> bool:
    return len(data) - len(data.translate(None, _CONTROL_BYTES)) > _MAX_CONTROL_SHARE * len(data)


def _reads_as_text(text: str) -> bool:
    # Almost any two bytes are some Han character, so being printable is not enough.
    junk = sum(char == "\ufffd" or not (char.isprintable() or char.isspace()) for char in text)
    familiar = _count_spaces(text) > 0 or 2 * _count_ascii(text) > len(text)
    return familiar and junk <= _MAX_CONTROL_SHARE * len(text)


def _count_spaces(text: str) -> int:
    return text.count(" ") + text.count("\n") + text.count("\r")


def _count_ascii(text: str) -> int:
    return len(text.encode("ascii", "ignore"))


def _decode_wide(data: bytes, encoding: str) -> str:
    # An incremental decoder holds back a last character that was cut off.
    return codecs.getincrementaldecoder(encoding)("replace").decode(data)


def _decode_narrow(data: bytes) -> str:
    text, consumed = codecs.utf_8_decode(data, "surrogateescape", False)
    cut_off = data[consumed:]
    bad = len(_BAD_BYTE.findall(text))
    good = len(text) - _count_ascii(text) - bad
    # Windows-1252 forms valid UTF-8 only by rare accident, so a little of it outweighs several bad bytes.
    if bad <= 4 * good and (good or not cut_off or cut_off[0] in _COMMON_UTF8_LEADS):
        return text.translate(_AS_WINDOWS_1252) if bad else text
    if _is_another_script(data):
        raise InvalidInput("The file's encoding is not UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8.")
    return data.decode("cp1252", "replace")


def _is_another_script(data: bytes) -> bool:
    """Western text has an accent here and there. Windows-1251, Shift JIS and their like have whole words of them."""
    in_words = sum(len(run) for run in _HIGH_RUN.findall(data) if len(set(run)) > 2)
    return in_words >= 8 and 3 * in_words > len(data) - len(data.decode("ascii", "ignore"))
