//! The trigger delta: the rows of the keys in the shadow.

use super::super::slice::{Cuts, Feed, Fresh, Slice};
use super::super::write::{ApplyStrategy, Rows};
use crate::model::{Cut, KeySet, KeyText, Position, Selection, Span, Value};
use crate::source::{Drift, Marker};

/// With room for more changes than this in the shadows, keyed tables may get their rows in key order, which is faster.
const MANY_CHANGES: u64 = 20_000;
/// The most keys of deleted requests that one request reads again.
pub const REFETCHED_KEYS: u64 = 20_000;

/// The changes that a table takes next, and the cut that they lead to.
pub struct Stretch {
    pub span: Span,
    end: Cut,
}

/// What is known of a table's changes.
pub struct Backlog<'a> {
    pub position: Position,
    pub stretch: Option<Stretch>,
    pub markers: &'a [Marker],
    pub drift: &'a Drift,
    /// The most changes that the shadows can hold.
    pub capacity: u64,
    pub by_request: bool,
    /// Keys of deleted requests, each with its entry in `sm_refetch`.
    pub refetch: Vec<(String, KeyText)>,
}

/// The way from `position` to `goal`, unless the table is there already.
///
/// A catch-up in packages ends at the cut that it set out for: its pages count only among those changes.
pub fn next_stretch(slice: &Slice, position: &Position, goal: &Cut, by_request: bool) -> Option<Stretch> {
    // A log would get the earlier packages a second time.
    let in_packages =
        (slice.strategy == ApplyStrategy::Usual && !by_request) || slice.plan.policy.mode.rows == Rows::Log;
    let (end, after) = match &position.partial {
        Some((end, page)) if in_packages => (end, Some(*page)),
        _ => (goal, None),
    };
    let span = Span { after, ..Span::between(&position.cut.snapshot, &end.snapshot) };
    (span.from < span.to).then(|| Stretch { span, end: end.clone() })
}

/// Fails with the reason when the keys in the shadow do not tell all that has happened.
pub fn plan(slice: &mut Slice, backlog: Backlog<'_>, cuts: &Cuts) -> Result<(), &'static str> {
    let Backlog { position, stretch, markers, drift, capacity, by_request, refetch } = backlog;
    let policy = slice.plan.policy;
    if policy.mode.keeps_versions() {
        // A transaction that was open at the last cut must not change what the table showed as of then.
        slice.record.latest_version = slice.record.latest_version.max(Some(Value::micros(position.cut.at)));
    }
    if policy.is_keyless || (markers.contains(&Marker::Truncated) && !policy.keeps_absent_rows()) {
        slice.read_whole(Some(&cuts.now), true);
        return Ok(());
    }
    if markers.contains(&Marker::Repair) {
        return Err("a write could not record its key");
    }
    let partitions = match drift {
        Drift::NewFiles => return Err("a partition was truncated or rewritten"),
        Drift::NewPartitions(partitions) => partitions.clone(),
        Drift::Nothing | Drift::Unknown(_) => Vec::new(),
    };

    // A table whose rows were read ahead of its cut may have a key that has been inserted since.
    let is_at_its_cut = (slice.record.pin.is_none() || position.partial.is_some()) && !by_request;
    if is_at_its_cut && !policy.keeps_absent_rows() {
        slice.fresh = Fresh::Inserted;
    }
    let by_key = capacity > MANY_CHANGES && policy.mode.is_keyed();
    let mut keys =
        KeySet { partitions, by_key, marks_inserts: slice.insertable() == Fresh::Inserted, ..KeySet::default() };
    slice.record.pin = Some(position.clone());
    if let Some(Stretch { span, end }) = stretch {
        slice.more = span.through.is_some() || end != cuts.goal;
        slice.record.pin = Some(match span.through {
            Some(page) => Position { cut: position.cut, partial: Some((end, page)) },
            None => end.into(),
        });
        keys.changes = Some(span);
    }
    slice.record.refetch = refetch.len() as u64 == REFETCHED_KEYS;
    slice.more |= slice.record.refetch;
    (slice.refetched, keys.listed) = refetch.into_iter().unzip();
    slice.feed = Feed::Select(Selection::Keys(keys));
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::plan::OldRows;
    use crate::plan::examples::{Example, cut};

    #[test]
    fn what_no_key_tells_is_read_whole_or_repaired() {
        let examples: [(&str, &[Marker], _, _); 6] = [
            ("", &[], Drift::Nothing, Ok(OldRows::Stay)),
            ("", &[Marker::Truncated], Drift::NewFiles, Ok(OldRows::Sweep)),
            ("on_truncate = 'keep'", &[Marker::Truncated], Drift::Nothing, Ok(OldRows::Stay)),
            ("read_deleted = false", &[Marker::Truncated], Drift::Nothing, Ok(OldRows::Stay)),
            ("", &[Marker::Repair], Drift::Nothing, Err(())),
            ("", &[], Drift::NewFiles, Err(())),
        ];
        for (settings, markers, drift, expected) in examples {
            let example = Example::new(settings).loaded();
            let mut slice =
                Slice::new(&Arc::new(example.plan()), &example.enrolment().record, ApplyStrategy::Usual, false);
            let (position, cuts) = (cut(1).into(), Cuts { now: cut(2), goal: cut(2) });
            let stretch = next_stretch(&slice, &position, &cuts.goal, false);
            let backlog = Backlog {
                position,
                stretch,
                markers,
                drift: &drift,
                capacity: 0,
                by_request: false,
                refetch: Vec::new(),
            };
            let outcome = plan(&mut slice, backlog, &cuts).map(|()| slice.old_rows).map_err(drop);
            assert_eq!(outcome, expected, "{settings} {markers:?}");
            assert_eq!(slice.record.pin, outcome.ok().map(|_| cut(2).into()));
        }
    }
}
