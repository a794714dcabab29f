//! Pods of a pinned template: the real policy admits each, and its kubelet reads whatever that names.

use base64::{Engine, prelude::BASE64_STANDARD};
use restamp_policy::pins::Pins;
use serde_json::{Value, json};

use super::{
    api::{Storage, address, admission::Policy},
    cluster::Cluster,
    model::{App, Content, Setting},
    now, timestamp,
};

impl Cluster {
    /// Admits the pods that have just been made, and finds the copies that pods wait for.
    pub fn mount_copies(&mut self) {
        for (index, workload) in self.workloads.iter_mut().enumerate() {
            let (app, templates) = (&workload.app, &workload.templates);
            for pod in workload.pods.iter_mut().filter(|pod| !Pins::of(&templates[pod.revision]).is_empty()) {
                if pod.spec.is_null() && pod.read.is_none() {
                    let mut object = templates[pod.revision].clone();
                    object["metadata"]["managedFields"] = json!([{"time": timestamp(now())}]);
                    pod.spec = self.admission.admit_pod(&self.storage, app.namespace, object)["spec"].take();
                    let is_pinned = copies_in(&pod.spec, app).count() == app.reads.len();
                    self.oracle.pod_admitted(index, is_pinned, self.admission.policy == Policy::Up);
                }
                let mounted = mounted(&pod.spec, app, &self.storage);
                pod.lacks_a_copy = mounted.is_none();
                pod.on_copies = mounted.unwrap_or_else(|| pod.on_copies.clone());
            }
            self.oracle.follow_pinned_pods(index, workload);
        }
    }
}

/// Each source that the spec takes from another object, with that object's name.
fn copies_in<'a>(spec: &'a Value, app: &'a App) -> impl Iterator<Item = (&'static str, String)> + 'a {
    let text = spec.to_string();
    app.reads.iter().filter_map(move |(source, _)| {
        let start = text.find(&format!("\"{}-restamp-", source.split_once('/')?.1))?;
        Some((*source, text[start + 1..].split('"').next()?.to_owned()))
    })
}

/// `None` while one of the copies does not exist.
fn mounted(spec: &Value, app: &App, storage: &Storage) -> Option<Content> {
    let mut content = Content::new();
    for (source, name) in copies_in(spec, app) {
        let is_secret = source.starts_with("secret/");
        let copy = storage.get(&address(if is_secret { "secrets" } else { "configmaps" }, app.namespace, &name))?;
        for key in ["a", "b", "c", "updatedAt"] {
            let Some(text) = copy["data"][key].as_str() else { continue };
            let bytes = if is_secret { BASE64_STANDARD.decode(text).unwrap() } else { text.into() };
            content.push((source, key, setting(&String::from_utf8(bytes).unwrap())));
        }
    }
    Some(content)
}

fn setting(text: &str) -> Setting {
    let number = text.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap();
    let all = [Setting::Good, Setting::Crashes, Setting::Hangs, Setting::CollapsesAfter].map(|make| make(number));
    all.into_iter().find(|setting| format!("{setting:?}") == text).unwrap()
}
