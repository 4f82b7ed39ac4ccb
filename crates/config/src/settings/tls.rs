use std::io;

use openssl::pkey::PKey;
use openssl::ssl::SslContextBuilder;
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;

use super::Secret;

/// Certificates and a key as PEM text, whichever kind of store they came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsMaterial {
    /// The certificates to trust, in place of the system's.
    pub ca: Option<String>,
    /// What this side presents.
    pub identity: Option<TlsIdentity>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsIdentity {
    /// The chain, its own certificate first.
    pub certificate: String,
    /// The private key, as unencrypted PKCS#8.
    pub key: Secret,
}

impl TlsIdentity {
    /// The chain without its issuers.
    pub fn own_certificate(&self) -> &str {
        let mut parts = self
            .certificate
            .split_inclusive("-----END CERTIFICATE-----");
        parts.next().unwrap_or_default()
    }
}

impl TlsMaterial {
    /// Has a client or a server trust and present these.
    pub fn install(&self, builder: &mut SslContextBuilder) -> io::Result<()> {
        if let Some(ca) = &self.ca {
            let mut store = X509StoreBuilder::new()?;
            for certificate in certificates(ca)? {
                store.add_cert(certificate)?;
            }
            // As in Java, whatever the store holds is trusted, whether it is a root or not.
            store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
            builder.set_cert_store(store.build());
        }
        if let Some(identity) = &self.identity {
            let mut chain = certificates(&identity.certificate)?;
            builder.set_certificate(&chain.remove(0))?;
            chain
                .into_iter()
                .try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?;
            // With a passphrase given, OpenSSL never asks the terminal for one.
            let key = PKey::private_key_from_pem_passphrase(identity.key.expose().as_bytes(), b"")?;
            builder.set_private_key(&key)?;
            builder.check_private_key()?;
        }
        Ok(())
    }
}

fn certificates(pem: &str) -> io::Result<Vec<X509>> {
    let found = X509::stack_from_pem(pem.as_bytes())?;
    if found.is_empty() {
        return Err(io::Error::other("a store holds no certificate"));
    }
    Ok(found)
}
