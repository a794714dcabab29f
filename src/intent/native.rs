//! restamp's own annotations.

use super::{Annotations, Intent, boolean};
use crate::{
    record,
    settings::Style,
    source::{SourceId, SourceKind},
    stamps::ROLL_COUNTER,
    warning::{Quoted, Warning},
};

const TRACK: &str = "restamp/track";
const ALSO: &str = "restamp/also";
const EXCEPT: &str = "restamp/except";
pub const HOLD: &str = "restamp/hold";
pub const STAMP: &str = "restamp/stamp";
pub const IGNORE: &str = "restamp/ignore";

const KNOWN: [&str; 7] = [TRACK, ALSO, EXCEPT, HOLD, STAMP, record::ANNOTATION, ROLL_COUNTER];
const SOURCE_FORM: &str = "configmap/NAME or secret/NAME";

pub fn read(annotations: &mut Annotations, intent: &mut Intent) {
    if let Some(track) = annotations.opt_in(TRACK).flag(TRACK, boolean) {
        intent.opted_out = !track;
        for kind in SourceKind::ALL {
            intent.track_used(kind, track);
        }
    }
    intent.also.extend(annotations.opt_in(ALSO).list(ALSO, SOURCE_FORM, source));
    intent.except.extend(annotations.list(EXCEPT, SOURCE_FORM, source));
    intent.hold |= annotations.flag(HOLD, boolean) == Some(true);
    intent.style = annotations.value(STAMP, "annotation, env or combined", style).or(intent.style);

    for key in annotations.keys() {
        let is_ours = key.split_once('/').is_some_and(|(prefix, _)| prefix.eq_ignore_ascii_case("restamp"));
        if is_ours && !KNOWN.contains(&key) {
            annotations.garbled = true;
            annotations.warnings.add(Warning::UnknownAnnotation(Quoted::new(key)));
        }
    }
}

fn source(item: &str) -> Option<SourceId> {
    item.parse().ok()
}

fn style(name: &str) -> Option<Style> {
    match name.to_ascii_lowercase().as_str() {
        "annotation" => Some(Style::Annotation),
        "env" => Some(Style::Env),
        "combined" => Some(Style::Combined),
        _ => None,
    }
}
