//! Pods of a pinned template: the real policy admits each, and its kubelet reads whatever that names.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    api::{
        Storage, address,
        admission::{Admission, Policy},
    },
    cluster::Cluster,
    model::{App, Content, Pod, Setting, pin_of},
    now, timestamp,
};

impl Cluster {
    /// Admits the pods that have just been made, and finds the copies that pods wait for.
    pub fn mount_copies(&mut self) {
        for (index, workload) in self.workloads.iter_mut().enumerate() {
            let (app, templates) = (&workload.app, &workload.templates);
            for pod in workload.pods.iter_mut().filter(|pod| has_pins(&templates[pod.revision], app)) {
                let template = &templates[pod.revision];
                if pod.spec.is_null() && pod.read.is_none() {
                    pod.spec = admitted(template, app, &self.admission, &self.storage);
                    let must_be_pinned = |it: &&str| !app.optional.contains(it) || pin_of(template, it).is_some();
                    let is_pinned = app.pinned().filter(must_be_pinned).all(|source| !is_live(&pod.spec, source));
                    self.oracle.pod_admitted(index, is_pinned, self.admission.policy == Policy::Up);
                }
                if !pod.spec.is_null() {
                    mount(pod, app, &self.storage);
                }
            }
            self.oracle.follow_pinned_pods(index, workload);
        }
    }

    /// The pods that a world begins with are older than its copies. This puts them where they would have been.
    pub fn pin_first_pods(&mut self) {
        for workload in &mut self.workloads {
            let (app, templates) = (&workload.app, &workload.templates);
            for pod in workload.pods.iter_mut().filter(|pod| has_pins(&templates[pod.revision], app)) {
                pod.spec = admitted(&templates[pod.revision], app, &self.admission, &self.storage);
            }
        }
        self.mount_copies();
    }
}

fn has_pins(template: &Value, app: &App) -> bool {
    app.reads.iter().any(|(source, _)| pin_of(template, source).is_some())
}

/// The spec of a pod that is made from this template now.
fn admitted(template: &Value, app: &App, admission: &Admission, storage: &Storage) -> Value {
    let mut object = template.clone();
    object["metadata"]["managedFields"] = json!([{"time": timestamp(now())}]);
    admission.admit_pod(storage, app.namespace, object)["spec"].take()
}

/// The spec's reference to the source, or to a copy of it.
fn reference<'a>(spec: &'a Value, source: &str) -> Option<&'a Value> {
    let (container, (word, name)) = (&spec["containers"][0], source.split_once('/')?);
    let [key, whole] =
        if word == "secret" { ["secretKeyRef", "secretRef"] } else { ["configMapKeyRef", "configMapRef"] };
    let all = |field: &str| container[field].as_array().into_iter().flatten();
    let mut references = all("env").map(|it| &it["valueFrom"][key]).chain(all("envFrom").map(|it| &it[whole]));
    references.find(|it| it["name"].as_str().is_some_and(|it| it.split("-restamp-").next() == Some(name)))
}

fn is_live(spec: &Value, source: &str) -> bool {
    reference(spec, source).is_some_and(|it| it["name"].as_str() == source.split('/').next_back())
}

/// A missing copy keeps the pod from starting, unless its reference is optional.
fn mount(pod: &mut Pod, app: &App, storage: &Storage) {
    let (mut pinned, mut content) = (Vec::new(), Content::new());
    for &(source, keys) in app.reads.iter().filter(|(source, _)| !is_live(&pod.spec, source)) {
        pinned.push(source);
        let Some(reference) = reference(&pod.spec, source) else { continue };
        let is_secret = source.starts_with("secret/");
        let plural = if is_secret { "secrets" } else { "configmaps" };
        let Some(copy) = storage.get(&address(plural, app.namespace, reference["name"].as_str().unwrap())) else {
            if reference["optional"] == true {
                continue;
            }
            pod.lacks_a_copy = true;
            return;
        };
        for key in ["a", "b", "c", "updatedAt"].into_iter().filter(|key| keys.is_empty() || keys.contains(key)) {
            let Some(text) = copy["data"][key].as_str() else { continue };
            let bytes = if is_secret { BASE64_STANDARD.decode(text).unwrap() } else { text.into() };
            content.push((source, key, setting(&String::from_utf8(bytes).unwrap())));
        }
    }
    (pod.pinned, pod.on_copies, pod.lacks_a_copy) = (pinned, content, false);
}

fn setting(text: &str) -> Setting {
    let number = text.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap();
    match text.split('(').next() {
        Some("Good") => Setting::Good(number),
        Some("Crashes") => Setting::Crashes(number),
        Some("Hangs") => Setting::Hangs(number),
        Some("CollapsesAfter") => Setting::CollapsesAfter(number),
        Some("ExitsAfter") => Setting::ExitsAfter(number),
        Some("Errs") => Setting::Errs(number),
        _ => panic!("a copy holds {text}"),
    }
}
