//! PostgreSQL as a target.

mod dense;
mod late_key;
mod own_tables;
mod swaps;
mod types;

crate::common::target_suite!(crate::support::PostgresTarget);
