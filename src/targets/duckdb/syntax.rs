//! How DuckDB spells statements.

use super::types;
use crate::model::TableName;
use crate::targets::render::{Quirks, Syntax};
use crate::targets::{Head, Literal, Stage, TargetColumn};

pub const DEFAULT_SCHEMA: &str = "main";

/// Holds the number of the offer in which a statement finds its stage's rows.
#[derive(Default)]
pub struct Sql(pub i64);

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn text(value: &str) -> String {
    format!("'{}'", value.replace('\'', "''"))
}

pub fn table(name: &TableName) -> String {
    format!("target.{}.{}", quote(&name.schema), quote(&name.name))
}

impl Syntax for Sql {
    fn folder(&self) -> &'static str {
        "duckdb"
    }

    fn quirks(&self) -> Quirks {
        Quirks { joins_stage: true, ..Quirks::default() }
    }

    fn quote(&self, name: &str) -> String {
        quote(name)
    }

    fn table(&self, name: &TableName) -> String {
        table(name)
    }

    fn literal(&self, value: &Literal) -> String {
        match value {
            Literal::Int(number) => number.to_string(),
            Literal::Text(value) => text(value),
            Literal::Instant(at) => format!("TIMESTAMPTZ '{}+00'", at.format("%F %T%.6f")),
        }
    }

    fn stage(&self, _stage: &Stage) -> String {
        format!("sm_stage({})", self.0)
    }

    fn staged(&self, column: &TargetColumn, staged: String) -> String {
        if types::carrier(column.ty.kind) == column.ty.sql {
            staged
        } else {
            format!("CAST({staged} AS {})", column.ty.sql)
        }
    }

    fn scanned(&self, column: &TargetColumn, stored: String) -> String {
        format!("TRY_CAST({stored} AS {})", types::carrier(column.ty.kind))
    }
}

/// A query with the columns of a stage.
pub fn pattern(stage: &Stage) -> String {
    let select =
        |(column, number): (&TargetColumn, usize)| format!(", NULL::{} AS c{number}", types::carrier(column.ty.kind));
    format!("SELECT NULL::VARCHAR AS sm_flag{}", stage.table.columns.iter().zip(1..).map(select).collect::<String>())
}

/// It changes one row if the head is as expected. For a plain comparison, a lake would search the statistics of every
/// file that it has ever had.
pub fn move_head(head: &Head, new_stamp: &str, new_state: &str) -> String {
    let (table, [key, stamp, state]) =
        (table(&head.table.name), [0, 1, 2].map(|index| quote(&head.table.columns[index].name)));
    let [own, new_stamp, new_state] = [&head.key, new_stamp, new_state].map(text);
    match head.stamp.as_deref().map(text) {
        Some(old) => {
            format!(
                "UPDATE {table} SET {stamp} = {new_stamp}, {state} = {new_state} WHERE [{key}, {stamp}] = [{own}, {old}]"
            )
        }
        None => format!(
            "INSERT INTO {table} ({key}, {stamp}, {state}) SELECT {own}, {new_stamp}, {new_state} \
             WHERE NOT EXISTS (FROM {table} WHERE {key} = {own})"
        ),
    }
}
