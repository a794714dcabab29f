//! Look: lists and watches, turned into what has changed since the last look.

mod feed;
mod ledger;
mod subjects;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, rc::Rc, sync::Arc};

use futures::{
    StreamExt,
    stream::{AbortHandle, LocalBoxStream, SelectAll, abortable},
};
use kube::{
    api::{ApiResource, ObjectMeta},
    runtime::watcher::Event,
};
use restamp_policy::source::{Origin, SourceId};

pub use self::subjects::SourceRow;
use self::{
    feed::Signal,
    ledger::Ledger,
    subjects::{Item, Subject},
};
use crate::{connection::Connection, failure::Failure, kinds::Discovery, pace::Written, touch::WorkloadId};

/// A workload's address, shared by all that keep something about it.
pub type Key = Rc<WorkloadId>;

/// How a change came to light.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    /// The first list, to which everything is new.
    FirstList,
    /// A later list: it happened at some time since the last look.
    List,
    /// A watch: it happened just now.
    Watch,
}

/// The sources that one list covers.
#[derive(Clone, Debug)]
pub struct Reach {
    pub origin: Origin,
    /// `None` for all.
    pub namespace: Option<String>,
}

impl Reach {
    pub fn covers(&self, origin: Origin, namespace: &str) -> bool {
        self.origin == origin && self.namespace.as_deref().is_none_or(|own| own == namespace)
    }
}

pub enum Sighting {
    /// The source has its namespace. A first list gives none of these.
    Source {
        source: SourceId,
        exists: bool,
        written: Written,
    },
    Workload {
        workload: Key,
        metadata: Box<ObjectMeta>,
        via: Via,
    },
    WorkloadGone(Key),
    /// A first list has ended. `sources` is `None` for one of workloads.
    Listed {
        resource: Arc<ApiResource>,
        sources: Option<Reach>,
    },
    Failed(Arc<ApiResource>, Failure),
}

/// One kind, in one namespace or in all.
#[derive(Eq, Hash, PartialEq)]
struct Target {
    resource: Arc<ApiResource>,
    namespace: Option<String>,
}

#[derive(Default)]
struct FeedState {
    has_listed: bool,
    is_listing: bool,
    has_failed_to_list: bool,
    may_watch: bool,
    /// The kind's CRD is not installed, or not yet.
    is_absent: bool,
}

struct Running {
    /// `None` for workloads.
    row: Option<SourceRow>,
    handle: AbortHandle,
    ledger: Ledger,
    state: FeedState,
}

type Signals = SelectAll<LocalBoxStream<'static, (Rc<Target>, Signal)>>;

pub struct Lookout {
    connection: Connection,
    signals: Signals,
    running: HashMap<Rc<Target>, Running>,
    has_discovered: bool,
}

impl Lookout {
    pub fn new(connection: Connection, rows: &[SourceRow]) -> Self {
        let mut lookout =
            Self { connection, signals: SelectAll::new(), running: HashMap::new(), has_discovered: false };
        rows.iter().for_each(|row| lookout.add(&Arc::new(row.resource()), Some(*row)));
        lookout
    }

    /// Watches the kinds that were found, and gives up the workloads of those that are gone.
    pub fn follow(&mut self, discovery: &Discovery) -> Vec<Sighting> {
        discovery.kinds.values().for_each(|resource| self.add(resource, None));
        self.has_discovered |= !discovery.kinds.is_empty();
        let is_gone = |target: &Target| {
            discovery.errors.is_empty() && !discovery.kinds.values().any(|found| *found == target.resource)
        };
        let gone = self.running.extract_if(|target, running| running.row.is_none() && is_gone(target));
        let gone = gone.flat_map(|(_, mut running)| {
            running.handle.abort();
            running.ledger.start_list();
            running.ledger.end_list()
        });
        gone.map(departure).collect()
    }

    /// Lists everything again, which shows whatever a watch has missed.
    pub fn list_again(&mut self) {
        for (target, running) in self.running.iter_mut().filter(|(_, running)| !running.state.is_listing) {
            running.handle.abort();
            running.handle = open(&mut self.signals, &self.connection, target, running.row);
        }
    }

    /// The sources whose writes will be seen, at the latest by the next list.
    pub fn reach(&self) -> Vec<Reach> {
        let sound = self.running.iter().filter(|(_, running)| !running.state.has_failed_to_list);
        sound.filter_map(|(target, running)| running.reach(target)).collect()
    }

    pub fn has_listed_workloads(&self) -> bool {
        self.has_discovered && self.running.values().all(|running| running.row.is_some() || running.state.has_listed)
    }

    /// Whether every kind has been listed, and may be watched.
    pub fn is_ready(&self) -> bool {
        let mut all = self.running.values().map(|running| &running.state);
        self.has_discovered && all.all(|state| state.is_absent || (state.has_listed && state.may_watch))
    }

    pub fn count_sources(&self) -> usize {
        self.running.values().filter(|running| running.row.is_some()).map(|running| running.ledger.len()).sum()
    }

    /// What the next signal shows, which may be nothing. Dropping the future loses none.
    pub async fn next(&mut self) -> Option<Vec<Sighting>> {
        let (target, signal) = self.signals.next().await?;
        Some(self.running.get_mut(&target).map(|running| running.take(&target, signal)).unwrap_or_default())
    }

    fn add(&mut self, resource: &Arc<ApiResource>, row: Option<SourceRow>) {
        for scope in self.connection.scopes() {
            let target = Rc::new(Target { resource: resource.clone(), namespace: scope.map(String::from) });
            self.running.entry(target).or_insert_with_key(|target| Running {
                row,
                handle: open(&mut self.signals, &self.connection, target, row),
                ledger: Ledger::default(),
                state: FeedState::default(),
            });
        }
    }
}

fn open(signals: &mut Signals, connection: &Connection, target: &Rc<Target>, row: Option<SourceRow>) -> AbortHandle {
    let (stream, handle) = abortable(subjects::feed(&connection.client, target, row));
    let target = target.clone();
    signals.push(stream.map(move |signal| (target.clone(), signal)).boxed_local());
    handle
}

impl Running {
    fn reach(&self, target: &Target) -> Option<Reach> {
        self.row.map(|row| Reach { origin: row.origin, namespace: target.namespace.clone() })
    }

    fn take(&mut self, target: &Target, signal: Signal) -> Vec<Sighting> {
        let state = &mut self.state;
        let list = if state.has_listed { Via::List } else { Via::FirstList };
        match signal {
            Signal::Event(Event::Init) => {
                state.is_listing = true;
                self.ledger.start_list();
            }
            Signal::Event(Event::InitApply(item)) => return Vec::from_iter(self.arrival(item, list)),
            Signal::Event(Event::Apply(item)) => return Vec::from_iter(self.arrival(item, Via::Watch)),
            Signal::Event(Event::Delete(item)) => {
                return Vec::from_iter(self.ledger.remove(&item).map(departure));
            }
            Signal::Event(Event::InitDone) => {
                *state = FeedState { has_listed: true, may_watch: state.may_watch, ..FeedState::default() };
                let listed = Sighting::Listed { resource: target.resource.clone(), sources: self.reach(target) };
                let gone = self.ledger.end_list().into_iter().map(departure);
                return gone.chain((list == Via::FirstList).then_some(listed)).collect();
            }
            Signal::Watching => state.may_watch = true,
            Signal::Failed(failure) => {
                state.has_failed_to_list |= state.is_listing;
                state.may_watch &= !matches!(failure, Failure::MissingRight { .. });
                state.is_absent = failure == Failure::NotFound;
                return vec![Sighting::Failed(target.resource.clone(), failure)];
            }
        }
        Vec::new()
    }

    fn arrival(&mut self, item: Item, via: Via) -> Option<Sighting> {
        if item.is_being_deleted() {
            return self.ledger.remove(&item).map(departure);
        }
        match self.ledger.see(&item)? {
            Subject::Source(_) if via == Via::FirstList => None,
            Subject::Source(source) => {
                let written = item.written.filter(|_| via == Via::Watch).unwrap_or_else(Written::unknown);
                Some(Sighting::Source { source, exists: true, written })
            }
            Subject::Workload(workload) => Some(Sighting::Workload { workload, metadata: item.metadata?, via }),
        }
    }
}

fn departure(subject: Subject) -> Sighting {
    match subject {
        Subject::Source(source) => Sighting::Source { source, exists: false, written: Written::unknown() },
        Subject::Workload(workload) => Sighting::WorkloadGone(workload),
    }
}
