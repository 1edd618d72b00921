//! Where each trigger table stands after a request. Live tables follow the head; any other is pinned to its own cut.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Cut, Position};
use crate::state::{Event, HeadState, Phase, State, TableRecord};

/// Adds to `changed` the records that moving the head to `goal` alters.
///
/// The `quiet` tables have no change before `goal`, and go there too. Any other that followed the head, and is not
/// in the request, stays behind.
pub fn move_head(state: &State, goal: &Cut, quiet: &BTreeSet<&String>, changed: &mut BTreeMap<String, TableRecord>) {
    let old = state.head.cut.as_ref();
    for (name, record) in &state.records {
        if quiet.contains(name) && record.pin.is_some() {
            let mut rejoined = record.after(Event::Rejoined);
            rejoined.pin = None;
            changed.insert(name.clone(), rejoined);
        } else if !quiet.contains(name) && record.follows_head() && old != Some(goal) {
            let behind = changed.entry(name.clone()).or_insert_with(|| TableRecord::clone(record));
            behind.pin = behind.pin.take().or_else(|| old.cloned().map(Position::from));
        }
    }
    for record in changed.values_mut().filter(|record| record.is_live()) {
        record.pin.take_if(|pin| pin.partial.is_none() && pin.cut == *goal);
    }
}

/// Lets the tables that have been read whole at `cut` follow the head at once, if it can move there and leave none
/// behind. That spares them a commit of its own.
pub fn take_free_head(state: &State, cut: &Cut, head: &mut HeadState, changed: &mut BTreeMap<String, TableRecord>) {
    let has_arrived = |record: &TableRecord| record.is_live() && record.pin.as_ref().is_some_and(|pin| pin.cut == *cut);
    let is_free = head.cut.as_ref() == Some(cut)
        || !state.records.values().any(|record| record.is_live() && record.is_captured());
    if is_free && changed.values().any(has_arrived) {
        move_head(state, cut, &BTreeSet::new(), changed);
        head.cut = Some(cut.clone());
    }
}

/// Gives `cut` to the tables that start a first load or a repair. One that skips its data is live from there.
pub fn give_cut<'a>(head: &mut HeadState, records: impl Iterator<Item = &'a mut TableRecord>, cut: &Cut) {
    let is_at_head = head.cut.get_or_insert_with(|| cut.clone()) == cut;
    for record in records.filter(|record| record.lacks_cut()) {
        if *record.phase() == Phase::Skipping {
            record.transition(Event::FirstLoadEnded(None));
        }
        record.pin = (!(record.is_live() && is_at_head)).then(|| cut.clone().into());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::plan::examples::{Example, cut};

    #[test]
    fn a_first_load_takes_the_head_only_if_it_was_read_at_the_cut_and_leaves_no_table_behind() {
        let live = Example::new("").loaded().enrolment().record;
        // The table's pin, and whether another is live at cut 5; then the head, and whether the table follows it.
        for (pin, has_other, expected) in [(9, false, (9, true)), (7, false, (5, false)), (9, true, (5, false))] {
            let (mut state, mut record) = (State::default(), live.clone());
            state.head.cut = Some(cut(5));
            state.records.extend(has_other.then(|| ("other".to_owned(), Arc::new(live.clone()))));
            record.pin = Some(cut(pin).into());
            let (mut head, mut changed) = (state.head.clone(), [("t".to_owned(), record)].into());
            take_free_head(&state, &cut(9), &mut head, &mut changed);
            assert_eq!(((head.cut.unwrap().number, changed["t"].follows_head()), changed.len()), (expected, 1));
        }
    }

    #[test]
    fn only_a_table_that_is_at_the_goal_follows_the_head() {
        let live = Example::new("").loaded().enrolment().record;
        let at = |pin: Option<i64>| {
            let mut record = live.clone();
            record.pin = pin.map(|number| cut(number).into());
            record
        };
        // The head moves from 5 to 9. The table's pin, whether it is quiet, and where its slice ends; then its new pin.
        let examples = [
            (None, true, None, None),
            (Some(2), true, None, None),
            (None, false, None, Some(5)),
            (Some(2), false, None, Some(2)),
            (None, false, Some(9), None),
            (Some(2), false, Some(7), Some(7)),
        ];
        let name = "t".to_owned();
        for (pin, is_quiet, slice_end, expected) in examples {
            let mut state = State { records: [(name.clone(), Arc::new(at(pin)))].into(), ..State::default() };
            state.head.cut = Some(cut(5));
            let mut changed = slice_end.map(|end| (name.clone(), at(Some(end)))).into_iter().collect();
            move_head(&state, &cut(9), &is_quiet.then_some(&name).into_iter().collect(), &mut changed);
            let record = changed.get(&name).unwrap_or(&state.records[&name]);
            assert_eq!(record.pin.as_ref().map(|pin| pin.cut.number), expected);
        }
    }
}
