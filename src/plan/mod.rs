//! Every decision, as a pure function: nothing here talks to a server.

mod advice;
mod bind;
mod binding;
mod clash;
mod column_type;
mod columns;
pub mod delta;
mod desired;
mod enrol;
#[cfg(test)]
pub mod examples;
mod hold;
mod masks;
mod migration;
mod order;
mod ownership;
mod policy;
pub mod positions;
mod purpose;
mod recovery;
pub mod request;
mod slice;
mod table;
mod verdict;
pub mod wave;
pub mod write;

pub use advice::{advice, check_pointer, late_rows_unseen, unjoinable_columns, unloaded_columns};
pub use bind::{Bindings, Catalogue, bind};
pub use binding::Binding;
pub use column_type::idle_default_types;
pub use columns::{BoundTable, bind_columns};
pub use desired::{Desired, companion_name, desired};
pub use enrol::{Enrolment, enrol};
pub use hold::held_column_warnings;
pub use migration::{
    Action, Actual, ActualTable, Evidence, Migration, Planned, Refused, Situation, former_names, plan_column_drop,
    plan_migration, sharers,
};
pub use order::Order;
pub use ownership::{Claimant, Owners};
pub use policy::{Extraction, Removal};
pub use purpose::{InitOptions, Purpose, Scope, not_initialised, parse_name};
pub use recovery::{Attempts, Circumstances, LOCKED_HELP, Recovery, billed_pauses, is_table_fault, recovery};
pub use slice::{Cuts, Feed, Fresh, OldRows, Slice, StreamEnd};
pub use table::TablePlan;
pub use verdict::{TableFacts, TargetFacts, judge, parked_rows};
