//! Renders the chart, for the deployment tests and for `harness check-image`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::Value as Json;
use tempfile::{NamedTempFile, TempDir};

use crate::{from_script, output_of};

/// A tool that knows nothing of the user's own clusters.
pub fn tool(name: &str, home: &Path) -> Result<Command> {
    let mut command = Command::new(Path::new(&from_script("KUBERNETES_TOOLS")?).join(name));
    command.env_clear().env("HOME", home).current_dir(home);
    command.env("KUBECONFIG", home.join("kubeconfig"));
    Ok(command)
}

pub fn file_of(content: &Json) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    fs::write(&file, content.to_string())?;
    Ok(file)
}

/// The objects of an upgrade in the namespace `cdc`, with its hooks last. Paths are absolute.
pub fn template(chart: &Path, release: &str, values: &[&Path]) -> Result<Vec<Json>> {
    let home = TempDir::new()?;
    let mut helm = tool("helm", home.path())?;
    helm.args(["template", release, "--namespace=cdc", "--is-upgrade"])
        .arg(chart);
    for file in values {
        helm.arg("-f").arg(file);
    }
    objects_of(&output_of(&mut helm)?)
}

/// The objects in what `helm template` prints.
pub fn objects_of(yaml: &str) -> Result<Vec<Json>> {
    let home = TempDir::new()?;
    fs::write(home.path().join("all.yaml"), yaml)?;
    let to_json = "patch --local --filename=all.yaml --type=merge --patch={} --output=json";
    let objects = output_of(tool("kubectl", home.path())?.args(to_json.split(' ')))?;
    let objects = serde_json::Deserializer::from_str(&objects).into_iter();
    Ok(objects.collect::<Result<_, _>>()?)
}

pub fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}
