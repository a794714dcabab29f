//! A workload's container, as a kubelet would prepare it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use tempfile::TempDir;

use super::{items, text};
use crate::cluster::{ControlPlane, Kubectl};

pub struct Container {
    /// With each path into a volume moved under `root`.
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// Removed with the control plane's folder.
    pub root: PathBuf,
}

/// Those of the first container.
pub fn arguments(workload: &Value) -> Vec<String> {
    arguments_of(&workload["spec"]["template"]["spec"]["containers"][0])
}

fn arguments_of(container: &Value) -> Vec<String> {
    items(&container["args"]).map(|argument| text(argument).replace("$$", "$")).collect()
}

/// Those of an `env` list that have a literal value.
pub fn variables(env: &Value) -> Vec<(String, String)> {
    items(env).filter_map(|it| Some((text(&it["name"]).to_owned(), it["value"].as_str()?.to_owned()))).collect()
}

impl Container {
    /// Takes the container at `index`, and writes its volumes from the cluster's ConfigMaps and Secrets.
    pub fn mount(workload: &Value, index: usize, plane: &ControlPlane) -> Self {
        let root = TempDir::new_in(plane.folder()).unwrap().keep();
        let admin = plane.admin(text(&workload["metadata"]["namespace"]));
        let pod = &workload["spec"]["template"]["spec"];
        let container = &pod["containers"][index];
        let mut arguments = arguments_of(container);
        for mount in items(&container["volumeMounts"]) {
            let path = text(&mount["mountPath"]);
            let folder = format!("{}{path}", root.display());
            let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]).expect("a volume");
            write_volume(volume, folder.as_ref(), &admin);
            for argument in &mut arguments {
                *argument = argument.replacen(&format!("={path}"), &format!("=.{path}"), 1);
            }
        }
        let moved = format!("={}/", root.display());
        let arguments = arguments.iter().map(|argument| argument.replacen("=./", &moved, 1)).collect();
        Self { arguments, variables: variables(&container["env"]), root }
    }

    /// The argument `FLAG=…`, to read or replace.
    #[track_caller]
    pub fn argument(&mut self, flag: &str) -> &mut String {
        let is_it = |argument: &&mut String| argument.split('=').next() == Some(flag);
        self.arguments.iter_mut().find(is_it).unwrap_or_else(|| panic!("the container has no {flag}"))
    }
}

fn write_volume(volume: &Value, folder: &Path, admin: &Kubectl) {
    fs::create_dir_all(folder).unwrap();
    let (reference, source) = match (volume.get("secret"), volume.get("configMap")) {
        (Some(secret), _) => (secret, admin.get(&format!("secret/{}", text(&secret["secretName"])))),
        (_, Some(config_map)) => (config_map, admin.get(&format!("configmap/{}", text(&config_map["name"])))),
        _ => return,
    };
    let files: Vec<(&str, &str)> = match reference["items"].as_array() {
        Some(chosen) => chosen.iter().map(|item| (text(&item["key"]), text(&item["path"]))).collect(),
        None => source["data"].as_object().unwrap().keys().map(|key| (key.as_str(), key.as_str())).collect(),
    };
    for (key, file) in files {
        let content = text(&source["data"][key]);
        let content = if source["kind"] == "Secret" { STANDARD.decode(content).unwrap() } else { content.into() };
        fs::write(folder.join(file), content).unwrap();
    }
}
