use super::ITEM;
use crate::support::{Database, Proxy, Scenario, wait_until};

fn go_through(s: &Scenario, database: &Database, timeout: &str) -> Proxy {
    let proxy = Proxy::to(database.port);
    let line = format!("{}\"\ntimeout = \"{timeout}", database.url_as("app", proxy.port));
    s.edit_config(&database.url(), &line);
    proxy
}

fn loaded() -> Scenario {
    let s = Scenario::postgres();
    s.sql(ITEM);
    s.run("init");
    s
}

#[test]
fn silent_server_fails_a_command() {
    let s = loaded();
    let proxy = go_through(&s, &s.source, "1s");
    proxy.freeze();
    s.attempt("load").exits(1).says("no answer");
}

#[test]
fn daemon_gives_up_a_silent_source_and_goes_on_when_it_speaks() {
    let s = loaded();
    let proxy = go_through(&s, &s.source, "2s");
    let mut daemon = s.daemon();
    s.sql("insert into item values (2, 'b')");
    s.wait_same("item");
    proxy.freeze();
    s.sql("insert into item values (3, 'c')");
    daemon.wait_for_log("no answer");
    proxy.resume();
    s.wait_same("item");
}

#[test]
fn session_that_hangs_with_the_head_locked_is_ended() {
    let s = loaded();
    let target = &s.target.database;
    let hanging = Proxy::to(target.port);
    let front = go_through(&s, target, "3s");
    front.switch_to(hanging.port);
    let mut blocker = target.session();
    blocker.sql("begin; update item set name = 'held'");
    s.sql("update item set name = 'b'");
    // So many rows are applied before the commit is sent.
    s.sql("insert into item select generate_series(2, 30000), 'c'");
    let _daemon = s.daemon();
    wait_until("we wait for the row", || target.our_sessions("wait_event_type = 'Lock'") == 1);
    front.switch_to(target.port);
    hanging.freeze();
    blocker.sql("rollback");
    s.wait_same("item");
}

#[test]
fn statement_that_works_in_silence_is_left_to_finish() {
    let s = loaded();
    s.target.database.sql(
        "create function dawdle() returns trigger language plpgsql as 'begin perform pg_sleep(9); return new; end';
         create trigger dawdle before update on item for each row execute function dawdle()",
    );
    let _proxy = go_through(&s, &s.target.database, "4s");
    s.sql("update item set name = 'b'");
    s.run("load").counts("upserted=1").never_says("no answer");
}
