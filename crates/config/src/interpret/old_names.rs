//! Debezium 1.x's names for keys.

use crate::Verdict;
use crate::keys::{self, Scope, Support};
use crate::reader::Reader;
use crate::source::OVERRIDES;

pub(crate) fn rename_old_keys(reader: &mut Reader) {
    if reader.is_set("database.server.name") && !reader.is_set("topic.prefix") {
        rename(reader, "heartbeat.topics.prefix", "topic.heartbeat.prefix");
    }
    for old in reader.keys_under("") {
        if let Some(known) = keys::find(Scope::Connector, &old)
            && let Support::Renamed(current) = known.key.support
        {
            let stem = |name: &'static str| name.trim_end_matches("<property>");
            let current = old.replacen(stem(known.key.name), stem(current), 1);
            rename(reader, &old, &current);
        }
    }
}

fn rename(reader: &mut Reader, old: &str, current: &str) {
    let Some(mut entry) = reader.remove(old) else {
        return;
    };
    let note = format!("this is Debezium 1.x's name; write {current}");
    entry.note(Verdict::Honoured, note);
    if entry.place.source == OVERRIDES {
        reader.insert(current, entry);
    } else {
        reader.insert_beneath(current, entry);
    }
}
