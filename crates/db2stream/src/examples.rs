//! The examples at the end of each command's help.

use clap::Command;

/// By command. One that has subcommands also shows the first example of each.
#[rustfmt::skip]
const EXAMPLES: &[(&str, &[&str])] = &[
    ("", &["init", "doctor worker.properties connector.json", "run worker.properties connector.json", "status"]),
    ("init", &["init", "init --host db2.example.com --database SHOP --user streamer --list",
        "init --host db2.example.com --database SHOP --user streamer --bootstrap-servers kafka:9092 --table APP.ORDERS"]),
    ("run", &["run worker.properties connector.json", "run worker.properties connector.json --set snapshot.mode=when_needed"]),
    ("status", &["status", "status https://db2stream.example.com:8443 --watch", "status --worker worker.properties --connector shop --tables --json"]),
    ("tail", &["tail connector.json --until-idle", "tail connector.json --from tail"]),
    ("validate", &["validate worker.properties connector.json"]),
    ("doctor", &["doctor worker.properties connector.json", "doctor worker.properties --connector shop --sql"]),
    ("setup-sql", &["setup-sql connector.json > setup.sql", "setup-sql connector.json --set database.user=dba --grantee STREAMER"]),
    ("selftest", &["selftest connector.json --schema SCRATCH"]),
    ("verify", &["verify worker.properties connector.json", "verify worker.properties connector.json --tables APP.ORDERS --repair"]),
    ("offsets show", &["offsets show worker.properties connector.json"]),
    ("offsets set", &["offsets set worker.properties connector.json --to 2026-03-02T09:00:00Z", "offsets set worker.properties connector.json --accept-gaps"]),
    ("offsets import", &["offsets import worker.properties connector.json --from connect.offsets"]),
    ("offsets reset", &["offsets reset worker.properties connector.json"]),
    ("tables list", &["tables list --url http://127.0.0.1:8083 --connector shop", "tables list worker.properties connector.json"]),
    ("tables snapshot", &["tables snapshot --url http://127.0.0.1:8083 --connector shop --table APP.ORDERS"]),
    ("tables repair", &["tables repair --url http://127.0.0.1:8083 --connector shop --table APP.ORDERS"]),
    ("gaps list", &["gaps list --url http://127.0.0.1:8083 --connector shop", "gaps list worker.properties connector.json"]),
    ("gaps confirm", &["gaps confirm --url http://127.0.0.1:8083 --connector shop --table APP.ORDERS"]),
    ("gaps accept", &["gaps accept worker.properties connector.json --dry-run"]),
    ("driver install", &["driver install", "driver install --from ibm_db.whl"]),
    ("completions", &["completions bash > ~/.local/share/bash-completion/completions/db2stream"]),
];

/// `path` is the command's words after the program's name.
pub fn add(command: Command, path: &str) -> Command {
    let lines = EXAMPLES.iter().flat_map(|&(owner, examples)| {
        let parent = owner.split_once(' ').map(|(parent, _)| parent);
        match owner == path {
            true => examples,
            false if parent == Some(path) => &examples[..1],
            false => &[],
        }
    });
    let lines = String::from_iter(lines.map(|line| format!("\n  db2stream {line}")));
    let command = command.after_help(format!("Examples:{lines}"));
    command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        add(inner, path.trim_start())
    })
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;
    use crate::arguments::Arguments;

    fn check(command: &Command, path: &str) {
        let help = command.clone().render_help().to_string();
        let (_, examples) = help.split_once("Examples:").unwrap_or_default();
        let examples = Vec::from_iter(examples.lines().map(str::trim).filter(|it| !it.is_empty()));
        assert!(!examples.is_empty(), "{path} has no example");
        for example in examples {
            assert!(example.starts_with(path), "{path} shows {example}");
            let words = example.split(' ').take_while(|word| *word != ">");
            let matches = Arguments::with_examples().try_get_matches_from(words);
            let error = matches
                .and_then(|it| Arguments::from_arg_matches(&it))
                .err();
            assert_eq!(error.map(|it| it.to_string()), None, "{example}");
        }
        for inner in command.get_subcommands() {
            check(inner, &format!("{path} {}", inner.get_name()));
        }
    }

    #[test]
    fn every_command_shows_examples_of_itself_that_parse() {
        check(&Arguments::with_examples(), "db2stream");
    }
}
