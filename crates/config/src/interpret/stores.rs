//! Java's trust and key stores, and PEM files, as PEM text.
//!
//! The content tells the kind of a store, as it does in Java, whose JKS reader also takes PKCS#12.

use std::path::Path;

use jks::{KeyStore, KeyStoreOptions};
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use p12_keystore::Pkcs12Archive;

use super::layers::Layers;
use crate::source::text::read_bytes;
use crate::{TlsIdentity, TlsMaterial};

pub(super) const STORE_TYPES: [(&str, ()); 3] = [("JKS", ()), ("PKCS12", ()), ("PEM", ())];
const JKS_MAGIC: [u8; 4] = [0xFE, 0xED, 0xFE, 0xED];

/// Reads `ssl.truststore.*`, `ssl.keystore.*` and `ssl.key.password`.
pub(super) fn material(layers: &mut Layers<'_>) -> TlsMaterial {
    TlsMaterial {
        ca: truststore(layers),
        identity: keystore(layers),
    }
}

/// Whether the server's name must be in its certificate.
pub(super) fn verifies_hostname(layers: &mut Layers<'_>) -> bool {
    let name = "ssl.endpoint.identification.algorithm";
    let (reader, key) = layers.at(name);
    if reader.verbatim(&key).is_some() && !reader.is_set(&key) {
        return false;
    }
    layers.choice(name, &[("https", true), ("none", false)]) != Some(false)
}

fn truststore(layers: &mut Layers<'_>) -> Option<String> {
    layers.choice("ssl.truststore.type", &STORE_TYPES);
    if layers.is_set("ssl.truststore.certificates") {
        if layers.is_set("ssl.truststore.location") {
            let note = "cannot be set together with ssl.truststore.certificates; keep one";
            layers.refuse("ssl.truststore.location", note);
        }
        return layers.parsed("ssl.truststore.certificates", |pem| {
            trusted(pem.as_bytes(), None)
        });
    }
    let password = layers.text("ssl.truststore.password");
    layers.parsed("ssl.truststore.location", |path| {
        trusted_in_file(path, password.as_deref())
    })
}

fn keystore(layers: &mut Layers<'_>) -> Option<TlsIdentity> {
    layers.choice("ssl.keystore.type", &STORE_TYPES);
    let key_password = layers.text("ssl.key.password");
    let (key, chain) = ("ssl.keystore.key", "ssl.keystore.certificate.chain");
    if layers.is_set(key) || layers.is_set(chain) {
        if layers.is_set("ssl.keystore.location") {
            layers.refuse(
                "ssl.keystore.location",
                format!("cannot be set together with {key}"),
            );
        }
        for missing in [key, chain] {
            if !layers.is_set(missing) {
                layers.refuse(
                    missing,
                    "is missing; a key and its certificate chain go together",
                );
            }
        }
        let chain = layers.text(chain).unwrap_or_default();
        return layers.parsed(key, |key| {
            identity(
                format!("{key}\n{chain}").as_bytes(),
                None,
                key_password.as_deref(),
            )
        });
    }
    let password = layers.text("ssl.keystore.password");
    layers.parsed("ssl.keystore.location", |path| {
        in_file(path, |bytes| {
            identity(bytes, password.as_deref(), key_password.as_deref())
        })
    })
}

/// The certificates to trust in a JKS, PKCS#12, PEM or DER file.
pub(super) fn trusted_in_file(path: &str, password: Option<&str>) -> Result<String, String> {
    in_file(path, |bytes| trusted(bytes, password))
}

fn in_file<T>(path: &str, read: impl FnOnce(&[u8]) -> Result<T, String>) -> Result<T, String> {
    let content = read_bytes(Path::new(path)).and_then(|bytes| read(&bytes));
    content.map_err(|cause| format!("`{path}`: {cause}"))
}

pub(super) fn trusted(bytes: &[u8], password: Option<&str>) -> Result<String, String> {
    let certificates = if bytes.starts_with(&JKS_MAGIC) {
        let store = open_jks(bytes, password)?;
        // As in Java, the certificate of a key entry is trusted too.
        let certificate = |alias: &String| match store.get_trusted_certificate_entry(alias) {
            Ok(entry) => Some(entry.certificate.content),
            Err(_) => {
                let chain = store.get_private_key_entry_certificate_chain(alias).ok()?;
                chain.into_iter().next().map(|own| own.content)
            }
        };
        from_der(store.aliases().iter().filter_map(certificate))?
    } else if let Some(blocks) = pem_blocks(bytes) {
        pem_certificates(&blocks)?
    } else if let Ok(certificate) = X509::from_der(bytes) {
        vec![certificate]
    } else {
        let bags = open_pkcs12(bytes, password)?.certs;
        // Java marks the certificates to trust; OpenSSL marks none.
        let has_marks = bags.iter().any(|bag| bag.trusted);
        let bags = bags.iter();
        let bags = bags.filter(|bag| !has_marks || bag.trusted || bag.local_key_id.is_some());
        from_der(bags.map(|bag| bag.cert.as_der()))?
    };
    if certificates.is_empty() {
        return Err("it holds no certificate".into());
    }
    to_pem(&certificates)
}

fn identity(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<TlsIdentity, String> {
    let key_password = key_password.or(password).unwrap_or_default();
    let locked = "the private key cannot be read; check ssl.key.password";
    let (key, certificates) = if bytes.starts_with(&JKS_MAGIC) {
        let store = open_jks(bytes, password)?;
        let aliases = store.aliases();
        let alias = only_key(
            aliases
                .iter()
                .filter(|alias| store.is_private_key_entry(alias)),
        )?;
        let entry = store.get_private_key_entry(alias, key_password.as_bytes());
        let entry = entry.map_err(|_| locked)?;
        let chain = entry.certificate_chain.into_iter().map(|link| link.content);
        (
            PKey::private_key_from_der(&entry.private_key),
            from_der(chain)?,
        )
    } else if let Some(blocks) = pem_blocks(bytes) {
        let keys = blocks
            .iter()
            .filter(|block| block.contains("PRIVATE KEY-----"));
        let key = PKey::private_key_from_pem_callback(only_key(keys)?.as_bytes(), |buffer| {
            let length = key_password.len().min(buffer.len());
            buffer[..length].copy_from_slice(&key_password.as_bytes()[..length]);
            Ok(length)
        });
        (key, pem_certificates(&blocks)?)
    } else {
        let archive = open_pkcs12(bytes, password)?;
        let key = PKey::private_key_from_der(only_key(archive.keys.iter())?.key.as_der());
        (
            key,
            from_der(archive.certs.iter().map(|bag| bag.cert.as_der()))?,
        )
    };
    let key = key.map_err(|_| locked)?;
    let pem = key.private_key_to_pem_pkcs8().map_err(|_| locked)?;
    Ok(TlsIdentity {
        certificate: to_pem(&chain_of(&key, certificates)?)?,
        key: String::from_utf8_lossy(&pem).into_owned().into(),
    })
}

fn only_key<T>(mut keys: impl Iterator<Item = T>) -> Result<T, String> {
    match (keys.next(), keys.next()) {
        (Some(key), None) => Ok(key),
        (None, _) => Err("it holds no private key".into()),
        _ => Err("it holds several private keys; keep only the one to use".into()),
    }
}

/// The key's own certificate, then each issuer in turn.
fn chain_of(key: &PKey<Private>, mut certificates: Vec<X509>) -> Result<Vec<X509>, String> {
    let is_own = |certificate: &X509| certificate.public_key().is_ok_and(|own| own.public_eq(key));
    let mut next = certificates.iter().position(is_own);
    let mut chain = Vec::new();
    while let Some(index) = next {
        let link = certificates.swap_remove(index);
        certificates.retain(|other| *other != link);
        let issuer = link.issuer_name();
        let is_issuer = |other: &X509| {
            other
                .subject_name()
                .try_cmp(issuer)
                .is_ok_and(|o| o.is_eq())
        };
        next = certificates.iter().position(is_issuer);
        chain.push(link);
    }
    if chain.is_empty() {
        return Err("no certificate belongs to the private key".into());
    }
    Ok(chain)
}

fn open_jks(bytes: &[u8], password: Option<&str>) -> Result<KeyStore, String> {
    // The password signs the whole store. Java reads certificates without it too.
    let (content, signature) = bytes.split_at(bytes.len().saturating_sub(20));
    let sign = |password: &str| {
        let password = utf16(password.as_bytes());
        openssl::sha::sha1(&[&password, b"Mighty Aphrodite".as_slice(), content].concat())
    };
    if password.is_some_and(|password| signature != sign(password)) {
        return Err("the store's password is wrong, or the file is damaged".into());
    } else if !has_valid_lengths(content) {
        return Err("the JKS file is damaged".into());
    }
    let mut store = KeyStore::with_options(KeyStoreOptions {
        ordered_aliases: true,
        case_exact_aliases: true,
        password_bytes: utf16,
        ..KeyStoreOptions::default()
    });
    // The crate's own check fails without a password and with one that is not ASCII.
    let loaded = store.load([content, &sign("")].concat().as_slice(), b"");
    loaded.map_err(|error| format!("the JKS file is damaged: {error}"))?;
    Ok(store)
}

fn utf16(password: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(password);
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

/// Whether every length in a JKS file stays inside it. The crate allocates what they say.
fn has_valid_lengths(content: &[u8]) -> bool {
    fn number(rest: &mut &[u8], width: usize) -> Option<usize> {
        let bytes = rest.split_off(..width)?;
        Some(
            bytes
                .iter()
                .fold(0, |sum, &byte| sum << 8 | usize::from(byte)),
        )
    }
    fn field(rest: &mut &[u8], width: usize) -> Option<()> {
        let length = number(rest, width)?;
        rest.split_off(..length).map(|_| ())
    }
    let walk = |rest: &mut &[u8]| {
        rest.split_off(..8)?;
        for _ in 0..number(rest, 4)? {
            let is_key = number(rest, 4)? == 1;
            field(rest, 2)?;
            rest.split_off(..8)?;
            let certificates = if is_key {
                field(rest, 4).and(number(rest, 4))?
            } else {
                1
            };
            for _ in 0..certificates {
                field(rest, 2).and(field(rest, 4))?;
            }
        }
        Some(())
    };
    content.get(7) == Some(&2) && walk(&mut &*content).is_some()
}

fn open_pkcs12(bytes: &[u8], password: Option<&str>) -> Result<Pkcs12Archive, String> {
    Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or_default()).map_err(|_| {
        let cause = match (bytes.first(), password) {
            (Some(0x30), Some(_)) => "the store's password is wrong, or the file is damaged",
            (Some(0x30), None) => "a PKCS#12 store needs its password",
            _ => "this is not JKS, PKCS#12 or PEM; convert it with keytool -importkeystore",
        };
        cause.to_owned()
    })
}

/// Each block with its lines restored, since properties often hold PEM on one line. `None` when
/// the bytes are not PEM.
fn pem_blocks(bytes: &[u8]) -> Option<Vec<String>> {
    let block = |text: &str| {
        let (label, rest) = text.split_once("-----")?;
        let (body, _) = rest.split_once("-----END ")?;
        // An old encrypted key has headers, which need the lines that they came with.
        let body = if body.contains(':') {
            body.trim().to_owned()
        } else {
            let letters: Vec<_> = body.chars().filter(|c| !c.is_whitespace()).collect();
            let lines: Vec<String> = letters.chunks(64).map(String::from_iter).collect();
            lines.join("\n")
        };
        Some(format!(
            "-----BEGIN {label}-----\n{body}\n-----END {label}-----\n"
        ))
    };
    let text = String::from_utf8_lossy(bytes);
    let blocks: Option<Vec<_>> = text.split("-----BEGIN ").skip(1).map(block).collect();
    blocks.filter(|blocks| !blocks.is_empty())
}

fn pem_certificates(blocks: &[String]) -> Result<Vec<X509>, String> {
    let blocks = blocks
        .iter()
        .filter(|block| block.contains("CERTIFICATE-----"));
    let certificates = blocks.map(|block| X509::from_pem(block.as_bytes()));
    certificates.collect::<Result<_, _>>().map_err(damaged)
}

fn from_der(certificates: impl Iterator<Item = impl AsRef<[u8]>>) -> Result<Vec<X509>, String> {
    let certificates = certificates.map(|der| X509::from_der(der.as_ref()));
    certificates.collect::<Result<_, _>>().map_err(damaged)
}

fn to_pem(certificates: &[X509]) -> Result<String, String> {
    let pem = |certificate: &X509| Ok(String::from_utf8_lossy(&certificate.to_pem()?).into_owned());
    certificates
        .iter()
        .map(pem)
        .collect::<Result<_, _>>()
        .map_err(damaged)
}

fn damaged(_: openssl::error::ErrorStack) -> String {
    "a certificate in it is damaged".into()
}
