"""The closed sets of values that records use."""

from datetime import datetime
from typing import Literal

Origin = Literal["user", "agent", "capture", "import", "outside"]
MemoryClass = Literal["canonical", "working", "ephemeral", "structural"]
MemoryType = Literal["episodic", "semantic", "procedural", "unclassified"]
EventType = Literal["observation", "decision", "friction", "surprise", "causal", "user_feedback"]
Stage = Literal["staging", "active", "fading", "archived", "consolidated"]
Status = Literal["current", "superseded", "retracted", "removed"]
TaskStatus = Literal["open", "in_progress", "blocked", "done"]
Priority = Literal["urgent", "high", "medium", "low"]
ReferenceType = Literal["advances", "resolves", "subverts", "abandons", "extends", "supersedes"]
EdgeType = Literal["hebbian", "connection", "causal", "temporal", "invalidation", "bridge"]
Disposition = Literal["active", "staging", "low-salience", "reinforced"]
EffectiveState = Literal["active", "resolved", "subverted", "abandoned", "superseded"]
Step = Literal["filters", "candidates", "ranking", "confidence", "budget"]
Occasion = Literal["start", "prompt", "tool", "failure", "compaction"]
ReplyKind = Literal["message", "choice", "refusal"]
LineKind = Literal["note", "quote", "turn", "fix", "checkpoint", "request"]
Granularity = Literal["full", "compact", "auto"]
SortKey = Literal["last_accessed", "created_at", "sequence", "salience", "confidence"]
Order = Literal["asc", "desc"]

SHORT_ID_CHARS = 8
BRIEF_TOKENS = 1000
# The origins that are remarked on wherever a memory is shown.
ORIGIN_NOTES = {"outside": "outside text", "capture": "captured"}

# A time may be given as ISO 8601 text. Without a zone it is read as UTC.
Moment = datetime | str
