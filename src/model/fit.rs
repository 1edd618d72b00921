//! The one decision on whether a value lands exactly in a column. Loads and `verify` both use it.

use super::{ColumnType, Kind, LengthUnit, MICROS_PER_DAY, Numeric, RowBuilder, Value, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Exact,
    /// The nearest value that the column holds was pushed; this is why.
    Nearest(&'static str),
    /// Nothing was pushed; this is why.
    Unfit(&'static str),
}

const RANGE: &str = "the value is out of range";
const DIGITS: &str = "the value has too many decimal places";
const LENGTH: &str = "the value is too long";
const NAN: &str = "the value is NaN";
const NULL: &str = "the value is NULL";
const OTHER_TYPE: &str = "the value is not one of this type";

/// Pushes `value`, or the nearest one that the column holds, in the column's kind.
pub fn fit(value: Value<'_>, column: &ColumnType, out: &mut RowBuilder) -> Fit {
    let limits = &column.limits;
    let kind = column.kind;
    let mut push = |value, reason: Option<&'static str>| {
        out.push(kind, value);
        reason.map_or(Fit::Exact, Fit::Nearest)
    };
    match (value, kind) {
        (Value::Null, _) if limits.not_null => Fit::Unfit(NULL),
        (Value::Null, _) | (Value::Bool(_), Kind::Bool) | (Value::Uuid(_), Kind::Uuid) => push(value, None),
        (Value::Bool(truth), _) if kind.is_number() => fit(Value::Int(truth.into()), column, out),
        (Value::Int(number), Kind::Int16 | Kind::Int32 | Kind::Int64) => {
            let (number, reason) = clamp(number, limits.range.or(kind.int_range()));
            push(Value::Int(number), reason)
        }
        (Value::Float32(number), Kind::Float32) if number.is_finite() => push(value, None),
        (Value::Float32(number), Kind::Float32) => fit_float(number.into(), column, out),
        (Value::Float64(number), Kind::Float32 | Kind::Float64) => fit_float(number, column, out),
        (Value::Decimal(number), Kind::Decimal { digits }) => fit_decimal(number, digits, column, out),
        (Value::Decimal(number), Kind::Int16 | Kind::Int32 | Kind::Int64) => fit_whole(number, column, out),
        (Value::Text(text), Kind::Json) if !is_json(text) => Fit::Unfit(OTHER_TYPE),
        (Value::Text(text), Kind::Text { .. } | Kind::Json | Kind::Other) => match shorten(text, column) {
            short if short.len() == text.len() => push(value, None),
            // Half a document or half an array is no value at all.
            _ if !matches!(kind, Kind::Text { .. }) => Fit::Unfit(LENGTH),
            short => push(Value::Text(short), Some(LENGTH)),
        },
        (Value::Bytes(bytes), Kind::Bytes) => match limits.max_length {
            Some((max, _)) if bytes.len() as u64 > max => push(Value::Bytes(&bytes[..max as usize]), Some(LENGTH)),
            _ => push(value, None),
        },
        (Value::Date(days), Kind::Date) => {
            let (days, reason) = clamp(days.into(), limits.range);
            push(Value::Date(days as i32), reason)
        }
        (Value::Timestamp(micros) | Value::TimestampTz(micros), Kind::Date) if is_finite(micros) => {
            let (days, reason) = clamp(micros.div_euclid(MICROS_PER_DAY), limits.range);
            push(Value::Date(days as i32), reason.or((micros % MICROS_PER_DAY != 0).then_some(DIGITS)))
        }
        (Value::Time(micros), Kind::Time)
        | (Value::Timestamp(micros) | Value::TimestampTz(micros), Kind::Timestamp | Kind::TimestampTz) => {
            let range = if micros == i64::MAX { limits.range } else { Some(limits.finite_range()) };
            let (clamped, reason) = clamp(micros, range);
            let step = 10i64.pow(6 - u32::from(limits.second_digits.unwrap_or(6).min(6)));
            let cut = if is_finite(clamped) { clamped - clamped.rem_euclid(step) } else { clamped };
            push(Value::Timestamp(cut), reason.or((cut != clamped).then_some(DIGITS)))
        }
        _ => convert(value, column, out),
    }
}

/// Whether `field` is a finite decimal within these digits. [`fit`] would push it as it is.
#[inline]
pub(super) fn is_within_digits(field: &[u8], digits: (u32, i32)) -> bool {
    let is_within = |number: Numeric<'_>| !number.is_nan() && excess(number, digits).is_none();
    Numeric::decode(field).is_some_and(|number| number.is_plainly_within(digits) || is_within(number))
}

/// The end at which a decimal has more digits than its column.
enum Excess {
    BeforePoint,
    AfterPoint,
}

#[inline]
fn excess(number: Numeric<'_>, (precision, scale): (u32, i32)) -> Option<Excess> {
    let span = number.span();
    if number.is_infinite() || span.is_some_and(|(highest, _)| highest >= precision as i32 - scale) {
        return Some(Excess::BeforePoint);
    }
    span.is_some_and(|(_, lowest)| lowest < -scale).then_some(Excess::AfterPoint)
}

fn is_finite(micros: i64) -> bool {
    micros != i64::MIN && micros != i64::MAX
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

fn clamp(number: i64, range: Option<(i64, i64)>) -> (i64, Option<&'static str>) {
    let clamped = range.map_or(number, |(low, high)| number.clamp(low, high));
    (clamped, (clamped != number).then_some(RANGE))
}

/// The longest start of `text` that the column holds.
fn shorten<'a>(mut text: &'a str, column: &ColumnType) -> &'a str {
    // No unit counts more than bytes do, so short text needs no counting.
    if let Kind::Text { max_chars: Some(max), .. } = column.kind
        && text.len() > max as usize
        && let Some((end, _)) = text.char_indices().nth(max as usize)
    {
        text = &text[..end];
    }
    if let Some((max, unit)) = column.limits.max_length.filter(|&(max, _)| text.len() as u64 > max) {
        let mut used = 0;
        let end = text.char_indices().find(|(_, character)| {
            used += if unit == LengthUnit::Bytes { character.len_utf8() } else { character.len_utf16() } as u64;
            used > max
        });
        text = &text[..end.map_or(text.len(), |(end, _)| end)];
    }
    text
}

fn null_for_nan(column: &ColumnType, out: &mut RowBuilder) -> Fit {
    fit(Value::Null, column, out).or_nearest(NAN)
}

impl Fit {
    /// This outcome, for a value that was already changed for `reason`.
    fn or_nearest(self, reason: &'static str) -> Self {
        match self {
            Self::Unfit(_) => Self::Unfit(reason),
            _ => Self::Nearest(reason),
        }
    }
}

fn fit_float(number: f64, column: &ColumnType, out: &mut RowBuilder) -> Fit {
    if number.is_nan() && column.limits.no_nan {
        return null_for_nan(column, out);
    }
    let narrow = column.kind == Kind::Float32;
    let largest = if narrow { f32::MAX.into() } else { f64::MAX };
    let kept =
        if number.is_infinite() && !column.limits.no_infinity { number } else { number.clamp(-largest, largest) };
    out.push(column.kind, if narrow { Value::Float32(kept as f32) } else { Value::Float64(kept) });
    if number.is_nan() {
        Fit::Exact
    } else if kept != number {
        Fit::Nearest(RANGE)
    } else if narrow && f64::from(kept as f32) != kept && (kept as f32).to_string() != kept.to_string() {
        Fit::Nearest(DIGITS)
    } else {
        Fit::Exact
    }
}

fn fit_decimal(number: Numeric<'_>, digits: Option<(u32, i32)>, column: &ColumnType, out: &mut RowBuilder) -> Fit {
    if number.is_nan() && column.limits.no_nan {
        return null_for_nan(column, out);
    }
    let Some((precision, scale)) = digits else {
        if number.is_infinite() && column.limits.no_infinity {
            return Fit::Unfit(RANGE);
        }
        out.push(column.kind, Value::Decimal(number));
        return Fit::Exact;
    };
    match excess(number, (precision, scale)) {
        Some(Excess::BeforePoint) => {
            let sign = if number.is_negative() { "-" } else { "" };
            let largest = format!("{sign}{}e{}", "9".repeat(precision as usize), -scale);
            if out.push_text(column.kind, &largest) { Fit::Nearest(RANGE) } else { Fit::Unfit(RANGE) }
        }
        Some(Excess::AfterPoint) => {
            let mut rounded = String::new();
            number.write_rounded(scale, &mut rounded);
            fit_text_as(column.kind, &rounded, column, out).or_nearest(DIGITS)
        }
        None => {
            out.push(column.kind, Value::Decimal(number));
            Fit::Exact
        }
    }
}

fn fit_whole(number: Numeric<'_>, column: &ColumnType, out: &mut RowBuilder) -> Fit {
    if number.is_nan() {
        return null_for_nan(column, out);
    }
    if number.span().is_some_and(|(_, lowest)| lowest < 0) {
        let mut rounded = String::new();
        number.write_rounded(0, &mut rounded);
        return fit_text_as(Kind::Decimal { digits: None }, &rounded, column, out).or_nearest(DIGITS);
    }
    match number.scaled(0).and_then(|whole| i64::try_from(whole).ok()) {
        Some(whole) => fit(Value::Int(whole), column, out),
        None => fit(Value::Int(if number.is_negative() { i64::MIN } else { i64::MAX }), column, out).or_nearest(RANGE),
    }
}

fn fit_text_as(kind: Kind, text: &str, column: &ColumnType, out: &mut RowBuilder) -> Fit {
    if kind.is_textual() {
        return fit(Value::Text(text), column, out);
    }
    let mut encoded = Vec::new();
    match text::encode_text(kind, text, &mut encoded).and_then(|()| Value::decode(kind, Some(&encoded)).ok()) {
        Some(value) => fit(value, column, out),
        None => Fit::Unfit(OTHER_TYPE),
    }
}

/// Carries a value into another kind through its text.
fn convert(value: Value<'_>, column: &ColumnType, out: &mut RowBuilder) -> Fit {
    thread_local!(static TEXT: std::cell::Cell<String> = const { std::cell::Cell::new(String::new()) });
    let mut text = TEXT.take();
    text.clear();
    value.write_text(&mut text);
    let outcome = match column.kind {
        Kind::Int16 | Kind::Int32 | Kind::Int64 => fit_text_as(Kind::Decimal { digits: None }, &text, column, out),
        Kind::Float32 | Kind::Float64 => match fit_text_as(Kind::Float64, &text, column, out) {
            Fit::Exact if !survives_as_float(&text) => Fit::Nearest(DIGITS),
            outcome => outcome,
        },
        // Only text that spells bytes as PostgreSQL does is bytes.
        Kind::Bytes if !text.starts_with("\\x") => Fit::Unfit(OTHER_TYPE),
        kind => fit_text_as(kind, &text, column, out),
    };
    TEXT.set(text);
    outcome
}

/// Whether the float nearest to this number prints as the same number.
fn survives_as_float(text: &str) -> bool {
    let trimmed = |text: &str| {
        let (mut encoded, mut out) = (Vec::new(), String::new());
        Numeric::encode_text(text, &mut encoded)?;
        Numeric::decode(&encoded)?.write_trimmed(&mut out);
        Some(out)
    };
    text.parse::<f64>().is_ok_and(|float| trimmed(&format!("{float:e}")) == trimmed(text))
}
