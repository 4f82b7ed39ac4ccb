//! What the chart renders and what it refuses. No server is needed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::helm::{file_of, items, template, text, tool};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::kubernetes::{chart, examples};
use super::{in_repository, output_of};
use crate::common::assert_mentions;

/// The objects for the minimal example with these values on top.
pub fn render(values: &Json) -> Result<Vec<Json>> {
    let (minimal, values) = (chart().join("ci/minimal-values.yaml"), file_of(values)?);
    template(&chart(), "shop", &[&minimal, values.path()])
}

pub fn find<'a>(objects: &'a [Json], kind: &str) -> Result<&'a Json> {
    let object = objects.iter().find(|object| object["kind"] == kind);
    object.with_context(|| format!("no {kind} was rendered"))
}

fn file(objects: &[Json], name: &str) -> Result<String> {
    let text = find(objects, "ConfigMap")?["data"][name].as_str();
    Ok(text.with_context(|| format!("there is no {name}"))?.into())
}

#[test]
fn helm_lint_passes_with_the_defaults_and_each_example() -> Result<()> {
    let home = TempDir::new()?;
    for values in examples()?.into_iter().chain([chart().join("values.yaml")]) {
        let mut helm = tool("helm", home.path())?;
        output_of(
            helm.args(["lint", "--strict", "-f"])
                .arg(values)
                .arg(chart()),
        )?;
    }
    let described = fs::read_to_string(chart().join("Chart.yaml"))?;
    let version = format!("\nappVersion: {}\n", env!("CARGO_PKG_VERSION"));
    assert_mentions(&described, &[&version]);
    Ok(())
}

#[test]
fn the_defaults_are_exactly_once_with_a_closed_api_and_a_read_only_root() -> Result<()> {
    let objects = render(&json!({}))?;
    let worker = file(&objects, "worker.properties")?;
    let lines = [
        "\ncluster.enabled=true\n",
        "\nexactly.once.source.support=enabled\n",
        "\nlisteners=http://127.0.0.1:8083\n",
    ];
    assert_mentions(&worker, &lines);
    let pod = &find(&objects, "Deployment")?["spec"]["template"]["spec"];
    assert_eq!(pod["enableServiceLinks"], false);
    assert_eq!(pod["automountServiceAccountToken"], false);
    for container in [&pod["initContainers"][0], &pod["containers"][0]] {
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    }
    Ok(())
}

#[test]
fn a_single_pod_never_overlaps_its_successor() -> Result<()> {
    let objects = render(&json!({"cluster": {"enabled": false}, "replicaCount": 1}))?;
    let strategy = &find(&objects, "Deployment")?["spec"]["strategy"];
    assert_eq!(*strategy, json!({"type": "Recreate"}));
    // Its restarts would each repeat a refused login.
    let files = find(&objects, "ConfigMap")?["data"].to_string();
    assert!(files.contains("auto.restart.enabled"), "{files}");
    Ok(())
}

#[test]
fn a_network_policy_without_peers_admits_only_the_release() -> Result<()> {
    let api = json!({"expose": true, "allowUnauthenticated": true});
    let objects = render(&json!({"networkPolicy": {"enabled": true}, "api": api}))?;
    let policy = &find(&objects, "NetworkPolicy")?["spec"];
    let own = json!([{"podSelector": policy["podSelector"]}]);
    assert_eq!(
        policy["ingress"],
        json!([{"ports": [{"port": 9404}], "from": own}])
    );
    assert_eq!(policy["policyTypes"], json!(["Ingress"]));
    Ok(())
}

#[test]
fn an_image_with_the_driver_needs_no_init_container_and_nothing_hides_its_driver() -> Result<()> {
    let objects = render(&json!({"driver": {"indexUrl": "", "inImage": true}}))?;
    let pod = &find(&objects, "Deployment")?["spec"]["template"]["spec"];
    assert_eq!(pod["initContainers"], Json::Null);
    let mounts = items(&pod["containers"][0]["volumeMounts"]).map(|it| &it["mountPath"]);
    let expected = ["/etc/db2stream/config", "/etc/db2stream/secrets", "/tmp"];
    assert_eq!(mounts.collect::<Vec<_>>(), expected);
    Ok(())
}

#[test]
fn verify_gets_the_workers_files_and_stays_out_of_their_service() -> Result<()> {
    let theirs = json!({"name": "team", "key": "a.json", "secrets": [{"name": "s", "key": "k"}]});
    let objects = render(&json!({
        "fullnameOverride": "n".repeat(60),
        "connectorConfigMaps": [theirs],
        "verify": {"enabled": true, "repair": true, "tables": ["A\\.B$", "$(POD_IP)"]},
    }))?;
    let cron = find(&objects, "CronJob")?;
    assert_eq!(text(&cron["metadata"]["name"]).len(), 52);
    let job = &cron["spec"]["jobTemplate"]["spec"]["template"];
    let arguments = json!([
        "verify",
        "/etc/db2stream/config/worker.properties",
        "/etc/db2stream/config/shop.json",
        "/etc/db2stream/connectors/team/a.json",
        "--repair",
        "--tables=A\\.B$$,$$(POD_IP)",
    ]);
    assert_eq!(job["spec"]["containers"][0]["args"], arguments);
    let worker = &find(&objects, "Deployment")?["spec"]["template"];
    assert_eq!(job["spec"]["volumes"], worker["spec"]["volumes"]);
    assert_mentions(&job["spec"]["volumes"].to_string(), &["team/a.json", "s/k"]);
    let component = "app.kubernetes.io/component";
    assert_eq!(
        find(&objects, "Service")?["spec"]["selector"][component],
        "worker"
    );
    assert_eq!(job["metadata"]["labels"][component], "verify");
    Ok(())
}

#[test]
fn the_packed_chart_names_the_image_that_it_was_given() -> Result<()> {
    let folder = TempDir::new()?;
    let pack = |image: &str| {
        let mut script = Command::new(in_repository("packaging/chart.sh"));
        output_of(script.env("IMAGE", image).arg(folder.path()))
    };
    assert_mentions(&pack("a:1|b").unwrap_err().to_string(), &["without a tag"]);
    let package = pack("registry.example.com:5000/cdc")?;
    let values = file_of(&json!({
        "driver": {"inImage": true}, "kafka": {"bootstrapServers": "k:1", "groupId": "g", "offsetsTopic": "o"},
    }))?;
    let objects = template(Path::new(package.trim_end()), "shop", &[values.path()])?;
    let pod = &find(&objects, "Deployment")?["spec"]["template"]["spec"];
    let image = format!(
        "registry.example.com:5000/cdc:{}",
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(pod["containers"][0]["image"], image);
    Ok(())
}

#[test]
fn values_stay_text() -> Result<()> {
    let text =
        "\"a\" 'b' \\d+\\. ${env:X} $(Y) {{ .Release.Name }} <no value> é€ #: \r\n---\nlisteners=x";
    let name = "Shop: \"EU\"/$(POD_IP)";
    let objects = render(&json!({
        "worker": {"client.id": text, "offset.flush.interval.ms": 60_000_000, "list": ["a", "b"]},
        "connectors": {"shop": null, name: {
            "text": text, "large": 999_999_999_999_999_u64, "negative": -1, "flag": false,
            "digits": "007", "list": ["A{1,2}", "B\\.C"], "removed": null,
            "row.filter.tables.APP.SECRET": "PASSWORD = 'x'",
        }},
    }))?;
    let pod = &find(&objects, "Deployment")?["spec"]["template"]["spec"];
    let arguments: Vec<_> = items(&pod["containers"][0]["args"]).collect();
    assert_eq!(arguments.len(), 3);
    let path = arguments[2].as_str().unwrap_or_default();
    let short = path.trim_start_matches("/etc/db2stream/config/");
    assert!(short.starts_with("Shop___EU____POD_IP_."), "{short}");
    let connector: Json = file(&objects, short)?.parse()?;
    let config = json!({
        "connector.class": "io.debezium.connector.db2.Db2Connector",
        "text": text, "large": "999999999999999", "negative": "-1", "flag": "false",
        "digits": "007", "list": ["A{1,2}", "B\\.C"], "row.filter.tables.APP.SECRET": "PASSWORD = 'x'",
    });
    assert_eq!(connector, json!({"name": name, "config": config}));
    let escaped = r#"client.id="a" 'b' \\d+\\. ${env:X} $(Y) {{ .Release.Name }} \u003cno value> é€ #: \r\n---\nlisteners=x"#;
    let lines = [
        escaped,
        "\noffset.flush.interval.ms=60000000\n",
        "\nlist=a,b\n",
    ];
    assert_mentions(&file(&objects, "worker.properties")?, &lines);
    Ok(())
}

#[test]
fn references_may_stand_where_secrets_may_not() -> Result<()> {
    let jaas = "ScramLoginModule required username=\"u\" password=\"${env:P}\";";
    let objects = render(&json!({
        "worker": {"sasl.jaas.config": jaas, "value.converter.basic.auth.user.info": "u:${env:P}"},
        "connectors": {"shop": {"database.url": "jdbc:db2://h:1/D:user=u;password=${env:P};"}},
    }))?;
    assert_mentions(&file(&objects, "worker.properties")?, &[jaas]);
    let password = "${directory:/etc/db2stream/secrets/db2:password}";
    assert_mentions(&file(&objects, "shop.json")?, &[password]);
    Ok(())
}

#[test]
fn unsafe_or_mistaken_values_are_refused_with_the_remedy() {
    let connector = |key: &str, value: Json| json!({"connectors": {"other": {key: value}}});
    let secret = |key: &str, value: &str| (connector(key, value.into()), "secretKeyRef");
    let cases = [
        (json!({"api": {"expose": true}}), "api.bearerTokens"),
        (json!({"api": {"bearerTokens": "hidden"}}), "bearerTokens"),
        (
            json!({"worker": {"listeners": "http://:8083"}}),
            "the chart decides",
        ),
        (json!({"worker": {"a\nlisteners": "x"}}), "pattern"),
        (json!({"exactlyOnce": false}), "cluster.enabled=false"),
        (json!({"cluster": {"enabled": false}}), "replicaCount=1"),
        (json!({"image": {"repository": ""}}), "set image.repository"),
        (
            json!({"kafka": {"offsetsTopic": ""}}),
            "set kafka.offsetsTopic",
        ),
        (json!({"replicas": 3}), "replicas"),
        (json!({"driver": {"inImage": true}}), "exactly one of"),
        (
            json!({"verify": {"enabled": true}, "connectors": {"shop": null}}),
            "needs a connector",
        ),
        (
            json!({"demo": {"enabled": true}, "connectors": {"demo": {"a": "b"}}}),
            "another name",
        ),
        (
            json!({"connectorConfigMaps": [{"name": "a", "key": "../b"}]}),
            "pattern",
        ),
        (
            json!({"connectorConfigMaps": [{"name": "a", "key": "b"}, {"name": "a", "key": "b"}]}),
            "twice",
        ),
        (json!({"driver": {"indexUrl": ""}}), "exactly one of"),
        (
            json!({"driver": {"indexUrl": "", "wheel": "a.whl"}}),
            "driver.volume",
        ),
        (
            json!({"driver": {"indexUrl": "https://u:hidden@example.com"}}),
            "secretKeyRef",
        ),
        (
            json!({"monitoring": {"alerts": {"enabled": true, "disabled": ["X"]}}}),
            "no alert X",
        ),
        (
            json!({"worker": {"ssl.key.password": ["hidden"]}}),
            "secretKeyRef",
        ),
        (connector("database", json!({"hostname": "h"})), "hostname"),
        (
            connector("a", json!(9_007_199_254_740_993_u64)),
            "in quotes",
        ),
        (connector("a", json!(1.1)), "in quotes"),
        (
            connector("database.password", json!(12_345_678)),
            "secretKeyRef",
        ),
        (
            connector("column.mask.hash.SHA-256.with.salt.hidden", "A".into()),
            "connectorSecrets",
        ),
        secret("database.password", "${env:A}hidden"),
        secret("database.sslTrustStorePassword", "hidden"),
        secret("database.url", "jdbc:db2://h:1/D:password=hidden;"),
        secret(
            "value.converter.schema.registry.url",
            "https://u:hidden@example.com",
        ),
        secret("value.converter.basic.auth.user.info", "u:hidden"),
        secret(
            "producer.override.sasl.jaas.config",
            "M required password=\" hidden\";",
        ),
    ];
    for (values, remedy) in cases {
        let refusal = render(&values).expect_err(&values.to_string()).to_string();
        assert_mentions(&refusal, &[remedy]);
        assert!(!refusal.contains("hidden"), "{refusal}");
    }
}
