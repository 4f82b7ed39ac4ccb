//! Runs a pod's spec as podman containers, the way a kubelet would.
//!
//! `podman kube play` knows no projected volumes and runs no readiness probes, so each field becomes
//! a flag here. Pods share the machine's network, each with a loopback address of its own.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use integration_tests::helm::{items, text};
use integration_tests::http::Api;
use integration_tests::{Process, output_of};
use serde_json::Value as Json;
use tempfile::TempDir;

pub fn podman<const N: usize>(arguments: [&str; N]) -> Result<String> {
    output_of(Command::new("podman").args(arguments))
}

pub struct Kubelet {
    /// By kind and name.
    objects: BTreeMap<(String, String), Json>,
    /// The address behind each Service.
    services: BTreeMap<String, String>,
    network: String,
    pods: u8,
}

pub struct Pod {
    pub name: String,
    pub address: String,
    spec: Json,
    volumes: TempDir,
}

/// Dropping it removes the container.
pub struct Container {
    pub name: String,
    /// `podman run`, which has the container's output and exit code.
    pub process: Process,
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = podman(["rm", "--force", "--time=0", &self.name]);
    }
}

impl Kubelet {
    pub fn new() -> Self {
        Self {
            objects: BTreeMap::new(),
            services: BTreeMap::new(),
            network: format!("127.{}.{}", fastrand::u8(1..255), fastrand::u8(..)),
            pods: 0,
        }
    }

    pub fn apply(&mut self, objects: impl IntoIterator<Item = Json>) {
        for object in objects {
            let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(text);
            self.objects.insert((kind.into(), name.into()), object);
        }
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<&Json> {
        let object = self.objects.get(&(kind.into(), name.into()));
        object.with_context(|| format!("there is no {kind} {name}"))
    }

    /// Makes a pod of a Pod, Deployment or CronJob, and runs its init containers.
    pub fn create(&mut self, kind: &str, name: &str) -> Result<Pod> {
        let object = self.get(kind, name)?;
        let template = match kind {
            "Deployment" => &object["spec"]["template"],
            "CronJob" => &object["spec"]["jobTemplate"]["spec"]["template"],
            _ => object,
        };
        let (spec, labels) = (
            template["spec"].clone(),
            template["metadata"]["labels"].clone(),
        );
        self.pods += 1;
        let pod = Pod {
            name: format!("{name}-{:06x}", fastrand::u32(..1 << 24)),
            address: format!("{}.{}", self.network, self.pods),
            spec,
            volumes: TempDir::new()?,
        };
        for ((kind, name), service) in &self.objects {
            let selector = service["spec"]["selector"].as_object();
            if kind == "Service"
                && selector.is_some_and(|it| it.iter().all(|(k, v)| labels[k] == *v))
            {
                self.services.insert(name.clone(), pod.address.clone());
            }
        }
        for volume in items(&pod.spec["volumes"]) {
            self.fill(&pod, volume)?;
        }
        for container in items(&pod.spec["initContainers"]) {
            self.run(&pod, container)?.process.expect_exit(0)?;
        }
        Ok(pod)
    }

    fn fill(&self, pod: &Pod, volume: &Json) -> Result<()> {
        let folder = pod.volumes.path().join(text(&volume["name"]));
        if let Some(path) = volume["hostPath"]["path"].as_str() {
            return Ok(std::os::unix::fs::symlink(path, folder)?);
        }
        let group = pod.spec["securityContext"]["fsGroup"].as_u64();
        let group = group.map(u32::try_from).transpose()?;
        let own = |path: &Path, mode| {
            chown(path, Some(0), group)?;
            fs::set_permissions(path, Permissions::from_mode(mode))
        };
        fs::create_dir(&folder)?;
        own(&folder, 0o2777)?;
        let mode = volume["projected"]["defaultMode"].as_u64().unwrap_or(0o644);
        let write = |path: PathBuf, content: &Json| -> Result<()> {
            let parent = path.parent().unwrap_or(&folder);
            fs::create_dir_all(parent)?;
            own(parent, 0o2755)?;
            fs::write(
                &path,
                content.as_str().context("a volume names a missing key")?,
            )?;
            Ok(own(&path, mode.try_into()?)?)
        };
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let files = self.get("ConfigMap", name)?["data"].as_object();
            for (key, content) in files.into_iter().flatten() {
                write(folder.join(key), content)?;
            }
        }
        for source in items(&volume["projected"]["sources"]) {
            let (kind, source, field) = match source.get("secret") {
                Some(secret) => ("Secret", secret, "stringData"),
                None => ("ConfigMap", &source["configMap"], "data"),
            };
            let data = &self.get(kind, text(&source["name"]))?[field];
            for item in items(&source["items"]) {
                write(folder.join(text(&item["path"])), &data[text(&item["key"])])?;
            }
        }
        Ok(())
    }

    /// Starts the pod's containers.
    pub fn start(&self, pod: &Pod) -> Result<Vec<Container>> {
        let containers = items(&pod.spec["containers"]);
        containers.map(|it| self.run(pod, it)).collect()
    }

    fn run(&self, pod: &Pod, container: &Json) -> Result<Container> {
        let name = format!("{}-{}", pod.name, text(&container["name"]));
        let mut run = Command::new("podman");
        run.args(["run", "--pull=never", "--network=host", "--dns=none"]);
        // What podman adds by itself, and Kubernetes does not.
        run.args([
            "--passwd=false",
            "--read-only-tmpfs=false",
            "--http-proxy=false",
        ]);
        run.args(["--name", &name, "--hostname", &pod.name]);
        for (host, address) in self.services.iter().chain([(&pod.name, &pod.address)]) {
            run.arg(format!("--add-host={host}:{address}"));
        }
        run.args(confinement(&pod.spec["securityContext"], container));
        for mount in items(&container["volumeMounts"]) {
            let source = pod.volumes.path().join(text(&mount["name"]));
            let mode = if mount["readOnly"] == true {
                "ro"
            } else {
                "rw"
            };
            let target = text(&mount["mountPath"]);
            run.arg(format!("--volume={}:{target}:{mode}", source.display()));
        }
        let expand = |given: &Json| {
            let parts = text(given).split("$$");
            let parts = parts.map(|part| part.replace("$(POD_IP)", &pod.address));
            parts.collect::<Vec<_>>().join("$")
        };
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"];
            let value = match source["fieldRef"]["fieldPath"].as_str() {
                Some("metadata.name") => pod.name.clone(),
                Some("status.podIP") => pod.address.clone(),
                _ if source.is_null() => expand(&variable["value"]),
                _ => bail!("{source} is not known here"),
            };
            run.arg(format!("--env={}={value}", text(&variable["name"])));
        }
        if let Some(command) = container.get("command") {
            run.arg(format!("--entrypoint={command}"));
        }
        run.arg(text(&container["image"]));
        let process = Process::spawn(run.args(items(&container["args"]).map(expand)))?;
        Ok(Container { name, process })
    }
}

/// The flags for the security contexts and the memory limit.
fn confinement(of_pod: &Json, container: &Json) -> Vec<String> {
    let own = &container["securityContext"];
    let mut flags = vec![
        format!("--user={}:{}", of_pod["runAsUser"], of_pod["runAsGroup"]),
        format!("--group-add={}", of_pod["fsGroup"]),
        format!("--read-only={}", own["readOnlyRootFilesystem"] == true),
    ];
    flags.extend(items(&own["capabilities"]["drop"]).map(|it| format!("--cap-drop={}", text(it))));
    if own["allowPrivilegeEscalation"] == false {
        flags.push("--security-opt=no-new-privileges".into());
    }
    if let Some(limit) = container["resources"]["limits"]["memory"].as_str() {
        flags.push(format!("--memory={}", limit.trim_end_matches('i')));
    }
    flags
}

impl Pod {
    /// `address:port` for the name of a port.
    pub fn endpoint(&self, name: &str) -> Result<String> {
        let port = items(&self.spec["containers"][0]["ports"]).find(|port| port["name"] == name);
        let port = port.with_context(|| format!("the pod has no port {name}"))?;
        Ok(format!("{}:{}", self.address, port["containerPort"]))
    }

    /// Whether `livenessProbe` or `readinessProbe` succeeds now.
    pub fn passes(&self, probe: &str) -> Result<bool> {
        let probe = &self.spec["containers"][0][probe];
        if let Some(port) = probe["tcpSocket"]["port"].as_str() {
            return Ok(TcpStream::connect(self.endpoint(port)?).is_ok());
        }
        let request = &probe["httpGet"];
        let api = Api::at(&format!(
            "http://{}",
            self.endpoint(text(&request["port"]))?
        ));
        Ok((api.get(text(&request["path"]))).is_ok_and(|reply| reply.status == 200))
    }
}

/// A Deployment's pod, with its one container.
pub struct Replica {
    pub container: Container,
    pub pod: Pod,
}

impl Replica {
    /// Returns once it is ready.
    pub fn start(kubelet: &mut Kubelet, deployment: &str) -> Result<Self> {
        let pod = kubelet.create("Deployment", deployment)?;
        let mut container = kubelet.start(&pod)?.pop().context("no container")?;
        (container.process).wait_for("readiness", |_| {
            Ok(pod.passes("readinessProbe")?.then_some(()))
        })?;
        Ok(Self { container, pod })
    }

    /// Stops it as the deletion of its pod does, and expects an orderly end.
    pub fn stop(mut self) -> Result<()> {
        ensure!(
            self.pod.passes("livenessProbe")?,
            "{} is not live",
            self.pod.name
        );
        let grace = format!("--time={}", self.pod.spec["terminationGracePeriodSeconds"]);
        podman(["stop", &grace, &self.container.name])?;
        self.container.process.expect_exit(0)
    }
}
