//! The connectors of a command: those of its files, or one by name, from them or from a cluster.

use clap::Args;
use db2stream_config::{ConnectorSettings, Finding, Purpose};
use db2stream_herder::{RequestError, Target};
use db2stream_model::Shutdown;

use crate::files::{Files, load, load_worker, only_one};
use crate::outcome::{Failure, Outcome};

#[derive(Args)]
pub struct Named {
    #[command(flatten)]
    pub files: Files,

    /// Take only this connector: from the cluster that the worker's file would join, else from the files
    #[arg(long, value_name = "NAME")]
    pub connector: Option<String>,
}

impl Named {
    pub fn load(&self, shutdown: &Shutdown) -> Outcome<Vec<ConnectorSettings>> {
        match &self.connector {
            Some(name) => Ok(vec![self.find(name, shutdown)?.0]),
            None => load(&self.files, Purpose::Run),
        }
    }

    pub fn load_one(&self, shutdown: &Shutdown) -> Outcome<ConnectorSettings> {
        only_one(self.load(shutdown)?)
    }

    /// For a change of the offset, which a cluster's running connector would overwrite.
    pub fn load_stopped(&self, shutdown: &Shutdown) -> Outcome<ConnectorSettings> {
        let Some(name) = &self.connector else {
            return self.load_one(shutdown);
        };
        match self.find(name, shutdown)? {
            (settings, None | Some(Target::Stopped)) => Ok(settings),
            _ => Err(Failure::Usage(format!(
                "Connector {name} is not stopped. Send PUT /connectors/{name}/stop to a worker first."
            ))),
        }
    }

    fn find(
        &self,
        name: &str,
        shutdown: &Shutdown,
    ) -> Outcome<(ConnectorSettings, Option<Target>)> {
        let (settings, target, warnings) = self.find_with_warnings(name, shutdown)?;
        for finding in warnings {
            tracing::warn!("{finding}");
        }
        Ok((settings, target))
    }

    /// Also what the cluster, if there is one, asks the connector to be.
    pub fn find_with_warnings(
        &self,
        name: &str,
        shutdown: &Shutdown,
    ) -> Outcome<(ConnectorSettings, Option<Target>, Vec<Finding>)> {
        let (worker, _) = load_worker(&self.files)?;
        let Some(cluster) = &worker.cluster else {
            let found = (worker.files.into_iter()).find(|file| file.prepared.settings.name == name);
            return found.map(|file| (file.prepared.settings, None, file.warnings)).ok_or_else(|| {
                Failure::Usage(format!(
                    "The files have no connector {name}. For one of a cluster, give the files that its workers run with, with their group.id."
                ))
            });
        };
        let found = db2stream_herder::look_up(&worker, cluster, name, shutdown);
        let (prepared, target) = found.map_err(|error| match error {
            RequestError::Unavailable(error) => Failure::Error(error),
            other => Failure::Usage(other.to_string()),
        })?;
        Ok((prepared.settings, Some(target), prepared.warnings))
    }
}
