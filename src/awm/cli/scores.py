"""A hit's score, as the sum of its parts."""

from collections.abc import Iterator, Mapping

from awm.cli.output import Line

# Recall reports these as measured, before their weights. Every other signal is what it added to the score.
_MEASURES = ("meaning", "keywords", "identifiers")
_LEAST_SHOWN = 0.0005
_MEANINGS = {
    "context": "a neighbour in its session fits",
    "person": "the query names its person",
    "time": "it is from the time asked about",
    "brevity": "it is a short turn",
    "standing": "feedback, the archive or an ephemeral's age",
    "links": "the query or a better hit names it",
    "graph": "it is associated with a better hit",
    "copies": "near-copies rank above it",
    "use": "how much it is recalled, for its age",
    "screener": "the small cross-encoder's verdict",
    "reranker": "the cross-encoder's verdict",
    "newer": "it takes the lead from an older version",
}


def parts(score: float, signals: Mapping[str, float], indent: int) -> Iterator[Line]:
    gains = {name: gain for name, gain in signals.items() if name not in _MEASURES}
    measured = ", ".join(f"{name} {signals[name]:.2f}" for name in _MEASURES if name in signals)
    yield _part(f"{score - sum(gains.values()):6.3f}", "match", measured, indent)
    for name, gain in sorted(gains.items(), key=lambda pair: -pair[1]):
        if abs(gain) >= _LEAST_SHOWN:
            yield _part(f"{gain:+6.3f}", name, _MEANINGS.get(name, ""), indent)
    yield Line((f"= {score:6.3f}  score", "magenta"), indent=indent)


def _part(amount: str, name: str, meaning: str, indent: int) -> Line:
    return Line((amount, "magenta"), f"  {name:8}  ", (meaning, "dim"), indent=indent + len("= "))
