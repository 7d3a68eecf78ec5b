"""Measures how many forms of secret the redactor removes, and how many real texts lose something to it."""

import argparse
import difflib
import gzip
import json
import random
import re
import string
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from awm import redact
from benchmarks import datasets
from benchmarks.places import DATA, Skipped

FORMS = Path(__file__).with_name("secret_forms.jsonl")
ALPHABETS = {
    "hex": "0123456789abcdef",
    "lower": string.ascii_lowercase + string.digits,
    "upper": string.ascii_uppercase + string.digits,
    "mixed": string.ascii_letters + string.digits,
    "b64": string.ascii_letters + string.digits + "+/",
}
_GENERATED = re.compile(rf"\{{(?:({'|'.join(ALPHABETS)}):(\d+)|uuid)\}}")
# A secret counts as removed when no piece of this length is left.
PIECE = 6


def forms(path: Path = FORMS, seed: int = 0) -> list[tuple[str, str]]:
    """Each line's secret and text. `{hex:32}` and its like are generated here, so that no scanner sees a leak."""
    chance = random.Random(seed)

    def generated(mark: re.Match[str]) -> str:
        if not mark[1]:
            return str(uuid.UUID(int=chance.getrandbits(128)))
        return "".join(chance.choices(ALPHABETS[mark[1]], k=int(mark[2])))

    found = []
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        secret = _GENERATED.sub(generated, row["secret"])
        found.append((secret, _GENERATED.sub(generated, row["text"]).replace("{secret}", secret)))
    return found


def is_removed(secret: str, text: str) -> bool:
    left, around = redact(text), text.replace(secret, " ")
    pieces = {secret[start : start + PIECE] for start in range(max(1, len(secret) - PIECE + 1))}
    return not any(left.count(piece) > around.count(piece) for piece in pieces)


def real_texts() -> dict[str, list[str]]:
    turns = [
        json.loads(line)
        for path in sorted(DATA.glob("replay/*/turns.jsonl.gz"))
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    texts = {
        "tracker": [f"{row['concept']}\n{row['content']}" for row in datasets.rows("tracker", "memories")],
        "prompts": [turn["prompt"] for turn in turns],
        "replies": [reply["text"] for turn in turns for reply in turn["replies"]],
        "answers": [turn["answer"] for turn in turns],
        "commands": [command["run"] for turn in turns for command in turn["commands"]],
    }
    return {name: list(filter(None, each)) for name, each in texts.items()}


def losses(text: str) -> Iterator[str]:
    """Each piece that is removed, in brackets between its neighbours."""
    before, after = (re.split(r"(\s+)", each) for each in (text, redact(text)))
    for change, start, end, _, _ in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if change != "equal":
            lead, lost = "".join(before[:start])[-50:], "".join(before[start:end])[:100]
            yield repr(f"{lead}⟦{lost}⟧{''.join(before[end:])[:20]}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.redaction", description=__doc__)
    parser.add_argument("--forms", type=Path, default=FORMS, help="JSON lines, each with a secret and a text")
    parser.add_argument("--show", action="store_true", help="print what is missed, and what real texts lose")
    args = parser.parse_args()

    tried = forms(args.forms)
    missed = [text for secret, text in tried if not is_removed(secret, text)]
    print(f"Removed {len(tried) - len(missed)} of {len(tried)} forms ({1 - len(missed) / len(tried):.3f}).")
    for text in missed if args.show else ():
        print(f"  {redact(text)!r}")
    try:
        sets = real_texts()
    except Skipped as reason:
        print(reason)
        return
    print("Real texts that lose something. Some held a secret, so the rate of false hits is at most this.")
    for name, texts in sets.items():
        started = time.process_time()
        changed = [text for text in texts if redact(text) != text]
        each = (time.process_time() - started) / len(texts) * 1e6
        print(f"{name}: {len(changed)} of {len(texts)} ({len(changed) / len(texts):.4f}), {each:.0f} µs a text")
        for loss in dict.fromkeys(loss for text in changed for loss in losses(text)) if args.show else ():
            print(f"  {loss}")


if __name__ == "__main__":
    main()
