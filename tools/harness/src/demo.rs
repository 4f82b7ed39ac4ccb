//! A small shop on the simulator, and its change events as a consumer sees them.

use std::collections::HashMap;
use std::io::{Write, stdout};

use anyhow::{Context, Result, ensure};
use integration_tests::{Broker, Database, Message, Pipeline, Process};
use rdkafka::mocking::MockCluster;
use serde_json::Value as Json;

const TABLES: [(&str, &str); 3] = [
    (
        "CUSTOMERS",
        "ID INTEGER NOT NULL PRIMARY KEY, NAME VARCHAR(40) NOT NULL, CITY VARCHAR(40)",
    ),
    (
        "PRODUCTS",
        "SKU VARCHAR(12) NOT NULL PRIMARY KEY, PRICE DECIMAL(9,2) NOT NULL, STOCK INTEGER NOT NULL",
    ),
    (
        "ORDERS",
        "ID INTEGER NOT NULL PRIMARY KEY, CUSTOMER INTEGER NOT NULL, SKU VARCHAR(12) NOT NULL, \
         STATUS VARCHAR(10) NOT NULL",
    ),
];

const STOCK: [&str; 2] = [
    "INSERT INTO $S.CUSTOMERS VALUES (1, 'Corner Café', 'Zürich'), (2, 'Harbour Deli', 'Oslo')",
    "INSERT INTO $S.PRODUCTS VALUES ('TEA', 4.50, 120), ('COFFEE', 9.90, 80), ('COCOA', 6.25, 0)",
];

const TRADE: [(&str, &[&str]); 4] = [
    (
        "An order, as one transaction over two tables",
        &[
            "INSERT INTO $S.ORDERS VALUES (1001, 1, 'COFFEE', 'NEW')",
            "UPDATE $S.PRODUCTS SET STOCK = STOCK - 1 WHERE SKU = 'COFFEE'",
        ],
    ),
    (
        "An update carries the row before and after",
        &["UPDATE $S.PRODUCTS SET PRICE = PRICE + 0.40 WHERE STOCK > 0"],
    ),
    (
        "A delete is followed by a tombstone, so that compaction drops the key",
        &["DELETE FROM $S.PRODUCTS WHERE SKU = 'COCOA'"],
    ),
    (
        "A changed key ends the old key and starts the new one",
        &["UPDATE $S.CUSTOMERS SET ID = 20 WHERE ID = 2"],
    ),
];

const WHILE_STOPPED: [&str; 2] = [
    "UPDATE $S.ORDERS SET STATUS = 'SHIPPED' WHERE ID = 1001",
    "INSERT INTO $S.ORDERS VALUES (1002, 20, 'TEA', 'NEW')",
];

pub fn run(bootstrap: Option<&str>) -> Result<()> {
    let embedded = match bootstrap {
        Some(_) => None,
        None => Some(MockCluster::new(1)?),
    };
    let embedded_address = embedded.as_ref().map(MockCluster::bootstrap_servers);
    let address = embedded_address
        .as_deref()
        .or(bootstrap)
        .unwrap_or_default();
    let mut shop = Shop::open(Broker::at(address)?)?;
    if let Some(cluster) = &embedded {
        // This broker cannot create topics on request.
        let tables = TABLES.map(|(table, _)| shop.pipeline.topic(table));
        let others = [shop.pipeline.offsets_topic(), &shop.pipeline.name];
        for topic in tables.iter().map(String::as_str).chain(others) {
            cluster.create_topic(topic, 1, 1)?;
        }
    }
    let kind = embedded.as_ref().map_or("", |_| " (embedded)");
    writeln!(
        stdout(),
        "Db2 (simulated)  {}",
        shop.pipeline.database.address()
    )?;
    writeln!(stdout(), "Kafka            {address}{kind}")?;
    writeln!(stdout(), "Topics           {}", shop.pipeline.topic("*"))?;

    writeln!(
        stdout(),
        "\nThe connector starts with a snapshot of the rows that exist"
    )?;
    let mut connector = shop.pipeline.start()?;
    shop.show_new_events(&mut connector)?;
    for (title, statements) in TRADE {
        shop.commit(title, statements)?;
        shop.show_new_events(&mut connector)?;
    }

    connector.terminate()?;
    shop.commit(
        "The connector is stopped, and trade goes on",
        &WHILE_STOPPED,
    )?;
    writeln!(
        stdout(),
        "\nStarted again, it resumes from its offset in Kafka"
    )?;
    let mut connector = shop.pipeline.start()?;
    shop.show_new_events(&mut connector)?;
    connector.terminate()?;

    let last = shop.pipeline.events("ORDERS")?.pop();
    let last = last.context("no order reached Kafka")?;
    writeln!(
        stdout(),
        "\nOne event in full, in Debezium's envelope\n{last:#}"
    )?;
    Ok(())
}

struct Shop {
    pipeline: Pipeline,
    /// How many records of each table's partitions are on the screen.
    shown: HashMap<(&'static str, i32), usize>,
}

impl Shop {
    fn open(broker: Broker) -> Result<Self> {
        let mut pipeline = Pipeline::between(Database::simulator::<&str>([])?, broker)?;
        pipeline.schema = "SHOP".into();
        pipeline.db2 = pipeline.database.connect("SHOP")?;
        // Each run has a new database, so on a broker that outlives it it must not meet an older offset.
        pipeline.name = format!("demo-{:06x}", fastrand::u32(..1 << 24));
        pipeline
            .worker
            .set("offset.storage.topic", format!("{}-offsets", pipeline.name))
            .set("offset.storage.replication.factor", -1);
        pipeline
            .connector
            .set("topic.prefix", &pipeline.name)
            .set("table.include.list", r"SHOP\..*")
            .set("decimal.handling.mode", "string");
        for (table, columns) in TABLES {
            pipeline.captured_table(table, columns)?;
        }
        pipeline.db2.transaction(&STOCK)?;
        Ok(Self {
            pipeline,
            shown: HashMap::new(),
        })
    }

    fn commit(&mut self, title: &str, statements: &[&str]) -> Result<()> {
        writeln!(stdout(), "\n{title}")?;
        for statement in statements {
            writeln!(stdout(), "  db2>   {}", statement.replace("$S", "SHOP"))?;
        }
        self.pipeline.db2.transaction(statements)
    }

    fn show_new_events(&mut self, connector: &mut Process) -> Result<()> {
        self.pipeline.drain(connector)?;
        let before: usize = self.shown.values().sum();
        for (table, _) in TABLES {
            let mut read = HashMap::new();
            for message in self.pipeline.records(table)? {
                let place = (table, message.partition);
                let number = read.entry(place).or_insert(0);
                *number += 1;
                if self.shown.get(&place).is_none_or(|shown| *number > *shown) {
                    writeln!(stdout(), "  kafka< {table:<9}  {}", describe(&message)?)?;
                }
            }
            self.shown.extend(read);
        }
        let after: usize = self.shown.values().sum();
        ensure!(after > before, "no event arrived; {}", connector.describe());
        Ok(())
    }
}

/// One line for an event: what happened, to which key, and the columns that matter.
fn describe(message: &Message) -> Result<String> {
    let (key, event) = (message.key_json()?, message.value_json()?);
    let (what, row) = match event["op"].as_str() {
        Some("r") => ("snapshot", &event["after"]),
        Some("c") => ("insert", &event["after"]),
        Some("u") => ("update", &event["after"]),
        Some("d") => ("delete", &event["before"]),
        _ => ("tombstone", &Json::Null),
    };
    let columns = |row: &Json| row.as_object().cloned().unwrap_or_default().into_iter();
    let key_text: Vec<_> = columns(&key).map(|(n, v)| format!("{n}={v}")).collect();
    let details: Vec<_> = columns(row)
        .filter(|(name, _)| key.get(name).is_none())
        .filter_map(|(name, value)| match &event["before"][&name] {
            _ if what != "update" => Some(format!("{name}={value}")),
            old if *old == value => None,
            old => Some(format!("{name}: {old} -> {value}")),
        })
        .collect();
    let line = format!(
        "{what:<9}  {:<12}  {}",
        key_text.join(" "),
        details.join("  ")
    );
    Ok(line.trim_end().into())
}
