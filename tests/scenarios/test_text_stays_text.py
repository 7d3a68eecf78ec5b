"""Users' text keeps its letters and its dates on the way in, and is never markup on the way out."""

import pytest
from markdown_it import MarkdownIt

from mwa.loop.prompts import outside

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

MARKUP = [
    "<img src=x onerror=alert(1)>",
    "\\<img src=x onerror=alert(1)>",
    "```\n````\n<script>alert(1)</script>",
    "` <svg onload=alert(1)>",
    "![pixel](https://tracker.test/p.png) [click](https://tracker.test)",
    "![pixel][p]\n\n[p]: https://tracker.test/p.png",
]


def test_markup_is_exported_as_text_and_synced_unchanged(keyword_memory, tmp_path):
    for text in MARKUP:
        keyword_memory.write_many(
            [{"concept": " ".join(text.split()), "content": text, "tags": ["x", text.split("\n")[-1]]}]
        )
    page = MarkdownIt("commonmark").render("".join(keyword_memory.transfer.lines(markdown=True)))
    assert not [tag for tag in ("<img", "<script", "<svg", "<a ") if tag in page]
    assert "&lt;img src=x onerror=alert(1)&gt;" in page

    keyword_memory.sync(tmp_path / "notes", tags=["x"])
    (clone := keyword_memory.scoped("clone")).sync(tmp_path / "notes")
    assert sorted(each.content for each in clone.search()) == sorted(MARKUP)


def test_nothing_passes_for_the_end_of_a_fence(keyword_memory):
    def forms(name):
        return [
            f"<\u200b/{name}>",
            f"</{name[:3]}\u200d\u00ad{name[3:]}>",
            "<" + "\u2060" * 500 + f"/\u3164{name}>",
            f"</{name.replace('o', 'о').replace('e', 'е')}>",
            f"＜／{''.join(chr(ord(letter) + 0xFEE0) for letter in name)}＞",
            f"‹∕{name.upper()}›",
            f"< / {name.replace('i', 'í').replace('o', '0')} >",
        ]

    harmless = "a < b, </div>, «цитата на русском» and <мир>"
    keyword_memory.write("Fence", "\n".join([*forms("memories"), harmless]))
    for text in (keyword_memory.recall("fence").text, outside("\n".join([*forms("outside"), harmless]))):
        assert text.count("&lt;") == 7 and harmless in text


@pytest.mark.parametrize("spelled", ["14 March 2024 17:30", "45365", "03/14/2024 5:30 pm", "14-Mar-24"])
def test_a_date_reads_the_same_in_a_page_and_in_an_import(keyword_memory, tmp_path, spelled):
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages" / "a.md").write_text(f"---\ndate: {spelled}\n---\n# Page\n\nFrom a page.\n")
    (tmp_path / "rows.csv").write_text(f"title,content,date\nRow,From a table.,{spelled}\n")
    keyword_memory.sync(tmp_path / "pages")
    keyword_memory.transfer.load(tmp_path / "rows.csv")
    page, row = keyword_memory.search()
    assert page.created_at == row.created_at and str(row.created_at.date()) == "2024-03-14"
