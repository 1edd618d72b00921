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
    Range { condition: Condition, after: Option<KeyText>, limit: u64 },
}

#[derive(Clone, Debug, Default)]
pub struct KeySet {
    pub changes: Option<Span>,
    /// Every key in these partitions.
    pub partitions: Vec<u32>,
    pub listed: Vec<KeyText>,
    /// Many changes may wait. If so, their rows may come in the order of their keys, rather than of their last changes.
    pub by_key: bool,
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
    /// Above this pointer; with none, any value that can be ordered.
    Ahead(Option<String>),
    /// All that is not `Ahead`.
    Behind(Option<String>),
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
    /// Also take NULL, NaN and the infinities, as a first load does.
    pub unordered: bool,
}

/// Where the values above a pointer end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watermark {
    pub highest: Option<String>,
    /// The last value of a full package, if there are that many rows.
    pub package_end: Option<String>,
    /// The rows whose value is NULL, NaN or infinite, which no pointer can follow.
    pub unordered: u64,
}
