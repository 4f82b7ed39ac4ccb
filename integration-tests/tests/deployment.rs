//! The chart, the container's scripts and the package.
//!
//! Helm, Kubernetes' API server and promtool are real. No container engine is used: `node` stands in
//! for the kubelet, and runs a pod's commands as plain processes. `make check-image` runs containers.

mod chart;
mod container;
mod guide;
mod hooks;
mod kubernetes;
mod monitoring;
mod node;
mod package;
mod release;

use std::path::{Path, PathBuf};

use anyhow::Result;
use integration_tests::{Pipeline, Process, output_of};

use crate::common::{open_account, story};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Expects a process that runs the connector of `with_accounts` to send its snapshot and one change.
fn expect_main_job(pipeline: &mut Pipeline, process: &mut Process) -> Result<()> {
    process.wait_for_log("streaming from")?;
    open_account(pipeline, 2)?;
    pipeline.drain(process)?;
    assert_eq!(story(pipeline)?, ["r1", "c2"]);
    Ok(())
}
