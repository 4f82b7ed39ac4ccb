//! Reads Avro in Confluent's framing, with no code in common with the connector's writer.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use integration_tests::Subject;
use serde_json::{Map, Value as Json, json};

/// The schema's text and the datum. Bytes and floating-point numbers become hex, so no bit is lost.
pub fn decode<'s>(subjects: &'s [Subject], framed: &[u8]) -> Result<(&'s str, Json)> {
    let Some((&[0, id @ ..], data)) = framed.split_first_chunk::<5>() else {
        bail!("not an Avro record: {}", hex::encode(framed));
    };
    let subject = subjects
        .iter()
        .find(|subject| subject.id == u32::from_be_bytes(id));
    let text = &subject
        .context("the record's schema is not registered")?
        .schema;
    let schema = serde_json::from_str(text)?;
    let mut reader = Reader {
        data,
        records: HashMap::new(),
    };
    reader.note_records(&schema);
    let datum = reader.datum(&schema)?;
    ensure!(reader.data.is_empty(), "bytes follow the Avro datum");
    Ok((text, datum))
}

struct Reader<'a> {
    data: &'a [u8],
    /// By name without the namespace.
    records: HashMap<&'a str, &'a Json>,
}

impl<'a> Reader<'a> {
    fn note_records(&mut self, schema: &'a Json) {
        match schema {
            Json::Array(parts) => parts.iter().for_each(|part| self.note_records(part)),
            Json::Object(members) => {
                if let (Some("record"), Some(name)) =
                    (schema["type"].as_str(), schema["name"].as_str())
                {
                    self.records.insert(name, schema);
                }
                members.values().for_each(|part| self.note_records(part));
            }
            _ => {}
        }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.data
            .split_off(..count)
            .context("the Avro datum is cut short")
    }

    fn long(&mut self) -> Result<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            zigzag |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        bail!("an Avro number is too long")
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.long()?.try_into()?;
        self.take(length)
    }

    fn datum(&mut self, schema: &'a Json) -> Result<Json> {
        if let Json::Array(branches) = schema {
            let branch = branches.get(usize::try_from(self.long()?)?);
            return self.datum(branch.context("no such branch of a union")?);
        }
        Ok(
            match schema
                .as_str()
                .or(schema["type"].as_str())
                .unwrap_or_default()
            {
                "null" => Json::Null,
                "boolean" => json!(self.take(1)?[0] == 1),
                "int" | "long" => json!(self.long()?),
                "float" => json!(hex::encode(self.take(4)?)),
                "double" => json!(hex::encode(self.take(8)?)),
                "bytes" => json!(hex::encode(self.bytes()?)),
                "string" => json!(str::from_utf8(self.bytes()?)?),
                "array" => {
                    let mut items = Vec::new();
                    while let count @ 1.. = self.long()? {
                        for _ in 0..count {
                            items.push(self.datum(&schema["items"])?);
                        }
                    }
                    items.into()
                }
                "record" => {
                    let mut fields = Map::new();
                    for field in schema["fields"].as_array().into_iter().flatten() {
                        let name = field["name"].as_str().unwrap_or_default();
                        fields.insert(name.into(), self.datum(&field["type"])?);
                    }
                    fields.into()
                }
                name => {
                    let record = name
                        .rsplit('.')
                        .next()
                        .and_then(|name| self.records.get(name));
                    self.datum(record.with_context(|| format!("unknown Avro type {schema}"))?)?
                }
            },
        )
    }
}
