use db2stream_model::TransactionProgress;
use serde_json::json;

use super::*;

const METADATA: (&str, &str) = ("provide.transaction.metadata", "true");

fn end(shop: &mut Shop) -> Vec<Sent> {
    let mut sink = Collected::default();
    shop.formatter.end_transaction(&mut sink).unwrap();
    sink.0
}

#[test]
fn begin_and_end_frame_the_numbered_events() {
    let mut shop = Shop::new(&[METADATA], &stock());
    let id = Lsn::new(shop.commit).to_string();
    let sent = shop.update(&item(1, "a"), &item(2, "a"));
    let frame = |status, count: Json, tables: Json| {
        let ms = COMMIT_TIME_NS / 1_000_000;
        json!({"status": status, "id": id, "event_count": count, "data_collections": tables, "ts_ms": ms})
            .to_string()
    };
    assert_eq!(
        (sent[0].topic.as_str(), sent[0].headers.len()),
        ("shop.transaction", 0)
    );
    assert_eq!(sent[0].key(), json!({"id": id}).to_string());
    assert_eq!(sent[0].value(), frame("BEGIN", Json::Null, Json::Null));
    assert_eq!(
        sent[3].json()["transaction"],
        json!({"id": id, "total_order": 2, "data_collection_order": 2})
    );

    shop.commit += 1;
    let sent = shop.delete(&item(2, "a"));
    let tables = json!([{"data_collection": "SALES.ITEMS", "event_count": 2}]);
    assert_eq!(sent[0].value(), frame("END", json!(2), tables));
    assert_eq!(sent[1].json()["status"], "BEGIN");
    assert_eq!(sent[2].json()["transaction"]["total_order"], 1);

    assert_eq!(end(&mut shop)[0].json()["event_count"], 1);
    assert!(end(&mut shop).is_empty());
    assert_eq!(shop.formatter.transaction(), None);
}

#[test]
fn a_resumed_transaction_goes_on_counting() {
    let mut first = Shop::new(&[METADATA], &stock());
    first.delete(&item(1, "a"));
    let mut progress = first.formatter.transaction().unwrap();
    assert_eq!(progress.events_by_table, [("SALES.ITEMS".to_owned(), 1)]);
    progress.events_by_table.push(("SALES.GONE".into(), 4));

    let mut second = Shop::new(&[METADATA], &stock());
    second.formatter.resume_transaction(progress);
    let block = second.create(&item(2, "b")).json()["transaction"].take();
    assert_eq!(
        (&block["total_order"], &block["data_collection_order"]),
        (&json!(6), &json!(2))
    );
    assert_eq!(end(&mut second)[0].json()["event_count"], 6);
}

#[test]
fn nothing_is_framed_without_metadata_or_without_events() {
    let mut off = Shop::new(&[], &stock());
    let id = Lsn::new(1).to_string();
    off.formatter.resume_transaction(TransactionProgress {
        id,
        events_by_table: Vec::new(),
    });
    off.create(&item(1, "a"));
    assert!(end(&mut off).is_empty());

    let mut skipping = Shop::new(&[METADATA, ("skipped.operations", "d")], &stock());
    assert!(skipping.delete(&item(1, "a")).is_empty());
    assert!(end(&mut skipping).is_empty());
}

#[test]
fn tables_are_listed_as_a_java_hash_map_that_stays_grown_lists_them() {
    let mut shop = Shop::new(&[METADATA], &stock());
    let mut listed = |tables: usize| {
        shop.commit += 1;
        for slot in 0..tables {
            let mut table = stock();
            table.id.name = format!("T{}", slot * 7);
            shop.formatter.define_table(slot, &table, &[0]).unwrap();
            shop.slot = slot;
            shop.delete(&item(1, "a"));
        }
        let end = end(&mut shop)[0].json();
        let tables = end["data_collections"].as_array().unwrap().iter();
        let names = tables.map(|table| table["data_collection"].as_str().unwrap());
        names.collect::<String>().replace("SALES.T", " ")
    };
    assert_eq!(listed(4), " 0 14 7 21");
    assert_eq!(listed(14), " 28 0 35 14 49 42 21 77 56 84 63 91 70 7");
    assert_eq!(listed(4), " 0 14 21 7");
}
