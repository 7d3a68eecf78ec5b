// The API's replies, as far as the page reads them. GET /openapi.json has them whole.

/**
 * @typedef {object} Engram
 * @property {string} id
 * @property {string} agentId
 * @property {string | null} workspace
 * @property {string} concept
 * @property {string} content
 * @property {string[]} tags
 * @property {"user" | "agent" | "capture" | "import" | "outside"} origin
 * @property {"current" | "superseded" | "retracted" | "removed"} status
 * @property {"staging" | "active" | "fading" | "archived" | "consolidated"} stage
 * @property {string} memoryClass
 * @property {number} accessCount
 * @property {string} createdAt
 * @property {string} recordedAt
 * @property {string} lastAccessed
 * @property {string | null} retiredAt
 * @property {string | null} retiredReason
 * @property {string | null} supersededBy
 * @property {string | null} retractedBy
 * @property {string | null} sessionId
 * @property {string | null} branch
 * @property {{path: string, line: number} | null} source
 * @property {{path: string, symbol: string | null}[]} anchors
 * @property {string[]} reasonCodes
 * @property {"open" | "in_progress" | "blocked" | "done" | null} taskStatus
 * @property {"urgent" | "high" | "medium" | "low" | null} taskPriority
 * @property {string | null} blockedBy
 */

/**
 * @typedef {object} AnchorState
 * @property {string} path
 * @property {string | null} symbol
 * @property {"fresh" | "changed" | "moved" | "missing"} state
 * @property {string | null} movedTo
 */

/**
 * @typedef {object} Hit
 * @property {Engram} engram
 * @property {number} confidence
 * @property {Record<string, number>} phaseScores
 * @property {string | null} outdatedBy
 * @property {AnchorState[]} anchors
 * @property {{text: string, reason: string | null, date: string}} [replaces]
 */

/** @typedef {{results: Hit[], text: string, tokens: number, degraded: string | null, calibrated: boolean}} Recall */
/** @typedef {{engram: Engram, type: string, weight: number}} Neighbour */

/**
 * @typedef {object} Details
 * @property {Engram} engram
 * @property {boolean} pinned
 * @property {string[]} guards
 * @property {AnchorState[] | null} anchors
 * @property {Neighbour[]} neighbours
 * @property {Engram[]} outdatedBy
 */

/** @typedef {{engramId: string, content: string, origin: Engram["origin"], recordedAt: string}} Revision */
/** @typedef {{older: Engram, newer: Engram, chance: number}} Conflict */
/** @typedef {{engram: Engram, anchors: AnchorState[]}} Drift */

/**
 * @typedef {object} Priming
 * @property {string} sessionId
 * @property {string} at
 * @property {"start" | "prompt" | "tool" | "failure" | "compaction"} occasion
 * @property {string} prompt
 * @property {number} tokens
 * @property {{engramId: string, kind: string, concept: string | null, why: string, confidence: number}[]} shown
 * @property {string[] | null} used
 * @property {string[]} captured
 */

/**
 * @typedef {object} Period
 * @property {string} start
 * @property {number} writes
 * @property {number} recalls
 * @property {number} tokens
 * @property {number} judged
 * @property {number} used
 * @property {number | null} p50LatencyMs
 * @property {number | null} p95LatencyMs
 */

/** @typedef {{name: string, memories: number}} PoolSize */

export {};
