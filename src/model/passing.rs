//! A quick look at a field, which spares most values their way through [`super::fit`].

use super::fit::is_within_digits;
use super::{ColumnType, Kind};

/// The values of a source column that are known to land in a target column as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    All,
    /// Finite decimals within this precision and scale.
    Digits((u32, i32)),
    /// Timestamps from one microsecond to another.
    Micros(i64, i64),
    Nothing,
}

impl Passing {
    pub fn between(source: Kind, column: &ColumnType) -> Self {
        let limits = &column.limits;
        match (source, column.kind) {
            _ if column.passes(source) => Self::All,
            (Kind::Decimal { .. }, Kind::Decimal { digits: Some(digits) }) => Self::Digits(digits),
            (Kind::Timestamp | Kind::TimestampTz, kind) if kind == source && limits.second_digits.is_none() => {
                let (first, last) = limits.finite_range();
                Self::Micros(first, last)
            }
            _ => Self::Nothing,
        }
    }

    #[inline]
    pub fn includes(self, field: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::Digits(digits) => is_within_digits(field, digits),
            Self::Micros(first, last) => {
                field.try_into().is_ok_and(|bytes| (first..=last).contains(&i64::from_be_bytes(bytes)))
            }
            Self::Nothing => false,
        }
    }
}
