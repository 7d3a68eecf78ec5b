import pytest

from awm import InvalidInput, Note


@pytest.fixture
def search(keyword_memory):
    *_, wrong = keyword_memory.write_many(
        [
            Note("a", "ÉCOLE is 100% done", tags=["Team=Web", "x_y"], sequence=2),
            Note("b", "100 things done", tags=["team=api", "xzy"]),
            Note("c", "nothing", tags=["team=api", "late"], sequence=1),
            Note("d", "wrong", tags=["team=api"]),
        ]
    )
    keyword_memory.retract(wrong.id)
    return lambda *text, **options: "".join(engram.concept for engram in keyword_memory.search(*text, **options))


def test_tag_sets(search):
    assert search(tags=["team=API"]) == "cb"
    assert search(tags=["team=api", "late"]) == "c"
    assert search(any_tags=["team=web", "late"]) == "ca"
    assert search(tags=["team=api"], no_tags=["late"]) == "b"


def test_text_and_tags_have_no_wildcards(search):
    assert search("100%") == search("école") == search(tags=["x_y"]) == "a"
    assert search("'; drop table memories; --") == ""


def test_status_order_and_pages(search):
    assert search(statuses=["retracted"]) == "d"
    assert search(sort_by="sequence", order="asc") == "cab"
    assert search(sort_by="sequence") == "acb"
    assert search(order="asc", limit=1, offset=1) == "b"
    with pytest.raises(InvalidInput, match="sort_by must be one of"):
        search(sort_by="id; --")
