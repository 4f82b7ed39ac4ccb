//! Decides who gets an answer: logins, and the defences against web pages.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use db2stream_config::{RestSettings, Routes, Secret};
use openssl::sha::sha256;

use crate::error::{Answer, ApiError};
use crate::listen::Socket;

/// Kubelets and load balancers have no login, and these tell nothing about the connectors.
pub(crate) const PROBES: [&str; 3] = ["/livez", "/readyz", "/health"];

pub(crate) struct Guard {
    settings: RestSettings,
    needs_login: bool,
    /// `None` if any name will do.
    hosts: Option<Vec<String>>,
}

pub(crate) async fn check(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let origin = request.headers().get(header::ORIGIN);
    let origin = origin.filter(|origin| guard.allows_origin(origin)).cloned();
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let mut response = if origin.is_some() && method == Method::OPTIONS {
        guard.preflight()
    } else {
        match guard.admit(&request) {
            Ok(()) => next.run(request).await,
            Err(refusal) => refusal.into_response(),
        }
    };
    let status = response.status();
    if status.is_success() && !method.is_safe() && !path.contains("/config/validate") {
        tracing::info!("{method} {path}: {status}");
    } else {
        tracing::debug!("{method} {path}: {status}");
    }
    guard.add_headers(response.headers_mut(), status, origin);
    response
}

impl Guard {
    pub fn new(socket: &Socket, settings: &RestSettings) -> Self {
        let needs_login = settings.asks_for_login() && socket.listener.routes != Routes::Monitoring;
        // A page can have its own name resolve to 127.0.0.1, and then needs no other origin's CORS consent.
        // It has neither a login nor a certificate for that name.
        let is_exposed = socket.address.ip().is_loopback() && !needs_login && socket.tls.is_none();
        let own = ["localhost".to_owned(), socket.listener.host.clone()];
        let hosts = (own.into_iter())
            .chain(settings.advertised.host.clone())
            .chain(settings.allowed_hosts.clone());
        Self {
            settings: settings.clone(),
            needs_login,
            hosts: is_exposed.then(|| hosts.collect()),
        }
    }

    fn admit(&self, request: &Request) -> Answer<()> {
        let headers = request.headers();
        if PROBES.contains(&request.uri().path().trim_end_matches('/')) {
            return Ok(());
        }
        if let Some(origin) = headers.get(header::ORIGIN) {
            let methods = &self.settings.allowed_methods;
            if !self.allows_origin(origin)
                || !methods.iter().any(|m| m == request.method().as_str())
            {
                return Err(ApiError::new(
                    StatusCode::FORBIDDEN,
                    "Web pages may call this API only as access.control.allow.origin and \
                     access.control.allow.methods allow.",
                ));
            }
        }
        if !(headers.get(header::HOST)).is_none_or(|host| self.allows_host(host)) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "This loopback listener does not answer to that host name. Add the name to \
                 rest.allowed.hosts.",
            ));
        }
        let authorization = headers.get(header::AUTHORIZATION);
        if self.needs_login && !authorization.is_some_and(|given| self.knows(given)) {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "User cannot access the resource.",
            ));
        }
        Ok(())
    }

    fn allows_origin(&self, origin: &HeaderValue) -> bool {
        let mut allowed = self.settings.allowed_origins.iter();
        allowed.any(|known| known.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
    }

    fn allows_host(&self, host: &HeaderValue) -> bool {
        let Some(allowed) = &self.hosts else {
            return true;
        };
        let host = host.to_str().unwrap_or_default();
        let name = match host.strip_prefix('[') {
            Some(rest) => rest.split(']').next(),
            None => host.split(':').next(),
        };
        let name = name.unwrap_or_default();
        name.parse::<IpAddr>().is_ok() || allowed.iter().any(|a| a.eq_ignore_ascii_case(name))
    }

    fn knows(&self, authorization: &HeaderValue) -> bool {
        let text = authorization.to_str().unwrap_or_default();
        let (scheme, credential) = text.split_once(' ').unwrap_or_default();
        let credential = credential.trim();
        if scheme.eq_ignore_ascii_case("basic") {
            let login = base64_simd::STANDARD.decode_to_vec(credential);
            login.is_ok_and(|login| is_among(&login, &self.settings.logins))
        } else {
            scheme.eq_ignore_ascii_case("bearer")
                && is_among(credential.as_bytes(), &self.settings.tokens)
        }
    }

    fn preflight(&self) -> Response {
        let methods = self.settings.allowed_methods.join(",");
        let names = "Accept,Authorization,Content-Type,X-Requested-With".to_owned();
        let headers = [
            (header::ACCESS_CONTROL_ALLOW_METHODS, methods),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, names),
        ];
        headers.into_response()
    }

    fn add_headers(
        &self,
        headers: &mut HeaderMap,
        status: StatusCode,
        origin: Option<HeaderValue>,
    ) {
        let text = HeaderValue::from_static;
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, text("nosniff"));
        if let Some(origin) = origin {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, text("true"));
            headers.insert(header::VARY, text("Origin"));
        }
        if status == StatusCode::UNAUTHORIZED {
            let challenge = match self.settings.logins[..] {
                [] => r#"Bearer realm="db2stream""#,
                _ => r#"Basic realm="db2stream", charset="UTF-8""#,
            };
            headers.insert(header::WWW_AUTHENTICATE, text(challenge));
        }
        for rule in &self.settings.response_headers {
            // Both were checked when the settings were read.
            if let (Ok(name), Ok(value)) = (rule.name.parse::<HeaderName>(), rule.value.parse()) {
                if rule.replaces {
                    headers.remove(&name);
                }
                headers.append(name, value);
            }
        }
    }
}

/// Compares digests, and all of them, so that the time tells nothing of a secret or its length.
fn is_among(given: &[u8], secrets: &[Secret]) -> bool {
    let given = sha256(given);
    secrets.iter().fold(false, |found, secret| {
        found | openssl::memcmp::eq(&given, &sha256(secret.expose().as_bytes()))
    })
}
