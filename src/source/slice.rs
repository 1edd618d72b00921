//! A selection as one `COPY`.

use std::collections::VecDeque;

use futures_util::future::join_all;
use minijinja::{Value as Context, context};
use tokio_postgres::types::Type;

use super::handle::{first, text_array};
use super::key::Key;
use super::key_order::{after_key, through_key};
use super::masking::unsealed;
use super::oversize::SizeLimit;
use super::probe::Backlog;
use super::read::{Access, Read};
use super::reading::Reading;
use super::span;
use crate::model::{Condition, Error, Flag, KeySet, Mask, Range, Result, Row, Selection, Span};
use crate::pg::{self, CopyOut};
use crate::template;

/// What the first field of a row from the source says. NULL is an upsert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Flagged(Flag),
    /// An upsert of a key that has only been inserted since the last cut.
    Inserted,
    /// The value of this column, an index into the reading's, is over the limit and was left in the source.
    Oversized(usize),
}

impl Mark {
    #[inline]
    pub fn of(row: Row<'_>) -> Self {
        match row.mark() {
            b"N" => Self::Inserted,
            [b'L', digits @ ..] => Self::Oversized(digits.iter().fold(0, |n, digit| n * 10 + usize::from(digit & 15))),
            _ => Self::Flagged(row.flag()),
        }
    }
}

/// The span of a selection that holds nothing but the keys of its changes.
fn plain_changes(selection: &Selection) -> Option<&Span> {
    match selection {
        Selection::Keys(keys) if keys.listed.is_empty() && keys.partitions.is_empty() => keys.changes.as_ref(),
        _ => None,
    }
}

impl Read {
    /// The rows as the source sends them: before any mask, and without the mark where that would always be NULL.
    pub(super) async fn copy(&self, reading: &Reading, selection: &Selection) -> Result<CopyOut<'_>> {
        let announced = self.known().announced.pop_front();
        if let Some((table, span, sql)) = announced
            && (table, Some(&span)) == (reading.table.oid, plain_changes(selection))
            && let Some(rows) = self.connection.take_copy(&sql).await?
        {
            return Ok(rows);
        }
        let (access, sql) = self.copy_for(reading, selection).await?;
        self.watchdog.start_now().await;
        Ok(tokio::try_join!(biased; self.steer(access), self.connection.copy_out(&sql))?.1)
    }

    /// Says what the next calls of [`Self::rows`] will read, so that the backlogs of many tables share their round trips.
    /// What fails here fails again in its turn, and under its table's name.
    pub async fn announce(&self, selections: &[(&Reading, &Selection)]) {
        let spans: Vec<&Span> = selections.iter().map_while(|(_, selection)| plain_changes(selection)).collect();
        if spans.len() < 2 {
            return;
        }
        let planned = selections[..spans.len()].iter().map(|(reading, selection)| self.copy_for(reading, selection));
        let (mut copies, mut announced) = (Vec::new(), VecDeque::new());
        for ((copy, span), (reading, _)) in join_all(planned).await.into_iter().zip(spans).zip(selections) {
            let Ok((access, sql)) = copy else { return };
            announced.push_back((reading.table.oid, span.clone(), sql.clone()));
            copies.push((access.sql(), sql));
        }
        self.known().announced = announced;
        self.watchdog.start_now().await;
        self.connection.send_copies(copies).await;
    }

    async fn copy_for(&self, reading: &Reading, selection: &Selection) -> Result<(Access, String)> {
        let selection = &*unsealed(reading, selection);
        let backlog = match selection {
            Selection::Keys(KeySet { changes: Some(span), by_key: true, .. }) => self.sample(reading, span).await?,
            _ => Backlog::Small,
        };
        let access = match selection {
            Selection::Rows { .. } | Selection::Constants => Access::Any,
            Selection::Keys(keys) if !keys.partitions.is_empty() => Access::Any,
            Selection::Keys(_) if backlog == Backlog::Wide => Access::IndexAndSort,
            Selection::Keys(_) if backlog == Backlog::Dense => Access::IndexAndMerge,
            Selection::Keys(_) | Selection::Range(_) => Access::Index,
        };
        let (partitions, pruning) = match selection {
            Selection::Keys(keys) => {
                (self.partition_bounds(reading, &keys.partitions).await?, self.pruning_sql(reading, keys).await?)
            }
            _ => Default::default(),
        };
        let filter = reading.filter_sql() + &pruning;
        let whence = context! { partitions, filter, shadow => self.source.shadow_of(reading) };
        let rows = row_context(reading, &self.size_limit(reading, selection, backlog).await?);
        let sql = statement(reading, selection, backlog, context! { ..whence, ..rows })?;
        Ok((access, sql))
    }

    /// For each of these partitions that holds rows itself, the condition that they meet.
    pub(super) async fn partition_bounds(&self, reading: &Reading, partitions: &[u32]) -> Result<Vec<String>> {
        let mut bounds = Vec::new();
        for leaf in reading.table.relations.iter().filter(|r| r.filenode != 0 && partitions.contains(&r.oid)) {
            let sql = "SELECT coalesce(pg_catalog.pg_get_partition_constraintdef($1), 'true')";
            bounds.push(first(&self.connection.query(sql, &[&leaf.oid]).await?)?.get(0));
        }
        Ok(bounds)
    }
}

fn statement(reading: &Reading, selection: &Selection, backlog: Backlog, rows: Context) -> Result<String> {
    let key = || reading.key.as_ref().ok_or_else(|| Error::internal("a table without a key was read by key"));
    let conditions = |condition: &Condition, deletions: bool| {
        let mut conditions = vec![reading.filter_sql(), reading.condition_sql(condition)?];
        conditions.extend(reading.deleted_sql().filter(|_| !deletions).map(|deleted| format!("NOT {deleted}")));
        Ok::<_, Error>(conditions)
    };
    match selection {
        Selection::Keys(keys) => {
            template::render("source/keys_slice", context! { ..keys_context(reading, key()?, keys, backlog), ..rows })
        }
        Selection::Rows { condition, deletions } => {
            let conditions = conditions(condition, *deletions)?;
            template::render("source/rows_slice", context! { conditions, order => (), ..rows })
        }
        Selection::Constants => {
            let nothing = context! { table => "(SELECT) AS sm_nothing", conditions => ["true"], order => (), ..rows };
            template::render("source/rows_slice", nothing)
        }
        Selection::Range(Range { condition, after, through, skip, limit }) => {
            let (key, mut conditions) = (key()?, conditions(condition, false)?);
            let order: Vec<String> =
                key.parts.iter().map(|part| part.collate(&reading.column_sql(part.column))).collect();
            conditions.extend(after.as_ref().map(|after| after_key(reading, key, &order, after)));
            conditions.extend(through.as_ref().map(|last| through_key(reading, key, &order, last)));
            template::render("source/rows_slice", context! { conditions, order, skip, limit, ..rows })
        }
    }
}

/// `value`, which is of the type of this column of the table, as it leaves the source.
fn travelling(reading: &Reading, index: usize, value: &str) -> String {
    let column = &reading.table.columns[index];
    if has_plain_amounts(reading, index) {
        return pg::amounts_text(value);
    }
    let (wire, is_key) =
        (pg::wire_expr(value, column.base_oid), reading.key.iter().flat_map(Key::columns).any(|part| part == index));
    if column.kind().is_textual() { reading.table.encoding.sendable(&wire, is_key) } else { wire }
}

fn has_plain_amounts(reading: &Reading, index: usize) -> bool {
    reading.table.columns[index].base_oid == Type::MONEY_ARRAY.oid() && reading.amounts.contains(&index)
}

/// The table, each column as it travels, and the mark of a row that exists, if any can have one.
fn row_context(reading: &Reading, limit: &SizeLimit) -> Context {
    let mut marks: Vec<String> =
        reading.deleted_sql().iter().map(|deleted| format!("WHEN {deleted} THEN 'D'")).collect();
    let (mut values, key) = (Vec::new(), reading.key_positions());
    for (position, &index) in reading.columns.iter().enumerate() {
        if reading.masks.get(&index) == Some(&Mask::Null) {
            values.push("NULL::text".into());
            continue;
        }
        let (column, stored) = (&reading.table.columns[index], reading.column_sql(index));
        let value = travelling(reading, index, &stored);
        let oversized = limit.test(column, &stored, &value).filter(|_| !key.contains(&position));
        values.push(
            oversized.as_ref().map_or(value.clone(), |test| format!("CASE WHEN {test} THEN NULL ELSE {value} END")),
        );
        marks.extend(oversized.map(|test| format!("WHEN {test} THEN 'L{position}'")));
    }
    let mark = (!marks.is_empty()).then(|| format!("CASE {} END", marks.join(" ")));
    context! { mark, values, is_timed => reading.is_timed, table => reading.table.sql(), alias => reading.table.alias() }
}

fn keys_context(reading: &Reading, key: &Key, keys: &KeySet, backlog: Backlog) -> Context {
    let table = &reading.table;
    let mut outputs: Vec<String> = (1..=reading.columns.len()).map(|number| format!("sm_row.c{number}")).collect();
    // It is named where the table is in scope too, which must not hide it.
    let touched = if table.name.name == "sm_keys" { "sm_touched_keys" } else { "sm_keys" };
    let (mut parts, mut respelled) = (Vec::new(), Vec::new());
    for ((number, part), position) in (1..).zip(&key.parts).zip(reading.key_positions()) {
        let (column, kept) = (&table.columns[part.column], format!("{touched}.key_{number}"));
        let typed = part.restore(column, &kept);
        outputs[position] = match (part.spelled, column.kind().is_textual() && !has_plain_amounts(reading, part.column))
        {
            (true, true) => table.encoding.sendable(&kept, true),
            (true, false) => travelling(reading, part.column, &typed),
            (false, _) => format!("coalesce({}, {})", outputs[position], travelling(reading, part.column, &typed)),
        };
        if part.spelled && !column.is_enum {
            respelled.push(format!("sm_row.key_{number} <> {kept}"));
        }
        let text = table.encoding.original(&kept);
        let listed = if column.is_enum { text } else { part.parse(column, &text) };
        parts.push(context! {
            spelled => part.spelled,
            kept => part.kept(column, &table.alias()),
            from_text => part.keep(column, &listed),
            stored => reading.column_sql(part.column),
            equals => format!("{} {}", part.operator("="), part.collate(&typed)),
        });
    }
    let listed = (0..key.parts.len()).map(|part| text_array(keys.listed.iter().map(|key| key.get(part)?.as_deref())));
    let needs_list = !keys.listed.is_empty() || keys.changes.is_none();
    context! {
        outputs,
        key => parts,
        respelled => respelled.join(" OR "),
        by_key => backlog != Backlog::Small,
        one_pass => backlog == Backlog::Dense,
        finds_inserts => keys.marks_inserts && backlog != Backlog::Repetitive { inserts: false },
        keep_truncated => reading.keep_truncated,
        touched,
        capture => reading.capture,
        ranges => keys.changes.as_ref().map(span::ranges).unwrap_or_default(),
        listed => listed.filter(|_| needs_list).collect::<Vec<_>>(),
    }
}
