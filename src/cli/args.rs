//! The grammar of the command line. The doc comments are its help and its man page.

use std::path::PathBuf;
use std::time::Duration;

use chrono::NaiveDate;
use clap::{Args, Parser, Subcommand, ValueEnum};
use tracing::level_filters::LevelFilter;

use crate::config::{TablePattern, parse_duration};
use crate::service::LogFormat;

const EPILOGUE: &str = "\
A first try needs no file:
  shadowmerge run --source postgres://USER@HOST/DATABASE --table 'public.*'

Exit status: 0 done; 1 failed while working; 2 wrong call, config or precondition; 3 something needs a person.";

#[derive(Parser)]
#[command(name = "shadowmerge", version, about, after_help = EPILOGUE, disable_help_subcommand = true)]
pub struct Arguments {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
pub struct Global {
    /// The config [default: $SHADOWMERGE_CONFIG, ./shadowmerge.toml, /etc/shadowmerge/shadowmerge.toml]
    #[arg(long, short, global = true, value_name = "FILE", help_heading = "Global options")]
    pub config: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// Work on this target alone
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
    pub only: Option<String>,
    /// How logs are written to stderr; auto is journal under journald, and text elsewhere
    #[arg(long, global = true, value_name = "FORMAT", help_heading = "Global options")]
    #[arg(env = "SHADOWMERGE_LOG_FORMAT", default_value = "auto", ignore_case = true)]
    pub log_format: LogFormat,
    /// The least that is logged
    #[arg(long, global = true, value_name = "LEVEL", help_heading = "Global options")]
    #[arg(env = "SHADOWMERGE_LOG_LEVEL", default_value = "info", ignore_case = true)]
    pub log_level: LogLevel,
    /// The PostgreSQL database to read
    #[arg(long, global = true, value_name = "URL", help_heading = "Without a config file")]
    pub source: Option<String>,
    /// A table or a pattern to replicate; may be repeated
    #[arg(long, global = true, value_name = "PATTERN", help_heading = "Without a config file")]
    pub table: Vec<String>,
    /// The database to write [default: sqlite:shadowmerge.db]
    #[arg(long, global = true, value_name = "URL", help_heading = "Without a config file")]
    pub target: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Test the config, connections, privileges, keys and types; change nothing
    Check {
        #[command(flatten)]
        tables: Tables,
        /// Fail only for a config that a daemon should not reload: not for an outage or one table's trouble
        #[arg(long, conflicts_with = "names")]
        reload: bool,
    },
    /// Print what init installs in the source or, with --only, that target's SQL; change nothing
    Sql {
        #[command(flatten)]
        tables: Tables,
        /// Print a script for the tables' owner, after which ROLE needs only SELECT on them
        #[arg(long = "for", value_name = "ROLE", conflicts_with = "only")]
        role: Option<String>,
    },
    /// Install capture, create the target tables and copy the rows
    Init {
        #[command(flatten)]
        tables: Tables,
        /// Set the position and copy nothing
        #[arg(long)]
        without_data: bool,
        /// Also take tables that are initialised; flag, append, ledger and history tables keep their history
        #[arg(long)]
        again: bool,
        /// Take the pipeline's name and its target tables from another config, for example after moving the file
        #[arg(long)]
        take_over: bool,
        /// The day for date deltas [default: the source's date]
        #[arg(long, value_name = "YYYY-MM-DD", value_parser = date)]
        today: Option<NaiveDate>,
    },
    /// Move all that is committed so far, then exit
    Load {
        #[command(flatten)]
        tables: Tables,
        /// Also initialise the tables that are new, as run does
        #[arg(long)]
        init: bool,
        /// The day for date deltas [default: the source's date]
        #[arg(long, value_name = "YYYY-MM-DD", value_parser = date)]
        today: Option<NaiveDate>,
    },
    /// Initialise what is new, then load until SIGTERM or SIGINT; SIGHUP reads the config again
    Run,
    /// Show each table's state, position, backlog, lag and parked rows
    Status {
        #[command(flatten)]
        tables: Tables,
        /// Exit with 3 when a table lags by more than this, such as 5m
        #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "watch")]
        max_lag: Option<Duration>,
        /// Keep refreshing, with throughput and lag as sparklines
        #[arg(long)]
        watch: bool,
        /// How often --watch refreshes
        #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "2s", requires = "watch")]
        every: Duration,
    },
    /// Compare the contents of source and target, and name the keys that differ
    Verify {
        #[command(flatten)]
        tables: Tables,
        /// Mend the rows that differ
        #[arg(long)]
        repair: bool,
        /// How many missing, extra and different keys to list for each table
        #[arg(long, value_name = "N", default_value_t = 100)]
        max_keys: usize,
    },
    /// Leave tables alone in the targets, while their changes wait in the source
    Pause {
        #[command(flatten)]
        tables: SomeTables,
    },
    /// Let paused tables be loaded again
    Resume {
        #[command(flatten)]
        tables: SomeTables,
    },
    /// Make tables equal to the source by a repair, keeping their history
    Resync {
        #[command(flatten)]
        tables: SomeTables,
    },
    /// Close a source request for the targets that have by_request
    Cut,
    /// List the loads with their counts, or delete one
    Requests {
        #[command(subcommand)]
        action: Option<RequestsAction>,
        /// How many of each target's newest requests to list
        #[arg(long, global = true, value_name = "N", default_value_t = 1000, value_parser = limit())]
        limit: u64,
    },
    /// Show or move the pointers of deltas
    Delta {
        #[command(subcommand)]
        action: Option<DeltaAction>,
    },
    /// List the rows that a target cannot hold: table, key, column and reason
    Parked {
        #[command(flatten)]
        tables: Tables,
        /// How many rows of each table to list
        #[arg(long, value_name = "N", default_value_t = 1000, value_parser = limit())]
        limit: u64,
    },
    /// Let the tables and columns flow that on_new = "hold" keeps back
    Accept {
        #[command(flatten)]
        tables: SomeTables,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove from the targets every row and version of a key that the source has deleted
    Erase {
        /// The source table
        #[arg(id = "key_table", value_name = "TABLE", value_parser = table)]
        table: TablePattern,
        /// A value for each column of the key
        #[arg(required = true, allow_negative_numbers = true)]
        key: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove from the targets a column that is no longer loaded
    DropColumn {
        /// The source table
        #[arg(id = "column_table", value_name = "TABLE", value_parser = table)]
        table: TablePattern,
        /// The column, as the target names it
        column: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Stop keeping changes for a target
    Retire {
        /// The target's name
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove what this pipeline put in the source; target data stays
    Uninstall {
        #[command(flatten)]
        tables: Tables,
        #[command(flatten)]
        consent: Consent,
    },
    /// Print the man page
    #[command(hide = true)]
    Man,
    /// Print completions for a shell
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn needs_tables(&self) -> bool {
        !matches!(self, Self::Retire { .. } | Self::Uninstall { .. })
    }
}

#[derive(Subcommand)]
pub enum RequestsAction {
    /// List the loads, oldest first (the default)
    List,
    /// Remove one request's rows from append and snapshot tables
    Delete {
        /// The request's number
        #[arg(value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
        number: i64,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Subcommand)]
pub enum DeltaAction {
    /// Show the pointers (the default)
    Show {
        #[command(flatten)]
        tables: Tables,
    },
    /// Move a pointer: the next load takes the rows above VALUE
    Set {
        /// The table
        #[arg(id = "pointer_table", value_name = "TABLE", value_parser = table)]
        table: TablePattern,
        /// The new pointer
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Take a value off a value-distinct list: the next load takes its rows again
    Forget {
        /// The table
        #[arg(id = "pointer_table", value_name = "TABLE", value_parser = table)]
        table: TablePattern,
        /// The value to forget
        #[arg(allow_negative_numbers = true, required_unless_present = "null")]
        value: Option<String>,
        /// Forget NULL
        #[arg(long, conflicts_with = "value")]
        null: bool,
    },
}

#[derive(Args)]
pub struct Tables {
    /// Only these tables or patterns [default: all of the config]
    #[arg(value_name = "TABLE", value_parser = table)]
    pub names: Vec<TablePattern>,
}

#[derive(Args)]
pub struct SomeTables {
    /// The tables or patterns
    #[arg(value_name = "TABLE", value_parser = table, required = true)]
    pub names: Vec<TablePattern>,
}

#[derive(Args, Clone, Copy)]
pub struct Consent {
    /// Do not ask; a script must give this
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

impl From<LogLevel> for LevelFilter {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
            LogLevel::Debug => Self::DEBUG,
        }
    }
}

fn table(text: &str) -> Result<TablePattern, String> {
    if text.contains("://") {
        return Err("a URL goes after --source or --target".into());
    }
    TablePattern::parse(text).map_err(|error| error.sentence())
}

fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).map_err(|error| error.sentence())
}

/// chrono would read `25-12-26` as a day in the year 25.
fn date(text: &str) -> Result<NaiveDate, &'static str> {
    text.parse().ok().filter(|_| text.find('-') == Some(4)).ok_or("write a day as YYYY-MM-DD")
}

fn limit() -> clap::builder::RangedU64ValueParser {
    clap::value_parser!(u64).range(1..=u64::from(i32::MAX.unsigned_abs()))
}
