//! One row from the source's kinds into a target's.

use chrono::{DateTime, Utc};

use crate::model::{
    Digest, Error, Fit, Flag, HASH_CHARS, Kind, Passing, Result, Row, RowBuilder, Value, fields, fit, split_field,
};
use crate::plan::TablePlan;
use crate::plan::write::Own;
use crate::source::STAND_IN;
use crate::targets::{Refusal, TargetColumn};

pub enum Outcome {
    /// The row is the last one in the builder.
    Landed { nearest: bool },
    /// The builder is as it was.
    Refused(Refusal),
}

struct Lane {
    kind: Kind,
    key: bool,
    passing: Passing,
    takes_null: bool,
    /// A hashed key, which has its sealed value after the hash.
    is_sealed: bool,
}

impl Lane {
    #[inline]
    fn passes(&self, field: Option<&[u8]>) -> bool {
        field.is_none_or(|field| self.passing.includes(field))
    }

    fn is_stand_in(&self, field: &[u8]) -> bool {
        self.kind.is_textual() && field.starts_with(STAND_IN.as_bytes())
    }
}

pub struct Converter<'a> {
    plan: &'a TablePlan,
    lanes: Vec<Lane>,
    /// An upsert is copied whole if the values of so many first lanes pass. The others need no look.
    verbatim_after: Option<usize>,
    /// The source may send stand-ins for text.
    may_be_unreadable: bool,
    request: i64,
    loaded_at: Value<'static>,
    rows: i64,
    /// The latest time that a history table had before this request, and the latest that it gets from it.
    floor: Option<i64>,
    pub latest_version: Option<i64>,
    digest: Digest,
}

/// What a companion table has in this hash column, as hex digits. `body` begins with the row's fields in the target's
/// kinds.
pub fn row_hash(digest: &mut Digest, plan: &TablePlan, own: Own, body: &[u8]) -> Result<[u8; 32]> {
    let counts = |position: &usize| own == Own::Hash || plan.tracked.is_empty() || plan.tracked.contains(position);
    for (position, (column, field)) in plan.data().iter().zip(fields(body)).enumerate() {
        digest.add(&column.ty, field.filter(|_| counts(&position)))?;
    }
    let mut hash = [0; 32];
    hex::encode_to_slice(digest.finish().to_be_bytes(), &mut hash)
        .map_err(|error| Error::internal(error.to_string()))?;
    Ok(hash)
}

impl<'a> Converter<'a> {
    pub fn new(plan: &'a TablePlan, request: i64, loaded_at: DateTime<Utc>) -> Self {
        let lane = |(position, (kind, column)): (usize, (Kind, &TargetColumn))| {
            let key = plan.staged.key.contains(&position);
            let pads = matches!(column.ty.kind, Kind::Text { padded: true, .. })
                && !matches!(kind, Kind::Text { padded: true, .. });
            Lane {
                kind,
                key: plan.key.contains(&position),
                passing: if key && pads { Passing::Nothing } else { Passing::between(kind, &column.ty) },
                takes_null: !key && !column.ty.limits.not_null,
                is_sealed: plan.reading.is_sealed(position),
            }
        };
        let lanes: Vec<Lane> = plan.reading.kinds().zip(plan.data()).enumerate().map(lane).collect();
        let is_plain = |(lane, &index): (&Lane, &usize)| {
            lane.passing != Passing::Nothing
                && !lane.is_sealed
                && (lane.takes_null || plan.reading.is_never_null(index))
        };
        let verbatim = !plan.reading.is_timed && lanes.iter().zip(&plan.reading.columns).all(is_plain);
        let checked_lanes = lanes.iter().rposition(|lane| lane.passing != Passing::All).map_or(0, |last| last + 1);
        Self {
            plan,
            lanes,
            verbatim_after: verbatim.then_some(checked_lanes),
            may_be_unreadable: plan.reading.table.may_be_unreadable(),
            request,
            loaded_at: Value::instant(loaded_at),
            rows: 0,
            floor: None,
            latest_version: None,
            digest: Digest::default(),
        }
    }

    /// Makes each version start after `latest`, whatever the source's clock says.
    pub fn after(self, latest: Option<i64>) -> Self {
        Self { floor: latest, latest_version: latest, ..self }
    }

    /// Builds the row, or for a deletion its key alone, with the columns of the write mode.
    #[inline]
    pub fn convert(&mut self, row: Row<'_>, flag: Flag, out: &mut RowBuilder) -> Result<Outcome> {
        if self.may_be_unreadable
            && let Some(column) = self.unreadable_column(row, flag)
        {
            return Ok(Outcome::Refused(Refusal {
                column,
                reason: "the value has bytes that are no character".into(),
            }));
        }
        out.start(flag, self.plan.staged.columns.len());
        let mut nearest = false;
        if flag == Flag::Upsert && self.passes_whole(row) {
            out.push_encoded(row.body());
        } else {
            for (position, (lane, field)) in self.lanes.iter().zip(row.fields()).enumerate() {
                let reason = match self.push(position, lane, flag, field, out)? {
                    Fit::Exact => continue,
                    Fit::Nearest(_) if self.plan.settings.nearest && !lane.key => {
                        nearest = true;
                        continue;
                    }
                    Fit::Nearest(reason) | Fit::Unfit(reason) => reason,
                };
                out.discard_row();
                let reason = format!("{reason} for {}", self.plan.staged.columns[position].ty.sql);
                return Ok(Outcome::Refused(Refusal { column: position, reason }));
            }
        }
        if self.lanes.len() < self.plan.staged.columns.len() {
            let changed_at = self.plan.reading.is_timed.then(|| row.fields().nth(self.lanes.len())).flatten();
            self.push_own(flag, Value::decode(Kind::TimestampTz, changed_at.flatten())?, out)?;
        }
        if let Some(refusal) = self.plan.rule.as_ref().and_then(|rule| rule(out.last_row()?)) {
            out.discard_row();
            return Ok(Outcome::Refused(refusal));
        }
        Ok(Outcome::Landed { nearest })
    }

    /// Whether an upsert whose values pass needs no more than [`Self::copy`].
    pub fn may_copy(&self) -> bool {
        let adds_nothing = self.lanes.len() == self.plan.staged.columns.len() && self.plan.rule.is_none();
        self.verbatim_after.is_some() && adds_nothing && !self.may_be_unreadable
    }

    /// Takes the first row of `bytes` in one walk, and gives what follows it. It leaves a row with a mark, or with a
    /// value that needs a closer look, to [`Self::convert`].
    #[inline]
    pub fn copy<'b>(&self, bytes: &'b [u8], out: &mut RowBuilder) -> Option<&'b [u8]> {
        let body = Row::split_unmarked(bytes, self.lanes.len())?;
        let step = |rest, lane: &Lane| split_field(rest).and_then(|(field, rest)| lane.passes(field).then_some(rest));
        let rest = self.lanes.iter().try_fold(body, step)?;
        out.start(Flag::Upsert, self.lanes.len());
        out.push_encoded(&body[..body.len() - rest.len()]);
        Some(rest)
    }

    /// One field in its column's kind, if it lands there exactly.
    pub fn convert_alone(&self, position: usize, field: &[u8]) -> Result<Option<Vec<u8>>> {
        let (lane, width, mut out) = (&self.lanes[position], self.plan.staged.columns.len(), RowBuilder::default());
        out.start(Flag::Upsert, width);
        (0..position).for_each(|_| out.push_field(None));
        let is_exact = self.push(position, lane, Flag::Upsert, Some(field), &mut out)? == Fit::Exact;
        (position + 1..width).for_each(|_| out.push_field(None));
        let lands = |row: &Row<'_>| {
            let is_refused = self.plan.rule.as_ref().is_some_and(|rule| rule(*row).is_some());
            is_exact && !is_refused && !(self.may_be_unreadable && lane.is_stand_in(field))
        };
        Ok(out.last_row().filter(lands).and_then(|row| row.fields().nth(position).flatten()).map(<[u8]>::to_vec))
    }

    #[inline]
    fn passes_whole(&self, row: Row<'_>) -> bool {
        let passes = |(lane, field): (&Lane, _)| lane.passes(field);
        self.verbatim_after.is_some_and(|checked| self.lanes[..checked].iter().zip(row.fields()).all(passes))
    }

    fn unreadable_column(&self, row: Row<'_>, flag: Flag) -> Option<usize> {
        self.lanes.iter().zip(row.fields()).position(|(lane, field)| {
            (lane.key || flag == Flag::Upsert) && field.is_some_and(|field| lane.is_stand_in(field))
        })
    }

    #[inline]
    fn push(
        &self,
        position: usize,
        lane: &Lane,
        flag: Flag,
        field: Option<&[u8]>,
        out: &mut RowBuilder,
    ) -> Result<Fit> {
        let ty = &self.plan.staged.columns[position].ty;
        let field = if lane.is_sealed { field.and_then(|sealed| sealed.get(..HASH_CHARS)) } else { field };
        match field {
            _ if flag != Flag::Upsert && !lane.key => out.push_field(None),
            None if !lane.takes_null => return Ok(Fit::Unfit("the value is NULL")),
            None => out.push_field(None),
            Some(_) if lane.passes(field) => out.push_field(field),
            Some(_) => {
                let value = Value::decode(lane.kind, field)?;
                let fitted = fit(value, ty, out);
                if let (Fit::Exact, Value::Text(text), true) = (fitted, value, lane.key) {
                    // `01` and `1` are two keys as text and one as a number; so are `a` and `a ` once both are padded.
                    let merges = match (lane.kind, ty.kind) {
                        (Kind::Text { padded: false, .. }, Kind::Text { padded: true, .. }) => text.ends_with(' '),
                        (_, kind) if kind.is_textual() => false,
                        (_, kind) => {
                            Value::decode(kind, fields(out.open_body()).last().flatten())?.to_text().as_deref()
                                != Some(text)
                        }
                    };
                    if merges {
                        return Ok(Fit::Unfit("the key could be taken for another"));
                    }
                }
                return Ok(fitted);
            }
        }
        Ok(Fit::Exact)
    }

    /// Builds a deletion from key fields that are of the target's kinds already.
    pub fn deletion(&mut self, key: &[u8], flag: Flag, out: &mut RowBuilder) -> Result<()> {
        out.start(flag, self.plan.staged.columns.len());
        for position in 0..self.lanes.len() {
            let part = self.plan.key.iter().position(|&key| key == position);
            out.push_field(part.and_then(|part| fields(key).nth(part).flatten()));
        }
        self.push_own(flag, self.loaded_at, out)
    }

    fn version_start(&mut self, changed_at: Value<'_>) -> Value<'static> {
        let Value::TimestampTz(changed_at) = changed_at else { return Value::Null };
        let start = self.floor.map_or(changed_at, |floor| changed_at.max(floor + 1));
        self.latest_version = self.latest_version.max(Some(start));
        Value::TimestampTz(start)
    }

    fn push_own(&mut self, flag: Flag, changed_at: Value<'_>, out: &mut RowBuilder) -> Result<()> {
        let plan = self.plan;
        let (columns, own) = (&plan.staged.columns, &plan.own_columns);
        let mut hash_for = |wanted| match own.contains(&wanted) {
            true => row_hash(&mut self.digest, plan, wanted, out.open_body()),
            false => Ok([0; 32]),
        };
        let hash = hash_for(Own::Hash)?;
        let tracked_hash = if plan.tracked.is_empty() { hash } else { hash_for(Own::TrackedHash)? };
        let first_own = columns.len() - own.len();
        (self.lanes.len()..first_own).for_each(|_| out.push_field(None));
        self.rows += 1;
        for (own, column) in own.iter().zip(&columns[first_own..]) {
            let value = match own {
                Own::Flag => Value::Text(if flag == Flag::Upsert { Flag::Upsert } else { Flag::Delete }.as_str()),
                Own::Request => Value::Int(self.request),
                Own::Row => Value::Int(self.rows),
                Own::LoadedAt => self.loaded_at,
                Own::Hash => Value::decode(Kind::TEXT, Some(&hash))?,
                Own::TrackedHash => Value::decode(Kind::TEXT, Some(&tracked_hash))?,
                Own::ValidFrom => self.version_start(changed_at),
                Own::Origin => Value::Text(&plan.settings.origin),
                Own::Sign | Own::ValidTo => Value::Null,
            };
            match fit(value, &column.ty, out) {
                Fit::Exact => {}
                Fit::Nearest(_) if *own == Own::LoadedAt => {}
                Fit::Nearest(reason) | Fit::Unfit(reason) => {
                    let message = format!("cannot fill column {}: {reason} for {}", column.name, column.ty.sql);
                    return Err(Error::rejected(message)
                        .help("give that column the type that `shadowmerge sql --only NAME` shows"));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::encode_field;
    use crate::plan::examples::{Example, Table};

    fn plan(settings: &str) -> TablePlan {
        let table = Table::new(1, "item").retyping("amount", "numeric");
        let narrow = "types = { amount = 'numeric(4,2)' }";
        Example::of(&format!("[[table]]\nname = 'public.item'\n{narrow}\n{settings}"), vec![table]).plan()
    }

    /// As the source sends it, with these fields before its columns.
    fn sent(marks: &[Option<&[u8]>], amount: &str) -> Vec<u8> {
        let mut values = RowBuilder::default();
        values.start(Flag::Upsert, 3);
        values.push(Kind::Int32, Value::Int(7));
        assert!(values.push_text(Kind::Decimal { digits: None }, amount));
        values.push_field(None);
        let mut row = (marks.len() as i16 + 3).to_be_bytes().to_vec();
        marks.iter().for_each(|mark| encode_field(*mark, &mut row));
        [&row, values.open_body()].concat()
    }

    #[test]
    fn a_row_is_copied_as_it_would_be_converted_with_its_mark_null_or_left_out() {
        let plan = plan("");
        let (mut converter, mut converted) = (Converter::new(&plan, 1, Utc::now()), RowBuilder::default());
        let marked = sent(&[None], "99.99");
        converter.convert(Row::split(&marked).unwrap().0, Flag::Upsert, &mut converted).unwrap();
        assert!(converter.may_copy());
        for row in [marked.clone(), sent(&[], "99.99")] {
            let (bytes, mut copied) = ([&row[..], b"next"].concat(), RowBuilder::default());
            assert_eq!(converter.copy(&bytes, &mut copied), Some(&b"next"[..]));
            assert_eq!(copied.to_batch().bytes, converted.to_batch().bytes);
            assert_eq!(Row::split(&row).unwrap().0.with_mark(3, &mut Vec::new()).as_bytes(), marked);
        }
    }

    #[test]
    fn no_row_is_copied_that_has_a_mark_or_a_doubtful_value_or_is_cut_short() {
        let (plan, whole) = (plan(""), sent(&[], "1"));
        let (converter, mut out) = (Converter::new(&plan, 1, Utc::now()), RowBuilder::default());
        let doubtful = ["100", "1.005", "NaN"].map(|amount| sent(&[], amount));
        let others = [sent(&[Some(b"D")], "1"), whole[..whole.len() - 1].to_vec(), b"\xff\xff".to_vec(), Vec::new()];
        for row in doubtful.iter().chain(&others) {
            assert_eq!(converter.copy(row, &mut out), None, "{row:?}");
        }
        assert!(out.is_empty());
    }

    #[test]
    fn rows_that_get_columns_of_ours_are_not_copied() {
        assert!(!Converter::new(&plan("write = 'flag'"), 1, Utc::now()).may_copy());
    }
}
