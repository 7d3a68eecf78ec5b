import re

from hypothesis import given, settings
from hypothesis import strategies as st

from mwa.channels.markup import Styled, from_markdown, pieces, units, verbatim
from mwa.channels.whatsapp import marked_up

PARTS = ["word", "é", "😀", " ", "\n", "\n\n", "_", "*", "**", "`", "```\n", "- ", "1. ", "> ", "# ", "~~", "<b>", "|"]
markdown = st.lists(st.sampled_from(PARTS), max_size=80).map("".join)


def letters_of(text):
    return "".join(each for each in text if each.isalpha() or each == "😀")


def test_markdown_reads_well_on_a_phone():
    styled = from_markdown(
        "# Plan\n\nUse **bold**, `a_b` and [the docs](https://docs.invalid/x).\n\n"
        "1. one\n   - inner\n2. two\n\n```sh\nls *_x\n```\n\n![chart](https://img.invalid/c.png) <b>raw</b>"
    )
    assert marked_up(styled) == (
        "*Plan*\n\nUse *bold*, `a_b` and the docs (https://docs.invalid/x).\n\n"
        "1. one\n   • inner\n2. two\n\n```ls *_x```\n\nchart (https://img.invalid/c.png) <b>raw</b>"
    )


def test_what_the_parser_would_drop_is_kept():
    for text in ("> " * 30 + "deep", "[1]: https://docs.invalid/x", "#"):
        assert from_markdown(text).text == text
    assert from_markdown("Run ```\n``` git status\n--short\n```").text.endswith("git status\n--short")


def test_a_command_cannot_end_its_own_block():
    shown = marked_up(verbatim("`a` ``` rm *_old* ```"))
    assert shown.count("```") == 2 and shown.replace("\u200b", "") == "````a` ``` rm *_old* ``````"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(markdown, st.integers(20, 60))
def test_pieces_fit_and_hold_every_word_in_order(text, limit):
    styled = from_markdown(text)
    for size in (lambda piece: units(piece.text), lambda piece: units(marked_up(piece))):
        cut = list(pieces(styled, limit, size))
        assert all(size(piece) <= limit and piece.text.strip() for piece in cut)
        assert all(0 <= span.start < span.end <= len(piece.text) for piece in cut for span in piece.spans)
        assert "".join(sum(cut, Styled()).text.split()) == "".join(styled.text.split())
    names_a_language = re.search(r"(```|~~~)[^\n`]", text)
    assert names_a_language or letters_of(styled.text) == letters_of(text)
