//! Downloads the wheel from a package index with the simple API, in HTML or JSON.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use db2stream_model::{Error, Result};
use serde_json::Value;
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body, Proxy, ResponseExt};

use crate::pip_settings::PipSettings;
use crate::release::{WHEEL_NAME, cannot_write, offline_remedy};
use crate::url::Url;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Four times the wheel's size.
const MAX_DOWNLOAD_BYTES: u64 = 200 << 20;
const PAGE_TYPES: &str = "text/html, application/vnd.pypi.simple.v1+json;q=0.5";

/// Tries each index in turn. `default_proxy` applies unless the settings name one.
pub(crate) fn download(
    settings: &PipSettings,
    default_proxy: Option<Proxy>,
    target: &Path,
) -> Result<()> {
    let indexes = settings.indexes();
    if indexes.is_empty() {
        return Err(Error::permanent(
            "IBM's driver cannot be downloaded: there is no pip here, and no package index is set",
            format!(
                "Install pip, set PIP_INDEX_URL to a Python package index, or {}.",
                offline_remedy()
            ),
        ));
    }
    let agent = agent(settings, default_proxy)?;
    let mut failures = Vec::new();
    for index in indexes {
        let mut file = File::create(target).map_err(|error| cannot_write(target, &error))?;
        match fetch(&agent, index, &mut file) {
            Ok(()) => return Ok(()),
            Err(failure) => failures.push(failure),
        }
    }
    Err(Error::transient(
        format!(
            "IBM's driver could not be downloaded: {}",
            failures.join("; ")
        ),
        format!("Check PIP_INDEX_URL or pip.conf, or {}.", offline_remedy()),
    ))
}

fn agent(settings: &PipSettings, default_proxy: Option<Proxy>) -> Result<Agent> {
    let proxy = settings
        .get("proxy")
        .map(Proxy::new)
        .transpose()
        .map_err(|_| {
            Error::permanent(
                "pip's proxy setting is not a URL",
                "Write it as http://host:port.",
            )
        })?;
    let roots = settings
        .get("cert")
        .map_or(Ok(RootCerts::PlatformVerifier), certificates)?;
    let config = Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .provider(TlsProvider::NativeTls)
                .root_certs(roots)
                .build(),
        )
        .proxy(proxy.or(default_proxy))
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_resolve(Some(TIMEOUT))
        .timeout_connect(Some(TIMEOUT))
        .timeout_per_read(Some(TIMEOUT));
    Ok(config.build().new_agent())
}

fn certificates(path: &str) -> Result<RootCerts> {
    let unusable = |reason: String| {
        Error::permanent(
            format!("pip's cert file {path} {reason}"),
            "Set PIP_CERT to a file of PEM certificates.",
        )
    };
    let pem = fs::read(path).map_err(|error| unusable(format!("cannot be read: {error}")))?;
    let certificates: Vec<_> = (ureq::tls::parse_pem(&pem))
        .map_while(Result::ok)
        .filter_map(|item| match item {
            PemItem::Certificate(certificate) => Some(certificate),
            _ => None,
        })
        .collect();
    if certificates.is_empty() {
        return Err(unusable("holds no certificate".into()));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}

fn fetch(agent: &Agent, index: &str, file: &mut File) -> Result<(), String> {
    let page = Url::parse(&format!("{}/ibm-db/", index.trim_end_matches('/')))
        .ok_or("an index is not an http or https URL with percent-encoded credentials")?;
    let mut response = get(agent, &page, PAGE_TYPES)?;
    let page = page.follow(&response.get_uri().to_string()).unwrap_or(page);
    let text = response
        .body_mut()
        .read_to_string()
        .map_err(|error| format!("{page}: {error}"))?;
    let wheel = (links(&text).iter())
        .filter_map(|link| page.follow(link))
        .find(|url| url.path().rsplit('/').next() == Some(WHEEL_NAME))
        .ok_or_else(|| format!("{page} does not list the wheel"))?;
    let body = get(agent, &wheel, "*/*")?.into_body();
    let mut content = body.into_with_config().limit(MAX_DOWNLOAD_BYTES).reader();
    io::copy(&mut content, file)
        .map(drop)
        .map_err(|error| format!("{wheel}: {error}"))
}

fn get(agent: &Agent, url: &Url, accept: &str) -> Result<Response<Body>, String> {
    let mut request = agent.get(url.for_request()).header("Accept", accept);
    if let Some(authorization) = &url.authorization {
        request = request.header("Authorization", authorization);
    }
    request.call().map_err(|error| format!("{url}: {error}"))
}

fn links(page: &str) -> Vec<String> {
    if let Ok(json) = serde_json::from_str::<Value>(page) {
        let files = json["files"].as_array().into_iter().flatten();
        return files
            .filter_map(|file| Some(file["url"].as_str()?.to_owned()))
            .collect();
    }
    let attribute = |rest: &str| {
        let value = rest
            .trim_start_matches(['"', '\''])
            .split(['"', '\'', ' ', '>'])
            .next()?;
        Some(value.replace("&amp;", "&"))
    };
    page.split("href=").skip(1).filter_map(attribute).collect()
}
