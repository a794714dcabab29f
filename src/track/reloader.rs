//! The annotations of Stakater's Reloader.

use super::{
    Intent,
    annotations::{Annotations, boolean, choice, placed_name},
};
use crate::{
    model::{
        invalid_config::InvalidConfig,
        settings::{Restart, Settings},
        source::Origin,
        text::Quoted,
        warning::Warning,
    },
    workload::Workload,
};

pub const DOMAIN: &str = "reloader.stakater.com/";
const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
const STRATEGY: &str = "reloader.stakater.com/rollout-strategy";
/// The watcher honours it.
const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub const IGNORE: &str = "reloader.stakater.com/ignore";
pub const MATCH: &str = "reloader.stakater.com/match";

/// Reloader itself leaves these behind.
const LEFT_BEHIND: [&str; 2] =
    ["deployment.reloader.stakater.com/paused-at", "reloader.stakater.com/last-reloaded-from"];

struct Row {
    origin: Origin,
    auto: &'static str,
    reload: &'static str,
    exclude: &'static str,
}

const ROWS: [Row; 3] = [
    Row {
        origin: Origin::ConfigMap,
        auto: "configmap.reloader.stakater.com/auto",
        reload: "configmap.reloader.stakater.com/reload",
        exclude: "configmaps.exclude.reloader.stakater.com/reload",
    },
    Row {
        origin: Origin::Secret,
        auto: "secret.reloader.stakater.com/auto",
        reload: "secret.reloader.stakater.com/reload",
        exclude: "secrets.exclude.reloader.stakater.com/reload",
    },
    Row {
        origin: Origin::SecretProviderClass,
        auto: "secretproviderclass.reloader.stakater.com/auto",
        reload: "secretproviderclass.reloader.stakater.com/reload",
        exclude: "secretproviderclasses.exclude.reloader.stakater.com/reload",
    },
];

pub fn read(annotations: Annotations, settings: &Settings, intent: &mut Intent) {
    for row in &ROWS {
        row.read_opt_ins(annotations, settings, intent);
        let except = annotations.get(row.exclude, InvalidConfig::Exceptions, intent).qualifying().names(row.origin);
        intent.except.extend(except);
    }
    annotations.get(PAUSE_PERIOD, InvalidConfig::None, intent).qualifying();
    let strategy = annotations.get(STRATEGY, InvalidConfig::Everything, intent).qualifying();
    let restart = strategy.value("rollout or restart", |word| {
        choice(word, &[("rollout", Restart::Rollout), ("restart", Restart::RestartAt)])
    });
    intent.restart = intent.restart.or(restart);

    for key in annotations.keys().filter(|key| key.contains(DOMAIN) && !is_known(key)) {
        intent.mark_invalid(InvalidConfig::Sources, Warning::NotActedOn(Quoted::new(key)));
    }
}

/// Reloader turns to the template for each kind of source that the workload says nothing about.
pub fn fall_back_to_template(workload: &Workload, settings: &Settings, intent: &mut Intent) {
    let own = Annotations(workload.annotations);
    let is_unaddressed = |row: &&Row| ![AUTO, SEARCH, row.auto, row.reload].into_iter().any(|key| own.has(key));
    let mut rows = ROWS.iter().filter(is_unaddressed).peekable();
    if rows.peek().is_some() {
        let template = workload.template_annotations();
        rows.for_each(|row| row.read_opt_ins(Annotations(template), settings, intent));
    }
}

impl Row {
    fn read_opt_ins(&self, annotations: Annotations, settings: &Settings, intent: &mut Intent) {
        let Self { origin, auto, reload, .. } = *self;
        let mut flag =
            |key: &'static str| annotations.get(key, InvalidConfig::Sources, intent).opting_in().flag(go_boolean);
        let (all_kinds, search, this_kind) = (flag(AUTO), flag(SEARCH), flag(auto));
        this_kind.or(all_kinds).into_iter().for_each(|track| intent.track_used(origin, track));
        intent.searched.extend((search == Some(true)).then_some(origin));

        let items = annotations.get(reload, InvalidConfig::Sources, intent).opting_in();
        let items = items.list("a name or a pattern", &|item| Some(item.to_owned()));
        let asks = this_kind == Some(true) || !items.is_empty();
        if asks && origin == Origin::SecretProviderClass && !settings.source_kinds.contains(&origin) {
            intent.warnings.push(Warning::ClassesAreOff);
        }
        for item in items {
            match placed_name(origin, &item) {
                Some(source) => intent.also.insert(source),
                None => intent.expressions.insert((origin, item)),
            };
        }
    }
}

fn is_known(key: &str) -> bool {
    [AUTO, SEARCH, STRATEGY, PAUSE_PERIOD].contains(&key)
        || LEFT_BEHIND.contains(&key)
        || ROWS.iter().any(|row| [row.auto, row.reload, row.exclude].contains(&key))
}

/// A boolean as Go's `strconv.ParseBool` spells it, in any letter case.
pub fn go_boolean(text: &str) -> Option<bool> {
    choice(text, &[("1", true), ("t", true), ("0", false), ("f", false)]).or_else(|| boolean(text))
}
