//! Values between our rows and DuckDB's vectors, whose types are those of [`super::types::carrier`].

use super::types::{EPOCH_DAYS, EPOCH_MICROS};
use super::vector::Shape;
use crate::model::{Kind, Numeric, RowBuilder, Value};

/// DuckDB flips this bit of a UUID, so that they sort as their texts do.
const UUID_FLIP: u128 = 1 << 127;

/// `None` is NULL.
pub type Field<'a> = Option<&'a [u8]>;

/// How the values of a kind lie in a vector.
pub fn shape(kind: Kind) -> Shape {
    Shape::Fixed(match kind {
        Kind::Bool => 1,
        Kind::Int16 | Kind::Decimal { digits: Some((..=4, _)) } => 2,
        Kind::Int32 | Kind::Float32 | Kind::Date | Kind::Decimal { digits: Some((..=9, _)) } => 4,
        Kind::Int64 | Kind::Float64 | Kind::Decimal { digits: Some((..=18, _)) } => 8,
        Kind::Time | Kind::Timestamp | Kind::TimestampTz => 8,
        Kind::Uuid | Kind::Decimal { .. } => 16,
        Kind::Text { .. } | Kind::Json | Kind::Other | Kind::Bytes => return Shape::Strings,
    })
}

/// The width of the integers in a vector of this kind, if they sort as its values and are equal only where those are.
pub fn sortable_width(kind: Kind) -> Option<usize> {
    match (kind, shape(kind)) {
        (Kind::Bool | Kind::Float32 | Kind::Float64, _) | (_, Shape::Strings) => None,
        (_, Shape::Fixed(width)) => Some(width),
    }
}

/// Appends fields of one kind, each kind in a loop of its own: numbers as a vector has them, and for strings all
/// lengths and then all bytes. NULL is zero or empty. `None` if a field is not of the kind.
pub fn write(out: &mut Vec<u8>, kind: Kind, fields: &[Field<'_>]) -> Option<()> {
    let scaled = |field| Numeric::decode(field)?.scaled(scale(kind));
    match (kind, shape(kind)) {
        (Kind::Bool, _) => each(out, fields, |field| Some([u8::from(*field.first()? != 0)])),
        (Kind::Int16, _) => each(out, fields, native::<2>),
        (Kind::Int32 | Kind::Float32, _) => each(out, fields, native::<4>),
        (Kind::Int64 | Kind::Float64 | Kind::Time, _) => each(out, fields, native::<8>),
        (Kind::Date, _) => each(out, fields, |field| days(field).map(i32::to_ne_bytes)),
        (Kind::Timestamp | Kind::TimestampTz, _) => each(out, fields, |field| micros(field).map(i64::to_ne_bytes)),
        (Kind::Uuid, _) => each(out, fields, |field| uuid(field).map(i128::to_le_bytes)),
        (Kind::Decimal { .. }, Shape::Fixed(2)) => {
            each(out, fields, |field| Some(i16::try_from(scaled(field)?).ok()?.to_ne_bytes()))
        }
        (Kind::Decimal { .. }, Shape::Fixed(4)) => {
            each(out, fields, |field| Some(i32::try_from(scaled(field)?).ok()?.to_ne_bytes()))
        }
        (Kind::Decimal { .. }, Shape::Fixed(8)) => {
            each(out, fields, |field| Some(i64::try_from(scaled(field)?).ok()?.to_ne_bytes()))
        }
        (Kind::Decimal { .. }, _) => each(out, fields, |field| scaled(field).map(i128::to_le_bytes)),
        (Kind::Text { .. } | Kind::Json | Kind::Other | Kind::Bytes, _) => {
            each(out, fields, |field| Some(u32::try_from(field.len()).ok()?.to_ne_bytes()))?;
            let start = out.len();
            fields.iter().flatten().for_each(|field| out.extend_from_slice(field));
            let is_text =
                || out[start..].is_ascii() || fields.iter().flatten().all(|field| str::from_utf8(field).is_ok());
            (kind == Kind::Bytes || is_text()).then_some(())
        }
    }
}

/// The strings that [`write`] has laid out.
pub fn strings(column: &[u8], rows: usize) -> Option<impl ExactSizeIterator<Item = Option<&[u8]>>> {
    let (lengths, mut bytes) = column.split_at_checked(rows * size_of::<u32>())?;
    Some(lengths.as_chunks().0.iter().map(move |length| bytes.split_off(..u32::from_ne_bytes(*length) as usize)))
}

#[inline]
fn each<'a, const N: usize>(
    out: &mut Vec<u8>,
    fields: &[Field<'a>],
    convert: impl Fn(&'a [u8]) -> Option<[u8; N]>,
) -> Option<()> {
    let start = out.len();
    out.resize(start + N * fields.len(), 0);
    for (slot, field) in out[start..].as_chunks_mut().0.iter_mut().zip(fields) {
        if let Some(field) = field {
            *slot = convert(field)?;
        }
    }
    Some(())
}

#[inline]
fn native<const N: usize>(field: &[u8]) -> Option<[u8; N]> {
    let mut number: [u8; N] = field.try_into().ok()?;
    if cfg!(target_endian = "little") {
        number.reverse();
    }
    Some(number)
}

/// DuckDB's lowest date and timestamp are the negated highest.
fn days(field: &[u8]) -> Option<i32> {
    match i32::from_be_bytes(field.try_into().ok()?) {
        infinite @ (i32::MIN | i32::MAX) => Some(infinite.max(-i32::MAX)),
        days => days.checked_add(EPOCH_DAYS),
    }
}

fn micros(field: &[u8]) -> Option<i64> {
    match i64::from_be_bytes(field.try_into().ok()?) {
        infinite @ (i64::MIN | i64::MAX) => Some(infinite.max(-i64::MAX)),
        micros => micros.checked_add(EPOCH_MICROS),
    }
}

fn uuid(field: &[u8]) -> Option<i128> {
    Some((u128::from_be_bytes(field.try_into().ok()?) ^ UUID_FLIP).cast_signed())
}

fn scale(kind: Kind) -> i32 {
    if let Kind::Decimal { digits: Some((_, scale)) } = kind { scale } else { 0 }
}

#[inline]
pub fn read_integer(bytes: &[u8]) -> Option<i128> {
    Some(match bytes.len() {
        2 => i16::from_ne_bytes(bytes.try_into().ok()?).into(),
        4 => i32::from_ne_bytes(bytes.try_into().ok()?).into(),
        8 => i64::from_ne_bytes(bytes.try_into().ok()?).into(),
        _ => i128::from_le_bytes(bytes.try_into().ok()?),
    })
}

/// Pushes nothing, and gives `None`, for a value that we have no form for.
pub fn read(out: &mut RowBuilder, kind: Kind, bytes: &[u8]) -> Option<()> {
    let integer = || i64::try_from(read_integer(bytes)?).ok();
    let value = match kind {
        Kind::Bool => Value::Bool(*bytes.first()? != 0),
        Kind::Int16 | Kind::Int32 | Kind::Int64 => Value::Int(integer()?),
        Kind::Float32 => Value::Float32(f32::from_ne_bytes(bytes.try_into().ok()?)),
        Kind::Float64 => Value::Float64(f64::from_ne_bytes(bytes.try_into().ok()?)),
        Kind::Decimal { .. } => {
            return out.push_text(kind, &format!("{}e-{}", read_integer(bytes)?, scale(kind))).then_some(());
        }
        Kind::Text { .. } | Kind::Json | Kind::Other => Value::Text(str::from_utf8(bytes).ok()?),
        Kind::Bytes => Value::Bytes(bytes),
        Kind::Date => Value::Date(match i32::try_from(integer()?).ok()? {
            i32::MAX => i32::MAX,
            days if days == -i32::MAX => i32::MIN,
            days => days.checked_sub(EPOCH_DAYS)?,
        }),
        Kind::Time => Value::Time(integer()?),
        Kind::Timestamp | Kind::TimestampTz => Value::Timestamp(match integer()? {
            i64::MAX => i64::MAX,
            micros if micros == -i64::MAX => i64::MIN,
            micros => micros.checked_sub(EPOCH_MICROS)?,
        }),
        Kind::Uuid => Value::Uuid((read_integer(bytes)?.cast_unsigned() ^ UUID_FLIP).to_be_bytes()),
    };
    out.push(kind, value);
    Some(())
}
