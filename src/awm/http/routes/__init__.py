"""One router a topic, each with its own request and reply models."""

from awm.http.routes import corrections, engrams, health, queries, recall, writing

# `engrams` stays last: /memory/{id} would swallow any later GET under /memory.
ROUTERS = (health.router, writing.router, recall.router, queries.router, corrections.router, engrams.router)
