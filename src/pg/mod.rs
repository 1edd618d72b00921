//! PostgreSQL wire code that the source and the target share.

mod ahead;
mod allowance;
mod bundling;
mod connection;
mod copy;
mod dial;
mod error;
mod handshake;
mod host_name;
mod parameters;
pub mod pem;
mod pgpass;
mod pooler;
mod quote;
mod request;
mod server;
mod service;
mod session;
mod socket;
mod statements;
mod tls;
mod types;
mod url;
mod wire;

pub use connection::Connection;
pub use copy::{CopyIn, CopyOut};
pub use error::{VALUE_STATES, has_state, may_be_about_a_value};
pub use quote::{quote_ident, quote_literal, quote_table};
pub use request::{Reply, Request, Sent};
pub use server::Server;
pub use types::{amounts_text, kind_of, wire_expr};
