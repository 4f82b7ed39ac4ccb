use db2stream_config::{ApicurioSettings, ApicurioVersion, RegistrySettings, SchemaIdPlace};
use db2stream_model::{Action, SchemaRegistry};
use db2stream_registry::HttpRegistry;
use serde_json::{Value, json};

use crate::mock::{Mock, assert_error, avro};

const SCHEMA: &str = r#"{"type":"int","connect.type":"int16"}"#;
const REORDERED: &str = r#"{"connect.type":"int16", "type":"int"}"#;
const NO_REFERENCES: (u16, &str) = (200, "[]");
const NO_ARTIFACT: (u16, &str) = (404, r#"{"name":"ArtifactNotFoundException"}"#);

fn client(mock: &Mock, adds_versions: bool) -> HttpRegistry {
    let apicurio = ApicurioSettings {
        api: ApicurioVersion::V3,
        converter: ApicurioVersion::V3,
        assumption: None,
        uses_content_id: false,
        id_place: SchemaIdPlace::Payload(4),
        has_references: true,
        adds_versions,
        group: None,
        artifact: None,
        version: None,
    };
    let settings = RegistrySettings {
        apicurio: Some(apicurio),
        ..mock.settings()
    };
    HttpRegistry::new(&settings).unwrap()
}

/// A page of versions with these global ids and states.
fn versions(count: usize, page: &[(u64, &str)]) -> String {
    let page = page.iter().map(|&(id, state)| {
        json!({"version": id.to_string(), "globalId": id, "contentId": id + 10, "state": state})
    });
    json!({"count": count, "versions": Vec::from_iter(page)}).to_string()
}

#[test]
fn the_version_with_the_same_text_is_taken_before_one_with_the_same_schema() {
    let first = versions(501, &[(1, "ENABLED"), (2, "DEPRECATED")]);
    let second = versions(501, &[(3, "DISABLED")]);
    for (oldest, id) in [(SCHEMA, 1), (r#""int""#, 2)] {
        let mock = Mock::plain(&[
            (200, &first),
            (200, &second),
            (200, REORDERED),
            NO_REFERENCES,
            (200, oldest),
            NO_REFERENCES,
        ]);
        assert_eq!(client(&mock, true).register("a.b/c", &avro(SCHEMA)), Ok(id));
        let lines = Vec::from_iter(mock.requests.try_iter().map(|it| it.line));
        assert_eq!(
            lines[1],
            "GET /groups/a.b/artifacts/c/versions?offset=500&limit=500"
        );
        assert_eq!(lines[2], "GET /ids/contentIds/12");
        assert!(lines.iter().all(|line| line.starts_with("GET")));
    }
}

#[test]
fn of_several_references_with_one_name_the_first_counts() {
    let record = |name: &str, types: &[Value]| {
        let fields = Vec::from_iter(types.iter().map(|it| json!({"name": "f", "type": it})));
        json!({"type": "record", "name": name, "fields": fields})
    };
    let part = record("Sum", &["int".into()]);
    let stored = record("Row", &["Sum".into(), "Sum".into()]).to_string();
    let references =
        ["1", "2"].map(|it| json!({"name": "Sum", "artifactId": "Sum", "version": it}));
    let mock = Mock::plain(&[
        (200, &versions(1, &[(7, "ENABLED")])),
        (200, &stored),
        (200, &json!(references).to_string()),
        (200, r#"{"version":"1","globalId":3,"contentId":13}"#),
        (200, &part.to_string()),
        NO_REFERENCES,
    ]);
    let whole = record("Row", &[part, "Sum".into()]).to_string();
    assert_eq!(client(&mock, true).register("Row", &avro(&whole)), Ok(7));
    let lines = Vec::from_iter(mock.requests.try_iter().map(|it| it.line));
    assert_eq!(lines[3], "GET /groups/default/artifacts/Sum/versions/1");
}

#[test]
fn a_refusal_names_apicurios_options() {
    let huge = r#"{"version":{"version":"1","globalId":2147483648,"contentId":1}}"#;
    for (answer, word) in [
        ((401, ""), "apicurio.registry.auth."),
        (
            (404, r#"{"name":"NotFoundException"}"#),
            "apicurio.registry.url",
        ),
        ((200, "<html>"), "apicurio.registry.url"),
        (
            (409, r#"{"name":"ArtifactAlreadyExistsException"}"#),
            "if-exists",
        ),
        (
            (
                400,
                r#"{"name":"RuleViolationException","title":"BACKWARD"}"#,
            ),
            "BACKWARD",
        ),
        ((200, huge), "2147483648"),
    ] {
        let mock = Mock::plain(&[NO_ARTIFACT, answer, NO_ARTIFACT]);
        assert_error(
            client(&mock, false).register("s", &avro(SCHEMA)),
            Action::Stop,
            &[word],
        );
        let post = mock.requests.try_iter().nth(1).unwrap();
        assert_eq!(post.line, "POST /groups/default/artifacts?ifExists=FAIL");
    }
    let mut empty = client(&Mock::plain(&[NO_ARTIFACT]), true);
    let words = ["apicurio.registry.auto-register=true"];
    assert_error(empty.lookup("s", &avro(SCHEMA)), Action::Stop, &words);
    assert_error(empty.latest("s"), Action::Stop, &words);
    assert_eq!(
        (empty.check_access("s"), empty.schema(1)),
        (Ok(()), Ok(None))
    );
    let mut other = client(&Mock::plain(&[(200, "<html>")]), true);
    assert_error(
        other.check_access("s"),
        Action::Stop,
        &["apicurio.registry.url"],
    );
}
