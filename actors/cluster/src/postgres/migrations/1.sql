-- Version 1 of the schema. {s} stands for its quoted name, and {name} for the bare one.
--
-- Each function is one whole step, so a client that is paused never holds a lock. Times are Unix
-- microseconds by this server's clock. An entry's state is 0 ready, 1 behind others in its group,
-- 2 hidden, 3 dead or 4 leased.

CREATE TABLE {s}.space (
    version integer NOT NULL,
    nonce bigint NOT NULL,
    partitions integer NOT NULL,
    capacity bigint NOT NULL,
    is_full boolean NOT NULL DEFAULT false
);

-- Gives entries their numbers and revisions, and leases, sessions and seats their tokens.
CREATE SEQUENCE {s}.counter;

CREATE TABLE {s}.kinds (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    -- Every indexed field that it has had. A field's place here is its place in an entry's keys.
    fields text[] NOT NULL
);

CREATE TABLE {s}.entries (
    number bigint NOT NULL,
    revision bigint NOT NULL,
    written bigint NOT NULL,
    due bigint,
    expires bigint,
    lease bigint,
    kind integer NOT NULL,
    size integer NOT NULL,
    attempts integer NOT NULL,
    partition smallint NOT NULL,
    state smallint NOT NULL,
    id text COLLATE "C" NOT NULL,
    grp text COLLATE "C",
    reason text,
    keys bytea[] NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (kind, id)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_index_cleanup = on, vacuum_truncate = false);
CREATE INDEX entries_in_order ON {s}.entries (kind, state, number) WHERE state <> 4;
CREATE INDEX entries_leased ON {s}.entries (lease) WHERE lease IS NOT NULL;
CREATE INDEX entries_hidden ON {s}.entries (due) WHERE due IS NOT NULL;
CREATE INDEX entries_expiring ON {s}.entries (expires) WHERE expires IS NOT NULL AND state < 3;
-- The `+ 0` here and in the queries that want them keeps the planner from choosing another index.
CREATE INDEX entries_grouped ON {s}.entries ((kind + 0), grp, number)
    WHERE grp IS NOT NULL AND state <> 3;
CREATE UNIQUE INDEX entries_in_turn ON {s}.entries (grp, (kind + 0))
    WHERE grp IS NOT NULL AND state + 0 IN (0, 4);

CREATE TABLE {s}.leases (
    token bigint PRIMARY KEY,
    until bigint NOT NULL,
    session bigint,
    length bigint NOT NULL,
    first_wait bigint NOT NULL,
    longest_wait bigint NOT NULL,
    attempts integer NOT NULL
) WITH (vacuum_truncate = false);

-- Groups whose turn may have to pass.
CREATE TABLE {s}.turns (kind integer NOT NULL, grp text COLLATE "C" NOT NULL)
    WITH (vacuum_truncate = false);

-- The figures are sums of these rows. Each connection has its own, so that no writer waits for another.
-- Kind 0 is the roster.
CREATE TABLE {s}.tallies (
    changes bigint NOT NULL,
    entries bigint NOT NULL,
    bytes bigint NOT NULL,
    backend integer,
    kind integer,
    state smallint,
    PRIMARY KEY (backend, kind, state)
) WITH (fillfactor = 25, vacuum_truncate = false);

-- Free consumers that keep to an order across partitions. They come back by themselves after a crash.
CREATE UNLOGGED TABLE {s}.contenders (
    id bigint PRIMARY KEY,
    until bigint NOT NULL,
    session bigint,
    kind integer NOT NULL,
    query bytea NOT NULL,
    partitions smallint[] NOT NULL
) WITH (vacuum_truncate = false);

CREATE TABLE {s}.sessions (id bigint PRIMARY KEY, until bigint NOT NULL, record bytea NOT NULL)
    WITH (vacuum_truncate = false);

CREATE TABLE {s}.seats (
    name text PRIMARY KEY,
    session bigint NOT NULL REFERENCES {s}.sessions ON DELETE CASCADE,
    token bigint NOT NULL
) WITH (vacuum_truncate = false);

CREATE FUNCTION {s}.now() RETURNS bigint LANGUAGE sql STABLE
    AS $$ SELECT (date_part('epoch', statement_timestamp()) * 1e6)::bigint $$;

-- A time as it stands among an entry's keys.
CREATE FUNCTION {s}.time_key(micros bigint) RETURNS bytea LANGUAGE sql IMMUTABLE
    AS $$ SELECT '\x04'::bytea || int8send(micros # (1::bigint << 63)) $$;

-- The state of an entry that has become visible. Only pass_turns makes one of a group ready.
CREATE FUNCTION {s}.visible(grp text) RETURNS smallint LANGUAGE sql IMMUTABLE
    AS $$ SELECT (grp IS NOT NULL)::integer::smallint $$;

CREATE VIEW {s}.live_sessions AS SELECT id FROM {s}.sessions WHERE until > {s}.now();

CREATE VIEW {s}.live_leases AS SELECT * FROM {s}.leases
    WHERE until > {s}.now() AND (session IS NULL OR session IN (SELECT id FROM {s}.live_sessions));

CREATE FUNCTION {s}.check_session(session bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF session IS NOT NULL AND NOT EXISTS (SELECT FROM {s}.live_sessions WHERE id = session) THEN
        RAISE 'this node is out of the cluster' USING ERRCODE = 'CB006';
    END IF;
    RETURN true;
END $$;

------------------------------------------------------------------------------------------ Tallies

CREATE FUNCTION {s}.note_change(changed integer) RETURNS void LANGUAGE sql AS $$
    INSERT INTO {s}.tallies AS t VALUES (1, 0, 0, pg_backend_pid(), changed, 0)
    ON CONFLICT (backend, kind, state) DO UPDATE SET changes = t.changes + 1
$$;

-- One function for each way of changing entries, which differ only in the rows that they count.
DO $$
DECLARE
    added text := 'SELECT kind, state, size, 1 AS sign FROM added';
    removed text := 'SELECT kind, state, size, -1 AS sign FROM removed';
    way record;
BEGIN
    FOR way IN SELECT * FROM (VALUES
        ('insert', 'NEW TABLE AS added', added),
        ('delete', 'OLD TABLE AS removed', removed),
        ('update', 'NEW TABLE AS added OLD TABLE AS removed', added || ' UNION ALL ' || removed)
    ) AS ways (verb, tables, changed) LOOP
        EXECUTE format($make$
            CREATE FUNCTION {s}.tally_%1$s() RETURNS trigger LANGUAGE plpgsql AS $body$
            BEGIN
                INSERT INTO {s}.tallies AS t
                SELECT count(*), sum(sign), sum(sign * size), pg_backend_pid(), kind, state
                FROM (%3$s) changed GROUP BY kind, state
                ON CONFLICT (backend, kind, state) DO UPDATE SET changes = t.changes + excluded.changes,
                    entries = t.entries + excluded.entries, bytes = t.bytes + excluded.bytes;
                RETURN NULL;
            END $body$;
            CREATE TRIGGER tally_%1$s AFTER %1$s ON {s}.entries REFERENCING %2$s
                FOR EACH STATEMENT EXECUTE FUNCTION {s}.tally_%1$s()
        $make$, way.verb, way.tables, way.changed);
    END LOOP;
END $$;

CREATE FUNCTION {s}.note_withdrawal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM {s}.note_change(old.kind);
    RETURN NULL;
END $$;

CREATE TRIGGER note_withdrawal AFTER DELETE ON {s}.contenders
    FOR EACH ROW EXECUTE FUNCTION {s}.note_withdrawal();

-- Merges the rows of connections that have closed, and forgets contenders that never withdrew.
CREATE FUNCTION {s}.tidy() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock('{s}.tallies'::regclass::oid::integer, 0) THEN
        WITH closed AS (
            DELETE FROM {s}.tallies WHERE ctid = ANY (ARRAY (
                SELECT ctid FROM {s}.tallies
                WHERE backend <> 0 AND backend NOT IN (SELECT pid FROM pg_stat_activity)
                FOR UPDATE SKIP LOCKED
            )) RETURNING *
        )
        INSERT INTO {s}.tallies AS t
        SELECT sum(changes), sum(entries), sum(bytes), 0, kind, state FROM closed GROUP BY kind, state
        ON CONFLICT (backend, kind, state) DO UPDATE SET changes = t.changes + excluded.changes,
            entries = t.entries + excluded.entries, bytes = t.bytes + excluded.bytes;
        DELETE FROM {s}.contenders WHERE until <= {s}.now();
    END IF;
END $$;

------------------------------------------------------------------------------------------- Groups

CREATE FUNCTION {s}.note_turn() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO {s}.turns
    SELECT * FROM (VALUES (old.kind, old.grp), (new.kind, new.grp)) AS changed (kind, grp)
    WHERE grp IS NOT NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER note_turn_insert AFTER INSERT ON {s}.entries FOR EACH ROW
    WHEN (new.grp IS NOT NULL) EXECUTE FUNCTION {s}.note_turn();
CREATE TRIGGER note_turn_delete AFTER DELETE ON {s}.entries FOR EACH ROW
    WHEN (old.grp IS NOT NULL) EXECUTE FUNCTION {s}.note_turn();
CREATE TRIGGER note_turn_update AFTER UPDATE ON {s}.entries FOR EACH ROW
    WHEN (old.grp IS DISTINCT FROM new.grp OR (new.grp IS NOT NULL AND new.state NOT IN (0, 4)))
    EXECUTE FUNCTION {s}.note_turn();

-- For each of these groups that is out of order, the entry to change: one that is ready and no
-- longer first, or else a first one that waits for nothing.
CREATE FUNCTION {s}.out_of_turn(groups {s}.turns[])
RETURNS TABLE (kind integer, grp text, place tid, state smallint) LANGUAGE sql STABLE AS $$
    SELECT g.kind, g.grp, coalesce(holder.ctid, front.ctid), coalesce(holder.state, front.state)
    FROM unnest(groups) g
    JOIN LATERAL (
        SELECT ctid, state FROM {s}.entries
        WHERE kind + 0 = g.kind AND grp = g.grp AND state <> 3 ORDER BY number LIMIT 1
    ) front ON front.state IN (1, 2)
    LEFT JOIN LATERAL (
        SELECT ctid, state FROM {s}.entries
        WHERE kind + 0 = g.kind AND grp = g.grp AND state + 0 IN (0, 4) LIMIT 1
    ) holder ON true
    WHERE holder.state = 0 OR (holder.state IS NULL AND front.state = 1)
$$;

-- Ends every step. It holds its lock until the commit, so it never waits for another: a group whose
-- entry is locked is left for the next step.
CREATE FUNCTION {s}.pass_turns() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    groups {s}.turns[];
BEGIN
    IF NOT EXISTS (SELECT FROM {s}.turns) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock('{s}.turns'::regclass::oid::integer, 0);
    WITH noted AS (DELETE FROM {s}.turns RETURNING *)
    SELECT array_agg((kind, grp)::{s}.turns) INTO groups FROM (SELECT DISTINCT * FROM noted) g;
    -- Once to take a turn away, and once to give it.
    FOR pass IN 1..2 LOOP
        WITH wrong AS MATERIALIZED (SELECT * FROM {s}.out_of_turn(groups)),
        changed AS (
            UPDATE {s}.entries SET state = 1 - state WHERE ctid = ANY (ARRAY (
                SELECT e.ctid FROM wrong JOIN {s}.entries e ON e.ctid = wrong.place
                FOR UPDATE OF e SKIP LOCKED
            )) RETURNING kind, grp, state
        )
        SELECT array_agg((kind, grp)::{s}.turns) INTO groups
        FROM (SELECT kind, grp COLLATE "C" FROM wrong EXCEPT SELECT kind, grp FROM changed WHERE state = 0) g;
        IF groups IS NULL THEN
            RETURN;
        END IF;
    END LOOP;
    INSERT INTO {s}.turns SELECT * FROM unnest(groups);
END $$;

------------------------------------------------------------------------------------------- Writes

-- The type with this name, after adding it or those of its fields that are new.
CREATE FUNCTION {s}.kind(wanted text, given text[]) RETURNS {s}.kinds LANGUAGE plpgsql AS $$
DECLARE
    known {s}.kinds;
BEGIN
    SELECT * INTO known FROM {s}.kinds WHERE name = wanted;
    IF known.fields @> given THEN
        RETURN known;
    ELSIF known.id IS NULL AND (SELECT count(*) FROM {s}.kinds) >= 1024 THEN
        RAISE 'a space may hold at most 1024 types' USING ERRCODE = 'CB007';
    END IF;
    INSERT INTO {s}.kinds AS k (name, fields) VALUES (wanted, given)
    ON CONFLICT (name) DO UPDATE
    SET fields = k.fields || ARRAY (SELECT f FROM unnest(given) f WHERE f <> ALL (k.fields))
    RETURNING * INTO known;
    IF cardinality(known.fields) > 256 THEN
        RAISE 'a type may have at most 256 indexed fields' USING ERRCODE = 'CB007';
    END IF;
    RETURN known;
END $$;

-- Turns writes into rows. A row's lease holds its mode for now: null to insert, 1 to update and 2 for
-- either.
CREATE FUNCTION {s}.rows_of(writes json, payloads bytea) RETURNS {s}.entries[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY (
        WITH shapes AS MATERIALIZED (
            SELECT k.id, k.fields, given.fields AS given, given.entries,
                k.fields[:cardinality(given.fields)] = given.fields AS is_arranged
            FROM json_to_recordset(writes) AS given (kind text, fields text[], entries json),
                {s}.kind(given.kind, given.fields) k
        ), numbered AS MATERIALIZED (
            SELECT nextval('{s}.counter') AS number, shapes.id AS kind, r.id, r.route, r.grp, r.start,
                r.length, r.size, r.mode, r.delay, r.lifetime, r.age, r.attempts, r.reason, r.dead,
                CASE WHEN is_arranged THEN r.keys
                    ELSE ARRAY (SELECT r.keys[array_position(given, f)] FROM unnest(fields) f)
                END AS keys
            FROM shapes, json_to_recordset(shapes.entries) AS r (
                id text, route bigint, grp text, keys bytea[], start integer, length integer,
                size integer, mode bigint, delay bigint, lifetime bigint, age bigint,
                attempts integer, reason text, dead boolean
            )
        )
        SELECT (
            number, number, now - coalesce(age, 0), now + delay, now + lifetime, mode, kind, size,
            coalesce(attempts, 0), route % partitions,
            CASE WHEN dead THEN 3 WHEN delay IS NOT NULL THEN 2 ELSE {s}.visible(grp) END,
            id, grp, reason, keys, substring(payloads FROM start + 1 FOR length)
        )::{s}.entries
        FROM numbered, (SELECT {s}.now() AS now, (SELECT partitions FROM {s}.space) OFFSET 0) space
    );
END $$;

-- Removes the entries of the leases that are `completed`, and stores `given`.
CREATE FUNCTION {s}.store(given {s}.entries[], completed bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    replaces boolean := EXISTS (SELECT FROM unnest(given) WHERE lease IS NOT NULL);
    missing integer := cardinality(given);
    stored integer;
    failed record;
BEGIN
    LOOP
        IF replaces THEN
            UPDATE {s}.entries e
            SET (revision, written, due, expires, lease, size, attempts, partition, state, grp, reason,
                    keys, payload)
                = (r.revision, r.written, r.due, r.expires, NULL, r.size, r.attempts, r.partition,
                    r.state, r.grp, r.reason, r.keys, r.payload)
            FROM unnest(given) r
            WHERE r.lease IS NOT NULL AND (e.kind, e.id) = (r.kind, r.id) AND e.revision <> r.revision
                AND (e.state + 0 < 3 OR e.lease + 0 = ANY (completed));
            GET DIAGNOSTICS stored = ROW_COUNT;
            missing := missing - stored;
        END IF;
        IF completed <> '{}' THEN
            DELETE FROM {s}.entries WHERE lease = ANY (completed);
        END IF;
        EXIT WHEN missing = 0;
        INSERT INTO {s}.entries
        SELECT number, revision, written, due, expires, NULL, kind, size, attempts, partition, state,
            id, grp, reason, keys, payload
        FROM unnest(given) WHERE lease IS DISTINCT FROM 1 ON CONFLICT (kind, id) DO NOTHING;
        GET DIAGNOSTICS stored = ROW_COUNT;
        missing := missing - stored;
        EXIT WHEN missing = 0;

        SELECT r.lease AS mode, e.state, format('%s %s', k.name, to_json(r.id)) AS name INTO failed
        FROM unnest(given) r JOIN {s}.kinds k ON k.id = r.kind
        LEFT JOIN {s}.entries e ON (e.kind, e.id) = (r.kind, r.id)
        WHERE e.revision IS DISTINCT FROM r.revision LIMIT 1;
        IF NOT FOUND THEN
            RAISE 'an entry is written twice in one step' USING ERRCODE = 'CB007';
        ELSIF failed.mode IS NULL THEN
            RAISE 'there is already an entry %', failed.name USING ERRCODE = 'CB001', DETAIL = failed.name;
        ELSIF failed.mode = 1 AND failed.state IS NULL THEN
            RAISE 'there is no entry %', failed.name USING ERRCODE = 'CB002', DETAIL = failed.name;
        ELSIF failed.state >= 3 THEN
            RAISE 'the entry % is leased or dead, so it cannot be replaced', failed.name
                USING ERRCODE = 'CB003', DETAIL = failed.name;
        END IF;
        -- Another writer came between the two statements, so they run again.
    END LOOP;
END $$;

CREATE FUNCTION {s}.check_room(given {s}.entries[], completed bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    growth bigint := (SELECT sum(size) FROM unnest(given));
    used bigint := (SELECT coalesce(sum(bytes), 0) FROM {s}.tallies);
    capacity bigint := (SELECT capacity FROM {s}.space);
    -- Only completions make room, so their results may go well past the capacity.
    most numeric := capacity * CASE WHEN completed = '{}' THEN 1.0 ELSE 2.0 END;
BEGIN
    IF used + growth > most THEN
        growth := growth - (
            SELECT coalesce(sum(size), 0) FROM (
                SELECT kind, id, size FROM {s}.entries WHERE lease = ANY (completed)
                UNION
                SELECT kind, id, e.size FROM unnest(given) r JOIN {s}.entries e USING (kind, id)
            ) freed
        );
        IF growth > most THEN
            RAISE 'a write of % bytes can never fit in a capacity of %', growth, capacity
                USING ERRCODE = 'CB007';
        ELSIF growth > 0 AND used + growth > most THEN
            RAISE 'the space is full' USING ERRCODE = 'CB004';
        END IF;
    END IF;
END $$;

-- A node's step: completes leases and makes writes, all or none.
CREATE FUNCTION {s}.put(completed bigint[], writes json, payloads bytea) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    given {s}.entries[];
    ended integer;
BEGIN
    IF completed <> '{}' THEN
        DELETE FROM {s}.live_leases WHERE token = ANY (completed);
        GET DIAGNOSTICS ended = ROW_COUNT;
        IF ended < cardinality(completed) THEN
            RAISE 'the lease is lost' USING ERRCODE = 'CB005';
        END IF;
    END IF;
    IF writes IS NULL THEN
        DELETE FROM {s}.entries WHERE lease = ANY (completed);
    ELSE
        given := {s}.rows_of(writes, payloads);
        PERFORM {s}.check_room(given, completed);
        PERFORM {s}.store(given, completed);
    END IF;
END $$;

-- Writes inside an application's own transaction, which may be long and at any isolation level. So it
-- reads nothing that other writers change, and leaves groups to the nodes.
CREATE FUNCTION {s}.write(writes text, payloads bytea) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off
SET array_nulls = on AS $$
BEGIN
    IF (SELECT is_full FROM {s}.space) THEN
        RAISE 'the space is full' USING ERRCODE = 'CB004';
    END IF;
    PERFORM {s}.store({s}.rows_of(writes::json, payloads), '{}');
    -- Transactions that notify commit one at a time, so only one of those that are open does.
    IF pg_try_advisory_xact_lock('{s}.entries'::regclass::oid::integer, 0) THEN
        PERFORM pg_notify('{name}', '');
    END IF;
END $$;

------------------------------------------------------------------------------------------- Leases

-- Returns the entries of a lease that has been removed.
CREATE FUNCTION {s}.give_back(ended {s}.leases, how text, why text, wait bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF wait IS NULL THEN
        -- One wait for all, so that entries which were taken together return together.
        SELECT least(ended.first_wait * 2 ^ least(max(attempts) - 1, 64), ended.longest_wait)
            * (1 - 0.2 * random())
        INTO wait FROM {s}.entries WHERE lease = ended.token;
    END IF;
    UPDATE {s}.entries
    SET lease = NULL, reason = coalesce(why, reason), attempts = attempts - (how = 'release')::integer,
        (state, due) = (
            SELECT next, CASE next WHEN 2 THEN {s}.now() + wait END
            FROM (SELECT CASE
                WHEN how = 'reject' OR (how = 'fail' AND attempts >= ended.attempts) THEN 3
                WHEN wait > 0 THEN 2
                ELSE {s}.visible(grp)
            END AS next) chosen
        )
    WHERE lease = ended.token;
END $$;

CREATE FUNCTION {s}.settle(held bigint, how text, why text, wait bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ended {s}.leases;
BEGIN
    IF how = 'renew' THEN
        UPDATE {s}.live_leases SET until = {s}.now() + length WHERE token = held;
    ELSE
        DELETE FROM {s}.live_leases WHERE token = held RETURNING * INTO ended;
    END IF;
    IF NOT FOUND THEN
        RAISE 'the lease is lost' USING ERRCODE = 'CB005';
    ELSIF how <> 'renew' THEN
        PERFORM {s}.give_back(ended, how, why, wait);
    END IF;
END $$;

CREATE FUNCTION {s}.condemn(kinds text[], ids text[], revisions bigint[], reasons text[]) RETURNS void
LANGUAGE sql AS $$
    UPDATE {s}.entries e SET state = 3, reason = c.reason
    FROM unnest(kinds, ids, revisions, reasons) c (kind, id, revision, reason)
    JOIN {s}.kinds k ON k.name = c.kind
    WHERE (e.kind, e.id, e.revision) = (k.id, c.id, c.revision) AND e.state + 0 < 2
$$;

-- Tells the node whose step made a dead letter, which logs it. A take sets no reason, so it pays nothing.
CREATE FUNCTION {s}.report_death() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE INFO USING ERRCODE = 'CB100', MESSAGE = coalesce(new.reason, ''), DETAIL = new.id,
        HINT = (SELECT name FROM {s}.kinds WHERE id = new.kind);
    RETURN NULL;
END $$;

CREATE TRIGGER report_death AFTER UPDATE OF reason ON {s}.entries FOR EACH ROW
    WHEN (new.state = 3 AND old.state <> 3) EXECUTE FUNCTION {s}.report_death();

CREATE FUNCTION {s}.withdraw(contender bigint) RETURNS void LANGUAGE sql
    AS $$ DELETE FROM {s}.contenders WHERE id = contender $$;

--------------------------------------------------------------------------------------------- Time

-- When something next comes due.
CREATE FUNCTION {s}.next_due() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN least(
        (SELECT due FROM {s}.entries WHERE due IS NOT NULL ORDER BY due LIMIT 1),
        (SELECT expires FROM {s}.entries WHERE expires IS NOT NULL AND state < 3 ORDER BY 1 LIMIT 1),
        (SELECT min(CASE WHEN session IS NULL OR session IN (SELECT id FROM {s}.live_sessions)
            THEN until ELSE 0 END) FROM {s}.leases),
        (SELECT min(until) FROM {s}.sessions)
    );
END $$;

-- Does what has come due, a bounded amount at a time, and gives the number of entries that expired.
CREATE FUNCTION {s}.tick() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    now bigint := {s}.now();
    ended {s}.leases;
    expired bigint;
BEGIN
    DELETE FROM {s}.sessions
    WHERE id = ANY (ARRAY (SELECT id FROM {s}.sessions WHERE until <= now FOR UPDATE SKIP LOCKED));
    IF FOUND THEN
        PERFORM {s}.note_change(0);
        DELETE FROM {s}.contenders WHERE ctid = ANY (ARRAY (
            SELECT ctid FROM {s}.contenders WHERE session NOT IN (SELECT id FROM {s}.sessions)
            FOR UPDATE SKIP LOCKED
        ));
    END IF;
    FOR ended IN
        DELETE FROM {s}.leases WHERE token = ANY (ARRAY (
            SELECT token FROM {s}.leases
            WHERE until <= now OR (session IS NOT NULL AND session NOT IN (SELECT id FROM {s}.live_sessions))
            LIMIT 1000 FOR UPDATE SKIP LOCKED
        )) RETURNING *
    LOOP
        IF ended.session IS NULL OR ended.session IN (SELECT id FROM {s}.live_sessions) THEN
            PERFORM {s}.give_back(ended, 'fail', 'its lease ran out', NULL);
        ELSE
            PERFORM {s}.give_back(ended, 'fail', 'its node is gone', 0);
        END IF;
    END LOOP;
    DELETE FROM {s}.entries WHERE ctid = ANY (ARRAY (
        SELECT ctid FROM {s}.entries WHERE expires <= now AND state < 3
        ORDER BY expires LIMIT 10000 FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS expired = ROW_COUNT;
    UPDATE {s}.entries SET state = {s}.visible(grp), due = NULL WHERE ctid = ANY (ARRAY (
        SELECT ctid FROM {s}.entries WHERE due <= now ORDER BY due LIMIT 10000 FOR UPDATE SKIP LOCKED
    ));
    RETURN expired;
END $$;

-- A node's regular look at the space. With `announces`, it tells the other nodes to look too.
CREATE FUNCTION {s}.survey(node text, announces boolean, OUT due_in bigint, OUT expired bigint)
LANGUAGE plpgsql AS $$
BEGIN
    due_in := {s}.next_due() - {s}.now();
    expired := 0;
    IF due_in <= 0 THEN
        expired := {s}.tick();
        due_in := {s}.next_due() - {s}.now();
        announces := true;
    END IF;
    UPDATE {s}.space SET is_full = NOT is_full WHERE ctid = ANY (ARRAY (
        SELECT ctid FROM {s}.space
        WHERE is_full <> (SELECT coalesce(sum(bytes), 0) >= capacity FROM {s}.tallies)
        FOR UPDATE SKIP LOCKED
    ));
    PERFORM {s}.pass_turns();
    IF announces THEN
        PERFORM pg_notify('{name}', node);
    END IF;
END $$;

----------------------------------------------------------------------------------------- Sessions

CREATE FUNCTION {s}.beat(own bigint, lease bigint, given bytea, claims text[], releases bigint[])
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    has_changed boolean := own IS NULL OR lease = 0;
BEGIN
    -- So that tokens rise in the order in which seats are given.
    IF own IS NULL OR claims <> '{}' OR releases <> '{}' THEN
        PERFORM pg_advisory_xact_lock('{s}.seats'::regclass::oid::integer, 0);
    END IF;
    IF own IS NULL THEN
        IF (SELECT count(*) FROM {s}.live_sessions) >= 256 THEN
            RAISE 'a cluster may have at most 256 nodes' USING ERRCODE = 'CB007';
        END IF;
        INSERT INTO {s}.sessions VALUES (nextval('{s}.counter'), {s}.now() + lease, given)
        RETURNING id INTO own;
    ELSE
        SELECT has_changed OR record <> given INTO has_changed FROM {s}.sessions
        WHERE id = own AND until > {s}.now() FOR UPDATE;
        IF NOT FOUND THEN
            RAISE 'this node is out of the cluster' USING ERRCODE = 'CB006';
        END IF;
        UPDATE {s}.sessions SET until = {s}.now() + lease, record = given WHERE id = own;
    END IF;
    DELETE FROM {s}.seats WHERE token = ANY (releases) AND session = own;
    has_changed := has_changed OR FOUND;
    INSERT INTO {s}.seats SELECT name, own, nextval('{s}.counter') FROM unnest(claims) name
    ON CONFLICT DO NOTHING;
    IF has_changed OR FOUND THEN
        PERFORM {s}.note_change(0), pg_notify('{name}', '');
    END IF;
    IF lease = 0 THEN
        DELETE FROM {s}.sessions WHERE id = own;
        DELETE FROM {s}.contenders WHERE session = own;
    END IF;
    RETURN own;
END $$;
