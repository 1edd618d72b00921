//! One consistent read of the source, which gives way to whoever waits for its locks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::task::JoinHandle;

use super::capture::shadow;
use super::{Reading, Source, catalog, fixed, snapshot};
use crate::model::{Error, ErrorKind, Result, Snapshot};
use crate::pg::Connection;

const WATCH_PERIOD: Duration = Duration::from_millis(150);
/// The statistics of a shadow are always stale, and a plan made for an empty one must serve a full one.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL enable_seqscan = off; \
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL idle_in_transaction_session_timeout = '15min'";

pub struct Read {
    pub(super) connection: Connection,
    pub snapshot: Snapshot,
    pub(super) max_value_size: u64,
    watcher: Watcher,
}

/// How the next statement may get at its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Any,
    Index,
    /// For the first few of many changes, which the planner would all read and sort.
    IndexInOrder,
    /// For many distinct keys, which the planner would hash first and then sort too, in three times as long.
    IndexAndSort,
}

struct Watcher {
    task: JoinHandle<()>,
    gave_way: Arc<AtomicBool>,
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn lock(readings: &[&Reading]) -> String {
    let tables = readings.iter().filter(|reading| reading.table.lockable).map(|reading| reading.table.sql());
    let names: Vec<String> = tables.chain(readings.iter().filter_map(|reading| reading.capture.map(shadow))).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("LOCK TABLE {} IN ACCESS SHARE MODE NOWAIT", names.join(", "))
    }
}

impl Source {
    /// Locks the tables, and only then takes the snapshot: a rewrite or a TRUNCATE after it would make every row look
    /// deleted. Fails with `Busy` if a lock is not free, or a table is no longer as described.
    pub async fn read(&self, readings: &[&Reading]) -> Result<Read> {
        let connection = self.connect().await?;
        let watcher = self.watch(connection.pid())?;
        if let Err(error) = connection.begin(&format!("{BEGIN}; {}; SAVEPOINT locked", lock(readings))).await {
            return Err(blame(&connection, readings, error).await);
        }
        let oids: Vec<u32> = readings.iter().map(|reading| reading.table.oid).collect();
        let (snapshot, stamps) = tokio::try_join!(snapshot(&connection), catalog::stamps(&connection, &oids))?;
        if let Some(changed) = readings.iter().find(|r| stamps.get(&r.table.oid) != Some(&r.table.stamp)) {
            connection.end("ROLLBACK").await?;
            return Err(Error::new(ErrorKind::Busy, format!("{} is being altered", changed.table.name)));
        }
        Ok(Read { connection, snapshot, max_value_size: self.max_value_size, watcher })
    }

    fn watch(&self, pid: i32) -> Result<Watcher> {
        let (server, sql) = (self.server.clone(), fixed("give_way")?);
        let gave_way = Arc::new(AtomicBool::new(false));
        let flag = gave_way.clone();
        let task = tokio::spawn(async move {
            loop {
                tokio::time::sleep(WATCH_PERIOD).await;
                let ended = async { server.get().await?.query(&sql, &[&pid]).await };
                if ended.await.is_ok_and(|rows| !rows.is_empty()) {
                    flag.store(true, Ordering::Relaxed);
                    tracing::info!("a read gave way to a session that waited for its lock");
                    return;
                }
            }
        });
        Ok(Watcher { task, gave_way })
    }
}

/// Finds the table whose lock failed, by trying each alone.
async fn blame(connection: &Connection, readings: &[&Reading], error: Error) -> Error {
    if connection.end("ROLLBACK").await.is_err() {
        return error;
    }
    for reading in readings {
        if let Err(error) = connection.batch(&format!("BEGIN; {}; ROLLBACK", lock(&[reading]))).await {
            let name = &reading.table.name;
            return match connection.batch("ROLLBACK").await {
                Ok(()) => error.context(format_args!("cannot read {name}")).in_table(name.to_string()),
                Err(error) => error,
            };
        }
    }
    error.with_kind(ErrorKind::Busy)
}

impl Read {
    /// Tells the loss of this read's session apart from an outage, when we ended it ourselves.
    async fn explain(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Unavailable {
            // The session may end before the watcher hears that it has ended it.
            tokio::time::sleep(Duration::from_millis(50)).await;
            if self.watcher.gave_way.load(Ordering::Relaxed) {
                return Error::new(ErrorKind::Busy, "the read gave way to a session that waited for its lock");
            }
        }
        error
    }

    /// Tells the planner what it cannot know from the statistics.
    pub(super) async fn steer(&self, access: Access) -> Result<()> {
        let (scans, bitmaps, hashes) =
            (access == Access::Any, access != Access::IndexInOrder, access != Access::IndexAndSort);
        let sql = format!(
            "SET LOCAL enable_seqscan = {scans}; SET LOCAL enable_bitmapscan = {bitmaps}; \
             SET LOCAL enable_hashagg = {hashes}"
        );
        self.connection.batch(&sql).await
    }

    /// Ends the read after the work that it was opened for.
    pub async fn end_with(self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Ok(()) => self.end().await,
            Err(error) => Err(self.explain(error).await),
        }
    }

    pub async fn end(self) -> Result<()> {
        match self.connection.end("COMMIT").await {
            Err(error) => Err(self.explain(error).await),
            Ok(()) => Ok(()),
        }
    }
}
