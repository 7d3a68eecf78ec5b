"""One router a topic, each with its own request and reply models."""

from awm.http.routes import admin, agents, conversations, corrections, export, memories, recall, remote, tasks

ROUTERS = (
    admin.router,
    memories.router,
    recall.router,
    conversations.router,
    corrections.feedback_router,
    memories.queries_router,
    memories.records_router,
    corrections.router,
    corrections.conflicts_router,
    tasks.checkpoints_router,
    export.router,
    tasks.router,
    agents.router,
    admin.system_router,
    remote.router,
    recall.looking_router,
    corrections.curating_router,
    admin.tickets_router,
    # It stays last: /memory/{id} would swallow any later GET under /memory.
    memories.engrams_router,
)
