//! OpenSSL as the driver's TLS.
//!
//! `postgres-openssl` would read all the system's authorities for each connection, whatever the `sslmode`, and cannot
//! bind a login to a certificate that is signed with RSA-PSS.

use std::ffi::{c_int, c_void};
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use foreign_types::ForeignTypeRef;
use futures_util::future::BoxFuture;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::ssl::{self, Ssl, SslContext, SslRef, SslVerifyMode};
use openssl::x509::{X509Ref, X509VerifyResult};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_openssl::SslStream;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::bundling::Bundling;
use super::host_name::Names;
use super::socket::Socket;
use crate::model::{Error, Result};

#[derive(Clone, Copy)]
pub struct Demands {
    pub checks_name: bool,
    /// Tells the server which host we mean (SNI).
    pub sends_name: bool,
    /// TLS starts without being asked for, so the server must confirm that it is PostgreSQL (ALPN).
    pub direct: bool,
}

#[derive(Clone)]
pub struct Connector {
    context: SslContext,
    demands: Demands,
    host: String,
    started: Arc<AtomicBool>,
}

impl Connector {
    pub fn new(context: SslContext, demands: Demands, host: &str) -> Self {
        Self { context, demands, host: host.to_owned(), started: Arc::default() }
    }

    /// Whether a server has agreed to TLS with this connector or a clone of it.
    pub fn has_started(&self) -> bool {
        self.started.load(Relaxed)
    }

    fn wrap(&self, socket: Socket) -> Result<SslStream<Socket>, ErrorStack> {
        let mut ssl = Ssl::new(&self.context)?;
        if self.demands.sends_name && self.host.parse::<IpAddr>().is_err() {
            ssl.set_hostname(&self.host)?;
        }
        SslStream::new(ssl, socket)
    }

    async fn shake_hands(self, socket: Socket) -> Result<Bundling<Stream>> {
        self.started.store(true, Relaxed);
        let mut stream = self.wrap(socket).map_err(|error| refused(&error))?;
        let outcome = Pin::new(&mut stream).connect().await;
        let ssl = stream.ssl();
        outcome.map_err(|error| failure(&error, ssl))?;
        let is_for_host = || ssl.peer_certificate().is_some_and(|shown| Names::of(&shown).cover(&self.host));
        if self.demands.checks_name && !is_for_host() {
            return Err(Error::usage(format!("the server's certificate is not made out to {}", self.host))
                .help("put a name that the certificate holds in host; hostaddr can give the address"));
        }
        if self.demands.direct && ssl.selected_alpn_protocol().is_none() {
            return Err(Error::usage("the server does not know sslnegotiation=direct").help("leave it out"));
        }
        Ok(Bundling::new(Stream(stream), 0))
    }
}

fn failure(error: &ssl::Error, ssl: &SslRef) -> Error {
    let verdict = ssl.verify_result();
    match error.ssl_error() {
        _ if ssl.verify_mode() == SslVerifyMode::PEER && verdict != X509VerifyResult::OK => {
            Error::usage(format!("the server's certificate is refused: {verdict}")).help(
                "sslrootcert must hold the certificate of the server's authority, and sslcrl, if it is set, a current \
                 list from each authority in the chain",
            )
        }
        Some(stack) => refused(stack),
        None => Error::unavailable(format!("the connection broke while TLS began: {error}")),
    }
}

pub fn refused(error: &ErrorStack) -> Error {
    Error::usage(format!("TLS failed: {}", reason(error)))
        .help("check sslmode, sslcert, sslkey, ssl_min_protocol_version and ssl_max_protocol_version")
}

/// OpenSSL's words, without its codes and the places in its source.
pub fn reason(error: &ErrorStack) -> &'static str {
    error.errors().iter().find_map(openssl::error::Error::reason).unwrap_or("OpenSSL gives no reason")
}

impl TlsConnect<Bundling<Socket>> for Connector {
    type Stream = Bundling<Stream>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Self::Stream>>;

    fn connect(self, socket: Bundling<Socket>) -> Self::Future {
        Box::pin(self.shake_hands(socket.stream))
    }
}

pub struct Stream(SslStream<Socket>);

impl TlsStream for Bundling<Stream> {
    /// By RFC 5929, the certificate's hash under the function that its signature uses, but never a broken one.
    fn channel_binding(&self) -> ChannelBinding {
        let hash = self.stream.0.ssl().peer_certificate().and_then(|certificate| {
            let function = match signature_digest(&certificate) {
                Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
                other => MessageDigest::from_nid(other)?,
            };
            certificate.digest(function).ok()
        });
        hash.map_or_else(ChannelBinding::none, |hash| ChannelBinding::tls_server_end_point(hash.to_vec()))
    }
}

/// RSA-PSS names its hash function in parameters, which only this call reads. The `openssl` crate lacks it.
fn signature_digest(certificate: &X509Ref) -> Nid {
    unsafe extern "C" {
        fn X509_get_signature_info(
            certificate: *mut c_void,
            digest: *mut c_int,
            key: *mut c_int,
            bits: *mut c_int,
            flags: *mut u32,
        ) -> c_int;
    }
    let mut digest = Nid::UNDEF.as_raw();
    // SAFETY: the certificate and `digest` outlive the call, and OpenSSL skips each output that is null.
    unsafe { X509_get_signature_info(certificate.as_ptr().cast(), &mut digest, null_mut(), null_mut(), null_mut()) };
    Nid::from_raw(digest)
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, out)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.0).poll_write(context, bytes));
        if written.is_err() {
            // A server that refuses our certificate may hang up before this write. Its reason then waits to be read.
            ready!(self.poll_read(context, &mut ReadBuf::new(&mut [0])))?;
        }
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
