//! Opens the listeners, and names the worker after them.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use db2stream_config::{ClientCertificate, Listener, RestSettings, Routes, ServerTls};
use db2stream_model::{Error, Result};
use openssl::ssl::{SslContext, SslMethod, SslOptions, SslVerifyMode, SslVersion};

/// Listeners that are open, but do not answer yet.
pub struct Bound {
    pub(crate) settings: RestSettings,
    pub(crate) sockets: Vec<Socket>,
    pub(crate) is_optional: bool,
}

pub(crate) struct Socket {
    pub listener: Listener,
    pub address: SocketAddr,
    pub tcp: TcpListener,
    pub tls: Option<SslContext>,
}

/// Opens every listener. With `is_optional`, what cannot be opened is logged and left out.
pub fn bind(settings: &RestSettings, is_optional: bool) -> Result<Bound> {
    let mut bound = Bound {
        settings: settings.clone(),
        sockets: Vec::new(),
        is_optional,
    };
    if !settings.errors.is_empty() {
        let cause = format!("the REST API stays closed: {}", settings.errors.join("; "));
        bound.skip_if_optional(Error::permanent(cause, "Correct the worker's settings."))?;
        return Ok(bound);
    }
    for listener in &settings.listeners {
        match open(listener) {
            Ok(socket) => bound.sockets.push(socket),
            Err(error) => bound.skip_if_optional(error)?,
        }
    }
    Ok(bound)
}

impl Bound {
    /// `host:port`, as Connect names a worker in a status.
    pub fn worker_id(&self) -> String {
        let advertised = &self.settings.advertised;
        let api = self.sockets.iter();
        let api = api.filter(|s| matches!(s.listener.routes, Routes::All | Routes::AllButAdmin));
        let uses_tls = advertised.uses_tls.unwrap_or_default();
        let socket = api.min_by_key(|socket| socket.tls.is_some() != uses_tls);
        let own_host = socket.filter(|socket| !socket.address.ip().is_unspecified());
        let host = (advertised.host.clone())
            .or_else(|| own_host.map(|socket| socket.listener.host.clone()))
            .unwrap_or_else(host_name);
        let port = advertised.port.or(socket.map(|s| s.address.port()));
        format!("{host}:{}", port.unwrap_or_default())
    }

    pub(crate) fn skip_if_optional(&self, error: Error) -> Result<()> {
        if !self.is_optional {
            return Err(error);
        }
        tracing::warn!("{error} The connectors run without it.");
        Ok(())
    }
}

fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
    name.map_or_else(|_| "localhost".into(), |name| name.trim().to_owned())
}

fn open(listener: &Listener) -> Result<Socket> {
    let tls = listener.tls.as_ref().map(tls_context).transpose();
    let tls = tls.map_err(|error| {
        Error::permanent(
            format!("the certificates or the key for {listener} cannot be used: {error}"),
            "Check the listeners.https.ssl.* stores.",
        )
    })?;
    let socket = || {
        let tcp = tcp(&listener.host, listener.port)?;
        tcp.set_nonblocking(true)?;
        Ok(Socket {
            listener: listener.clone(),
            address: tcp.local_addr()?,
            tcp,
            tls,
        })
    };
    socket().map_err(|error: io::Error| {
        let key = match listener.routes {
            Routes::All | Routes::AllButAdmin => "listeners",
            Routes::Admin => "admin.listeners",
            Routes::Monitoring => "rest.monitoring.listeners",
        };
        Error::permanent(
            format!("cannot listen on {listener}: {error}"),
            format!("Set `{key}` to an address of this machine with a free port."),
        )
    })
}

fn tcp(host: &str, port: u16) -> io::Result<TcpListener> {
    if !host.is_empty() {
        return TcpListener::bind((host, port));
    }
    // An IPv6 socket takes IPv4 too, but the machine may have no IPv6.
    TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
        .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)))
}

/// The cipher suites are left to the system's OpenSSL configuration.
fn tls_context(tls: &ServerTls) -> io::Result<SslContext> {
    let mut builder = SslContext::builder(SslMethod::tls_server())?;
    tls.material.install(&mut builder)?;
    builder
        .set_options(SslOptions::NO_TLSV1 | SslOptions::NO_TLSV1_1 | SslOptions::NO_RENEGOTIATION);
    if !tls.allows_1_2 {
        builder.set_min_proto_version(Some(SslVersion::TLS1_3))?;
    }
    if !tls.allows_1_3 {
        builder.set_max_proto_version(Some(SslVersion::TLS1_2))?;
    }
    builder.set_verify(match tls.client_certificate {
        ClientCertificate::Ignored => SslVerifyMode::NONE,
        ClientCertificate::Requested => SslVerifyMode::PEER,
        ClientCertificate::Required => SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
    });
    // Without this, a client with a certificate fails when it resumes a session.
    builder.set_session_id_context(b"db2stream")?;
    Ok(builder.build())
}
