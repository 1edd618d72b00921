//! Care for the source: purging, keeping the shadows small, and noting since when changes wait.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::report::StatusReport;
use super::status::Sources;
use super::{Pipeline, Scope};
use crate::model::{ErrorKind, Result, Snapshot, Span};
use crate::source::{Capture, CaptureId, Catalog, Read, Reader, ShadowSize, Sighting};

pub const PERIOD: Duration = Duration::from_secs(2);
const RECORDS_PERIOD: Duration = Duration::from_secs(20);
/// A smaller shadow is left to autovacuum.
const WORTH_A_VACUUM: u64 = 256 * 1024;
/// Space comes back in steps, and only once no snapshot needs it. So a large shadow is tried again, ever more seldom.
const LONGEST_VACUUM_PAUSE: Duration = Duration::from_secs(600);
/// How long a target that answers may keep the shadows over their limit. A burst is no reason for a repair.
const GRACE: Duration = Duration::from_secs(10);
/// About what a change takes on disk, with its index entry.
const CHANGE_BYTES: u64 = 90;

pub struct Keeper {
    pipeline: Pipeline,
    next_round: Instant,
    next_records: Instant,
    /// The snapshot of the last round. While it stands, there is nothing new to see to.
    seen: Option<Snapshot>,
    /// Each capture has nothing left up to here.
    clean: HashMap<CaptureId, Snapshot>,
    /// When each large shadow is vacuumed next, and the pause before that.
    vacuums: HashMap<CaptureId, (Instant, Duration)>,
    over_limit_since: Option<Instant>,
    /// When we last knew that what waits now was not there yet.
    looked: Option<Instant>,
    catalog: tokio::sync::Mutex<Catalog>,
}

/// The positions that keep a capture's changes. One that a purge has passed keeps nothing: its table is repaired.
fn holds<'r>(readers: &'r [Reader], capture: &Capture) -> impl Iterator<Item = (&'r Reader, &'r Snapshot)> {
    let positions =
        readers.iter().flat_map(|reader| reader.holds.positions.iter().map(move |position| (reader, position)));
    let (id, purged) = (capture.id, capture.purged.clone());
    positions
        .filter(move |(_, (cut, held))| held.contains(&id) && cut.snapshot >= purged)
        .map(|(reader, (cut, _))| (reader, &cut.snapshot))
}

impl Pipeline {
    pub fn keeper(&self) -> Keeper {
        Keeper {
            pipeline: self.clone(),
            next_round: Instant::now(),
            next_records: Instant::now(),
            seen: None,
            clean: HashMap::new(),
            vacuums: HashMap::new(),
            over_limit_since: None,
            looked: None,
            catalog: Default::default(),
        }
    }
}

impl Keeper {
    /// Due about once a second.
    pub async fn tick(&mut self) -> Result<()> {
        if Instant::now() < self.next_round {
            return Ok(());
        }
        let (started, snapshot) = (Instant::now(), self.pipeline.source().snapshot().await?);
        self.next_round = started + PERIOD - Duration::from_millis(100);
        let unfinished = self.over_limit_since.is_some() || self.vacuums.values().any(|(at, _)| *at <= started);
        if self.seen.as_ref() != Some(&snapshot) || unfinished {
            match self.round(true).await {
                // Capture was being installed or removed.
                Err(error)
                    if matches!(error.kind, ErrorKind::Busy | ErrorKind::Rejected) && self.seen.take().is_some() =>
                {
                    return Ok(());
                }
                outcome => outcome?,
            }
            self.seen = Some(snapshot);
        }
        self.looked = Some(started);
        Ok(())
    }

    /// As [`Pipeline::status`], but from the source and from what the workers know: it asks no target.
    pub async fn status(&self) -> Result<StatusReport> {
        self.pipeline.status_from(&Scope::default(), Sources::Workers, &mut *self.catalog.lock().await).await
    }

    /// Purges once.
    pub(super) async fn tend(&mut self) -> Result<()> {
        self.round(false).await
    }

    /// Only the daemon `watches` closely enough to tell since when changes wait.
    async fn round(&mut self, watches: bool) -> Result<()> {
        if !self.pipeline.ground().await?.is_installed() {
            (self.vacuums, self.over_limit_since) = (HashMap::new(), None);
            return Ok(());
        }
        let source = self.pipeline.source().clone();
        // The snapshot comes first: a table that is not held yet starts at a later one.
        let now = source.snapshot().await?;
        let (readers, captures) = (source.readers().await?, source.captures().await?);
        let noted = if watches { self.note_sightings(&readers, &captures).await } else { Ok(()) };
        noted.and(self.purge(now, readers, captures).await)
    }

    async fn purge(&mut self, now: Snapshot, readers: Vec<Reader>, captures: Vec<Capture>) -> Result<()> {
        let source = self.pipeline.source().clone();
        let sizes: HashMap<CaptureId, ShadowSize> =
            source.shadow_sizes().await?.into_iter().map(|size| (size.capture, size)).collect();
        let marked = source.marked().await?;

        let mut stretches: BTreeMap<&Snapshot, Vec<&Capture>> = BTreeMap::new();
        let clean = std::mem::take(&mut self.clean);
        for capture in &captures {
            match sizes.get(&capture.id).filter(|size| size.abandoned || capture.has_shadow()) {
                Some(size) if size.abandoned => {
                    source.remove_capture(capture.id, &capture.table_name, Duration::ZERO).await?
                }
                Some(size) if size.row_bytes > 0 || marked.contains(&capture.id) => {
                    stretches.entry(clean.get(&capture.id).unwrap_or(&capture.purged)).or_default().push(capture);
                }
                _ => {}
            }
        }
        let mut purged = false;
        for (from, group) in stretches {
            let changed = self.changed(&group.iter().map(|capture| capture.id).collect::<Vec<_>>(), from).await?;
            for capture in group {
                let floor = holds(&readers, capture).map(|(_, snapshot)| snapshot).min().unwrap_or(&now).min(&now);
                if changed.contains(&capture.id) && floor > from {
                    source.purge(capture, sizes[&capture.id], floor).await?;
                    self.vacuums.remove(&capture.id);
                    purged = true;
                }
                self.clean
                    .insert(capture.id, if changed.contains(&capture.id) { floor.max(from) } else { &now }.clone());
            }
        }
        let total: u64 = sizes.values().map(|size| size.total_bytes).sum();
        match self.pipeline.config().source.max_shadow_size {
            Some(limit) if total > limit => self.let_go(&readers, &sizes, limit).await?,
            _ => self.over_limit_since = None,
        }
        if purged && Instant::now() >= self.next_records {
            self.next_records = Instant::now() + RECORDS_PERIOD;
            if source.forget_cuts().await? > 0 {
                source.vacuum_records().await?;
            }
        }
        self.vacuums.retain(|id, _| sizes.get(id).is_some_and(|size| size.total_bytes > WORTH_A_VACUUM));
        if sizes.values().any(|size| self.is_due(size)) { self.vacuum().await } else { Ok(()) }
    }

    fn is_due(&self, size: &ShadowSize) -> bool {
        size.total_bytes > WORTH_A_VACUUM && self.vacuums.get(&size.capture).is_none_or(|(at, _)| *at <= Instant::now())
    }

    async fn changed(&self, captures: &[CaptureId], from: &Snapshot) -> Result<BTreeSet<CaptureId>> {
        let read = self.pipeline.source().read(&[]).await?;
        let changed = read.changed(captures, from).await?;
        read.end().await.map(|()| changed)
    }

    async fn vacuum(&mut self) -> Result<()> {
        let source = self.pipeline.source().clone();
        let captures = source.captures().await?;
        for size in source.shadow_sizes().await? {
            let Some(capture) = captures.iter().find(|capture| capture.id == size.capture && self.is_due(&size)) else {
                continue;
            };
            // An empty one is truncated, which no old snapshot can prevent.
            if self.changed(&[capture.id], &capture.purged).await?.is_empty() {
                source.purge(capture, size, &capture.purged).await?;
            } else {
                source.vacuum(size).await?;
            }
            let pause =
                self.vacuums.get(&capture.id).map_or(PERIOD / 2, |(_, pause)| (*pause * 2).min(LONGEST_VACUUM_PAUSE));
            self.vacuums.insert(capture.id, (Instant::now() + pause, pause));
        }
        Ok(())
    }

    /// Purges past the oldest position that has changes waiting, if it is those that fill the shadows.
    async fn let_go(&mut self, readers: &[Reader], sizes: &HashMap<CaptureId, ShadowSize>, limit: u64) -> Result<()> {
        let source = self.pipeline.source().clone();
        let (captures, read) = (source.captures().await?, source.read(&[]).await?);
        let (mut waiting, mut bytes) = (Vec::new(), 0);
        for capture in &captures {
            let size = sizes.get(&capture.id).filter(|size| size.row_bytes > 0);
            if let Some(((reader, oldest), size)) =
                holds(readers, capture).min_by_key(|(_, position)| *position).zip(size)
            {
                let count = read.count(capture.id, &Span::between(oldest, &read.snapshot)).await?;
                bytes += count * CHANGE_BYTES;
                waiting.extend((count > 0).then_some((oldest, reader, capture, size)));
            }
        }
        let now = read.snapshot.clone();
        read.end().await?;
        let Some(&(slowest, reader, ..)) =
            waiting.iter().min_by_key(|(oldest, ..)| *oldest).filter(|_| bytes > limit / 2)
        else {
            self.over_limit_since = None;
            return Ok(());
        };
        if self.over_limit_since.get_or_insert_with(Instant::now).elapsed() < GRACE && self.answers(reader) {
            return Ok(());
        }
        self.over_limit_since = Some(Instant::now());
        let message = "the shadow tables are over max_shadow_size: this target is let go, and repaired when it returns";
        tracing::warn!(target = reader.target, "{message}");
        for (_, _, capture, size) in waiting.iter().filter(|(oldest, ..)| *oldest == slowest) {
            let others = holds(readers, capture).map(|(_, position)| position).filter(|position| *position > slowest);
            source.purge(capture, **size, others.min().unwrap_or(&now)).await?;
            self.vacuums.remove(&capture.id);
        }
        Ok(())
    }

    /// Whether a worker of this daemon is, or may be, loading the target.
    fn answers(&self, reader: &Reader) -> bool {
        let configured = self.pipeline.config().targets.iter().any(|target| target.name == reader.target);
        let is_daemon = self.pipeline.0.asked_to_lead.load(Ordering::Relaxed);
        is_daemon
            && (reader.temporary || (configured && !matches!(self.pipeline.known().get(&reader.target), Some(Err(_)))))
    }

    async fn note_sightings(&self, readers: &[Reader], captures: &[Capture]) -> Result<()> {
        let source = self.pipeline.source();
        let now = source.now().await?;
        let existing: BTreeSet<CaptureId> =
            captures.iter().filter(|c| c.has_shadow()).map(|capture| capture.id).collect();
        let looked = now - self.looked.map_or(Duration::ZERO, |at| at.elapsed());
        let read = source.read(&[]).await?;
        for reader in readers.iter().filter(|reader| !reader.temporary) {
            let sightings = sightings(&read, reader, &existing, looked).await?;
            if sightings != reader.sightings {
                source.store_sightings(&reader.target, &sightings).await?;
            }
        }
        read.end().await
    }
}

async fn sightings(
    read: &Read,
    reader: &Reader,
    existing: &BTreeSet<CaptureId>,
    looked: DateTime<Utc>,
) -> Result<BTreeMap<CaptureId, Sighting>> {
    let mut sightings = BTreeMap::new();
    for (cut, captures) in &reader.holds.positions {
        let captures: Vec<CaptureId> = captures.iter().copied().filter(|id| existing.contains(id)).collect();
        for capture in read.changed(&captures, &cut.snapshot).await? {
            let since = match reader.sightings.get(&capture) {
                Some(earlier) if earlier.cut == cut.number => earlier.since,
                // It has moved on since the last look without catching up, so what waits may be as old as its cut.
                Some(_) => cut.at,
                None => cut.at.max(looked),
            };
            sightings.insert(capture, Sighting { cut: cut.number, since });
        }
    }
    Ok(sightings)
}
