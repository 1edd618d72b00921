use serde::{Deserialize, Serialize};

/// How a column's values travel. Every type without a kind of its own travels as its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Bool,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    /// `digits` is the precision and the scale, where the type has them.
    Decimal {
        digits: Option<(u32, i32)>,
    },
    /// `padded` is `char(n)`: trailing spaces fill the column and mean nothing.
    Text {
        max_chars: Option<u32>,
        padded: bool,
    },
    Bytes,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Uuid,
    /// `json` and `jsonb`, as text.
    Json,
    /// Arrays, enums, intervals, ranges and the rest, as text.
    Other,
}

impl Kind {
    pub const TEXT: Self = Self::Text { max_chars: None, padded: false };

    pub const fn text(max_chars: u32) -> Self {
        Self::Text { max_chars: Some(max_chars), padded: false }
    }

    pub fn is_textual(self) -> bool {
        matches!(self, Self::Text { .. } | Self::Json | Self::Other)
    }

    pub fn is_number(self) -> bool {
        self.int_range().is_some() || matches!(self, Self::Float32 | Self::Float64 | Self::Decimal { .. })
    }

    pub fn int_range(self) -> Option<(i64, i64)> {
        match self {
            Self::Int16 => Some((i16::MIN.into(), i16::MAX.into())),
            Self::Int32 => Some((i32::MIN.into(), i32::MAX.into())),
            Self::Int64 => Some((i64::MIN, i64::MAX)),
            _ => None,
        }
    }

    /// Whether values of both kinds are encoded alike.
    pub fn same_encoding(self, other: Self) -> bool {
        (self.is_textual() && other.is_textual()) || std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }

    /// Whether every value of `other` is also a value of this kind, so that a column can be widened to it.
    pub fn holds(self, other: Self) -> bool {
        match (self, other) {
            (Self::Text { max_chars: None, padded: false }, _) => other.is_textual(),
            (Self::Text { max_chars: Some(wide), .. }, Self::Text { max_chars: Some(narrow), .. }) => wide >= narrow,
            (Self::Decimal { digits: None }, Self::Decimal { .. }) => true,
            (Self::Decimal { digits: Some((p, s)) }, Self::Decimal { digits: Some((q, t)) }) => {
                s >= t && i64::from(p) - i64::from(s) >= i64::from(q) - i64::from(t)
            }
            (Self::Decimal { .. }, Self::Int16) => self.holds(Self::Decimal { digits: Some((5, 0)) }),
            (Self::Decimal { .. }, Self::Int32) => self.holds(Self::Decimal { digits: Some((10, 0)) }),
            (Self::Decimal { .. }, Self::Int64) => self.holds(Self::Decimal { digits: Some((19, 0)) }),
            (Self::Int64, Self::Int16 | Self::Int32) | (Self::Int32, Self::Int16) | (Self::Float64, Self::Float32) => {
                true
            }
            _ => self == other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LengthUnit {
    Bytes,
    Utf16,
}

/// What a target column cannot hold, beyond what its kind says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// The lowest and highest integer, day or microsecond, in the units of [`super::Value`].
    pub range: Option<(i64, i64)>,
    /// The last microsecond of a timestamp that also holds `infinity`, which a range would rule out.
    pub last_finite: Option<i64>,
    /// Digits of a second that a time or timestamp keeps, when fewer than six.
    pub second_digits: Option<u8>,
    /// The longest text or byte string.
    pub max_length: Option<(u64, LengthUnit)>,
    pub no_nan: bool,
    /// Applies to floats and decimals; `range` covers dates and timestamps.
    pub no_infinity: bool,
    pub not_null: bool,
    /// The column stores JSON by meaning, so its text comes back with other spacing and key order.
    pub reformats_json: bool,
    /// It keeps every digit of the numbers in that JSON. Other such columns may round them to doubles.
    pub exact_json_numbers: bool,
}

impl Limits {
    /// The first and the last microsecond that `range` and `last_finite` leave.
    pub fn finite_range(&self) -> (i64, i64) {
        let (first, last) = self.range.unwrap_or((i64::MIN, i64::MAX));
        (first, last.min(self.last_finite.unwrap_or(last)))
    }
}

/// A target column's type: how it is declared, how its values travel, and what it cannot hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnType {
    pub sql: String,
    pub kind: Kind,
    pub limits: Limits,
}

impl ColumnType {
    pub fn new(sql: impl Into<String>, kind: Kind) -> Self {
        Self { sql: sql.into(), kind, limits: Limits::default() }
    }

    pub fn limited(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Whether every value of `source` but NULL lands as it is, so that no value needs a look.
    pub fn passes(&self, source: Kind) -> bool {
        let unlimited = Limits { not_null: false, reformats_json: false, exact_json_numbers: false, ..self.limits }
            == Limits::default();
        let takes_any_text = matches!(self.kind, Kind::Other) && source.is_textual();
        unlimited && self.kind.same_encoding(source) && (takes_any_text || self.kind.holds(source))
    }
}
