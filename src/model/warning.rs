//! Everything that restamp says to a user. A warning says what to do after a semicolon, or `docs/warnings.md` does.

use super::{
    errors::{InvalidWorkload, ReadError},
    lease::NoCopier,
    limits::{MAX_PATTERNS, MAX_SOURCES},
    reason::{Blocker, Reason},
    source::{Origin, SourceId},
    text::{Cause, Quoted, Sources},
};

/// In the order in which they are shown, so that the more important ones outlast the limit.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum Warning {
    #[error("rolling: {0} changed")]
    Rolling(Sources),
    #[error("rolling: the stamps are out of date, and refreshStamps is always")]
    Refreshing,
    #[error("waiting: {0} changed, but {1}")]
    Waiting(Sources, Blocker),
    #[error("waiting: {0} changed, but it is halted: {1} failed with it; revert or fix the source")]
    Halted(SourceId, Cause),
    #[error("waiting: {0} changed, but it is paused; restamp rollout resume lets it go on")]
    Paused(SourceId),
    #[error(
        "this write overrides the halt of {0}: new pods get the value that {1} failed with; revert or fix the source"
    )]
    TakesHalted(SourceId, Cause),
    #[error("this write overrides the pause of {0}: new pods get the paused value; revert the source if they must not")]
    TakesPaused(SourceId),
    #[error(
        "the template's own annotation {0} changed, which restarts the pods at once and bypasses pacing; remove it, or give it a fixed value"
    )]
    OwnChecksum(Quoted),
    #[error(
        "slowed: {0} was written during each of the last rollouts; if the pods write it themselves, that is a loop; set restamp/ignore-keys"
    )]
    Flapping(Sources),
    #[error("waiting: {0} changed, and the restart by {1} is left to restamp watch or restamp sync")]
    PendingRestart(Sources, &'static str),
    #[error("rolling back: {0} failed here, so new pods get the version before; revert or fix the source")]
    RollingBack(Sources),
    #[error("rolled back: {0} failed here, so the pods have the version before; revert or fix the source")]
    RolledBackTo(Sources),
    #[error("cannot roll back: no copy holds the earlier version of {0}; revert or fix the source")]
    NoCopy(Sources),
    #[error(
        "trying again: {0} has failed here, but the pod's spec or another source has changed since; follow it with restamp rollout status"
    )]
    TriesAgain(SourceId),
    #[error(
        "behind: {0} was undone, so the pods keep an earlier version; change the source, or run restamp rollout resume"
    )]
    Behind(Sources),
    #[error(
        "this edit keeps the pods on their version of {0}, since the present one is halted, paused or held; see restamp status"
    )]
    EditKeepsPin(Sources),
    #[error("not undone: the workload has no earlier pinned version of {0}; revert the source itself")]
    NothingToUndo(Sources),
    #[error("settings in {0} are unusable, which counts as a hold: {1}; fix or delete that ConfigMap")]
    UnusableSettings(SourceId, Cause),
    #[error("required and missing: {0}; create it, or mark its use optional")]
    MissingSources(Sources),
    #[error("required and missing: key {1} of {0}; add it, or mark its use optional")]
    MissingKey(SourceId, Quoted),
    #[error("outside a dry run this write is refused, since onMissingSource is reject; apply the missing source first")]
    WouldBeRefused,
    #[error("cannot read {0}: {1}")]
    Unreadable(Sources, ReadError),
    #[error("cannot list {kind}s to match patterns: {1}", kind = .0.word())]
    Unlistable(Origin, ReadError),
    #[error("no source was read: the limit is {MAX_SOURCES} a workload; leave some out with restamp/except")]
    OverLimit,
    #[error("not stamped: {0}")]
    InvalidWorkload(InvalidWorkload),
    #[error(
        "not stamped: the annotations leave no room for restamp/record within Kubernetes' 256 KiB; shorten them, or apply server-side"
    )]
    NoRoomForRecord,
    #[error(
        "not stamped: the pod template's annotations leave no room within Kubernetes' 256 KiB; shorten them, or set restamp/stamp to env"
    )]
    NoRoomForStamp,
    #[error("not stamped: this Rollout has a workloadRef; annotate the Deployment instead")]
    WorkloadRef,
    #[error("not stamped: the request cannot be understood: {0}")]
    BadRequest(Cause),
    #[error("cannot pin {0}: {1}")]
    CannotPin(Sources, CannotPin),
    #[error(
        "pinned with a choice of keys: the other keys of {0} no longer reach running pods; take it out of restamp/pin if the program rereads them"
    )]
    PinFreezesKeys(Sources),
    #[error("pods that find no copy start on the live source: {0}")]
    NoCopies(NoCopier),
    #[error("not pinned yet: {0} is pinned from the next rollout; kubectl rollout restart starts one")]
    NotPinnedYet(Sources),
    #[error(
        "not pinned yet: a pod that starts may read the live {0}; leave the pods running while a change waits or has failed"
    )]
    NotPinnedDuringChange(Sources),
    #[error(
        "still pinned: the pods keep their version of {0} until the next rollout; kubectl rollout restart starts one"
    )]
    StillPinned(Sources),
    #[error(
        "not pinned: this pod gets the live {0}, since no copy is usable; check the watcher's log, then delete the pod"
    )]
    PodNotPinned(Sources),
    #[error(
        "this Job gets an earlier version of {0}, to which its CronJob is still pinned; see restamp status, and create the Job again once the CronJob is current"
    )]
    JobIsBehind(Sources),
    #[error("stamped in the combined style: a stamp for each source would pass Kubernetes' size limits")]
    CombinedToFit,
    #[error("configuration is not rolled back with a revision; revert {0} itself")]
    NotRolledBack(Sources),
    #[error("this rollback brings back old annotations, so {0}; set them again as you want them")]
    RolledBack(RollbackEffect),
    #[error(
        "paced changes wait for a watcher, and none serves this namespace; set the chart's watcher.enabled, or release each change with restamp sync --now"
    )]
    NoWatcher,
    #[error("pods will not restart by themselves: {0}")]
    WillNotRestart(NoRestartReason),
    #[error(
        "{0} is immutable and was re-created, and a node may serve the old one while any pod there uses it; give new content a new name"
    )]
    Recreated(Sources),
    #[error("nothing is tracked: {0} has no effect alone; add an opt-in such as restamp/track")]
    NoOptIn(&'static str),
    #[error(
        "search finds nothing: no source that the pods use carries reloader.stakater.com/match; annotate one, or use reloader.stakater.com/auto"
    )]
    NothingFound,
    #[error("no {kind} is named {1}; give the reload annotation a name, or a regular expression such as app-.*", kind = .0.word())]
    NoMatch(Origin, Quoted),
    #[error("restamp/keys names {0}, which is not tracked; fix the name, or track that source")]
    KeysOfUntracked(SourceId),
    #[error(
        "restamp/keys names key {1}, which the pods do not see in {0}; fix the key, or name the source in restamp/also"
    )]
    UnseenKey(SourceId, Quoted),
    #[error(
        "restamp/ignore-keys on {0} leaves out every key in use, so no change of it restarts the pods; add the source to restamp/also, and another key to restamp/keys"
    )]
    EveryKeyIgnored(SourceId),
    #[error(
        "an annotation names {0}, which neither exists nor is used; check the name, since kustomize renames no source in an annotation"
    )]
    NamedInVain(Sources),
    #[error(
        "an exclusion list names {0}, but the pods use {1}; check the name, since kustomize renames no source in an annotation"
    )]
    ExceptedInVain(SourceId, SourceId),
    #[error(
        "{0} gives each pod a version of its own, as for a dynamic secret, so its rotations no longer restart the pods; give such secrets a class of their own, and name that in restamp/except"
    )]
    VersionPerPod(SourceId),
    #[error(
        "key {1} of {0} is mounted by subPath and missing, so new pods get an empty directory in its place; add it, or mark its use optional"
    )]
    MissingFile(SourceId, Quoted),
    #[error("recorded without a restart: now tracking {0}")]
    NewlyTracked(Sources),
    #[error(
        "recorded without a restart: the fingerprint of {0} is now made another way, since a setting, the digest key or the choice of keys changed"
    )]
    Refingerprinted(Sources),
    #[error("recorded without a restart: the stored restamp/record could not be understood, and was replaced")]
    RecordReplaced,
    #[error("recorded without a restart: {0} changed, and restamp sync --no-restart skipped the restart")]
    RestartSkipped(Sources),
    #[error("no longer tracked; its stamps go with the next edit of the pod template")]
    OptedOut,
    #[error("no longer tracked; its stamps stay while refreshStamps is onChange")]
    OptedOutKeepingStamps,
    #[error("no longer tracked; its stamps are removed")]
    Unstamped,
    #[error("{key}: ignoring {value}; expected {expected}")]
    InvalidAnnotation { key: &'static str, value: Quoted, expected: &'static str },
    #[error("restamp/window: changes wait until it is fixed: {0}")]
    BadWindow(Cause),
    #[error("{1} on {0}: ignoring its value; expected {2}")]
    InvalidSourceAnnotation(SourceId, &'static str, &'static str),
    #[error(
        "ignoring {0}; a workload takes restamp/track, also, except, keys, hold, stamp, rollout, window, order, restart and pin"
    )]
    UnknownAnnotation(Quoted),
    #[error("ignoring {0}; restamp has no equivalent")]
    NotActedOn(Quoted),
    #[error("ignoring restamp/hold on the pod template; put it on the workload")]
    HoldOnTemplate,
    #[error("ignoring the restart by {0}; this kind has no such mechanism")]
    NoSuchRestart(&'static str),
    #[error("ignoring {0}; its namespace is not in the sharedNamespaces setting")]
    NotShared(SourceId),
    #[error("ignoring {0}; the sourceKinds setting does not name its kind")]
    KindIsOff(SourceId),
    #[error("ignoring SecretProviderClasses; the sourceKinds setting does not name them")]
    ClassesAreOff,
    #[error("ignoring {kind} {1}; it is not a valid Kubernetes name", kind = .0.word())]
    InvalidName(Origin, Quoted),
    #[error("ignoring {kind} {1}; it is neither a valid name nor a usable regular expression", kind = .0.word())]
    BrokenPattern(Origin, Quoted),
    #[error("ignoring some name patterns; the limit is {MAX_PATTERNS} a workload")]
    TooManyPatterns,
}

/// The warning, unless there are no sources.
pub fn naming(sources: Vec<SourceId>, warning: impl FnOnce(Sources) -> Warning) -> Option<Warning> {
    (!sources.is_empty()).then(|| warning(Sources(sources)))
}

impl Warning {
    pub fn reason(&self) -> Reason {
        use Warning::*;
        match self {
            Rolling(_) | Refreshing => Reason::Rolling,
            Waiting(_, blocker) => Reason::Waiting(*blocker),
            Halted(..) => Reason::Halted,
            Paused(_) => Reason::Paused,
            TakesHalted(..) | TakesPaused(_) | TriesAgain(_) | OwnChecksum(_) => Reason::Advice,
            Flapping(_) => Reason::Waiting(Blocker::Cooldown),
            PendingRestart(..) => Reason::RestartPending,
            RollingBack(_) | RolledBackTo(_) => Reason::RolledBack,
            Behind(_) => Reason::Behind,
            NoCopy(_) => Reason::NoCopy,
            NothingToUndo(_) | CannotPin(..) | NoCopies(_) | NotPinnedYet(_) | StillPinned(_) | PodNotPinned(_) => {
                Reason::NotPinned
            }
            NotPinnedDuringChange(_) => Reason::NotPinned,
            EditKeepsPin(_) | PinFreezesKeys(_) | JobIsBehind(_) => Reason::Advice,
            MissingSources(_) | MissingKey(..) => Reason::MissingSource,
            Unreadable(..) | Unlistable(..) | OverLimit => Reason::Unreadable,
            InvalidWorkload(_) | NoRoomForRecord | NoRoomForStamp | WorkloadRef | BadRequest(_) => Reason::NotStamped,
            NewlyTracked(_) | Refingerprinted(_) | RecordReplaced | RestartSkipped(_) => Reason::Recorded,
            OptedOut | OptedOutKeepingStamps | Unstamped => Reason::OptedOut,
            WouldBeRefused | CombinedToFit | NotRolledBack(_) | RolledBack(_) | Recreated(_) | ExceptedInVain(..)
            | MissingFile(..) => Reason::Advice,
            WillNotRestart(_) | NoWatcher | NoOptIn(_) | NothingFound | NoMatch(..) | KeysOfUntracked(_)
            | UnseenKey(..) | EveryKeyIgnored(_) | NamedInVain(_) | VersionPerPod(_) => Reason::WillNotRestart,
            UnusableSettings(..)
            | InvalidAnnotation { .. }
            | BadWindow(_)
            | InvalidSourceAnnotation(..)
            | UnknownAnnotation(_)
            | NotActedOn(_)
            | HoldOnTemplate
            | NoSuchRestart(_)
            | NotShared(_)
            | ClassesAreOff
            | KindIsOff(_)
            | InvalidName(..)
            | BrokenPattern(..)
            | TooManyPatterns => Reason::InvalidConfig,
        }
    }
}

/// Why a new stamp starts no new pods.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum NoRestartReason {
    #[error("the workload is paused; resume its rollout")]
    Paused,
    #[error("the update strategy is OnDelete; delete the pods, or set restamp/restart to evict")]
    OnDelete,
    #[error("there is no ConfigChange trigger; add one, or start the rollout yourself")]
    NoConfigChangeTrigger,
    #[error("the update strategy has a partition, which keeps some pods as they are; lower the partition")]
    Partition,
    #[error("an in-place update restarts no container for an annotation; set restamp/stamp to env")]
    InPlace,
    #[error(
        "Knative refuses a changed template under a fixed metadata.name, so it is left unstamped; remove that name"
    )]
    FixedName,
    #[error("no Job is started for a change, unlike under Reloader; set restamp/restart to job for that")]
    NoJobStarts,
    #[error("a Job is never restarted; annotate a CronJob instead")]
    Job,
}

/// Why a source that is to be pinned is not.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum CannotPin {
    #[error("no rule sends pods to the policy; set the chart's pinning.enabled")]
    NotInstalled,
    #[error("the watcher may not copy Secrets; set the chart's pinning.secrets")]
    Secrets,
    #[error(
        "the pod template takes no stamps, as under restartAt; choose another restamp/restart, or remove a Knative template's name"
    )]
    NoStamps,
    #[error("only a tracked source that the pod template uses can be pinned; fix restamp/pin")]
    Unused,
    #[error("a service account's token is never copied; take it out of restamp/pin")]
    Token,
}

/// What the annotations of an old revision do.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum RollbackEffect {
    #[error("restamp/hold is on again")]
    HoldReturns,
    #[error("restamp/hold is lifted")]
    HoldEnds,
    #[error("the workload is no longer tracked")]
    OptsOut,
}
