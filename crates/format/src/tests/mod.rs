//! Tests through the public API, on a small shop's tables.

mod apicurio;
mod avro;
mod cloud_events;
mod collisions;
mod columns;
mod converters;
mod events;
mod general;
mod headers;
mod java;
mod json_schema;
mod key_samples;
mod leaks;
mod outbox;
mod privacy;
mod properties;
mod protobuf;
mod published;
mod reshaping;
mod scripts;
mod timezones;
mod transactions;
mod transforms;
mod types;
mod values;

use std::sync::{Arc, Mutex};

use db2stream_config::ConnectorSettings;
use db2stream_model::{
    Change, Code, Column, DataType, Date, Error, Lsn, Operation, Record, RecordSink, Result, Rows,
    SchemaRegistry, SchemaText, Table, TableId, Targets, Time, Value,
};
use serde_json::Value as Json;

use crate::{Formatter, Registries};

const COMMIT_TIME_NS: i64 = 1_700_000_000_123_456_789;
const MAX_VALUE: usize = 6 << 20;
const AVRO: [(&str, &str); 4] = [
    ("key.converter", "io.confluent.connect.avro.AvroConverter"),
    ("key.converter.schema.registry.url", "http://localhost:8081"),
    ("value.converter", "io.confluent.connect.avro.AvroConverter"),
    (
        "value.converter.schema.registry.url",
        "http://localhost:8081",
    ),
];

#[derive(Clone, Debug)]
struct Sent {
    topic: String,
    partition: Option<i32>,
    timestamp: Option<i64>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<String>)>,
}

fn shown(bytes: &Option<Vec<u8>>) -> &str {
    bytes
        .as_deref()
        .map_or("<none>", |bytes| str::from_utf8(bytes).unwrap())
}

impl Sent {
    fn key(&self) -> &str {
        shown(&self.key)
    }

    fn value(&self) -> &str {
        shown(&self.value)
    }

    fn json(&self) -> Json {
        serde_json::from_str(self.value()).unwrap()
    }

    /// The exact text of the envelope's `after`.
    fn after(&self) -> &str {
        let (_, rest) = self.value().split_once(r#""after":"#).unwrap();
        rest.rsplit_once(r#","source":{"version""#).unwrap().0
    }

    /// The headers other than the context, as `name=value`.
    fn own_headers(&self) -> Vec<String> {
        let own = self
            .headers
            .iter()
            .filter(|(name, _)| !name.contains(".context."));
        own.map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or("<none>")))
            .collect()
    }
}

#[derive(Default)]
struct Collected(Vec<Sent>);

impl RecordSink for Collected {
    fn send(&mut self, record: Record<'_>) -> Result<()> {
        if record.value.is_some_and(|value| value.len() > MAX_VALUE) {
            return Err(Error::new(
                Code::RecordTooLarge,
                "the record is too large",
                "Raise the limit.",
            ));
        }
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let headers = record.headers.iter();
        self.0.push(Sent {
            topic: record.topic.to_owned(),
            partition: record.partition,
            timestamp: record.timestamp,
            key: record.key.map(<[u8]>::to_vec),
            value: record.value.map(<[u8]>::to_vec),
            headers: headers
                .map(|header| (header.name.to_owned(), header.value.map(text)))
                .collect(),
        });
        Ok(())
    }
}

/// A registry in memory. A schema's id is its index.
#[derive(Clone, Default)]
struct Registry(Arc<Mutex<RegistryState>>);

#[derive(Default)]
struct RegistryState {
    schemas: Vec<(String, String)>,
    down: bool,
}

impl Registry {
    fn schemas(&self) -> Vec<(String, String)> {
        self.0.lock().unwrap().schemas.clone()
    }

    fn last(&self, wanted: impl Fn(&(String, String)) -> bool) -> Result<(u32, String)> {
        let schemas = self.schemas();
        let id = schemas
            .iter()
            .rposition(wanted)
            .ok_or(Error::permanent("not registered", ""))?;
        Ok((id as u32, schemas[id].1.clone()))
    }

    /// Decodes a payload with `apache-avro`.
    fn decode(&self, payload: &Option<Vec<u8>>) -> apache_avro::types::Value {
        let (header, mut datum) = payload.as_deref().unwrap().split_first_chunk().unwrap();
        let [0, id @ ..]: [u8; 5] = *header else {
            panic!("no magic byte");
        };
        let text = &self.schemas()[u32::from_be_bytes(id) as usize].1;
        let schema = apache_avro::Schema::parse_str(text).unwrap();
        let reader = apache_avro::reader::datum::GenericDatumReader::builder(&schema);
        let value = reader.build().unwrap().read_value(&mut datum).unwrap();
        assert!(datum.is_empty());
        value
    }
}

impl SchemaRegistry for Registry {
    fn register(&mut self, subject: &str, schema: &SchemaText) -> Result<u32> {
        let mut state = self.0.lock().unwrap();
        if state.down {
            return Err(Error::transient("the registry is down", ""));
        }
        state
            .schemas
            .push((subject.to_owned(), schema.text.clone()));
        Ok(state.schemas.len() as u32 - 1)
    }

    fn lookup(&mut self, subject: &str, schema: &SchemaText) -> Result<u32> {
        Ok(self
            .last(|known| known.0 == subject && known.1 == schema.text)?
            .0)
    }

    fn latest(&mut self, subject: &str) -> Result<(u32, String)> {
        self.last(|known| known.0 == subject)
    }

    fn existing(&mut self, subject: &str) -> Result<Option<(u32, String)>> {
        Ok(self.latest(subject).ok())
    }
}

fn settings(pairs: &[(&str, &str)]) -> Result<ConnectorSettings, String> {
    let mut all = vec![("topic.prefix", "shop")];
    if !pairs.contains(&AVRO[0]) {
        all.push(("key.converter.schemas.enable", "false"));
        all.push(("value.converter.schemas.enable", "false"));
    }
    all.extend(pairs);
    ConnectorSettings::from_pairs(&all).map_err(|problems| problems.to_string())
}

/// A formatter with one table, in slot 0.
struct Shop {
    formatter: Formatter,
    registry: Registry,
    slot: usize,
    commit: u128,
}

type Cells<'a> = &'a [Value<'a>];

impl Shop {
    fn new(pairs: &[(&str, &str)], table: &Table) -> Self {
        let registry = Registry::default();
        let registries = Registries {
            key: Some(Box::new(registry.clone())),
            value: Some(Box::new(registry.clone())),
        };
        let settings = settings(pairs).unwrap().format;
        let mut formatter = Formatter::new(&settings, "SHOPDB", registries).unwrap();
        formatter.define_table(0, table, &table.key).unwrap();
        Self {
            formatter,
            registry,
            slot: 0,
            commit: 0x100,
        }
    }

    /// Fails the test if an error comes with records.
    fn write(&mut self, operation: Operation<Cells<'_>>) -> Result<Vec<Sent>> {
        let mut rows = Rows::default();
        let operation = operation.map(|cells| rows.push_values(cells.iter().copied()));
        let streaming = !matches!(operation, Operation::Read { .. });
        let change = Change {
            targets: Targets::ALL,
            unit_of_work: None,
            table: self.slot,
            commit: Lsn::new(self.commit),
            intent: streaming.then_some(Lsn::new(0xAB)),
            time_ns: COMMIT_TIME_NS,
            operation: operation.map(|index| rows.row(index)),
        };
        let mut sink = Collected::default();
        let result = self.formatter.write(&change, &mut sink);
        assert!(result.is_ok() || sink.0.is_empty());
        result.map(|()| sink.0)
    }

    fn create(&mut self, after: Cells<'_>) -> Sent {
        let sent = self.write(Operation::Create { after }).unwrap();
        <[Sent; 1]>::try_from(sent).map(|[only]| only).unwrap()
    }

    fn refusal(&mut self, after: Cells<'_>) -> String {
        self.write(Operation::Create { after })
            .unwrap_err()
            .to_string()
    }

    fn update(&mut self, before: Cells<'_>, after: Cells<'_>) -> Vec<Sent> {
        let (before, old_key_taken) = (Some(before), false);
        self.write(Operation::Update {
            before,
            after,
            old_key_taken,
        })
        .unwrap()
    }

    fn delete(&mut self, before: Cells<'_>) -> Vec<Sent> {
        self.write(Operation::Delete { before }).unwrap()
    }

    fn warned(&self, parts: &[&str]) -> bool {
        let mut warnings = self.formatter.warnings();
        warnings.any(|warning| parts.iter().all(|part| warning.contains(part)))
    }
}

fn with_default(mut column: Column, default: &str) -> Column {
    column.default = Some(default.to_owned());
    column
}

/// `SALES.ITEMS` with an integer key `ID` and these further columns.
fn items(columns: impl IntoIterator<Item = Column>) -> Table {
    let id = Column::new("ID", DataType::Integer, false);
    let columns = [id].into_iter().chain(columns).collect();
    Table::new(TableId::new("SALES", "ITEMS"), columns, vec![0])
}

/// With a nullable `NAME`, and a nullable `STOCK` whose default is 5.
fn stock() -> Table {
    items([
        Column::new("NAME", DataType::VarChar(20), true),
        with_default(Column::new("STOCK", DataType::SmallInt, true), "5"),
    ])
}

fn item(id: i64, name: &str) -> [Value<'_>; 3] {
    [Value::Integer(id), text(name), Value::Null]
}

fn text(text: &str) -> Value<'_> {
    Value::Text(text.as_bytes())
}

fn date(year: u16, month: u8, day: u8) -> Date {
    Date { year, month, day }
}

fn time(hour: u8, minute: u8, second: u8, picosecond: u64) -> Time {
    Time {
        hour,
        minute,
        second,
        picosecond,
    }
}
