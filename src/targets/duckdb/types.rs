//! The type map. A type has one kind and one set of limits, whether we chose it, the config names it, or a table has it.

use std::sync::Arc;

use crate::model::{Column, ColumnType, Error, Kind, Limits, Result};
use crate::targets::{Layout, Refusal, RowRule};

const MAX_PRECISION: u32 = 38;
/// For a `numeric` without a precision.
const USUAL_SCALE: u32 = 9;
/// DuckDB counts from 1970, and we from 2000.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;
/// Its last timestamp, in the year 294247.
const LATEST_MICROS: i64 = i64::MAX - 1 - EPOCH_MICROS;

pub fn map(column: &Column) -> ColumnType {
    column_type(&match column.kind {
        Kind::Decimal { digits: None } => format!("DECIMAL({MAX_PRECISION},{USUAL_SCALE})"),
        Kind::Decimal { digits: Some((precision, scale)) } => {
            let (whole, scale) = ((i64::from(precision) - i64::from(scale)).max(0), i64::from(scale.max(0)));
            if whole + scale <= MAX_PRECISION.into() {
                format!("DECIMAL({},{scale})", whole + scale)
            } else {
                "VARCHAR".into()
            }
        }
        kind => carrier(kind),
    })
}

/// The type in which values of a kind are staged and scanned.
pub fn carrier(kind: Kind) -> String {
    String::from(match kind {
        Kind::Decimal { digits: Some((precision, scale)) } => return format!("DECIMAL({precision},{scale})"),
        Kind::Bool => "BOOLEAN",
        Kind::Int16 => "SMALLINT",
        Kind::Int32 => "INTEGER",
        Kind::Int64 => "BIGINT",
        Kind::Float32 => "FLOAT",
        Kind::Float64 => "DOUBLE",
        Kind::Bytes => "BLOB",
        Kind::Date => "DATE",
        Kind::Time => "TIME",
        Kind::Timestamp => "TIMESTAMP",
        Kind::TimestampTz => "TIMESTAMPTZ",
        Kind::Uuid => "UUID",
        Kind::Json => "JSON",
        Kind::Text { .. } | Kind::Other | Kind::Decimal { digits: None } => "VARCHAR",
    })
}

/// A type as the catalog spells it. DuckDB makes one that we do not know from its text.
pub fn column_type(declared: &str) -> ColumnType {
    known(declared).unwrap_or_else(|| ColumnType::new(declared, Kind::Other))
}

pub fn parse(declared: &str) -> Result<ColumnType> {
    known(declared).ok_or_else(|| {
        Error::usage(format!("{declared:?} is not a DuckDB type that shadowmerge writes")).help(
            "use BOOLEAN, SMALLINT, INTEGER, BIGINT, FLOAT, DOUBLE, DECIMAL(p,s), VARCHAR, BLOB, DATE, TIME, \
             TIMESTAMP, TIMESTAMPTZ, UUID or JSON",
        )
    })
}

fn known(declared: &str) -> Option<ColumnType> {
    let (name, sizes) = match declared.trim().split_once('(') {
        Some((name, rest)) => {
            (name, rest.strip_suffix(')')?.split(',').map(|size| size.trim().parse().ok()).collect::<Option<_>>()?)
        }
        None => (declared, Vec::<u32>::new()),
    };
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_uppercase();
    let plain = |kind| Some(ColumnType::new(carrier(kind), kind));
    let limited = |kind, limits| Some(ColumnType::new(&name, kind).limited(limits));
    let within = |kind, low, high| limited(kind, Limits { range: Some((low, high)), ..Limits::default() });
    let moments = Limits { last_finite: Some(LATEST_MICROS), ..Limits::default() };
    let timestamp = |kind| plain(kind).map(|ty| ty.limited(moments));
    let coarse = |digits| limited(Kind::Timestamp, Limits { second_digits: Some(digits), ..moments });
    match (&*name, &sizes[..]) {
        ("DECIMAL" | "NUMERIC", []) => decimal(18, 3),
        ("DECIMAL" | "NUMERIC", &[precision]) => decimal(precision, 0),
        ("DECIMAL" | "NUMERIC", &[precision, scale]) => decimal(precision, scale),
        // DuckDB takes a length, and forgets it.
        ("VARCHAR" | "CHARACTER VARYING" | "CHAR", [] | [_]) | ("TEXT" | "STRING", []) => plain(Kind::TEXT),
        (_, [_, ..]) => None,
        ("BOOLEAN" | "BOOL", _) => plain(Kind::Bool),
        ("SMALLINT" | "INT2", _) => plain(Kind::Int16),
        ("INTEGER" | "INT" | "INT4", _) => plain(Kind::Int32),
        ("BIGINT" | "INT8", _) => plain(Kind::Int64),
        ("TINYINT", _) => within(Kind::Int16, i8::MIN.into(), i8::MAX.into()),
        ("UTINYINT", _) => within(Kind::Int16, 0, u8::MAX.into()),
        ("USMALLINT", _) => within(Kind::Int32, 0, u16::MAX.into()),
        ("UINTEGER", _) => within(Kind::Int64, 0, u32::MAX.into()),
        ("UBIGINT" | "UHUGEINT", _) => within(Kind::Int64, 0, i64::MAX),
        ("HUGEINT", _) => decimal(MAX_PRECISION, 0).and_then(|ty| limited(ty.kind, ty.limits)),
        ("FLOAT" | "REAL" | "FLOAT4", _) => plain(Kind::Float32),
        ("DOUBLE" | "DOUBLE PRECISION" | "FLOAT8", _) => plain(Kind::Float64),
        ("BLOB" | "BYTEA", _) => plain(Kind::Bytes),
        ("DATE", _) => plain(Kind::Date),
        ("TIME", _) => plain(Kind::Time),
        ("TIMESTAMP" | "DATETIME" | "TIMESTAMP WITHOUT TIME ZONE", _) => timestamp(Kind::Timestamp),
        ("TIMESTAMP_S", _) => coarse(0),
        ("TIMESTAMP_MS", _) => coarse(3),
        ("TIMESTAMP_NS", _) => {
            within(Kind::Timestamp, -9_223_286_400_000_000 - EPOCH_MICROS, i64::MAX / 1000 - EPOCH_MICROS)
        }
        ("TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE", _) => timestamp(Kind::TimestampTz),
        ("UUID", _) => plain(Kind::Uuid),
        ("JSON", _) => plain(Kind::Json),
        _ => None,
    }
}

fn decimal(precision: u32, scale: u32) -> Option<ColumnType> {
    ((1..=MAX_PRECISION).contains(&precision) && scale <= precision).then(|| {
        let kind = Kind::Decimal { digits: Some((precision, scale as i32)) };
        ColumnType::new(carrier(kind), kind).limited(Limits { no_nan: true, no_infinity: true, ..Limits::default() })
    })
}

/// Refuses the JSON that DuckDB could not query.
pub fn rule(table: &Layout) -> Option<RowRule> {
    let is_json: Vec<bool> = table.columns.iter().map(|column| column.ty.kind == Kind::Json).collect();
    is_json.contains(&true).then(|| -> RowRule {
        Arc::new(move |row| {
            let is_broken = |(field, &is_json): (Option<&[u8]>, _)| is_json && field.is_some_and(has_half_a_character);
            let column = row.fields().zip(&is_json).position(is_broken)?;
            Some(Refusal { column, reason: "the JSON has half of a surrogate pair".into() })
        })
    })
}

/// PostgreSQL's `json` takes such an escape. In DuckDB it would fail every query that looks into the column.
fn has_half_a_character(mut json: &[u8]) -> bool {
    let unit = |text: &[u8]| u16::from_str_radix(str::from_utf8(text.strip_prefix(br"\u")?.get(..4)?).ok()?, 16).ok();
    while let Some(at) = memchr::memchr(b'\\', json) {
        let escape = &json[at..];
        let length = match unit(escape) {
            Some(0xD800..=0xDBFF) if matches!(unit(&escape[6..]), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => return true,
            _ => 2,
        };
        json = escape.get(length..).unwrap_or_default();
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_keeps_every_digit_or_becomes_text() {
        for (digits, sql) in [
            (Some((12, 2)), "DECIMAL(12,2)"),
            (Some((3, -2)), "DECIMAL(5,0)"),
            (Some((2, 5)), "DECIMAL(5,5)"),
            (Some((39, 0)), "VARCHAR"),
            (None, "DECIMAL(38,9)"),
        ] {
            assert_eq!(map(&Column::new("n", Kind::Decimal { digits })).sql, sql);
        }
    }

    #[test]
    fn more_than_a_type_is_refused() {
        for sql in ["", "int; drop table t", "int not null", "decimal(39,0)", "decimal(5,6)", "int[]", "date(1)"] {
            assert!(parse(sql).is_err(), "{sql}");
        }
    }

    #[test]
    fn only_a_lone_surrogate_is_half_a_character() {
        for (json, is_half) in [
            (r#""\ud83e\udd80""#, false),
            (r#""\\ud83e""#, false),
            (r#""\n\ud83e""#, true),
            (r#""\udd80\u00e9""#, true),
        ] {
            assert_eq!(has_half_a_character(json.as_bytes()), is_half, "{json}");
        }
    }
}
