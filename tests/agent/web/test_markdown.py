from hypothesis import given
from hypothesis import strategies as st

from mwa.web.schemas import Node, rendered

TAGS = {"div", "span", "p", "a", "em", "strong", "s", "code", "pre", "ul", "ol", "li", "blockquote", "hr", "br"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td", *(f"h{level}" for level in range(1, 7))}
PIECES = ["[a](", "![b](", ")", "<", ">", "javascript:x", "JaVa\tscript:x", "data:text/html,x", "//host", "/api/chat"]
PIECES += [
    "https://a.example/",
    "&#106;",
    "<img src=x>",
    "\n",
    "\n\n",
    "*",
    "`",
    "- ",
    "# ",
    "|a|\n|-|\n",
    "[r]: ",
    "[r]",
]


def nodes(markdown):
    found = [Node(tag="div", children=rendered(markdown))]
    for node in found:
        found += [child for child in node.children if isinstance(child, Node)]
    return found


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_only_plain_elements_and_web_links_come_of_any_text(markdown):
    for node in nodes(markdown):
        assert node.tag in TAGS
        assert node.href is None or node.href.lower().startswith(("https://", "mailto:"))


def test_markup_stays_text_and_an_image_becomes_a_link():
    paragraph, *_ = rendered("<b>x</b> ![a cat](https://a.example/c.png) at https://b.example/d. [e](/api/chat)")
    assert paragraph.model_dump()["children"] == [
        "<b>x</b> ",
        {"tag": "a", "href": "https://a.example/c.png", "children": ["Image: a cat"]},
        " at ",
        {"tag": "a", "href": "https://b.example/d", "children": ["https://b.example/d"]},
        ". ",
        {"tag": "span", "children": ["e"]},
    ]


def test_deep_nesting_is_flattened_and_keeps_its_text():
    assert "deep" in nodes("*a **b " * 500 + "deep" + " b** a*" * 500)[0].model_dump_json()
