//! The files that a transaction has written into a lake's folder. The source forgets their rows once it commits.

use std::ffi::OsStr;
use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use uuid::Uuid;

/// A file's time comes from a coarser clock than ours.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
const SPARE_PREFIX: &str = ".sm_spare_";

pub struct NewFiles(Vec<PathBuf>);

/// Pairs of a file's name and a second one, which goes when this is dropped.
pub struct Spares(Vec<(PathBuf, PathBuf)>);

/// What has gone, or is not ours to read, is another writer's.
fn unless_foreign(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::PermissionDenied => Ok(()),
        _ => Err(error),
    })
}

/// DuckLake puts the time into a file's name, which spares a look at each of a lake's many old ones.
fn named_at(name: &OsStr) -> Option<SystemTime> {
    let id = name.to_str()?.strip_prefix("ducklake-")?.get(..uuid::fmt::Hyphenated::LENGTH)?;
    let (seconds, nanoseconds) = Uuid::try_parse(id).ok()?.get_timestamp()?.to_unix();
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanoseconds))
}

impl NewFiles {
    /// Finds them and puts them on the disk. DuckDB does not, and a power cut would leave them empty.
    pub fn flush(folder: &Path, since: SystemTime) -> Result<Self> {
        let mut found = Self(Vec::new());
        unless_foreign(found.flush_below(folder, since - CLOCK_SLACK)).map(|()| found)
    }

    fn flush_below(&mut self, path: &Path, since: SystemTime) -> Result<()> {
        let found = path.metadata()?;
        let is_new = found.modified()? >= since;
        if found.is_dir() {
            for entry in path.read_dir()? {
                // A new file makes its folder new.
                let entry = entry?;
                let may_be_new = is_new && named_at(&entry.file_name()).is_none_or(|time| time >= since);
                if may_be_new || entry.file_type()?.is_dir() {
                    unless_foreign(self.flush_below(&entry.path(), since))?;
                }
            }
        }
        if is_new && (found.is_file() || found.is_dir()) {
            std::fs::File::open(path)?.sync_all()?;
            self.0.extend(found.is_file().then(|| path.to_owned()));
        }
        Ok(())
    }

    /// Keeps their contents while somebody may remove them.
    pub fn with_spare_names(self) -> Result<Spares> {
        let mut spares = Spares(Vec::new());
        for path in self.0.into_iter().filter(|path| !path.to_string_lossy().contains(SPARE_PREFIX)) {
            let spare = path.with_file_name(format!("{SPARE_PREFIX}{}.parquet", Uuid::new_v4().simple()));
            unless_foreign(std::fs::hard_link(&path, &spare).map(|()| spares.0.push((path, spare))))?;
        }
        Ok(spares)
    }
}

impl Spares {
    pub fn restore(self) -> Result<()> {
        for (path, spare) in self.0.iter().filter(|(path, _)| !path.exists()) {
            std::fs::rename(spare, path)?;
            path.parent().map_or(Ok(()), |folder| std::fs::File::open(folder)?.sync_all())?;
        }
        Ok(())
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        for (_, spare) in &self.0 {
            let _ = std::fs::remove_file(spare);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_passed_over_only_if_its_name_tells_of_an_earlier_time() {
        let (folder, began) = (tempfile::tempdir().unwrap(), SystemTime::now());
        let named = |time: SystemTime, end: &str| {
            let milliseconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as u64;
            format!("ducklake-{}{end}", uuid::Builder::from_unix_timestamp_millis(milliseconds, &[7; 10]).into_uuid())
        };
        let mut new =
            [named(began, ".parquet"), named(began, "-delete.parquet"), format!("ducklake-{}.parquet", Uuid::new_v4())];
        for name in new.iter().chain([&named(began - Duration::from_secs(1), ".parquet")]) {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let mut found = NewFiles::flush(folder.path(), began).unwrap().0;
        found.sort();
        new.sort();
        assert_eq!(found, new.map(|name| folder.path().join(name)));
    }
}
