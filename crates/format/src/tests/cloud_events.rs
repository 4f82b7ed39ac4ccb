use apache_avro::types::Value as Avro;
use db2stream_model::SnapshotMarker;
use serde_json::json;

use super::avro::decoded;
use super::converters::UNWRAP;
use super::*;

const NO_EXTENSIONS: (&str, &str) = ("value.converter.extension.attributes.enable", "false");
const NO_SCHEMAS: (&str, &str) = ("value.converter.json.schemas.enable", "false");
const AVRO_DATA: [(&str, &str); 2] = [
    ("value.converter.data.serializer.type", "avro"),
    (
        "value.converter.avro.schema.registry.url",
        "http://user:secret@localhost:8081",
    ),
];

fn shop_with(pairs: &[(&str, &str)]) -> Shop {
    let converter = [
        ("database.dbname", "SHOPDB"),
        (
            "value.converter",
            "io.debezium.converters.CloudEventsConverter",
        ),
    ];
    Shop::new(&[&converter, pairs].concat(), &items([]))
}

#[test]
fn the_bytes_are_debeziums() {
    let start = concat!(
        r#"{"id":"name:shop;change_lsn:00000000:00000000:00000000000000ab;commit_lsn:00000000:00000000:0000000000000100","#,
        r#""source":"/debezium/db2/shop","specversion":"1.0","type":"io.debezium.connector.db2.DataChangeEvent","#,
        r#""time":"2023-11-14T22:13:20.123Z","datacontenttype":"application/json","#,
    );
    let rest = concat!(
        r#""iodebeziumop":"c","iodebeziumversion":""#,
        env!("CARGO_PKG_VERSION"),
        r#"","iodebeziumconnector":"db2","iodebeziumname":"shop","iodebeziumtsms":"1700000000123","#,
        r#""iodebeziumsnapshot":"false","iodebeziumdb":"SHOPDB","iodebeziumsequence":null,"#,
        r#""iodebeziumtsus":"1700000000123456","iodebeziumtsns":"1700000000123456789","#,
        r#""iodebeziumschema":"SALES","iodebeziumtable":"ITEMS","#,
        r#""iodebeziumchangelsn":"00000000:00000000:00000000000000ab","#,
        r#""iodebeziumcommitlsn":"00000000:00000000:0000000000000100","iodebeziumtxid":null,"#,
        r#""iodebeziumtxtotalorder":null,"iodebeziumtxdatacollectionorder":null,"#,
        r#""data":{"schema":{"type":"struct","fields":[{"type":"struct","fields":[{"type":"int32","optional":false,"field":"ID"}],"#,
        r#""optional":true,"name":"shop.SALES.ITEMS.Value","field":"before"},{"type":"struct","fields":[{"type":"int32","#,
        r#""optional":false,"field":"ID"}],"optional":true,"name":"shop.SALES.ITEMS.Value","field":"after"}],"optional":false,"#,
        r#""name":"io.debezium.connector.db2.Data"},"payload":{"before":null,"after":{"ID":7}}}}"#,
    );
    let value = |pairs| {
        shop_with(pairs)
            .create(&[Value::Integer(7)])
            .value()
            .to_owned()
    };
    assert_eq!(value(&[]), format!("{start}{rest}"));
    assert_eq!(
        value(&[NO_EXTENSIONS, NO_SCHEMAS]),
        format!(r#"{start}"data":{{"before":null,"after":{{"ID":7}}}}}}"#)
    );
}

#[test]
fn each_row_of_a_snapshot_has_an_id_of_its_own() {
    let mut shop = shop_with(&[]);
    let ids = [(); 2].map(|()| {
        let (after, marker) = (&[Value::Integer(7)][..], SnapshotMarker::True);
        let sent = shop.write(Operation::Read { after, marker }).unwrap();
        sent[0].json()["id"].as_str().unwrap().to_owned()
    });
    let start = "name:shop;change_lsn:null;commit_lsn:00000000:00000000:0000000000000100;event:";
    assert!(ids.iter().all(|id| id.starts_with(start)), "{ids:?}");
    assert_ne!(ids[0], ids[1]);
    let streamed = shop.create(&[Value::Integer(8)]);
    assert!(!streamed.value().contains(";event:"));
}

#[test]
fn the_two_events_of_a_key_change_have_two_ids() {
    let sent = shop_with(&[]).update(&[Value::Integer(7)], &[Value::Integer(8)]);
    let [delete, create] = [0, 2].map(|at| sent[at].json()["id"].as_str().unwrap().to_owned());
    assert_eq!(create, format!("{delete};new_key"));
}

#[test]
fn avro_data_goes_into_a_json_or_an_avro_event() {
    let expected = json!({"before": null, "after": {"ID": 7}});
    let mut shop = shop_with(&AVRO_DATA);
    let sent = shop.create(&[Value::Integer(7)]);
    let url = r#""application/avro","dataschema":"http://localhost:8081/schemas/ids/0","#;
    assert!(sent.value().contains(url) && sent.value().ends_with(r#""data":"AAAAAAAAAg4="}"#));

    let mut shop = shop_with(&[
        AVRO_DATA[0],
        AVRO_DATA[1],
        ("value.converter.serializer.type", "avro"),
    ]);
    let sent = shop.create(&[Value::Integer(7)]);
    let Avro::Record(mut fields) = shop.registry.decode(&sent.value) else {
        panic!("no record");
    };
    let Some((_, Avro::Bytes(data))) = fields.pop() else {
        panic!("no data");
    };
    assert_eq!(decoded(&shop, &Some(data)), expected);
    let texts = shop.registry.schemas().into_iter().map(|it| it.1 + "\n");
    assert_eq!(
        String::from_iter(texts),
        include_str!("confluent/cloud_events.txt")
    );
    let subjects = Vec::from_iter(shop.registry.schemas().into_iter().map(|it| it.0));
    assert_eq!(
        subjects,
        ["shop.SALES.ITEMS-data-value", "shop.SALES.ITEMS-value"]
    );
}

#[test]
fn markers_are_null_but_a_row_never_becomes_a_tombstone() {
    let mut shop = shop_with(&[("provide.transaction.metadata", "true")]);
    let sent = shop.delete(&[Value::Integer(7)]);
    let is_null = Vec::from_iter(sent.iter().map(|it| it.value.is_none()));
    assert_eq!(is_null, [true, false, true]);
    assert_eq!(sent[1].json()["iodebeziumtxtotalorder"], "1");
    let error = shop_with(&UNWRAP).refusal(&[Value::Integer(7)]);
    assert!(error.contains("a record that has no source"), "{error}");
}

#[test]
fn metadata_can_come_from_headers() {
    let mut shop = shop_with(&[
        ("value.converter.metadata.source", "header,type:generate"),
        (
            "value.converter.opentelemetry.tracing.attributes.enable",
            "true",
        ),
        (
            "value.converter.schema.data.name.source.header.enable",
            "true",
        ),
        ("transforms", "h,t"),
        (
            "transforms.h.type",
            "org.apache.kafka.connect.transforms.HeaderFrom$Value",
        ),
        ("transforms.h.fields", "source,op,op,op,op"),
        (
            "transforms.h.headers",
            "source,op,id,traceparent,dataSchemaName",
        ),
        ("transforms.h.operation", "copy"),
        UNWRAP[1],
    ]);
    let sent = shop.create(&[Value::Integer(7)]);
    let start = concat!(
        r#"{"id":"c","source":"/debezium/db2/shop","specversion":"1.0","#,
        r#""type":"io.debezium.connector.db2.DataChangeEvent","time":"2023-11-14T22:13:20.123Z","#,
        r#""datacontenttype":"application/json","traceparent":"c","iodebeziumop":"c","#,
    );
    let end = concat!(
        r#""iodebeziumtxdatacollectionorder":null,"data":{"schema":{"type":"struct","fields":[{"type":"int32","#,
        r#""optional":false,"field":"ID"}],"optional":false,"name":"c"},"payload":{"ID":7}}}"#,
    );
    assert!(
        sent.value().starts_with(start) && sent.value().ends_with(end),
        "{}",
        sent.value()
    );
    assert_eq!(sent.json()["iodebeziumtable"], "ITEMS");
}
