"""Before a prompt: the few memories that bear on it, or nothing."""

from dataclasses import replace

from awm import checks
from awm.conversations.conversation import Conversation
from awm.conversations.rules import is_chatter
from awm.conversations.wrappers import unwrapped
from awm.recall.pipeline import recall
from awm.recall.request import checked_request, clean_query
from awm.records import Hit, Primed

LEAST_CONFIDENCE = 0.3
MAX_HITS = 5
HOPS = 2
# The signals that can be the main reason for a hit.
_REASONS = ("meaning", "keywords", "identifiers", "person", "time", "context", "links", "graph", "newer")


def prime(conversation: Conversation, prompt: str, max_tokens: int) -> Primed:
    max_tokens = checks.integer("max_tokens", max_tokens, 1)
    prompt = unwrapped(clean_query("prompt", bounded(prompt))).strip()
    if not prompt or is_chatter(prompt):
        return conversation.hand_over("prompt", "", [], [], prompt)
    options = {"limit": MAX_HITS, "hops": HOPS, "require_confidence": LEAST_CONFIDENCE, "max_tokens": max_tokens}
    request = replace(
        checked_request(prompt, options | {"session_id": conversation.session}),
        already_shown=conversation.in_context,
        log_query=conversation.captures,
    )
    found = recall(conversation.engine, conversation.scope, request)
    primed = conversation.hand_over("prompt", found.text, found.hits, [_why(hit) for hit in found], prompt)
    return replace(primed, degraded=found.degraded)


def bounded(text: str) -> str:
    """Any prompt may come, however long. Its start and its end are read."""
    half = checks.MAX_CONTENT_CHARS // 2 - 1
    return f"{text[:half]}\n{text[-half:]}" if isinstance(text, str) and len(text) > checks.MAX_CONTENT_CHARS else text


def _why(hit: Hit) -> str:
    strong = [(hit.signals[name], name) for name in _REASONS if hit.signals.get(name, 0) >= 0.05]
    return ", ".join(f"{name} {value:.2f}" for value, name in sorted(strong, reverse=True)[:3])
