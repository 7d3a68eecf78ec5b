-- What was forgotten, as digests alone, so that no import or restore brings it back. One is `pending` until the
-- store and its backups are rid of all that it stands for.
create table tombstones (id text primary key, at bigint not null, pending boolean not null, digests text not null);
create index tombstones_by_time on tombstones (at);
create index tombstones_pending on tombstones (id) where pending;
