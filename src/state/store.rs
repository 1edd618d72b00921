//! A pipeline's state in one target, and the commits that move it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::connection::TargetConnection;
use super::definition::Outsiders;
use super::format::{decode_head, decode_record, encode, from_json, new_id, to_json};
use super::head::HeadState;
use super::record::TableRecord;
use super::sealing;
use super::tables::{Entries, StateTable, StateTables};
use crate::config::TargetSettings;
use crate::model::{Error, ErrorKind, Flag, MaskKey, Result, TableName, Value};
use crate::spill::RowFile;
use crate::targets::{Commit, Dialect, Doomed, Head, Layout, Step};

/// The id of the row of `sm_tables` that holds the outsiders.
const OUTSIDERS_ID: &str = "outsiders";
/// How often a change to the state is made again after a running daemon has got in between.
const AMEND_ATTEMPTS: usize = 200;

/// What was last read from or committed to a target.
#[derive(Clone, Default)]
pub struct State {
    pub head: HeadState,
    /// By the source table's name.
    pub records: BTreeMap<String, Arc<TableRecord>>,
    pub outsiders: Outsiders,
}

impl State {
    /// Whether live tables have at most moved on, so that what was planned for the one holds for the other.
    pub fn is_like(&self, other: &Self) -> bool {
        let alike =
            |((a, ours), (b, theirs)): ((_, &Arc<TableRecord>), (_, &Arc<TableRecord>))| a == b && ours.is_like(theirs);
        (self.records.len(), &self.outsiders) == (other.records.len(), &other.outsiders)
            && self.records.iter().zip(&other.records).all(alike)
    }
}

/// All that one commit changes.
pub struct Change {
    pub head: HeadState,
    /// A record under a new name replaces the one that has its id.
    pub records: BTreeMap<String, TableRecord>,
    pub outsiders: Option<Outsiders>,
    pub entries: Entries,
    pub steps: Vec<Step>,
    pub removals: Vec<Removal>,
}

/// Keys whose rows are to go from a table.
pub struct Removal {
    /// It needs no columns but the key's.
    pub table: Arc<Layout>,
    pub owner: String,
    pub keys: RowFile,
}

pub struct StateStore {
    connection: TargetConnection,
    tables: StateTables,
    /// `pipeline/target`, the key of our rows.
    reader: String,
    state: State,
    /// That of the head which `state` belongs to; `None` before the first commit.
    stamp: Option<String>,
    has_tables: bool,
    mask_key: Option<Arc<MaskKey>>,
}

impl StateStore {
    /// Reads the URL. Nothing is connected yet, and the state is empty.
    pub fn new(pipeline: &str, settings: &TargetSettings) -> Result<Self> {
        let connection = TargetConnection::new(settings)?;
        let tables = StateTables::new(&**connection.dialect(), settings.schema.as_deref())?;
        let reader = format!("{pipeline}/{}", settings.name);
        let mask_key = settings.mask_key.clone();
        Ok(Self { connection, tables, reader, state: State::default(), stamp: None, has_tables: false, mask_key })
    }

    /// The state of another pipeline, which has its head in `head`.
    pub(super) fn of_reader(reader: String, head: &TableName, settings: &TargetSettings) -> Result<Self> {
        let own = Self::new("", settings)?;
        Ok(Self { reader, tables: StateTables::beside(&**own.dialect(), head)?, ..own })
    }

    pub fn connection(&mut self) -> &mut TargetConnection {
        &mut self.connection
    }

    pub fn dialect(&self) -> &Arc<dyn Dialect> {
        self.connection.dialect()
    }

    pub fn tables(&self) -> &StateTables {
        &self.tables
    }

    pub fn reader(&self) -> &str {
        &self.reader
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn head(&self) -> &HeadState {
        &self.state.head
    }

    pub fn records(&self) -> &BTreeMap<String, Arc<TableRecord>> {
        &self.state.records
    }

    /// A record that was there a moment ago, and that only another process can have taken away.
    pub fn record(&self, name: &str) -> Result<&Arc<TableRecord>> {
        self.state.records.get(name).ok_or_else(Error::overtaken)
    }

    pub fn stamp(&self) -> Option<&str> {
        self.stamp.as_deref()
    }

    /// Reads the state, and changes nothing.
    pub async fn load(&mut self) -> Result<()> {
        self.has_tables = self.connection.describe(&self.tables.layout(StateTable::Head).name).await?.is_some();
        let mut before = self.read_head().await?;
        while let Some((_, earlier)) = before {
            let (mut records, outsiders) = read_records(&mut self.connection, &self.tables, &self.reader).await?;
            if let Some(key) = &self.mask_key {
                let masked = records.values_mut().filter(|record| record.definition.masking.seals_pointer);
                masked.for_each(|record| sealing::unseal(key, Arc::make_mut(record)));
            }
            // The head and the records are two reads. A busy daemon moves the head all the time, but seldom a record.
            before = self.read_head().await?;
            if let Some((stamp, head)) = before.take_if(|(_, head)| head.tables_stamp == earlier.tables_stamp) {
                (self.stamp, self.state) = (Some(stamp), State { head, records, outsiders });
                return Ok(());
            }
        }
        (self.stamp, self.state) = (None, State::default());
        Ok(())
    }

    /// Catches up with another process's commits. Says whether more than the head has changed.
    pub async fn reload(&mut self) -> Result<bool> {
        match self.read_head().await? {
            Some((stamp, head)) if self.stamp.is_some() && head.tables_stamp == self.state.head.tables_stamp => {
                (self.stamp, self.state.head) = (Some(stamp), head);
                Ok(false)
            }
            _ => self.load().await.map(|()| true),
        }
    }

    /// Whether another process has committed since the state was read.
    pub async fn has_moved(&mut self) -> Result<bool> {
        Ok(self.read_head().await?.map(|(stamp, _)| stamp) != self.stamp)
    }

    async fn read_head(&mut self) -> Result<Option<(String, HeadState)>> {
        if !self.has_tables {
            return Ok(None);
        }
        let rows = self.connection.texts(&self.tables.scan(StateTable::Head, &self.reader, &[1, 2])).await?;
        let found = rows.into_iter().find_map(|row| row[0].clone().zip(row[1].clone()));
        found.map(|(stamp, text)| Ok((stamp, decode_head(&text)?))).transpose()
    }

    pub async fn create_tables(&mut self) -> Result<()> {
        self.create_tables_and(Vec::new()).await
    }

    /// Creates other tables in the same go.
    pub async fn create_tables_and(&mut self, others: Vec<Arc<Layout>>) -> Result<()> {
        let all = [if self.has_tables { &[] } else { self.tables.all() }, &others].concat();
        if !all.is_empty() {
            self.connection.create_all(&all).await?;
            self.has_tables = true;
        }
        Ok(())
    }

    /// The head as the next commit expects to find it.
    pub fn expected_head(&self) -> Head {
        let table = self.tables.layout(StateTable::Head).clone();
        Head { table, key: self.reader.clone(), stamp: self.stamp.clone() }
    }

    pub fn change(&self) -> Change {
        Change {
            head: self.state.head.clone(),
            records: BTreeMap::new(),
            outsiders: None,
            entries: self.tables.entries(),
            steps: Vec::new(),
            removals: Vec::new(),
        }
    }

    /// Whether this is other than the record that is stored under `name`.
    pub fn differs(&self, name: &str, record: &TableRecord) -> bool {
        self.state.records.get(name).is_none_or(|stored| **stored != *record)
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.create_tables().await?;
        self.connection.begin(&self.expected_head()).await
    }

    /// Ends the attempt that `begin` opened.
    pub async fn commit(&mut self, change: Change) -> Result<()> {
        let Change { mut head, mut records, outsiders, mut entries, mut steps, removals } = change;
        let stamp = new_id();
        records.retain(|name, record| self.differs(name, record));
        for (name, record) in &records {
            let stored = encode(&*sealing::sealed(self.mask_key.as_deref(), record)?)?;
            entries.put(StateTable::Tables, &[self.reader.as_str(), &record.id, name, &stored].map(Value::Text))?;
        }
        if let Some(outsiders) = &outsiders {
            entries
                .put(StateTable::Tables, &[&self.reader, OUTSIDERS_ID, "", &to_json(outsiders)?].map(Value::Text))?;
        }
        if !records.is_empty() || outsiders.is_some() {
            head.tables_stamp.clone_from(&stamp);
        }
        for Removal { table, owner, keys } in removals {
            let stage = self.connection.new_stage(&table, &owner, false);
            self.connection.stage_file(&stage, &keys).await?;
            steps.push(Step::Delete { stage, rows: Doomed::Flagged(Flag::Delete) });
        }
        let eager = entries.clears.is_empty();
        steps.append(&mut entries.clears);
        for (table, rows) in StateTable::ALL.into_iter().zip(&entries.rows).filter(|(_, rows)| !rows.is_empty()) {
            let stage = self.connection.new_stage(self.tables.layout(table), "", eager);
            self.connection.stage_file(&stage, rows).await?;
            steps.push(Step::Merge { stage, deletes: true, swaps: false });
        }
        let commit = Commit { head: self.expected_head(), stamp, state: encode(&head)?, steps };
        self.connection.commit(&commit).await?;

        (self.stamp, self.state.head) = (Some(commit.stamp), head);
        if let Some(outsiders) = outsiders {
            self.state.outsiders = outsiders;
        }
        for (name, record) in records {
            if !self.state.records.contains_key(&name) {
                self.state.records.retain(|_, renamed| renamed.id != record.id);
            }
            self.state.records.insert(name, Arc::new(record));
        }
        Ok(())
    }

    /// Opens an attempt on a worker's connection, which leaves the head free until its commit.
    pub async fn begin_beside(&self, worker: &mut TargetConnection) -> Result<()> {
        worker.begin_beside_others(&self.expected_head()).await
    }

    /// Ends such an attempt, from the state as it is now.
    pub async fn commit_beside(&mut self, worker: &mut TargetConnection, change: Change) -> Result<()> {
        std::mem::swap(&mut self.connection, worker);
        let committed = self.commit(change).await;
        std::mem::swap(&mut self.connection, worker);
        committed
    }

    pub async fn abort(&mut self) {
        self.connection.abort().await;
    }

    /// Commits a change that stages no table's rows.
    pub async fn save(&mut self, change: Change) -> Result<()> {
        let saved = match self.begin().await {
            Ok(()) => self.commit(change).await,
            failed => failed,
        };
        if saved.is_err() {
            self.abort().await;
        }
        saved
    }

    pub async fn save_record(&mut self, name: &str, record: TableRecord) -> Result<()> {
        if !self.differs(name, &record) {
            return Ok(());
        }
        let mut change = self.change();
        change.records.insert(name.to_owned(), record);
        self.save(change).await
    }

    /// Commits what `edit` makes of the present state, also beside a busy daemon.
    pub async fn amend<T>(&mut self, mut edit: impl AsyncFnMut(&mut Self, &mut Change) -> Result<T>) -> Result<T> {
        let mut pauses = amend_pauses();
        loop {
            let mut change = self.change();
            let outcome = match edit(self, &mut change).await {
                Ok(value) => self.save(change).await.map(|()| value),
                failed => failed,
            };
            match (outcome, pauses.next()) {
                (Err(error), Some(pause)) if matches!(error.kind, ErrorKind::Overtaken | ErrorKind::Busy) => {
                    tokio::time::sleep(pause).await;
                    self.reload().await?;
                }
                (outcome, _) => return outcome,
            }
        }
    }
}

/// The pauses between tries to get a commit in beside a busy daemon.
pub fn amend_pauses() -> impl Iterator<Item = Duration> {
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(1)).with_jitter();
    pauses.with_max_delay(Duration::from_millis(50)).with_max_times(AMEND_ATTEMPTS).build()
}

pub(super) async fn read_records(
    connection: &mut TargetConnection,
    tables: &StateTables,
    reader: &str,
) -> Result<(BTreeMap<String, Arc<TableRecord>>, Outsiders)> {
    let (mut records, mut outsiders) = (BTreeMap::new(), Outsiders::new());
    for row in connection.texts(&tables.scan(StateTable::Tables, reader, &[1, 2, 3])).await? {
        let text = |column: usize| row[column].as_deref().unwrap_or_default();
        if text(0) == OUTSIDERS_ID {
            outsiders = from_json(Some(text(2)))?;
        } else {
            records.insert(text(1).to_owned(), Arc::new(decode_record(text(2))?));
        }
    }
    Ok((records, outsiders))
}
