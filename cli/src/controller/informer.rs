//! Informers: lists and watches, turned into what has changed.
//!
//! Of a source they keep its name and a hash of its resource version. A Secret's annotations can hold its content.

mod kinds;
mod listed;
mod stream;
#[cfg(test)]
mod tests;
mod written;

use std::{collections::HashMap, rc::Rc, sync::Arc};

use futures::{
    StreamExt,
    stream::{AbortHandle, LocalBoxStream, SelectAll, abortable},
};
use kube::{api::ApiResource, runtime::watcher::Event};
use restamp_policy::source::{Origin, SourceId};

pub use self::written::Written;
use self::{
    kinds::{Item, Subject},
    listed::Listed,
    stream::{Scope, Signal},
};
use crate::{
    cluster::{connection::Connection, discovery::Discovery, error::RequestError, request::resource_of},
    workload::{Key, WorkloadObject},
};

/// After this many discoveries with errors, paced changes no longer wait for the kinds that were missed.
const MAX_DISCOVERY_TRIES: u8 = 6;

/// How a change came to light.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Via {
    /// The first list, to which everything is new.
    FirstList,
    /// A later list: it happened at some time since the list before.
    List,
    /// A watch: it happened just now.
    Watch,
}

/// The sources that one list covers.
#[derive(Clone, Debug)]
pub struct SourceScope {
    pub origin: Origin,
    /// `None` for all.
    pub namespace: Option<String>,
}

impl SourceScope {
    pub fn covers(&self, origin: Origin, namespace: &str) -> bool {
        self.origin == origin && self.namespace.as_deref().is_none_or(|own| own == namespace)
    }
}

pub enum InformerEvent {
    /// The source has its namespace. A first list gives none of these.
    SourceWritten {
        source: SourceId,
        exists: bool,
        written: Written,
    },
    /// The copy has its namespace.
    CopyWritten {
        copy: SourceId,
        restored_at: Option<u64>,
    },
    CopyDeleted(SourceId),
    WorkloadWritten {
        key: Key,
        object: Box<WorkloadObject>,
        is_first_list: bool,
    },
    WorkloadDeleted {
        key: Key,
        orphans_pods: bool,
    },
    /// A first list has ended. `sources` is `None` for one of workloads.
    Listed {
        resource: Arc<ApiResource>,
        sources: Option<SourceScope>,
    },
    Failed(Arc<ApiResource>, RequestError),
}

#[derive(Default)]
struct InformerState {
    has_listed: bool,
    is_listing: bool,
    has_failed_to_list: bool,
    is_watching: bool,
    /// Why its last list or watch failed, unless one has worked since.
    error: Option<RequestError>,
}

struct Informer {
    /// `None` for workloads.
    origin: Option<Origin>,
    handle: AbortHandle,
    listed: Listed,
    state: InformerState,
}

type Signals = SelectAll<LocalBoxStream<'static, (Rc<Scope>, Signal<Item>)>>;

pub struct Informers {
    connection: Connection,
    signals: Signals,
    informers: HashMap<Rc<Scope>, Informer>,
    has_discovered: bool,
    discoveries_left: u8,
    /// The last discovery had no errors.
    has_all_kinds: bool,
}

impl Informers {
    pub fn new(connection: Connection, origins: &[Origin]) -> Self {
        let mut informers = Self {
            connection,
            signals: SelectAll::new(),
            informers: HashMap::new(),
            has_discovered: false,
            discoveries_left: MAX_DISCOVERY_TRIES,
            has_all_kinds: false,
        };
        origins.iter().for_each(|origin| informers.add(&Arc::new(resource_of(*origin)), Some(*origin)));
        informers
    }

    /// Watches the kinds that were found, and gives up the workloads of those that are gone.
    pub fn follow(&mut self, discovery: &Discovery) -> Vec<InformerEvent> {
        discovery.kinds.values().for_each(|resource| self.add(resource, None));
        self.has_discovered |= !discovery.kinds.is_empty();
        self.has_all_kinds = discovery.errors.is_empty();
        self.discoveries_left = if discovery.errors.is_empty() { 0 } else { self.discoveries_left.saturating_sub(1) };
        let is_gone = |scope: &Scope| {
            discovery.errors.is_empty() && !discovery.kinds.values().any(|found| *found == scope.resource)
        };
        let gone = self.informers.extract_if(|scope, informer| informer.origin.is_none() && is_gone(scope));
        let gone = gone.flat_map(|(_, mut informer)| {
            informer.handle.abort();
            informer.listed.start_list();
            informer.listed.end_list()
        });
        gone.map(deletion).collect()
    }

    /// Lists everything again, which shows whatever a watch has missed.
    pub fn list_again(&mut self) {
        for (scope, informer) in self.informers.iter_mut().filter(|(_, informer)| !informer.state.is_listing) {
            informer.handle.abort();
            informer.handle = open(&mut self.signals, &self.connection, scope, informer.origin);
        }
    }

    /// The sources whose writes will be seen, at the latest by the next list.
    pub fn watched_sources(&self) -> Vec<SourceScope> {
        let sound = self.informers.iter().filter(|(_, informer)| !informer.state.has_failed_to_list);
        sound.filter_map(|(scope, informer)| informer.source_scope(scope)).collect()
    }

    /// A kind whose workloads are not known yet. One that may not be listed holds up no other.
    pub fn unlisted_workloads(&self) -> Option<String> {
        if !self.has_discovered || self.discoveries_left > 0 {
            return Some("the kinds of workload".to_owned());
        }
        let is_awaited = |informer: &Informer| {
            let is_refused =
                matches!(informer.state.error, Some(RequestError::Forbidden { .. } | RequestError::NotFound));
            informer.origin.is_none() && !informer.state.has_listed && !is_refused
        };
        let awaited = self.informers.iter().filter(|(_, informer)| is_awaited(informer));
        awaited.map(|(scope, _)| &scope.resource.plural).min().cloned()
    }

    /// Whether the namespace has no workload that is unknown, for whatever reason.
    pub fn knows_all_workloads(&self, namespace: &str) -> bool {
        let is_blind = |(scope, Informer { origin, state, .. }): (&Rc<Scope>, &Informer)| {
            let is_concerned = origin.is_none() && scope.namespace.as_deref().is_none_or(|own| own == namespace);
            let is_absent = state.error == Some(RequestError::NotFound);
            is_concerned && !is_absent && (!state.has_listed || state.error.is_some())
        };
        self.has_all_kinds && !self.informers.iter().any(is_blind)
    }

    /// Whether every kind that the cluster has is listed, and being watched.
    pub fn is_ready(&self) -> bool {
        let mut all = self.informers.values().map(|informer| &informer.state);
        let is_absent = |state: &InformerState| state.error == Some(RequestError::NotFound);
        self.has_discovered && all.all(|state| is_absent(state) || (state.has_listed && state.is_watching))
    }

    pub fn count_sources(&self) -> usize {
        self.informers.values().filter(|informer| informer.origin.is_some()).map(|informer| informer.listed.len()).sum()
    }

    /// What the next signal shows, which may be nothing. Dropping the future loses none.
    pub async fn next(&mut self) -> Option<Vec<InformerEvent>> {
        let (scope, signal) = self.signals.next().await?;
        Some(self.informers.get_mut(&scope).map(|informer| informer.take(&scope, signal)).unwrap_or_default())
    }

    fn add(&mut self, resource: &Arc<ApiResource>, origin: Option<Origin>) {
        for namespace in self.connection.scopes() {
            let scope = Rc::new(Scope { resource: resource.clone(), namespace: namespace.map(String::from) });
            self.informers.entry(scope).or_insert_with_key(|scope| Informer {
                origin,
                handle: open(&mut self.signals, &self.connection, scope, origin),
                listed: Listed::default(),
                state: InformerState::default(),
            });
        }
    }
}

fn open(signals: &mut Signals, connection: &Connection, scope: &Rc<Scope>, origin: Option<Origin>) -> AbortHandle {
    let (stream, handle) = abortable(kinds::open(&connection.client, scope, origin));
    let scope = scope.clone();
    signals.push(stream.map(move |signal| (scope.clone(), signal)).boxed_local());
    handle
}

impl Informer {
    fn source_scope(&self, scope: &Scope) -> Option<SourceScope> {
        self.origin.map(|origin| SourceScope { origin, namespace: scope.namespace.clone() })
    }

    fn take(&mut self, scope: &Scope, signal: Signal<Item>) -> Vec<InformerEvent> {
        let state = &mut self.state;
        let list = if state.has_listed { Via::List } else { Via::FirstList };
        match signal {
            Signal::Event(Event::Init) => {
                state.is_listing = true;
                self.listed.start_list();
            }
            Signal::Event(Event::InitApply(item)) => return Vec::from_iter(self.arrival(item, list)),
            Signal::Event(Event::Apply(item)) => return Vec::from_iter(self.arrival(item, Via::Watch)),
            Signal::Event(Event::Delete(item)) => {
                return Vec::from_iter(self.removal(&item));
            }
            Signal::Event(Event::InitDone) => {
                *state = InformerState { has_listed: true, is_watching: state.is_watching, ..InformerState::default() };
                let listed =
                    InformerEvent::Listed { resource: scope.resource.clone(), sources: self.source_scope(scope) };
                let gone = self.listed.end_list().into_iter().map(deletion);
                return gone.chain((list == Via::FirstList).then_some(listed)).collect();
            }
            Signal::Watching => (state.is_watching, state.error) = (true, None),
            Signal::Failed(error) => {
                state.has_failed_to_list |= state.is_listing;
                (state.is_watching, state.error) = (false, Some(error.clone()));
                return vec![InformerEvent::Failed(scope.resource.clone(), error)];
            }
        }
        Vec::new()
    }

    fn arrival(&mut self, item: Item, via: Via) -> Option<InformerEvent> {
        if item.is_being_deleted() {
            return self.removal(&item);
        }
        match self.listed.see(&item)? {
            Subject::Source(_) if via == Via::FirstList => None,
            Subject::Source(source) => {
                let written = item.written.filter(|_| via == Via::Watch).unwrap_or_else(Written::unknown);
                Some(InformerEvent::SourceWritten { source, exists: true, written })
            }
            Subject::Copy(copy) => Some(InformerEvent::CopyWritten { copy, restored_at: item.restored_at }),
            Subject::Workload(key) => Some(InformerEvent::WorkloadWritten {
                key,
                object: item.workload?,
                is_first_list: via == Via::FirstList,
            }),
        }
    }

    fn removal(&mut self, item: &Item) -> Option<InformerEvent> {
        Some(match self.listed.remove(item)? {
            Subject::Workload(key) => InformerEvent::WorkloadDeleted { key, orphans_pods: item.orphans_pods() },
            source => deletion(source),
        })
    }
}

fn deletion(subject: Subject) -> InformerEvent {
    match subject {
        Subject::Source(source) => InformerEvent::SourceWritten { source, exists: false, written: Written::unknown() },
        Subject::Copy(copy) => InformerEvent::CopyDeleted(copy),
        Subject::Workload(key) => InformerEvent::WorkloadDeleted { key, orphans_pods: false },
    }
}
