//! One request: one read of the source, staged table by table, and one commit in the target.

mod account;
mod agenda;
mod comparison;
mod cut;
mod feed;
mod job;
mod log;
mod look;
mod parking;
mod pointer;
mod request;
mod screening;
mod staging;
mod stream;
mod tasks;
mod wave;

pub use agenda::blame;
pub use request::{Allowance, request};
pub use tasks::{Cause, Tasks};
pub use wave::open_sessions;
