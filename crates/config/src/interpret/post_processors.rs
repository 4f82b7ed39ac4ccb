//! `post.processors`, of which only Debezium's reselect processor exists.

use super::table_filter::selection;
use crate::reader::Reader;
use crate::{Reselect, ReselectRule};

const LIST: &str = "post.processors";
const RESELECT: &str = "io.debezium.processors.reselect.ReselectColumnsPostProcessor";

pub(super) fn read(reader: &mut Reader) -> Vec<Reselect> {
    let names = reader.list(LIST);
    Vec::from_iter(names.iter().filter_map(|name| read_one(reader, name)))
}

fn read_one(reader: &mut Reader, name: &str) -> Option<Reselect> {
    let prefix = prefix(reader, name);
    let key = |option: &str| format!("{prefix}{option}");
    let class = reader.required(&key("type"), RESELECT);
    if class.as_deref() != Some(RESELECT) {
        if let Some(class) = class {
            let note = format!("`{class}` is not supported; db2stream has only {RESELECT}");
            reader.refuse(&key("type"), note);
        }
        reader.no_effect_under(&prefix, "its post processor is refused");
        return None;
    }
    reader.no_effect_under(
        &key("reselect.cache."),
        "rows are looked up several at a time, and kept for one poll",
    );
    let mut switch = |option| reader.boolean(&key(option));
    let null_values = switch("reselect.null.values").unwrap_or(true);
    let unavailable_values = switch("reselect.unavailable.values").unwrap_or(true);
    let by_record_key = switch("reselect.use.event.key").unwrap_or(false);
    if !null_values && !unavailable_values {
        let note = format!("`{name}` reselects nothing: both kinds of values are switched off");
        reader.warn(LIST, note);
    }
    let modes = [("warn", false), ("fail", true)];
    let must_find = reader.choice(&key("reselect.error.handling.mode"), &modes);
    Some(Reselect {
        columns: selection(reader, &key("reselect.columns")),
        null_values,
        unavailable_values,
        rule: ReselectRule {
            by_record_key,
            must_find: must_find.unwrap_or(false),
        },
    })
}

/// As in Debezium, the older form `NAME.option` counts only if no key has the newer form.
fn prefix(reader: &mut Reader, name: &str) -> String {
    let (newer, older) = (format!("{LIST}.{name}."), format!("{name}."));
    let older_type = format!("{older}type");
    if reader.keys_under(&newer).is_empty() && reader.is_set(&older_type) {
        return older;
    }
    let reason = format!("only the keys that start with {newer} count");
    reader.no_effect(&older_type, &reason);
    reader.no_effect_under(&format!("{older}reselect."), &reason);
    newer
}
