//! The rules of a data contract, such as field encryption, which Confluent's serializer runs on
//! each record. Written without them, a field would be in clear under a schema that says otherwise.

use db2stream_model::{Error, Result};
use serde_json::Value;

/// Refuses a schema, as the registry describes it, that has a rule for writers.
pub(crate) fn check(subject: &str, schema: &Value) -> Result<()> {
    let lists = ["domainRules", "encodingRules"].map(|list| schema["ruleSet"][list].as_array());
    let mut rules = lists.into_iter().flatten().flatten();
    let Some(rule) = rules.find(|rule| rule["disabled"] != true && rule["mode"] != "READ") else {
        return Ok(());
    };
    let (name, kind) = (&rule["name"], &rule["type"]);
    Err(Error::permanent(
        format!(
            "the schema of subject {subject} has the write rule {name} of type {kind}, which \
             db2stream cannot run"
        ),
        "Write to a subject without write rules, or disable the rule. Hide the columns that it \
         protects with column.exclude.list or a column.mask.* key.",
    ))
}
