//! Gives the planner names for content that are equal across namespaces, by reading the sources.
//!
//! It reads a source only while that is in a paced change, and another namespace uses one of its name.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use kube::Client;
use restamp_policy::{record::Verdict, source::SourceId};

use super::{
    reads::Reads,
    rollout::{Content, Member, WATCH_SKEW},
    store::{Store, Watched},
};
use crate::{
    cluster::{error::RequestError, hash},
    report::log,
    workload::{
        replica::{Names, Replica},
        status::WaitCause,
    },
};

/// A write that the watch shows has the source read again sooner.
const MAX_AGE: Duration = Duration::from_secs(600);

pub struct Replicas {
    client: Client,
    pub reads: Reads<(String, SourceId), Replica>,
    /// By a hash of the change. They outlast the content, which may fail after its source has changed again.
    names: HashMap<u64, Names>,
}

impl Replicas {
    pub fn new(client: Client) -> Self {
        Self { client, reads: Reads::new(MAX_AGE), names: HashMap::new() }
    }

    /// Until every replica of a source is read, no member takes its change, since any of them may have to go first.
    pub fn name_all(&mut self, store: &Store, members: &mut [Member]) {
        let (to_name, to_follow) = to_compare(store, members);
        let (earlier, mut unread) = (std::mem::take(&mut self.names), HashMap::new());
        for member in members.iter_mut() {
            let Some(watched) = store.get(member.key) else { continue };
            let waiting = member.waiting.iter_mut().map(|it| (&mut it.content, true));
            let tried = member.trials.iter_mut().map(|it| (!it.content.versions.is_superseded(), &mut it.content));
            for (content, is_in_source) in waiting.chain(tried.map(|(is_in_source, content)| (content, is_in_source))) {
                let (needs_names, name) = (content.change.local, content.name());
                if !(to_follow.contains(name) || (needs_names && to_name.contains(name))) {
                    continue;
                }
                let key = hash(&(content.namespace, content.source, content.change));
                content.names = earlier.get(&key).copied();
                if is_in_source && (content.names.is_none() || to_follow.contains(name)) {
                    match self.read(content, watched) {
                        Ok(now) => (content.names, content.whole_now) = (content.names.or(now), now.map(|it| it.whole)),
                        Err(cause) if needs_names && content.names.is_none() => _ = unread.insert(name, cause),
                        Err(_) => {}
                    }
                }
                self.names.extend(content.names.map(|names| (key, names)));
            }
        }
        for member in members {
            if let Some(cause) = member.waiting.iter().find_map(|it| unread.get(it.content.name())) {
                (member.is_checked, member.not_ready) = (false, member.not_ready.take().or(Some(cause.clone())));
            }
        }
    }

    /// `None` if the source may not be read.
    fn read(
        &mut self,
        content: &Content,
        Watched { workload, check, last_write, .. }: &Watched,
    ) -> Result<Option<Names>, WaitCause> {
        let since =
            workload.record.seen.max(last_write.filter(|_| content.names.is_some())).ok_or(WaitCause::Preparing)?;
        let (namespace, source) = (content.namespace.to_owned(), content.source.clone());
        let read = || Replica::read(self.client.clone(), content.namespace.to_owned(), content.source.clone());
        match self.reads.get((namespace, source), since, read).ok_or(WaitCause::Preparing)? {
            (Ok(replica), asked) => {
                // The read may have found a later write, until the record has had the time to show that.
                let is_settled = asked.elapsed() >= WATCH_SKEW
                    && check.unchecked.iter().all(|write| write.seen > *asked + WATCH_SKEW);
                let is_its_content = is_settled || replica.resource_version == content.resource_version;
                is_its_content.then(|| Some(replica.names(content.change))).ok_or(WaitCause::Preparing)
            }
            (Err(error @ RequestError::Forbidden { .. }), _) => {
                log::warn_once(&format!(
                    "replicas of a source are paced apart, since they cannot be compared: {error}"
                ));
                Ok(None)
            }
            (Err(_), _) if check.retry.is_isolated => Ok(None),
            (Err(error), _) => Err(WaitCause::ReplicaUnread(error.to_string())),
        }
    }
}

/// The sources whose changes need names, and those whose halt ends once two namespaces hold the same.
fn to_compare<'a>(store: &Store, members: &[Member<'a>]) -> (HashSet<&'a str>, HashSet<&'a str>) {
    let waiting = || members.iter().flat_map(|member| &member.waiting).map(|it| it.content);
    let trials = || members.iter().flat_map(|member| member.trials.iter().map(move |it| (member.key, it)));
    let open = trials().filter(|(_, it)| matches!(it.verdict, Verdict::Pending | Verdict::Failed));
    let local = waiting().chain(open.map(|(_, it)| it.content)).filter(|content| content.change.local);
    let mut homes: HashMap<&str, BTreeSet<&str>> = local.map(|content| (content.name(), BTreeSet::new())).collect();
    if !homes.is_empty() {
        for source in store.all().flat_map(|watched| &watched.interests.sources) {
            homes.get_mut(source.without_namespace()).into_iter().for_each(|homes| homes.extend(source.namespace()));
        }
    }
    let halts = waiting().filter_map(|it| Some((it.name(), it.namespace, it.versions.halt()?.workload.as_str())));
    let foreign = halts.filter(|(_, namespace, failed)| failed.split('/').next() != Some(namespace));
    let foreign: HashSet<(&str, &str)> = foreign.map(|(name, _, failed)| (name, failed)).collect();
    let passes = trials().filter(|(_, it)| it.verdict == Verdict::Passed && !foreign.is_empty());
    let may_lift = passes.filter(|(key, it)| foreign.contains(&(it.content.name(), key.to_string().as_str())));
    let shared = homes.into_iter().filter(|(_, homes)| homes.len() > 1);
    (shared.map(|(name, _)| name).collect(), may_lift.map(|(_, it)| it.content.name()).collect())
}
