//! Renders the values and the `helm install` commands of `docs/guides/deployment.md`.

use anyhow::{Context, Result};
use integration_tests::helm::{items, objects_of};
use integration_tests::{Guide, from_script};
use serde_json::Value as Json;

use super::chart::find;
use super::kubernetes::chart;
use super::output_of;
use crate::common::assert_mentions;

/// Runs the `helm install` of a block as `helm template`, with more arguments.
fn render(guide: &mut Guide, install: &str, more: &str) -> Result<Vec<Json>> {
    let block = guide.block("sh", install)?.replace("\\\n", " ");
    let mut lines = block.lines();
    let arguments = lines.find_map(|line| line.strip_prefix("helm install"));
    let arguments = arguments.context("no line starts with helm install")?;
    let tools = from_script("KUBERNETES_TOOLS")?;
    let mut helm = guide.shell(&format!("'{tools}/helm' template {arguments} {more}"))?;
    helm.env("HOME", guide.path(""))
        .env("KUBECONFIG", guide.path("kubeconfig"));
    objects_of(&output_of(&mut helm)?)
}

fn open() -> Result<Guide> {
    let mut guide = Guide::open("docs/guides/deployment.md")?;
    guide.replace(" helm/db2stream ", format!(" '{}' ", chart().display()));
    Ok(guide)
}

#[test]
fn the_guides_values_give_the_objects_that_it_names() -> Result<()> {
    let mut guide = open()?;
    guide.save("yaml", "# shop.yaml", "shop.yaml")?;
    guide.save("yaml", "connectorConfigMaps:", "teams.yaml")?;
    guide.save("yaml", "verify:", "verify.yaml")?;
    guide.save("yaml", "validation:", "validation.yaml")?;
    let more = "-f teams.yaml -f verify.yaml -f validation.yaml";
    let objects = render(&mut guide, "helm install shop", more)?;

    let workers = &find(&objects, "Deployment")?["spec"];
    assert_eq!(workers["replicas"], 2);
    let mounted = [
        "db2/password",
        "billing-db2/password",
        "billing-db2stream/billing.json",
    ];
    assert_mentions(
        &workers["template"]["spec"]["volumes"].to_string(),
        &mounted,
    );
    find(&objects, "PodDisruptionBudget")?;
    let cron = find(&objects, "CronJob")?;
    assert_eq!(cron["metadata"]["name"], "shop-db2stream-verify");
    assert_eq!(cron["spec"]["timeZone"], "Europe/Zurich");
    let is_hook = |it: &Json| it["metadata"]["name"] == "shop-db2stream-validate";
    assert!(objects.iter().any(is_hook));
    Ok(())
}

#[test]
fn the_guides_demo_has_the_deployment_and_the_file_that_its_next_command_names() -> Result<()> {
    let mut guide = open()?;
    let objects = render(&mut guide, "helm install trial", "")?;
    let block = guide.block("sh", "helm install trial")?;
    let mut deployments = objects.iter().filter(|it| it["kind"] == "Deployment");
    let workers = deployments.find(|it| it["metadata"]["name"] == "trial-db2stream");
    let pod = &workers.context("there are no workers")?["spec"]["template"]["spec"];
    let file = items(&pod["containers"][0]["args"])
        .last()
        .and_then(Json::as_str);
    let command = format!(
        "deployment/trial-db2stream -- db2stream tail {}",
        file.context("no file")?
    );
    assert_mentions(&block, &[&command]);
    let files = find(&objects, "ConfigMap")?["data"].to_string();
    assert_mentions(&files, &["trial-demo", "bootstrap.servers=kafka:9092"]);
    Ok(())
}
