//! What the service does on a bad day, played by a proxy. Append tables show a row that lands twice.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{QUERY, SnowflakeTarget, proxied, refusal};
use crate::support::{HttpProxy, Message, Scenario, TestTarget, wait_until};

/// Parts of the request that stages rows, and of the one that writes them to the table.
const STAGE: &str = "FLATTEN";
const APPEND: &str = r#"\"EVENT\" (\"ID\""#;

fn events() -> (Scenario<SnowflakeTarget>, HttpProxy) {
    let (s, proxy) = proxied("[[table]]\nname = \"public.event\"\nwrite = \"append\"");
    s.sql("create table event(id serial primary key, note text); insert into event(note) values ('first')");
    s.run("init");
    proxy.reset();
    (s, proxy)
}

fn add_event(s: &Scenario<SnowflakeTarget>) {
    s.sql("insert into event(note) values ('hunter2')");
}

fn load_one(s: &Scenario<SnowflakeTarget>, proxy: &HttpProxy) {
    add_event(s);
    s.run("load").counts("upserted=1");
    proxy.assert_spent();
    s.assert_same("event");
}

/// A `load` that meets a fault may give up or try again. Either way, the next one ends with each row once.
fn load_twice(s: &Scenario<SnowflakeTarget>, proxy: &HttpProxy) {
    add_event(s);
    s.attempt("load");
    proxy.assert_spent();
    s.run("load");
    s.assert_same("event");
}

#[test]
fn requests_are_sent_again_under_their_id() {
    let (s, proxy) = events();
    proxy.on("login-request", "").answer(Message::reply(503, ""));
    let times = Arc::new(Mutex::new(Vec::new()));
    let seen = times.clone();
    proxy.on(QUERY, STAGE).times(2).handle(move |request, server| {
        let mut seen = seen.lock().unwrap();
        seen.push(Instant::now());
        if seen.len() == 1 { Some(Message::reply(429, "").with("Retry-After", "2")) } else { request.send(server).ok() }
    });
    proxy.on(QUERY, APPEND).answer(Message::reply(502, "<html>"));
    proxy.on(QUERY, APPEND).lose_reply();
    proxy.on(QUERY, "\"COMMIT\"").lose_reply();
    load_one(&s, &proxy);

    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_secs(2), "Retry-After was not kept");
    let tries = proxy.requests(QUERY, APPEND);
    let again = |count| format!("{}&retry=true&retryCount={count}", tries[0].start);
    assert_eq!([&tries[1].start, &tries[2].start], [&again(1), &again(2)]);
}

#[test]
fn long_statement_is_polled_and_its_token_renewed() {
    let (s, proxy) = events();
    let running = |code| {
        let data = json!({"queryId": "01ab", "getResultUrl": "/queries/01ab/result"});
        Message::reply(200, json!({"success": true, "code": code, "data": data}))
    };
    let expired = || refusal("390112", "", "Your session has expired.");
    let result = Arc::new(Mutex::new(None));
    let kept = result.clone();
    proxy.on(QUERY, STAGE).answer(expired());
    proxy.on(QUERY, APPEND).handle(move |request, server| {
        *kept.lock().unwrap() = request.send(server).ok();
        Some(running("333333"))
    });
    for reply in [running("333334"), Message::reply(504, ""), expired(), running("333333")] {
        proxy.on("GET /queries/01ab/result", "").answer(reply);
    }
    proxy.on("GET /queries/01ab/result", "").handle(move |_, _| result.lock().unwrap().take());
    load_one(&s, &proxy);
    assert_eq!((proxy.requests("token-request", "RENEW").len(), proxy.requests(QUERY, APPEND).len()), (2, 1));
}

#[test]
fn lost_session_or_transaction_lands_nothing() {
    let (s, proxy) = events();
    let gone = || refusal("390114", "", "Authentication token has expired.");
    // Outside a transaction, nobody needs to know.
    proxy.on(QUERY, "").answer(gone());
    proxy.on(QUERY, "\"BEGIN\"").answer(gone());
    load_one(&s, &proxy);

    // As Snowflake does to the transaction of a process that has stalled.
    let roll_back_first = |request: Message, server| {
        let rollback =
            Message::request("POST", "/queries/v1/query-request?requestId=1", json!({"sqlText": "ROLLBACK"}));
        rollback.with("Authorization", request.header("Authorization")?).send(server).ok()?;
        request.send(server).ok()
    };
    for statement in [APPEND, "\"COMMIT\""] {
        proxy.on(QUERY, statement).handle(roll_back_first);
        load_twice(&s, &proxy);
    }
    // As if a repeated request staged its row twice.
    proxy.on(QUERY, "hunter2").handle(|request, server| {
        let start = request.start.replace("requestId=", "requestId=twin");
        let mut twin = request.json();
        for rows in twin["bindings"].as_object_mut()?.values_mut() {
            if !rows["value"].as_str()?.contains("hunter2") {
                rows["value"] = json!("[]");
            }
        }
        Message { start, body: twin.to_string().into(), ..request.clone() }.send(server).ok()?;
        request.send(server).ok()
    });
    load_twice(&s, &proxy);
    proxy.on(QUERY, APPEND).answer(gone());
    load_twice(&s, &proxy);
}

#[test]
fn failed_statement_is_rolled_back_and_its_row_is_not_quoted() {
    let (s, proxy) = events();
    proxy.on(QUERY, APPEND).always().answer(refusal("100078", "22000", "String 'hunter2' is too long"));
    add_event(&s);
    let load = s.attempt("--log-level debug load").exits(3).says("100078").says("01ab-cd").never_says("hunter2");
    load.shows("public.event", "state=stopped");
    let requests = proxy.requests(QUERY, "");
    let failed = requests.iter().position(|request| request.matches("", APPEND)).unwrap();
    assert_eq!(requests[failed + 1].json()["sqlText"], "ROLLBACK");

    proxy.reset();
    s.run("load");
    s.assert_same("event");
}

#[test]
fn idle_daemon_sends_nothing_and_a_stopped_one_cancels() {
    let (s, proxy) = events();
    let daemon = s.daemon();
    add_event(&s);
    s.wait_same("event");
    wait_until("ten intervals pass without a request", || {
        proxy.reset();
        sleep(Duration::from_secs(2));
        proxy.requests("", "").is_empty()
    });

    daemon.stop();

    // A stop waits only a moment for the rollback, which a loaded machine can miss.
    add_event(&s);
    let running = json!({"success": true, "code": "333333", "data": {"getResultUrl": "/queries/01ab/result"}});
    wait_until("a stop cancels the statement and rolls back", || {
        proxy.reset();
        proxy.on(QUERY, APPEND).answer(Message::reply(200, &running));
        proxy.on("GET /queries/01ab/result", "").always().answer(Message::reply(200, &running));
        let daemon = s.daemon();
        wait_until("the statement is polled", || !proxy.requests("GET /queries", "").is_empty());
        daemon.stop();
        !proxy.requests(QUERY, "ROLLBACK").is_empty()
    });
    let cancelled = proxy.requests("abort-request", "")[0].json();
    assert!(proxy.requests(QUERY, APPEND)[0].start.ends_with(cancelled["requestId"].as_str().unwrap()));
    proxy.reset();
    s.run("load");
    s.assert_same("event");
}

/// Snowflake enforces no key, so nothing but our own statement keeps a second head out.
#[test]
fn only_one_first_commit_wins() {
    let (s, proxy) = proxied("");
    s.sql("create table item(id int primary key); insert into item values (1)");
    let sent = Arc::new(Mutex::new(Vec::<Message>::new()));
    let earlier = sent.clone();
    // Just before the head is first written, a rival session does the same and commits.
    proxy.on(QUERY, "MERGE INTO").handle(move |request, server| {
        let earlier = earlier.lock().unwrap();
        let token = earlier.iter().find(|sent| sent.matches("login-request", ""))?.send(server).ok()?.json();
        let token = format!("Snowflake Token=\"{}\"", token["data"]["token"].as_str()?);
        let commit = Message::request("POST", "/queries/v1/query-request?requestId=1", json!({"sqlText": "COMMIT"}));
        let staging = earlier.iter().filter(|sent| sent.matches(QUERY, "sm_stage"));
        for step in staging.chain([&request, &commit]) {
            assert_eq!(step.clone().with("Authorization", &token).send(server).ok()?.json()["success"], true);
        }
        request.send(server).ok()
    });
    proxy.on("", "").always().handle(move |request, server| {
        sent.lock().unwrap().push(request.clone());
        request.send(server).ok()
    });
    s.run("init");
    let requests = proxy.requests(QUERY, "");
    let first = requests.iter().position(|request| request.matches("", "MERGE INTO")).unwrap();
    assert_eq!(requests[first + 1].json()["sqlText"], "ROLLBACK");
    assert_eq!(s.target.execute("SELECT 1 FROM {sm_head}").len(), 1);
    s.assert_same("item");
}

#[test]
fn result_files_are_fetched_again_where_they_broke() {
    let (s, proxy) = proxied("");
    s.sql("create table item(id int primary key, note text); insert into item select n, md5(n::text) from generate_series(1, 3500) n");
    s.run("init");
    proxy.on("GET /storage/", "").answer(Message::reply(503, ""));
    proxy.on("GET /storage/", "").rewrite(|reply| reply.body.truncate(reply.body.len() * 9 / 10));
    proxy.on("GET /storage/", "").answer(Message::reply(200, ""));
    s.run("verify").counts("compared=3500 missing=0 extra=0 different=0");
    proxy.assert_spent();
}
