//! The conditions in a workload's status, by which deployment tools see what became of a change.
//!
//! They are a view of the record. `Reconciling` makes Helm and Flux wait, so only what restamp itself will end, and the
//! workload's own failure, may set it. `Stalled` is never set: it would also fail the upgrade that brings the fix.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    json::ValueExt,
    reason::Blocker,
    record::{Record, Verdict, Versions},
    source::SourceId,
    text::{Cause, Sources},
};

/// The kinds of the group `apps` that get conditions.
pub const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// The field manager of the command's patches of a status.
pub const FIELD_MANAGER: &str = "restamp:conditions";

const RECONCILING: &str = "Reconciling";
const CONFIGURATION_CURRENT: &str = "ConfigurationCurrent";

/// How each message begins, which tells restamp's conditions from another controller's of the same type.
const MARK: &str = "restamp: ";

/// A condition of either type, without its times.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Serialize)]
pub struct Condition {
    #[serde(rename = "type")]
    type_: &'static str,
    status: String,
    reason: String,
    message: String,
}

/// The conditions of both types that a workload has, whoever set them.
#[derive(Clone, Debug, Default, Hash)]
pub struct Shown(Box<[Condition]>);

/// Of several, a condition names the first. The names are the conditions' reasons.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum State {
    Failed,
    Halted,
    Paused,
    Undone,
    Held,
    MissingSource,
    InvalidConfig,
    Window,
    Rolling,
    Baking,
    Waiting,
    Evicting,
}

/// The conditions that are due. `address` is such as `shop/deployment/web`.
///
/// `has_old_pods` is whether its status counts pods of an earlier template, or is itself of an earlier generation.
pub fn of(record: &Record, address: &str, has_old_pods: bool) -> Vec<Condition> {
    let mut states = Vec::new();
    for (source, versions) in record.all_versions() {
        let found = [of_trial(versions, address, has_old_pods), of_wait(versions, record, address)];
        states.extend(found.into_iter().flatten().map(|state| (state, source)));
    }
    let evicted_for = record.pending_restart.iter().filter(|_| record.evicts).flat_map(|restart| &restart.sources);
    states.extend(evicted_for.map(|source| (State::Evicting, source)));

    let first = |type_, status: &str, applies: fn(State) -> bool| {
        let state = states.iter().map(|(state, _)| *state).filter(|state| applies(*state)).min()?;
        let sources = states.iter().filter(|(other, _)| *other == state).map(|(_, source)| (*source).clone());
        let message = format!("{MARK}{}", state.message(sources.collect(), record));
        Some(Condition { type_, status: status.to_owned(), reason: format!("{state:?}"), message })
    };
    let reconciling = first(RECONCILING, "True", State::makes_tools_wait);
    reconciling.into_iter().chain(first(CONFIGURATION_CURRENT, "False", |state| state != State::Baking)).collect()
}

/// For the content that the template has.
fn of_trial(versions: &Versions, address: &str, has_old_pods: bool) -> Option<State> {
    match versions.trial.as_ref()?.verdict {
        Verdict::Pending if has_old_pods => Some(State::Rolling),
        Verdict::Pending => Some(State::Baking),
        Verdict::Failed if versions.waiting.is_none() && has_failed(versions, address) => Some(State::Failed),
        // An exempt trial may stay open for ever, and tools see for themselves whether its pods are ready.
        Verdict::Failed | Verdict::Exempt | Verdict::Passed => None,
    }
}

/// For the content that the template lacks. The first row that fits decides.
fn of_wait(versions: &Versions, record: &Record, address: &str) -> Option<State> {
    if versions.is_behind() {
        return Some(State::Undone);
    }
    let wait = record.wait.as_ref().filter(|wait| wait.paced && versions.waiting.is_some())?;
    // Without a pin, a source that is stopped holds back the workload's other changes too.
    let is_held_back = record.all_versions().any(|(_, it)| it.is_due() && (it.is_rejected() || it.is_paused()));
    let rows = [
        (versions.is_paused(), State::Paused),
        (wait.reason == Blocker::MissingSource, State::MissingSource),
        (wait.reason == Blocker::InvalidAnnotation, State::InvalidConfig),
        (wait.reason != Blocker::Paced, State::Held),
        (has_failed(versions, address), State::Failed),
        (versions.is_rejected(), State::Halted),
        // The policy has no clock, so it cannot tell whether the window is open.
        (wait.window.is_some(), State::Window),
        (!is_held_back, State::Waiting),
    ];
    rows.into_iter().find_map(|(fits, state)| fits.then_some(state))
}

/// Whether the source still holds content on which this very workload has failed.
fn has_failed(versions: &Versions, address: &str) -> bool {
    versions.trial.as_ref().is_some_and(|trial| trial.verdict == Verdict::Failed)
        && versions.halt().is_some_and(|halt| halt.workload == address)
}

impl State {
    fn makes_tools_wait(self) -> bool {
        matches!(self, Self::Failed | Self::Rolling | Self::Baking | Self::Waiting)
    }

    fn message(self, mut sources: Vec<SourceId>, record: &Record) -> String {
        // Each halt has a failure of its own.
        if matches!(self, Self::Failed | Self::Halted) {
            sources.truncate(1);
        }
        let versions = sources.first().and_then(|source| record.versions_of(source));
        let halt = Cause::new(&versions.and_then(Versions::halt).cloned().unwrap_or_default());
        let sources = Sources(sources);
        let follow = "restamp rollout status follows it";
        match self {
            Self::Failed if versions.is_some_and(Versions::is_rolled_back) => {
                format!("{sources} is rolled back: {halt}; revert or fix the source")
            }
            Self::Failed | Self::Halted => format!("{sources} is halted: {halt}; revert or fix the source"),
            Self::Paused => format!("the change of {sources} is paused; restamp rollout resume lets it go on"),
            Self::Undone => format!("the change of {sources} was undone; revert or fix the source"),
            Self::Held => format!("the change of {sources} is held; remove restamp/hold, or turn off the hold setting"),
            Self::MissingSource => format!("the change of {sources} waits: {}", Blocker::MissingSource),
            Self::InvalidConfig => {
                format!("the change of {sources} waits: an annotation or setting is invalid; restamp explain names it")
            }
            Self::Window => format!("the change of {sources} rolls within restamp/window; {follow}"),
            Self::Rolling => format!("the change of {sources} is rolling out; {follow}"),
            Self::Baking => format!("the change of {sources} must stay healthy for a bake; {follow}"),
            Self::Waiting => format!("the change of {sources} waits for its turn; {follow}"),
            Self::Evicting => format!("pods are still to be evicted for {sources}; restamp explain says what waits"),
        }
    }
}

impl Condition {
    /// `None` for a condition of another type.
    pub(crate) fn parse(condition: &Value) -> Option<Self> {
        let text = |field| condition.text_at(&[field]).unwrap_or_default().to_owned();
        let type_ = [RECONCILING, CONFIGURATION_CURRENT].into_iter().find(|name| condition.at(&["type"]) == name)?;
        Some(Self { type_, status: text("status"), reason: text("reason"), message: text("message") })
    }

    /// Takes the place of `Reconciling` while a change stands still for a cause that the record does not show.
    pub fn blocked(cause: &str) -> Self {
        let message = format!("{MARK}{cause}; restamp rollout status says more");
        Self { type_: RECONCILING, status: "False".to_owned(), reason: "Blocked".to_owned(), message }
    }

    /// Whether it makes tools wait for what only the watcher can end.
    pub fn awaits_the_watcher(&self) -> bool {
        self.is_reconciling() && self.reason != format!("{:?}", State::Failed)
    }

    /// Whether the watcher or a person has told tools not to wait, whatever the record says.
    pub fn is_override(&self) -> bool {
        self.is_ours() && self.is_reconciling() && self.status == "False"
    }

    pub(crate) fn is_reconciling(&self) -> bool {
        self.type_ == RECONCILING
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.message.starts_with(MARK)
    }

    pub(crate) fn has_status_of(&self, other: &Self) -> bool {
        self.type_ == other.type_ && self.status == other.status
    }
}

impl Shown {
    /// From a workload's `status`.
    pub fn of(status: &Value) -> Self {
        Self(status.at(&["conditions"]).items().iter().filter_map(Condition::parse).collect())
    }

    /// Those that restamp has set.
    pub fn ours(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter().filter(|condition| condition.is_ours())
    }

    /// Whether no other controller has a condition of this one's type.
    pub fn has_room_for(&self, due: &Condition) -> bool {
        self.0.iter().all(|other| other.type_ != due.type_ || other.is_ours())
    }

    /// Whether restamp's are exactly these, as far as there is room.
    pub fn are(&self, due: &[Condition]) -> bool {
        self.ours().all(|condition| due.contains(condition))
            && due.iter().all(|condition| self.0.contains(condition) || !self.has_room_for(condition))
    }

    /// A strategic merge patch of the status that deletes restamp's conditions, but for the override that it sets.
    ///
    /// A policy that is up puts the true ones back in the same write. So the patch is right whether or not one is.
    pub fn reset(&self, kept: Option<&Condition>) -> Value {
        let kept = kept.filter(|kept| self.has_room_for(kept));
        let deleted = self.ours().filter(|condition| kept.is_none_or(|kept| kept.type_ != condition.type_));
        let mut entries = Vec::from_iter(deleted.map(|it| json!({"type": it.type_, "$patch": "delete"})));
        entries.extend(kept.map(|kept| json!(kept)));
        if entries.is_empty() { json!({}) } else { json!({"status": {"conditions": entries}}) }
    }
}
