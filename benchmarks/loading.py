"""A batch load over HTTP: how soon it is searchable, how fast its vectors follow, and recall's time meanwhile."""

import time
from collections.abc import Sequence
from itertools import cycle

from benchmarks import timing
from benchmarks.datasets import Dataset, Question, Record
from benchmarks.embeddings import passages_of, real_embedder
from benchmarks.report import Report, Table
from benchmarks.scoring import Answer, latency
from benchmarks.server import PATIENCE_SECONDS, POLL_SECONDS, Server, serving

MEMORIES = 1000
# A busy agent's pace. Recalls back to back would measure only how two jobs share the cores.
RECALL_EVERY_SECONDS = 1.0
LEAST_SHARE = 0.8


def measure(report: Report, dataset: Dataset, count: int) -> None:
    records = dataset.memories[:: max(len(dataset.memories) // count, 1)][:count]
    bare_rate = len(records) / _encoding_seconds(records)
    with serving() as server:
        start = time.perf_counter()
        last_id = _write(server, records)
        writing_seconds = time.perf_counter() - start
        at_once = _found_before_its_vector(server, records[-1], last_id)
        meanwhile = _recall_until_embedded(server, dataset.questions)
        rate = len(records) / (time.perf_counter() - start)
        afterwards = [timing.answer(server.ask, each.question) for each in meanwhile]
    figures = {
        "Memories in the batch": len(records),
        "Written, a second": len(records) / writing_seconds,
        "Embedded by the bare encoder, a second": bare_rate,
        "Written and embedded by the server, a second": rate,
        "Recalls meanwhile": len(meanwhile),
    }
    for when, answers in (("meanwhile", meanwhile), ("afterwards", afterwards)):
        if times := [each.ms for each in answers if each.ms is not None]:
            figures |= {f"Recall {when}, {name}": ms for name, ms in latency(times).items()}
    report.add(Table("Batch load over HTTP", [{"what": what, "measured": value} for what, value in figures.items()]))
    report.target("Batch load: its last memory is found before it has a vector", int(at_once), "at least", 1)
    report.target("Batch load: the server's rate / the bare encoder's", rate / bare_rate, "at least", LEAST_SHARE)


def _encoding_seconds(records: Sequence[Record]) -> float:
    embedder, texts = real_embedder(), passages_of(records)
    start = time.perf_counter()
    embedder.embed_documents(texts)
    return time.perf_counter() - start


def _write(server: Server, records: Sequence[Record]) -> str:
    items = [{"concept": record.concept, "content": record.content, "tags": record.tags} for record in records]
    reply = server.call("/memory/write-batch", {"agentId": records[0].agent, "memories": items})
    return str(reply["results"][-1]["id"])


def _found_before_its_vector(server: Server, record: Record, id: str) -> bool:
    found, _ = server.ask(Question(record.id, record.agent, record.concept, "probe", frozenset()))
    return id in found and server.call(f"/memory/{id}?includeEmbedding=true")["engram"]["embedding"] is None


def _recall_until_embedded(server: Server, questions: Sequence[Question]) -> list[Answer]:
    answers, waiting = [], cycle(questions)
    due, deadline = time.monotonic(), time.monotonic() + PATIENCE_SECONDS
    while left := server.call("/health")["pendingEmbeddings"]:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{left} memories still await their vectors after {PATIENCE_SECONDS} seconds.")
        if time.monotonic() >= due:
            due = time.monotonic() + RECALL_EVERY_SECONDS
            answers.append(timing.answer(server.ask, next(waiting)))
        else:
            time.sleep(POLL_SECONDS)
    return answers
