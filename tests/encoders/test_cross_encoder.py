from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tokenizers import Padding

from awm.encoders.runtime import load_cross_encoder
from awm.errors import ModelError

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUESTION = "How many people live in Berlin?"
# The model card's example, and its scores.
BERLIN = [
    (QUESTION, "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers."),
    (QUESTION, "Berlin is well known for its museums."),
]
BERLIN_SCORES = [8.607, -4.320]


@pytest.fixture(scope="module")
def reranker(shared_cache):
    return load_cross_encoder(RERANKER, shared_cache)


def test_int8_scores_are_near_the_model_cards(reranker):
    scores = reranker.score(BERLIN)
    assert (scores.shape, scores.dtype) == ((2, 1), np.float32)
    assert scores[:, 0] == pytest.approx(BERLIN_SCORES, abs=0.35)


def test_fp32_gives_the_model_cards_scores_even_in_a_padded_batch(shared_cache):
    exact = load_cross_encoder(RERANKER, shared_cache, quantized=False)
    assert exact.score(BERLIN)[:, 0] == pytest.approx(BERLIN_SCORES, abs=0.002)

    batch = exact.network.tokenizer.encode_batch(BERLIN, padding=Padding())
    feed = {
        "input_ids": np.array([row.ids for row in batch], np.int64),
        "token_type_ids": np.array([row.type_ids for row in batch], np.int64),
        "attention_mask": np.array([row.attention_mask for row in batch], np.int64),
    }
    assert exact.network.session.run(None, feed)[0][:, 0] == pytest.approx(BERLIN_SCORES, abs=0.002)


def test_a_score_depends_on_neither_batch_nor_thread(reranker):
    together = reranker.score(BERLIN * 3)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda pair: reranker.score([pair]), BERLIN * 3))
    assert np.array_equal(together, np.concatenate(alone))


def test_no_pairs_give_no_rows(reranker):
    assert reranker.score([]).shape == (0, 1)


def test_a_long_text_is_cut_and_the_question_kept(reranker):
    long = BERLIN[0][1] + " It has many parks." * 100_000
    assert reranker.score([(QUESTION, long)], max_tokens=48)[0, 0] > 5
    assert reranker.score([(QUESTION, long)], max_tokens=100_000)[0, 0] > 0


def test_a_roberta_classifier_names_its_labels(shared_cache):
    model = load_cross_encoder("cross-encoder/nli-MiniLM2-L6-H768", shared_cache)
    premise = "A man is eating pizza."
    logits = model.score([(premise, "A man eats something."), (premise, "Nobody is eating.")])
    assert [model.labels[best] for best in logits.argmax(axis=1)] == ["entailment", "contradiction"]


def test_an_embedder_is_refused(shared_cache):
    with pytest.raises(ModelError, match="not a cross-encoder"):
        load_cross_encoder("sentence-transformers/all-MiniLM-L6-v2", shared_cache)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "How large may an upload be?",
        "kubernetes ingress timeout",
        "sqlalchemy.exc.MissingGreenlet: greenlet_spawn has not been called; can't call await_only() here.",
        "Run `kubectl rollout undo deploy/api` when the canary fails",
        "The café in Zürich is called 東京, and it opens at nine.",
        "A lone \ud800 surrogate is no language.",
    ],
)
def test_reads_english_and_code(reranker, text):
    assert reranker.reads(text)


@pytest.mark.parametrize(
    "text",
    [
        "アップロードの上限は何メガバイトですか",
        "Какой максимальный размер файла в upload_service?",
        "Wie groß darf eine hochgeladene Datei sein?",
        "¿Cuál es el tamaño máximo de un archivo?",
        "Les fichiers envoyés sont limités à vingt mégaoctets.",
        "Het wachtwoord van de database staat in de kluis.",
    ],
)
def test_does_not_read_other_languages(reranker, text):
    assert not reranker.reads(text)
