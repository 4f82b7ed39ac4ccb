//! The work that no connector can avoid, each half in a process of its own.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use db2stream_config::ConnectorSettings;
use integration_tests::{DEADLINE, Database, Message, Pipeline, Usage, from_script};
use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode::QueueFull;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::{Measurement, PARTITIONS, TABLE};

#[derive(clap::Subcommand)]
pub enum Floor {
    Fetch { url: String, cd_table: String },
    Send { topic: String, records: PathBuf },
}

impl Floor {
    pub fn run(&self) -> Result<()> {
        let measurement = match self {
            Self::Fetch { url, cd_table } => measured(|| fetch(url, cd_table))?,
            Self::Send { topic, records } => {
                let (broker, records) = (from_script("KAFKA_BOOTSTRAP")?, fs::read(records)?);
                measured(|| send(&broker, topic, &records))?
            }
        };
        println!("{}", serde_json::to_string(&measurement)?);
        Ok(())
    }
}

pub(super) fn measure_fetch(pipeline: &mut Pipeline) -> Result<Measurement> {
    let names = pipeline.db2.query(&format!(
        "SELECT CD_OWNER, CD_TABLE FROM ASNCDC.IBMSNAP_REGISTER WHERE SOURCE_TABLE = '{TABLE}'"
    ))?;
    let names: Vec<_> = names.iter().flatten().filter_map(|n| n.as_str()).collect();
    let url = format!(
        "db2://db2inst1:example@{}/TESTDB",
        pipeline.database.address()
    );
    in_own_process(&["fetch", &url, &names.join(".")])
}

pub(super) fn measure_send(pipeline: &Pipeline, records: &Path) -> Result<Measurement> {
    let topic = pipeline.topic("FLOOR");
    pipeline.broker.create_topic(&topic, PARTITIONS, &[])?;
    let measurement = in_own_process(&["send", &topic, &records.to_string_lossy()])?;
    let events = pipeline.broker.count(&topic)?;
    Ok(Measurement {
        events,
        ..measurement
    })
}

fn in_own_process(arguments: &[&str]) -> Result<Measurement> {
    let mut command = Command::new(std::env::current_exe()?);
    command
        .arg("floor")
        .args(arguments)
        .stderr(Stdio::inherit());
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "the floor failed to {}",
        arguments[0]
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn measured(work: impl FnOnce() -> Result<u64>) -> Result<Measurement> {
    let cpu_seconds = || anyhow::Ok(Usage::of(std::process::id())?.cpu_seconds);
    let (start, cpu_before) = (Instant::now(), cpu_seconds()?);
    Ok(Measurement {
        events: work()?,
        seconds: start.elapsed().as_secs_f64(),
        cpu_seconds: cpu_seconds()? - cpu_before,
        peak_rss_bytes: None,
    })
}

/// One cursor over the whole CD table, into the bound arrays, which nothing reads.
fn fetch(url: &str, cd_table: &str) -> Result<u64> {
    let mut client = Database::at(url)?.connect("")?;
    let sql = format!(
        "SELECT * FROM {cd_table} ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ FOR READ ONLY"
    );
    let mut cursor = client.connection.open_cursor(&sql, &[])?;
    let mut rows = 0;
    while let Some(block) = cursor.fetch_block()? {
        rows += block as u64;
    }
    Ok(rows)
}

/// Sends ready-made records with the properties that the connector gives its own producer.
fn send(broker: &str, topic: &str, records: &[u8]) -> Result<u64> {
    let settings = ConnectorSettings::from_pairs(&[("bootstrap.servers", broker)])?;
    let mut config = ClientConfig::new();
    for (name, value) in db2stream_kafka::producer_properties(&settings.kafka) {
        config.set(name, value.expose());
    }
    let producer: BaseProducer = config.create()?;

    let mut fields = Fields(records);
    let mut sent = 0;
    while let Some(&[count]) = fields.next() {
        let mut next = || fields.next().context("the file of records is cut short");
        let mut record = BaseRecord::to(topic).key(next()?).payload(next()?);
        let mut headers = OwnedHeaders::new_with_capacity(count.into());
        for _ in 0..count {
            let (key, value) = (str::from_utf8(next()?)?, Some(next()?));
            headers = headers.insert(Header { key, value });
        }
        record = record.headers(headers);
        let deadline = std::cell::LazyCell::new(|| Instant::now() + DEADLINE);
        while let Err((error, back)) = producer.send(record) {
            if error.rdkafka_error_code() != Some(QueueFull) || Instant::now() > *deadline {
                bail!(error);
            }
            producer.poll(Duration::from_millis(1));
            record = back;
        }
        sent += 1;
        if sent % 256 == 0 {
            producer.poll(Duration::ZERO);
        }
    }
    let deadline = Instant::now() + DEADLINE;
    while producer.in_flight_count() > 0 && Instant::now() < deadline {
        producer.poll(Duration::from_millis(1));
    }
    Ok(sent)
}

/// The connector's records, each as fields with a length in front: the number of headers, the key,
/// the value, then each header's name and value.
pub(super) struct RecordFile(BufWriter<File>);

impl RecordFile {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self(BufWriter::new(File::create(path)?)))
    }

    /// Returns the size of the record's key, value and headers.
    pub fn append(&mut self, record: &Message) -> Result<u64> {
        self.field(&[u8::try_from(record.headers.len())?])?;
        let headers = record.headers.iter();
        [record.key.as_deref(), record.value.as_deref()]
            .into_iter()
            .chain(headers.flat_map(|(name, value)| [Some(name.as_bytes()), value.as_deref()]))
            .map(|field| self.field(field.context("an insert event has no null part")?))
            .sum()
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }

    fn field(&mut self, bytes: &[u8]) -> Result<u64> {
        self.0
            .write_all(&u32::try_from(bytes.len())?.to_le_bytes())?;
        self.0.write_all(bytes)?;
        Ok(bytes.len() as u64)
    }
}

struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (field, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0 = rest;
        Some(field)
    }
}
