//! The commands and the daemon's work: the only place where source and target meet.

mod alter;
mod books;
mod check;
mod commit;
mod compare;
mod convert;
mod diff;
mod distinct;
mod draft;
mod drive;
mod events;
mod evolve;
mod follow;
mod history;
mod job;
mod keeper;
mod late_key;
mod ledger;
mod link;
mod load;
mod mapping;
mod order;
mod parking;
mod plan;
mod pointers;
mod present;
mod pump;
mod removal;
pub mod report;
mod request;
mod requests;
mod resolve;
mod script;
mod select;
mod spill;
mod staging;
mod state;
mod status;
mod store;
mod survey;
mod verify;
mod worker;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use chrono::NaiveDate;
pub use events::Observer;
pub use keeper::Keeper;
pub use worker::{Leader, Worker};

use crate::config::{Config, TablePattern, TargetSettings};
use crate::model::{Error, Result, TableName};
use crate::source::Source;
use store::{State, Store};

/// The tables and the target that a command is narrowed to. The default is everything.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub tables: Vec<TablePattern>,
    pub only: Option<String>,
}

impl Scope {
    fn has(&self, table: &TableName) -> bool {
        self.tables.is_empty() || self.tables.iter().any(|pattern| pattern.matches(table))
    }

    /// As `has`, for a name as we store it.
    fn has_name(&self, table: &str) -> bool {
        self.tables.is_empty() || parse_name(table).is_some_and(|table| self.has(&table))
    }
}

fn parse_name(table: &str) -> Option<TableName> {
    TablePattern::parse(table).ok()?.exact()
}

#[derive(Clone, Debug, Default)]
pub struct InitOptions {
    pub without_data: bool,
    pub again: bool,
    /// This config takes the pipeline's name from another one.
    pub take_over: bool,
    pub today: Option<NaiveDate>,
}

/// One config at work. Clones share the source's connection pool.
#[derive(Clone)]
pub struct Pipeline(Arc<Shared>);

struct Shared {
    config: Config,
    source: Source,
    observer: Arc<dyn Observer>,
    /// Of the config's targets and tables. With its origin, it tells two configs apart.
    digest: String,
    /// What the daemon's workers last knew of their targets.
    known: Mutex<HashMap<String, Result<State>>>,
    asked_to_lead: AtomicBool,
}

impl Pipeline {
    /// Reads the URLs. Nothing is connected yet.
    pub fn new(config: Config, observer: Arc<dyn Observer>) -> Result<Self> {
        let mut targets = Vec::new();
        for target in &config.targets {
            let store = Store::new(&config.name, target)?;
            if store.reader.len() > books::MAX_READER_CHARS as usize {
                let message = format!("the names of the pipeline and of target {} are too long", target.name);
                return Err(Error::usage(message).help(format!("keep each within 64 characters ({})", target.place)));
            }
            targets.push((&target.name, store.dialect.address()));
        }
        let tables: Vec<String> = config.tables.iter().map(|entry| entry.pattern.to_string()).collect();
        let (digest, source) = (state::digest(&(targets, tables)), Source::new(&config.source, &config.name)?);
        Ok(Self(Arc::new(Shared {
            config,
            source,
            observer,
            digest,
            known: Mutex::default(),
            asked_to_lead: false.into(),
        })))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    fn source(&self) -> &Source {
        &self.0.source
    }

    fn known(&self) -> std::sync::MutexGuard<'_, HashMap<String, Result<State>>> {
        self.0.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn targets(&self, scope: &Scope) -> Result<Vec<&TargetSettings>> {
        let all = &self.config().targets;
        let chosen: Vec<_> =
            all.iter().filter(|target| scope.only.as_ref().is_none_or(|only| *only == target.name)).collect();
        if chosen.is_empty() {
            let names: Vec<&str> = all.iter().map(|target| target.name.as_str()).collect();
            let message = format!("the config has no target {}", scope.only.as_deref().unwrap_or_default());
            return Err(Error::usage(message).help(format!("its targets are {}", names.join(", "))));
        }
        Ok(chosen)
    }

    /// A target with its state read.
    async fn open(&self, target: &TargetSettings) -> Result<Store> {
        let mut store = Store::new(&self.config().name, target)?;
        store.load().await?;
        Ok(store)
    }
}
