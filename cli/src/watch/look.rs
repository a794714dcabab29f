//! Look: lists and watches, turned into what has changed since the last look.

mod feed;
mod items;
mod ledger;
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

pub use self::items::SourceRow;
use self::{
    feed::Signal,
    items::{Item, Referent},
    ledger::Ledger,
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

pub enum Happening {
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
struct FeedScope {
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

struct Feed {
    /// `None` for workloads.
    row: Option<SourceRow>,
    handle: AbortHandle,
    ledger: Ledger,
    state: FeedState,
}

type Signals = SelectAll<LocalBoxStream<'static, (Rc<FeedScope>, Signal)>>;

pub struct Lookout {
    connection: Connection,
    signals: Signals,
    feeds: HashMap<Rc<FeedScope>, Feed>,
    has_discovered: bool,
}

impl Lookout {
    pub fn new(connection: Connection, rows: &[SourceRow]) -> Self {
        let mut lookout = Self { connection, signals: SelectAll::new(), feeds: HashMap::new(), has_discovered: false };
        rows.iter().for_each(|row| lookout.add(&Arc::new(row.resource()), Some(*row)));
        lookout
    }

    /// Watches the kinds that were found, and gives up the workloads of those that are gone.
    pub fn follow(&mut self, discovery: &Discovery) -> Vec<Happening> {
        discovery.kinds.values().for_each(|resource| self.add(resource, None));
        self.has_discovered |= !discovery.kinds.is_empty();
        let is_gone = |scope: &FeedScope| {
            discovery.errors.is_empty() && !discovery.kinds.values().any(|found| *found == scope.resource)
        };
        let gone = self.feeds.extract_if(|scope, feed| feed.row.is_none() && is_gone(scope));
        let gone = gone.flat_map(|(_, mut feed)| {
            feed.handle.abort();
            feed.ledger.start_list();
            feed.ledger.end_list()
        });
        gone.map(departure).collect()
    }

    /// Lists everything again, which shows whatever a watch has missed.
    pub fn list_again(&mut self) {
        for (scope, feed) in self.feeds.iter_mut().filter(|(_, feed)| !feed.state.is_listing) {
            feed.handle.abort();
            feed.handle = open(&mut self.signals, &self.connection, scope, feed.row);
        }
    }

    /// The sources whose writes will be seen, at the latest by the next list.
    pub fn reach(&self) -> Vec<Reach> {
        let sound = self.feeds.iter().filter(|(_, feed)| !feed.state.has_failed_to_list);
        sound.filter_map(|(scope, feed)| feed.reach(scope)).collect()
    }

    pub fn has_listed_workloads(&self) -> bool {
        self.has_discovered && self.feeds.values().all(|feed| feed.row.is_some() || feed.state.has_listed)
    }

    /// Whether every kind has been listed, and may be watched.
    pub fn is_ready(&self) -> bool {
        let mut all = self.feeds.values().map(|feed| &feed.state);
        self.has_discovered && all.all(|state| state.is_absent || (state.has_listed && state.may_watch))
    }

    pub fn count_sources(&self) -> usize {
        self.feeds.values().filter(|feed| feed.row.is_some()).map(|feed| feed.ledger.len()).sum()
    }

    /// What the next signal shows, which may be nothing. Dropping the future loses none.
    pub async fn next(&mut self) -> Option<Vec<Happening>> {
        let (scope, signal) = self.signals.next().await?;
        Some(self.feeds.get_mut(&scope).map(|feed| feed.take(&scope, signal)).unwrap_or_default())
    }

    fn add(&mut self, resource: &Arc<ApiResource>, row: Option<SourceRow>) {
        for namespace in self.connection.scopes() {
            let scope = Rc::new(FeedScope { resource: resource.clone(), namespace: namespace.map(String::from) });
            self.feeds.entry(scope).or_insert_with_key(|scope| Feed {
                row,
                handle: open(&mut self.signals, &self.connection, scope, row),
                ledger: Ledger::default(),
                state: FeedState::default(),
            });
        }
    }
}

fn open(signals: &mut Signals, connection: &Connection, scope: &Rc<FeedScope>, row: Option<SourceRow>) -> AbortHandle {
    let (stream, handle) = abortable(items::feed(&connection.client, scope, row));
    let scope = scope.clone();
    signals.push(stream.map(move |signal| (scope.clone(), signal)).boxed_local());
    handle
}

impl Feed {
    fn reach(&self, scope: &FeedScope) -> Option<Reach> {
        self.row.map(|row| Reach { origin: row.origin, namespace: scope.namespace.clone() })
    }

    fn take(&mut self, scope: &FeedScope, signal: Signal) -> Vec<Happening> {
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
                let listed = Happening::Listed { resource: scope.resource.clone(), sources: self.reach(scope) };
                let gone = self.ledger.end_list().into_iter().map(departure);
                return gone.chain((list == Via::FirstList).then_some(listed)).collect();
            }
            Signal::Watching => state.may_watch = true,
            Signal::Failed(failure) => {
                state.has_failed_to_list |= state.is_listing;
                state.may_watch &= !matches!(failure, Failure::MissingRight { .. });
                state.is_absent = failure == Failure::NotFound;
                return vec![Happening::Failed(scope.resource.clone(), failure)];
            }
        }
        Vec::new()
    }

    fn arrival(&mut self, item: Item, via: Via) -> Option<Happening> {
        if item.is_being_deleted() {
            return self.ledger.remove(&item).map(departure);
        }
        match self.ledger.see(&item)? {
            Referent::Source(_) if via == Via::FirstList => None,
            Referent::Source(source) => {
                let written = item.written.filter(|_| via == Via::Watch).unwrap_or_else(Written::unknown);
                Some(Happening::Source { source, exists: true, written })
            }
            Referent::Workload(workload) => Some(Happening::Workload { workload, metadata: item.metadata?, via }),
        }
    }
}

fn departure(referent: Referent) -> Happening {
    match referent {
        Referent::Source(source) => Happening::Source { source, exists: false, written: Written::unknown() },
        Referent::Workload(workload) => Happening::WorkloadGone(workload),
    }
}
