use std::fmt;
use std::time::Duration;

use strum::{IntoStaticStr, VariantArray};

use super::{Secret, TlsMaterial};

/// A worker's HTTP listeners.
#[derive(Clone, Debug, Default)]
pub struct RestSettings {
    /// What cannot be honoured, one line each. Unless it is empty, nothing may be served.
    pub errors: Vec<String>,
    pub listeners: Vec<Listener>,
    pub advertised: Advertised,
    /// Each is `user:password`.
    pub logins: Vec<Secret>,
    pub tokens: Vec<Secret>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    /// In upper case.
    pub allowed_methods: Vec<String>,
    pub response_headers: Vec<ResponseHeader>,
    pub limits: RestLimits,
}

#[derive(Clone, Debug)]
pub struct Listener {
    /// Empty for every interface. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
    pub tls: Option<ServerTls>,
    pub routes: Routes,
}

/// What a listener serves besides the probes and the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routes {
    All,
    AllButAdmin,
    Admin,
    Monitoring,
}

#[derive(Clone, Debug)]
pub struct ServerTls {
    pub material: TlsMaterial,
    pub client_certificate: ClientCertificate,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum ClientCertificate {
    #[strum(serialize = "none")]
    Ignored,
    Requested,
    Required,
}

/// The parts of a worker's id that are not left to its listener.
#[derive(Clone, Debug, Default)]
pub struct Advertised {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub uses_tls: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResponseHeader {
    pub name: String,
    pub value: String,
    /// Other headers of this name are dropped.
    pub replaces: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RestLimits {
    pub body_bytes: usize,
    pub connections: usize,
    pub read_timeout: Duration,
    pub request_timeout: Duration,
}

impl RestSettings {
    pub fn asks_for_login(&self) -> bool {
        !self.logins.is_empty() || !self.tokens.is_empty()
    }
}

impl Listener {
    pub fn requires_certificate(&self) -> bool {
        let tls = self.tls.as_ref();
        tls.is_some_and(|tls| tls.client_certificate == ClientCertificate::Required)
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') {
            write!(f, "{}://[{host}]:{port}", self.scheme())
        } else {
            write!(f, "{}://{host}:{port}", self.scheme())
        }
    }
}
