-- Times are milliseconds since 1970, in UTC. A memory's key is its pool and its number there, which is never reused.
-- Names in braces are the types that differ between the two databases.

-- What people and agents wrote. None of it can be rebuilt.

create table pools (
    key {serial}, name text not null unique, version bigint not null default 0, size bigint not null default 0,
    last_sequence bigint not null default 0, slept_version bigint not null default 0,
    clustered bigint not null default 0
);

create table pool_aliases (alias text primary key, agent text not null);

create table memories (
    pool bigint not null, seq bigint not null, concept_key bigint not null,
    id text {bytewise} not null, agent text not null, workspace text, origin text not null,
    created_at bigint not null, recorded_at bigint not null, last_accessed bigint not null,
    session_id text, episode_id text, memory_class text not null, memory_type text not null, stage text not null,
    confidence double precision not null, salience double precision not null, access_count bigint not null,
    useful_count bigint not null, unhelpful_count bigint not null,
    ttl_ms bigint, supersedes text, superseded_by text, retired_at bigint, retracted_at bigint, retracted_by text,
    task_status text, task_priority text, blocked_by text, sequence bigint, source_path text, source_line bigint,
    branch text, features text not null, reason_codes text not null, refs text not null, anchors text not null,
    tags text not null, retired_reason text, concept text not null, content text not null,
    primary key (pool, seq)
);
create index memories_by_id on memories (id);
create index memories_by_concept on memories (pool, concept_key);
create index memories_by_time on memories (pool, created_at);
create index memories_by_successor on memories (pool, superseded_by) where superseded_by is not null;
create index memories_by_correction on memories (pool, retracted_by) where retracted_by is not null;
create index memories_with_references on memories (pool) where refs <> '[]';
create index memories_by_task_status on memories (pool, task_status) where task_status is not null;
create index memories_by_sequence on memories (pool, sequence) where sequence is not null;

create table revisions (
    pool bigint not null, seq bigint not null, number bigint not null, recorded_at bigint not null,
    origin text not null, tags text not null, concept text not null, content text not null,
    primary key (pool, seq, number)
);

create table sections (
    pool bigint not null, seq bigint not null, document bigint not null, primary key (pool, seq)
) {clustered};
create index sections_by_document on sections (pool, document);

create table sources (
    pool bigint not null, source bigint not null, progress text not null, primary key (pool, source)
);

create table pins (
    pool bigint not null, seq bigint not null, kind text not null, pattern text not null, marked_at bigint not null,
    primary key (pool, seq, kind, pattern)
);

create table checkpoints (
    agent text not null, session_id text not null, saved_at bigint not null, state text not null,
    primary key (agent, session_id)
);

create table sync_folders (
    pool bigint not null, folder text not null, tags text not null, classes text not null, primary key (pool, folder)
);

-- A row outlives a forgotten memory, without its `seq` and `name`, so that the file is not read back in.
create table sync_links (
    pool bigint not null, folder text not null, file bigint not null, name text, seq bigint,
    in_file bigint not null, in_store bigint not null, remark bigint not null, primary key (pool, folder, file)
);
create index sync_links_by_memory on sync_links (pool, seq);

-- What use has taught.

create table edges (
    pool bigint not null, source bigint not null, target bigint not null, type text not null,
    weight double precision not null, uses bigint not null,
    created_at bigint not null, used_at bigint not null, decayed_at bigint not null,
    primary key (pool, source, target, type)
) {clustered};
create index edges_by_target on edges (pool, target);

create table conflicts (
    pool bigint not null, older bigint not null, newer bigint not null,
    chance double precision not null, flagged boolean not null, noticed_at bigint not null, dismissed_at bigint,
    primary key (pool, older, newer)
) {clustered};
create index conflicts_by_newer on conflicts (pool, newer);

create table clusters (
    pool bigint not null, seq bigint not null, leader bigint not null, primary key (pool, seq)
) {clustered};
create index clusters_by_leader on clusters (pool, leader);

create table citations (
    pool bigint not null, seq bigint not null, member text not null, primary key (pool, seq, member)
) {clustered};
create index citations_by_member on citations (pool, member);

create table captured (
    pool bigint not null, digest bigint not null, seq bigint not null, primary key (pool, digest)
) {clustered};
create index captured_by_memory on captured (pool, seq);

-- Derived from the text: `awm reindex` rebuilds these.

create table tags (
    pool bigint not null, seq bigint not null, tag text {bytewise} not null, primary key (pool, seq, tag)
) {clustered};
create index tags_by_tag on tags (pool, tag);

create table entries (
    pool bigint not null, seq bigint not null, version bigint not null, terms_version bigint not null,
    flags integer not null, created_at bigint not null, retired_at bigint, session bigint not null,
    standing real not null, family bigint, length integer not null, terms {blob} not null,
    primary key (pool, seq)
);
create index entries_by_version on entries (pool, version, seq);

create table models (key {serial}, name text not null unique);

create table vectors (
    pool bigint not null, seq bigint not null, model bigint not null, passage integer not null,
    version bigint not null, vector {vector} not null,
    primary key (pool, seq, model, passage)
);
create index vectors_by_version on vectors (pool, model, version, seq, passage);

create table backlog (
    job bigint not null, pool bigint not null, seq bigint not null, primary key (job, pool, seq)
) {clustered};

-- Logs, which are rotated.

create table activity (
    key {serial}, agent text not null, at bigint not null, event text not null, recall_id text, session_id text,
    latency_ms double precision, memory_ids text not null, query text
);
create index activity_by_agent on activity (agent, key);

create table primings (
    key {serial}, id text not null unique, agent text not null, session_id text not null, at bigint not null,
    occasion text not null, tokens bigint not null, shown text not null, used text, captured text not null,
    files text not null, prompt text not null
);
create index primings_by_agent on primings (agent, key);
create index primings_by_session on primings (agent, session_id, at);
