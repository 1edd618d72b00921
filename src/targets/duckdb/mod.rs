//! A DuckDB file or a DuckLake as a target. DuckDB's own library does the merging and writes the files.
//!
//! An instance of DuckDB in memory has the file or the lake attached as `target`. It gets the staged rows only in the
//! commit, so a file is free and a lake has no open transaction while the source is read.

mod address;
mod catalog;
mod chunk;
mod commit;
mod connection;
mod ddl;
mod dependents;
mod dialect;
mod error;
mod file;
mod instance;
mod lake;
mod library;
mod native;
mod new_files;
mod offer;
mod scan;
mod staging;
mod syntax;
mod target;
mod types;
mod upkeep;
mod values;
mod vector;

use std::sync::Arc;

use crate::config::TargetSettings;
use crate::model::Result;
use crate::targets::{Dialect, Target};

pub fn open(settings: &TargetSettings) -> Result<(Arc<dyn Dialect>, Box<dyn Target>)> {
    let address = address::read(settings)?;
    let dialect = dialect::DuckDialect { address: address.to_string(), is_lake: address.lake().is_some() };
    Ok((Arc::new(dialect), Box::new(target::Duck::new(address)?)))
}
