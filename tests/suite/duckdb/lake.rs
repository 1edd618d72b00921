//! A lake with a SQLite catalog, and its files in a folder.

use std::fs;

use super::fixture::{Duck, LAKE};
use super::shop;
use crate::support::{Scenario, TestTarget, eventually, lines, wait_until};

crate::common::target_suite!(Duck<LAKE>);

fn count(s: &Scenario<Duck<LAKE>>, rows: &str) -> usize {
    lines(&s.target.execute(&format!("SELECT count(*) FROM {rows}")))[0].parse().unwrap()
}

#[test]
#[ignore = "long: scripts/test SUITE runs it"]
fn small_files_are_joined_and_snapshots_expire_only_on_request() {
    let s = shop::<LAKE>();
    s.sql("create table log(id int primary key)");
    s.run("init");
    let first = lines(&s.target.execute("SELECT max(snapshot_id) FROM dwh.snapshots()")).remove(0);
    // Each round leaves a file in both tables, and a deleted row in the last one of `item`.
    let play = |rounds: std::ops::Range<i32>| {
        let daemon = s.daemon();
        for round in rounds {
            s.sql(&format!(
                "insert into item values ({round} * 2), ({round} * 2 + 1); insert into log values ({round});
                 update item set name = 'seen' where id = {round} * 2 - 1"
            ));
            s.wait_same("log");
        }
        daemon.stop();
        s.assert_same("item");
    };
    play(1..18);
    for table in ["item", "log", "sm_requests"] {
        let files = count(&s, &format!("ducklake_list_files('dwh', '{table}')"));
        assert!(files <= 8, "{table} has {files} files");
    }
    assert_eq!(count(&s, &format!("item AT (VERSION => {first})")), 1);

    let catalog = rusqlite::Connection::open(s.target.path()).unwrap();
    catalog.execute("UPDATE ducklake_snapshot SET snapshot_time = '2020-01-01 00:00:00+00'", []).unwrap();
    s.target.execute("CALL dwh.set_option('delete_older_than', '0 seconds')");
    s.configure("keep_snapshots = '7d'");
    let heads = || fs::read_dir(format!("{}/main/sm_head", s.target.data_path())).unwrap().count();
    let (before, mut round) = (heads(), 18);
    eventually(|| {
        play(round..round + 8);
        round += 8;
        let old = count(&s, "dwh.snapshots() WHERE snapshot_time < '2021-01-01'");
        if old == 0 { Ok(()) } else { Err(format!("{old} snapshots are left")) }
    });
    assert!(heads() < before + round as usize - 18, "no file was removed");
}

#[test]
fn file_that_cannot_be_read_is_not_taken_for_missing_rows() {
    let s = shop::<LAKE>();
    s.sql("insert into item select n, repeat('x', 50) || n from generate_series(2, 60000) n");
    s.configure("max_package_rows = 50000");
    s.run("init");
    let files = s.target.execute("SELECT data_file FROM ducklake_list_files('dwh', 'item') ORDER BY 1 DESC");
    fs::write(&lines(&files)[0], "").unwrap();
    assert!(!s.attempt("verify").says(".parquet").never_says("missing_keys").status.success());
}

#[test]
fn wide_rows_land_in_pieces_within_the_memory_limit() {
    let s = Scenario::<Duck<LAKE>>::new();
    s.configure("memory_limit = '128MB'");
    s.sql(
        "create table page(id int primary key, body text);
         insert into page select n, repeat(md5(n::text), 300) from generate_series(1, 20000) n",
    );
    s.run("init");
    s.sql("update page set id = -id where id > 15000; update page set body = 'new' where id in (1, 15000)");
    s.run("load").counts("upserted=5002 deleted=5000");
    let summary = "SELECT count(*), sum(id), sum(length(body)) FROM page";
    assert_eq!(lines(&s.target.execute(summary)), s.source.lines(summary));
}

#[test]
fn a_first_load_makes_its_tables_in_one_snapshot_and_a_waves_rows_in_one_file() {
    let s = Scenario::<Duck<LAKE>>::new();
    s.configure("workers = 4\nmax_package_rows = 10000");
    s.sql(
        "create table t(id int primary key, small numeric(4,1), large numeric(19,0), note text);
         insert into t select n, nullif(n % 77, 0) / 10.0, -n * 1e14, nullif(repeat('é', n % 9), '')
         from generate_series(1, 40000) n;
         create table unfilled(id int primary key); analyze",
    );
    s.run("init").counts("upserted=40000");
    assert_eq!(count(&s, "dwh.snapshots() WHERE map_contains(changes, 'tables_created')"), 1);
    assert_eq!(count(&s, "ducklake_list_files('dwh', 't')"), 1);
    s.assert_same("t");
}

#[test]
fn a_table_that_is_altered_while_its_capture_waits_gets_its_new_shape() {
    let s = shop::<LAKE>();
    let mut writer = s.source.session();
    writer.sql("begin; insert into item values (2)");
    let init = s.spawn("init");
    wait_until("the lake has the table", || !s.target.columns("item").is_empty());
    writer.sql("alter table item add price int default 7, alter name type varchar(9); commit");
    init.wait().exits(0);
    s.assert_same("item");
}
