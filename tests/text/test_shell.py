import random

import pytest

from awm.text.shell import command_keys, named_key, runs, touches


@pytest.mark.parametrize(
    ("named", "line"),
    [
        ("just seed", "cd api && just seed --fast"),
        ("just seed", "A=1 sudo -u app timeout 5 /usr/bin/just seed 2>&1 | tail"),
        ("just seed", "bash -lc \"ls; just 'seed'\""),
        ("just seed", 'echo "$(just seed)"'),
        ("just seed", "if true; then just \\\n seed; fi"),
        ("just seed", "cat <<EOF\nit's text\nEOF\njust seed 'unclosed"),
        ("cd api && just seed", "just seed"),
        ("git push --force", "git -C api push origin main --force"),
        ("git push --force <remote>", "git push -f origin"),
        ("rm -rf build/", "rm -f -r dist ./build"),
        ("pytest -x", "uv run python3 -m pytest -xq"),
        ("./scripts/deploy.sh", "bash scripts/deploy.sh prod"),
        ("deploy --env=prod", "deploy --env prod"),
        ("deploy --env prod", "deploy --env=prod"),
    ],
)
def test_a_line_that_runs_the_command(named, line):
    assert runs(named, line)
    assert named_key(named) in command_keys(line)


@pytest.mark.parametrize(
    ("named", "line"),
    [
        ("just seed", "just seed-docs"),
        ("just seed", "echo just seed"),
        ("just seed", "ls # ; just seed"),
        ("just seed", "git commit -m 'a; just seed $(just seed)'"),
        ("just seed", "cat > notes <<'EOF'\njust seed\nEOF"),
        ("git push", "git stash push"),
        ("git push --force", "git push --force-with-lease"),
        ("git push --force", "git push && npm i --force"),
        ("deploy --env=prod", "deploy --env=test"),
        ("", "ls"),
    ],
)
def test_a_line_that_does_not(named, line):
    assert not runs(named, line)


def test_the_key_finds_every_line_that_runs_a_command():
    rng = random.Random(30)
    pieces = ["git", "rm", "a", "b", "-f", "--k=a", "--k", "sudo", "sh -c", "uv run", "A=1", "$(", *"'\"\\;|<>\n`)"]
    matched = 0
    for _ in range(4000):
        named = " ".join(rng.choices(pieces, k=rng.randint(1, 3)))
        line = " ".join([*rng.choices(pieces, k=2), named, *rng.choices(pieces, k=3)])
        if runs(named, line):
            matched += 1
            assert named_key(named) in command_keys(line)
    assert matched > 200


@pytest.mark.parametrize("piece", ["sudo ", "eval ", "uv run ", '"$(', "'", "\\", "<<a\n", "1"])
def test_a_huge_line_is_still_read(piece):
    assert runs("just seed", "just seed; " + piece * 5000)


@pytest.mark.parametrize(
    ("named", "touched", "expected"),
    [
        ("tax/rates.py", "/repo/tax/rates.py", True),
        ("tax/rates.py", "syntax/rates.py", False),
        ("./migrations/", "db\\migrations\\1.sql", True),
        ("migrations", "migrations_old/1.sql", False),
        ("migrations", "migrations/../a.sql", False),
        ("src/**/*.ts", "src/a.ts", True),
        ("src/*.ts", "src/a/b.ts", False),
        ("app/[id].tsx", "app/[id].tsx", True),
        ("/etc/hosts", "/etc/hosts", True),
        ("/etc/hosts", "/repo/etc/hosts", False),
        ("", "a", False),
    ],
)
def test_touches(named, touched, expected):
    assert touches(named, touched) is expected
