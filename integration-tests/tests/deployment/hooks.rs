//! The chart's pods that have to end: the validation hook and the verify Job.

use anyhow::{Context, Result};
use integration_tests::helm::{items, objects_of, tool};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::chart::{find, render};
use super::kubernetes::chart;
use super::output_of;

fn hook_among(objects: Vec<Json>) -> Option<Json> {
    let mut pods = objects.into_iter().filter(|it| it["kind"] == "Pod");
    pods.find(|pod| pod["metadata"]["name"] == "shop-db2stream-validate")
}

fn hook(values: &Json) -> Result<Option<Json>> {
    render(values).map(hook_among)
}

#[test]
fn validation_is_left_out_where_its_pod_could_hang_unless_it_is_asked_for() -> Result<()> {
    let claim = json!({"name": "keys", "persistentVolumeClaim": {"claimName": "keys"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db2"}});
    for mut values in [
        json!({"podAnnotations": {"vault.hashicorp.com/agent-inject": "true"}}),
        json!({"podLabels": {"kuma.io/sidecar-injection": "enabled"}}),
        json!({"extraVolumes": [claim]}),
        json!({"extraVolumeMounts": [{"name": "driver", "mountPath": "/driver"}]}),
        json!({"extraInitContainers": [{"name": "wait", "image": "wait"}]}),
        json!({"extraObjects": [secret]}),
    ] {
        assert_eq!(hook(&values)?, None, "{values}");
        values["validation"] = json!({"enabled": true});
        assert!(hook(&values)?.is_some(), "{values}");
    }
    assert_eq!(hook(&json!({"validation": {"enabled": false}}))?, None);

    // As Argo CD renders it.
    let home = TempDir::new()?;
    let mut helm = tool("helm", home.path())?;
    helm.args(["template", "shop"]).arg(chart());
    helm.arg("-f").arg(chart().join("ci/minimal-values.yaml"));
    assert_eq!(hook_among(objects_of(&output_of(&mut helm)?)?), None);
    Ok(())
}

#[test]
fn the_hook_has_a_deadline_and_does_without_the_drivers_volume() -> Result<()> {
    let volume = json!({"persistentVolumeClaim": {"claimName": "wheels"}});
    let pod = hook(&json!({
        "driver": {"indexUrl": "", "wheel": "a.whl", "volume": volume},
        "podAnnotations": {"prometheus.io/scrape": "true", "linkerd.io/inject": "enabled"},
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    }))?;
    let pod = pod.context("there is no hook")?;
    let volumes = Vec::from_iter(items(&pod["spec"]["volumes"]).map(|it| &it["name"]));
    assert_eq!(volumes, ["config", "secrets", "scratch", "ca"]);
    assert_eq!(pod["spec"]["activeDeadlineSeconds"], 240);
    assert_eq!(
        pod["metadata"]["annotations"]["linkerd.io/inject"],
        "disabled"
    );
    Ok(())
}

#[test]
fn a_sidecar_can_be_turned_off_for_verify_and_validation_alone() -> Result<()> {
    let off =
        json!({"enabled": true, "podLabels": {"mesh": "off"}, "podAnnotations": {"mesh": "off"}});
    let on = json!({"mesh": "on", "team": "cdc"});
    let objects =
        render(&json!({"podLabels": on, "podAnnotations": on, "verify": off, "validation": off}))?;
    let hook = hook_among(objects.clone()).context("there is no hook")?;
    let job = &find(&objects, "CronJob")?["spec"]["jobTemplate"]["spec"]["template"];
    let worker = &find(&objects, "Deployment")?["spec"]["template"];
    for (pod, mesh) in [(job, "off"), (&hook, "off"), (worker, "on")] {
        for kind in ["labels", "annotations"] {
            let found = &pod["metadata"][kind];
            assert_eq!([&found["mesh"], &found["team"]], [mesh, "cdc"], "{pod}");
        }
    }
    Ok(())
}
