//! The three promises over seeded random histories, judged by a model of what each pod has read.

mod deploys;
mod oracle;
mod rotations;
mod world;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::{
    oracle::{Look, Oracle},
    world::{COMMON, REQUIRED, SOURCES, World, key_in_use, path},
};
use crate::support::*;

const HISTORIES: u64 = 60;
const STEPS: usize = 60;

/// What the team means by its manifest.
#[derive(Clone, Default)]
struct Wish {
    dialect: usize,
    is_opted_out: bool,
    except: Option<&'static str>,
    hold: Option<&'static str>,
    mistypes_common: bool,
    /// How many bytes of annotations are left, if they are nearly full.
    room: Option<usize>,
    image: usize,
    uses_other_key: bool,
}

impl Wish {
    fn manifest(&self) -> Value {
        let opt_in = ["restamp/track", "reloader.stakater.com/auto", "wave.pusher.com/update-on-config-change"];
        let mut annotations = json!({
            opt_in[self.dialect]: "true",
            "restamp/also": if self.mistypes_common { "infra/confgimap/common" } else { COMMON },
            "restamp/except": self.except.unwrap_or_default(),
            "restamp/hold": self.hold.unwrap_or("false"),
            "secret.reloader.stakater.com/reload": "tls-.*",
        });
        if self.is_opted_out {
            annotations["restamp/track"] = "false".into();
        }
        let mut manifest = deployment("web", annotations, &[APP]);
        let key = if self.uses_other_key { "other" } else { "used" };
        container(&mut manifest)["image"] = format!("app:{}", self.image).into();
        container(&mut manifest)["env"] =
            json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}}]);
        let template = &mut manifest["spec"]["template"];
        template["metadata"]["annotations"] = json!({"checksum/config": "helm"});
        template["spec"]["volumes"] = json!([{"name": "v", "configMap": {"name": "optional", "optional": true}}]);
        self.room.into_iter().fold(manifest, crowded)
    }
}

struct History {
    rng: Rng,
    shop: Sandbox,
    world: World,
    oracle: Oracle,
    wish: Wish,
    revisions: Vec<(Wish, Value)>,
    unreadable: BTreeSet<&'static str>,
    is_frozen: bool,
    settings_are_broken: bool,
    /// The annotations were full, and restamp has not had a clear look at every source since.
    is_summarised: bool,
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
        // The model goes by content. With keyed digests and no key, a Secret that is created anew differs too.
        shop.settings["secretDigest"] =
            if shop.settings["secretDigestKey"].is_null() { "plain" } else { "keyed" }.into();
        shop.sources.put("ops", secret("key", json!({"k": "0123456789abcdef"})));
        let mut history = Self {
            wish: Wish { dialect: rng.usize(..3), ..Wish::default() },
            log: vec![format!("seed {seed}: {}", shop.settings)],
            rng,
            shop,
            world: World::default(),
            oracle: Oracle::new(),
            revisions: Vec::new(),
            unreadable: BTreeSet::new(),
            is_frozen: false,
            settings_are_broken: false,
            is_summarised: false,
            rollouts: 0,
        };
        SOURCES[..5].iter().for_each(|source| history.write_source(source, 0));
        match history.rng.usize(..4) {
            0 => history.world.delete(&history.shop, DB),
            1 => {}
            _ => {
                history.shop.stored = history.wish.manifest();
                history.world.reconcile(&mut history.shop);
            }
        }
        history.apply();
        history
    }

    fn write_source(&mut self, id: &'static str, version: usize) {
        let (value, unused) = (format!("hunter{version}"), self.rng.u32(..).to_string());
        let data = match id {
            DB => vec![("used", value.clone()), ("other", value + "!"), ("unused", unused)],
            _ if id.starts_with("secret/") => vec![("crt", value)],
            // These two have the same digest.
            _ if version == 0 => vec![("a", "1\nb: 2".into())],
            _ => vec![("a", version.to_string()), ("b", "2".into())],
        };
        self.world.write(&self.shop, id, |source| source.data = data.into_iter().collect());
    }

    fn step(&mut self) {
        let (source, choice) = (self.rng.choice(SOURCES).unwrap(), self.rng.usize(..3));
        let moves: [(usize, &str, Move); 20] = [
            (12, "write", Self::write_source),
            (2, "delete", |this, source, _| this.world.delete(&this.shop, source)),
            (1, "remove the key in use", Self::remove_key),
            (1, "ignore, or stop", Self::toggle_ignore),
            (1, "break reads", Self::break_reads),
            (4, "mend", |this, _, _| this.mend()),
            (2, "set live settings", Self::set_live_settings),
            (1, "rotate the digest key", Self::rotate_key),
            (2, "hold", |this, _, choice| this.wish(|wish| wish.hold = [Some("true"), Some("yes"), None][choice])),
            (1, "mistype", |this, _, _| this.wish(|wish| wish.mistypes_common ^= true)),
            (1, "except", |this, source, choice| this.wish(|wish| wish.except = (choice > 0).then_some(source))),
            (1, "opt out", |this, _, choice| {
                this.wish(|wish| (wish.is_opted_out, wish.dialect) = (choice == 0, choice))
            }),
            (1, "crowd the annotations", Self::crowd),
            (3, "deploy", |this, _, choice| this.wish(|wish| wish.image = choice)),
            (1, "use another key", |this, _, _| this.wish(|wish| wish.uses_other_key ^= true)),
            (1, "deploy during an outage", Self::deploy_unseen),
            (1, "undo", Self::undo),
            (1, "restart a container", Self::restart_container),
            (4, "apply", |this, _, _| this.apply()),
            (9, "touch", |this, _, _| this.admit(this.shop.stored.clone())),
        ];
        let weighted: Vec<_> = moves.iter().flat_map(|(weight, name, act)| vec![(name, act); *weight]).collect();
        let (name, act) = weighted[self.rng.usize(..weighted.len())];
        self.log.push(format!("{name}: {source}, {choice}"));
        act(self, source, choice);
        self.reconcile();
    }

    fn remove_key(&mut self, _: &'static str, _: usize) {
        let key = key_in_use(self.shop.template()).to_owned();
        self.world.write(&self.shop, DB, |source| _ = source.data.remove(key.as_str()));
    }

    fn toggle_ignore(&mut self, id: &'static str, _: usize) {
        if self.world.sources.contains_key(id) {
            self.world.write(&self.shop, id, |source| source.is_ignored ^= true);
        }
    }

    fn break_reads(&mut self, source: &'static str, _: usize) {
        self.shop.sources.set_fault(&path(source), Some(CONNECTION_ERROR));
        self.unreadable.insert(source);
    }

    /// Ends every fault and hold, and brings the required sources back.
    fn mend(&mut self) {
        std::mem::take(&mut self.unreadable).iter().for_each(|source| self.shop.sources.set_fault(&path(source), None));
        let views = self.world.views(self.shop.template());
        REQUIRED.into_iter().filter(|source| views[source].is_none()).for_each(|source| self.write_source(source, 0));
        self.shop.sources.delete("ops/configmap/restamp");
        (self.is_frozen, self.settings_are_broken) = (false, false);
        self.reconcile();
        self.wish(|wish| (wish.hold, wish.mistypes_common, wish.is_opted_out) = (None, false, false));
    }

    fn set_live_settings(&mut self, _: &'static str, choice: usize) {
        (self.is_frozen, self.settings_are_broken) = (choice == 0, choice == 1);
        let stamp = if choice == 1 { "label" } else { self.rng.choice(["annotation", "env", "combined"]).unwrap() };
        let data = json!({"hold": self.is_frozen.to_string(), "stamp": stamp});
        self.shop.sources.put("ops", config_map("restamp", data));
    }

    fn rotate_key(&mut self, _: &'static str, _: usize) {
        self.shop.sources.put("ops", secret("key", json!({"k": format!("{:032}", self.rng.u64(..))})));
        if !self.shop.settings["secretDigestKey"].is_null() {
            SOURCES.into_iter().filter(|id| id.starts_with("secret/")).for_each(|id| self.oracle.unanchor(id));
        }
    }

    fn crowd(&mut self, _: &'static str, choice: usize) {
        if !self.wish.is_opted_out {
            self.wish.room = Some(50 + choice * 50);
            self.apply();
        }
    }

    /// With the policy server down, a patch is stored as it is.
    fn deploy_unseen(&mut self, _: &'static str, image: usize) {
        if image != self.wish.image {
            self.wish.image = image;
            container(&mut self.shop.stored)["image"] = format!("app:{image}").into();
            self.oracle.admitted(
                &Look { seen: BTreeSet::new(), counted: SOURCES.into(), ..self.look(self.shop.template()) },
                true,
            );
        }
    }

    fn undo(&mut self, _: &'static str, _: usize) {
        let revision;
        (self.wish, revision) = self.revisions[self.rng.usize(..self.revisions.len())].clone();
        self.admit(revision);
    }

    fn restart_container(&mut self, _: &'static str, _: usize) {
        if !self.world.pods.is_empty() && self.world.can_start(&self.world.running) {
            self.world.pods[0] = self.world.views(&self.world.running);
            self.oracle.started(&self.world, false);
        }
    }

    fn wish(&mut self, change: impl FnOnce(&mut Wish)) {
        self.wish.room = None;
        change(&mut self.wish);
        self.apply();
    }

    fn apply(&mut self) {
        self.admit(self.wish.manifest());
    }

    fn reconcile(&mut self) {
        if self.world.reconcile(&mut self.shop) {
            self.oracle.started(&self.world, true);
        }
    }

    fn look(&self, template: &Value) -> Look {
        let Self { wish, world, .. } = self;
        let is_ignored = |id: &str| world.sources.get(id).is_some_and(|source| source.is_ignored);
        let counts = |id: &&str| !wish.is_opted_out && wish.except != Some(id) && !is_ignored(id);
        let counted: BTreeSet<&str> = SOURCES.into_iter().filter(counts).collect();
        let is_blind = self.settings_are_broken || wish.room.is_some();
        let is_seen =
            |id: &&str| !(is_blind || self.unreadable.contains(id) || (wish.mistypes_common && *id == COMMON));
        let views = world.views(template);
        let lacks = |id: &&str| views[id].is_none() && !self.unreadable.contains(id);
        Look {
            seen: counted.iter().copied().filter(is_seen).collect(),
            counted,
            is_obstructed: is_blind || self.is_frozen || wish.hold.is_some() || REQUIRED.iter().any(lacks),
            is_trusted: self.shop.settings["refreshStamps"] == "onEdit" || self.shop.stored.is_null(),
            views,
        }
    }

    fn admit(&mut self, mut object: Value) {
        object["status"] = self.shop.stored["status"].clone();
        let before = self.shop.stored.clone();
        let is_edited = before.is_null() || without_stamps(&object)["spec"] != without_stamps(&before)["spec"];
        let mut look = self.look(&object["spec"]["template"]);
        look.is_trusted |= !is_edited;
        let admission = self.shop.write(object.clone());
        self.log.push(format!("  rolled: {}, {:?}", admission.rolled, admission.warnings));
        self.check_no_harm(&object, &admission);
        if admission.rolled && !is_edited {
            self.require(!look.is_obstructed, "no rollout starts under a hold, in doubt or without a required source");
            let is_underway = self.world.running != before["spec"]["template"];
            self.require(is_underway || self.oracle.justifies_restart(&self.world, &look), "no needless restart");
            self.rollouts += 1;
        }
        if !before.is_null() && key_in_use(&before["spec"]["template"]) != key_in_use(self.shop.template()) {
            self.oracle.unanchor(DB);
        }
        self.oracle.admitted(&look, admission.rolled);
        let was_summarised = self.is_summarised || self.wish.room.is_some();
        let is_clear = look.seen == look.counted
            && self.unreadable.is_empty()
            && self.wish.hold != Some("yes")
            && !self.wish.mistypes_common;
        self.is_summarised = was_summarised && !is_clear;
        if self.settings_are_broken || self.is_summarised || (was_summarised && look.is_obstructed) {
            // Only resource versions, or only a summary, are on record of what is new meanwhile.
            self.oracle.suspect(SOURCES);
        }

        // With no stored record, an old revision's stamps are the user's to bring back.
        if !self.shop.record().is_null() || object["metadata"]["annotations"]["restamp/record"].is_null() {
            let again = self.shop.write(object);
            self.require(!again.wrote, "the same request again changes nothing");
        }
        let touch = self.shop.check();
        self.require(!touch.wrote, "a second admission changes nothing");
        self.reconcile();
        self.check_nothing_is_missed(&look, &touch);
        self.revisions.push((self.wish.clone(), self.shop.stored.clone()));
    }

    fn check_no_harm(&self, object: &Value, admission: &Admission) {
        self.require(admission.refusal.is_none(), "nothing is refused");
        self.require(without_stamps(&self.shop.stored) == without_stamps(object), "only stamps and record change");
        let shown = format!("{admission:?}{}", self.shop.stored);
        self.require(!shown.contains("hunter") && !shown.contains("aHVudGVy"), "no Secret's content is shown");
        let reads = &admission.lookups;
        self.require(reads.len() == BTreeSet::from_iter(reads).len(), "each source is read once");
    }

    fn check_nothing_is_missed(&self, look: &Look, touch: &Admission) {
        if self.world.running != *self.shop.template() {
            return;
        }
        let says_why =
            touch.warnings.len() > 1 && !["receipt: current", "receipt: untracked"].contains(&&*touch.warnings[0]);
        for source in self.oracle.stale(&self.world, look) {
            let may_wait = look.is_obstructed || self.is_summarised || !look.seen.contains(source);
            self.require(may_wait && says_why, &format!("no missed change of {source}: {touch:?}"));
        }
    }

    #[track_caller]
    fn require(&self, holds: bool, promise: &str) {
        assert!(holds, "{}\nbroken: {promise}\n{}", self.log.join("\n"), self.shop.record());
    }
}

type Move = fn(&mut History, &'static str, usize);

fn without_stamps(workload: &Value) -> Value {
    let mut workload = workload.clone();
    let metadata = workload["metadata"].as_object_mut().unwrap();
    metadata.remove("labels");
    metadata["annotations"].as_object_mut().unwrap().remove("restamp/record");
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
        history.mend();
        let receipt = history.shop.receipt();
        history.require(receipt == ["current"], "with every obstacle gone, the workload is current");
        rollouts += history.rollouts;
    }
    assert!(rollouts as u64 > histories, "only {rollouts} rollouts: the histories test little");
}
