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
