"""Scenario 32: pasted secrets must not be stored."""

import logging

import pytest

from awm import Note, Reference
from tests.support import stored_bytes

# Made up, and put together here so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "Zq8Xw3Vt6Ur1" * 3
KEY_BODY = "MIIEowIBAAKCAQEAu1SU1LfVLPHCozMxH2Mo4lgOEePzNm0tRgeLezV6ffAt0gun"
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}\n-----END RSA PRIVATE KEY-----"
URL = "postgres://app:madeup@db.invalid/x"
COMMIT = "3f2a9c1d8e7b6a5f4e3d2c1b0a9f8e7d6c5b4a39"
PASTE = f'{TOKEN} {KEY} {URL} <private>wombat</private> {COMMIT} os.environ["PAY_KEY"]'


def test_32_no_secret_reaches_the_store_by_any_field(store, memory, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "awm")
    document = tmp_path / "notes" / "setup.md"
    document.parent.mkdir()
    document.write_text(f"# {TOKEN}\n\n{PASTE}\n")

    first = memory.write(PASTE, PASTE, tags=[PASTE], session_id=TOKEN, references=[Reference("extends", concept=PASTE)])
    second = memory.supersede(first.id, PASTE, reason=PASTE)
    memory.retract(second.id, reason=PASTE, correction=PASTE)
    memory.supersede_concept(PASTE, PASTE, match_tags=[PASTE])
    memory.write_many([Note(PASTE, PASTE)])
    memory.ingest(document)
    found = memory.recall(PASTE)
    while_open = stored_bytes(store)
    memory.close()

    everything = (while_open + stored_bytes(store) + (caplog.text + found.text).encode()).lower()
    assert [secret for secret in (TOKEN, KEY_BODY, "madeup", "wombat") if secret.lower().encode() in everything] == []
    assert first.content.endswith(f'postgres://app:<SECRET>@db.invalid/x  {COMMIT} os.environ["PAY_KEY"]')


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("written", "stored"),
    [
        (f"Key: {KEY.rpartition(chr(10))[0]}\nand so on.", "Key: <SECRET>\nand so on."),
        ("Use password=hunter22abc there.", "Use password=<SECRET> there."),
        ("In the form, password: required", "In the form, password: required"),
        ("a <PRIVATE>b <private>c</private> d</private> e", "a  e"),
        ("Run `PGPASSWORD=swordfish psql`.", "Run `PGPASSWORD=<SECRET> psql`."),
        ("mysql -uroot -pS3cretPass99 shop", "mysql -uroot -p<SECRET> shop"),
        (
            'login --password hunter2222, or {"password": "swordfish"}',
            'login --password <SECRET>, or {"password": "<SECRET>"}',
        ),
        ("Set DB_PASSWORD=$SECRET, or the --password option.", "Set DB_PASSWORD=$SECRET, or the --password option."),
        ("Wrap it in `<private>` tags.", "Wrap it in `<private>` tags."),
    ],
)
def test_32_what_goes_and_what_stays(keyword_memory, written, stored):
    assert keyword_memory.write("Note", written).content == stored
