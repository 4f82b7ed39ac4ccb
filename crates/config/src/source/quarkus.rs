//! How Quarkus arrives at a property's value: from several sources, by profile, and through
//! `${NAME:default}` expressions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{Context, Environment, OVERRIDES, Unreadable, check_size, properties, text};
use crate::keys::is_credential;
use crate::reader::Entry;
use crate::{Finding, Place, Verdict};

/// The source of what the environment sets.
pub(super) const VARIABLES: &str = "environment";
const PROFILE: &str = "quarkus.profile";
/// The server's start script, or the JVM, takes system properties from these.
const JAVA_OPTIONS: [&str; 4] = [
    "DEBEZIUM_OPTS",
    "JAVA_OPTS",
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
];
/// As in Quarkus.
const MAX_DEPTH: usize = 32;
/// Expressions may not blow a file up beyond this.
const MAX_EXPANDED_BYTES: usize = 4 << 20;

pub(super) struct Properties {
    /// By name without a profile, with expressions expanded.
    pub values: BTreeMap<String, Entry>,
    /// The names that expressions refer to.
    pub referenced: BTreeSet<String>,
    /// On the entries that do not count.
    pub findings: Vec<Finding>,
}

/// `is_wanted` picks the environment variables that are properties.
pub(super) fn resolve(
    path: &Path,
    file: Vec<Entry>,
    context: Context<'_>,
    is_wanted: fn(&str) -> bool,
) -> Result<Properties, Finding> {
    let size = check_size(file.iter().map(|entry| entry.written.as_str()));
    size.map_err(|error| error.in_file(path))?;
    let environment = &with_dot_env(path, context.environment)?;
    let overrides = context.server_overrides.iter();
    let overrides =
        overrides.map(|(key, value)| Entry::new(key, value, Place::new(OVERRIDES, None)));
    let overrides = named(overrides.collect());
    // From the weakest to the strongest.
    let mut sources = vec![named(file)];
    let profiles = profiles(&sources[0], &overrides, environment);
    for profile in &profiles {
        sources.push(named(profile_file(path, profile)?));
    }
    sources.push(variables(&sources, environment, is_wanted));
    sources.push(overrides);
    let mentioned = mentioned_variables(&sources);

    let (mut raw, mut findings) = (BTreeMap::new(), system_properties(environment));
    for source in sources {
        let mut active = Vec::new();
        for (name, entry) in source {
            match rank(&name, &profiles) {
                Some((rank, name)) => active.push((rank, name.to_owned(), entry)),
                None => {
                    let note = format!("the active profile is {}", profiles.join(","));
                    findings.push(entry.finding(Verdict::NoEffect, note));
                }
            }
        }
        active.sort_by_key(|(rank, ..)| *rank);
        for (_, name, entry) in active {
            if let Some(earlier) = raw.get(&name) {
                findings.push(entry.replacing(&name, earlier));
            }
            raw.insert(name, entry);
        }
    }
    let mut expander = Expander::new(&raw, environment);
    let is_mentioned = |entry: &Entry| {
        entry.place.source == VARIABLES && mentioned.contains(&as_variable(&entry.written))
    };
    let variables = raw.iter().filter(|(_, entry)| is_mentioned(entry));
    (expander.referenced).extend(variables.map(|(name, _)| name.clone()));
    let values = raw
        .iter()
        .map(|(name, entry)| (name.clone(), expander.entry(entry)));
    Ok(Properties {
        values: values.collect(),
        referenced: expander.referenced,
        findings,
    })
}

/// The server runs in the folder above its config/, and its relative paths start there.
pub(super) fn home(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_default();
    path.ancestors().nth(2).unwrap_or(Path::new("")).to_owned()
}

/// Quarkus takes further variables from `.env` in the server's folder.
fn with_dot_env(path: &Path, environment: &Environment) -> Result<Environment, Finding> {
    let path = std::path::absolute(path).unwrap_or_default();
    let is_in_place =
        (path.parent()).is_some_and(|it| it.ends_with("config") || it.ends_with("conf"));
    let file = home(&path).join(".env");
    if !is_in_place || !file.is_file() {
        return Ok(environment.clone());
    }
    let text = text::read_text(&file).map_err(Unreadable::new);
    let all = text.and_then(|text| properties::parse(&text));
    let all = all.map_err(|error| error.in_file(&file))?;
    let unset = (all.into_iter()).filter(|it| variable(environment, &it.key).is_none());
    Ok(environment.with(unset.map(|it| (it.key, it.value))))
}

/// They outweigh the file, and may hold the masks.
fn system_properties(environment: &Environment) -> Vec<Finding> {
    let starts = [
        "-Ddebezium.",
        "-Dquarkus.debezium.",
        "-Dquarkus.profile",
        ".config.locations",
    ];
    let has_settings = |name: &&str| {
        (environment.get(name)).is_some_and(|options| starts.iter().any(|it| options.contains(it)))
    };
    let note = "its -D settings for Debezium Server would be missed; move them to the file or to \
                --set, and unset the variable";
    let refusal = |name| Finding::new(Place::new(VARIABLES, None), name, Verdict::Refused, note);
    JAVA_OPTIONS
        .into_iter()
        .filter(has_settings)
        .map(refusal)
        .collect()
}

/// The variables that any profile's expressions, or a config provider's references, may stand for.
fn mentioned_variables(sources: &[Source]) -> BTreeSet<String> {
    let values = sources.iter().flatten().map(|(_, entry)| &entry.value);
    let expressions = values.flat_map(|value| value.split("${").skip(1));
    let parts = expressions.flat_map(|it| it.split('}').next().unwrap_or_default().split(':'));
    parts.map(as_variable).collect()
}

type Source = Vec<(String, Entry)>;

fn named(entries: Vec<Entry>) -> Source {
    entries
        .into_iter()
        .map(|it| (it.written.clone(), it))
        .collect()
}

/// The active profiles, of which the last is the strongest.
fn profiles(file: &Source, overrides: &Source, environment: &Environment) -> Vec<String> {
    let of = |source: &Source| {
        let found = source.iter().rfind(|(name, _)| name == PROFILE);
        found.map(|(_, entry)| entry.value.clone())
    };
    let given = of(overrides)
        .or_else(|| variable(environment, PROFILE).map(str::to_owned))
        .or_else(|| of(file));
    let none = BTreeMap::new();
    let given = given.and_then(|text| Expander::new(&none, environment).expand(&text, 0).ok());
    let given = given.filter(|text| !text.trim().is_empty());
    let names = given.as_deref().unwrap_or("prod").split(',');
    names.map(|name| name.trim().to_owned()).collect()
}

/// Quarkus also reads `application-PROFILE.properties`, which may well hold the masks.
fn profile_file(path: &Path, profile: &str) -> Result<Vec<Entry>, Finding> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    let path = path.with_file_name(format!("{stem}-{profile}.{extension}"));
    if stem != "application" || !path.exists() {
        return Ok(Vec::new());
    }
    let syntax = super::parse(&path).map_err(|error| error.in_file(&path))?;
    Ok(syntax.entries(&path.display().to_string()))
}

/// A variable takes its letter case and punctuation from a file's key, if one fits it.
fn variables(files: &[Source], environment: &Environment, is_wanted: fn(&str) -> bool) -> Source {
    let keys = files
        .iter()
        .flatten()
        .map(|(name, _)| without_profile(name));
    let spellings: BTreeMap<_, _> = keys.map(|key| (as_variable(key), key)).collect();
    let property = |(variable, value): (&str, &str)| {
        let profiled = variable.strip_prefix('_').and_then(|it| it.split_once('_'));
        let (profile, rest) = profiled.map_or((String::new(), variable), |(profile, rest)| {
            (format!("%{}.", profile.to_lowercase()), rest)
        });
        let name = match spellings.get(&rest.to_uppercase()) {
            Some(key) => (*key).to_owned(),
            None if rest.contains('.') => rest.to_owned(),
            None => rest.to_lowercase().replace('_', "."),
        };
        let entry = || Entry::new(variable, value, Place::new(VARIABLES, None));
        is_wanted(&name).then(|| (profile + &name, entry()))
    };
    environment.variables().filter_map(property).collect()
}

fn underscored(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn as_variable(name: &str) -> String {
    underscored(name).to_uppercase()
}

fn variable<'a>(environment: &'a Environment, name: &str) -> Option<&'a str> {
    let plain = underscored(name);
    (environment.get(name))
        .or_else(|| environment.get(&plain))
        .or_else(|| environment.get(&plain.to_uppercase()))
}

fn split_profile(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix('%')?.split_once('.')
}

pub(super) fn without_profile(name: &str) -> &str {
    split_profile(name).map_or(name, |(_, rest)| rest)
}

/// How strong the name is within its source, and the name without its profiles. `None` if none of
/// those is active.
fn rank<'a>(name: &'a str, active: &[String]) -> Option<((usize, bool), &'a str)> {
    let Some((listed, rest)) = split_profile(name) else {
        return Some(((0, false), name));
    };
    let index = active
        .iter()
        .rposition(|it| listed.split(',').any(|own| own == it))?;
    Some(((index + 1, !listed.contains(',')), rest))
}

struct Expander<'a> {
    raw: &'a BTreeMap<String, Entry>,
    environment: &'a Environment,
    referenced: BTreeSet<String>,
    budget: usize,
    /// A default was taken in what looks like a reference to one of Kafka's config providers.
    met_provider: bool,
    /// What looks like a variable's name may be the rest of a password.
    hides_names: bool,
}

impl<'a> Expander<'a> {
    fn new(raw: &'a BTreeMap<String, Entry>, environment: &'a Environment) -> Self {
        Self {
            raw,
            environment,
            referenced: BTreeSet::new(),
            budget: MAX_EXPANDED_BYTES,
            met_provider: false,
            hides_names: false,
        }
    }

    fn entry(&mut self, raw: &Entry) -> Entry {
        let mut entry = raw.clone();
        let is_whole = raw.value.starts_with("${") && raw.value.ends_with('}');
        self.hides_names = is_credential(&raw.written) && !is_whole;
        match self.expand(&raw.value, 0) {
            Ok(value) => {
                entry.secret |= value != raw.value;
                entry.value = value;
            }
            Err(cause) => {
                entry.give_up(cause);
                // What is left must not be taken for a provider's reference, nor be quoted.
                (entry.value, entry.secret) = (raw.value.replace("${", "{"), true);
            }
        }
        if std::mem::take(&mut self.met_provider) {
            let note = "as in Quarkus, what follows the colon is a default; for a variable write \
                        ${NAME}, and for a config provider $${PROVIDER:...}";
            entry.note(Verdict::Honoured, note);
        }
        entry
    }

    fn expand(&mut self, mut text: &str, depth: usize) -> Result<String, String> {
        if depth >= MAX_DEPTH {
            return Err("its expressions refer to themselves, or are nested too deeply".into());
        } else if depth > 0 {
            let left = self.budget.checked_sub(text.len() + 16);
            self.budget = left.ok_or("its expressions make the file larger than 4 MiB")?;
        }
        let mut out = String::new();
        while let Some(c) = text.chars().next() {
            if let Some(rest) = escaped_dollar(text) {
                out.push('$');
                text = rest;
            } else if let Some(inner) = text.strip_prefix("${") {
                let (name, default, rest) = split_expression(inner);
                out += &self.look_up(name, default, depth + 1)?;
                text = rest;
            } else {
                out.push(c);
                text = &text[c.len_utf8()..];
            }
        }
        Ok(out)
    }

    fn look_up(
        &mut self,
        name: &str,
        default: Option<&str>,
        depth: usize,
    ) -> Result<String, String> {
        if default.is_some_and(|it| it.starts_with(':')) {
            return Err("db2stream has none of Quarkus's secret handlers; use ${NAME}".into());
        }
        let name = self.expand(name, depth)?;
        let own = self.raw.get(&name);
        let overridden = own.filter(|it| it.place.source == OVERRIDES);
        let value = (overridden.map(|it| it.value.as_str()))
            .or(variable(self.environment, &name))
            .or(own.map(|it| it.value.as_str()));
        let is_provider = ["env", "file", "directory", "secrets"].contains(&name.as_str());
        self.met_provider |= value.is_none() && is_provider;
        // Anything else could be part of a password.
        let is_name = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let shown = if is_name && !self.hides_names {
            name.as_str()
        } else {
            "in its expression"
        };
        let missing = format!("the variable or property {shown} is not set; a plain $ is $$");
        self.referenced.insert(name);
        self.expand(value.or(default).ok_or(missing)?, depth)
    }
}

fn escaped_dollar(text: &str) -> Option<&str> {
    text.strip_prefix("$$").or_else(|| text.strip_prefix("\\$"))
}

/// The name, the default and what follows, of the text behind `${`. As in Quarkus, the last brace
/// may be missing.
fn split_expression(text: &str) -> (&str, Option<&str>, &str) {
    let (bytes, mut at, mut open, mut colon) = (text.as_bytes(), 0, 0_usize, None);
    while at < bytes.len() {
        match &bytes[at..] {
            [b'$' | b'\\', b'$', ..] => at += 1,
            [b'$', b'{', ..] => open += 1,
            [b'}', ..] if open == 0 => break,
            [b'}', ..] => open -= 1,
            [b':', ..] if open == 0 => colon = colon.or(Some(at)),
            _ => {}
        }
        at += 1;
    }
    let default = colon.map(|colon| &text[colon + 1..at]);
    (
        &text[..colon.unwrap_or(at)],
        default,
        text.get(at + 1..).unwrap_or_default(),
    )
}
