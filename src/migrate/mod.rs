//! Carries out a migration plan, and the two jobs that one may leave for later.

mod actions;
mod ahead;
mod ddl;
mod fill;
mod hashes;
mod late_key;

pub use actions::migrate;
pub use ahead::create_ahead;
pub use ddl::alter;
pub use hashes::renew_hashes;
pub use late_key::build_key;
