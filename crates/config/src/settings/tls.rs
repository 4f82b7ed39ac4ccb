use super::Secret;

/// Certificates and a key as PEM text, whichever kind of store they came from.
#[derive(Clone, Debug, Default)]
pub struct TlsMaterial {
    /// The certificates to trust, in place of the system's.
    pub ca: Option<String>,
    /// What the client presents for mutual TLS.
    pub identity: Option<TlsIdentity>,
}

#[derive(Clone, Debug)]
pub struct TlsIdentity {
    /// The chain, the client's own certificate first.
    pub certificate: String,
    /// The private key, as unencrypted PKCS#8.
    pub key: Secret,
}
