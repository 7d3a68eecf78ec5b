"""What the redactor removes, and what it leaves."""

import random

import pytest

from awm import redact
from awm.text.redaction import leaves_private_open, redact_keeping_lines
from benchmarks.redaction import forms, is_removed

HARMLESS = """PAGE_KEY=title
SORT_KEY=created_at
PASSWORD_MIN_LENGTH=12
TOKEN_URL=https://login.test/token
DB_PASSWORD=${DB_PASSWORD}
DB_PASSWORD_FILE=/run/secrets/db
API_KEY=your-api-key
USE_AUTH=basic
max_tokens=4096
secretName: db-credentials
id-token: write
password: string;
password: z.string().min(8)
password = request.form["password"]
connect(user=user, password=password)
{"password": "Enter your password"}
self.password = password
this.password = given;
password = user_password
token = tokens[i+1]
const STORAGE_KEY = "shop-theme-v2"
S3_KEY=exports/2024/report
LED_PIN = GPIO17
EOS_TOKEN=end
The password is case-sensitive.
The password is somewhere in the wiki.
The password rules follow RFC8265.
const token = await getToken()
--- PASS: TestE2E_Login (1.48s)
The password is required.
The password is stored in 1Password.
The password is in the vault, and the token is valid for 3600 seconds.
Password reset emails expire after 30 minutes.
My password manager is Bitwarden.
We don't need an API key, right?
The secret is consistency.
Changed the password on 2026-03-01.
Commit 3f2a9c1d8e7b6a5f4e3d2c1b0a9f8e7d6c5b4a39 fixes the key handling in auth.py:120.
session_id: 3f2a9c1d-8e7b-4a5f-8e3d-2c1b0a9f8e7d
pin numpy==1.26.4
docker run -u 1000:1000 -p 8080:80 shop
mkdir -p build && ssh -p 2222 me@host
git clone git@git.test:shop/web.git
http://localhost:3000/@me
ssh -i <private key file> host
Wrap it in `<private>` tags.""".splitlines()


def test_every_form_of_secret_is_removed():
    assert [text for seed in range(3) for secret, text in forms(seed=seed) if not is_removed(secret, text)] == []


def test_prose_hashes_and_names_stay():
    assert [redact(text) for text in HARMLESS] == HARMLESS


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("The wifi password is sandpiper, if you need it.", "The wifi password is <SECRET>, if you need it."),
        ("Server=db;Password=puffin;Encrypt=true", "Server=db;Password=<SECRET>;Encrypt=true"),
        ("mssql://sa:a@b#c@db/x?a=1", "mssql://sa:<SECRET>@db/x?a=1"),
        (
            "name,password,role\nann,Blue8ird,admin\nbo,R3dstart,guest",
            "name,password,role\nann,<SECRET>,admin\nbo,<SECRET>,guest",
        ),
        (
            "insert into u (name, password) values ('ann', 'wren');",
            "insert into u (name, password) values ('ann', '<SECRET>');",
        ),
        ("İİ SMTP_PASS=wren İ", "İİ SMTP_PASS=<SECRET> İ"),
        ("a <private >b</private > c", "a  c"),
        ('a <Private reason="x" by=me>b</private> c', "a  c"),
        ("a < private\n>b</ private> c", "a  c"),
        ("a <pri<private>b</private>vate>c</private> d", "a  d"),
        ("a <private do not keep>b</private> c", "a  c"),
        ("-i <private key> <private>b</private> c", "-i <private key>  c"),
        ("mysql -u mysql -pwrenwren", "mysql -u mysql -p<SECRET>"),
        ("a <private/> b", "a <private/> b"),
    ],
)
def test_only_the_secret_goes(text, left):
    assert redact(text) == left


def test_a_span_is_open_until_any_spelling_of_its_end():
    assert leaves_private_open('a <private why="x">b') and not leaves_private_open("a <private>b</private >")


def test_a_token_is_found_anywhere_in_a_long_text():
    token = "SG." + "Zq8Xw3Vt6Ur" * 2 + "." + "Zq8Xw3Vt6Ur" * 3 + "Zq8Xw3Vt6U"
    assert not any("Zq8" in redact(f"{'.' * at} {token} {'.' * 9000}") for at in range(7940, 12020, 101))


def test_a_column_of_passwords_is_removed_to_its_last_row():
    rows = [f"user{n},Blue{n}bird,guest" for n in range(500)]
    assert "bird" not in redact("\n".join(["name,password,role", *rows]))


def test_redacting_again_changes_nothing_and_lines_stay_in_place():
    chance = random.Random(16)
    pieces = [text for _, text in forms()] + HARMLESS + ["<private>", "</private>", "<pri", "vate>", "`", '"', "'"] * 9
    for _ in range(400):
        parts = (piece[chance.choice((0, 0, 3)) :] + chance.choice(" \n,=") for piece in chance.choices(pieces, k=5))
        text = "".join(parts)
        assert redact(once := redact(text)) == once
        assert redact_keeping_lines(text).count("\n") == text.count("\n")
