"""Notes and mem0 listings, as people save them."""

import json
from datetime import UTC, datetime

import pytest

from awm import InvalidInput

CLEAN = 'title,content,tags,date\nCafé,"Opens at 8, daily","a,b",2024-03-25\nCap,20 MB,,2024-02-01\n'
ROWS = [
    {"Title": "Café", "text": "Opens at 8, daily", "tags": ["a", "b"], "createdAt": "March 25, 2024"},
    {"Title": "Cap", "text": "20 MB", "createdAt": 1706745600},
]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN + 'Cut,"off in the mi',
        "My notes\n\nTITLE;Content;Tags;Date\nCafé;Opens at 8, daily;a, b;25/03/2024\n;;;\nCap;20 MB;;01/02/2024",
        json.dumps(ROWS, indent=2),
        f"```json\n// Pasted\n{json.dumps(ROWS)[:-1]},]\n```\n",
        [*ROWS, {"type": "heartbeat"}],
        "".join(json.dumps(row) + "\n\n" for row in ROWS) + '{"text": "cut o',
    ],
)
def test_any_way_of_saving_gives_the_same_notes(source, save, saved):
    first, again = source.transfer.load(save(saved)), source.transfer.load(save(CLEAN))

    assert (first.added, again.added, again.unchanged) == (2, 0, 2)
    assert [(each.concept, each.tags, each.created_at, each.origin) for each in source.search()] == [
        ("Café", ("a", "b"), datetime(2024, 3, 25, tzinfo=UTC), "import"),
        ("Cap", (), datetime(2024, 2, 1, tzinfo=UTC), "import"),
    ]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("content,date\nOne,2024-01-01\nTwo,01/02/2024\n", "line 3: created_at 01/02/2024 is ambiguous"),
        ("content\nOne\n<<<<<<< HEAD\nTwo\n", "line 3: .*conflict markers"),
        ('{"text": "One"}\n<<<<<<< HEAD\n{"text": "Two"}\n', "line 2: .*conflict markers"),
        ("title,content\nOne,with, a comma\n", "line 2: it has more cells"),
        ('content\n"One\nTwo\nThree\n', "line 2: a quote"),
        ('[\n{"text": "One"},\n{"text": "Two", "class": "odd"}\n]', "line 3: memory_class"),
        ([{"id": 1, "text": "One"}, {"id": 1, "text": "Two"}], "line 2: it has the id of another"),
        ("# A document\n", "awm ingest"),
    ],
)
def test_bad_input_names_file_line_and_cause(source, save, saved, cause):
    with pytest.raises(InvalidInput, match=f"notes, .*{cause}"):
        source.transfer.load(save(saved))

    assert source.pools() == []


def test_dangling_links_and_circles_are_repaired_and_reported(target, save):
    rows = [
        {"id": "a", "text": "Older", "date": "2024-01-01", "superseded_by": "b"},
        {"id": "b", "text": "Newer", "date": "2024-02-01", "superseded_by": "a"},
        {"id": "c", "text": "Orphan", "superseded_by": "gone"},
        {"id": "d", "text": "Waits", "task_status": "blocked", "blocked_by": "d"},
    ]

    done, again = (target.transfer.load(save(rows)) for _ in range(2))

    assert {each.content: each.task_status for each in target.search()} == {"Newer": None, "Waits": "open"}
    assert sorted(remark.place for remark in done.remarks) == ["line 2", "line 3", "line 4"]
    assert (again.added, again.updated, target.backups.check().faults) == (0, 0, ())


def test_dedupe_leaves_out_what_is_stored_in_any_letter_case(target, save):
    target.write("Cap", "20 MB")

    done = target.transfer.load(save("title,text\nCAP,20 mb\nPort,80\n"), dedupe=True)

    assert (done.added, done.duplicates) == (1, 1)


def test_a_mem0_listing_keeps_its_users_apart_and_loses_its_secrets(source, save, tmp_path):
    url = "postgres://app:madeup@db.invalid/x"
    listing = [
        {"id": "m1", "memory": f"Uses {url}", "user_id": "ana", "metadata": {"db": url}, "run_id": url, "hash": "0"},
        {"id": "m2", "memory": "Likes tea", "user_id": "bo", "categories": ["food"]},
    ]

    done = source.unscoped().transfer.load(save(json.dumps({"results": listing})))

    assert (done.kind, done.agents, done.remarks) == ("mem0", ("ana", "bo"), ())
    assert source.scoped("bo").search()[0].tags == ("food",)
    assert not any(b"madeup" in file.read_bytes() for file in tmp_path.glob("source.db*"))
