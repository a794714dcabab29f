//! Who is released next.
//!
//! A change takes a step when its last one has passed. A step has one workload more than have passed, which
//! gives 1, 2, 4, 8, all of the lowest order that waits and within the cap. Those that give no evidence go last.

use std::collections::{BTreeMap, BTreeSet};

use restamp_policy::{
    record::{Verdict, Wait},
    touch::Purpose,
};

use super::{
    Key, Limits, Time,
    changes::Changes,
    checks::Checks,
    errand::{Errand, Sort},
    member::{Member, Role},
};

/// How far a change has come.
#[derive(Clone, Default)]
struct Course {
    /// When its oldest wait began. A pass from before then is of an earlier time that the source had this value.
    began: Option<u64>,
    last_release: u64,
    passed: usize,
    is_halted: bool,
    /// A step is out, or not all of the source's users have been checked.
    is_busy: bool,
    /// The lowest order among the workloads that could give evidence.
    front: Option<i32>,
    /// How many are in the step that is being put together.
    chosen: usize,
}

impl Course {
    fn admits(&self, candidate: &Candidate) -> bool {
        let is_its_turn = match self.front {
            Some(front) => candidate.gives_evidence() && candidate.wait.order == front && self.chosen <= self.passed,
            None => true,
        };
        !self.is_busy && is_its_turn
    }
}

struct Candidate<'a> {
    workload: &'a Key,
    member: &'a Member,
    wait: &'a Wait,
    role: Role,
    changes: Vec<usize>,
}

impl Candidate<'_> {
    fn gives_evidence(&self) -> bool {
        matches!(self.role, Role::Suspect | Role::Witness)
    }

    fn is_prepared(&self, now: Time) -> bool {
        self.member.has_fresh_status(now) && self.member.attempts.may_start(Sort::Release, now)
    }

    fn release(&self, now: Time) -> Errand {
        // A verdict names its release by the time, so no two have the same.
        let after_last = self.member.papers.last_release().map_or(0, |last| last.at.saturating_add(1));
        let verdict = if self.gives_evidence() { Verdict::Pending } else { Verdict::Exempt };
        Errand::Touch(Purpose::Release { at: now.as_secs().max(after_last), token: self.wait.token(), verdict })
    }
}

/// The releases that are due, and the reads that must come before others.
pub fn next(
    members: &BTreeMap<Key, Member>,
    changes: &Changes,
    checks: &Checks,
    limits: &Limits,
    now: Time,
) -> Vec<(Key, Errand)> {
    let mut courses = courses(members, changes, checks, now);
    let candidates = candidates(members, changes, &mut courses, now);
    let mut rolling = members.values().filter(|member| member.is_rolling(limits, now)).count();
    let mut chosen = Vec::new();
    for candidate in candidates.iter().filter(|candidate| !candidate.member.is_occupied(now)) {
        let with_it = rolling + usize::from(!candidate.member.is_rolling(limits, now));
        if with_it <= limits.max_rolling && candidate.changes.iter().all(|number| courses[*number].admits(candidate)) {
            candidate.changes.iter().for_each(|number| courses[*number].chosen += 1);
            rolling = with_it;
            chosen.push(candidate);
        }
    }

    // A step starts whole, since no workload joins one that is out.
    let unprepared = chosen.iter().filter(|candidate| candidate.gives_evidence() && !candidate.is_prepared(now));
    let delayed = BTreeSet::from_iter(unprepared.flat_map(|candidate| &candidate.changes));
    let errand = |candidate: &Candidate| match candidate.member.has_fresh_status(now) {
        false => Some(Errand::Read),
        true => candidate.changes.iter().all(|number| !delayed.contains(number)).then(|| candidate.release(now)),
    };
    chosen.iter().filter_map(|candidate| Some((candidate.workload.clone(), errand(candidate)?))).collect()
}

fn courses(members: &BTreeMap<Key, Member>, changes: &Changes, checks: &Checks, now: Time) -> Vec<Course> {
    let mut courses = vec![Course::default(); changes.bound()];
    for member in members.values() {
        let since = member.papers.wait.as_ref().and_then(|wait| wait.since).unwrap_or(member.wait_seen.as_secs());
        for change in member.awaited() {
            let course = &mut courses[changes.number(change)];
            course.began = Some(course.began.map_or(since, |began| began.min(since)));
            course.is_busy |= member.attempts.is_running(Sort::Release);
            course.is_busy |= !checks.are_done(&change.source, member.wait_seen, now);
        }
    }
    for member in members.values() {
        for (release, verdict) in member.releases().filter(|(release, _)| changes.is_relevant(member, release)) {
            let course = &mut courses[changes.number(&release.change)];
            course.last_release = course.last_release.max(release.at);
            match verdict {
                Verdict::Pending => course.is_busy = true,
                Verdict::Failed => course.is_halted = true,
                Verdict::Passed => course.passed += usize::from(Some(release.at) >= course.began),
                Verdict::Exempt => {}
            }
        }
    }
    courses
}

/// The workloads that only the pace keeps waiting, in the order in which they get places under the cap.
fn candidates<'a>(
    members: &'a BTreeMap<Key, Member>,
    changes: &Changes,
    courses: &mut [Course],
    now: Time,
) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::from_iter(members.iter().filter_map(|(workload, member)| {
        let (wait, changes) = (member.releasable(now)?, Vec::from_iter(changes.awaited_by(member)));
        let is_halted = changes.iter().any(|number| courses[*number].is_halted);
        (!is_halted).then(|| Candidate { workload, member, wait, role: member.role(), changes })
    }));
    for candidate in candidates.iter().filter(|candidate| candidate.gives_evidence()) {
        for number in &candidate.changes {
            let front = &mut courses[*number].front;
            *front = Some(front.map_or(candidate.wait.order, |front| front.min(candidate.wait.order)));
        }
    }
    // Of several changes, the one that has not moved for longest goes first.
    candidates.sort_by_cached_key(|candidate| {
        let last_release = candidate.changes.iter().map(|number| courses[*number].last_release).max();
        (candidate.role != Role::Suspect, last_release, candidate.wait.order, candidate.role)
    });
    candidates
}
