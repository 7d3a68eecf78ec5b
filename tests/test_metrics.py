from dataclasses import asdict

import pytest

from awm.store import activity


def test_every_metric_is_computed_from_what_happened(memory, clock):
    assert (memory.metrics().precision, memory.stats().total) == (None, 0)
    old, new = (memory.write("Upload cap", f"Uploads are capped at {n} MB.") for n in (20, 75))
    geese, _ = (memory.write("Geese", "Geese fly south in autumn.") for _ in range(2))
    kept = memory.write("Fonts", "Perhaps the logo is set in Garamond.")
    dropped = memory.write("Holiday", "I guess the building is shut all August.")
    found = memory.recall("what are uploads capped at?", limit=2)
    for engram, useful in [(new, True), (kept, True), (old, False)]:
        memory.feedback(engram.id, useful=useful, recall_id=found.id)
    memory.retract(geese.id)
    clock.advance(days=8)
    memory.consolidate()
    stats = memory.stats()
    memory.feedback(dropped.id, useful=True)

    metrics = memory.metrics(hours=24 * 30)

    assert (stats.active, stats.archived, stats.retracted, stats.total, stats.open_conflicts) == (3, 1, 1, 5, 1)
    assert None not in asdict(metrics).values()
    assert (metrics.recalls, metrics.writes, metrics.reinforced, metrics.feedback) == (1, 5, 1, 4)
    assert (metrics.precision, metrics.retraction_rate, metrics.staging_precision) == (0.75, 0.2, 0.5)
    assert (metrics.staged, metrics.promoted, metrics.discarded, metrics.discard_regret) == (2, 1, 1, 1)
    assert metrics.p50_latency_ms == metrics.p95_latency_ms == metrics.mean_latency_ms
    assert (metrics.edges, metrics.edge_utility) == (len(memory.associations()), 1 / metrics.edges)
    assert metrics.mean_edge_age_days == pytest.approx(8, abs=0.01)
    assert (memory.metrics(hours=1).feedback, memory.metrics(hours=1).recalls) == (1, 0)
    stranger = memory.scoped("stranger")
    assert (stranger.metrics(hours=999).feedback, stranger.stats().associations, stranger.activity()) == (0, 0, [])


def test_the_log_keeps_each_agents_newest_lines(keyword_memory, monkeypatch):
    monkeypatch.setattr(activity, "MAX_LINES", 5)
    quiet = keyword_memory.scoped("quiet")
    quiet.write("Geese", "Geese fly south.")
    for n in range(300):
        keyword_memory.recall(f"question {n}")
    keyword_memory.catch_up()
    monkeypatch.undo()

    queries = [line.query for line in keyword_memory.activity(1000)]

    assert queries[:5] == [f"question {n}" for n in range(299, 294, -1)]
    assert len(queries) < 100
    assert [line.event for line in quiet.activity()] == ["write"]
