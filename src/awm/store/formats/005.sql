-- Secrets and sharing.

-- What each version of the redactor found in older text: a memory by its id, a backup by its path, and other rows by
-- their table. The row of kind 'done' says that the store has been cleaned by that version.
create table redactions (
    version integer not null, kind text not null, place text not null, primary key (version, kind, place)
);

-- The workspaces that a key may read and not change.
alter table api_keys add column read_only_workspaces text not null default '[]';
