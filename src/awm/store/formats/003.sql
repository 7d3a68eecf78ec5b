-- The log of turns. `owner` is the id of the key that wrote a row, or empty, and nobody else reads it.

-- `opening` is a digest of the prompt, by which a transcript's turn is recognised. `personal` is the workspace for
-- what the user says of all their projects. `reader` names the models that made `vector` and the turn's sentences.
create table turns (
    key {serial}, id text {bytewise} not null, pool bigint not null, owner text not null, version bigint not null,
    session_id text not null, at bigint not null, branch text, automated boolean not null, opening bigint not null,
    personal text, reader text {bytewise} not null, tags text not null,
    files text not null, read text not null, replies text not null, prompt text not null, answer text not null,
    commands text not null
);
create index turns_by_id on turns (id);
create index turns_by_time on turns (pool, owner, at);
create index turns_by_session on turns (pool, owner, session_id, at);
create index turns_by_branch on turns (pool, owner, branch, at);
create index turns_by_reader on turns (reader);

create table turn_retention (pool bigint not null, owner text not null, days bigint not null, primary key (pool, owner));

-- Derived from the turns.

create table turn_entries (
    key bigint primary key, pool bigint not null, owner text not null, version bigint not null,
    session bigint not null, at bigint not null, model bigint not null, vector {blob}, terms {blob} not null
);
create index turn_entries_by_version on turn_entries (pool, owner, version);

-- Each sentence that the user typed, by its digest, with the classifier's scores. `seq` is the memory that stands for
-- it, if it lasts. Such a row outlives its turn. `said` counts the other conversations that said the like.
create table sentences (
    key {serial}, pool bigint not null, owner text not null, version bigint not null, turn bigint,
    session bigint not null, at bigint not null, digest bigint not null, seq bigint,
    score real not null, rule real not null, revokes real not null, said bigint not null,
    model bigint not null, vector {blob}
);
create index sentences_by_version on sentences (pool, owner, version);
create index sentences_by_turn on sentences (turn);
create index sentences_by_memory on sentences (pool, seq) where seq is not null;

-- A fix is found by an error that is at least `bar` like its `terms`, or by a command that has its `step`.
create table fixes (
    key {serial}, turn bigint not null, pool bigint not null, owner text not null, at bigint not null,
    step bigint, bar real not null, terms {blob} not null,
    failed text not null, error text not null, worked text not null, cause text not null
);
create index fixes_by_time on fixes (pool, owner, at);
create index fixes_by_turn on fixes (turn);
create index fixes_by_step on fixes (step);

alter table primings add column owner text not null default '';
alter table primings add column branch text;
alter table checkpoints add column owner text not null default '';

-- Secrets and sharing.

-- What each version of the redactor found in older text: a memory by its id, a backup by its path, and other rows by
-- their table. The row of kind 'done' says that the store has been cleaned by that version.
create table redactions (
    version integer not null, kind text not null, place text not null, primary key (version, kind, place)
);

-- The workspaces that a key may read and not change.
alter table api_keys add column read_only_workspaces text not null default '[]';

-- The newest calls that were applied, by a digest of the name that their caller gave them.
create table applied_calls (key {serial}, name bigint not null unique);

-- The latest time at which a pool was written to, which never goes back.
alter table pools add column written_at bigint not null default 0;
update pools set written_at = coalesce((select max(recorded_at) from memories m where m.pool = pools.key), 0);

-- Commits are history, so none of them outdates a memory or is outdated.
delete from conflicts where dismissed_at is null and exists (
    select 1 from tags t join memories m on m.pool = t.pool and m.seq = t.seq
    where t.pool = conflicts.pool and t.seq in (conflicts.older, conflicts.newer)
    and substr(t.tag, 1, 7) = 'commit=' and m.origin = 'import'
);

-- What was forgotten, as digests alone, so that no import or restore brings it back. One is `pending` until the
-- store and its backups are rid of all that it stands for.
create table tombstones (id text primary key, at bigint not null, pending boolean not null, digests text not null);
create index tombstones_by_time on tombstones (at);
create index tombstones_pending on tombstones (id) where pending;
