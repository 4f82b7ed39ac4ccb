//! Sends a request to the first of the registry's servers that answers.

use std::time::Duration;

use db2stream_config::{RegistryAuth, RegistrySettings};
use db2stream_model::{Code, Error, Result};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderValue, Method, Request};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use crate::tls::{self, TlsConnector};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const MAX_MESSAGE_LENGTH: usize = 600;

pub(crate) struct Answer {
    pub url: String,
    pub status: u16,
    /// `Null` if the body is not JSON.
    pub json: Value,
}

impl Answer {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn error_code(&self) -> Option<u64> {
        self.json["error_code"].as_u64()
    }

    /// The status, with the start of the server's message on one line.
    pub fn summary(&self) -> String {
        let Some(message) = self.json["message"].as_str() else {
            return format!("HTTP {}", self.status);
        };
        // Confluent's registry goes on with the whole of the old schema.
        let message = message.split(", {oldSchema").next().unwrap_or(message);
        let mut characters = message
            .chars()
            .map(|it| if it.is_control() { ' ' } else { it });
        let start: String = characters.by_ref().take(MAX_MESSAGE_LENGTH).collect();
        let more = if characters.next().is_some() {
            "..."
        } else {
            ""
        };
        format!("HTTP {}: {start}{more}", self.status)
    }
}

pub(crate) struct Servers {
    agent: Agent,
    /// The one that answered last comes first.
    urls: Vec<String>,
    authorization: Option<HeaderValue>,
}

impl Servers {
    pub fn new(settings: &RegistrySettings, timeout: Duration) -> Result<Self> {
        // Like Confluent's client, this heeds no proxy variables and follows no redirect of a POST.
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            // Calls are rare, and a connection that died while idle would look like an outage.
            .max_idle_age(Duration::from_secs(2))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(timeout))
            .user_agent(concat!("db2stream/", env!("CARGO_PKG_VERSION")))
            .accept(format!("{CONTENT_TYPE}, application/json"));
        let connector = TcpConnector::default().chain(TlsConnector::new(settings)?);
        Ok(Self {
            agent: Agent::with_parts(config.build(), connector, DefaultResolver::default()),
            urls: settings.urls.clone(),
            authorization: authorization(&settings.auth)?,
        })
    }

    /// A POST if there is a body, else a GET. Both are safe to repeat on another server.
    pub fn call(&mut self, path: &str, body: Option<&str>) -> Result<Answer> {
        let mut failures = Vec::new();
        for (index, url) in self.urls.iter().enumerate() {
            match self.ask(url, path, body) {
                Ok(answer) => {
                    for failure in &failures {
                        let cause = Error::cause(failure);
                        tracing::warn!("The schema registry at {url} takes over from {cause}.");
                    }
                    self.urls.rotate_left(index);
                    return Ok(answer);
                }
                Err(error) => failures.push(error.context(url)),
            }
        }
        let causes: Vec<_> = failures.iter().map(Error::cause).collect();
        // While one server may yet come back, another's refusal does not stop the connector.
        let deciding = failures.iter().min_by_key(|error| error.is_permanent());
        let (code, remedy) = deciding.map_or((Code::Failed, "Set schema.registry.url."), |error| {
            (error.code(), error.remedy())
        });
        let cause = format!("cannot use the schema registry at {}", causes.join("; "));
        Err(Error::new(code, cause, remedy).widen_to_connector())
    }

    fn ask(&self, url: &str, path: &str, body: Option<&str>) -> Result<Answer> {
        let answer = self.exchange(url, path, body).map_err(transport_error)?;
        if matches!(answer.status, 408 | 429 | 500..) {
            return Err(Error::transient(
                answer.summary(),
                "Check the registry's health and log.",
            ));
        }
        Ok(answer)
    }

    fn exchange(&self, url: &str, path: &str, body: Option<&str>) -> Result<Answer, ureq::Error> {
        let mut request = Request::builder().uri(format!("{url}{path}"));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = match body {
            Some(body) => self.agent.run(
                request
                    .method(Method::POST)
                    .header("Content-Type", CONTENT_TYPE)
                    .body(body)?,
            ),
            None => self.agent.run(request.body(())?),
        }?;
        let bytes = response.body_mut().read_to_vec()?;
        Ok(Answer {
            url: url.to_owned(),
            status: response.status().as_u16(),
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
        })
    }
}

fn authorization(auth: &RegistryAuth) -> Result<Option<HeaderValue>> {
    let text = match auth {
        RegistryAuth::None => return Ok(None),
        RegistryAuth::Basic { user, password } => {
            let login = format!("{user}:{}", password.expose());
            format!("Basic {}", base64_simd::STANDARD.encode_to_string(login))
        }
        RegistryAuth::Bearer(token) => format!("Bearer {}", token.expose().trim()),
    };
    let mut value = HeaderValue::try_from(text).map_err(|_| {
        Error::permanent(
            "the schema registry's token holds a control character",
            "Correct bearer.auth.token.",
        )
    })?;
    value.set_sensitive(true);
    Ok(Some(value))
}

fn transport_error(error: ureq::Error) -> Error {
    let cause = error.to_string();
    let cause = cause.trim_start_matches("io: ");
    match (&error, tls::remedy(cause)) {
        (_, Some(remedy)) => Error::permanent(cause, remedy),
        (ureq::Error::Http(_) | ureq::Error::BadUri(_), _) => {
            Error::permanent(cause, "Correct schema.registry.url.")
        }
        _ => Error::transient(
            cause,
            "Check that the registry is up, and the converter's schema.registry.url.",
        ),
    }
}
