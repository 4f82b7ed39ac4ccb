//! Helm, kubectl, and an API server of the test's own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use integration_tests::helm::{file_of, tool};
use integration_tests::{Process, free_port};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::{in_repository, output_of};

pub const NAMESPACE: &str = "restricted";

pub fn chart() -> PathBuf {
    in_repository("helm/db2stream")
}

/// The chart's example values.
pub fn examples() -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(chart().join("ci"))?;
    let mut files = (files.map(|file| Ok(file?.path()))).collect::<Result<Vec<_>>>()?;
    files.sort();
    assert!(!files.is_empty());
    Ok(files)
}

/// kube-apiserver on etcd, with one namespace that enforces the restricted pod security standard.
/// There are no controllers and no nodes.
pub struct Kubernetes {
    server: Option<Process>,
    _etcd: Process,
    home: TempDir,
}

impl Kubernetes {
    pub fn start() -> Result<Self> {
        let home = TempDir::new()?;
        let [clients, peers] =
            [free_port()?, free_port()?].map(|p| format!("http://127.0.0.1:{p}"));
        let etcd = Process::spawn(tool("etcd", home.path())?.args([
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ]))?;
        let mut kubernetes = Self {
            server: None,
            _etcd: etcd,
            home,
        };
        let mut server = kubernetes.spawn_server(&clients)?;
        server.wait_for("the API server", |_| {
            Ok(kubernetes.kubectl(&["get", "--raw", "/readyz"]).ok())
        })?;
        kubernetes.server = Some(server);

        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        kubernetes.create(&json!({
            "apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels},
        }))?;
        kubernetes.kubectl(&["create", "serviceaccount", "default"])?;
        Ok(kubernetes)
    }

    fn spawn_server(&self, etcd: &str) -> Result<Process> {
        let home = self.home.path();
        let (port, token) = (free_port()?, format!("{:x}", fastrand::u128(..)));
        fs::write(
            home.join("tokens"),
            format!("{token},test,1,system:masters"),
        )?;
        let key = output_of(Command::new("openssl").args(["genrsa", "2048"]))?;
        fs::write(home.join("accounts.key"), key)?;
        let cluster = json!({
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority": home.join("apiserver.crt"),
        });
        let context = json!({"cluster": "test", "user": "test", "namespace": NAMESPACE});
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
        });
        fs::write(home.join("kubeconfig"), kubeconfig.to_string())?;
        Process::spawn(tool("kube-apiserver", home)?.args([
            &format!("--etcd-servers={etcd}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        ]))
    }

    pub fn helm(&self) -> Result<Command> {
        tool("helm", self.home.path())
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        output_of(tool("kubectl", self.home.path())?.args(arguments))
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<Json> {
        Ok(self.kubectl(&["get", kind, name, "-o=json"])?.parse()?)
    }

    pub fn create(&self, object: &Json) -> Result<Json> {
        let file = file_of(object)?;
        let argument = format!("--filename={}", file.path().display());
        Ok(self.kubectl(&["create", &argument, "-o=json"])?.parse()?)
    }

    pub fn create_secret(&self, name: &str, keys: Json) -> Result<Json> {
        self.create(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys,
        }))
    }

    /// Does what the controllers would. It is a pod, not its Deployment, that admission refuses.
    pub fn create_pod_of(&self, deployment: &str) -> Result<Json> {
        let mut pod = self.get("deployment", deployment)?["spec"]["template"].take();
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();
        pod["metadata"]["generateName"] = format!("{deployment}-").into();
        self.create(&pod)
    }

    /// Declares the Prometheus Operator's kinds, without their schemas.
    pub fn add_monitoring_kinds(&self) -> Result<()> {
        for kind in ["ServiceMonitor", "PrometheusRule"] {
            let plural = format!("{}s", kind.to_lowercase());
            let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            self.create(&json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
                "spec": {
                    "group": "monitoring.coreos.com", "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [
                        {"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}},
                    ],
                },
            }))?;
        }
        let wait = ["wait", "--for=condition=Established", "crd", "--all"];
        self.kubectl(&wait).map(drop)
    }
}
