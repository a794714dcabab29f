//! The planner's view of one workload, and of all that are in changes of one source's name.

use std::collections::HashMap;

use restamp_policy::{
    record::{Doubt, Record, Trial, Verdict, Versions, Waiting},
    source::SourceId,
    workload::Progress,
};

use super::content::Content;
use crate::workload::{
    Key,
    health::{Health, Risk},
    status::WaitCause,
};

/// A workload that waits for a change, or has taken one.
#[derive(Clone, Debug)]
pub(crate) struct Member<'a> {
    pub key: &'a Key,
    pub record: &'a Record,
    /// Its paced changes.
    pub waiting: Vec<Wanted<'a>>,
    pub trials: Vec<Tried<'a>>,
    pub order: i32,
    pub risk: Risk,
    /// Whether its pods can show that a change is good.
    pub gives_evidence: bool,
    pub has_pods: bool,
    /// Its rollout is complete.
    pub is_up: bool,
    /// None of its pods is ready, and that began with or after the change that waits.
    pub has_gone_down: bool,
    pub need: Option<Need>,
    /// Whether it counts towards `--max-rolling`.
    pub is_rolling: bool,
    /// Its release is decided, and its record does not show that yet.
    pub is_releasing: bool,
    /// It has baked for long enough on content that has changed again, so it may take the new content.
    pub may_be_interrupted: bool,
    /// The cause of a failure that its record does not show yet.
    pub new_failure: Option<&'a str>,
    /// Why it could not be released now even in its turn.
    pub not_ready: Option<WaitCause>,
    /// Every user of its sources has been checked, so the records tell the whole change.
    pub is_checked: bool,
    /// Its touches fail while those of other workloads work, so no workload waits for it.
    pub is_isolated: bool,
}

/// Why a workload that waits has more to lose by waiting than by the change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// It was down before the change was made, or a pod fails on a pin that the change would move.
    Now,
    /// It has gone down since. That may be an outage, which must not spread a value that no workload runs on.
    IfItWorks,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Wanted<'a> {
    pub content: Content<'a>,
    pub waiting: &'a Waiting,
    /// As the record has it, until the plan finds that its halt is over.
    pub is_rejected: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tried<'a> {
    pub content: Content<'a>,
    pub trial: &'a Trial,
    /// With a failure that the record does not show yet.
    pub verdict: Verdict,
}

impl<'a> Member<'a> {
    /// As far as its record and status show, without what only the watcher knows.
    pub fn new(key: &'a Key, record: &'a Record, health: &Health) -> Self {
        let content = |source: &'a SourceId, versions, change, resource_version| {
            let namespace = source.namespace().unwrap_or(&key.namespace);
            Content { source, namespace, change, versions, resource_version, names: None, whole_now: None }
        };
        let is_paced = record.wait.as_ref().is_some_and(|wait| wait.paced);
        let wanted = |(source, versions): (_, &'a Versions)| {
            let waiting = versions.waiting.as_ref().filter(|_| is_paced && !versions.is_behind())?;
            let content = content(source, versions, &waiting.change, waiting.change.found_in);
            Some(Wanted { content, waiting, is_rejected: versions.is_rejected() })
        };
        let tried = |(source, versions): (_, &'a Versions)| {
            let trial = versions.trial.as_ref()?;
            Some(Tried {
                content: content(source, versions, &trial.change, trial.taken_from),
                trial,
                verdict: trial.verdict,
            })
        };
        let (progress, is_pending) = (health.progress_before_release(record), record.has_pending_trial());
        let mut member = Self {
            key,
            record,
            waiting: record.all_versions().filter_map(wanted).collect(),
            trials: record.all_versions().filter_map(tried).collect(),
            order: record.wait.as_ref().and_then(|wait| wait.order).unwrap_or_default(),
            risk: health.risk,
            gives_evidence: progress == Progress::Complete && !health.needs_a_person,
            is_rolling: is_pending && (health.progress(record) != Progress::Complete || !health.is_observed),
            has_pods: health.pods.total > 0 && !matches!(progress, Progress::Inert(_)),
            is_up: progress == Progress::Complete && health.is_observed,
            has_gone_down: false,
            need: None,
            is_releasing: false,
            may_be_interrupted: false,
            new_failure: None,
            not_ready: None,
            is_checked: true,
            is_isolated: false,
        };
        member.gives_evidence |= (is_pending || member.is_failed_canary()) && !matches!(progress, Progress::Inert(_));
        // A person has let the change go on without the evidence of this workload.
        let mut overrides = record.waiting().flat_map(|(_, waiting)| &waiting.overrides);
        member.gives_evidence &= !overrides.any(|halt| halt.workload == key.to_string());
        member
    }

    /// Whether the workload has not passed with a source's last value. It then tries the new value first in its order.
    pub fn is_failed_canary(&self) -> bool {
        let mut superseded = self.trials.iter().filter(|it| it.content.versions.is_superseded());
        superseded.any(|it| matches!(it.verdict, Verdict::Pending | Verdict::Failed) || it.is_acquitted())
    }

    /// Since when it waits, in Unix seconds.
    pub(super) fn since(&self) -> Option<u64> {
        self.record.wait.as_ref()?.since
    }

    /// The changes that its next release takes, as in [`Versions::is_due`].
    pub(super) fn due(&self) -> impl Iterator<Item = &Wanted<'a>> + Clone {
        self.waiting.iter().filter(|it| !(it.content.versions.can_stay() && (it.is_rejected || it.waiting.paused)))
    }
}

impl Wanted<'_> {
    /// Whether it needs no order, steps or bake.
    pub(super) fn skips_its_turn(&self) -> bool {
        self.waiting.promoted || self.content.versions.is_return()
    }
}

impl Tried<'_> {
    /// Whether the workload failed, and then failed on its good version too.
    pub(super) fn is_acquitted(&self) -> bool {
        self.trial.doubt == Some(Doubt::GoodFailsToo)
    }

    /// Whether this trial's pass is evidence for content that has waited since `since`, as far as their keys meet.
    /// A pass in another namespace from before then is of an earlier change.
    pub(super) fn vouches_for(&self, waiting: &Content, since: Option<u64>) -> bool {
        let is_timely = self.content.is_in_place_of(waiting) || since.is_some_and(|since| self.trial.at >= since);
        (is_timely && self.content.is_of_one_change_with(waiting)) || self.content.came_after(waiting)
    }
}

/// All that concerns one source's name, in any namespace. Each number is a member's index.
#[derive(Default)]
pub(super) struct Group<'a> {
    pub waiting: Vec<(usize, Wanted<'a>)>,
    pub pending: Vec<(usize, Content<'a>)>,
    pub passed: Vec<(usize, Tried<'a>)>,
    pub failed: Vec<(usize, Tried<'a>)>,
    pub exempt: Vec<(usize, Tried<'a>)>,
}

pub(super) type Groups<'a> = HashMap<&'a str, Group<'a>>;

pub(super) fn groups<'a>(members: &[Member<'a>]) -> Groups<'a> {
    let mut groups = Groups::new();
    for (index, member) in members.iter().enumerate() {
        for &wanted in &member.waiting {
            let group = groups.entry(wanted.content.name()).or_default();
            group.waiting.push((index, wanted));
            group
                .pending
                .extend((member.is_releasing && wanted.content.versions.is_due()).then_some((index, wanted.content)));
        }
        for &tried in &member.trials {
            let group = groups.entry(tried.content.name()).or_default();
            match tried.verdict {
                Verdict::Pending => group.pending.push((index, tried.content)),
                Verdict::Passed => group.passed.push((index, tried)),
                Verdict::Failed => group.failed.push((index, tried)),
                Verdict::Exempt => group.exempt.push((index, tried)),
            }
        }
    }
    groups
}
