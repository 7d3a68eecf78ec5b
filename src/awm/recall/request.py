"""What a caller asks of recall, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from awm import checks
from awm.records import Granularity, Moment
from awm.text.redaction import redact

MAX_HITS = 1000
MAX_QUERIES = 8
MAX_HOPS = 3


@dataclass(frozen=True, kw_only=True)
class Request:
    query: str
    limit: int
    tags: tuple[str, ...]
    as_of: datetime | None
    max_tokens: int | None
    granularity: Granularity
    require_confidence: float
    min_score: float
    queries: tuple[str, ...]
    session_id: str | None
    hops: int
    use_reranker: bool
    use_expansion: bool | None


def checked_request(
    query: str,
    *,
    limit: int,
    tags: Sequence[str],
    as_of: Moment | None,
    max_tokens: int | None,
    granularity: Granularity,
    require_confidence: float,
    min_score: float,
    queries: Sequence[str],
    session_id: str | None,
    hops: int,
    use_reranker: bool,
    use_expansion: bool | None,
) -> Request:
    return Request(
        query=clean_query("query", query),
        limit=checks.integer("limit", limit, 1, MAX_HITS),
        tags=checks.tags("tags", tags),
        as_of=None if as_of is None else checks.moment("as_of", as_of),
        max_tokens=None if max_tokens is None else checks.integer("max_tokens", max_tokens, 1),
        granularity=checks.choice("granularity", granularity, Granularity),
        require_confidence=checks.number("require_confidence", require_confidence),
        min_score=checks.number("min_score", min_score),
        queries=tuple(
            filter(None, (clean_query("queries", each) for each in checks.items("queries", queries, MAX_QUERIES)))
        ),
        session_id=None if session_id is None else redact(checks.name("session_id", session_id)),
        hops=checks.integer("hops", hops, 1, MAX_HOPS),
        use_reranker=checks.flag("use_reranker", use_reranker),
        use_expansion=None if use_expansion is None else checks.flag("use_expansion", use_expansion),
    )


def clean_query(field: str, query: str) -> str:
    """Any prompt may be a query, so stray bytes are dropped and not refused."""
    return redact(checks.NOT_TEXT.sub(" ", checks.string(field, query))).strip()
