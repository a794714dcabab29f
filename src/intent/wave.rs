//! The annotations of Wave.

use super::{Annotations, Intent, boolean};
use crate::{
    source::{SourceId, SourceKind},
    warning::{Quoted, Warning},
};

const UPDATE: &str = "wave.pusher.com/update-on-config-change";
const EXTRAS: [(SourceKind, &str); 2] = [
    (SourceKind::ConfigMap, "wave.pusher.com/extra-configmaps"),
    (SourceKind::Secret, "wave.pusher.com/extra-secrets"),
];

/// Wave's own stamp, which it leaves behind.
const CONFIG_HASH: &str = "wave.pusher.com/config-hash";

pub fn read(annotations: &mut Annotations, intent: &mut Intent) {
    let update = annotations.opt_in(UPDATE).flag(UPDATE, boolean);
    for (kind, extras) in EXTRAS {
        if let Some(track) = update {
            intent.track_used(kind, track);
        }
        if update != Some(false) {
            intent
                .also
                .extend(annotations.opt_in(extras).list(extras, "NAME or NAMESPACE/NAME", |item| source(kind, item)));
        }
    }

    for key in annotations.keys().filter(|key| key.starts_with("wave.pusher.com/") && !is_known(key)) {
        annotations.warnings.add(Warning::NotActedOn(Quoted::new(key)));
    }
}

fn is_known(key: &str) -> bool {
    [UPDATE, CONFIG_HASH].contains(&key) || EXTRAS.iter().any(|(_, extras)| *extras == key)
}

fn source(kind: SourceKind, item: &str) -> Option<SourceId> {
    match item.split_once('/') {
        Some((namespace, name)) => SourceId::new(Some(namespace), kind, name).ok(),
        None => SourceId::new(None, kind, item).ok(),
    }
}
