//! What the triggers see, and what they cost the application. `PG_BIN` runs these on another version of PostgreSQL.

mod backlogs;
mod footprint;
mod types;
mod writers;

use crate::support::Scenario;

/// A scenario whose source has run `schema`, and whose tables are loaded.
#[track_caller]
pub fn initialised(schema: &str) -> Scenario {
    let s = Scenario::postgres();
    s.sql(schema);
    s.run("init");
    s
}
