//! `db2stream init`: from flags or answers to a worker's and a connector's file.

mod catalog;
mod draft;
mod prompt;
mod selection;

use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};
use db2stream_config::Secret;

use self::catalog::Catalog;
use self::draft::{CONNECTOR_FILE, Draft, PASSWORD_VARIABLE, WORKER_FILE};
use self::prompt::Prompt;
use self::selection::Selection;
use crate::columns::printable;
use crate::logging::say;
use crate::outcome::{Failure, Outcome, print};

const DEFAULT_PORT: u16 = 50000;
const MOST_LISTED: usize = 100;

#[derive(Args)]
pub struct Options {
    /// Db2's host name or address
    #[arg(long)]
    host: Option<String>,

    /// Db2's port [default: 50000]
    #[arg(long, value_parser = value_parser!(u16).range(1..))]
    port: Option<u16>,

    /// The database's name, or on z/OS the location's
    #[arg(long, value_name = "NAME")]
    database: Option<String>,

    /// The Db2 user; the password comes from DB2_PASSWORD, --password-file or a prompt
    #[arg(long)]
    user: Option<String>,

    /// A file that holds only the password; the connector's file then refers to it
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// Reach Db2 over TLS, and trust the server or authority of this PEM or DER file
    #[arg(long, value_name = "FILE")]
    certificate: Option<PathBuf>,

    /// The server is Db2 for z/OS
    #[arg(long)]
    zos: bool,

    /// The schema of Capture's control tables, as the catalog has it [default: the one that has IBMSNAP_REGISTER]
    #[arg(long, value_name = "SCHEMA")]
    capture_schema: Option<String>,

    /// Kafka's brokers, with commas between
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap_servers: Option<String>,

    /// The connector's name, which also starts its topics' names [default: the database's, in lower case]
    #[arg(long)]
    name: Option<String>,

    /// A table to capture, as --list shows it, or SCHEMA.* for all of a schema; may be repeated
    #[arg(long = "table", value_name = "SCHEMA.TABLE", value_parser = NonEmptyStringValueParser::new())]
    tables: Vec<String>,

    /// Only list the tables, and whether Capture records each
    #[arg(long, conflicts_with_all = ["tables", "force"])]
    list: bool,

    /// Where to write worker.properties and connector.json [default: the current folder]
    #[arg(long, value_name = "FOLDER")]
    folder: Option<PathBuf>,

    /// Replace those files if they exist
    #[arg(long)]
    force: bool,
}

pub fn execute(options: &Options) -> Outcome {
    let folder = options.folder.clone().unwrap_or_default();
    let paths = [WORKER_FILE, CONNECTOR_FILE].map(|name| folder.join(name));
    if !options.list && !options.force {
        paths.iter().try_for_each(|path| refuse_existing(path))?;
    }
    let prompt = Prompt::open();
    options.require_flags(&prompt)?;
    let mut draft = options.database_keys(&prompt)?;
    let catalog = Catalog::read(&draft.settings()?, options.capture_schema.as_deref())?;
    if options.list {
        return print(catalog.listing(usize::MAX));
    }
    let selection = options.select(&catalog, &prompt)?;
    if let Some(schema) = &catalog.control_schema {
        draft.set_control_schema(schema)?;
    }
    draft.set("table.include.list", &selection.include_list(&catalog))?;
    let given = options.bootstrap_servers.as_deref();
    draft.set_brokers(&prompt.or_ask(given, "Kafka's brokers", Some("localhost:9092"))?)?;
    let name = draft.default_name();
    let name = match prompt.is_open() {
        true => prompt.or_ask(
            options.name.as_deref(),
            "Connector name and topic prefix",
            Some(&name),
        )?,
        false => options.name.clone().unwrap_or(name),
    };
    draft.set_name(&name)?;
    selection.check(&catalog, &draft.settings()?.tables)?;
    draft.write(&paths, options.force)?;
    print(next_steps(&paths, &draft, &selection, &catalog))
}

impl Options {
    /// Names all that are missing at once, where there is no terminal to ask at.
    fn require_flags(&self, prompt: &Prompt) -> Outcome {
        let flags = [
            ("--host", self.host.is_some()),
            ("--database", self.database.is_some()),
            ("--user", self.user.is_some()),
            (
                "--bootstrap-servers",
                self.list || self.bootstrap_servers.is_some(),
            ),
            (
                "--table (or --list to see the tables)",
                self.list || !self.tables.is_empty(),
            ),
        ];
        let missing = flags.iter().filter(|(_, is_given)| !is_given);
        let missing = Vec::from_iter(missing.map(|(flag, _)| *flag));
        match missing.is_empty() || prompt.is_open() {
            true => Ok(()),
            false => Err(Failure::Usage(format!(
                "There is no terminal to ask at, so give {}.",
                missing.join(", ")
            ))),
        }
    }

    fn database_keys(&self, prompt: &Prompt) -> Outcome<Draft> {
        let mut draft = Draft::default();
        let host = prompt.or_ask(self.host.as_deref(), "Db2 host", None)?;
        draft.set("database.hostname", &host)?;
        let (mut port, mut certificate) = (self.port, self.certificate.clone());
        // Who gives --host leaves the rest of the address to the defaults.
        while port.is_none() && self.host.is_none() {
            let answer = prompt.ask("Db2 port", Some(&DEFAULT_PORT.to_string()))?;
            port = answer.parse().ok().filter(|port| *port != 0);
        }
        if certificate.is_none() && self.host.is_none() {
            let answer = prompt.ask("For TLS, the file of its certificate", Some("none"))?;
            certificate = (answer != "none").then(|| answer.into());
        }
        draft.set("database.port", &port.unwrap_or(DEFAULT_PORT).to_string())?;
        let database = prompt.or_ask(self.database.as_deref(), "Database", None)?;
        draft.set("database.dbname", &database)?;
        let user = prompt.or_ask(self.user.as_deref(), "User", None)?;
        draft.set("database.user", &user)?;
        match &self.password_file {
            Some(file) => draft.set_password_file(file)?,
            None if std::env::var(PASSWORD_VARIABLE).is_ok_and(|it| !it.is_empty()) => {}
            None if prompt.is_open() => {
                draft.typed_password = Some(Secret::new(prompt.password()?))
            }
            None => {
                return Err(Failure::Usage(format!(
                    "Put the password into the environment variable {PASSWORD_VARIABLE}, or give --password-file."
                )));
            }
        }
        if let Some(file) = certificate {
            draft.set_certificate(&file)?;
        }
        if self.zos {
            draft.set("db2.platform", "ZOS")?;
        }
        Ok(draft)
    }

    fn select(&self, catalog: &Catalog, prompt: &Prompt) -> Outcome<Selection> {
        if !self.tables.is_empty() {
            let names = self.tables.iter().map(String::as_str);
            return Selection::of(names, catalog).map_err(Failure::Usage);
        }
        say(&catalog.listing(MOST_LISTED));
        loop {
            let question = "Tables (numbers such as 1,3-5, SCHEMA.TABLE or SCHEMA.*)";
            let answer = prompt.ask(question, None)?;
            match Selection::of(answer.split(',').map(str::trim), catalog) {
                Ok(selection) => return Ok(selection),
                Err(mistake) => say(&mistake),
            }
        }
    }
}

fn refuse_existing(path: &Path) -> Outcome {
    match path.symlink_metadata() {
        Ok(_) => Err(Failure::Usage(format!(
            "{} exists, so nothing was written. Choose another --folder, or replace it with --force.",
            printable(&path.to_string_lossy())
        ))),
        Err(_) => Ok(()),
    }
}

fn next_steps(
    paths: &[PathBuf; 2],
    draft: &Draft,
    selection: &Selection,
    catalog: &Catalog,
) -> String {
    let [worker, connector] = paths.each_ref().map(|path| shell_word(path));
    let (count, uncaptured) = (
        selection.tables.len(),
        catalog.count_uncaptured(&selection.tables),
    );
    let plural = if count == 1 { "" } else { "s" };
    let mut text = format!("Wrote {worker} and {connector}, for {count} table{plural}. Next:\n");
    if draft.typed_password.is_some() {
        text += &format!(
            "  read -rs {PASSWORD_VARIABLE} && export {PASSWORD_VARIABLE}    # the password is in neither file\n"
        );
    }
    if uncaptured > 0 {
        text += &format!(
            "  db2stream setup-sql {connector} > setup.sql    # for a DBA: {uncaptured} not known to be captured\n"
        );
    }
    text + &format!("  db2stream doctor {worker} {connector}\n  db2stream run {worker} {connector}")
}

fn shell_word(path: &Path) -> String {
    let text = printable(&path.to_string_lossy());
    match text.contains(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)) {
        true => format!("'{}'", text.replace('\'', r"'\''")),
        false => text,
    }
}
