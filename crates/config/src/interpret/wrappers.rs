//! Debezium's BinaryDataConverter and CloudEventsConverter, and the converter inside each.

use super::{Sources, converter};
use crate::keys::Scope;
use crate::reader::{Entry, Reader, choose, variants};
use crate::{
    CloudEventsSettings, Converter, FromHeaders, NameAdjustment, Primitive, Purpose, Verdict,
    Wrapper,
};

const APICURIO: &str = "io.apicurio.registry.utils.converter.AvroConverter";

pub(super) fn binary_data(
    reader: &mut Reader,
    part: &str,
    purpose: Purpose,
) -> (Converter, Option<Wrapper>) {
    let key = format!("{part}.converter.delegate.converter.type");
    let Some(class) = reader.text(&key) else {
        return (Converter::Primitive(Primitive::ByteArray), None);
    };
    let delegate = inner(reader, &key, &class, part, purpose);
    (delegate, Some(Wrapper::BinaryData))
}

pub(super) fn cloud_events(
    reader: &mut Reader,
    part: &str,
    purpose: Purpose,
) -> (Converter, Option<Wrapper>) {
    if part == "key" {
        let note = "CloudEventsConverter would make every key null; use it for values only";
        reader.refuse("key.converter", note);
        return (Converter::String, None);
    }
    let key = |name: &str| format!("value.converter.{name}");
    let [is_avro, has_avro_data] = ["serializer.type", "data.serializer.type"]
        .map(|name| reader.choice(&key(name), &[("json", false), ("avro", true)]) == Some(true));
    if is_avro && !has_avro_data {
        let note = "an Avro event cannot have JSON data; set data.serializer.type=avro too";
        reader.refuse(&key("serializer.type"), note);
    }
    let (options, class) = match has_avro_data {
        true if reader.is_set(&key("avro.apicurio.registry.url")) => ("avro", APICURIO),
        true => ("avro", "io.confluent.connect.avro.AvroConverter"),
        false => ("json", "org.apache.kafka.connect.json.JsonConverter"),
    };
    let data = inner(reader, &key(options), class, part, purpose);
    if is_avro && (data.subjects()).is_some_and(|it| it.use_latest && !it.auto_register) {
        let note = "an Avro event is always written in its own schema; remove the key";
        reader.refuse(&key("avro.use.latest.version"), note);
    }
    let reason = "it is not the format of data.serializer.type";
    reader.no_effect_under(&key(if has_avro_data { "json." } else { "avro." }), reason);
    let mut flag = |name| reader.boolean(&key(name)).unwrap_or_default();
    let (extensions, traces, names_data) = (
        flag("extension.attributes.enable"),
        flag("opentelemetry.tracing.attributes.enable"),
        flag("schema.data.name.source.header.enable"),
    );
    let from_headers = reader.parsed(&key("metadata.source"), |text| {
        let mut from = metadata_source(text)?;
        if traces && !from.trace_parent {
            return Err("tracing attributes need traceparent:header in this list".to_owned());
        }
        from.trace_parent &= traces;
        from.data_schema_name &= names_data;
        Ok(from)
    });
    let adjustment = reader.choice(&key("schema.name.adjustment.mode"), &variants());
    let settings = CloudEventsSettings {
        is_avro,
        extensions,
        schema_name: reader.text(&key("schema.cloudevents.name")),
        schema_name_adjustment: adjustment.unwrap_or(NameAdjustment::Avro),
        from_headers: from_headers.unwrap_or_default(),
    };
    (data, Some(Wrapper::CloudEvents(Box::new(settings))))
}

fn metadata_source(text: &str) -> Result<FromHeaders, String> {
    let mut items = text.split(',').map(str::trim);
    let first = items.next().unwrap_or_default();
    let metadata = choose(first, &[("value", false), ("header", true)])?;
    let mut own = [None; 4];
    for item in items {
        let (name, source) = item.split_once(':').unwrap_or((item, ""));
        let names = [
            ("id", 0),
            ("type", 1),
            ("traceparent", 2),
            ("dataSchemaName", 3),
        ];
        let sources = [("generate", false), ("header", true)];
        own[choose(name.trim(), &names)?] = Some(choose(source.trim(), &sources)?);
    }
    if !metadata && own[..2].contains(&None) {
        return Err("a value has no id or type; add id:generate,type:generate".to_owned());
    }
    let [id, event_type, trace_parent, data_schema_name] = own.map(|it| it.unwrap_or(metadata));
    Ok(FromHeaders {
        metadata,
        id,
        event_type,
        trace_parent,
        data_schema_name,
    })
}

/// Reads the options under `key` as if they were those of the converter itself, and gives each the
/// verdict that it would have there.
fn inner(reader: &mut Reader, key: &str, class: &str, part: &str, purpose: Purpose) -> Converter {
    let plain = format!("{part}.converter");
    let mut alone = Sources {
        worker: Reader::default(),
        connector: Reader::new(reader.place().clone()),
    };
    let named = Entry::new(&plain, class, reader.place().clone());
    alone.connector.insert(&plain, named);
    for option in reader.keys_under(&format!("{key}.")) {
        if let Some(mut entry) = reader.entry(&option).cloned() {
            entry.written = option.replacen(key, &plain, 1);
            alone.connector.insert(&entry.written.clone(), entry);
        }
    }
    if class == APICURIO {
        // Debezium gives it no headers to put the schema's id in.
        let option = format!("{plain}.apicurio.registry.headers.enabled");
        alone.connector.remove(&option);
        let entry = Entry::new("", "false", reader.place().clone());
        alone.connector.insert(&option, entry);
    }
    let (mut converter, wrapper) = converter::read(&mut alone, part, purpose);
    if let Converter::Avro(avro) = &mut converter
        && let Some(apicurio) = &mut avro.subjects.registry.apicurio
        && let Some(assumption) = &mut apicurio.assumption
    {
        assumption.key = format!("{key}.plugin.version");
    }
    if wrapper.is_some() {
        reader.refuse(key, "name a converter that has no other inside it");
    }
    for finding in alone.connector.finish(Scope::Connector) {
        let Some(option) = finding.key.strip_prefix(&plain) else {
            continue;
        };
        let option = format!("{key}{option}");
        // A remedy names the options as they are written here.
        let note = (finding.note).replace(&format!("{plain}."), &format!("{key}."));
        match finding.verdict {
            Verdict::Refused => reader.refuse(&option, note),
            Verdict::NoEffect => reader.no_effect(&option, note),
            Verdict::Honoured if note.is_empty() => drop(reader.verbatim(&option)),
            Verdict::Honoured => {
                reader.verbatim(&option);
                reader.warn(&option, note);
            }
        }
    }
    converter
}
