//! The driver's connection string. It has no quoting, so a `;` in a value is refused.

mod driver_files;

use std::path::Path;

use db2stream_config::{DatabaseSettings, Secret};
use db2stream_model::{Error, Result};

/// What correct reading depends on: a decimal point under every locale, and XML as it is stored.
const FIXED: [(&str, &str); 3] = [
    ("Protocol", "TCPIP"),
    ("Patch2", "15"),
    ("XMLDeclaration", "0"),
];

/// The driver's defaults for what decides the rows, types and values that are read. Written here,
/// they outweigh a `db2cli.ini` or `db2dsdriver.cfg` that was made for other programs.
const PINNED: [(&str, &str); 21] = [
    ("TxnIsolation", "2"),
    ("ConcurrentAccessResolution", "0"),
    ("AutoCommit", "1"),
    ("CursorHold", "1"),
    ("ConnectType", "1"),
    ("MaxConn", "0"),
    ("Patch1", "0"),
    ("BitData", "1"),
    ("Graphic", "0"),
    ("NoMultiByteToGraphicConv", "0"),
    ("LongDataCompat", "0"),
    ("MapCharToWChar", "0"),
    ("MapDateDescribe", "0"),
    ("MapDecimalFloatDescribe", "0"),
    ("MapGraphicDescribe", "0"),
    ("MapTimeDescribe", "0"),
    ("MapTimestampDescribe", "0"),
    ("MapXMLDescribe", "-370"),
    ("DescribeOutputLevel", "2"),
    ("ConvertMetaDataToUpperCase", "0"),
    ("TimestampTruncErrToWarning", "0"),
];

/// What the user's own keywords may replace. A large fetch buffer saves round trips.
const DEFAULTS: [(&str, &str); 3] = [
    ("ConnectTimeout", "15"),
    ("FET_BUF_SIZE", "256K"),
    ("ProgramName", "db2stream"),
];

pub(crate) fn build(settings: &DatabaseSettings, certificates: Option<&Path>) -> Result<Secret> {
    let has_schema = (settings.keywords.iter()).any(|(keyword, _)| keyword == "CurrentSchema");
    driver_files::check(&settings.name, has_schema)?;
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
        .chain(PINNED)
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
        let pinned = PINNED.map(|(keyword, value)| format!("{keyword}={value};"));
        assert_eq!(
            build(&settings("{pä}=ss"), None).unwrap().expose(),
            format!(
                "Database=LEDGER;Hostname=db.example;Port=50001;UID=reader;PWD={{pä}}=ss;\
                 Protocol=TCPIP;Patch2=15;XMLDeclaration=0;{}connecttimeout=3;FET_BUF_SIZE=256K;\
                 ProgramName=db2stream;",
                pinned.concat()
            )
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
