//! Reads what a record of format 1 says of waits, releases and pins. Its other fields are those of format 2.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Change, Doubt, Halt, Rejection, Trial, Verdict, Version, Versions, Waiting};
use crate::model::{json::if_understood, source::SourceId};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Events {
    #[serde(deserialize_with = "if_understood")]
    wait: Wait,
    #[serde(deserialize_with = "if_understood")]
    released: Vec<Released>,
    #[serde(deserialize_with = "if_understood")]
    pacing: Pacing,
    #[serde(deserialize_with = "if_understood")]
    pinning: Pinning,
}

#[derive(Default, Deserialize)]
struct Wait {
    changes: Vec<Names>,
}

#[derive(Deserialize)]
struct Names {
    source: SourceId,
    id: String,
    seen: String,
    #[serde(default)]
    undone: bool,
}

#[derive(Deserialize)]
struct Released {
    change: Names,
    at: u64,
    verdict: Verdict,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pacing {
    waiting: BTreeMap<SourceId, Details>,
    released: BTreeMap<SourceId, Details>,
    has_order: bool,
    evicts: bool,
    cooldown: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    keys: Option<BTreeSet<String>>,
    version: Option<u64>,
    halt: Option<Halt>,
    paused: bool,
    promoted: bool,
    overrides: Vec<Halt>,
    order: i32,
    failing_since: Option<u64>,
    failure: Option<String>,
    rolled_back: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pinning {
    sources: BTreeSet<SourceId>,
    previous: BTreeMap<SourceId, Version>,
    behind: BTreeMap<SourceId, String>,
}

pub struct Migrated {
    pub versions: BTreeMap<SourceId, Box<Versions>>,
    pub is_paced: bool,
    pub has_order: bool,
    pub evicts: bool,
    pub cooldown: bool,
}

/// `is_local` tells the sources whose fingerprints differ between namespaces.
pub fn read(text: &str, is_local: impl Fn(&SourceId) -> bool) -> Migrated {
    let Events { wait, released, mut pacing, pinning } = serde_json::from_str(text).unwrap_or_default();
    let change = |Names { source, id, seen, .. }: Names, details: &Details| {
        let change =
            Change { id, seen, keys: details.keys.clone(), found_in: details.version, local: is_local(&source) };
        (source, change)
    };
    let is_paced = !pacing.waiting.is_empty();
    let mut all: BTreeMap<SourceId, Box<Versions>> = BTreeMap::new();
    for source in pinning.sources {
        all.insert(source, Box::new(Versions { to_pin: true, pinned: true, ..Versions::default() }));
    }
    for (source, version) in pinning.previous {
        all.entry(source).or_default().previous = Some(version);
    }
    for Released { change: names, at, verdict } in released {
        let details = pacing.released.remove(&names.source).unwrap_or_default();
        let (source, change) = change(names, &details);
        let Details { version: taken_from, order, failure, failing_since, rolled_back, .. } = details;
        let versions = all.entry(source).or_default();
        // `previous` was the good version for as long as a release had not passed.
        if !rolled_back && verdict != Verdict::Passed && (verdict != Verdict::Exempt || failure.is_some()) {
            versions.good = Some(versions.previous.take().unwrap_or_default());
        }
        // An exempt release was closed, so an upgrade must not fail it and roll it back.
        let doubt = (verdict == Verdict::Exempt).then_some(Doubt::WasUnhealthy);
        versions.trial = Some(Trial {
            change,
            at,
            taken_from,
            order,
            verdict,
            failure,
            doubt,
            failing_since,
            rolled_back,
            ..Trial::default()
        });
    }
    for names in wait.changes {
        let (details, undone) = (pacing.waiting.remove(&names.source).unwrap_or_default(), names.undone);
        let (source, change) = change(names, &details);
        let Details { halt, paused, promoted, overrides, .. } = details;
        let versions = all.entry(source).or_default();
        versions.rejected = halt.map(|halt| Rejection { change: change.clone(), halt: Some(halt), may_try: false });
        versions.waiting = Some(Waiting { change, undone, paused, promoted, overrides, overtaken: 0 });
    }
    for (source, seen) in pinning.behind {
        let (source, change) = change(Names { source, id: seen.clone(), seen, undone: false }, &Details::default());
        let versions = all.entry(source).or_default();
        versions.waiting = Some(change.clone().into());
        versions.rejected = Some(Rejection { change, halt: None, may_try: false });
    }
    Migrated { versions: all, is_paced, has_order: pacing.has_order, evicts: pacing.evicts, cooldown: pacing.cooldown }
}
