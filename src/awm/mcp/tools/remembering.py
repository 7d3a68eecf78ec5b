"""Writing, recalling and counting."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from awm.errors import InvalidInput
from awm.mcp import replies
from awm.mcp.toolbox import Call, tool
from awm.records import Granularity, MemoryType

# Lower than priming's bar: a model that asks can judge a doubtful hit.
LEAST_CONFIDENCE = 0.1
MAX_TOKENS = 1500


@tool("adds")
def memory_write(
    call: Call,
    concept: Annotated[str, Field(description="Short title")],
    content: Annotated[str, Field(description="The fact and its reason, with exact names")],
    tags: Sequence[str] = (),
    personal: Annotated[bool, Field(description="The user's own preference, for all projects")] = False,
    workspace: Annotated[str | None, Field(description="Share it there")] = None,
    supersedes: Annotated[str | None, Field(description="Id that this replaces")] = None,
    event_type: Literal["observation", "decision", "friction", "surprise", "causal"] | None = None,
    memory_class: Literal["canonical", "working", "ephemeral"] | None = None,
    memory_type: MemoryType | None = None,
    decision_made: bool = False,
    surprise: Annotated[float, Field(description="0-1")] = 0,
    causal_depth: Annotated[float, Field(description="0-1")] = 0,
    resolution_effort: Annotated[float, Field(description="0-1")] = 0,
    project: str | None = None,
    topic: str | None = None,
    source: str | None = None,
    confidence_level: str | None = None,
    intent: str | None = None,
    session_id: str | None = None,
) -> str:
    """Use when you learn something a later conversation will need: a decision, cause, fix or preference.
    One fact per call."""
    shorthands = {"proj": project, "topic": topic, "src": source, "conf": confidence_level, "intent": intent}
    memory = call.view(workspace or None)
    written = memory.write(
        concept,
        content,
        tags=[*tags, *(f"{prefix}={value}" for prefix, value in shorthands.items() if value)],
        origin="agent",
        workspace=memory.personal if personal else workspace or None,
        supersedes=supersedes or None,
        session_id=session_id or call.session,
        event_type=event_type or "observation",
        memory_class=memory_class or "working",
        memory_type=memory_type or "unclassified",
        decision_made=decision_made,
        surprise=surprise,
        causal_depth=causal_depth,
        resolution_effort=resolution_effort,
    )
    return replies.stored(written, map(memory.get, written.conflicts_with))


@tool("reads")
def memory_recall(
    call: Call,
    query: Annotated[str | None, Field(description="A plain question")] = None,
    context: Annotated[str | None, Field(description="Alias of query")] = None,
    limit: int = 5,
    max_tokens: int = MAX_TOKENS,
    require_confidence: float = LEAST_CONFIDENCE,
    granularity: Granularity | None = None,
    workspace: str | None = None,
    min_score: float = 0,
    memory_type: MemoryType | None = None,
    include_staging: bool = True,
    use_reranker: bool = True,
    use_expansion: bool | None = None,
) -> str:
    """Use before guessing, or asking the user, about earlier decisions, conventions, fixes or preferences."""
    if not (asked := query or context):
        raise InvalidInput("query is required. Say what you want to know.")
    found = call.view(workspace or None).recall(
        asked,
        limit=limit,
        max_tokens=max_tokens,
        require_confidence=require_confidence,
        granularity=granularity or "full",
        min_score=min_score,
        memory_type=memory_type,
        include_staging=include_staging,
        use_reranker=use_reranker,
        use_expansion=use_expansion,
        session_id=call.session,
    )
    confidences = ", ".join(f"{replies.short(hit.id)} {hit.confidence:.2f}" for hit in found)
    return replies.lines(
        found.text or "No relevant memories found.",
        confidences and f"Confidence: {confidences}",
        found.degraded and f"This answer is degraded. {found.degraded}",
    )


@tool("reads")
def memory_stats(call: Call) -> str:
    """Use to check which pool is in use, what it holds and whether recall is healthy."""
    memory = call.memory
    stats, metrics, health = memory.stats(), memory.metrics(), memory.health()
    saved, last = memory.checkpoints.get(call.session), memory.activity(1)
    figures = {
        "Agent": memory.agent,
        "Active memories": stats.active,
        "Staging": stats.staging,
        "Fading or archived": stats.fading + stats.archived,
        "Superseded": stats.superseded,
        "Retracted": stats.retracted,
        "Open conflicts": stats.open_conflicts,
        "Avg confidence": f"{stats.mean_confidence:.2f}",
        "Total edges": stats.associations,
        "Activations (24h)": metrics.recalls,
        "Writes (24h)": metrics.writes,
        "Last activity": f"{last[0].at:%Y-%m-%d %H:%M} UTC" if last else "none",
        "Checkpoint": replies.moment(saved) if saved else "none",
        "Recall": health.degraded or "healthy",
    }
    return "\n".join(f"{label}: {value}" for label, value in figures.items())
