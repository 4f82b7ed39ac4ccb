//! `make check-image`: the chart's pods as containers, between the simulator and a broker.

mod demo;
mod kubelet;
mod release;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use integration_tests::{free_port, helm};
use serde_json::{Value as Json, json};

use crate::conformance::Failed;
use kubelet::podman;
use release::Release;

#[derive(Clone, clap::Args)]
pub struct Options {
    /// The chart's folder or package
    #[arg(long)]
    chart: PathBuf,
    /// NAME:TAG of the plain image. Podman must also have TAG-driver and TAG-simulator
    image: String,
}

impl Options {
    fn render(&self, release: &str, values: &Json) -> Result<Vec<Json>> {
        let (chart, values) = (std::path::absolute(&self.chart)?, helm::file_of(values)?);
        helm::template(&chart, release, &[values.path()])
    }

    /// Values for the image with the driver, and for pods that share one network.
    fn values(&self, broker: &str, group: &str) -> Result<Json> {
        let (repository, tag) = self
            .image
            .rsplit_once(':')
            .context("the image has no tag")?;
        Ok(json!({
            "image": {"repository": repository, "tag": format!("{tag}-driver")},
            "driver": {"inImage": true},
            "kafka": {"bootstrapServers": broker, "groupId": group, "offsetsTopic": format!("{group}-offsets")},
            "listenAddress": "${env:POD_IP}",
            "api": {"port": free_port()?},
            "monitoring": {"port": free_port()?},
        }))
    }
}

type Step = (&'static str, fn(&mut Release) -> Result<()>);

/// Each builds on those before it.
const STEPS: [Step; 9] = [
    (
        "two pods install the driver and get ready",
        Release::install,
    ),
    (
        "they are confined as the chart says",
        Release::check_confinement,
    ),
    ("a snapshot and changes arrive", Release::stream),
    (
        "a killed pod loses and repeats nothing",
        Release::kill_the_owner,
    ),
    (
        "the hook refuses a mistaken connector",
        Release::refuse_a_mistake,
    ),
    (
        "a rolling upgrade loses and repeats nothing",
        Release::upgrade,
    ),
    ("the pod of helm test passes", Release::helm_test),
    (
        "the CronJob of verify tells right from wrong",
        Release::verify,
    ),
    ("the pods stop in order", Release::uninstall),
];

pub fn run(options: &Options) -> Result<()> {
    let (mut passed, mut failed) = (0, 0);
    let mut note = |name: &str, outcome: Result<()>| {
        match &outcome {
            Ok(()) => println!("ok    {name}"),
            Err(error) => println!("FAIL  {name}: {error:#}"),
        }
        *(if outcome.is_ok() {
            &mut passed
        } else {
            &mut failed
        }) += 1;
        outcome.is_ok()
    };
    note(
        "only the driver's image has the driver, and none runs as root",
        check_contents(options),
    );
    let mut release = Release::new(options.clone())?;
    let mut is_intact = true;
    for (name, step) in STEPS {
        let outcome = is_intact.then(|| step(&mut release));
        is_intact = note(name, outcome.context("an earlier step failed").flatten());
    }
    drop(release);
    note(
        "the demo streams, also from a new simulator",
        demo::run(options),
    );
    println!("{passed} passed, {failed} failed");
    ensure!(failed == 0, Failed);
    Ok(())
}

fn check_contents(options: &Options) -> Result<()> {
    for suffix in ["", "-driver", "-simulator"] {
        let image = format!("{}{suffix}", options.image);
        let look = "id -u; find / -xdev -name 'libdb2*' 2>/dev/null; true";
        let found = podman([
            "run",
            "--rm",
            "--pull=never",
            "--network=none",
            "--entrypoint=sh",
            &image,
            "-c",
            look,
        ])?;
        ensure!(
            found.lines().next() == Some("10001"),
            "{image} runs as {found}"
        );
        let has_driver = found.lines().any(|line| Path::new(line).is_absolute());
        ensure!(has_driver == (suffix == "-driver"), "{image} has {found}");
    }
    Ok(())
}
