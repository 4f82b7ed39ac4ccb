//! Brings the connector files of the command line into the cluster.
//!
//! The files that are in force stay so while any member has them. So a rolling upgrade or a rollback
//! takes effect once, when its last old worker has left, however often workers restart meanwhile.

use db2stream_config::WorkerSettings;

use crate::records::{Definition, Definitions, Target, unique_id};

/// Says in the group's list of members which files a worker has.
pub(super) fn client_id(digest: Option<&str>) -> String {
    format!("{}{}", prefix(digest.unwrap_or("nofiles")), unique_id())
}

fn prefix(digest: &str) -> String {
    format!("db2stream-{digest}-")
}

pub(super) fn is_in_force(
    definitions: &Definitions,
    settings: &WorkerSettings,
    digest: &str,
) -> bool {
    let declared = definitions.values().filter_map(|one| one.files.as_deref());
    declared.clone().all(|files| files == digest) && declared.count() == settings.files.len()
}

/// Whether one of `members` has the files that are in force, and these are others than `digest`.
pub(super) fn are_others_held(definitions: &Definitions, members: &[String], digest: &str) -> bool {
    let declared = definitions.values().filter_map(|one| one.files.as_deref());
    declared.filter(|files| *files != digest).any(|files| {
        members
            .iter()
            .any(|member| member.starts_with(&prefix(files)))
    })
}

/// A connector keeps its slot and whether it is paused, and restarts only if its keys differ.
pub(super) fn declare(definitions: &mut Definitions, settings: &WorkerSettings, digest: &str) {
    definitions.retain(|name, definition| {
        let mut files = settings.files.iter();
        definition.files.is_none() || files.any(|file| file.prepared.settings.name == *name)
    });
    for file in &settings.files {
        let name = &file.prepared.settings.name;
        match definitions.get_mut(name) {
            Some(definition) => definition.configure(&file.stored_keys, Some(digest)),
            None => {
                let mut definition =
                    Definition::new(file.stored_keys.clone(), Target::Running, definitions);
                definition.files = Some(digest.to_owned());
                definitions.insert(name.clone(), definition);
            }
        }
    }
}
