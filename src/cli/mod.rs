//! Arguments and printing.

mod accept;
mod args;
mod check;
mod confirm;
mod delta;
mod drop_column;
mod erase;
mod grid;
mod heap;
mod load;
mod manual;
mod output;
mod parked;
mod pause;
mod progress;
mod remove;
mod requests;
mod status;
mod verify;
mod watch;

use std::cell::Cell;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use args::{Arguments, Command, Global};
use clap::Parser;
use output::{Failure, Outcome};
use progress::Progress;
use serde_json::json;

use crate::commands;
use crate::config::{Config, ConfigSource, Engine, TablePattern};
use crate::model::Error;
use crate::pipeline::Pipeline;
use crate::plan::{InitOptions, Scope};
use crate::service::{self, Signals};

/// How long a thread that is stuck in a blocking call may delay the exit.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// As much as the main thread has: the daemon's threads run the same futures, which a debug build copies in each frame.
const STACK_BYTES: usize = 8 << 20;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let Arguments { global, command } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return output::print_clap_error(&error),
    };
    let log_format = global.log_format.resolve();
    let progress = Arc::new(Progress::new(log_format));
    let bars = progress.clone();
    service::start_logging(log_format, global.log_level.into(), move |line| bars.print_above(line));

    let outcome = start(&global, command, progress.clone());
    progress.clear();
    outcome.unwrap_or_else(Outcome::from).print(global.json, log_format)
}

fn start(global: &Global, command: Command, progress: Arc<Progress>) -> Result<Outcome, Failure> {
    let reads_config = !matches!(command, Command::Man | Command::Completions { .. });
    let config: Option<Result<Config, Failure>> =
        reads_config.then(|| Ok(config_source(global, command.needs_tables())?.load()?));
    // DuckDB's threads would wait for each other at one heap, for a seventh of their time.
    let runs_duckdb = |config: &Config| {
        config.targets.iter().any(|target| matches!(target.engine, Engine::DuckDb | Engine::DuckLake))
    };
    if !config.iter().flatten().any(runs_duckdb) {
        heap::share_between_threads();
    }
    // A worker that blocks on a file must leave another to notice that a migration waits for us.
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(workers).thread_stack_size(STACK_BYTES).enable_all();
    let runtime = runtime.build().map_err(Error::from)?;
    let outcome = runtime.block_on(dispatch(global, command, config, progress));
    runtime.shutdown_timeout(SHUTDOWN_GRACE);
    outcome
}

/// `config` has been read already. A command that asks for it twice gets it read again.
async fn dispatch(
    global: &Global,
    command: Command,
    config: Option<Result<Config, Failure>>,
    progress: Arc<Progress>,
) -> Result<Outcome, Failure> {
    let (needs_tables, config) = (command.needs_tables(), Cell::new(config));
    let config = || config.take().unwrap_or_else(|| Ok(config_source(global, needs_tables)?.load()?));
    let open = || -> Result<Pipeline, Failure> { Ok(Pipeline::new(config()?, progress.clone())?) };
    let scope = |tables: Vec<TablePattern>| Scope { tables, only: global.only.clone() };
    let refuse_only = |command: &str| match global.only {
        Some(_) => Err(Error::usage(format!("`{command}` cannot be narrowed with --only"))
            .help("leave --only out; `retire NAME` lets one target go")),
        None => Ok(()),
    };
    let outcome = match command {
        Command::Check { reload: true, .. } => Ok(check::before_reload(&open()?, &scope(Vec::new())).await?),
        Command::Check { tables, .. } => check::check(&open()?, &scope(tables.names)).await,
        Command::Sql { tables, role } => {
            let script = commands::sql(&open()?, &scope(tables.names), role.as_deref()).await?;
            Ok(Outcome::new(&json!({ "sql": script }), script))
        }
        Command::Init { tables, without_data, again, take_over, today } => {
            let options = InitOptions { without_data, again, take_over, today, ..InitOptions::default() };
            Ok(load::outcome(commands::init(&open()?, &scope(tables.names), options).await?))
        }
        Command::Load { tables, today, init } => {
            Ok(load::outcome(commands::load(&open()?, &scope(tables.names), today, init).await?))
        }
        Command::Run => {
            let signals = Signals::listen()?;
            let source = config_source(global, needs_tables)?;
            let signal = service::run(config()?, source, global.only.clone(), signals, progress.clone()).await?;
            Ok(Outcome::new(&json!({ "stopped_by": signal }), String::new()))
        }
        Command::Status { watch: true, .. } if global.json => {
            Err(Error::usage("--watch does not go with --json").help("call `status --json` as often as you need"))
        }
        Command::Status { tables, watch: true, every, .. } => {
            Ok(watch::watch(&config_source(global, needs_tables)?, open, &scope(tables.names), every).await?)
        }
        Command::Status { tables, max_lag, .. } => status::status(&open()?, &scope(tables.names), max_lag).await,
        Command::Verify { tables, repair, max_keys } => {
            verify::verify(&open()?, &scope(tables.names), repair, max_keys).await
        }
        Command::Pause { tables } => pause::set_paused(&open()?, &scope(tables.names), true).await,
        Command::Resume { tables } => pause::set_paused(&open()?, &scope(tables.names), false).await,
        Command::Resync { tables } => Ok(load::outcome(commands::resync(&open()?, &scope(tables.names)).await?)),
        Command::Cut => {
            refuse_only("cut")?;
            requests::cut(&open()?).await
        }
        Command::Requests { action, limit } => requests::run(&open()?, &scope(Vec::new()), action, limit).await,
        Command::Delta { action } => delta::run(&open()?, global.only.clone(), action).await,
        Command::Parked { tables, limit } => parked::parked(&open()?, &scope(tables.names), limit).await,
        Command::Accept { tables, consent } => accept::accept(&open()?, &scope(tables.names), consent).await,
        Command::Erase { table, key, consent } => erase::erase(&open()?, &scope(vec![table]), &key, consent).await,
        Command::DropColumn { table, column, consent } => {
            drop_column::drop_column(&open()?, &scope(vec![table]), &column, consent).await
        }
        Command::Retire { name, consent } => {
            refuse_only("retire")?;
            remove::retire(&open()?, &name, consent).await
        }
        Command::Uninstall { tables, consent } => {
            refuse_only("uninstall")?;
            remove::uninstall(&open()?, &scope(tables.names), consent).await
        }
        Command::Man => manual::page(),
        Command::Completions { shell } => Ok(manual::completions(shell)),
    };
    Ok(outcome?)
}

fn config_source(global: &Global, needs_tables: bool) -> Result<ConfigSource, Error> {
    let Global { config, source, table, target, .. } = global;
    let wrong = |message: &str| {
        Err(Error::usage(message).help("give either --config FILE, or --source URL --table 'public.*' [--target URL]"))
    };
    match source {
        Some(_) if config.is_some() => wrong("--source does not go with --config"),
        Some(_) if table.is_empty() && needs_tables => wrong("--source needs --table"),
        Some(source) => {
            Ok(ConfigSource::Arguments { source: source.clone(), tables: table.clone(), target: target.clone() })
        }
        None if !table.is_empty() => Err(Error::usage("--table needs --source")
            .help("to narrow a command to tables of the config, name them after it, as in `load public.orders`")),
        None if target.is_some() => Err(Error::usage("--target needs --source")
            .help("to narrow a command to one target of the config, use --only NAME")),
        None => ConfigSource::find(config.clone()),
    }
}
