//! The logins of Amazon MSK, Confluent Cloud and Google, against a real broker that checks their
//! tokens, with token servers on loopback.

mod cloud;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::fleet::Fleet;
use integration_tests::{Pipeline, Process, Properties, from_script, program, store};
use serde_json::json;

use crate::common::*;
use cloud::{ACCOUNT, Cloud};

type Pairs<'a> = &'a [(&'a str, &'a str)];

const JAAS: &str = "sasl.jaas.config";
const HANDLER: &str = "sasl.login.callback.handler.class";
const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";
const ROLE: &str = "arn:aws:iam::111122223333:role";
const KEYS: Pairs<'static> = &[
    ("AWS_ACCESS_KEY_ID", "AKIAENV"),
    ("AWS_SECRET_ACCESS_KEY", "hunter2-AKIAENV"),
];
const HOUR: i64 = 3600;

fn over_tls(keys: &mut Properties, prefix: &str, login: Pairs<'_>) -> Result<()> {
    let ca = store("ca.pem")?;
    let tls = [
        ("security.protocol", "SASL_SSL"),
        ("ssl.truststore.location", &ca),
    ];
    for (key, value) in tls.iter().chain(login) {
        keys.set(&format!("{prefix}{key}"), value);
    }
    Ok(())
}

fn log_in(pipeline: &mut Pipeline, login: Pairs<'_>) -> Result<()> {
    (pipeline.worker).set("bootstrap.servers", from_script("KAFKA_SASL_TLS")?);
    over_tls(&mut pipeline.worker, "", login)
}

fn msk(pipeline: &mut Pipeline, options: &str) -> Result<()> {
    let login = format!("software.amazon.msk.auth.iam.IAMLoginModule required {options};");
    let handler = "software.amazon.msk.auth.iam.IAMClientCallbackHandler";
    let keys = [
        ("sasl.mechanism", "AWS_MSK_IAM"),
        (JAAS, &login),
        ("sasl.client.callback.handler.class", handler),
    ];
    log_in(pipeline, &keys)
}

fn google(pipeline: &mut Pipeline) -> Result<()> {
    let keys = [
        ("sasl.mechanism", "OAUTHBEARER"),
        (JAAS, &format!("{OAUTH};")),
        (
            HANDLER,
            "com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler",
        ),
    ];
    log_in(pipeline, &keys)
}

fn confluent(pipeline: &mut Pipeline, cloud: &Cloud, cluster: &str) -> Result<()> {
    let login = format!(
        "{OAUTH} clientId='streamer' clientSecret='hunter2' \
         extension_logicalCluster='{cluster}' extension_identityPoolId='pool-1,pool-2';"
    );
    let keys = [
        ("sasl.mechanism", "OAUTHBEARER"),
        (JAAS, &login),
        (
            HANDLER,
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
        ),
        (
            "sasl.oauthbearer.token.endpoint.url",
            &format!("{}/oauth", cloud.url),
        ),
    ];
    log_in(pipeline, &keys)
}

/// Starts a command that logs all it can.
fn spawn(
    pipeline: &Pipeline,
    cloud: &Cloud,
    words: &[&str],
    variables: Pairs<'_>,
) -> Result<Process> {
    let files = pipeline.command("run")?;
    let mut command: Command = program("db2stream")?;
    command.args(words).args(files.get_args().skip(1));
    cloud.surround(&mut command, &pipeline.path(""));
    command.envs(variables.iter().copied());
    Process::spawn(command.env("DB2STREAM_LOG_LEVEL", "trace"))
}

#[track_caller]
fn assert_no_secret(process: &Process) {
    let all = process.log() + &process.output();
    // The starts of an MSK token and of a JWT.
    for secret in ["hunter2", "aHR0cHM6", "eyJ", "X-Amz-Signature"] {
        let line = all.lines().find(|line| line.contains(secret));
        assert_eq!(line, None);
    }
}

fn expect_success(
    pipeline: &Pipeline,
    cloud: &Cloud,
    words: &[&str],
    variables: Pairs<'_>,
) -> Result<()> {
    let mut command = spawn(pipeline, cloud, words, variables)?;
    command.expect_exit(0)?;
    assert_no_secret(&command);
    Ok(())
}

fn expect_story(pipeline: &mut Pipeline, mut connector: Process) -> Result<()> {
    connector.wait_for_log("streaming from")?;
    open_account(pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(story(pipeline)?, ["r1", "c2"]);
    assert_no_secret(&connector);
    Ok(())
}

#[test]
fn every_client_and_command_logs_in_to_msk() -> Result<()> {
    let (cloud, mut pipeline) = (Cloud::start(HOUR)?, with_accounts(Pipeline::new()?)?);
    msk(&mut pipeline, "")?;
    let producers = [
        ("sasl.mechanism", "OAUTHBEARER"),
        (JAAS, &format!(r#"{OAUTH} awsRoleArn="{ROLE}/AKIAENV";"#)),
        (
            HANDLER,
            "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler",
        ),
    ];
    over_tls(&mut pipeline.worker, "producer.", &producers)?;
    let [history, signals] = ["history", "signals"].map(|it| format!("{}-{it}", pipeline.name));
    (pipeline.worker.set("group.id", &pipeline.name)).set("exactly.once.source.support", "enabled");
    (pipeline.connector)
        .set("topic.creation.default.partitions", 1)
        .set("topic.creation.default.replication.factor", 1)
        .set("schema.history.internal.kafka.topic", &history)
        .set("signal.enabled.channels", "kafka")
        .set("signal.kafka.topic", &signals);

    let mut connector = spawn(&pipeline, &cloud, &["run"], KEYS)?;
    connector.wait_for_log("streaming from")?;
    let signal = json!({"id": "1", "type": "log", "data": {"message": "the signal has come"}});
    (pipeline.broker).write(&signals, &pipeline.name, &signal.to_string())?;
    connector.wait_for_log("the signal has come")?;
    expect_story(&mut pipeline, connector)?;
    assert!(pipeline.broker.count(&history)? > 0);
    assert_eq!(cloud.grants(), 1, "only the producer has a role");
    for words in [&["verify"][..], &["doctor"], &["offsets", "show"]] {
        expect_success(&pipeline, &cloud, words, KEYS)?;
    }
    Ok(())
}

#[test]
fn aws_credentials_come_from_each_source() -> Result<()> {
    let (cloud, mut pipeline) = (Cloud::start(HOUR)?, Pipeline::new()?);
    let profiles = format!(
        "[profile keys]\naws_access_key_id=AKIAFILE\naws_secret_access_key=hunter2-AKIAFILE\n\
         [profile role]\nrole_arn={ROLE}/AKIAFILE\nsource_profile=keys\n\
         [profile process]\ncredential_process=cat {}\n",
        pipeline.path("process").display()
    );
    fs::write(pipeline.path("config"), profiles)?;
    let printed = json!({"Version": 1, "AccessKeyId": "AKIAP", "SecretAccessKey": "hunter2-AKIAP"});
    fs::write(pipeline.path("process"), printed.to_string())?;
    let identity = pipeline.path("identity").display().to_string();
    fs::write(&identity, "pod")?;

    let (container, pod) = (format!("{}/container", cloud.url), format!("{ROLE}/pod"));
    let own_keys = format!(
        "awsRoleArn='{ROLE}/AKIAOWN+x' awsRoleExternalId=x awsStsRegion=us-west-2 \
         awsRoleAccessKeyId=AKIAOWN awsRoleSecretAccessKey=hunter2"
    );
    let wrong = [KEYS[0], ("AWS_SECRET_ACCESS_KEY", "hunter2-wrong")];
    let sources: [(&str, Pairs<'_>); 7] = [
        ("awsProfileName=keys", &wrong),
        ("awsProfileName=role", &wrong),
        ("awsProfileName=process", &wrong),
        (&own_keys, &wrong),
        ("awsProfileName=none awsAddDefaultProviders=true", KEYS),
        ("", &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container)]),
        (
            "",
            &[
                ("AWS_WEB_IDENTITY_TOKEN_FILE", &identity),
                ("AWS_ROLE_ARN", &pod),
            ],
        ),
    ];
    for (options, variables) in sources {
        msk(&mut pipeline, options)?;
        let outcome = expect_success(&pipeline, &cloud, &["offsets", "show"], variables);
        outcome.with_context(|| format!("{options} {variables:?}"))?;
    }

    for (options, variables, words) in [
        ("awsProfileName=none".to_owned(), KEYS, "`none`"),
        (format!("awsRoleArn='{ROLE}/other'"), KEYS, "AccessDenied"),
        (String::new(), &[("AWS_REGION", "")], "AWS_REGION"),
    ] {
        msk(&mut pipeline, &options)?;
        let mut command = spawn(&pipeline, &cloud, &["offsets", "show"], variables)?;
        assert_mentions(&wait_for_complaint(&mut command, "Amazon MSK")?, &[words]);
        assert_no_secret(&command);
    }
    Ok(())
}

#[test]
fn googles_credentials_come_from_each_kind_of_file() -> Result<()> {
    let (cloud, mut pipeline) = (Cloud::start(HOUR)?, Pipeline::new()?);
    google(&mut pipeline)?;
    fs::write(pipeline.path("identity"), "hunter2-pod\n")?;
    let token_uri = format!("{}/token", cloud.url);
    let key = json!({
        "type": "service_account", "client_email": ACCOUNT, "private_key_id": "1",
        "private_key": cloud.private_key()?, "token_uri": token_uri,
    });
    let mut user = json!({
        "type": "authorized_user", "client_id": "gcloud", "client_secret": "hunter2",
        "refresh_token": "hunter2/refresh", "token_uri": token_uri,
    });
    let federated = json!({
        "type": "external_account", "audience": "//pool", "subject_token_type": "jwt",
        "token_url": format!("{}/exchange", cloud.url),
        "credential_source": {"file": pipeline.path("identity")},
    });
    let impersonated = json!({
        "type": "impersonated_service_account", "source_credentials": user,
        "service_account_impersonation_url":
            format!("{}/accounts/{ACCOUNT}:generateAccessToken", cloud.url),
    });
    let named = pipeline.path("key.json").display().to_string();
    let usual = pipeline.path("application_default_credentials.json");
    let show = ["offsets", "show"];
    fs::write(&usual, user.to_string())?;
    expect_success(&pipeline, &cloud, &show, &[])?;
    for (file, principal) in [(key, ""), (federated, "federated"), (impersonated, "")] {
        fs::write(&named, format!("\u{feff}{file}"))?;
        let variables = [
            ("GOOGLE_APPLICATION_CREDENTIALS", named.as_str()),
            ("GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL", principal),
        ];
        expect_success(&pipeline, &cloud, &show, &variables).context(file["type"].clone())?;
    }
    assert_eq!(cloud.grants(), 5);

    user["refresh_token"] = "hunter2/revoked".into();
    fs::write(&usual, user.to_string())?;
    let mut command = spawn(&pipeline, &cloud, &show, &[])?;
    let complaint = wait_for_complaint(&mut command, "invalid_grant")?;
    assert_mentions(
        &complaint,
        &["application_default_credentials.json", "service account"],
    );
    assert_no_secret(&command);
    Ok(())
}

#[test]
fn missing_and_refused_credentials_are_reported_and_tried_again() -> Result<()> {
    let (cloud, mut pipeline) = (Cloud::start(HOUR)?, with_accounts(Pipeline::new()?)?);
    msk(&mut pipeline, "")?;
    let mut connector = spawn(&pipeline, &cloud, &["run"], &[])?;
    let complaint = wait_for_complaint(&mut connector, "cannot get a token")?;
    assert_mentions(&complaint, &["no credentials found", "AWS_ACCESS_KEY_ID"]);
    let keys = "[default]\naws_access_key_id=AKIA\naws_secret_access_key=hunter2-";
    fs::write(pipeline.path("credentials"), format!("{keys}wrong"))?;
    let complaint = wait_for_complaint(&mut connector, "Kafka refused the login")?;
    assert_mentions(&complaint, &["kafka-cluster:Connect"]);
    fs::write(pipeline.path("credentials"), format!("{keys}AKIA"))?;
    expect_story(&mut pipeline, connector)
}

/// The broker ends a connection whose token has expired.
#[test]
fn a_cluster_renews_its_tokens_and_outlasts_an_outage_of_their_source() -> Result<()> {
    // A token is renewed halfway, and the other half must outlast a stall of a busy machine.
    let (cloud, mut fleet) = (Cloud::start(12)?, Fleet::new()?);
    google(&mut fleet.pipeline)?;
    let folder = fleet.pipeline.path("");
    let mut worker = fleet.start(|command| cloud.surround(command, &folder))?;
    worker
        .api
        .post("/connectors", &fleet.connector("a"))?
        .expect(201)?;
    fleet.expect_entries("a", 0)?;
    // Each token takes two requests, and the third from now comes when the present one has expired.
    let later = cloud.grants() + 6;
    (worker.process).wait_for(
        "new tokens",
        |_| Ok((cloud.grants() >= later).then_some(())),
    )?;
    fleet
        .pipeline
        .execute("INSERT INTO $S.ENTRIES VALUES (1)")?;
    fleet.expect_entries("a", 1)?;
    let log = worker.process.log();
    assert!(!log.contains("token") && !log.contains("login"), "{log}");

    cloud.set_down(true);
    wait_for_complaint(&mut worker.process, "answers 503")?;
    wait_for_complaint(&mut worker.process, "Retrying")?;
    fleet
        .pipeline
        .execute("INSERT INTO $S.ENTRIES VALUES (2)")?;
    wait_for_complaint(&mut worker.process, "dropped out of group")?;
    cloud.set_down(false);
    (fleet.expect_entries("a", 2)).with_context(|| worker.process.describe())?;
    let log = worker.process.log();
    assert!(!log.contains("when its secrets have changed"), "{log}");
    assert_no_secret(&worker.process);
    Ok(())
}

#[test]
fn confluents_extensions_reach_the_broker() -> Result<()> {
    let (cloud, mut pipeline) = (Cloud::start(HOUR)?, with_accounts(Pipeline::new()?)?);
    confluent(&mut pipeline, &cloud, "lkc-other")?;
    let mut refused = spawn(&pipeline, &cloud, &["offsets", "show"], &[])?;
    refused.expect_exit(1)?;
    assert_mentions(
        &refused.log(),
        &["Kafka refused the login", "logicalCluster"],
    );
    confluent(&mut pipeline, &cloud, "lkc-test")?;
    let connector = spawn(&pipeline, &cloud, &["run"], &[])?;
    expect_story(&mut pipeline, connector)
}

#[test]
fn a_token_that_expires_while_its_endpoint_is_down_stops_nothing() -> Result<()> {
    let (cloud, mut pipeline) = (Cloud::start(6)?, with_accounts(Pipeline::new()?)?);
    confluent(&mut pipeline, &cloud, "lkc-test")?;
    pipeline.connector.set("heartbeat.interval.ms", 200);
    let mut connector = spawn(&pipeline, &cloud, &["run"], &[])?;
    connector.wait_for_log("streaming from")?;
    cloud.set_down(true);
    wait_for_complaint(&mut connector, "sasl.oauthbearer.token.endpoint.url")?;
    cloud.set_down(false);
    expect_story(&mut pipeline, connector)
}
