//! The logins at a schema registry, and the options of Apicurio's converter.

use db2stream_config::{
    ApicurioSettings, ApicurioVersion, ClientCredentials, RegistryAuth, RegistrySettings,
    SchemaIdPlace, SubjectSettings, SubjectStrategy, Verdict,
};

use crate::support::{Setup, assert_has, verdict};

const CONFLUENT: &str =
    "io.confluent.connect.avro.AvroConverter\nschema.registry.url=https://r.test";
const APICURIO: &str = "io.apicurio.registry.utils.converter.AvroConverter";
const V2: &str = "apicurio.registry.url=https://r.test/apis/registry/v2";
const V3: &str = "apicurio.registry.url=https://r.test/apis/registry/v3/";
const PLAIN: &str = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n\
    sasl.jaas.config=PlainLoginModule required username=\"worker\" password=\"p:1\";";

/// Each line of `options` is one of the value's converter.
fn setup(worker: &str, converter: &str, options: &[&str]) -> Setup {
    let lines = [&[converter], options].concat().join("\n");
    let lines = lines.replace('\n', "\nvalue.converter.");
    Setup::with(worker, &format!("value.converter={lines}"))
}

fn subjects(setup: &Setup) -> SubjectSettings {
    setup
        .run()
        .format
        .value_converter
        .subjects()
        .unwrap()
        .clone()
}

fn apicurio(options: &[&str]) -> ApicurioSettings {
    subjects(&setup("", APICURIO, options))
        .registry
        .apicurio
        .unwrap()
}

fn client(registry: &RegistrySettings) -> [&str; 4] {
    let RegistryAuth::OAuth(client) = &registry.auth else {
        panic!("{registry:?}");
    };
    let ClientCredentials {
        token_url,
        client_id,
        client_secret,
        scope,
        ..
    } = &**client;
    [
        token_url,
        client_id,
        client_secret.expose(),
        scope.as_deref().unwrap_or_default(),
    ]
}

fn headers(registry: &RegistrySettings) -> Vec<String> {
    let headers = registry.headers.iter();
    headers
        .map(|(name, it)| format!("{name}: {}", it.expose()))
        .collect()
}

fn basic(user: &str, password: &str) -> RegistryAuth {
    RegistryAuth::Basic {
        user: user.into(),
        password: password.into(),
    }
}

#[test]
fn confluent_clouds_ids_go_with_any_token() {
    let ids = "bearer.auth.logical.cluster=lsrc-1\nbearer.auth.identity.pool.id=pool-2";
    let oauth = [
        "bearer.auth.credentials.source=OAUTHBEARER",
        "bearer.auth.issuer.endpoint.url=https://idp.test/token",
        "bearer.auth.client.id=me\nbearer.auth.scope=all",
        "schema.registry.bearer.auth.client.secret=hunter2",
        ids,
    ];
    let expected = [
        "target-sr-cluster: lsrc-1",
        "Confluent-Identity-Pool-Id: pool-2",
    ];
    let with_oauth = setup("", CONFLUENT, &oauth);
    let registry = subjects(&with_oauth).registry;
    assert_eq!(
        client(&registry),
        ["https://idp.test/token", "me", "hunter2", "all"]
    );
    assert_eq!(headers(&registry), expected);
    assert!(!format!("{registry:?} {}", with_oauth.report()).contains("hunter2"));
    assert!(with_oauth.run().secrets().contains(&"hunter2".into()));

    let fixed = [
        "bearer.auth.credentials.source=STATIC_TOKEN\nbearer.auth.token=t",
        ids,
    ];
    assert_eq!(
        headers(&subjects(&setup("", CONFLUENT, &fixed)).registry),
        expected
    );

    assert_has(
        setup("", CONFLUENT, &oauth[..3]).problems(),
        "client.secret: is missing",
    );
    assert_has(setup("", CONFLUENT, &oauth[1..]).problems(), "=OAUTHBEARER");
}

#[test]
fn a_login_is_inherited_from_the_converters_options_or_else_from_the_producer() {
    let inherit = "basic.auth.credentials.source=SASL_INHERIT";
    let auth = |options: &[&str]| subjects(&setup(PLAIN, CONFLUENT, options)).registry.auth;
    assert_eq!(auth(&[inherit]), basic("worker", "p:1"));
    let own = "sasl.jaas.config=PlainLoginModule required username=own password=p2;";
    assert_eq!(auth(&[inherit, own]), basic("own", "p2"));
    assert_has(
        setup("", CONFLUENT, &[inherit]).problems(),
        "needs a username",
    );

    let options = [
        "bearer.auth.credentials.source=SASL_OAUTHBEARER_INHERIT",
        "bearer.auth.logical.cluster=lsrc-1\nbearer.auth.scope=registry",
        "sasl.oauthbearer.token.endpoint.url=https://idp.test/token",
        "sasl.jaas.config=OAuthBearerLoginModule required clientId=me clientSecret=s scope=kafka \
         extension_logicalCluster=lkc-3 extension_identityPoolId=pool-2;",
    ];
    let registry = subjects(&setup("", CONFLUENT, &options)).registry;
    assert_eq!(
        client(&registry),
        ["https://idp.test/token", "me", "s", "registry"]
    );
    let expected = [
        "target-sr-cluster: lsrc-1",
        "Confluent-Identity-Pool-Id: pool-2",
    ];
    assert_eq!(headers(&registry), expected);
}

#[test]
fn apicurios_defaults_are_those_of_its_converter_2_or_3() {
    let in_header = |id: &str| SchemaIdPlace::Headers {
        id: id.into(),
        encoding: "apicurio.value.encoding".into(),
    };
    let (four, eight) = (SchemaIdPlace::Payload(4), SchemaIdPlace::Payload(8));
    let off = "apicurio.registry.headers.enabled=false";
    let as_confluent = "apicurio.registry.as-confluent=true";
    let long = "apicurio.registry.id-handler=io.apicurio.registry.serde.Legacy8ByteIdHandler";
    let on = "apicurio.registry.headers.enabled=true";
    let renamed = "apicurio.registry.headers.value.globalId.name=id";
    // With whether it is the content's id, and whether there are references.
    let cases: [(&[&str], _, _); 9] = [
        (&[V2], in_header("apicurio.value.globalId"), [false, false]),
        (
            &[V2, as_confluent, renamed],
            in_header("id"),
            [false, false],
        ),
        (&[V2, off], eight.clone(), [false, false]),
        (
            &[V2, off, as_confluent, "apicurio.use-id=contentId"],
            four.clone(),
            [false, false],
        ),
        (&[V2, "plugin.version=3.2.5"], four.clone(), [true, true]),
        (&[V2, long], eight, [true, true]),
        (&[V3], four.clone(), [true, true]),
        (
            &[V3, on],
            in_header("apicurio.value.contentId"),
            [true, true],
        ),
        (
            &[
                V3,
                "apicurio.registry.use-id=globalId",
                "apicurio.registry.dereference-schema=true",
            ],
            four,
            [false, false],
        ),
    ];
    for (options, place, flags) in cases {
        let it = apicurio(options);
        let found = (it.id_place, [it.uses_content_id, it.has_references]);
        assert_eq!(found, (place, flags), "{options:?}");
    }
    assert_eq!(apicurio(&[V2, long]).api, ApicurioVersion::V2);
    assert_has(setup("", APICURIO, &[V2]).report(), "plugin.version=3");
    let other_place = |options| apicurio(options).assumption.map(|it| it.other_id_place);
    assert_eq!(other_place(&[V2]), Some(SchemaIdPlace::Payload(4)));
    let settled = [V2, off, as_confluent, "apicurio.registry.use-id=contentId"];
    assert_eq!(other_place(&settled), None);
    assert_eq!(other_place(&[V2, "plugin.version=2"]), None);
    let events = "CloudEventsConverter\ndata.serializer.type=avro";
    let report = setup("", events, &[&format!("avro.{V2}")]).report();
    assert_has(report, "value.converter.avro.plugin.version=3");

    let bare = "apicurio.registry.url=http://r.test";
    assert_has(setup("", APICURIO, &[bare]).problems(), "/apis/registry/v2");
    let completed = subjects(&setup("", APICURIO, &[bare, "plugin.version=[3.1,)"]));
    assert_eq!(completed.registry.urls, ["http://r.test/apis/registry/v3"]);
}

#[test]
fn apicurios_other_options_are_read_or_refused() {
    let options = [
        V2,
        "apicurio.registry.auto-register=true\napicurio.registry.find-latest=true",
        "apicurio.registry.auto-register.if-exists=RETURN",
        "apicurio.registry.artifact-resolver-strategy=io.apicurio.registry.serde.avro.strategy.RecordIdStrategy",
        "apicurio.registry.request.headers.X-Key=hunter2",
        "apicurio.auth.service.url=https://idp.test/\napicurio.auth.realm=bank",
        "apicurio.auth.client.id=me\napicurio.auth.client.secret=hunter3",
    ];
    let all = setup("", APICURIO, &options);
    let (it, report) = (subjects(&all), all.report());
    assert!(it.auto_register && it.strategy == SubjectStrategy::RecordInGroup);
    let keycloak = "https://idp.test/realms/bank/protocol/openid-connect/token";
    assert_eq!(client(&it.registry), [keycloak, "me", "hunter3", ""]);
    assert_eq!(headers(&it.registry), ["X-Key: hunter2"]);
    assert!(!it.registry.apicurio.unwrap().adds_versions);
    let find_latest = "value.converter.apicurio.registry.find-latest";
    assert_eq!(verdict(&report, find_latest), Verdict::NoEffect);
    assert!(!report.to_string().contains("hunter"));

    let user = "apicurio.registry.auth.username=me";
    let login = setup(
        "",
        APICURIO,
        &[V3, user, "apicurio.registry.auth.password=p"],
    );
    assert_eq!(subjects(&login).registry.auth, basic("me", "p"));
    for (option, note) in [
        (user, "password: is missing"),
        ("apicurio.registry.avro.encoding=JSON", "always binary"),
        ("apicurio.registry.tls.trust-all=true", "always checked"),
        (
            "apicurio.registry.tls.certificates=/no/such.pem",
            "/no/such.pem",
        ),
        (
            "apicurio.registry.artifact-resolver-strategy=com.bank.Own",
            "TopicIdStrategy",
        ),
    ] {
        assert_has(setup("", APICURIO, &[V3, option]).problems(), note);
    }
}
