//! What every engine implements.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::dependent::Dependent;
use super::layout::{Existing, ExistingColumn, Layout, Refusal, RowRule, TargetColumn};
use super::step::{Commit, Ddl, Head, Scan, Stage};
use crate::model::{Batch, BatchSender, Batches, Column, ColumnType, Error, Result, TableName};

/// Stands for the `bytes_billed` of a log entry. A target that [`Dialect::bills_bytes`] stores the figure in its place.
pub const BILL_FOLLOWS: u64 = u64::MAX;

/// The part of a target that needs no server.
pub trait Dialect: Send + Sync {
    /// The server and database, without credentials. It appears in logs and tells targets apart.
    fn address(&self) -> String;

    /// A source name, or one from the config, in the target's usual letter case. It must be idempotent.
    fn fold(&self, name: &str) -> String;

    /// Whether the target takes two names of columns, tables or schemas for the same.
    fn same_name(&self, a: &str, b: &str) -> bool;

    /// Whether two lists, such as two keys, name the same columns in any order.
    fn same_columns(&self, a: &[String], b: &[String]) -> bool {
        a.len() == b.len() && a.iter().all(|name| b.iter().any(|other| self.same_name(name, other)))
    }

    fn same_table(&self, a: &TableName, b: &TableName) -> bool {
        self.same_name(&a.name, &b.name) && self.same_name(&a.schema, &b.schema)
    }

    /// Where a table goes. Both parts are folded; an empty schema asks for the default one.
    /// An engine without schemas joins the two. Fails for a name that the engine cannot have.
    fn table_name(&self, schema: &str, name: &str) -> Result<TableName>;

    /// The longest name of a table or column, in bytes.
    fn max_name_bytes(&self) -> usize;

    /// The type that a new column gets. `key` holds the table's whole key when `column` is part of it.
    fn map(&self, column: &Column, key: Option<&[Column]>) -> ColumnType;

    /// What `ty` becomes at either end of a source's foreign key, so that it can be compared with a key as it is.
    fn joinable(&self, ty: &ColumnType) -> ColumnType {
        ty.clone()
    }

    /// The statements for a person to run, if such a column was made in a form that does not join like `wanted`.
    fn make_joinable(&self, _table: &TableName, _column: &ExistingColumn, _wanted: &ColumnType) -> Option<String> {
        None
    }

    /// Reads a type from the `types` setting. It must refuse any text that is more than a type's name.
    fn parse_type(&self, declared: &str) -> Result<ColumnType>;

    /// Refuses a table that the engine cannot have, and gives the check for rows that it cannot hold although each
    /// value fits its column, such as a key that is too wide.
    fn admit(&self, _table: &Layout) -> Result<Option<RowRule>> {
        Ok(None)
    }

    /// How many tables one commit may touch, staging and our own tables aside.
    fn max_tables(&self) -> usize {
        usize::MAX
    }

    /// Whether rows and then their key take less time than rows into a table that has its key.
    fn loads_faster_without_key(&self) -> bool {
        false
    }

    /// Whether staged rows stay in our process, so that [`Target::absorb`] can put several attempts into one commit.
    fn joins_attempts(&self) -> bool {
        false
    }

    /// Whether [`Target::create_all`] takes far less time than to create each table by itself.
    fn creates_in_bulk(&self) -> bool {
        false
    }

    /// Whether statements cost money, so that an idle pipeline must send none.
    fn bills(&self) -> bool {
        false
    }

    /// Whether it bills by the bytes that statements read, and says how many.
    fn bills_bytes(&self) -> bool {
        false
    }

    /// What a person should know before this many rows are loaded into a new table.
    fn first_load_warning(&self, _table: &Layout, _rows: u64) -> Option<Error> {
        None
    }

    /// Why the engine is known not to make this change in place with every dependent kept and working. A refusal
    /// that depends on the rows comes from [`Target::alter`] alone.
    fn refuses(&self, change: &Ddl, table: &Existing, dependents: &[Dependent]) -> Option<String>;

    /// The statements of these changes, for review. [`Target::alter`] adds those that depend on the table as it is.
    fn ddl_script(&self, changes: &[Ddl]) -> Result<String>;

    /// The DDL and the statements of a load, as a script for review.
    fn script(&self, ddl: &[Ddl], stages: &[Stage], commit: &Commit) -> Result<String>;
}

/// A connection to a target, made on first use and again after a failure.
///
/// An attempt is `begin`, any number of `stage` and `scan` calls, then `commit` or `abort`. A future may be dropped
/// at any point; `abort` follows unless the target is dropped too, and must leave it usable. Errors are classified by
/// [`crate::model::ErrorKind`], and hold no row's value: many servers quote one in their messages.
#[async_trait]
pub trait Target: Any + Send + Sync {
    /// The table as it is in the target, or `None`. It changes nothing, and creates no database file.
    async fn describe(&mut self, table: &TableName) -> Result<Option<Existing>>;

    /// All that people have hung on a table, and that dropping or replacing it or a column would lose or bypass.
    /// Its primary key is not among them, nor are the grants that a new table would get. It changes nothing.
    async fn dependents(&mut self, table: &TableName) -> Result<Vec<Dependent>>;

    /// The schema that an empty one in a table's name stands for, where [`Dialect::table_name`] leaves it empty.
    async fn default_schema(&mut self) -> Result<String> {
        Ok(String::new())
    }

    /// The sessions that a load of ours is waiting for now, where the engine tells for free.
    async fn blockers(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The tables of this name that we may read, in any schema. `table` itself is spelled as it was asked for.
    async fn namesakes(&mut self, table: &TableName) -> Result<Vec<TableName>>;

    /// What would keep us from creating or writing these tables, such as missing privileges. It changes nothing.
    async fn preflight(&mut self, tables: &[Arc<Layout>]) -> Result<Vec<Error>>;

    /// What does not keep us from loading these tables today, and would after a change in the source.
    async fn cautions(&mut self, _tables: &[Arc<Layout>]) -> Result<Vec<Error>> {
        Ok(Vec::new())
    }

    /// What would make a load in every `interval` cost more than it must. It changes nothing.
    async fn cost_warning(&mut self, _interval: Duration) -> Result<Option<Error>> {
        Ok(None)
    }

    /// Runs DDL, outside any attempt. A change that the engine cannot make in place is `Rejected`, and so is one
    /// that [`Dialect::refuses`] for the dependents that the table has by then.
    async fn alter(&mut self, change: &Ddl) -> Result<()>;

    /// Creates those of these tables that are missing, in their order or all at once.
    async fn create_all(&mut self, tables: &[Arc<Layout>]) -> Result<()> {
        for table in tables {
            self.alter(&Ddl::Create(table.clone())).await?;
        }
        Ok(())
    }

    /// Adds a column in which every row has the value that `text` spells, and which keeps no default. Does nothing and
    /// returns false where that would rewrite the rows.
    async fn add_filled_column(&mut self, _table: &TableName, _column: &TargetColumn, _text: &str) -> Result<bool> {
        Ok(false)
    }

    /// Starts an attempt. A target that applies rows before `commit` locks the head here, and fails with `Overtaken`.
    async fn begin(&mut self, head: &Head) -> Result<()>;

    /// As `begin`, for one of several attempts that stage at the same time. It locks the head only in `commit`, whose
    /// head is then a later one.
    async fn begin_beside_others(&mut self, head: &Head) -> Result<()> {
        self.begin(head).await
    }

    /// Takes rows, privately to the attempt, until `rows` ends. A second call for one stage adds to it.
    /// The values are of their columns' kinds and within their limits, and `D` and `E` rows hold NULL outside the key.
    async fn stage(&mut self, stage: &Stage, rows: &mut Batches) -> Result<()>;

    /// Ends the attempt of another connection to this target, and takes over its stages, with `offset` added to their
    /// numbers. Only where [`Dialect::joins_attempts`].
    fn absorb(&mut self, _other: &mut dyn Target, _offset: usize) -> Result<()> {
        Err(Error::internal("this target cannot join attempts"))
    }

    /// A way to learn which rows of this table the server would refuse, where its types and rules cannot tell. It is
    /// slow, works beside an attempt, and changes nothing.
    async fn screen(&mut self, _table: &Arc<Layout>) -> Result<Option<Box<dyn Screen>>> {
        Ok(None)
    }

    /// Runs the steps in order and moves the head, or does neither.
    ///
    /// Fails with `Overtaken` unless the head is still at its expected stamp. When a step fails, the error's `table`
    /// is that step's [`Step::owner`]. After a lost reply the caller reads the head again.
    async fn commit(&mut self, commit: &Commit) -> Result<()>;

    /// The bytes billed since the last call, failed attempts and scans included.
    fn take_bytes_billed(&mut self) -> Option<u64> {
        None
    }

    /// Drops the attempt and all that it staged. It returns soon, also when the server is gone.
    async fn abort(&mut self);

    /// Sends a table's rows in any order, each with a space as its flag, in bounded memory. A stored value that is
    /// not of its column's kind is sent as NULL.
    async fn scan(&mut self, scan: &Scan, rows: &BatchSender) -> Result<()>;
}

#[async_trait]
pub trait Screen: Send + Sync {
    /// The rows, by their places in the batch, that are refused for their own values and not for a constraint.
    async fn refusals(&self, rows: &Batch) -> Result<Vec<(usize, Refusal)>>;
}

/// Fails if `refuses` has a reason against the change now. Servers break or drop much without a word, and a view may
/// be newer than the plan.
pub(super) async fn guard(
    target: &mut dyn Target,
    change: &Ddl,
    refuses: impl FnOnce(&Ddl, &Existing, &[Dependent]) -> Option<String>,
) -> Result<()> {
    let Some(name) = change.changed_in_place() else { return Ok(()) };
    let Some(table) = target.describe(name).await? else { return Ok(()) };
    match refuses(change, &table, &target.dependents(name).await?) {
        Some(reason) => Err(Error::rejected(format!("cannot alter {name}: {reason}"))
            .help("remove what is in the way and add it again afterwards, or alter the table yourself")),
        None => Ok(()),
    }
}
