//! The parked rows of one table during one request.

use std::collections::HashSet;

use crate::model::{self, Error, Result, Row, Value};
use crate::plan::TablePlan;
use crate::state::{Entries, StateStore, StateTable, TableRecord, item, parse_item, to_json};
use crate::targets::Refusal;
use crate::transform::KeyHasher;

/// Their hashes are held in memory. So many rows are no exception any more, but a wrong type.
const MAX_PARKED: usize = 500_000;

/// The hashes of a table's parked keys.
pub type ParkedKeys = HashSet<u128>;

pub async fn load_keys(store: &mut StateStore, record: &TableRecord) -> Result<ParkedKeys> {
    let mut keys = ParkedKeys::new();
    if record.parked > 0 {
        let scan = store.tables().scan(StateTable::Parked, &record.id, &[1]);
        store.connection().scan(&scan, |row| parse_item(row).map(|hash| _ = keys.insert(hash))).await?;
    }
    Ok(keys)
}

pub struct Parking<'a> {
    plan: &'a TablePlan,
    table_id: &'a str,
    before: Option<&'a ParkedKeys>,
    parked: ParkedKeys,
    freed: ParkedKeys,
    hasher: KeyHasher<'a>,
    /// The first reason, for the log.
    pub example: Option<String>,
}

/// What a request does to the parked keys once it has committed.
#[derive(Default)]
pub struct ParkingChange {
    reset: bool,
    parked: ParkedKeys,
    freed: ParkedKeys,
}

impl ParkingChange {
    pub fn apply(self, keys: &mut ParkedKeys) {
        if self.reset {
            keys.clear();
        }
        self.freed.iter().for_each(|hash| _ = keys.remove(hash));
        keys.extend(self.parked);
    }
}

impl<'a> Parking<'a> {
    /// With no keys `before`, the request sees every row, and the earlier entries go.
    pub fn new(plan: &'a TablePlan, table_id: &'a str, before: Option<&'a ParkedKeys>) -> Self {
        let (parked, freed) = Default::default();
        Self { plan, table_id, before, parked, freed, hasher: KeyHasher::new(plan), example: None }
    }

    /// Whether [`Self::free`] has anything to look for.
    pub fn may_free(&self) -> bool {
        self.before.is_some_and(|before| !before.is_empty()) && !self.plan.key.is_empty()
    }

    /// Notes that a source row has landed or is gone.
    #[inline]
    pub fn free(&mut self, row: Row<'_>) -> Result<()> {
        if let Some(before) = self.before.filter(|_| self.may_free()) {
            let hash = self.hasher.hash(row)?;
            if before.contains(&hash) {
                self.freed.insert(hash);
            }
        }
        Ok(())
    }

    pub fn park(&mut self, row: Row<'_>, refusal: &Refusal, entries: &mut Entries) -> Result<()> {
        let (plan, hash) = (self.plan, self.hasher.hash(row)?);
        let column = plan.source_name(refusal.column);
        let example = self.example.get_or_insert_with(|| format!("column {column}: {}", refusal.reason));
        if self.parked.len() + self.before.map_or(0, HashSet::len) > MAX_PARKED {
            let help = "change the target column's type, or set types or unfit = \"nearest\" for the table";
            return Err(Error::rejected(format!("more than {MAX_PARKED} rows would be parked ({example})")).help(help));
        }
        if !self.parked.insert(hash) {
            return Ok(());
        }
        let key = to_json(&model::texts(plan.source_key_kinds(), plan.key_fields(row.fields()))?)?;
        entries.put(
            StateTable::Parked,
            &[self.table_id, &item(hash), &plan.name, &key, column, &refusal.reason].map(Value::Text),
        )
    }

    /// Adds the removals to `entries`, and brings the record's count up to date.
    pub fn finish(mut self, record: &mut TableRecord, entries: &mut Entries) -> Result<ParkingChange> {
        self.freed.retain(|hash| !self.parked.contains(hash));
        for hash in &self.freed {
            entries.remove(StateTable::Parked, self.table_id, &item(*hash))?;
        }
        if self.before.is_none() && record.parked > 0 {
            entries.clear(StateTable::Parked, self.table_id, None);
        }
        let stay = self.before.map_or(0, |before| before.len() - self.freed.len());
        let new = self.parked.iter().filter(|hash| self.before.is_none_or(|before| !before.contains(hash))).count();
        record.parked = (stay + new) as u64;
        Ok(ParkingChange { reset: self.before.is_none(), parked: self.parked, freed: self.freed })
    }
}
