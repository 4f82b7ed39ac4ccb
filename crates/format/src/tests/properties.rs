//! Random rows, judged by decoders that share no code with the writers.

use apache_avro::types::Value as Avro;
use openssl::bn::{BigNum, BigNumContext};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;
use crate::value::civil_date;

const UNWRAP: [(&str, &str); 2] = [
    ("transforms", "t"),
    (
        "transforms.t.type",
        "io.debezium.transforms.ExtractNewRecordState",
    ),
];

#[derive(Clone, Debug)]
struct Sample {
    integer: i64,
    double: f64,
    real: f32,
    text: Option<String>,
    bytes: Vec<u8>,
    unscaled: i128,
    /// The power of ten of a DECFLOAT that has `unscaled` and then a 1 as its digits.
    exponent: i32,
    flag: bool,
}

fn samples() -> impl Strategy<Value = Sample> {
    let integer = (any::<i64>(), 0..64).prop_map(|(number, shift)| number >> shift);
    let unscaled = (any::<i128>(), 26..128).prop_map(|(number, shift)| number >> shift);
    let text = prop_oneof![
        "(?s).{0,12}",
        "[ -~]{0,40}",
        "[a-z]{0,35}[\"\\\\\n🦀][a-z]{0,20}"
    ];
    let numbers = (
        integer,
        any::<f64>(),
        any::<f32>(),
        unscaled,
        prop_oneof![-40..40, -6176..6111],
    );
    let others = (prop::option::of(text), any::<Vec<u8>>(), any::<bool>());
    (numbers, others).prop_map(
        |((integer, double, real, unscaled, exponent), (text, bytes, flag))| Sample {
            integer,
            double,
            real,
            text,
            bytes,
            unscaled,
            exponent,
            flag,
        },
    )
}

impl Sample {
    fn write(&self, pairs: &[(&str, &str)]) -> (Sent, Registry) {
        let table = items([
            Column::new("INTEGER", DataType::BigInt, false),
            Column::new("DOUBLE", DataType::Double, false),
            Column::new("REAL", DataType::Real, false),
            Column::new("TEXT", DataType::VarChar(999), true),
            Column::new("BYTES", DataType::VarBinary(999), false),
            Column::new(
                "DECIMAL",
                DataType::Decimal {
                    precision: 31,
                    scale: 4,
                },
                false,
            ),
            Column::new("DECFLOAT", DataType::DecFloat { digits: 34 }, false),
            Column::new("FLAG", DataType::Boolean, false),
        ]);
        let decfloat = format!("{}1E{:+}", self.unscaled, self.exponent);
        let mut shop = Shop::new(&[pairs, &UNWRAP].concat(), &table);
        let sent = shop.create(&[
            Value::Integer(1),
            Value::Integer(self.integer),
            Value::Double(self.double),
            Value::Real(self.real),
            self.text.as_deref().map_or(Value::Null, text),
            Value::Bytes(&self.bytes),
            Value::Decimal {
                unscaled: self.unscaled,
                scale: 4,
            },
            Value::DecFloat(decfloat.as_bytes()),
            Value::Boolean(self.flag),
        ]);
        (sent, shop.registry)
    }

    fn decimal_bytes(&self) -> Vec<u8> {
        twos_complement(&self.unscaled.to_string(), 0)
    }

    fn decfloat(&self) -> (i32, Vec<u8>) {
        let bytes = twos_complement(&format!("{}1", self.unscaled), self.exponent.max(0) as u32);
        ((-self.exponent).max(0), bytes)
    }
}

/// The shortest spelling of `digits` times a power of ten, by OpenSSL's arithmetic.
fn twos_complement(digits: &str, exponent: u32) -> Vec<u8> {
    let big = |number| BigNum::from_u32(number).unwrap();
    let mut power = big(0);
    power
        .exp(&big(10), &big(exponent), &mut BigNumContext::new().unwrap())
        .unwrap();
    let number = &BigNum::from_dec_str(digits).unwrap() * &power;
    let negative = number.is_negative();
    let magnitude = if negative {
        &big(0) - &(&number + &big(1))
    } else {
        number
    };
    let bytes = magnitude
        .to_vec_padded(magnitude.num_bits() / 8 + 1)
        .unwrap();
    bytes
        .into_iter()
        .map(|byte| if negative { !byte } else { byte })
        .collect()
}

/// The text of a number, because serde_json does not read every float exactly.
fn number_in<'a>(json: &'a str, field: &str) -> &'a str {
    let (_, rest) = json.split_once(&format!("\"{field}\":")).unwrap();
    rest.split(',').next().unwrap()
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(0xDB2),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn json_reads_back(sample in samples()) {
        let (sent, _) = sample.write(&[]);
        let base64 = openssl::base64::encode_block;
        let (scale, value) = sample.decfloat();
        let json = sent.json();
        prop_assert_eq!(&json["INTEGER"], sample.integer);
        prop_assert_eq!(&json["TEXT"], &json!(sample.text));
        prop_assert_eq!(&json["BYTES"], &json!(base64(&sample.bytes)));
        prop_assert_eq!(&json["DECIMAL"], &json!(base64(&sample.decimal_bytes())));
        prop_assert_eq!(&json["DECFLOAT"], &json!({"scale": scale, "value": base64(&value)}));
        prop_assert_eq!(&json["FLAG"], sample.flag);
        let double: f64 = number_in(sent.value(), "DOUBLE").parse().unwrap();
        let real: f32 = number_in(sent.value(), "REAL").parse().unwrap();
        prop_assert_eq!((double.to_bits(), real.to_bits()), (sample.double.to_bits(), sample.real.to_bits()));
    }

    #[test]
    fn avro_reads_back(sample in samples()) {
        let (sent, registry) = sample.write(&AVRO);
        let (scale, value) = sample.decfloat();
        let text = sample.text.clone().map_or((0, Avro::Null), |text| (1, Avro::String(text)));
        let decfloat = vec![("scale".into(), Avro::Int(scale)), ("value".into(), Avro::Bytes(value))];
        let expected = [
            ("ID", Avro::Int(1)),
            ("INTEGER", Avro::Long(sample.integer)),
            ("DOUBLE", Avro::Double(sample.double)),
            ("REAL", Avro::Float(sample.real)),
            ("TEXT", Avro::Union(text.0, Box::new(text.1))),
            ("BYTES", Avro::Bytes(sample.bytes.clone())),
            ("DECIMAL", Avro::Decimal(sample.decimal_bytes().into())),
            ("DECFLOAT", Avro::Record(decfloat)),
            ("FLAG", Avro::Boolean(sample.flag)),
        ];
        let expected = expected.map(|(name, value)| (name.to_owned(), value));
        prop_assert_eq!(registry.decode(&sent.value), Avro::Record(expected.into()));
    }

    #[test]
    fn days_and_dates_are_inverses(days in -719_162..=2_932_896_i32) {
        let (year, month, day) = civil_date(days.into());
        prop_assert_eq!(date(year as u16, month as u8, day as u8).epoch_days(), days);
    }

    #[test]
    fn any_instant_can_be_written_and_ordinary_ones_read_back(millis in any::<i64>(), shift in 0..30_u32) {
        let millis: i64 = millis >> shift;
        let pattern = db2stream_config::transforms::DatePattern::parse("G yyyy-MM-dd HH:mm:ss.SSS").unwrap();
        let mut text = Vec::new();
        crate::java::write_date(&pattern.0, millis, &mut text);
        if shift > 0 {
            prop_assert_eq!(crate::java::parse_date(&pattern, str::from_utf8(&text).unwrap()), Some(millis));
        }
    }
}
