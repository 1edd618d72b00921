//! The one instance of DuckDB that all of this process's connections to a target share.
//!
//! They share its memory limit. And a file's locks are the process's: two instances would both get in, and ruin it.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tempfile::TempDir;

use super::address::{Address, Store};
use super::library::{self, Api};
use super::native::{Connection, Database};
use super::staging::MEMORY_PER_THREAD;
use super::{file, lake};
use crate::config::Secret;
use crate::model::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    Create,
}

/// What a try to get at the target has come to.
pub enum Entry {
    /// It is attached, with this access, until `leave`.
    Granted(Access),
    Missing,
    /// Another connection of ours is reading the file, and will end by itself.
    AfterOwnReader,
}

pub struct Instance {
    state: Mutex<State>,
    /// Held for a transaction that writes, so that no two of ours check the same head.
    writing: Mutex<()>,
}

struct State {
    address: Address,
    running: Option<Running>,
    /// It is started anew once nobody uses it, which also reads the credentials again.
    is_stale: bool,
    hidden: Vec<Secret>,
}

struct Running {
    database: Arc<Database>,
    /// What each connection runs first.
    greeting: Vec<Secret>,
    attached: Option<Access>,
    guests: usize,
    _spill: TempDir,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same for every spelling of a file's path.
fn identity(address: &Address) -> PathBuf {
    let Store::File(path) = &address.store else { return address.to_string().into() };
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_real_folder).unwrap_or_else(|| path.clone())
}

impl Instance {
    pub fn of(address: &Address) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<PathBuf, Weak<Instance>>> = Mutex::new(BTreeMap::new());
        let mut all = lock(&ALL);
        let known = all.entry(identity(address)).or_default();
        known.upgrade().unwrap_or_else(|| {
            let state = State { address: address.clone(), running: None, is_stale: false, hidden: Vec::new() };
            let instance = Arc::new(Self { state: Mutex::new(state), writing: Mutex::default() });
            *known = Arc::downgrade(&instance);
            instance
        })
    }

    /// `address` may be that of a config which has been reloaded.
    pub fn connect(&self, address: &Address) -> Result<Connection> {
        let state = &mut *lock(&self.state);
        if state.address != *address {
            (state.address, state.is_stale) = (address.clone(), true);
        }
        state.running.take_if(|running| state.is_stale && Arc::strong_count(&running.database) == 1);
        if state.running.is_none() {
            (state.running, state.is_stale) = (Some(start(address, &mut state.hidden)?), false);
        }
        let (running, _) = state.running()?;
        let connection = running.database.connect()?;
        running.greeting.iter().try_for_each(|statement| connection.execute(&statement.0))?;
        Ok(connection)
    }

    /// A file that another process holds is `Busy`.
    pub fn enter(&self, access: Access) -> Result<Entry> {
        let mut state = lock(&self.state);
        let (running, address) = state.running()?;
        let granted = match (running.attached, &address.store) {
            (Some(Access::Read), _) if access > Access::Read => return Ok(Entry::AfterOwnReader),
            (Some(granted), _) => granted,
            (None, Store::Lake(lake)) => {
                if !lake::attach(&running.database.connect()?, lake, access == Access::Create)? {
                    return Ok(Entry::Missing);
                }
                Access::Create
            }
            (None, Store::File(path)) => {
                let (connection, writes) = (running.database.connect()?, access > Access::Read);
                if !path.try_exists().unwrap_or(true) {
                    if access < Access::Create {
                        return Ok(Entry::Missing);
                    }
                    file::create(&connection, path)?;
                }
                if let Some(holder) = file::holder(path, writes) {
                    return Err(file::held_by(&holder));
                }
                file::attach(&connection, path, writes)?;
                if writes { Access::Create } else { Access::Read }
            }
        };
        (running.attached, running.guests) = (Some(granted), running.guests + 1);
        Ok(Entry::Granted(granted))
    }

    /// The last to leave a file lets go of it. A lake stays attached, which is in nobody's way.
    pub fn leave(&self) {
        let mut state = lock(&self.state);
        let Ok((running, address)) = state.running() else { return };
        running.guests -= 1;
        if running.guests > 0 || address.lake().is_some() {
            return;
        }
        running.attached = None;
        if let Err(error) = running.database.connect().and_then(|connection| file::detach(&connection)) {
            // What was committed is in the file's log.
            tracing::warn!("{address}: cannot fold the log into the file: {error}");
            state.is_stale = true;
        }
    }

    /// Ends a stale instance that nobody uses, so that it keeps no file.
    pub fn tidy(&self) {
        let state = &mut *lock(&self.state);
        state.running.take_if(|running| state.is_stale && Arc::strong_count(&running.database) == 1);
    }

    /// The other process that would keep us from writing the file.
    pub fn holder(&self) -> Option<String> {
        let state = lock(&self.state);
        let may_be_open = state.running.as_ref().is_some_and(|running| running.attached.is_some() || state.is_stale);
        match &state.address.store {
            Store::File(path) if !may_be_open => file::holder(path, true),
            _ => None,
        }
    }

    pub fn lock_for_writing(&self) -> MutexGuard<'_, ()> {
        lock(&self.writing)
    }

    /// Makes an error fit for a log. After one that concerns the whole target, DuckDB may be past use.
    pub fn note_failure(&self, mut error: Error) -> Error {
        let mut state = lock(&self.state);
        let is_of_the_target = matches!(error.kind, ErrorKind::Usage | ErrorKind::Unavailable);
        state.is_stale |= is_of_the_target || (error.kind == ErrorKind::Rejected && error.table.is_none());
        for secret in &state.hidden {
            error.message = error.message.replace(&secret.0, "***");
        }
        if is_of_the_target || error.kind == ErrorKind::Busy { error.context(&state.address) } else { error }
    }
}

impl State {
    fn running(&mut self) -> Result<(&mut Running, &Address)> {
        Ok((self.running.as_mut().ok_or_else(|| Error::internal("DuckDB is not running"))?, &self.address))
    }
}

fn start(address: &Address, hidden: &mut Vec<Secret>) -> Result<Running> {
    let api = library::load(address.library.as_deref())?;
    let mut private = tempfile::Builder::new();
    let spill = private.prefix("shadowmerge-duckdb-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let mut settings = vec![
        ("memory_limit", format!("{}B", address.memory_limit)),
        ("threads", (address.memory_limit / MEMORY_PER_THREAD).clamp(1, cores).to_string()),
        ("temp_directory", spill.path().display().to_string()),
        ("preserve_insertion_order", "false".into()),
        ("write_buffer_row_group_count", "1".into()),
        ("autoinstall_known_extensions", "false".into()),
        ("autoload_known_extensions", "false".into()),
        // It is empty, so that no secret which this user has stored takes the place of ours.
        ("secret_directory", spill.path().join("secrets").display().to_string()),
    ];
    settings.extend(address.extension_directory.iter().map(|path| ("extension_directory", path.display().to_string())));
    let database = Database::open(api, &settings)?;
    let connection = database.connect()?;
    load_extensions(&connection, api, address)?;
    hidden.clear();
    let greeting = address.lake().map_or(Ok(Vec::new()), |lake| lake::log_in(&connection, lake, hidden))?;
    Ok(Running { database, greeting, attached: None, guests: 0, _spill: spill })
}

/// We download none: the service may have no network, and what it runs is its operator's choice.
fn load_extensions(connection: &Connection, api: &Api, address: &Address) -> Result<()> {
    let needed = ["json"].into_iter().chain(address.lake().into_iter().flat_map(lake::extensions));
    let failed = |name| connection.execute(&format!("LOAD {name}")).err().map(|error| (name, error));
    let (names, errors): (Vec<&str>, Vec<Error>) = needed.filter_map(failed).unzip();
    let Some(first) = errors.first() else { return Ok(()) };
    let folder =
        address.extension_directory.iter().map(|path| format!("SET extension_directory = '{}'", path.display()));
    let statements: Vec<String> = folder.chain(names.iter().map(|name| format!("INSTALL {name}"))).collect();
    let cause = first.message.split(" Extension \"").next().unwrap_or_default();
    Err(Error::usage(format!("DuckDB {} cannot load {}: {cause}", api.version, names.join(", "))).help(format!(
        "as this user, and with DuckDB {}, run: duckdb -c \"{}\"",
        api.version,
        statements.join("; ")
    )))
}
