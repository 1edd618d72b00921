//! Plain data that every other module speaks in. It imports nothing else of ours.

mod batch;
mod digest;
mod error;
mod fit;
mod json;
mod kind;
mod mask;
mod numeric;
mod passing;
mod percent;
mod position;
mod slice;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod value;

pub use batch::{Batch, BatchSender, Batches, Flag, Row, RowBuilder, channel, encode_field, fields, split_field};
pub use digest::Digest;
pub use error::{Error, ErrorKind, Result};
pub use fit::{Fit, fit};
pub use kind::{ColumnType, Kind, LengthUnit, Limits};
pub use mask::{HASH_CHARS, Mask, MaskKey, Sealer, shown_key, write_last4};
pub use numeric::Numeric;
pub use passing::Passing;
pub use percent::unescape;
pub use position::{Cut, Page, Position, Snapshot, Witness};
pub use slice::{Condition, KeySet, KeyText, Range, Selection, Span, Watermark, Window, texts};
pub use table::{Column, TableName};
pub use value::{EPOCH_DAYS_FROM_CE, MICROS_PER_DAY, Value, YEARS_1_TO_9999_DAYS, YEARS_1_TO_9999_MICROS};
