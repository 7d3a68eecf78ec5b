"""Groups the memories that are new since the last sleep. It follows their similarity edges, so its work is linear."""

from collections import Counter, defaultdict
from itertools import combinations

from awm.cognition import graph, learning
from awm.sleep.bed import Bed, Step
from awm.store import clusters, edges, memories, sleeping, vectors
from awm.store.edges import Edge
from awm.store.pools import Change
from awm.store.rows import Row
from awm.writing import embedding, syntheses

JOINING_COSINE = 0.65
LINKING_COSINE = 0.5
MAX_MEMBERS = 8
STRENGTHENING = 0.02
# Two clusters get a bridge when this many edges already run between them.
MIN_CROSSINGS = 2

Clusters = dict[int, list[int]]


def cluster(bed: Bed) -> Step:
    with bed.read() as tx:
        ready = sleeping.checked_below(tx, bed.pool)
    for page in bed.pages(bed.pool.clustered, ready):
        done: Counter[str] = Counter()
        with bed.change() as change:
            if sleeping.claim_for_clustering(change, page):
                done = _cluster_page(bed, change, page)
        yield done


def _cluster_page(bed: Bed, change: Change, page: range) -> Counter[str]:
    grown, joined = _grow(change, page)
    seqs = sorted(seq for members in grown.values() for seq in members)
    rows = {row.seq: row for row in memories.by_seq(change.tx, change.pool, seqs)}
    touching = edges.touching(change.tx, change.pool, seqs)
    created, strengthened = _strengthen(bed, change, grown, joined, touching)
    return Counter(
        engrams_processed=sleeping.count_current(change.tx, change.pool, page),
        clusters_found=len(grown),
        edges_created=created,
        edges_strengthened=strengthened,
        bridges_created=_bridge(bed, change, touching),
        confidence_adjusted=_support(change, [rows[seq] for seq in sorted(joined)]),
        syntheses_created=syntheses.write(
            change, [[rows[seq].engram for seq in each] for each in grown.values()], bed.now
        ),
    )


def _grow(change: Change, page: range) -> tuple[Clusters, set[int]]:
    """Each new memory joins the cluster of its nearest neighbour that has room. Returns those, and who joined."""
    tx, pool = change.tx, change.pool
    links = edges.leaving(tx, pool, page, "and type = 'connection' and weight >= ?", [JOINING_COSINE])
    current = memories.current_among(tx, pool, sorted({seq for link in links for seq in link[:2]}))
    leader_of = clusters.leaders(tx, pool, sorted(current))
    members = defaultdict(list, clusters.members(tx, pool, sorted(set(leader_of.values()))))
    joined: dict[int, int] = {}
    for link in sorted(links, key=lambda link: (link.source, -link.weight)):
        leader = leader_of.get(link.target, link.target)
        if link.source not in leader_of and current.issuperset(link[:2]) and len(members[leader]) < MAX_MEMBERS:
            for seq in (link.target, link.source):
                if seq not in leader_of:
                    leader_of[seq] = joined[seq] = leader
                    members[leader].append(seq)
    clusters.join(change, joined)
    return {leader: members[leader] for leader in sorted(set(joined.values()))}, set(joined)


def _strengthen(bed: Bed, change: Change, grown: Clusters, joined: set[int], touching: list[Edge]) -> tuple[int, int]:
    """A newcomer is tied to all of its cluster's members that it resembles, and not only to the nearest."""
    embedder = bed.engine.models.embedder.get(load=False)
    model = vectors.model_key(change.tx, embedder.name) if embedder else vectors.newest_model(change.tx)
    seqs = [seq for members in grown.values() for seq in members]
    found = vectors.of_memories(change.tx, change.pool, model, seqs) if model else {}
    centres = {seq: embedding.centre(passages) for seq, passages in found.items()}
    existing = {edge[:2]: edge for edge in touching if edge.type == "connection"}
    created, strengthened = [], []
    for members in grown.values():
        for pair in combinations(sorted(members, reverse=True), 2):
            if joined.isdisjoint(pair):
                continue
            if edge := existing.get(pair):
                strengthened.append(edge._replace(weight=min(edge.weight + STRENGTHENING, 1)))
            elif (
                centres.keys() >= set(pair) and (cosine := float(centres[pair[0]] @ centres[pair[1]])) >= LINKING_COSINE
            ):
                created.append(Edge(*pair, "connection", min(cosine, 1)))
    edges.add(change, created, bed.now)
    edges.save(change, strengthened)
    return len(created), len(strengthened)


def _bridge(bed: Bed, change: Change, touching: list[Edge]) -> int:
    leader_of = clusters.leaders(change.tx, change.pool, sorted({seq for edge in touching for seq in edge[:2]}))
    crossing = defaultdict(list)
    for edge in touching:
        ends = frozenset(leader_of.get(seq) for seq in edge[:2])
        if len(ends) == 2 and None not in ends:
            crossing[ends].append(edge)
    bridges = [
        Edge(*max(between, key=lambda edge: edge.weight)[:2], "bridge", graph.BRIDGE_WEIGHT)
        for between in crossing.values()
        if len(between) >= MIN_CROSSINGS and all(edge.type != "bridge" for edge in between)
    ]
    edges.add(change, bridges, bed.now)
    return len(bridges)


def _support(change: Change, joined: list[Row]) -> int:
    """Once for each memory, when it first finds company, so that sleeping often proves nothing."""
    supported = [
        row.changed(confidence=raised)
        for row in joined
        if (raised := learning.moved(row.engram.confidence, learning.SUPPORTED_STEP)) > row.engram.confidence
    ]
    memories.save(change, *supported)
    return len(supported)
