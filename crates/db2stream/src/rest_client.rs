//! Calls a worker's REST API.

use std::time::Duration;

use db2stream_model::Error;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Request, Uri};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use crate::outcome::{Failure, Outcome};

/// Longer than the default `rest.request.timeout.ms`, so that the worker's own error is shown.
const TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_REPLY: u64 = 256 << 20;
const LOGIN: &str =
    "Set DB2STREAM_API_TOKEN to a bearer token, or DB2STREAM_API_LOGIN to USER:PASSWORD.";

/// A GET of `/connectors/CONNECTOR/PATH`, or with a body a POST.
pub fn call(url: &str, connector: &str, path: &str, body: Option<&Value>) -> Outcome<Value> {
    let is_usable = url.parse::<Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['@', '?', '#'])
    });
    if !is_usable {
        let text =
            format!("Write --url as http://HOST:PORT or https://HOST:PORT, with no login. {LOGIN}");
        return Err(Failure::Usage(text));
    }
    let url = url.trim_end_matches('/');
    let connector = utf8_percent_encode(connector, NON_ALPHANUMERIC);
    let (status, bytes) = exchange(&format!("{url}/connectors/{connector}/{path}"), body).map_err(|error| {
        Error::transient(
            format!("no answer from the worker at {url}: {error}"),
            "Check --url, and SSL_CERT_FILE for a private authority. If no worker runs, give the connector's files in place of --url.",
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
        _ => Err(refused("Check that --url is one of a db2stream worker's `listeners`.").into()),
    }
}

fn exchange(url: &str, body: Option<&Value>) -> Result<(u16, Vec<u8>), ureq::Error> {
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(RootCerts::PlatformVerifier);
    // The login goes to the worker and nowhere else.
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT));
    let agent = Agent::from(config.build());
    let mut request = Request::builder().uri(url);
    if let Some(authorization) = authorization() {
        request = request.header("Authorization", authorization);
    }
    let mut response = match body {
        None => agent.run(request.body(())?),
        Some(body) => {
            let request = request
                .method("POST")
                .header("Content-Type", "application/json");
            agent.run(request.body(body.to_string())?)
        }
    }?;
    let bytes = response
        .body_mut()
        .with_config()
        .limit(LONGEST_REPLY)
        .read_to_vec()?;
    Ok((response.status().as_u16(), bytes))
}

/// From the environment, since other users can read a process's arguments.
fn authorization() -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let basic = |login: String| format!("Basic {}", base64_simd::STANDARD.encode_to_string(login));
    let bearer = variable("DB2STREAM_API_TOKEN").map(|token| format!("Bearer {}", token.trim()));
    bearer.or_else(|| variable("DB2STREAM_API_LOGIN").map(basic))
}
