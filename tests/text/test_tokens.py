import base64
import random
import uuid

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from awm.text.tokens import count_tokens

rng = random.Random(3)

PROSE = [
    "The export job reads each account in turn and writes one file for every month. If it is interrupted, it starts"
    " again from the last account that it finished, so nothing is sent twice.",
    "We agreed on Tuesday that the old dashboard will stay online until the finance team has moved its reports."
    " Nobody should add new charts to it in the meantime.",
    "I finally went hiking last weekend! It rained the whole way up, but the view from the top was worth it.",
    "Glaciers form where more snow falls in winter than melts in summer. Over centuries the lower layers are"
    " compressed into ice, which begins to flow downhill under its own weight.",
]
OTHERS = {
    "python": "def total(rows: list[Row]) -> int:\n    if rows:\n        return sum(r.n for r in rows)\n    return 0",
    "typescript": "const userId = await fetchUser({ retryCount: 3 }).then((res) => res.data?.id ?? null);",
    "json": '{"port": 8080, "hosts": ["a.example.com", "b.example.com"], "tls": true}',
    "paths": r"src/billing/tax_rates.py:88 /var/log/nginx/error.log C:\Users\dana\AppData\Local\cache.db",
    "hex": " ".join(rng.randbytes(20).hex() for _ in range(5)),
    "uuid": " ".join(str(uuid.UUID(bytes=rng.randbytes(16))) for _ in range(5)),
    "base64": base64.b64encode(rng.randbytes(150)).decode(),
    "dates": "2026-03-02T09:14:00Z, 14/07/2025, 3 March 2024 at 17:45",
    "chinese": "上传文件的大小限制是一百兆，超过时请不要重试。",
    "japanese": "アップロードの上限は二十メガバイトです。",
    "korean": "업로드 용량은 이십 메가바이트로 제한됩니다.",
    "russian": "Сервер слушает порт и перезапускается каждую ночь.",
    "emoji": "Shipped 🚀🎉 thanks 👩‍💻 ✅",
}


@pytest.fixture(scope="module")
def gpt2_count():
    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json")).compile()
    return lambda text: len(tokenizer.encode(text).ids)


def test_english_prose_is_a_little_over(gpt2_count):
    assert all(count_tokens(text) >= gpt2_count(text) for text in PROSE)
    assert sum(map(count_tokens, PROSE)) <= 1.25 * sum(map(gpt2_count, PROSE))


@pytest.mark.parametrize("kind", OTHERS)
def test_other_text_is_over_but_not_double(kind, gpt2_count):
    assert gpt2_count(OTHERS[kind]) <= count_tokens(OTHERS[kind]) < 2 * gpt2_count(OTHERS[kind])


texts = st.text() | st.text("thaoAZ09 .\n\ud800éяの")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(texts, texts)
def test_parts_bound_the_whole(first, second):
    assert count_tokens(f"{first}\n{second}") <= count_tokens(first) + count_tokens(second) + 1


@settings(derandomize=True, deadline=None)
@given(texts)
def test_only_the_empty_text_is_free(text):
    assert (count_tokens(text) > 0) == bool(text)
