//! The two files: their text, the settings that `run` would read from it, and writing it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use db2stream_config::{ConnectorSettings, Environment, Problems, Purpose, Secret};
use db2stream_model::Error;
use serde_json::{Map, Value, json};

use crate::columns::printable;
use crate::files::only_one;
use crate::outcome::{Failure, Outcome};

pub const WORKER_FILE: &str = "worker.properties";
pub const CONNECTOR_FILE: &str = "connector.json";
pub const PASSWORD_VARIABLE: &str = "DB2_PASSWORD";

const WORKER_KEYS: &str = "
# To take over from Kafka Connect, name the topic that it used.
offset.storage.topic=db2stream-offsets
# After a crash, the changes of up to this long are sent again.
offset.flush.interval.ms=5000

key.converter=org.apache.kafka.connect.json.JsonConverter
key.converter.schemas.enable=true
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=true

# The REST API, which `db2stream status` asks.
listeners=http://127.0.0.1:8083
";

pub struct Draft {
    name: String,
    brokers: String,
    keys: Map<String, Value>,
    /// It stands in for the variable during this command, and is never written.
    pub typed_password: Option<Secret>,
}

impl Default for Draft {
    /// The name and the brokers are placeholders, until the tables have been listed.
    fn default() -> Self {
        let keys = [
            (
                "connector.class",
                "io.debezium.connector.db2.Db2Connector".into(),
            ),
            ("topic.prefix", "db2".into()),
            ("database.hostname", String::new()),
            ("database.port", String::new()),
            ("database.dbname", String::new()),
            ("database.user", String::new()),
            ("database.password", format!("${{env:{PASSWORD_VARIABLE}}}")),
        ];
        Self {
            name: "db2".into(),
            brokers: "localhost:9092".into(),
            keys: Map::from_iter(keys.map(|(key, value)| (key.into(), value.into()))),
            typed_password: None,
        }
    }
}

impl Draft {
    pub fn set(&mut self, key: &str, value: &str) -> Outcome {
        self.keys.insert(key.into(), plain(key, value)?.into());
        Ok(())
    }

    pub fn set_name(&mut self, name: &str) -> Outcome {
        self.name = name.into();
        self.set("topic.prefix", name)
    }

    /// The database's name, as far as a topic's name can hold it.
    pub fn default_name(&self) -> String {
        let database = self.keys.get("database.dbname").and_then(Value::as_str);
        let name = database.unwrap_or_default().to_lowercase();
        name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    }

    pub fn set_brokers(&mut self, brokers: &str) -> Outcome {
        self.brokers = plain("bootstrap.servers", brokers)?.replace('\\', r"\\");
        Ok(())
    }

    pub fn set_control_schema(&mut self, schema: &str) -> Outcome {
        match schema
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
        {
            true => self.set("cdc.control.schema", schema),
            false => self.set("cdc.control.schema", &db2stream_db2::quoted(schema)),
        }
    }

    pub fn set_certificate(&mut self, file: &Path) -> Outcome {
        self.set("database.sslConnection", "true")?;
        self.set(
            "database.sslCertLocation",
            &absolute(file, "--certificate")?,
        )
    }

    pub fn set_password_file(&mut self, file: &Path) -> Outcome {
        let path = absolute(file, "--password-file")?;
        let parts = plain("--password-file", &path)?.rsplit_once('/');
        let Some((folder, name)) = parts.filter(|_| !path.contains([':', '}'])) else {
            return Err(Failure::Usage(
                "A reference cannot name a path that has `:` or `}`. Move the password's file."
                    .into(),
            ));
        };
        let folder = if folder.is_empty() { "/" } else { folder };
        let reference = format!("${{directory:{folder}:{name}}}");
        self.keys
            .insert("database.password".into(), reference.into());
        Ok(())
    }

    fn texts(&self) -> [String; 2] {
        [
            format!(
                "# For TLS or a login, add security.protocol and the ssl.* and sasl.* keys of a Kafka client.\n\
                 bootstrap.servers={}\n{WORKER_KEYS}",
                self.brokers
            ),
            format!("{:#}\n", json!({"name": self.name, "config": self.keys})),
        ]
    }

    /// Reads the text back as `run` does.
    pub fn settings(&self) -> Outcome<ConnectorSettings> {
        let scratch = tempfile::tempdir().map_err(|it| unwritable(&std::env::temp_dir(), &it))?;
        let paths = [WORKER_FILE, CONNECTOR_FILE].map(|name| scratch.path().join(name));
        self.write(&paths, false)?;
        let environment = match &self.typed_password {
            Some(typed) => Environment::from_iter([(PASSWORD_VARIABLE, typed.expose())]),
            None => Environment::from_process(),
        };
        let loaded = db2stream_config::load(&paths, &[], &environment, Purpose::Run);
        only_one(loaded.map_err(|problems| refusal(&problems))?.connectors)
    }

    /// Both are written beside their places first, so that a full disk leaves the old files whole.
    pub fn write(&self, paths: &[PathBuf; 2], may_replace: bool) -> Outcome {
        let mut staged = Vec::new();
        for (path, text) in paths.iter().zip(self.texts()) {
            staged.push(stage(path, &text).map_err(|error| unwritable(path, &error))?);
        }
        for (path, file) in paths.iter().zip(staged) {
            let placed = match may_replace {
                true => file.persist(path),
                false => file.persist_noclobber(path),
            };
            placed.map_err(|failed| unwritable(path, &failed.error))?;
        }
        Ok(())
    }
}

fn stage(path: &Path, text: &str) -> io::Result<tempfile::NamedTempFile> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    // Without the temporary file's own mode, since a service's user must read it and it has no secret.
    let mut file = tempfile::Builder::new().make_in(folder, |it| fs::File::create_new(it))?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

/// The formats have no way to write `${` as text.
fn plain<'a>(key: &str, value: &'a str) -> Outcome<&'a str> {
    match value.contains("${") || value.contains(char::is_control) {
        true => Err(Failure::Usage(format!(
            "{key} cannot hold `${{` or a control character, so nothing was written. For a reference, edit the file afterwards."
        ))),
        false => Ok(value),
    }
}

/// The path is not shown, since it could be a password that was given by mistake.
fn absolute(file: &Path, flag: &str) -> Outcome<String> {
    let path = std::path::absolute(file).ok().filter(|it| it.is_file());
    let path = path.and_then(|it| it.into_os_string().into_string().ok());
    path.ok_or_else(|| Failure::Usage(format!("Give {flag} the path of a file that exists.")))
}

fn refusal(problems: &Problems) -> Failure {
    let lines = problems.errors().iter();
    let lines = String::from_iter(lines.map(|it| format!("{}: {}\n", it.key, it.note)));
    Failure::Usage(lines + "Nothing was written.")
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::Error(Error::permanent(
        format!(
            "cannot write {}: {error}",
            printable(&path.to_string_lossy())
        ),
        "Check that the folder can be written and has room.",
    ))
}
