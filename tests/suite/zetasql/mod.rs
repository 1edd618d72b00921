//! Google's own analyser of BigQuery's SQL, on the statements that loads send. The emulator's SQL runs on DuckDB, whose
//! rules for names and types are looser.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::bigquery::{NEW_JOB, proxied};
use crate::common::modes::{MODES, load_columns_named_like_aliases};
use crate::support::{Message, TestTarget, tool};

/// One column has the name of the emulator's project.
const EVERY_TYPE: &str = "create table typed(
    a text, b date, c timestamptz, d numeric(12,2), e bool, f timestamp, g bytea, h float8, i time, j jsonb, k numeric,
    local text, primary key (a, b, c, d, g))";
const TYPED_ROWS: &str = r"insert into typed select n, '2024-02-29', now(), n, true, now(), '\x00', 1.5, '10:00', '{}', 1,
    repeat('x', 4000) from generate_series(1, 300) n";

#[test]
fn the_statements_of_every_write_mode_resolve() {
    let (s, proxy) = proxied(&format!("{MODES}[[table]]\nname = 'public.typed'\nwrite = 'history'\ntrack = 'f'"));
    s.sql(EVERY_TYPE);
    // Too many for a parameter, so they pass through a staging table.
    s.sql(TYPED_ROWS);
    load_columns_named_like_aliases(&s);
    s.sql("update typed set e = false; delete from typed where a = '1'");
    s.run("load");

    let query = |job: &Message| job.json()["configuration"]["query"].take();
    let mut jobs: Vec<Value> = proxy.requests(NEW_JOB, "").iter().map(query).collect();
    // The search for a table's owner also reads the state of whatever test runs beside this one.
    jobs.retain(|job| !job.to_string().replace(&s.target.dataset, "").contains("shadowmerge_test_"));
    let booked = s.target.table("booked");
    let hidden =
        format!("SELECT 1 FROM (SELECT 1 AS c1) AS s WHERE EXISTS (SELECT 1 FROM `local`.{booked} WHERE s.c1 = 1)");
    jobs.push(json!({"query": hidden}));
    let staging: Vec<Value> = proxy.requests("/tables?", "sm_stage_").iter().map(Message::json).collect();
    std::fs::write(s.path("sent.json"), json!({"jobs": jobs, "tables": staging}).to_string()).unwrap();

    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/emulators/zetasql/analyse.py");
    let output =
        Command::new(tool("zetasql/bin/python")).arg("-B").arg(script).arg(s.path("sent.json")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let verdicts: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let text = |verdict: &Value, field: &str| verdict[field].as_str().unwrap_or_default().to_owned();
    let refused = verdicts.iter().filter(|verdict| !verdict["error"].is_null());
    let refused: Vec<String> =
        refused.map(|verdict| format!("{}\n{}", text(verdict, "error"), text(verdict, "sql"))).collect();
    assert!(
        refused.len() == 1 && refused[0].ends_with(&hidden),
        "wanted only the planted fault:\n{}",
        refused.join("\n\n")
    );

    for (verb, words) in [
        ("MERGE", "`merged`"),
        ("MERGE", "`flagged`"),
        ("UPDATE", "`flagged`"),
        ("INSERT", "`logged`"),
        ("INSERT", "`booked`"),
        ("DELETE", "`booked_sm_last`"),
        ("UPDATE", "`kept`"),
        ("UPDATE", "`typed_sm_last`"),
        ("INSERT", "`copied`"),
        ("DELETE", "`copied`"),
        ("INSERT", "sm_stage_"),
        ("UPDATE", "sm_stage_"),
        ("MERGE", "@@script.bytes_billed"),
        ("SELECT", "`typed`"),
    ] {
        let is_one = |sql: String| sql.starts_with(verb) && sql.contains(words);
        assert!(verdicts.iter().any(|verdict| is_one(text(verdict, "sql"))), "no {verb} with {words} was analysed");
    }
}
