use std::fmt;

use percent_encoding::percent_decode_str;

/// An HTTP URL with its credentials set apart. `Display` leaves out those and the query.
#[derive(Clone)]
pub(crate) struct Url {
    /// `scheme://host:port`
    origin: String,
    path_and_query: String,
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text
            .split_once("://")
            .filter(|(scheme, _)| ["http", "https"].contains(scheme))?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (credentials, host) = authority
            .rsplit_once('@')
            .map_or((None, authority), |(login, host)| (Some(login), host));
        // A slash in a password would make the rest of it pass for a path, and be printed.
        let port = host
            .rsplit_once(':')
            .map(|(_, port)| port)
            .filter(|_| !host.ends_with(']'));
        if port.is_some_and(|port| port.parse::<u16>().is_err()) {
            return None;
        }
        let authorization = credentials.map(|login| {
            let login = if login.contains(':') {
                login.to_owned()
            } else {
                format!("{login}:")
            };
            let decoded: Vec<u8> = percent_decode_str(&login).collect();
            format!("Basic {}", base64_simd::STANDARD.encode_to_string(decoded))
        });
        Some(Self {
            origin: format!("{scheme}://{host}"),
            path_and_query: path.to_owned(),
            authorization,
        })
    }

    /// Where a link on this page leads. The credentials go along only to the same origin.
    pub fn follow(&self, link: &str) -> Option<Self> {
        let link = link.split('#').next()?;
        let mut target = if link.starts_with("//") {
            Self::parse(&format!("{}:{link}", self.origin.split(':').next()?))?
        } else if link.split('?').next()?.contains("://") {
            Self::parse(link)?
        } else {
            Self {
                path_and_query: self.path_to(link),
                ..self.clone()
            }
        };
        if target.origin == self.origin && target.authorization.is_none() {
            target.authorization.clone_from(&self.authorization);
        }
        Some(target)
    }

    fn path_to(&self, link: &str) -> String {
        if link.starts_with('/') {
            return link.to_owned();
        }
        let mut segments: Vec<_> = self.path().split('/').skip(1).collect();
        segments.pop();
        for segment in link.split('/') {
            match segment {
                "." => {}
                ".." => drop(segments.pop()),
                _ => segments.push(segment),
            }
        }
        format!("/{}", segments.join("/"))
    }

    pub fn path(&self) -> &str {
        self.path_and_query.split('?').next().unwrap_or_default()
    }

    pub fn for_request(&self) -> String {
        format!("{}{}", self.origin, self.path_and_query)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_resolve_and_credentials_stay_with_their_origin() {
        let page = Url::parse("https://me:p%40ss@index.test/a/simple/ibm-db/").unwrap();
        assert_eq!(page.authorization.as_deref(), Some("Basic bWU6cEBzcw=="));
        for (link, target, with_credentials) in [
            (
                "w.whl#sha256=1",
                "https://index.test/a/simple/ibm-db/w.whl",
                true,
            ),
            (
                "../../files/w.whl?token=1",
                "https://index.test/a/files/w.whl?token=1",
                true,
            ),
            ("/w.whl", "https://index.test/w.whl", true),
            ("https://index.test/w.whl", "https://index.test/w.whl", true),
            ("http://index.test/w.whl", "http://index.test/w.whl", false),
            (
                "//files.test:8443/w.whl",
                "https://files.test:8443/w.whl",
                false,
            ),
        ] {
            let url = page.follow(link).unwrap();
            assert_eq!(
                (url.for_request().as_str(), url.authorization.is_some()),
                (target, with_credentials)
            );
            assert!(!url.to_string().contains("token"));
        }
    }

    #[test]
    fn what_is_no_http_url_is_refused() {
        for text in [
            "index.test/simple",
            "file:///wheels",
            "https://me:se/cret@index.test/",
        ] {
            assert!(Url::parse(text).is_none(), "{text}");
        }
    }
}
