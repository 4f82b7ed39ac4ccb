//! TLS for ureq straight from OpenSSL, because ureq's own cannot check a certificate without also
//! checking the host name, which an empty `ssl.endpoint.identification.algorithm` asks for.

use std::fmt;
use std::io::{self, Read, Write};

use db2stream_config::TlsMaterial;
use db2stream_model::{Error, Result};
use openssl::ssl::{HandshakeError, SslConnector, SslMethod, SslStream};
use openssl::x509::X509VerifyResult;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport,
    TransportAdapter,
};

use crate::refusal::OptionNames;

#[derive(Debug)]
pub struct TlsConnector {
    /// `None` spares a registry without TLS the reading of the system's certificates.
    context: Option<SslConnector>,
    verify_hostname: bool,
}

impl TlsConnector {
    pub fn new(tls: Option<(&TlsMaterial, bool)>) -> Result<Self> {
        let context = tls.map(|(material, _)| context(material)).transpose().map_err(|error| {
            Error::permanent(
                format!("the certificates or the key for the schema registry cannot be used: {error}"),
                "Check the converter's trust store and key store.",
            )
        })?;
        Ok(Self {
            context,
            verify_hostname: tls.is_none_or(|(_, verifies)| verifies),
        })
    }
}

fn context(material: &TlsMaterial) -> io::Result<SslConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    material.install(&mut builder)?;
    Ok(builder.build())
}

/// The remedy for an error of OpenSSL's that a retry will not fix.
pub(crate) fn remedy(error: &str, names: &OptionNames) -> Option<String> {
    let says = |texts: &[&str]| texts.iter().any(|text| error.contains(text));
    let OptionNames {
        url,
        truststore,
        keystore,
        ..
    } = names;
    if says(&["certificate verify failed"]) {
        Some(format!(
            "Put the server's CA into the converter's {truststore}, and use a host name that its \
             certificate holds."
        ))
    } else if refuses_client(error) {
        Some(format!(
            "Set the converter's {keystore} to a client certificate that the registry trusts."
        ))
    } else if says(&["wrong version number", "packet length too long"]) {
        Some(format!("That port does not speak TLS: check {url}."))
    } else {
        None
    }
}

fn refuses_client(error: &str) -> bool {
    let alerts = [
        "alert bad certificate",
        "alert certificate",
        "alert unknown ca",
    ];
    alerts.iter().any(|alert| error.contains(alert))
}

impl<In: Transport> Connector<In> for TlsConnector {
    type Out = Either<In, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        chained: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(plain) = chained else {
            return Ok(None);
        };
        if !details.needs_tls() {
            return Ok(Some(Either::A(plain)));
        }
        let context = self.context.as_ref().ok_or(ureq::Error::TlsRequired)?;
        let host = details
            .uri
            .host()
            .unwrap_or_default()
            .trim_matches(['[', ']']);
        let mut socket = TransportAdapter::new(
            Box::new(plain) as Box<dyn Transport>,
            details.current_time.clone(),
        );
        socket.set_timeout(details.timeout);
        let session = context
            .configure()
            .map_err(io::Error::from)?
            .verify_hostname(self.verify_hostname);
        let stream = session.connect(host, socket).map_err(handshake_error)?;
        let buffers = LazyBuffers::new(
            details.config.input_buffer_size(),
            details.config.output_buffer_size(),
        );
        Ok(Some(Either::B(TlsTransport { buffers, stream })))
    }
}

fn handshake_error(error: HandshakeError<TransportAdapter>) -> io::Error {
    let (HandshakeError::Failure(stream) | HandshakeError::WouldBlock(stream)) = error else {
        return io::Error::other("OpenSSL could not start a session");
    };
    let reason = stream
        .error()
        .ssl_error()
        .and_then(|stack| stack.errors().first()?.reason());
    let reason = reason.map_or_else(|| stream.error().to_string(), str::to_owned);
    io::Error::other(match stream.ssl().verify_result() {
        X509VerifyResult::OK => format!("TLS failed: {reason}"),
        verdict => format!("TLS failed: {reason} ({verdict})"),
    })
}

pub struct TlsTransport {
    buffers: LazyBuffers,
    stream: SslStream<TransportAdapter>,
}

impl fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TlsTransport")
    }
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.get_mut().set_timeout(timeout);
        self.stream
            .write_all(&self.buffers.output()[..amount])
            .map_err(|broken| {
                // In TLS 1.3 a server refuses a client certificate after the handshake, and hangs up.
                let alert = self
                    .stream
                    .read(&mut [0])
                    .err()
                    .filter(|error| refuses_client(&error.to_string()));
                alert.unwrap_or(broken).into()
            })
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.get_mut().set_timeout(timeout);
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.get_mut().get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}
