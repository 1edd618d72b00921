//! Which rows of a source table a load reads.

use serde::{Deserialize, Serialize};

use super::{Kind, Page, Result, Snapshot, Value};

/// A key as the texts of its columns.
pub type KeyText = Vec<Option<String>>;

/// Encoded fields of these kinds as texts.
pub fn texts<'a>(kinds: impl Iterator<Item = Kind>, fields: impl Iterator<Item = Option<&'a [u8]>>) -> Result<KeyText> {
    kinds.zip(fields).map(|(kind, field)| Ok(Value::decode(kind, field)?.to_text())).collect()
}

#[derive(Clone, Debug)]
pub enum Selection {
    /// The rows of these keys, each once. A key without a row is a deletion.
    Keys(KeySet),
    /// The rows that meet a condition. Those that the source marks as deleted are deletions, or else left out.
    Rows { condition: Condition, deletions: bool },
    /// The next rows in key order.
    Range(Range),
    /// One row, of columns whose values need none of the table's.
    Constants,
}

#[derive(Clone, Debug)]
pub struct Range {
    pub condition: Condition,
    pub after: Option<KeyText>,
    /// Its last key, which need not have a row.
    pub through: Option<KeyText>,
    /// How many rows are passed over first.
    pub skip: u64,
    pub limit: Option<u64>,
}

impl Range {
    pub fn next(condition: Condition, after: Option<KeyText>, limit: u64) -> Self {
        Self { condition, after, through: None, skip: 0, limit: Some(limit) }
    }

    /// The ranges that these keys cut it into. The last has the limit.
    pub fn split_at(&self, keys: Vec<KeyText>) -> Vec<Self> {
        let mut after = self.after.clone();
        let up_to =
            |key: KeyText| Self { after: after.replace(key.clone()), through: Some(key), limit: None, ..self.clone() };
        let mut ranges: Vec<Self> = keys.into_iter().map(up_to).collect();
        ranges.push(Self { after, ..self.clone() });
        ranges
    }
}

#[derive(Clone, Debug, Default)]
pub struct KeySet {
    pub changes: Option<Span>,
    /// Every key in these partitions.
    pub partitions: Vec<u32>,
    pub listed: Vec<KeyText>,
    /// Many changes may wait. If so, their rows may come in the order of their keys, rather than of their last changes.
    pub by_key: bool,
    /// The rows of keys that have only been inserted are to be marked, which makes the source sort twice as long.
    pub marks_inserts: bool,
}

/// The changes that are visible in one snapshot and not in an earlier one, or a stretch of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub from: Snapshot,
    pub to: Snapshot,
    pub after: Option<Page>,
    pub through: Option<Page>,
}

impl Span {
    pub fn between(from: &Snapshot, to: &Snapshot) -> Self {
        Self { from: from.clone(), to: to.clone(), after: None, through: None }
    }
}

/// A condition on a delta's field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    All,
    /// In any of these windows.
    Within(Vec<Window>),
    /// In none of them.
    Outside(Vec<Window>),
    /// One of these values; `None` is NULL.
    OneOf(Vec<Option<String>>),
}

/// The values between two pointers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// `None` starts at the lowest value.
    pub above: Option<String>,
    /// `None` takes no value that can be ordered.
    pub through: Option<String>,
    /// Reach behind `above` by the table's overlap.
    pub overlap: bool,
    /// Also take NULL, NaN and the infinities.
    pub unordered: bool,
    /// Also take the values above this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub future: Option<String>,
    /// Also take the rows with these hashes, above `above`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub early: Vec<i64>,
    /// Leave out the rows with these hashes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<i64>,
    /// Rows that no transaction between these two ids has written may be left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<(u64, u64)>,
    /// If there are any, take only the rows of these partitions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<u32>,
}

/// Where the values above a pointer end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watermark {
    pub highest: Option<String>,
    /// The last value of a full package, if there are that many rows.
    pub package_end: Option<String>,
}
