//! The first two promises, judged by what the pods have read.
//!
//! *Missed*: a pod runs on old content and nothing says so. *Needless*: pods restarted and none had.
//! What is let off is only what the manual says that restamp cannot know.

use std::collections::BTreeSet;

use super::world::{REQUIRED, SOURCES, Views, World};

type Sources = BTreeSet<&'static str>;

/// One admission, in the terms of the model.
pub struct Look {
    /// The sources that are meant to be tracked.
    pub counted: Sources,
    /// Of those, the ones that restamp could read and knew that it should.
    pub seen: Sources,
    pub views: Views,
    /// Whether anything may make a change wait.
    pub is_obstructed: bool,
    /// Whether restamp can rely on this request to start pods, if it changes the template.
    pub is_trusted: bool,
}

pub struct Oracle {
    /// What restamp last saw of each source.
    last_seen: Views,
    /// Sources with nothing to compare with: what the pods have of them is taken on trust.
    unanchored: Sources,
    /// What the pods are taken to have, in place of what they have read.
    trusted: Views,
    /// Sources that pods may have read otherwise than restamp saw, as far as it can know.
    suspect: Sources,
    /// What restamp saw as it admitted the present template.
    at_admission: Views,
}

impl Oracle {
    pub fn new() -> Self {
        let (none, all) = (Views::new(), Sources::from(SOURCES));
        Self {
            last_seen: none.clone(),
            unanchored: all,
            trusted: none.clone(),
            suspect: Sources::new(),
            at_admission: none,
        }
    }

    /// The source is fingerprinted in a way that cannot be compared with the last.
    pub fn unanchor(&mut self, source: &'static str) {
        self.unanchored.insert(source);
    }

    pub fn suspect(&mut self, sources: impl IntoIterator<Item = &'static str>) {
        self.suspect.extend(sources);
    }

    /// Whether restarting the pods, as they were before this admission, has a cause.
    pub fn justifies_restart(&self, world: &World, look: &Look) -> bool {
        let is_stale = |source: &str| world.pods.iter().any(|pod| pod[source] != look.views[source]);
        let seems_stale = |source: &str| self.trusted.get(source).is_some_and(|had| *had != look.views[source]);
        look.seen.iter().any(|source| is_stale(source) || seems_stale(source) || self.suspect.contains(source))
    }

    pub fn admitted(&mut self, look: &Look, changed_template: bool) {
        if changed_template {
            self.at_admission = look.views.clone();
            self.at_admission.retain(|source, _| look.is_trusted && look.seen.contains(source));
            self.suspect.retain(|source| !self.at_admission.contains_key(source));
        }
        self.unanchored.extend(SOURCES.into_iter().filter(|source| !look.counted.contains(source)));
        for source in look.seen.iter().copied() {
            let now = &look.views[source];
            let last = self.last_seen.insert(source, now.clone());
            if self.unanchored.remove(source) {
                self.trusted.insert(source, now.clone());
            }
            let is_lacking = now.is_none() && REQUIRED.contains(&source);
            let is_delivered = changed_template && look.is_trusted;
            if !look.is_obstructed {
                self.suspect.remove(source);
            } else if last.as_ref() != Some(now) && !is_lacking && !is_delivered {
                // A container that starts during the wait reads this, even if it is then undone.
                self.suspect.insert(source);
            }
        }
    }

    /// Pods have started, or with `all` unset one container, on what the sources hold now.
    pub fn started(&mut self, world: &World, all: bool) {
        for (source, read) in world.pods[0].clone() {
            let is_awaited = REQUIRED.contains(&source) && self.at_admission.get(source) == Some(&None);
            let has_arrived_whole = is_awaited && world.sources[source].created == world.sources[source].written;
            if all && self.at_admission.get(source) != Some(&read) && !has_arrived_whole {
                self.suspect.insert(source);
            }
            if all {
                self.trusted.remove(source);
            }
            // What is made and undone between two looks is not seen.
            if let Some(last) = self.last_seen.get(source).filter(|last| **last != read) {
                self.trusted.insert(source, last.clone());
            }
        }
    }

    /// The sources that a pod has an old version of.
    pub fn stale(&self, world: &World, look: &Look) -> Vec<&'static str> {
        let is_stale = |source: &&'static str| {
            let now = &look.views[source];
            let is_pruned = now.is_none() && source.starts_with("secret/tls-");
            let is_trusted = self.unanchored.contains(source) || self.trusted.get(source) == Some(now);
            !is_pruned && !is_trusted && world.pods.iter().any(|pod| pod[source] != *now)
        };
        look.counted.iter().copied().filter(is_stale).collect()
    }
}
