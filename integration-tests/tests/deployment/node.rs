//! Stands in for the kubelet and the container engine.
//!
//! A volume is a folder, whose path replaces the mount's in arguments, variables and ConfigMaps. A
//! container is a process with the pod's user and variables, and only the image's programs on its path.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use integration_tests::helm::{items, text};
use integration_tests::http::Api;
use integration_tests::{Process, program};
use serde_json::Value as Json;
use tempfile::TempDir;

use super::kubernetes::Kubernetes;
use super::{in_repository, output_of};

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The files that the Dockerfile adds to its base, in a folder that any user may read.
pub struct Image(TempDir);

impl Image {
    pub fn build() -> Result<Self> {
        let image = Self(TempDir::new()?);
        fs::set_permissions(&image.0, Permissions::from_mode(0o755))?;
        let mut stage = Command::new(in_repository("packaging/container/stage.sh"));
        output_of(
            stage
                .arg(program("db2stream")?.get_program())
                .arg(image.0.path()),
        )?;
        symlink("/usr/bin/curl", image.path("usr/local/bin/curl"))?;
        Ok(image)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    /// A command that runs as `user` if the tests run as root, and else as their own user.
    pub fn command(&self, program: &str, user: u32) -> Command {
        let programs = self.path("usr/local/bin");
        let mut command = Command::new(programs.join(program));
        command.env_clear().env("PATH", programs).current_dir("/");
        if is_root() {
            command.uid(user).gid(user);
        }
        command
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // Only root could remove the read-only volumes as they are.
        let _ = set_writable(self.0.path(), true);
    }
}

pub fn set_writable(folder: &Path, is_writable: bool) -> Result<()> {
    let mode = if is_writable { "u+w" } else { "a-w" };
    output_of(Command::new("chmod").args(["-R", mode]).arg(folder)).map(drop)
}

pub struct Node<'a> {
    pub kubernetes: &'a Kubernetes,
    pub image: Image,
    /// The folder behind each PersistentVolumeClaim.
    pub claims: BTreeMap<String, PathBuf>,
    /// The address behind each Service's `name:port`.
    pub services: BTreeMap<String, String>,
}

pub struct Pod {
    pub object: Json,
    pub address: String,
    pub volumes: BTreeMap<String, PathBuf>,
}

impl Pod {
    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn container(&self) -> &Json {
        &self.object["spec"]["containers"][0]
    }

    fn user(&self) -> Result<u32> {
        let user = self.object["spec"]["securityContext"]["runAsUser"].as_u64();
        Ok(user.context("the pod has no user")?.try_into()?)
    }

    /// `address:port` for the name of a container's port.
    pub fn endpoint(&self, name: &Json) -> Result<String> {
        let port = items(&self.container()["ports"]).find(|port| port["name"] == *name);
        let port = port.with_context(|| format!("the pod has no port {name}"))?;
        Ok(format!("{}:{}", self.address, port["containerPort"]))
    }

    /// Whether `livenessProbe` or `readinessProbe` succeeds now.
    pub fn passes(&self, probe: &str) -> Result<bool> {
        let request = &self.container()[probe]["httpGet"];
        let api = Api::at(&format!("http://{}", self.endpoint(&request["port"])?));
        let reply = api.get(text(&request["path"]));
        Ok(reply.is_ok_and(|reply| reply.status == 200))
    }
}

impl Node<'_> {
    /// Makes the pod's volumes and runs its init containers. `address` is on loopback.
    pub fn prepare(&self, object: Json, address: &str) -> Result<Pod> {
        let mut pod = Pod {
            object,
            address: address.into(),
            volumes: BTreeMap::new(),
        };
        // A hook's pod has the same name each time.
        let folder = self.image.path(text(&pod.object["metadata"]["uid"]));
        for volume in items(&pod.object["spec"]["volumes"]) {
            let name = text(&volume["name"]);
            let path = match volume["persistentVolumeClaim"]["claimName"].as_str() {
                Some(claim) => self.claims[claim].clone(),
                None => folder.join(name),
            };
            fs::create_dir_all(&path)?;
            if is_root() {
                chown(&path, Some(pod.user()?), None)?;
            }
            pod.volumes.insert(name.into(), path);
        }
        for volume in items(&pod.object["spec"]["volumes"]) {
            self.fill(&pod, volume)?;
        }
        for container in items(&pod.object["spec"]["initContainers"]) {
            self.start(&pod, container)?.expect_exit(0)?;
        }
        Ok(pod)
    }

    fn fill(&self, pod: &Pod, volume: &Json) -> Result<()> {
        let folder = &pod.volumes[text(&volume["name"])];
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let files = self.kubernetes.get("configmap", name)?;
            let mut containers = items(&pod.object["spec"]["containers"]);
            let reader = containers.find(|container| !container["volumeMounts"].is_null());
            for (file, content) in files["data"].as_object().into_iter().flatten() {
                let content = self.localise(pod, reader.unwrap_or_default(), text(content));
                fs::write(folder.join(file), content)?;
            }
        }
        for source in items(&volume["projected"]["sources"]) {
            for item in items(&source["secret"]["items"]) {
                let path = folder.join(text(&item["path"]));
                fs::create_dir_all(path.parent().unwrap_or(folder))?;
                fs::write(path, self.secret(&source["secret"]["name"], &item["key"])?)?;
            }
        }
        Ok(())
    }

    fn secret(&self, name: &Json, key: &Json) -> Result<String> {
        let secret = self.kubernetes.get("secret", text(name))?;
        let encoded = secret["data"][text(key)].as_str();
        let encoded = encoded.with_context(|| format!("the Secret {name} has no {key}"))?;
        Ok(String::from_utf8(
            base64_simd::STANDARD.decode_to_vec(encoded)?,
        )?)
    }

    pub fn start(&self, pod: &Pod, container: &Json) -> Result<Process> {
        for mount in items(&container["volumeMounts"]) {
            set_writable(
                &pod.volumes[text(&mount["name"])],
                mount["readOnly"] != true,
            )?;
        }
        let given = |value: &Json| self.localise(pod, container, &text(value).replace("$$", "$"));
        ensure!(pod.user()? != 0 && container["command"][1].is_null());
        let mut command = (self.image).command(text(&container["command"][0]), pod.user()?);
        command.args(items(&container["args"]).map(given));
        for variable in items(&container["env"]) {
            let (source, name) = (&variable["valueFrom"], text(&variable["name"]));
            let secret = &source["secretKeyRef"];
            let value = match source["fieldRef"]["fieldPath"].as_str() {
                Some("metadata.name") => pod.name().into(),
                Some("status.podIP") => pod.address.clone(),
                Some(field) => bail!("the field {field} is not known here"),
                None if secret.is_null() => given(&variable["value"]),
                None => self.secret(&secret["name"], &secret["key"])?,
            };
            command.env(name, value);
        }
        Process::spawn(&mut command)
    }

    /// Puts this machine's folders and addresses in place of the container's.
    fn localise(&self, pod: &Pod, container: &Json, given: &str) -> String {
        let mounts = items(&container["volumeMounts"]).map(|mount| {
            let folder = pod.volumes[text(&mount["name"])].display();
            (text(&mount["mountPath"]).to_owned(), folder.to_string())
        });
        let places: Vec<_> = mounts.chain(self.services.clone()).collect();
        // In two steps, because the folders are below /tmp, which is a mount too.
        let mut local = given.to_owned();
        for (index, (theirs, _)) in places.iter().enumerate() {
            local = local.replace(theirs, &format!("\0{index}\0"));
        }
        for (index, (_, ours)) in places.iter().enumerate() {
            local = local.replace(&format!("\0{index}\0"), ours);
        }
        local
    }

    /// Sends a Service's traffic to a pod, which its selector must match.
    pub fn route(&mut self, service: &str, pod: &Pod) -> Result<()> {
        let spec = self.kubernetes.get("service", service)?["spec"].take();
        for (label, value) in spec["selector"].as_object().context("no selector")? {
            assert_eq!(pod.object["metadata"]["labels"][label], *value);
        }
        for port in items(&spec["ports"]) {
            let name = format!("{service}:{}", port["port"]);
            self.services
                .insert(name, pod.endpoint(&port["targetPort"])?);
        }
        Ok(())
    }
}
