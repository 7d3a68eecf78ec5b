-- Partitions every table of a PostgreSQL store whose primary key has the pool, by the pool's hash.
-- It copies each table in one transaction, during which the store neither reads nor writes.
-- Run it as the store's own user, after a backup:
--
--   psql URL -f scripts/partition.sql

do $$
declare
    parts constant integer := 16;
    name text;
    rebuild text[];
    statement text;
begin
    lock table awm.pools in access exclusive mode;
    for name in
        select relname from pg_class join pg_attribute on attrelid = pg_class.oid
        where relnamespace = 'awm'::regnamespace and relkind = 'r' and not relispartition and attname = 'pool'
        and exists (select from pg_constraint where conrelid = pg_class.oid and contype = 'p' and attnum = any(conkey))
    loop
        -- The indexes keep their names. A server builds the large pools' graphs again, each on its partition.
        rebuild := array(
            select coalesce(
                format('alter table awm.%I add ', name) || pg_get_constraintdef(pg_constraint.oid),
                pg_get_indexdef(indexrelid)
            )
            from pg_index left join pg_constraint on conindid = indexrelid
            where indrelid = format('awm.%I', name)::regclass and indexrelid::regclass::text !~ 'vectors_graph_'
        );
        execute format('alter table awm.%I rename to unpartitioned', name);
        execute format('create table awm.%I (like awm.unpartitioned including defaults) partition by hash (pool)', name);
        for part in 0 .. parts - 1 loop
            execute format(
                'create table awm.%I partition of awm.%I for values with (modulus %s, remainder %s)',
                name || '_' || part, name, parts, part
            );
        end loop;
        execute format('insert into awm.%I table awm.unpartitioned', name);
        drop table awm.unpartitioned;
        foreach statement in array rebuild loop
            execute statement;
        end loop;
        execute format('analyze awm.%I', name);
    end loop;
end
$$;
