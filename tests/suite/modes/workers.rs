//! First loads on several connections.

use crate::common::feed::SECRET;
use crate::support::{Scenario, wait_until};

fn scenario(target: &str, settings: &str) -> Scenario {
    let s = Scenario::postgres();
    s.configure(&format!("workers = 4\n{target}\n[[table]]\nname = 'public.*'\n{settings}"));
    s
}

#[test]
fn each_write_mode_gets_each_row_once_under_writes_and_kills() {
    for settings in [
        "",
        "write = 'flag'\naudit = true",
        "write = 'append'",
        "write = 'history'",
        "write = 'ledger'\nmeasures = 'n'",
        "delta = 'full'",
    ] {
        let s = scenario("max_package_rows = 10", &format!("{settings}\ntypes = {{ small = 'smallint' }}"));
        s.sql(
            "create table t(id uuid primary key default gen_random_uuid(), n int, small int);
             insert into t(n, small) select n, n % 25 / 24 * 70000 from generate_series(1, 200) n; analyze",
        );
        for failpoint in ["after-stage:3", "before-commit:3", "after-commit:6"] {
            s.kill_at("init", failpoint);
        }
        s.attempt("init").exits(3).counts("parked_total=8");
        s.holds_in_part("t", "select id, n from t where small = 0")
            .unwrap_or_else(|fault| panic!("{settings}: {fault}"));
        s.sql("update t set small = 1 where small > 0");
        s.run("load").counts("parked_total=0");
        s.run("verify").counts("compared=200");
    }
}

#[test]
fn ranges_meet_for_keys_of_mixed_types_and_for_hashed_ones() {
    for settings in ["", "mask = { name = 'hash' }"] {
        let s = scenario(&format!("max_package_rows = 7\n{SECRET}"), settings);
        s.sql(
            "create extension citext; create table t(name citext, n int, primary key (name, n));
             insert into t select (array['a', 'A', 'b', 'Z'])[n % 4 + 1], n from generate_series(1, 100) n; analyze",
        );
        s.run("init").counts("upserted=100");
        s.run("verify").counts("compared=100 missing=0 extra=0");
    }
}

#[test]
fn counted_ranges_meet_across_a_gap_in_the_keys() {
    for settings in ["", "write = 'append'"] {
        let s = scenario("max_package_rows = 10", settings);
        s.sql(
            "create table t(id smallint primary key);
             insert into t select n from generate_series(32568, 32767) n where n not between 32590 and 32629; analyze",
        );
        s.kill_at("init", "after-commit:5");
        s.run("init");
        s.holds_in_part("t", "select id from t").unwrap();
        s.run("verify").counts("compared=160 missing=0 extra=0");
    }
}

#[test]
fn workers_write_side_by_side_and_give_way_to_a_migration() {
    let s = scenario("", "");
    s.sql(
        "create table t(id int primary key, filler text);
         insert into t select n, repeat('x', 4000) from generate_series(1, 20000) n; analyze",
    );
    s.target.database.sql(
        "create table t(id int primary key, filler text);
         create function held() returns trigger language plpgsql set lock_timeout = 0
         as 'begin perform pg_advisory_xact_lock_shared(1); return new; end';
         create trigger held before insert on t for each row execute function held()",
    );
    let mut gate = s.target.database.session();
    gate.sql("select pg_advisory_lock(1)");
    let init = s.spawn("init");
    wait_until("four workers write", || s.target.database.our_sessions("wait_event = 'advisory'") == 4);
    s.sql("set lock_timeout = '20s'; alter table t add extra int");
    gate.sql("select pg_advisory_unlock(1)");
    init.wait().exits(0);
    s.assert_same("t");
}

#[test]
fn a_limit_on_connections_only_makes_them_fewer() {
    for side in [0, 1] {
        let s = scenario("max_package_rows = 10", "");
        s.sql("create table t(id int primary key); insert into t select generate_series(1, 200); analyze");
        let (database, limit) = [(&s.source, 5), (&s.target.database, 2)][side];
        let name = database.value("select current_database()");
        database.admin().sql(&format!("alter database {name} connection limit {limit}"));
        s.run("init").counts("upserted=200");
        s.run("verify").counts("compared=200");
    }
}

#[test]
fn one_worker_tries_the_way_to_a_large_table_that_has_its_index() {
    let s = Scenario::postgres();
    s.sql(
        "create table item(id int primary key) with (autovacuum_enabled = off);
         insert into item select generate_series(1, 60000)",
    );
    s.source.admin().sql("update pg_class set reltuples = 400000 where oid = 'item'::regclass");
    s.target.database.sql("create table item(id int primary key)");
    s.kill_at("init", "after-stage:2");
    assert_eq!(s.target.database.value("select count(*), max(id) from item"), "25000|25000");
    s.sql("delete from item where id % 1000 = 0");
    s.run("init");
    s.assert_same("item");
}

#[test]
fn a_full_package_that_holds_the_last_row_ends_the_first_load() {
    for (rows, state) in [(40, "state=live"), (41, "state=loading")] {
        let s = scenario("max_package_rows = 10", "");
        s.sql(&format!("create table t(id int primary key); insert into t select generate_series(1, {rows}); analyze"));
        s.kill_at("init", "after-commit:5");
        s.attempt("status").shows("public.t", state);
        s.assert_holds("t", "select * from t where id <= 40");
    }
}
