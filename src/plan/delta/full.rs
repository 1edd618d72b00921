//! Reading every row: the full delta, and the first load of a trigger table.

use super::super::slice::{Feed, Fresh, Slice};
use crate::model::{Condition, Cut, Position, Range, Selection};
use crate::state::{LoadedPart, Phase, Start};

/// For a table without a key, whose rows have this checksum now.
pub fn plan_unless_unchanged(slice: &mut Slice, checksum: String) {
    let is_skipping = *slice.record.phase() == Phase::Skipping;
    if !slice.record.is_live() || slice.record.values_seen.as_ref() != Some(&checksum) {
        plan(slice, None, 0, true);
    }
    slice.record.values_seen = (!is_skipping).then_some(checksum);
}

/// `now` is the cut of the read, where the table has a position. With `owes_every_row`, the packages of a first load
/// that have landed are too old to count.
pub fn plan(slice: &mut Slice, now: Option<&Cut>, limit: u64, owes_every_row: bool) {
    if *slice.record.phase() == Phase::Skipping {
        return slice.end_package(None);
    }
    let Some((start, done)) = slice.continue_first_load() else { return slice.read_whole(now, true) };
    let after = match done {
        LoadedPart::ThroughKey(key) => Some(key),
        LoadedPart::Nothing | LoadedPart::ThroughPointer => None,
    };
    let can_resume = slice.plan.key_is_proven() && slice.plan.compares_by_key();
    if slice.must_be_whole() || !can_resume || (owes_every_row && after.is_some()) {
        if after.is_some() {
            slice.fresh = Fresh::None;
        }
        return slice.read_whole(now, after.is_some() || start == Start::Filled);
    }
    if after.is_none() && slice.plan.is_captured() {
        slice.record.pin = now.cloned().map(Position::from);
    }
    slice.feed = Feed::Select(Selection::Range(Range::next(Condition::All, after, limit)));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::plan::examples::Example;
    use crate::plan::write::ApplyStrategy;
    use crate::plan::{OldRows, StreamEnd};
    use crate::state::{Event, TableRecord};

    fn planned(settings: &str, events: &[Event], strategy: ApplyStrategy) -> Slice {
        let example = Example::new(&format!("delta = 'full'\n{settings}"));
        let record = events.iter().cloned().fold(example.enrolment().record, |record, event| record.after(event));
        let mut slice = Slice::new(&Arc::new(example.plan()), &record, strategy, false);
        plan(&mut slice, None, 10, false);
        slice
    }

    #[test]
    fn old_rows_go_by_the_write_mode_and_the_start() {
        let (live, replacing) = ([Event::LoadedWhole], [Event::FirstLoadOrdered(Start::Replace)]);
        let halfway = [Event::PackageLoaded(LoadedPart::ThroughKey(vec![Some("7".into())]))];
        let examples: [(&str, &[Event], _, _); 7] = [
            ("", &[], ApplyStrategy::Usual, OldRows::Stay),
            ("", &replacing, ApplyStrategy::Usual, OldRows::Clear),
            ("", &halfway, ApplyStrategy::Whole, OldRows::Sweep),
            ("", &live, ApplyStrategy::Usual, OldRows::Sweep),
            ("read_deleted = false", &live, ApplyStrategy::Usual, OldRows::Stay),
            ("write = 'append'", &live, ApplyStrategy::Usual, OldRows::Stay),
            ("write = 'snapshot'", &live, ApplyStrategy::Usual, OldRows::Clear),
        ];
        for (settings, events, strategy, old_rows) in examples {
            assert_eq!(planned(settings, events, strategy).old_rows, old_rows, "{settings} after {events:?}");
        }
    }

    #[test]
    fn a_first_load_ends_with_its_last_row_and_then_looks_for_strangers() {
        let finished = |start, has_rest| -> TableRecord {
            let mut slice = planned("", &[Event::FirstLoadOrdered(start)], ApplyStrategy::Usual);
            slice.finish(StreamEnd { last_key: Some(vec![Some("7".into())]), has_rest });
            assert_eq!(slice.more, !slice.record.is_live());
            slice.record
        };
        assert!(finished(Start::Empty, true).is_in_first_load());
        assert!(finished(Start::Empty, false).is_live());
        assert!(finished(Start::Filled, false).due_repair().is_some());
    }
}
