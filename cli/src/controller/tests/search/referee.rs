//! The rules of trials, rejections and rollbacks, held against templates, pods and Events. The oracle holds too.

use std::{collections::HashMap, panic::resume_unwind};

use serde_json::Value;

use super::{BAKE, DEADLINE, SECRET, moves::Move};
use crate::controller::tests::{
    model::{APP, Pod, Setting, Workload},
    now,
    world::World,
};

/// A failure that no Event has told of counts as known after this many seconds.
pub const VERDICT: f64 = 30.0;

/// From a verdict until each workload's record has it.
const SPREAD: f64 = 1.0;

/// A workload that has been complete for this much longer than a bake has surely passed.
const PASS: f64 = 5.0;

pub struct Referee {
    seen: Vec<Seen>,
    /// Whether a bad Secret or image has been about. No rollback brings pods back from those.
    has_other_causes: bool,
    /// Since when a rejection has been void, because the workload that failed has failed on its good version too.
    void_since: Option<f64>,
    /// When a move was last made, or a template or a pod last changed.
    pub last_stir: f64,
}

/// A source and its value.
type Version = (&'static str, Setting);

/// A workload at the last look.
struct Seen {
    revision: usize,
    template: Value,
    pods: Vec<(u32, bool)>,
    halts: usize,
    /// What its template stands for: the pinned value, and the Secret's at the time.
    map: Setting,
    secret: Setting,
    is_secret_written_since: bool,
    /// Since when it has had that template with all its pods ready, and since when one of them has crashed.
    complete_since: Option<f64>,
    crashing_since: Option<f64>,
    /// The pinned values that it has run a bake on.
    proven: Vec<Setting>,
    /// Its pod's spec has been edited since its last pass, or it was failing on the Secret when its pin moved.
    has_excuse: bool,
    /// The values that have failed or were undone, and from when on it must not take them.
    rejected: HashMap<Version, f64>,
    /// A person has said that it may take these once, even later.
    permitted: Vec<Version>,
    is_paused: bool,
    /// The pinned value that it has itself failed with, and the one that a person has undone.
    failed_with: Option<Setting>,
    undone: Option<Setting>,
    /// Since it last took the pinned value, its pod's spec or the Secret has changed, or a dependency was away.
    has_new_chance: bool,
    /// It has taken the value again that it had failed with.
    is_retrying: bool,
}

/// Ends a case, with none of a panic's output.
pub fn fail(why: String) -> ! {
    resume_unwind(Box::new(format!("at {:.0} s: {why}", now())))
}

pub fn present(world: &World, source: &'static str) -> Setting {
    world.cluster().sources.data("shop", source).unwrap()["a"]
}

pub fn has_broken_image(workload: &Workload) -> bool {
    workload.template()["spec"]["containers"][0]["image"].as_str().unwrap().starts_with("broken")
}

fn crashes_on(pod: &Pod, source: &str) -> bool {
    pod.read.iter().flat_map(|(_, read)| read).any(|it| it.0 == source && it.2.keeps_pods_unready())
}

/// The annotations that the moves write.
fn own_annotations(template: &Value) -> [&Value; 2] {
    ["checksum/config", "kubectl.kubernetes.io/restartedAt"].map(|name| &template["metadata"]["annotations"][name])
}

impl Referee {
    pub fn new(world: &World) -> Self {
        let seen = world.cluster().workloads.iter().map(Seen::new).collect();
        Self { seen, has_other_causes: false, void_since: None, last_stir: now() }
    }

    /// `has_succeeded` is for a verb of `restamp rollout`.
    pub fn moved(&mut self, world: &World, last: Move, has_succeeded: bool) {
        let live @ [(_, map), _] = [APP, SECRET].map(|source| (source, present(world, source)));
        self.has_other_causes |= matches!(last, Move::BadSecret | Move::BrokenImage(_));
        self.last_stir = now();
        for (index, seen) in self.seen.iter_mut().enumerate() {
            seen.rejected.retain(|version, _| live.contains(version));
            seen.failed_with.take_if(|value| *value != map);
            seen.undone.take_if(|value| *value != map || last == Move::Resume);
            match last {
                Move::GoodMap | Move::BadMap | Move::RevertMap => seen.is_paused = false,
                Move::GoodSecret | Move::BadSecret | Move::RevertSecret => {
                    (seen.is_secret_written_since, seen.has_new_chance) = (true, true)
                }
                Move::Pause if has_succeeded => seen.is_paused = seen.map != map,
                Move::Promote if has_succeeded => seen.is_paused = false,
                Move::Resume => (seen.is_paused, seen.rejected) = (false, HashMap::new()),
                Move::Force => (seen.is_paused, seen.permitted) = (false, live.to_vec()),
                Move::SyncNow(it) if it == index => seen.permitted = live.to_vec(),
                _ => {}
            }
        }
        let had_it = Vec::from_iter(self.seen.iter().map(|seen| seen.map == map));
        let is_baking = |seen: &Seen| seen.complete_since.is_none_or(|since| now() < since + f64::from(BAKE) + 1.0);
        let was_on_trial = Vec::from_iter(self.seen.iter().map(|seen| seen.map == map && is_baking(seen)));
        self.look(world, Some(last));
        // The manual: undoing a workload that is still rolling out or baking halts its change.
        let is_halted = matches!(last, Move::KubectlUndo(it) if was_on_trial[it] && self.seen[it].map != map);
        for (index, seen) in self.seen.iter_mut().enumerate() {
            if is_halted && seen.map != map {
                seen.undone = Some(map);
            }
            // kubectl's undo leaves a workload behind, also one that was still waiting for the value.
            let is_behind = last == Move::KubectlUndo(index) && seen.map != map;
            if is_behind {
                seen.undone = Some(map);
            }
            if (is_behind && had_it[index]) || (last == Move::Undo && has_succeeded) {
                seen.rejected.insert((APP, map), now());
                seen.permitted.clear();
                seen.undone = Some(map);
            }
        }
    }

    /// After each second, and after each move.
    pub fn look(&mut self, world: &World, last: Option<Move>) {
        let live @ [(_, live_map), (_, secret)] = [APP, SECRET].map(|source| (source, present(world, source)));
        let mut failed = Vec::new();
        for (index, seen) in self.seen.iter_mut().enumerate() {
            let halts = world.events(index, "RolloutHalted").len();
            let cluster = world.cluster();
            let workload = &cluster.workloads[index];
            let is_reported = std::mem::replace(&mut seen.halts, halts) < halts;
            let is_plain = seen.crashing_since.is_some_and(|since| since + VERDICT < now());
            let mut has_failed = is_reported || is_plain;
            let tried = [(APP, seen.map), (SECRET, seen.secret)].into_iter().filter(|it| live.contains(it));
            let is_blamed = |it: &Version| !seen.has_excuse || (seen.is_retrying && it.0 == APP);
            let tried = Vec::from_iter(tried.filter(|it| it.1.keeps_pods_unready() && is_blamed(it)));
            if workload.revision != seen.revision {
                let map = cluster.sources.content_under(&workload.app, workload.template())[0].2;
                let is_release = cluster.oracle.rollouts(index).last().is_some_and(|rollout| rollout.is_by_watcher);
                let writer = if is_release { Writer::Release } else { last.map_or(Writer::Rollback, Writer::Person) };
                has_failed |= writer == Writer::Rollback;
                if let Some(fault) = seen.fault(workload, [map, secret], live_map, writer) {
                    fail(format!("{index} {fault}, by {writer:?}"));
                }
                seen.take(workload, [map, secret], writer);
                self.last_stir = now();
            }
            let has_fault = workload.is_in_outage() || workload.pods.iter().any(|pod| workload.is_lost(pod.node));
            if seen.follow_pods(workload) || has_fault {
                self.last_stir = now();
            }
            if has_failed && tried.contains(&(APP, live_map)) {
                (seen.failed_with, self.void_since) = (Some(live_map), None);
            }
            if workload.is_in_outage() && !workload.pods.is_empty() && seen.failed_with.is_some() {
                seen.has_new_chance = true;
                self.void_since.get_or_insert(now());
            }
            failed.extend(tried.into_iter().filter(|_| has_failed));
        }
        // The others wait for the repeated trial for a deadline at most.
        let is_over = self.void_since.take_if(|since| *since + f64::from(DEADLINE) < now()).is_some();
        for seen in &mut self.seen {
            if is_over && seen.undone.is_none() {
                seen.rejected.remove(&(APP, live_map));
            }
            failed.iter().for_each(|value| _ = seen.rejected.entry(*value).or_insert(now() + SPREAD));
        }
    }

    /// A workload that has not been brought back from a bad pinned value, and has no excuse.
    pub fn unreturned(&self, world: &World) -> Option<usize> {
        let cluster = world.cluster();
        self.seen.iter().zip(&cluster.workloads).position(|(seen, workload)| {
            let is_on_it = seen.map.keeps_pods_unready() || workload.pods.iter().any(|pod| crashes_on(pod, APP));
            let is_down = is_on_it || (!workload.is_complete() && !self.has_other_causes);
            is_down && (!seen.has_excuse || seen.is_retrying) && workload.wanted() > 0
        })
    }

    /// The good values that each workload must get with nobody acting, whatever has become of the other source.
    pub fn owed(&self, world: &World) -> Vec<(usize, Setting)> {
        let [map, secret] = [APP, SECRET].map(|source| present(world, source));
        let mut owed = Vec::new();
        for (index, (seen, workload)) in self.seen.iter().zip(&world.cluster().workloads).enumerate() {
            // A bad value that came with a new image is not rolled back, and a StatefulSet's pod then needs a person.
            let is_left_down = seen.has_excuse && !workload.is_complete();
            if self.has_other_causes || is_left_down || workload.app.is_held || workload.wanted() == 0 {
                continue;
            }
            let is_stopped = seen.is_paused || seen.undone.is_some();
            owed.extend((!is_stopped && !map.keeps_pods_unready()).then_some((index, map)));
            owed.push((index, secret));
        }
        owed
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Writer {
    Release,
    Rollback,
    Person(Move),
}

impl Seen {
    fn new(workload: &Workload) -> Self {
        Self {
            revision: workload.revision,
            template: workload.template().clone(),
            pods: Vec::new(),
            halts: 0,
            map: Setting::Good(0),
            secret: Setting::Good(0),
            is_secret_written_since: false,
            complete_since: None,
            crashing_since: None,
            proven: vec![Setting::Good(0)],
            has_excuse: false,
            rejected: HashMap::new(),
            permitted: Vec::new(),
            is_paused: false,
            failed_with: None,
            undone: None,
            has_new_chance: false,
            is_retrying: false,
        }
    }

    /// The rule that a new template breaks, which stands for these values.
    fn fault(&self, workload: &Workload, [map, secret]: [Setting; 2], live: Setting, writer: Writer) -> Option<&str> {
        let (app, template) = (&workload.app, workload.template());
        let is_spec_edit = template["spec"] != self.template["spec"];
        let is_edit = is_spec_edit || own_annotations(template) != own_annotations(&self.template);
        let is_explicit = matches!(writer, Writer::Person(Move::KubectlUndo(_)));
        let is_forbidden = |value: Version| {
            let is_rejected = self.rejected.get(&value).is_some_and(|since| *since <= now());
            let is_retry = value.0 == APP && self.may_retry(workload, value.1);
            is_rejected && !is_explicit && !is_retry && !self.permitted.contains(&value)
        };
        // A failed trial ends on the good version, even if the undo that began the trial had left that.
        let returns_from_failure = writer == Writer::Rollback && self.map.keeps_pods_unready();
        let takes_the_change = map != self.map && map == live && writer != Writer::Rollback;
        let is_overruled = is_explicit || is_spec_edit || self.permitted.contains(&(APP, map));
        let is_by_hand =
            matches!(writer, Writer::Person(Move::Restart(_) | Move::Checksum | Move::Replace | Move::Restore));
        let is_kept = app.is_held || !app.is_in_window(now());
        let is_stale = |pod: &Pod| pod.read.is_some() && !pod.settings().eq([map, secret]);
        let has_cause = is_edit || is_explicit || map != self.map || self.is_secret_written_since;
        let rows = [
            (
                map != self.map && is_forbidden((APP, map)) && !returns_from_failure,
                "takes a pinned value that has failed or was undone",
            ),
            // Any pod that starts reads the live Secret, so only a release can be at fault.
            (
                secret != self.secret && is_forbidden((SECRET, secret)) && writer == Writer::Release,
                "takes a Secret that has failed",
            ),
            (takes_the_change && self.is_paused && !is_overruled, "takes a value that is paused"),
            (takes_the_change && is_by_hand && is_kept && !is_spec_edit, "loses the pin that a hold or window keeps"),
            (writer == Writer::Rollback && !self.proven.contains(&map), "returns to a version that never passed"),
            (!has_cause && !workload.pods.iter().any(is_stale), "is restarted for nothing"),
        ];
        rows.into_iter().find(|(is_broken, _)| *is_broken).map(|(_, fault)| fault)
    }

    /// Whether the workload has one more trial of this pinned value, with the template that it has now.
    fn may_retry(&self, workload: &Workload, map: Setting) -> bool {
        let has_new_chance = self.has_new_chance || workload.template()["spec"] != self.template["spec"];
        self.failed_with == Some(map) && self.undone.is_none() && has_new_chance
    }

    fn take(&mut self, workload: &Workload, [map, secret]: [Setting; 2], writer: Writer) {
        let is_spec_edit = workload.template()["spec"] != self.template["spec"];
        let is_new_trial = map != self.map && writer != Writer::Rollback;
        self.is_retrying = is_new_trial && self.may_retry(workload, map);
        self.has_new_chance = (self.has_new_chance || is_spec_edit) && !is_new_trial;
        self.has_excuse |= is_spec_edit;
        // A Deployment may have removed the crashing pod by the time of this look.
        let was_failing = self.crashing_since.is_some() && self.secret.keeps_pods_unready();
        self.has_excuse |= map != self.map && (was_failing || workload.pods.iter().any(|pod| crashes_on(pod, SECRET)));
        self.permitted.retain(|version| ![(APP, map), (SECRET, secret)].contains(version));
        self.is_paused &= map == self.map;
        (self.revision, self.template) = (workload.revision, workload.template().clone());
        (self.map, self.complete_since, self.crashing_since) = (map, None, None);
        // A rollback does not try the Secret, whatever its pods then read.
        if writer != Writer::Rollback {
            (self.secret, self.is_secret_written_since) = (secret, false);
        }
    }

    /// Tells whether a pod has come, gone or changed its readiness.
    fn follow_pods(&mut self, workload: &Workload) -> bool {
        let crashes = workload.pods.iter().any(|pod| pod.revision == workload.revision && pod.crashes());
        self.crashing_since = crashes.then(|| self.crashing_since.unwrap_or(now()));
        self.complete_since = workload.is_complete().then(|| self.complete_since.unwrap_or(now()));
        // A look comes up to a second late.
        let baked = self.complete_since.map_or(f64::MIN, |since| now() + 1.0 - since - f64::from(BAKE));
        if baked >= 0.0 && !self.proven.contains(&self.map) && !self.map.keeps_pods_unready() {
            self.proven.push(self.map);
        }
        self.has_excuse &= baked < PASS || workload.wanted() == 0;
        let pods = Vec::from_iter(workload.pods.iter().map(|pod| (pod.serial, pod.is_ready)));
        std::mem::replace(&mut self.pods, pods) != self.pods
    }
}
