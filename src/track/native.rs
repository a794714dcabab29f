//! restamp's own annotations.

use std::collections::BTreeSet;

use super::{
    Intent,
    annotations::{Annotations, boolean, choice},
    intent::PinChoice,
};
use crate::model::{
    invalid_config::InvalidConfig,
    keys::key_list,
    record,
    settings::{Restart, Rollout, Style},
    source::{Origin, SourceId},
    stamps::names::ROLL_COUNTER,
    text::{Cause, Quoted},
    warning::Warning,
    window::Window,
};

const TRACK: &str = "restamp/track";
const ALSO: &str = "restamp/also";
const EXCEPT: &str = "restamp/except";
const KEYS: &str = "restamp/keys";
pub const HOLD: &str = "restamp/hold";
const STAMP: &str = "restamp/stamp";
const ROLLOUT: &str = "restamp/rollout";
const WINDOW: &str = "restamp/window";
/// A workload's place among those of a change. On a Namespace it is the default, which the watcher reads.
pub const ORDER: &str = "restamp/order";
const RESTART: &str = "restamp/restart";
const PIN: &str = "restamp/pin";
pub const IGNORE: &str = "restamp/ignore";
pub const IGNORE_KEYS: &str = "restamp/ignore-keys";

const KNOWN: [&str; 13] =
    [TRACK, ALSO, EXCEPT, KEYS, HOLD, STAMP, ROLLOUT, WINDOW, ORDER, RESTART, PIN, record::ANNOTATION, ROLL_COUNTER];
const SOURCE_FORM: &str = "configmap/NAME or secret/NAME";

pub fn read(annotations: Annotations, intent: &mut Intent) {
    read_sources(annotations, intent);
    read_rollout_options(annotations, intent);
    read_pin(annotations, intent);
    for key in annotations.keys() {
        let is_ours = key.split_once('/').is_some_and(|(prefix, _)| prefix.eq_ignore_ascii_case("restamp"));
        if is_ours && !KNOWN.contains(&key) {
            // It may be a mistyped hold.
            intent.mark_invalid(InvalidConfig::Everything, Warning::UnknownAnnotation(Quoted::new(key)));
        }
    }
}

fn read_sources(annotations: Annotations, intent: &mut Intent) {
    if let Some(track) = annotations.get(TRACK, InvalidConfig::Everything, intent).opting_in().flag(boolean) {
        intent.opted_out = !track;
        Origin::ALL.into_iter().for_each(|origin| intent.track_used(origin, track));
    }
    let source = |item: &str| item.parse::<SourceId>().ok();
    let also = annotations.get(ALSO, InvalidConfig::Sources, intent).opting_in().list(SOURCE_FORM, &source);
    let except = annotations.get(EXCEPT, InvalidConfig::Exceptions, intent).qualifying().list(SOURCE_FORM, &source);
    let keys = annotations.get(KEYS, InvalidConfig::Everything, intent).qualifying();
    let keys = keys.items(choices_of_keys, "configmap/NAME:KEY,KEY; secret/NAME:KEY", &choice_of_keys);
    intent.also.extend(also);
    intent.except.extend(except);
    intent.keys.extend(keys);
}

/// The workload's own annotations are read first, and stand against the template's.
fn read_rollout_options(annotations: Annotations, intent: &mut Intent) {
    intent.hold |= annotations.get(HOLD, InvalidConfig::Everything, intent).flag(boolean) == Some(true);
    let style = annotations.get(STAMP, InvalidConfig::Sources, intent).value("annotation, env or combined", |word| {
        choice(word, &[("annotation", Style::Annotation), ("env", Style::Env), ("combined", Style::Combined)])
    });
    let restart = annotations.get(RESTART, InvalidConfig::Everything, intent).qualifying();
    let restart = restart.value("rollout, evict, restartAt or job", |word| {
        choice(word, &Restart::ALL.map(|restart| (restart.word(), restart)))
    });
    let rollout =
        annotations.get(ROLLOUT, InvalidConfig::Timing, intent).qualifying().value("immediate or paced", |word| {
            choice(word, &[("immediate", Rollout::Immediate), ("paced", Rollout::Paced)])
        });
    let order = annotations.get(ORDER, InvalidConfig::Timing, intent).qualifying();
    let order = order.value("a whole number", parse_order);
    let mut window = annotations.get(WINDOW, InvalidConfig::Timing, intent).qualifying().text();
    if let Some(error) = window.as_ref().and_then(|text| text.parse::<Window>().err()) {
        intent.mark_invalid(InvalidConfig::Timing, Warning::BadWindow(Cause::new(&error)));
        window = None;
    }
    intent.style = intent.style.or(style);
    intent.restart = intent.restart.or(restart);
    intent.rollout = intent.rollout.or(rollout);
    intent.order = intent.order.or(order);
    intent.window = intent.window.take().or(window);
}

/// `true` may stand beside names, to pin a Secret as well as the ConfigMaps.
fn read_pin(annotations: Annotations, intent: &mut Intent) {
    if !annotations.has(PIN) {
        return;
    }
    let item = |item: &str| boolean(item).map(Ok).or_else(|| item.parse::<SourceId>().ok().map(Err));
    let annotation = annotations.get(PIN, InvalidConfig::Everything, intent);
    let items = annotation.list("\"true\", \"false\", configmap/NAME or secret/NAME", &item);
    let mut choice = PinChoice::default();
    for item in items {
        match item {
            Ok(config_maps) => choice.config_maps |= config_maps,
            Err(source) => _ = choice.named.insert(source),
        }
    }
    intent.qualifiers.extend((choice.config_maps || !choice.named.is_empty()).then_some(PIN));
    intent.pin.get_or_insert(choice);
}

/// The value of `restamp/order`. `None` if it is no whole number.
pub fn parse_order(text: &str) -> Option<i32> {
    text.trim().parse().ok()
}

/// Each begins with a source's name, which is the only word with a slash.
fn choices_of_keys(text: &str) -> Vec<&str> {
    let is_separator = |character: char| matches!(character, ';' | ',') || character.is_whitespace();
    let (mut choices, mut rest) = (Vec::new(), text);
    while let Some((head, _)) = rest.rsplit_once('/') {
        let start = head.trim_end_matches(|character| !is_separator(character)).len();
        let Some((before, choice)) = rest.split_at_checked(start) else { break };
        choices.push(choice);
        rest = before;
    }
    let choices = choices.into_iter().chain([rest]).map(|choice| choice.trim_matches(is_separator));
    choices.filter(|choice| !choice.is_empty()).collect()
}

fn choice_of_keys(text: &str) -> Option<(SourceId, BTreeSet<String>)> {
    let (source, keys) = text.split_once(':')?;
    Some((source.trim().parse().ok()?, key_list(keys).filter(|keys| !keys.is_empty())?))
}
