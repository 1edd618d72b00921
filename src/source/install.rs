//! Putting capture on a table and taking it off, without keeping the application waiting.

use std::time::{Duration, Instant};

use minijinja::context;

use super::{CaptureId, CaptureSpec, Source, catalog, first, snapshot};
use crate::model::{Error, ErrorKind, Result};
use crate::pg::{self, Connection};
use crate::{failpoint, template};

/// Repeats `attempt` while a lock is not free. The pauses let the writers that queued behind it through.
pub(super) async fn patiently<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(50));
    loop {
        match attempt().await {
            Err(error) if error.kind == ErrorKind::Busy && start.elapsed() < patience => {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(Duration::from_secs(1));
            }
            outcome => return outcome,
        }
    }
}

fn advise_on_lock(error: Error) -> Error {
    match error.kind {
        ErrorKind::Busy => {
            error.help("a transaction holds a lock on it (see pg_stat_activity); try again once it has ended")
        }
        _ => error,
    }
}

impl Source {
    /// Gives a table the capture that it needs, in place of any that it has. Does nothing if the table has changed
    /// since it was described, for example because another process has just done this.
    pub async fn install(&self, spec: CaptureSpec<'_>, patience: Duration) -> Result<()> {
        let name = &spec.table.name;
        let installed = patiently(patience, || self.try_install(spec)).await;
        if installed.map_err(|error| advise_on_lock(error).context(format_args!("cannot capture {name}")))? {
            tracing::info!("installed capture on {name}");
            failpoint::pass("after-install");
        }
        Ok(())
    }

    async fn try_install(&self, spec: CaptureSpec<'_>) -> Result<bool> {
        let (connection, table) = (self.begin_change().await?, spec.table);
        // This lock stops no writer. Waiting for it past the deadlock timeout makes autovacuum let go.
        let lock = format!("LOCK TABLE {} IN SHARE UPDATE EXCLUSIVE MODE", table.sql());
        connection
            .batch(&format!("SET LOCAL lock_timeout = '1500ms'; {lock}; SET LOCAL lock_timeout = '100ms'"))
            .await?;
        if catalog::stamps(&connection, &[table.oid]).await?.get(&table.oid) != Some(&table.stamp) {
            connection.end("ROLLBACK").await?;
            return Ok(false);
        }
        let old = self.captures_on(&connection, None).await?;
        let sql = "INSERT INTO shadowmerge.capture (pipeline, relid, table_name, signature, purged) \
                   VALUES ($1, $2, $3, $4, $5::text::pg_snapshot) RETURNING id";
        let (name, now) = (table.name.to_string(), snapshot(&connection).await?.to_string());
        let rows = connection.query(sql, &[&self.pipeline, &table.oid, &name, &spec.signature(), &now]).await?;
        let id = first(&rows)?.get(0);
        connection.batch(&spec.shadow_sql(id)?).await?;

        // Writers wait from here to the commit, so it is all one message.
        let mut last = String::new();
        for capture in old.iter().filter(|capture| spec.is_target_of(capture)) {
            last += &template::render("source/drop_capture", context! { id => capture.id })?;
        }
        connection.end(&format!("{last}\n{}\nCOMMIT", spec.triggers_sql(id)?)).await?;
        Ok(true)
    }

    /// Drops a capture's triggers, function and shadow.
    pub async fn remove_capture(&self, id: CaptureId, table: &str, patience: Duration) -> Result<()> {
        let sql = template::render("source/drop_capture", context! { id })?;
        let attempt = || async { self.begin_change().await?.end(&format!("{sql}\nCOMMIT")).await };
        let removed = patiently(patience, attempt).await;
        removed.map_err(|error| advise_on_lock(error).context(format_args!("cannot remove capture from {table}")))
    }

    /// Opens a transaction in which no other process changes our schema.
    pub(super) async fn begin_change(&self) -> Result<Connection> {
        let connection = self.connect().await?;
        let key = pg::quote_literal("shadowmerge schema");
        connection
            .begin(&format!(
                "BEGIN; SET LOCAL lock_timeout = '3s'; \
                 SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended({key}, 0)); \
                 SET LOCAL lock_timeout = '100ms'"
            ))
            .await?;
        Ok(connection)
    }
}
