//! One consistent read of the source, which gives way to whoever waits for its locks.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::OnceCell;

use super::capture::CaptureId;
use super::catalog::{self, SourceTable};
use super::handle::{Source, first, snapshot};
use super::reading::Reading;
use super::shadow::{self, Shadow};
use super::watchdog::Watchdog;
use crate::model::{Error, ErrorKind, Result, Snapshot, Span};
use crate::pg::Connection;

/// The statistics of a shadow are always stale, and a plan made for an empty one must serve a full one.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL enable_seqscan = off; \
    SET LOCAL plan_cache_mode = force_generic_plan";
/// One read takes at most this part of the server's lock table, which the application and our other reads need too.
const LOCK_TABLE_SHARE: i32 = 8;
const ROOM_WITHIN: Duration = Duration::from_secs(3);

/// What stands after `FROM` for the changes of each capture.
type Shadows = HashMap<CaptureId, Arc<str>>;

pub struct Read {
    pub(super) connection: Connection,
    pub snapshot: Snapshot,
    pub(super) source: Source,
    pub(super) watchdog: Watchdog,
    tables: Vec<Arc<SourceTable>>,
    /// Those of the locked tables; and all, as of the snapshot.
    pub(super) locked_shadows: Shadows,
    shadows: OnceCell<Shadows>,
    known: Mutex<Known>,
}

/// What a read has asked ahead of need, to save round trips.
#[derive(Default)]
pub(super) struct Known {
    /// No capture has a marker after these snapshots.
    pub unmarked_since: BTreeSet<Snapshot>,
    pub shadow_bytes: HashMap<String, u64>,
    /// The statements that were sent ahead, each with its table and the changes that it reads.
    pub announced: VecDeque<(u32, Span, String)>,
}

/// What a read learns in the round trip that begins it.
struct Beginning {
    snapshot: Snapshot,
    stamps: HashMap<u32, i64>,
    shadows: Option<Shadows>,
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
    /// As that, and they meet the table in one pass through its index.
    IndexAndMerge,
}

impl Access {
    pub fn sql(self) -> String {
        let (scans, bitmaps) = (self == Self::Any, self != Self::IndexInOrder);
        let hashes = !matches!(self, Self::IndexAndSort | Self::IndexAndMerge);
        let joins = match self {
            Self::IndexAndMerge => "; SET LOCAL enable_nestloop = off; SET LOCAL enable_hashjoin = off",
            _ => "",
        };
        format!(
            "ROLLBACK TO locked; SET LOCAL enable_seqscan = {scans}; SET LOCAL enable_bitmapscan = {bitmaps}; \
             SET LOCAL enable_hashagg = {hashes}{joins}"
        )
    }
}

impl Source {
    /// How many tables one read should lock at most. [`SourceTable::lock_count`] says how many each counts for.
    pub async fn max_tables_per_read(&self) -> Result<usize> {
        let ask = || async {
            let sql = "SELECT current_setting('max_locks_per_transaction')::integer * \
                       (current_setting('max_connections')::integer + current_setting('max_prepared_transactions')::integer)";
            let places: i32 = first(&self.connect().await?.query(sql, &[]).await?)?.get(0);
            Ok((places / LOCK_TABLE_SHARE).max(1) as usize)
        };
        self.memory.max_tables_per_read.get_or_try_init(ask).await.copied()
    }

    /// Whether so many reads can be open at once, each with its watch. Their sessions stay in the pool.
    pub async fn has_room_for(&self, reads: usize) -> bool {
        let sessions = try_join_all((0..2 * reads).map(|_| self.connect()));
        tokio::time::timeout(ROOM_WITHIN, sessions).await.is_ok_and(|sessions| sessions.is_ok())
    }

    /// Locks the tables, and only then takes the snapshot: a rewrite or a TRUNCATE after it would make every row look
    /// deleted. Fails with `Busy` if a lock is not free, or a table is no longer as described.
    pub async fn read(&self, readings: &[&Reading]) -> Result<Read> {
        let (connection, key) = (self.connect().await?, (uuid::Uuid::new_v4().as_u64_pair().1 >> 1).cast_signed());
        let Beginning { snapshot, stamps, shadows } = match self.lock_and_begin(&connection, readings, key).await {
            Ok(beginning) => beginning?,
            Err(error) => return Err(self.blame(&connection, readings, error).await),
        };
        let watchdog = Watchdog::new(self.server.clone(), connection.pid(), key)?;
        if let Some(changed) = readings.iter().find(|r| stamps.get(&r.table.oid) != Some(&r.table.stamp)) {
            connection.end("ROLLBACK").await?;
            return Err(Error::new(ErrorKind::Busy, format!("{} is being altered", changed.table.name)));
        }
        let tables = readings.iter().map(|reading| reading.table.clone()).collect();
        let locked_shadows =
            readings.iter().filter_map(|reading| Some((reading.capture?, self.shadow_of(reading)?.into()))).collect();
        let (source, shadows, known) = (self.clone(), OnceCell::new_with(shadows), Mutex::default());
        Ok(Read { connection, snapshot, source, watchdog, tables, locked_shadows, shadows, known })
    }

    /// A query locks what `LOCK TABLE` cannot, but takes the snapshot first. So another session holds those locks
    /// from before the snapshot until we have them too. The outer failure is that of a lock.
    async fn lock_and_begin(
        &self,
        connection: &Connection,
        readings: &[&Reading],
        key: i64,
    ) -> Result<Result<Beginning>> {
        let (lock, queries) = (self.lock_sql(readings), locking_queries(readings));
        let begin =
            format!("{BEGIN}; {lock}; {queries} SELECT pg_catalog.pg_advisory_xact_lock({key}); SAVEPOINT locked");
        let begin = async {
            let (begun, beginning) = tokio::join!(biased; connection.begin(&begin), self.look(connection, readings));
            begun.map(|()| beginning)
        };
        if queries.is_empty() {
            return begin.await;
        }
        let helper = self.connect().await?;
        let begun = match helper.begin(&format!("BEGIN READ ONLY; {queries}")).await {
            Ok(()) => begin.await,
            Err(error) => Err(error),
        };
        helper.end("ROLLBACK").await.and(begun)
    }

    /// A session that has needed all shadows before asks for them at once. Our schema may have gone since.
    async fn look(&self, connection: &Connection, readings: &[&Reading]) -> Result<Beginning> {
        let oids: Vec<u32> = readings.iter().map(|reading| reading.table.oid).collect();
        let shadows = async {
            if !connection.has_prepared(&self.shadows_sql()) {
                return Ok(None);
            }
            let (shadows, mended) =
                tokio::join!(biased; self.shadows(connection), connection.batch("ROLLBACK TO locked"));
            mended.map(|()| shadows.ok())
        };
        let (snapshot, stamps, shadows) =
            tokio::join!(biased; snapshot(connection), catalog::stamps_of_locked(connection, &oids), shadows);
        Ok(Beginning { snapshot: snapshot?, stamps: stamps?, shadows: shadows? })
    }

    fn shadows_sql(&self) -> String {
        let shadow = if self.memory.first_format.load(Ordering::Relaxed) { "NULL::text" } else { "shadow" };
        format!("SELECT {shadow}, array_agg(id) FROM shadowmerge.capture WHERE pipeline = $1 GROUP BY 1")
    }

    async fn shadows(&self, connection: &Connection) -> Result<Shadows> {
        let mut shadows = HashMap::new();
        for row in connection.query(&self.shadows_sql(), &[&self.pipeline]).await? {
            let shared: Option<Arc<str>> = row.get::<_, Option<&str>>(0).map(|name| shadow::qualified(name).into());
            for id in row.get::<_, Vec<CaptureId>>(1) {
                shadows.insert(id, shared.clone().unwrap_or_else(|| shadow::of_first_format(id).into()));
            }
        }
        Ok(shadows)
    }

    fn lock_sql(&self, readings: &[&Reading]) -> String {
        let tables = readings.iter().filter(|reading| reading.table.lockable).map(|reading| reading.table.sql());
        let shadows: BTreeSet<String> = readings.iter().filter_map(|reading| self.shadow_of(reading)).collect();
        let names: Vec<String> = tables.chain(shadows).collect();
        if names.is_empty() {
            String::new()
        } else {
            format!("LOCK TABLE {} IN ACCESS SHARE MODE NOWAIT", names.join(", "))
        }
    }

    pub(super) fn shadow_of(&self, reading: &Reading) -> Option<String> {
        let key = reading.capture.and(reading.key.as_ref())?;
        Some(shadow::qualified(&Shadow::of(&self.pipeline, &reading.table, key).name))
    }

    /// Finds the table whose lock failed, by trying each alone.
    async fn blame(&self, connection: &Connection, readings: &[&Reading], error: Error) -> Error {
        if connection.end("ROLLBACK").await.is_err() {
            return error;
        }
        for reading in readings {
            let sql = format!("BEGIN; {}; {} ROLLBACK", self.lock_sql(&[reading]), locking_queries(&[reading]));
            if let Err(error) = connection.batch(&sql).await {
                let name = &reading.table.name;
                return match connection.batch("ROLLBACK").await {
                    Ok(()) => error.context(format_args!("cannot read {name}")).in_table(name.to_string()),
                    Err(error) => error,
                };
            }
        }
        error.with_kind(ErrorKind::Busy)
    }
}

/// For a view, and for a table of which we may read only some columns.
fn locking_queries(readings: &[&Reading]) -> String {
    let unlockable = readings.iter().filter(|reading| !reading.table.lockable);
    unlockable.map(|reading| format!("SELECT FROM {} LIMIT 0;", reading.table.sql())).collect()
}

impl Read {
    pub(super) fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What stands after `FROM` for the changes of a capture.
    pub(super) async fn shadow(&self, capture: CaptureId) -> Result<&str> {
        let shadow = match self.locked_shadows.get(&capture) {
            None => self.shadows.get_or_try_init(|| self.source.shadows(&self.connection)).await?.get(&capture),
            locked => locked,
        };
        shadow.map(|shadow| &**shadow).ok_or_else(|| Error::new(ErrorKind::Busy, "a capture has just been removed"))
    }

    /// Tells the loss of this read's session apart from an outage, when we ended it ourselves.
    async fn explain(self, error: Error) -> Error {
        if error.kind != ErrorKind::Unavailable {
            return error;
        }
        let Self { connection, watchdog, tables, .. } = self;
        drop(connection);
        let Some(relation) = watchdog.verdict().await else { return error };
        let busy =
            |what: &str| Error::new(ErrorKind::Busy, format!("{what} gave way to a session that waited for its lock"));
        let error = match tables.iter().find(|table| table.relations.iter().any(|own| own.oid == relation)) {
            Some(table) => busy(&format!("the read of {}", table.name)).in_table(table.name.to_string()),
            None => busy("a read"),
        };
        tracing::info!("{error}");
        error
    }

    /// Tells the planner what it cannot know from the statistics. It also lets go of the indexes that earlier
    /// statements have locked, so that a read holds one lock for each table.
    pub(super) async fn steer(&self, access: Access) -> Result<()> {
        self.connection.batch(&access.sql()).await
    }

    /// Ends the read after the work that it was opened for. Success proves that its session has lasted until now.
    pub async fn end_with(self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Ok(()) => self.commit().await,
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// A read that has locked no table is in nobody's way, so its end is not awaited.
    pub async fn end(self) -> Result<()> {
        if self.tables.is_empty() && self.connection.is_ready() {
            self.connection.end_unseen();
            return Ok(());
        }
        self.commit().await
    }

    async fn commit(self) -> Result<()> {
        match self.connection.end("COMMIT").await {
            Err(error) => Err(self.explain(error).await),
            Ok(()) => Ok(()),
        }
    }
}
