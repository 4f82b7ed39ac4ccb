//! The client of a schema registry: Confluent's REST API, or Apicurio's own.
//!
//! Schema text passes through verbatim. A call tries each URL once and never waits to retry: an
//! outage is a transient error, for the caller to retry, and a refusal is permanent. An error that
//! every subject would meet has the connector as its scope. All calls run on the caller's thread.

mod apicurio;
mod confluent;
mod difference;
mod http;
mod login;
mod references;
mod refusal;
mod rules;
mod tls;
mod transport;

use std::time::Duration;

use db2stream_config::RegistrySettings;
use db2stream_model::{Result, SchemaRegistry, SchemaText};

pub use references::whole_avro;
pub use tls::TlsConnector;

/// A schema registry reached over HTTP. It connects on first use.
pub struct HttpRegistry(Box<dyn Api>);

/// What [`HttpRegistry`] asks of either API.
trait Api: SchemaRegistry {
    fn schema(&mut self, id: u32) -> Result<Option<String>>;
    fn check_access(&mut self, subject: &str) -> Result<()>;
    fn check_compatibility(&mut self, subject: &str, schema: &SchemaText) -> Result<()>;
}

impl HttpRegistry {
    pub fn new(settings: &RegistrySettings) -> Result<Self> {
        Self::with_timeout(settings, http::CALL_TIMEOUT)
    }

    /// A client that gives each server `timeout` to answer a call.
    pub fn with_timeout(settings: &RegistrySettings, timeout: Duration) -> Result<Self> {
        let servers = http::Servers::new(settings, timeout)?;
        Ok(Self(match &settings.apicurio {
            Some(options) => Box::new(apicurio::Apicurio::new(servers, options)),
            None => Box::new(confluent::Confluent::new(servers, settings.normalize)?),
        }))
    }

    /// The text of the schema that a record names; `None` if the registry has none with this id.
    pub fn schema(&mut self, id: u32) -> Result<Option<String>> {
        self.0.schema(id)
    }

    /// Fails unless a server answers as a registry does, and takes the login.
    pub fn check_access(&mut self, subject: &str) -> Result<()> {
        self.0.check_access(subject)
    }

    /// Fails as `register` would for an incompatible schema, and registers nothing.
    pub fn check_compatibility(&mut self, subject: &str, schema: &SchemaText) -> Result<()> {
        self.0.check_compatibility(subject, schema)
    }
}

impl SchemaRegistry for HttpRegistry {
    fn register(&mut self, subject: &str, schema: &SchemaText) -> Result<u32> {
        self.0.register(subject, schema)
    }

    fn lookup(&mut self, subject: &str, schema: &SchemaText) -> Result<u32> {
        self.0.lookup(subject, schema)
    }

    fn latest(&mut self, subject: &str) -> Result<(u32, String)> {
        self.0.latest(subject)
    }

    fn existing(&mut self, subject: &str) -> Result<Option<(u32, String)>> {
        self.0.existing(subject)
    }
}
