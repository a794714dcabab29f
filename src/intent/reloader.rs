//! The annotations of Stakater's Reloader.

use super::{Annotations, Intent, boolean};
use crate::{
    source::{SourceId, SourceKind},
    warning::{Quoted, Warning},
};

const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
pub const IGNORE: &str = "reloader.stakater.com/ignore";
pub const MATCH: &str = "reloader.stakater.com/match";

/// Each kind with its `auto`, `reload` and `exclude` annotations.
const BY_KIND: [(SourceKind, [&str; 3]); 2] = [
    (
        SourceKind::ConfigMap,
        [
            "configmap.reloader.stakater.com/auto",
            "configmap.reloader.stakater.com/reload",
            "configmaps.exclude.reloader.stakater.com/reload",
        ],
    ),
    (
        SourceKind::Secret,
        [
            "secret.reloader.stakater.com/auto",
            "secret.reloader.stakater.com/reload",
            "secrets.exclude.reloader.stakater.com/reload",
        ],
    ),
];

/// Need no warning: the watcher honours the first, and Reloader itself leaves the others behind.
const NOT_FOR_THE_POLICY: [&str; 3] = [
    "deployment.reloader.stakater.com/pause-period",
    "deployment.reloader.stakater.com/paused-at",
    "reloader.stakater.com/last-reloaded-from",
];

pub fn read(annotations: &mut Annotations, intent: &mut Intent) {
    let both_kinds = annotations.opt_in(AUTO).flag(AUTO, go_boolean);
    intent.search |= annotations.opt_in(SEARCH).flag(SEARCH, go_boolean) == Some(true);
    for (kind, [auto, reload, exclude]) in BY_KIND {
        if let Some(track) = annotations.opt_in(auto).flag(auto, go_boolean).or(both_kinds) {
            intent.track_used(kind, track);
        }
        for item in annotations.opt_in(reload).list(reload, "a name or a pattern", |item| Some(item.to_owned())) {
            match SourceId::new(None, kind, &item) {
                Ok(source) => intent.also.insert(source),
                Err(_) => intent.expressions.insert((kind, item)),
            };
        }
        intent.except.extend(annotations.names(exclude, kind));
    }

    for key in annotations.keys().filter(|key| key.contains("reloader.stakater.com/") && !is_known(key)) {
        annotations.warnings.add(Warning::NotActedOn(Quoted::new(key)));
    }
}

fn is_known(key: &str) -> bool {
    [AUTO, SEARCH].contains(&key)
        || NOT_FOR_THE_POLICY.contains(&key)
        || BY_KIND.iter().any(|(_, keys)| keys.contains(&key))
}

/// A boolean as Go's `strconv.ParseBool` spells it, in any letter case.
pub fn go_boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" => Some(true),
        "0" | "f" | "F" => Some(false),
        _ => boolean(text),
    }
}
