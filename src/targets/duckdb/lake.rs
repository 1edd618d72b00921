//! The way to a lake: its extensions, its credentials and its catalog.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use super::address::{Bucket, Catalog, Data, Lake};
use super::native::Connection;
use super::new_files::NewFiles;
use super::syntax::text;
use super::{error, file};
use crate::config::Secret;
use crate::model::{Error, ErrorKind, Result};

/// How long a statement waits for another writer of a SQLite catalog.
const BUSY_MILLISECONDS: u32 = 4000;
const FLUSH_PERIOD: Duration = Duration::from_millis(100);
const KEY_SETTINGS: [&str; 3] = ["s3_access_key_id", "s3_secret_access_key", "s3_session_token"];

pub fn extensions(lake: &Lake) -> Vec<&'static str> {
    let catalog = if matches!(lake.catalog, Catalog::Sqlite(_)) { "sqlite_scanner" } else { "postgres_scanner" };
    let remote = matches!(lake.data, Data::Bucket(_)).then_some("httpfs");
    ["parquet", "ducklake", catalog].into_iter().chain(remote).collect()
}

/// Hands the credentials to DuckDB, which keeps them in memory, and adds them to those that no message may hold.
/// Gives the statements that each connection must run.
pub fn log_in(connection: &Connection, lake: &Lake, hidden: &mut Vec<Secret>) -> Result<Vec<Secret>> {
    if let Catalog::Postgres { password, parameters, .. } = &lake.catalog {
        let others = parameters.iter().filter(|(key, _)| key.ends_with("password") || key.ends_with("secret"));
        hidden.extend(others.map(|(_, value)| Secret(value.clone())).chain(password.clone()));
        if let Some(password) = password {
            connection.execute(&format!("CREATE SECRET (TYPE postgres, PASSWORD {})", text(&password.0)))?;
        }
    }
    let Data::Bucket(bucket) = &lake.data else { return Ok(Vec::new()) };
    let keys = keys(bucket)?;
    hidden.extend(keys.iter().filter(|key| !key.0.is_empty()).cloned());
    let region = bucket.region.clone().or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"));
    let mut settings = vec![
        ("s3_region", region.unwrap_or("us-east-1".into())),
        ("http_timeout", lake.timeout.as_secs().max(1).to_string()),
    ];
    if let Some((server, tls)) = &bucket.endpoint {
        settings.extend([
            ("s3_endpoint", server.clone()),
            ("s3_use_ssl", tls.to_string()),
            ("s3_url_style", "path".into()),
        ]);
    }
    // DuckLake removes the files of a failed commit with the instance's keys, and does all else with the connection's.
    let instance_keys = if may_lose_a_reply(lake) { ["none", "none", ""] } else { keys.each_ref().map(|key| &*key.0) };
    settings.extend(KEY_SETTINGS.into_iter().zip(instance_keys.map(String::from)));
    for (name, value) in settings {
        connection.execute(&format!("SET GLOBAL {name} = {}", text(&value)))?;
    }
    let set = |(name, key): (&&str, &Secret)| Secret(format!("SET SESSION {name} = {}", text(&key.0)));
    Ok(KEY_SETTINGS.iter().zip(&keys).map(set).collect())
}

/// DuckLake takes a commit whose reply is lost for failed, and removes its files, although the catalog may list them.
fn may_lose_a_reply(lake: &Lake) -> bool {
    matches!(lake.catalog, Catalog::Postgres { .. })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Both from the config or both from the environment, in the order of [`KEY_SETTINGS`].
fn keys(bucket: &Bucket) -> Result<[Secret; 3]> {
    let read = |path: &Path| {
        std::fs::read_to_string(path).map(|secret| secret.trim().to_owned()).map_err(|error| {
            Error::usage(format!("cannot read {}: {error}", path.display())).help("correct s3_secret_file")
        })
    };
    let (id, secret, token) = match (&bucket.key_id, &bucket.secret_file) {
        (None, None) => {
            (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN"))
        }
        (id, path) => (id.clone(), path.as_deref().map(read).transpose()?, None),
    };
    let (id, secret) = id.zip(secret).filter(|(_, secret)| !secret.is_empty()).ok_or_else(|| {
        Error::usage(format!("there are no keys for {}", bucket.url))
            .help("set s3_key_id and s3_secret_file, or the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    })?;
    Ok([id, secret, token.unwrap_or_default()].map(Secret))
}

/// Says whether there is a lake by now.
pub fn attach(connection: &Connection, lake: &Lake, creates: bool) -> Result<bool> {
    let (catalog, own_options) = match &lake.catalog {
        Catalog::Sqlite(path) if !creates && !path.try_exists().unwrap_or(true) => return Ok(false),
        Catalog::Sqlite(path) => {
            // Else each scan of the catalog opens its file anew. A version without this setting is only slower.
            let _ = connection.execute("SET GLOBAL sqlite_disable_multithreaded_scans = true");
            let options = format!(", META_JOURNAL_MODE 'WAL', META_BUSY_TIMEOUT {BUSY_MILLISECONDS}");
            (format!("sqlite:{}", path.display()), options)
        }
        Catalog::Postgres { parameters, .. } => {
            (format!("postgres:{}", pairs(parameters, lake.timeout)), String::new())
        }
    };
    let data = match &lake.data {
        Data::Folder(path) => path.display().to_string(),
        Data::Bucket(bucket) => bucket.url.clone(),
    };
    // Inlined rows would lie in the catalog's own types, which do not hold every value.
    let options = format!("DATA_PATH {}, CREATE_IF_NOT_EXISTS {creates}, DATA_INLINING_ROW_LIMIT 0", text(&data));
    let catalog = text(&format!("ducklake:{catalog}"));
    match connection.execute(&format!("ATTACH {catalog} AS target ({options}{own_options})")) {
        Err(error) if error::is_missing_lake(&error) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// A connection string of libpq's, in which the last of two values counts.
fn pairs(parameters: &[(String, String)], timeout: Duration) -> String {
    let seconds = timeout.as_secs().clamp(2, 3600);
    let usual = format!(
        "application_name=shadowmerge connect_timeout={seconds} keepalives_idle={seconds} tcp_user_timeout={seconds}000"
    );
    let pair =
        |(key, value): &(String, String)| format!(" {key}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
    usual + &parameters.iter().map(pair).collect::<String>()
}

/// Fails unless we can reach the places for the catalog and the files. It changes nothing.
pub fn check_access(connection: &Connection, lake: &Lake) -> Result<()> {
    if let Catalog::Sqlite(path) = &lake.catalog {
        file::check_folder(path)?;
    }
    match &lake.data {
        Data::Folder(path) if path.exists() => file::check_folder(&path.join("main")).map(drop),
        Data::Folder(path) => file::check_folder(path).map(drop),
        Data::Bucket(bucket) => {
            let listed = connection.execute(&format!("FROM glob({})", text(&format!("{}/sm_probe*", bucket.url))));
            listed.map_err(|error| match error.message.contains("404") {
                true => Error::usage(format!("the bucket of {} does not exist", bucket.url)).help("create it"),
                false => error,
            })
        }
    }
}

fn cannot_keep(folder: &Path, error: &std::io::Error) -> Error {
    Error::unavailable(format!("cannot keep the new files in {}: {error}", folder.display()))
}

/// Keeps the disk at work while `write` fills large files, so that [`commit`] has little left to wait for.
pub fn flushing_meanwhile(lake: &Lake, write: impl FnOnce() -> Result<()>) -> Result<()> {
    let Data::Folder(path) = &lake.data else { return write() };
    let (began, (writing, ended)) = (SystemTime::now(), mpsc::channel::<()>());
    let flush = move || {
        while ended.recv_timeout(FLUSH_PERIOD) == Err(RecvTimeoutError::Timeout) {
            // The system reports a failed write only once, so this must end the transaction.
            NewFiles::flush(path, began).map_err(|error| cannot_keep(path, &error))?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let flusher = std::thread::Builder::new().spawn_scoped(scope, flush)?;
        let written = write();
        drop(writing);
        written.and(flusher.join().unwrap_or_else(|_| Err(Error::internal("the flushing thread has stopped"))))
    })
}

/// Commits a transaction that began then, so that no crash and no lost reply leaves the catalog without its files.
pub fn commit(connection: &Connection, lake: &Lake, began: SystemTime) -> Result<()> {
    let Data::Folder(path) = &lake.data else { return connection.execute("COMMIT") };
    let cannot = |error| cannot_keep(path, &error);
    let new_files = NewFiles::flush(path, began).map_err(cannot)?;
    if !may_lose_a_reply(lake) {
        return connection.execute("COMMIT");
    }
    let spares = new_files.with_spare_names().map_err(cannot)?;
    let outcome = connection.execute("COMMIT");
    if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Busy) {
        spares.restore().map_err(cannot)?;
    }
    outcome
}
