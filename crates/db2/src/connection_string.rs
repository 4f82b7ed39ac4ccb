//! The driver's connection string. It has no quoting, so a `;` in a value is refused.

use std::path::Path;

use db2stream_config::{DatabaseSettings, Secret};
use db2stream_model::{Error, Result};

/// What correct reading depends on: a decimal point under every locale, and XML as it is stored.
const FIXED: [(&str, &str); 3] = [
    ("Protocol", "TCPIP"),
    ("Patch2", "15"),
    ("XMLDeclaration", "0"),
];

/// What the user's own keywords may replace. A large fetch buffer saves round trips.
const DEFAULTS: [(&str, &str); 3] = [
    ("ConnectTimeout", "15"),
    ("FET_BUF_SIZE", "256K"),
    ("ProgramName", "db2stream"),
];

pub(crate) fn build(settings: &DatabaseSettings, certificates: Option<&Path>) -> Result<Secret> {
    let port = settings.port.to_string();
    let certificates = certificates.map(Path::to_string_lossy);
    let address = [
        ("Database", settings.name.as_str()),
        ("Hostname", &settings.host),
        ("Port", &port),
        ("UID", &settings.user),
        ("PWD", settings.password.expose()),
        (
            "SSLServerCertificate",
            certificates.as_deref().unwrap_or_default(),
        ),
    ];
    let users = settings
        .keywords
        .iter()
        .map(|(keyword, value)| (keyword.as_str(), value.expose()));
    let mut written: Vec<&str> = Vec::new();
    let mut text = String::new();
    for (keyword, value) in address
        .into_iter()
        .chain(FIXED)
        .chain(users)
        .chain(DEFAULTS)
    {
        if value.is_empty()
            || written
                .iter()
                .any(|earlier| earlier.eq_ignore_ascii_case(keyword))
        {
            continue;
        }
        if value.contains([';', '\0']) {
            return Err(Error::permanent(
                format!("the value for the driver's keyword {keyword} holds a semicolon or a NUL"),
                "IBM's driver cannot quote these characters. Choose a value without them.",
            ));
        }
        written.push(keyword);
        text.extend([keyword, "=", value, ";"]);
    }
    Ok(Secret::new(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(password: &str) -> DatabaseSettings {
        DatabaseSettings {
            host: "db.example".into(),
            port: 50_001,
            name: "LEDGER".into(),
            user: "reader".into(),
            password: Secret::new(password),
            platform: db2stream_config::Platform::Luw,
            query_timeout: None,
            keywords: vec![
                ("connecttimeout".into(), Secret::new("3")),
                ("PATCH2".into(), Secret::new("0")),
            ],
            trusted_certificates: None,
        }
    }

    #[test]
    fn a_users_keyword_replaces_a_default_but_not_what_reading_depends_on() {
        assert_eq!(
            build(&settings("{pä}=ss"), None).unwrap().expose(),
            "Database=LEDGER;Hostname=db.example;Port=50001;UID=reader;PWD={pä}=ss;Protocol=TCPIP;\
             Patch2=15;XMLDeclaration=0;connecttimeout=3;FET_BUF_SIZE=256K;ProgramName=db2stream;"
        );
    }

    #[test]
    fn a_semicolon_is_refused_without_showing_the_value() {
        let error = build(&settings("hidden;Security=NONE"), None)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("PWD") && !error.contains("hidden"),
            "{error}"
        );
    }
}
