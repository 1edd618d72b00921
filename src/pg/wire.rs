//! One bare connection, with the task that drives it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, ready};

use tokio::task::AbortHandle;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config, SimpleQueryMessage};

use super::allowance::Allowance;
use super::bundling::Bundling;
use super::error::{classify_login, unreachable};
use super::handshake::Connector;
use super::socket::{Address, Socket};
use crate::model::{Error, Result};

/// Dropping it says goodbye to the server once all replies are in.
pub struct Wire {
    pub client: Client,
    /// An index into the URL's hosts.
    pub host: usize,
    /// Counts the times that the socket or a request woke the connection; it stands still in a silence.
    pub stirs: Arc<AtomicU64>,
    /// Aborting this closes the socket at once.
    pub driver: AbortHandle,
    pub allowance: Arc<Allowance>,
    address: Address,
    tls: Connector,
}

impl Wire {
    /// The inner error is a failed login, which may work with another `sslmode`.
    pub async fn open(
        config: &Config,
        host: usize,
        address: &Address,
        tls: &Connector,
    ) -> Result<Result<Self, tokio_postgres::Error>> {
        let socket = Socket::open(address, config).await.map_err(unreachable)?;
        let (allowance, stirs) = (socket.allowance.clone(), Arc::new(AtomicU64::new(0)));
        // A server that is asked for TLS answers with one byte.
        let socket = Bundling::new(socket, usize::from(config.get_ssl_mode() != SslMode::Disable));
        let (client, mut connection) = match config.connect_raw(socket, tls.clone()).await {
            Ok(both) => both,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let counter = stirs.clone();
        // Notices are passed over: one that a user's trigger raises may hold a row's values.
        let mut driver = std::future::poll_fn(move |context| {
            counter.fetch_add(1, Ordering::Relaxed);
            while let Some(Ok(_)) = ready!(connection.poll_message(context)) {}
            Poll::Ready(())
        });
        if config.get_target_session_attrs() == TargetSessionAttrs::ReadWrite {
            tokio::select! {
                checked = require_writes(&client) => checked?,
                () = &mut driver => return Err(Error::unavailable("the server closed the connection")),
            }
        }
        let driver = tokio::spawn(driver).abort_handle();
        Ok(Ok(Self { client, host, stirs, driver, allowance, address: address.clone(), tls: tls.clone() }))
    }

    /// Asks the server to stop the running statement. It never says whether it did.
    pub async fn cancel(&self) {
        if let Ok(socket) = Socket::open(&self.address, &Config::new()).await {
            let _ = self.client.cancel_token().cancel_query_raw(Bundling::new(socket, 1), self.tls.clone()).await;
        }
    }
}

async fn require_writes(client: &Client) -> Result<()> {
    let replies = client.simple_query("SHOW transaction_read_only").await.map_err(|error| classify_login(&error))?;
    if replies.iter().any(|reply| matches!(reply, SimpleQueryMessage::Row(row) if row.get(0) == Some("on"))) {
        return Err(Error::unavailable("database does not allow writes").help("name the primary server in the URL"));
    }
    Ok(())
}
