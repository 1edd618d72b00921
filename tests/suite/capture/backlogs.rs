//! Each shape of backlog is read in its own way.

use super::{initialised, shadow};
use crate::support::{Proxy, Scenario};

const ITEMS: &str = "create table item(id int primary key, version int);
                     insert into item select generate_series(1, 100), 0";
const HOT_UPDATES: &str = "do $$ begin for n in 1..300 loop update item set version = n; end loop; end $$";

#[test]
fn hot_rows_move_once_with_or_without_new_rows_behind_them() {
    let s = initialised(ITEMS);
    s.sql(HOT_UPDATES);
    s.run("load").counts("upserted=100 deleted=0");
    s.assert_same("item");
    s.sql(&format!("{HOT_UPDATES}; insert into item select generate_series(101, 3100); delete from item where id = 1"));
    s.run("load").counts("upserted=3099 deleted=1");
    s.assert_same("item");
}

#[test]
fn few_changes_keep_their_order_in_a_shadow_that_has_held_many() {
    let s = initialised(ITEMS);
    // It keeps the shadow from being truncated.
    let mut old = s.source.session();
    old.sql(&format!("begin isolation level repeatable read; select from {} limit 1", shadow(&s)));
    s.sql(HOT_UPDATES);
    s.run("load");
    s.sql("insert into item values (300); insert into item values (200); insert into item values (400)");
    s.run("load");
    assert_eq!(s.target.database.lines("select id from item where id > 100 order by ctid"), ["300", "200", "400"]);
}

#[test]
fn package_reads_its_own_changes_and_not_all_that_wait() {
    let s = Scenario::postgres();
    s.sql(ITEMS);
    s.configure("max_package_rows = 2000");
    s.run("init");
    // The planner then prefers to read and sort them all, as it does by itself for millions.
    s.sql(&format!("alter database {} set random_page_cost = 1000", s.source.name));
    s.sql(&format!("alter table {} set (autovacuum_enabled = off)", shadow(&s)));
    s.sql("insert into item select generate_series(101, 60100)");
    s.run("load");
    s.assert_same("item");
    s.source.wait_for_statistics();
    let read = s.source.value("select idx_tup_read / 60000 from pg_stat_user_indexes where relname ~ '^shadow_'");
    assert!((1..8).contains(&read.parse::<u32>().unwrap()), "each change was read {read} times");
}

#[test]
fn many_quiet_tables_are_asked_at_once_while_their_shadow_is_small() {
    let s = initialised(
        "do $$ begin for n in 1..60 loop execute format('create table t%s(id int primary key)', n); end loop; end $$",
    );
    let searches = || {
        s.source.wait_for_statistics();
        s.source.value("select idx_scan from pg_stat_user_indexes where relname ~ '^shadow_'").parse::<u32>().unwrap()
    };
    // This change commits after a cut that has passed its transaction.
    let mut slow = s.source.session();
    slow.sql("begin; insert into t1 values (1)");
    s.sql("insert into t2 values (1)");
    s.run("load").counts("upserted=1");
    slow.sql("commit");
    let before = searches();
    // The purge that would follow asks after few captures at a time.
    s.kill_at("load", "after-commit");
    let small = searches() - before;

    s.sql("insert into t3 select generate_series(1, 5000); insert into t4 values (1)");
    s.kill_at("load", "after-commit");
    let large = searches() - before - small;
    assert!(small < 60 && large >= 60, "{small} searches in the small shadow, and {large} in the large one");
    (1..=4).for_each(|number| s.assert_same(&format!("t{number}")));
}

#[test]
fn tables_of_one_request_are_all_asked_for_before_the_first_is_staged() {
    let s = initialised(
        "create table a(id int primary key); create table b(like a including all); create table c(like a including all)",
    );
    let proxy = Proxy::to(s.source.port);
    s.edit_config(&s.source.url(), &s.source.url_as("app", proxy.port));
    s.sql("insert into a values (1); insert into b select generate_series(1, 5000); insert into c values (3)");
    proxy.record();
    s.kill_at("load", "after-stage");
    assert_eq!(proxy.times_sent("COPY ("), 3);

    proxy.record();
    s.run("load").counts("upserted=5002");
    assert_eq!(proxy.times_sent("COPY ("), 3);
    ["a", "b", "c"].iter().for_each(|table| s.assert_same(table));
}

#[test]
fn few_keys_are_looked_up_in_their_own_partitions_alone() {
    let s = initialised(
        "create table visit(day date, id int, note text, primary key (day, id)) partition by range (day);
         create table visit_rest partition of visit default;
         do $$ begin for n in 0..24 loop
           execute format('create table visit_%s partition of visit for values from (%L) to (%L)',
             n, date '2024-01-01' + n, date '2024-01-02' + n);
         end loop; end $$;
         insert into visit select date '2024-01-01' + n % 30, n from generate_series(1, 600) n",
    );
    s.sql(
        "update visit set day = '2024-01-05' where id = 1; delete from visit where id = 2;
         insert into visit values ('infinity', -2147483648), ('0044-03-15 BC', 1)",
    );
    // Planning a lookup in this partition would wait for its index.
    let mut other = s.source.session();
    other.sql("begin; alter index visit_20_pkey set tablespace pg_default");
    s.run("load").counts("upserted=3 deleted=2");
    other.sql("rollback");
    s.assert_same("visit");

    s.sql("update visit set note = 'many'");
    s.run("load").counts("upserted=601");
    s.assert_same("visit");
}

/// How often the load has searched the table's index.
fn searches_of_a_load(s: &Scenario, table: &str, counts: &str) -> u32 {
    let searches = || {
        s.source.wait_for_statistics();
        let query = format!("select sum(idx_scan) from pg_stat_user_indexes where relname = '{table}'");
        s.source.value(&query).parse::<u32>().unwrap()
    };
    let before = searches();
    s.run("load").counts(counts);
    searches() - before
}

#[test]
fn changes_to_much_of_a_table_are_read_in_one_pass() {
    for (settings, marking) in [
        ("", "delete from line where number = 7"),
        ("write = 'history'", "delete from line where number = 7"),
        (
            "write = 'flag'\ndelete_field = 'gone'\ndelete_values = ['true']",
            "update line set gone = true where number = 7",
        ),
    ] {
        let s = Scenario::postgres();
        s.configure_table("line", settings);
        s.sql(
            "create table line(day date, number smallint, note text, gone bool, primary key (day, number));
             insert into line select date '2024-01-01' + n / 100, n % 100, 'old' from generate_series(0, 19999) n",
        );
        s.run("init");
        s.sql(&format!(
            "update line set note = null where number >= 20; delete from line where number = 50; {marking};
             insert into line values ('-infinity', -32768), ('infinity', 32767), ('2024-01-01', 100);
             update line set number = 101 where number = 0"
        ));
        assert!(searches_of_a_load(&s, "line", "upserted=16003 deleted=600") < 10, "{settings}");
        s.run("verify").counts("compared=19603 missing=0 extra=0 different=0");
    }
}

#[test]
fn many_changes_in_a_table_that_has_outgrown_its_statistics_are_still_searched_for() {
    let s = initialised("create table item(id int primary key, filler text) with (autovacuum_enabled = off)");
    s.sql("analyze item; insert into item select n, repeat('x', 200) from generate_series(1, 40000) n");
    s.run("load");
    s.sql("update item set filler = null where id % 2 = 0");
    assert!(searches_of_a_load(&s, "item", "upserted=20000") >= 20000);
}
