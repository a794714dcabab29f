//! Who is released next. Records and health go in, decisions come out; it does no I/O and keeps nothing.
//!
//! A change takes a step when its last one has passed. A step has one workload more than have passed,
//! which gives 1, 2, 4, 8, all of the lowest order that waits and within `--max-rolling`. Two workloads
//! share a step only if each key that both read has passed, so a bad value reaches one.

use std::collections::{BTreeSet, HashMap};

use restamp_policy::{instruction::HaltUpdate, reason::Blocker, record::Verdict};

use super::{
    content::Content,
    halts::{self, Due, HaltedSource},
    member::{Groups, Member, Need, Wanted, groups},
};
use crate::workload::{status::WaitCause, window};

pub(crate) struct Plan {
    /// One for each member.
    pub decisions: Vec<Decision>,
    pub halts: Vec<HaltedSource>,
    /// A change is on its way: neither halted, nor waiting for a window or a person.
    pub is_under_way: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Decision {
    pub release: Option<Grant>,
    /// Without a release: what the workload waits for, if it waits.
    pub waits_for: Option<WaitCause>,
    /// The halts that its record lacks, or should no longer have.
    pub halts: Vec<HaltUpdate>,
    /// The workload has passed with a change that is still going out, so its collapse would halt that change.
    pub is_watched: bool,
    /// It was unhealthy when it took content that another workload has failed with.
    pub has_suspect_content: bool,
}

/// The permission to release the changes that the token names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Grant {
    pub token: String,
    /// The trial's first verdict.
    pub verdict: Verdict,
    pub order: i32,
}

/// For each source's name, members with what they wait for.
type ByName<'a> = HashMap<&'a str, Vec<(usize, Content<'a>)>>;

struct Planner<'a, 'b> {
    members: &'b [Member<'a>],
    groups: &'b Groups<'a>,
    /// The members that others wait for, by order.
    canaries: ByName<'a>,
    /// The steps that are being put together.
    chosen: ByName<'a>,
}

pub(crate) fn plan(members: &mut [Member], max_rolling: usize) -> Plan {
    let groups = groups(members);
    let mut decisions = vec![Decision::default(); members.len()];
    let (due, halts) = halts::find(members, &groups);
    let has_unwritten_halts = take_halts(members, due, &mut decisions);
    for (member, decision) in members.iter().zip(&mut decisions) {
        decision.waits_for = decision.waits_for.take().or_else(|| own_cause(member));
        decision.is_watched = is_watched(member, &groups);
        decision.has_suspect_content = has_suspect_content(member, &groups);
    }

    let members = &*members;
    let is_candidate = |index: &usize| {
        members[*index].due().next().is_some() && !members[*index].is_releasing && decisions[*index].waits_for.is_none()
    };
    let mut candidates = Vec::from_iter((0..members.len()).filter(is_candidate));
    let mut planner = Planner::new(members, &groups, &mut candidates);
    let mut rolling = members.iter().filter(|member| member.is_rolling).count();
    for &index in &candidates {
        let member = &members[index];
        // A failed member's next release would take its failure off the record before its halts are written.
        let unwritten = has_unwritten_halts.contains(&index).then_some(WaitCause::Preparing);
        let (is_urgent, is_unhealthy) =
            (planner.is_urgent(index), matches!(member.not_ready, Some(WaitCause::Unhealthy(_))));
        let skips_its_turn = is_urgent || member.due().all(Wanted::skips_its_turn);
        let not_ready = member.not_ready.clone().filter(|_| !(is_unhealthy && skips_its_turn)).or(unwritten);
        let is_full = !is_promoted(member) && rolling >= max_rolling + usize::from(member.is_rolling);
        let cause = match () {
            () if is_urgent => None,
            () if window::keeps_waiting(member.record) => Some(WaitCause::Window),
            () => planner.other_member(index).or(is_full.then_some(WaitCause::MaxRolling)),
        };
        if cause.is_none() && not_ready.as_ref().is_none_or(|it| keeps_its_turn(it) && !member.is_isolated) {
            planner.choose(index);
        }
        let decision = &mut decisions[index];
        decision.waits_for = cause.or(not_ready);
        if decision.waits_for.is_none() {
            // Only a member's own pass can lift the halts that it has caused, however it is doing now.
            let was_healthy = (member.gives_evidence && !is_unhealthy) || member.need == Some(Need::IfItWorks);
            let is_judged = was_healthy || halts.iter().any(|halted| halted.awaits_pass_of(member));
            let verdict = if is_judged { Verdict::Pending } else { Verdict::Exempt };
            decision.release = Some(Grant { token: member.record.token(), verdict, order: member.order });
            rolling += usize::from(!member.is_rolling);
        }
    }
    let is_under_way = !candidates.is_empty() || groups.values().any(|group| !group.pending.is_empty());
    Plan { decisions, halts, is_under_way }
}

/// What may keep a member waiting for any time. Its order then holds up no other member, unless it is paused.
fn own_cause(member: &Member) -> Option<WaitCause> {
    let reason = member.record.wait.as_ref()?.reason;
    match member.not_ready {
        _ if member.waiting.is_empty() => None,
        _ if reason != Blocker::Paced => Some(WaitCause::Policy(reason)),
        _ if member.due().next().is_none() || member.due().any(|it| it.waiting.paused) => Some(WaitCause::Paused),
        _ if window::keeps_waiting(member.record) && member.need.is_none() => Some(WaitCause::Window),
        Some(WaitCause::InvalidNamespaceOrder) => member.not_ready.clone(),
        _ => None,
    }
}

/// Whether the member keeps its place in the step, since the cause ends within moments or the next trial is its own.
fn keeps_its_turn(cause: &WaitCause) -> bool {
    !matches!(cause, WaitCause::Unhealthy(_) | WaitCause::PausePeriod | WaitCause::Cooldown | WaitCause::Undone)
}

fn is_promoted(member: &Member) -> bool {
    member.due().all(|it| it.waiting.promoted)
}

fn is_watched(member: &Member, groups: &Groups) -> bool {
    let passes = member.trials.iter().filter(|it| it.trial.verdict == Verdict::Passed).map(|it| it.content);
    passes.filter(|own| !own.versions.is_superseded()).any(|own| {
        let group = &groups[own.name()];
        let mut others = group.waiting.iter().map(|(_, it)| &it.content).chain(group.pending.iter().map(|(_, it)| it));
        others.any(|other| own.is_of_one_change_with(other) || (own.came_after(other) && own.shares_a_key_with(other)))
    })
}

fn has_suspect_content(member: &Member, groups: &Groups) -> bool {
    let doubted = member.trials.iter().filter(|it| it.verdict == Verdict::Exempt && it.content.versions.is_on_trial());
    doubted.map(|it| it.content).filter(|own| own.versions.pinned).any(|own| {
        let mut failed = groups[own.name()].failed.iter().map(|(_, it)| it.content);
        failed.any(|bad| bad.is_of_one_change_with(&own) && own.has_all_keys_of(&bad))
    })
}

/// A halt and its end count at once, and are written once they are certain. Gives the failed members whose halts are not.
fn take_halts(members: &mut [Member], due: Vec<Due>, decisions: &mut [Decision]) -> BTreeSet<usize> {
    let mut unwritten = BTreeSet::new();
    for Due { member, content, halt, .. } in &due {
        let wanted = members[*member].waiting.iter_mut().filter(|it| it.content.source == content.source);
        wanted.for_each(|it| it.is_rejected &= halt.as_ref() == content.versions.halt());
    }
    for Due { member, content, halt, new_cause } in due {
        let (decision, member, is_news) =
            (&mut decisions[member], &members[member], halt.as_ref() != content.versions.halt());
        unwritten.extend(new_cause.filter(|_| !member.is_isolated));
        let stops_its_release =
            content.versions.is_rejected() && (content.versions.is_due() || member.due().next().is_none());
        if let Some(halt) = halt.as_ref().filter(|_| is_news || stops_its_release) {
            decision.waits_for = Some(WaitCause::Halted(halt.workload.clone()));
        }
        if is_news && member.is_checked {
            decision.halts.push(HaltUpdate { source: content.source.clone(), seen: content.change.seen.clone(), halt });
        }
    }
    unwritten
}

impl<'a, 'b> Planner<'a, 'b> {
    /// Sorts the candidates into the order in which they get places in a step.
    fn new(members: &'b [Member<'a>], groups: &'b Groups<'a>, candidates: &mut [usize]) -> Self {
        let mut canaries = ByName::new();
        let mut began: HashMap<&str, u64> = HashMap::new();
        candidates.sort_by_key(|index| members[*index].order);
        for (index, member) in candidates.iter().map(|index| (*index, &members[*index])) {
            for waiting in member.due() {
                let name = waiting.content.name();
                let is_canary = member.gives_evidence && !member.is_isolated;
                canaries.entry(name).or_default().extend(is_canary.then_some((index, waiting.content)));
                let since = member.since().unwrap_or(u64::MAX);
                began.entry(name).and_modify(|began| *began = since.min(*began)).or_insert(since);
            }
        }
        // A pause in one namespace must not let a later order in another go first.
        for (index, member) in members.iter().enumerate().filter(|(_, member)| member.gives_evidence) {
            for content in member.waiting.iter().filter(|it| it.waiting.paused).map(|it| it.content) {
                let all = canaries.entry(content.name()).or_default();
                all.insert(all.partition_point(|(other, _)| members[*other].order <= member.order), (index, content));
            }
        }
        candidates.sort_by_cached_key(|index| {
            let member = &members[*index];
            // Under a source that keeps changing, a member that has had a turn goes behind those that have not.
            let began = member.due().map(|it| began[it.content.name()]).min();
            let last_turn = member.record.last_trial().map(|trial| trial.at).filter(|at| Some(*at) >= began);
            let order = if member.gives_evidence { 0 } else { member.order };
            (!member.gives_evidence, order, !member.is_failed_canary(), last_turn, member.risk, member.key)
        });
        Self { members, groups, canaries, chosen: ByName::new() }
    }

    /// Whether the member gets its changes now, whatever its turn and its window.
    fn is_urgent(&self, index: usize) -> bool {
        let may_work = |own: &Content| {
            let (group, is_same) = (&self.groups[own.name()], |other: &Content| other.is_paced_with(own));
            let judged = group.passed.iter().chain(&group.exempt).map(|(other, it)| (*other, it.content));
            let mut takers =
                judged.chain(group.pending.iter().copied()).filter(|(_, it)| it.is_of_one_change_with(own)).peekable();
            let is_chosen = self.chosen.get(own.name()).into_iter().flatten().any(|(_, it)| is_same(it));
            (takers.peek().is_none() && !is_chosen) || takers.any(|(other, _)| self.members[other].is_up)
        };
        let member = &self.members[index];
        member.need.is_some_and(|need| need == Need::Now || member.due().all(|it| may_work(&it.content)))
    }

    /// The other workload that this member waits for, if any.
    fn other_member(&self, index: usize) -> Option<WaitCause> {
        let member = &self.members[index];
        let is_pending = member.trials.iter().any(|it| it.verdict == Verdict::Pending);
        if is_pending && !member.may_be_interrupted && !member.due().all(Wanted::skips_its_turn) {
            return Some(WaitCause::Canary(member.key.clone()));
        }
        let contents = || member.due().filter(|it| !it.skips_its_turn()).map(|it| &it.content);
        let key = |other: usize| self.members[other].key.clone();
        let first_paced_with = |others: &mut dyn Iterator<Item = &(usize, Content)>, own: &Content| {
            others
                .filter(|(other, content)| *other != index && content.is_paced_with(own))
                .map(|(other, _)| *other)
                .next()
        };
        let canary = |own: &Content| first_paced_with(&mut self.groups[own.name()].pending.iter(), own);
        let earlier = |own: &Content| {
            let all = self.canaries.get(own.name())?.iter();
            let mut earlier =
                all.take_while(|(other, _)| !member.gives_evidence || self.members[*other].order < member.order);
            first_paced_with(&mut earlier, own)
        };
        let by_order = if member.gives_evidence { WaitCause::Order } else { WaitCause::NoEvidence };
        (contents().find_map(canary).map(key).map(WaitCause::Canary))
            .or_else(|| contents().find_map(earlier).map(key).map(by_order))
            .or_else(|| contents().find_map(|own| self.excluded_from_step(member, own)).map(key).map(WaitCause::Step))
    }

    /// A member of the step that leaves no room for this content.
    fn excluded_from_step(&self, member: &Member, own: &Content) -> Option<usize> {
        let chosen = self.chosen.get(own.name()).filter(|_| member.gives_evidence)?;
        let step = Vec::from_iter(chosen.iter().filter(|(_, other)| other.is_paced_with(own)));
        let passes = self.groups[own.name()].passed.iter().map(|(_, pass)| pass);
        let passes = passes.filter(|pass| pass.vouches_for(own, member.since())).map(|pass| &pass.content);
        if passes.clone().nth(step.len().checked_sub(1)?).is_none() {
            return Some(step[0].0);
        }
        let shares_an_untried_key = |other: &Content| match own.change.keys.as_ref().or(other.change.keys.as_ref()) {
            None => passes.clone().all(|pass| pass.change.keys.is_some()),
            Some(keys) => keys.iter().any(|key| other.has_key(key) && !passes.clone().any(|pass| pass.has_key(key))),
        };
        step.iter().find(|(_, other)| shares_an_untried_key(other)).map(|(other, _)| *other)
    }

    fn choose(&mut self, index: usize) {
        for waiting in self.members[index].due() {
            self.chosen.entry(waiting.content.name()).or_default().push((index, waiting.content));
        }
    }
}
