//! The three promises over seeded random histories, judged by a model that knows what pods saw.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::support::*;

const HISTORIES: u64 = 40;
const STEPS: usize = 50;

/// Required whole, required by one key, optional, in another namespace, and two that a pattern matches.
const SOURCES: [&str; 6] = [APP, DB, "configmap/optional", "infra/configmap/common", "secret/tls-a", "secret/tls-b"];

/// Ways to ask for the same sources.
fn opt_in(dialect: usize) -> Value {
    let mut annotations = match dialect {
        0 => json!({"restamp/track": "true", "restamp/also": "infra/configmap/common"}),
        1 => json!({"reloader.stakater.com/auto": "true", "restamp/also": "infra/configmap/common"}),
        _ => {
            json!({"wave.pusher.com/update-on-config-change": "true", "wave.pusher.com/extra-configmaps": "infra/common"})
        }
    };
    annotations["secret.reloader.stakater.com/reload"] = "tls-.*".into();
    annotations
}

struct History {
    rng: Rng,
    shop: Sandbox,
    /// What the team keeps in git, with no stamps.
    manifest: Value,
    revisions: Vec<Value>,
    /// The part of each existing source that pods can see.
    content: BTreeMap<&'static str, String>,
    unreadable: BTreeSet<&'static str>,
    /// The content when the pods last started, or when restamp first looked.
    pods_saw: BTreeMap<&'static str, String>,
    /// Sources that restamp may take to have changed, whatever they hold now.
    suspect: BTreeSet<&'static str>,
    /// The content that restamp last had a chance to compare with.
    compared: BTreeMap<&'static str, String>,
    frozen: bool,
    settings_are_broken: bool,
    rollouts: usize,
    log: Vec<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut shop = shop(json!({
            "stamp": rng.choice(["annotation", "env", "combined"]),
            "refreshStamps": rng.choice(["onEdit", "onEdit", "onChange"]),
            "sharedNamespaces": ["infra"],
            "settingsFrom": {"namespace": "ops", "name": "restamp"},
            "secretDigestKey": rng.bool().then(|| json!({"namespace": "ops", "name": "key", "key": "k"})),
        }));
        shop.sources.put("ops", secret("key", json!({"k": "0123456789abcdef"})));
        let mut manifest = deployment("web", opt_in(rng.usize(..3)), &[APP]);
        manifest["spec"]["template"]["metadata"]["annotations"] = json!({"checksum/config": "helm"});
        container(&mut manifest)["env"] =
            json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "used"}}}]);
        manifest["spec"]["template"]["spec"]["volumes"] =
            json!([{"name": "v", "configMap": {"name": "optional", "optional": true}}]);
        if rng.bool() {
            shop.stored = manifest.clone();
        }
        let mut history = Self {
            rng,
            shop,
            manifest,
            revisions: Vec::new(),
            content: BTreeMap::new(),
            unreadable: BTreeSet::new(),
            pods_saw: BTreeMap::new(),
            suspect: BTreeSet::new(),
            compared: BTreeMap::new(),
            frozen: false,
            settings_are_broken: false,
            rollouts: 0,
            log: vec![format!("seed {seed}")],
        };
        SOURCES[..5].iter().for_each(|source| history.write_source(source, 0));
        history.pods_saw = history.content.clone();
        history.compared = history.content.clone();
        history.admit(history.manifest.clone());
        history
    }

    fn write_source(&mut self, source: &'static str, version: usize) {
        let value = format!("hunter{version}");
        let (namespace, name) =
            (if source.starts_with("infra/") { "infra" } else { "shop" }, source.rsplit('/').next().unwrap());
        let object = match source {
            DB => secret(name, json!({"used": value, "unused": self.rng.u32(..).to_string()})),
            _ if source.starts_with("secret/") => secret(name, json!({"crt": value})),
            // These two have the same digest.
            _ if version == 0 => config_map(name, json!({"a": "1\nb: 2"})),
            _ => config_map(name, json!({"a": version.to_string(), "b": "2"})),
        };
        self.shop.sources.put(namespace, object);
        self.content.insert(source, value);
    }

    fn step(&mut self) {
        let source = self.rng.choice(SOURCES).unwrap();
        let path = if source.starts_with("infra/") { source.to_owned() } else { format!("shop/{source}") };
        let (action, version) = (self.rng.usize(..20), self.rng.usize(..3));
        self.log.push(format!("action {action} on {source}, version {version}"));
        match action {
            0..=4 => self.write_source(source, version),
            5 => {
                self.shop.sources.delete(&path);
                self.content.remove(source);
            }
            6 => {
                self.shop.sources.set_fault(&path, Some(CONNECTION_ERROR));
                self.unreadable.insert(source);
            }
            7 => self.mend(),
            8 => {
                (self.frozen, self.settings_are_broken) = (version == 0, version == 1 && self.rng.bool());
                let stamp = if self.settings_are_broken {
                    "label"
                } else {
                    self.rng.choice(["annotation", "env", "combined"]).unwrap()
                };
                self.shop
                    .sources
                    .put("ops", config_map("restamp", json!({"hold": self.frozen.to_string(), "stamp": stamp})));
            }
            9 => {
                self.manifest["metadata"]["annotations"] = opt_in(self.rng.usize(..3));
                self.manifest["metadata"]["annotations"]["restamp/hold"] = (version == 0).to_string().into();
                self.admit(self.manifest.clone());
            }
            10 | 11 => self.admit(self.manifest.clone()),
            12 | 13 => {
                let mut edited = if action == 12 { self.manifest.clone() } else { self.shop.stored.clone() };
                container(&mut edited)["image"] = format!("app:{version}").into();
                self.admit(edited);
            }
            14 => {
                let revision = self.revisions[self.rng.usize(..self.revisions.len())].clone();
                self.admit(revision);
            }
            _ => self.admit(self.shop.stored.clone()),
        }
    }

    /// Ends every fault and brings the required sources back.
    fn mend(&mut self) {
        for source in std::mem::take(&mut self.unreadable) {
            [source.to_owned(), format!("shop/{source}")]
                .iter()
                .for_each(|path| self.shop.sources.set_fault(path, None));
        }
        for source in [APP, DB] {
            if !self.content.contains_key(source) {
                self.write_source(source, 0);
            }
        }
    }

    fn admit(&mut self, object: Value) {
        let is_edited =
            self.shop.stored.is_null() || without_stamps(&object)["spec"] != without_stamps(&self.shop.stored)["spec"];
        let admission = self.shop.write(object.clone());
        self.log.push(format!("rolled: {}, {:?}", admission.rolled, admission.warnings));
        self.check_no_harm(&object, &admission, is_edited);
        self.check_restart_was_needed(&admission, is_edited);
        if admission.rolled {
            self.pods_saw = self.content.clone();
        }
        self.check_nothing_was_missed(&admission);
        self.remember(&admission);

        let again = self.shop.touch();
        self.require(!again.wrote, "a second admission changes nothing");
        let again = self.shop.write(object);
        self.require(!again.wrote, "the same request again changes nothing");
        container(&mut self.manifest)["image"] = container(&mut self.shop.stored)["image"].clone();
        self.revisions.push(self.shop.stored.clone());
    }

    fn readable(&self) -> impl Iterator<Item = &'static str> {
        SOURCES.into_iter().filter(|source| !self.unreadable.contains(source))
    }

    fn must_wait(&self) -> bool {
        let is_missing = |source: &&str| !self.content.contains_key(source) && !self.unreadable.contains(source);
        let is_held = self.shop.stored["metadata"]["annotations"]["restamp/hold"] == "true";
        self.frozen || self.settings_are_broken || is_held || [APP, DB].iter().any(is_missing)
    }

    fn check_no_harm(&self, object: &Value, admission: &Admission, is_edited: bool) {
        self.require(admission.refusal.is_none(), "nothing is refused");
        self.require(without_stamps(&self.shop.stored) == without_stamps(object), "only stamps and record change");
        self.require(
            is_edited || !admission.rolled || !self.must_wait(),
            "no rollout starts under a hold or without a required source",
        );
        let shown = format!("{admission:?}{}", self.shop.stored);
        self.require(!shown.contains("hunter") && !shown.contains("aHVudGVy"), "no Secret's content is shown");
        let reads: Vec<&String> = admission.lookups.iter().collect();
        self.require(reads.len() == BTreeSet::from_iter(&reads).len(), "each source is read once");
    }

    fn check_restart_was_needed(&mut self, admission: &Admission, is_edited: bool) {
        if admission.rolled && !is_edited {
            let has_changed =
                |source: &str| self.content.get(source) != self.compared.get(source) || self.suspect.contains(source);
            self.require(self.readable().any(has_changed), "a restart has a cause");
            self.rollouts += 1;
        }
    }

    fn check_nothing_was_missed(&self, admission: &Admission) {
        let is_stale = self.readable().any(|source| {
            // Pods that start while a source is unreadable may see content that is then undone unseen.
            self.content.get(source) != self.pods_saw.get(source)
                && self.content.get(source) != self.compared.get(source)
        });
        let says_why = admission
            .warnings
            .iter()
            .any(|line| line.starts_with("waiting: ") || line.starts_with("required and missing"));
        self.require(!is_stale || (self.must_wait() && says_why), "a change rolls, or says why it waits");
    }

    fn remember(&mut self, admission: &Admission) {
        let must_wait = self.must_wait();
        for source in self.readable().collect::<Vec<_>>() {
            let is_blocking = [APP, DB].contains(&source) && !self.content.contains_key(source);
            if !must_wait {
                self.suspect.remove(source);
                match self.content.get(source) {
                    Some(value) => self.compared.insert(source, value.clone()),
                    None => self.compared.remove(source),
                };
            } else if !is_blocking && self.content.get(source) != self.compared.get(source) {
                self.suspect.insert(source);
            }
        }
        if !must_wait && !admission.rolled {
            self.require(
                !admission.warnings.iter().any(|line| line.starts_with("rolling")),
                "a warning tells the truth",
            );
        }
    }

    #[track_caller]
    fn require(&self, holds: bool, promise: &str) {
        assert!(holds, "broken: {promise}\n{}\n{}", self.log.join("\n"), self.shop.stored);
    }
}

fn without_stamps(workload: &Value) -> Value {
    let mut workload = workload.clone();
    workload["metadata"]["annotations"].as_object_mut().unwrap().remove("restamp/record");
    let annotations = workload["spec"]["template"]["metadata"]["annotations"].as_object_mut().unwrap();
    let prefixes = ["checksum/configmap-", "checksum/secret-", "updatedHash", "restamp/roll"];
    annotations.retain(|name, _| !prefixes.iter().any(|prefix| name.starts_with(prefix)));
    let env = container(&mut workload)["env"].as_array_mut().unwrap();
    env.retain(|variable| !variable["name"].as_str().unwrap().starts_with("FABRIC8_"));
    workload
}

#[rstest]
fn random_histories_keep_the_three_promises(#[values(0, 1)] half: u64) {
    let histories = std::env::var("RESTAMP_HISTORIES").map_or(HISTORIES, |count| count.parse().unwrap());
    let mut rollouts = 0;
    for seed in (0..histories).filter(|seed| seed % 2 == half) {
        let mut history = History::new(seed);
        (0..STEPS).for_each(|_| history.step());

        // Once every obstacle is gone, one touch makes the workload current.
        history.mend();
        history.shop.sources.delete("ops/configmap/restamp");
        (history.frozen, history.settings_are_broken) = (false, false);
        history.manifest["metadata"]["annotations"]["restamp/hold"] = "false".into();
        history.admit(history.manifest.clone());
        let receipt = history.shop.receipt();
        history.require(receipt == ["current"], "the workload ends current");
        rollouts += history.rollouts;
    }
    assert!(rollouts as u64 > histories, "only {rollouts} rollouts: the histories test little");
}
