//! What each connection sets, whatever the server, the database or the role has chosen.

/// The engine has deadlines of its own, and building an index may take hours. Not every version
/// has all of these.
pub(super) const NO_TIMEOUTS: &str = "
    SELECT set_config(name, '0', false) FROM pg_catalog.pg_settings
    WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_session_timeout')";

/// A queue's statistics are always out of date, so the planner is left no choice but the indexes that
/// the queries are written for.
const PLANS: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET enable_incremental_sort = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET max_parallel_workers_per_gather = 0; SET plan_cache_mode = force_generic_plan";

/// What the statements take for granted.
const MEANING: &str = "
    SET search_path = pg_catalog; SET default_transaction_isolation = 'read committed';
    SET standard_conforming_strings = on; SET array_nulls = on";

/// These free what a client that has gone silent was holding.
const SILENCE: &str = "
    SET lock_timeout = '5s'; SET idle_in_transaction_session_timeout = '10s';
    SET tcp_user_timeout = '10s'; SET tcp_keepalives_idle = '10s'; SET tcp_keepalives_interval = '3s'";

/// Anything less than `on` answers before a standby has the commit on disk. It is always set, so that
/// a reload of the server's settings cannot lower it. Only a warning tells that the wait was cancelled.
const DURABILITY: &str = "
    SET client_min_messages = warning;
    SELECT set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
        false)";

/// The statements for a connection that takes requests.
pub(super) fn all() -> String {
    [MEANING, NO_TIMEOUTS, PLANS, SILENCE, DURABILITY].join(";")
}
