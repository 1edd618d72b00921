//! The one transaction that lands the staged rows and moves the head.

use std::sync::Arc;

use minijinja::context;

use super::catalog::{self, Declared, Table};
use super::connection::Session;
use super::instance::Access;
use super::native::Connection;
use super::staging::{GROUP_ROWS, Piece, Rows, Staged, Stages};
use super::syntax::{self, Sql, quote};
use super::{error, lake, upkeep};
use crate::model::{Error, Flag, Result};
use crate::targets::{Commit, Doomed, Layout, Stage, Step, render};

/// After an update in place, a file's checkpoint writes each touched row group anew: for 2,000
/// scattered rows of 2,000,000 that took thirty times as long as deleting and inserting them.
const IN_PLACE_ROWS: u64 = GROUP_ROWS as u64;

/// With fewer staged rows, it saves nothing to look whether their keys are all new, or to replace a lake's rows, which
/// for many takes half as long as its `MERGE`.
const BULK_ROWS: u64 = 10_000;

/// How a `Merge` step is carried out.
#[derive(Debug, PartialEq)]
pub enum Method {
    Merge,
    /// A lake's `MERGE` takes only one arm that updates or deletes, so a `DELETE` goes first.
    InLake {
        deletions: bool,
    },
    /// Deletes the rows and inserts them again, with these columns that only the target has.
    Replace(Vec<String>),
    /// The table has none of the keys, as in a first load.
    Insert,
}

/// A step, with the rows that one run of it reads.
struct Turn<'a> {
    step: &'a Step,
    rows: Option<(&'a Stage, &'a Staged, Piece)>,
}

impl Turn<'_> {
    /// Whether it merges into `table` keys that must be new there, given that those of `earlier` are.
    fn continues(&self, table: &Arc<Layout>, earlier: &Piece) -> bool {
        let is_alike = matches!(self.step, Step::Merge { .. }) && Arc::ptr_eq(self.step.table(), table);
        is_alike && self.rows.as_ref().is_some_and(|(.., piece)| piece.continues(earlier))
    }
}

pub fn run(session: &mut Session, commit: &Commit, stages: Stages) -> Result<()> {
    // The head that we read has gone with its file.
    let connection = session.enter(Access::Write)?.ok_or_else(Error::overtaken)?;
    let is_lake = session.address.lake().is_some();
    let steps: Vec<&Step> =
        commit.steps.iter().filter(|step| step.stage().is_none_or(|s| stages.get(s).is_some())).collect();
    let is_bulk = steps.iter().filter_map(|step| stages.get(step.stage()?)).any(|staged| staged.rows >= BULK_ROWS);
    if is_lake {
        // DuckLake would commit again beside another writer, and sees no conflict between two first heads.
        let retries = if commit.head.stamp.is_some() { 10 } else { 0 };
        connection.execute(&format!("SET SESSION ducklake_max_retry_count = {retries}"))?;
    }
    session.transaction(&connection, || {
        move_head(&connection, commit)?;
        let land = || run_steps(&connection, &steps, &stages, is_lake);
        match session.address.lake().filter(|_| is_bulk) {
            Some(lake) => lake::flushing_meanwhile(lake, land),
            None => land(),
        }
    })?;
    if is_bulk {
        // The system takes a while to free a large temporary file.
        let _ = std::thread::Builder::new().spawn(move || drop(stages));
    }
    // A file's readers have their turn now.
    drop(connection);
    session.close();
    if is_lake {
        let tables: Vec<&Layout> = steps.iter().map(|step| &**step.table()).chain([&*commit.head.table]).collect();
        upkeep::run(session, &tables);
    }
    Ok(())
}

/// A file has no other writer. In a lake, two transactions that replace the same row conflict.
fn move_head(connection: &Connection, commit: &Commit) -> Result<()> {
    match connection.change(&syntax::move_head(&commit.head, &commit.stamp, &commit.state)) {
        Ok(1) => Ok(()),
        Err(error) if commit.head.stamp.is_none() || !error::is_missing_table(&error) => Err(error),
        _ => Err(Error::overtaken()),
    }
}

fn run_steps(connection: &Connection, steps: &[&Step], stages: &Stages, is_lake: bool) -> Result<()> {
    let mut turns = steps.iter().flat_map(|step| turns(step, stages)).peekable();
    while let Some(Turn { step, rows }) = turns.next() {
        let run = || {
            let Some((stage, staged, piece)) = rows else {
                return connection.execute(&render::step(&Sql::default(), step)?);
            };
            let (method, mut pieces) = (method(connection, step, staged, &piece, is_lake)?, vec![piece]);
            // One statement for the ranges of a first load keeps all threads busy to its end.
            while let (Method::Insert, Some(last)) = (&method, pieces.last())
                && let Some(next) = turns.next_if(|next| next.continues(&stage.table, last))
            {
                pieces.extend(next.rows.map(|(.., piece)| piece));
            }
            let offer = connection.offer(&syntax::pattern(stage), Rows::new(stage, pieces))?;
            statements(&Sql(offer.number), step, &method)?.iter().try_for_each(|sql| connection.execute(sql))
        };
        run().map_err(|error| error::writing(error, step.table(), step.owner()))?;
    }
    Ok(())
}

fn method(connection: &Connection, step: &Step, staged: &Staged, piece: &Piece, is_lake: bool) -> Result<Method> {
    let Step::Merge { stage, swaps, .. } = step else { return Ok(Method::Merge) };
    let (ours, is_bulk) = (&*stage.table, staged.rows >= BULK_ROWS);
    if is_bulk && !piece.has_deletions && has_only_new_keys(connection, stage, piece)? {
        return Ok(Method::Insert);
    }
    if !is_lake {
        let table = catalog::table(connection, &ours.name, false)?;
        return Ok(table.map_or(Method::Merge, |table| method_in_file(ours, &table, *swaps, staged.rows)));
    }
    let columns = if is_bulk { catalog::columns(connection, &ours.name)? } else { None };
    let replacement = columns.and_then(|columns| replacement(ours, &columns));
    Ok(replacement.unwrap_or(Method::InLake { deletions: piece.has_deletions }))
}

fn method_in_file(ours: &Layout, table: &Table, swaps: bool, staged_rows: u64) -> Method {
    let has_children = table.rules.iter().any(|rule| rule.sort == "REFERENCED");
    let replaces = !has_children && (swaps || table.rows + staged_rows > IN_PLACE_ROWS);
    replacement(ours, &table.columns).filter(|_| replaces).unwrap_or(Method::Merge)
}

/// `None` if a column that only the target has would not get its default in a new row.
fn replacement(ours: &Layout, columns: &[Declared]) -> Option<Method> {
    let is_ours = |column: &Declared| ours.columns.iter().any(|own| own.name.eq_ignore_ascii_case(&column.name));
    let others = columns.iter().filter(|column| !column.computed && !is_ours(column));
    others.map(|column| (!column.has_default).then(|| quote(&column.name))).collect::<Option<_>>().map(Method::Replace)
}

fn has_only_new_keys(connection: &Connection, stage: &Stage, piece: &Piece) -> Result<bool> {
    let Some(lowest) = piece.lowest_rows() else { return Ok(false) };
    let offer = connection.offer(&syntax::pattern(stage), Rows::new(stage, vec![lowest]))?;
    let (syntax, first) = (Sql(offer.number), stage.table.key.first());
    let query = render::file(&syntax, "overlap", context! { first, ..render::stage_context(&syntax, stage) })?;
    Ok(connection.texts::<1>(&query)?.is_empty())
}

/// The steps that copy whole staged rows, each by itself, take one piece at a time. The others see the whole stage.
fn turns<'a>(step: &'a Step, stages: &'a Stages) -> Vec<Turn<'a>> {
    let Some((stage, staged)) = step.stage().and_then(|stage| Some((stage, stages.get(stage)?))) else {
        return vec![Turn { step, rows: None }];
    };
    let pieces = match step {
        Step::Merge { swaps: false, .. } | Step::Append { .. } | Step::Post { .. } => staged.pieces.clone(),
        _ => vec![staged.whole()],
    };
    pieces.into_iter().map(|piece| Turn { step, rows: Some((stage, staged, piece)) }).collect()
}

pub fn statements(syntax: &Sql, step: &Step, method: &Method) -> Result<Vec<String>> {
    match (step, method) {
        (Step::Merge { stage, deletes: true, .. }, Method::InLake { deletions }) => {
            let delete = Step::Delete { stage: stage.clone(), rows: Doomed::Flagged(Flag::Delete) };
            let merge = Step::Merge { stage: stage.clone(), deletes: false, swaps: false };
            deletions.then_some(delete).into_iter().chain([merge]).map(|step| render::step(syntax, &step)).collect()
        }
        (Step::Merge { .. }, Method::Replace(kept)) => {
            Ok(vec![render::file(syntax, "replace", context! { kept, ..render::step_context(syntax, step).1 })?])
        }
        (Step::Merge { stage, .. }, Method::Insert) => {
            Ok(vec![render::file(syntax, "insert", render::stage_context(syntax, stage))?])
        }
        _ => Ok(vec![render::step(syntax, step)?]),
    }
}

#[cfg(test)]
mod tests {
    use super::super::catalog::Rule;
    use super::*;
    use crate::model::{ColumnType, Kind, TableName};
    use crate::targets::TargetColumn;

    #[test]
    fn no_statement_has_duckdb_gather_every_key_of_the_table() {
        let columns = ["id", "flag"].map(|name| TargetColumn::new(name, ColumnType::new("VARCHAR", Kind::TEXT))).into();
        let table = Layout { name: TableName::new("main", "t"), columns, key: vec![0], key_is_unique: false };
        let stage = Stage { number: 0, table: table.into(), owner: String::new(), eager: false };
        let merge = Step::Merge { stage: stage.clone(), deletes: true, swaps: false };
        let mark = Step::Mark { stage, flag: Flag::Delete, column: 1, audit: Vec::new() };
        for (step, method) in [
            (&merge, Method::InLake { deletions: true }),
            (&merge, Method::Replace(vec!["remark".into()])),
            (&mark, Method::Merge),
        ] {
            let sql = statements(&Sql(0), step, &method).unwrap().concat();
            assert!(sql.contains("sm_stage(0)") && !sql.contains("EXISTS"), "{sql}");
        }
    }

    #[test]
    fn a_large_table_in_a_file_has_its_rows_replaced_unless_that_would_lose_something() {
        let ours = Layout { name: TableName::new("main", "t"), columns: vec![], key: vec![], key_is_unique: false };
        let table = |rows, has_default, rule: &str| {
            let (name, ty) = ("remark".into(), "VARCHAR".into());
            let column = Declared { name, ty, not_null: false, has_default, computed: false, has_collation: false };
            Table {
                columns: vec![column],
                rules: vec![Rule { sort: rule.into(), name: "".into(), columns: vec![] }],
                rows,
            }
        };
        let replace = || Method::Replace(vec!["\"remark\"".into()]);
        for (table, swaps, expected) in [
            (table(1000, false, "UNIQUE"), false, Method::Merge),
            (table(1000, false, "UNIQUE"), true, replace()),
            (table(200_000, false, "UNIQUE"), false, replace()),
            (table(200_000, true, "UNIQUE"), false, Method::Merge),
            (table(200_000, false, "REFERENCED"), true, Method::Merge),
        ] {
            assert_eq!(method_in_file(&ours, &table, swaps, 10), expected);
        }
    }
}
