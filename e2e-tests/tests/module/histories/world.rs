//! A model of sources and pods. It knows what each running pod has read, and nothing of the record.

use std::collections::BTreeMap;

use crate::support::*;

pub const OPTIONAL: &str = "configmap/optional";
pub const COMMON: &str = "infra/configmap/common";

/// Required whole, required by one key, optional, in another namespace, and two that a pattern matches.
pub const SOURCES: [&str; 6] = [APP, DB, OPTIONAL, COMMON, "secret/tls-a", "secret/tls-b"];

pub const REQUIRED: [&str; 2] = [APP, DB];

/// What a pod gets of a source, if that exists.
pub type View = Option<String>;
pub type Views = BTreeMap<&'static str, View>;

#[derive(Clone, Default)]
pub struct Source {
    pub data: BTreeMap<&'static str, String>,
    pub is_ignored: bool,
    pub created: usize,
    pub written: usize,
}

#[derive(Default)]
pub struct World {
    pub clock: usize,
    pub sources: BTreeMap<&'static str, Source>,
    /// The template that the running pods were made from.
    pub running: Value,
    /// What each of them has read.
    pub pods: Vec<Views>,
}

pub fn path(source: &str) -> String {
    if source == COMMON { source.to_owned() } else { format!("shop/{source}") }
}

/// The one key of the Secret that the template uses.
pub fn key_in_use(template: &Value) -> &str {
    template["spec"]["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]["key"].as_str().unwrap()
}

impl World {
    pub fn write(&mut self, shop: &Sandbox, id: &'static str, change: impl FnOnce(&mut Source)) {
        self.clock += 1;
        let source = self.sources.entry(id).or_insert_with(|| Source { created: self.clock, ..Source::default() });
        change(source);
        source.written = self.clock;
        let name = id.rsplit('/').next().unwrap();
        let object = if id.starts_with("secret/") { secret } else { config_map }(name, json!(source.data));
        let object = annotated(object, json!({"restamp/ignore": source.is_ignored.to_string()}));
        shop.sources.put(path(id).split('/').next().unwrap(), written(object, source.created, &[source.written]));
    }

    pub fn delete(&mut self, shop: &Sandbox, id: &str) {
        self.sources.remove(id);
        shop.sources.delete(&path(id));
    }

    /// What a pod of this template would read now.
    pub fn views(&self, template: &Value) -> Views {
        let view = |id: &str| {
            let data = &self.sources.get(id)?.data;
            if id == DB { data.get(key_in_use(template)).cloned() } else { Some(format!("{data:?}")) }
        };
        SOURCES.map(|id| (id, view(id))).into()
    }

    pub fn can_start(&self, template: &Value) -> bool {
        let views = self.views(template);
        REQUIRED.iter().all(|id| views[id].is_some())
    }

    /// Plays the workload's controller and the kubelet, and tells whether the pods were replaced.
    pub fn reconcile(&mut self, shop: &mut Sandbox) -> bool {
        let template = shop.template().clone();
        let replaces = template != self.running && self.can_start(&template);
        if replaces {
            self.pods = vec![self.views(&template); 2];
            self.running = template;
            shop.stored["status"] = complete_at(self.clock);
        } else if template != self.running {
            shop.stored["status"] = json!({"replicas": 3, "updatedReplicas": 1, "readyReplicas": 2});
        }
        replaces
    }
}
