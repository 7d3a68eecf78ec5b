import random

import pytest

from awm.text.mentions import commands, paths, symbols


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`pick_rate()` in tax/rates.py ignores exempt items", ["tax/rates.py"]),
        ("See lib/pay.rs:88:3, (a.py#L4) and tests/a.py::test_b.", ["lib/pay.rs", "a.py", "tests/a.py"]),
        ("Never edit migrations/, `billing/rates` or src/**/*.ts", ["migrations/", "billing/rates", "src/**/*.ts"]),
        ("The Makefile reads .env and /etc/hosts.", ["Makefile", ".env", "/etc/hosts"]),
        (r"**setup.py**, [the guide](docs/a.md), src\win.c", ["setup.py", "docs/a.md", "src/win.c"]),
        ("app/[id]/page.tsx's props", ["app/[id]/page.tsx"]),
        ("https://example.com/a.py, example.com/b.html, git@example.com:a/b.git", []),
        ("e.g. v1.2.3 and/or 3/4, 2026/01/02, TCP/IP, read/write/delete, i.e. Node.js", []),
        ("`os.path`, response.json(), `/api/users`, `origin/main`, `@types/node`", []),
    ],
)
def test_paths(text, expected):
    assert paths(text, []) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`just seed` needs `--local` or it hits the shared DB", ["just seed"]),
        ("Run:\n  $ make test\nor `./deploy.sh` or `CI=1 npm test`", ["./deploy.sh", "CI=1 npm test", "make test"]),
        ("```sh\n# first\nuv sync\n```", ["uv sync"]),
        ("`pick_rate()`, `tax/rates.py`, `x = 1`, `import os`, `f(a, b)`, `ls`, `-n 3`, for $ 5 each", []),
    ],
)
def test_commands(text, expected):
    assert commands(text, []) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`pick_rate()` in tax/tax_rates.py ignores item(s)", ["pick_rate"]),
        ("`Rates::pick` calls round(x), MAX_RATE and toCents", ["Rates.pick", "round", "MAX_RATE", "toCents"]),
        ("tests/a.py::check and `rates.py` in my_app/src", ["check"]),
        ("Nothing here is code, e.g. this.", []),
    ],
)
def test_symbols(text, expected):
    assert symbols(text, []) == expected


def test_tags_come_first_and_nothing_repeats():
    tags = ["file=a b.py:3", "path=vendor", "cmd=make", "symbol=go()", "topic=x.py", "file="]
    assert paths("c.py c.py", tags) == ["a b.py", "vendor", "c.py"]
    assert commands("`make it`", tags) == ["make", "make it"]
    assert symbols("go()", tags) == ["go"]


def test_any_text_gives_short_distinct_mentions():
    rng = random.Random(5)
    pieces = [*"`/.:()[]*$ \n\\#_-", "a", "py", "src", "é", "```sh\n"]
    texts = ["".join(rng.choices(pieces, k=30)) for _ in range(2000)]
    for text in (*texts, *(piece * 20_000 for piece in (*pieces, "a.", "a::", "`a ", "a/"))):
        for find in (paths, commands, symbols):
            found = find(text, [])
            assert len(set(found)) == len(found)
            assert all(0 < len(mention) <= 300 for mention in found)
