//! Calls a worker's REST API.

use std::time::Duration;

use db2stream_config::{Listener, RestSettings, Routes, Secret, TlsMaterial};
use db2stream_model::Error;
use db2stream_registry::TlsConnector;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Request, Uri};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use crate::outcome::{Failure, Outcome};

/// Longer than the default `rest.request.timeout.ms`, so that the worker's own error is shown.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_REPLY: u64 = 256 << 20;
const LOGIN: &str =
    "Set DB2STREAM_API_TOKEN to a bearer token, or DB2STREAM_API_LOGIN to USER:PASSWORD.";

pub struct Client {
    pub url: String,
    agent: Agent,
    authorization: Option<String>,
}

impl Client {
    pub fn at(url: &str, timeout: Duration) -> Outcome<Self> {
        let is_usable = url.parse::<Uri>().is_ok_and(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['@', '?', '#'])
        });
        if !is_usable {
            return Err(Failure::Usage(format!(
                "Write the worker's URL as http://HOST:PORT or https://HOST:PORT, with no login. {LOGIN}"
            )));
        }
        let system = TlsMaterial::default();
        let is_plain = url.starts_with("http:");
        Self::new(url, (!is_plain).then_some((&system, true)), timeout)
    }

    /// For the worker that runs on this machine with these settings.
    pub fn of_worker(rest: &RestSettings, timeout: Duration) -> Outcome<Self> {
        let listeners = api_listeners(rest);
        let usable = listeners.filter(|it| it.port != 0 && !it.requires_certificate());
        let Some(listener) = usable.min_by_key(|it| it.tls.is_none()) else {
            return Err(Failure::Usage(format!(
                "The worker's file has no entry in `listeners` with a fixed port that asks for no client certificate. {}",
                rest.errors.join("; ")
            )));
        };
        // The certificate names the service and not this address, so the host is not checked. Trusting
        // its issuer would then send the login to whoever holds any certificate of that issuer.
        let identity = (listener.tls.as_ref()).and_then(|tls| tls.material.identity.as_ref());
        let own = identity.map(|identity| TlsMaterial {
            ca: Some(identity.own_certificate().to_owned()),
            identity: None,
        });
        let tls = own.as_ref().map(|own| (own, false));
        let mut client = Self::new(&listener.to_string(), tls, timeout)?;
        let [token, login] = [&rest.tokens, &rest.logins].map(|it| it.first().map(Secret::expose));
        client.authorization = client.authorization.or(authorization(token, login));
        Ok(client)
    }

    /// `tls` has the certificates to trust, and whether they must name the host.
    fn new(url: &str, tls: Option<(&TlsMaterial, bool)>, timeout: Duration) -> Outcome<Self> {
        let tls = TlsConnector::new(tls).map_err(|_| {
            Error::permanent(
                format!("the certificates to check {url} with cannot be used"),
                "Check SSL_CERT_FILE, or the worker's listeners.https.ssl.* stores.",
            )
        })?;
        // The login goes to the worker and nowhere else.
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(0)
            .http_status_as_error(false)
            .timeout_global(Some(timeout));
        let connector = TcpConnector::default().chain(tls);
        // From the environment, since other users can read a process's arguments.
        let [token, login] = ["DB2STREAM_API_TOKEN", "DB2STREAM_API_LOGIN"]
            .map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            agent: Agent::with_parts(config.build(), connector, DefaultResolver::default()),
            authorization: authorization(token.as_deref(), login.as_deref()),
        })
    }

    /// A GET of `/connectors/CONNECTOR/PATH`, or with a body a POST.
    pub fn call_connector(&self, name: &str, path: &str, body: Option<&Value>) -> Outcome<Value> {
        let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
        self.call(&format!("connectors/{name}/{path}"), body)
    }

    pub fn call(&self, path: &str, body: Option<&Value>) -> Outcome<Value> {
        let url = &self.url;
        let (status, bytes) = self.exchange(path, body).map_err(|error| {
            Error::transient(
                format!("no answer from the worker at {url}: {error}"),
                "Check that it runs, its URL, and SSL_CERT_FILE for a private authority; with a worker's file, \
                 that it was started with the certificate that the file has now. If no worker runs, \
                 `doctor`, `tables` and `gaps` take the connector's files.",
            )
        })?;
        let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let refused =
            |remedy| Error::permanent(format!("the worker at {url} answered {status}"), remedy);
        match (status, reply["message"].as_str()) {
            (200, _) if reply.is_object() => Ok(reply),
            (401, _) => Err(refused(LOGIN).into()),
            (400, Some(message)) => Err(Failure::Usage(message.into())),
            (_, Some(message)) => Err(refused(message).into()),
            _ => Err(
                refused("Check that the URL is one of a db2stream worker's `listeners`.").into(),
            ),
        }
    }

    fn exchange(&self, path: &str, body: Option<&Value>) -> Result<(u16, Vec<u8>), ureq::Error> {
        let mut request = Request::builder().uri(format!("{}/{path}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = match body {
            None => self.agent.run(request.body(())?),
            Some(body) => {
                let request = request
                    .method("POST")
                    .header("Content-Type", "application/json");
                self.agent.run(request.body(body.to_string())?)
            }
        }?;
        let bytes = response
            .body_mut()
            .with_config()
            .limit(LONGEST_REPLY)
            .read_to_vec()?;
        Ok((response.status().as_u16(), bytes))
    }
}

/// The listeners that serve `/connectors`, as a client on the worker's machine reaches them.
pub fn api_listeners(rest: &RestSettings) -> impl Iterator<Item = Listener> {
    let all = rest.listeners.iter().cloned();
    let api = all.filter(|it| matches!(it.routes, Routes::All | Routes::AllButAdmin));
    api.map(|mut listener| {
        if listener.host.is_empty() {
            listener.host = "localhost".into();
        }
        listener
    })
}

fn authorization(token: Option<&str>, login: Option<&str>) -> Option<String> {
    let basic = |login| format!("Basic {}", base64_simd::STANDARD.encode_to_string(login));
    let bearer = token.map(|token| format!("Bearer {}", token.trim()));
    bearer.or_else(|| login.map(basic))
}
