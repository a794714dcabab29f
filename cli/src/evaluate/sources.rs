//! Sources, each read once however many workloads use it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use kube::{Client, api::ListParams, core::ObjectList};
use restamp_policy::{
    Cluster, Content, LookupError,
    pattern::field_selector,
    source::{Origin, SourceId, SourceKind},
};
use serde_json::{Value, value::RawValue};
use tokio::{runtime::Handle, sync::OnceCell};

use crate::cluster::{
    connection::Metadata,
    error::RequestError,
    request::{Collection, resource_of},
};

/// Where a ConfigMap or Secret is.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct SourceRef {
    pub namespace: String,
    pub kind: SourceKind,
    pub name: String,
}

impl SourceRef {
    /// `own` is the namespace of whoever names the source.
    pub fn of(source: &SourceId, own: &str) -> Self {
        Self::new(source.namespace().unwrap_or(own), source.kind(), source.name())
    }

    pub fn new(namespace: &str, kind: SourceKind, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), kind, name: name.to_owned() }
    }

    /// The source as a workload in `own` names it.
    pub fn seen_from(&self, own: &str) -> Option<SourceId> {
        SourceId::new(Some(&*self.namespace).filter(|namespace| *namespace != own), self.kind, &self.name).ok()
    }
}

impl std::fmt::Display for SourceRef {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}/{}", self.namespace, self.kind.word(), self.name)
    }
}

/// The answers to one kind of request. Whoever asks while it is under way waits for the same answer.
type Answers<K, V> = Mutex<BTreeMap<K, Arc<OnceCell<Result<V, RequestError>>>>>;

pub(super) struct Sources {
    client: Client,
    objects: Answers<SourceRef, Option<Vec<u8>>>,
    names: Answers<(String, SourceKind), Vec<String>>,
    class_statuses: Answers<String, Vec<Value>>,
    /// Each with what it kept from being read.
    errors: Mutex<BTreeSet<(String, RequestError)>>,
}

impl Sources {
    pub fn new(client: Client) -> Self {
        let (objects, names, class_statuses, errors) = Default::default();
        Self { client, objects, names, class_statuses, errors }
    }

    pub async fn read(&self, source_ref: &SourceRef) -> Result<Option<Vec<u8>>, RequestError> {
        let what = format!("{}s", source_ref.kind.api_kind());
        self.once(&self.objects, source_ref.clone(), &what, self.get(source_ref)).await
    }

    /// The policy can read them even if the user cannot, so they must not count as a hold here.
    pub async fn read_live_settings(&self, source_ref: SourceRef) {
        if let Err(error) = self.get(&source_ref).await.map(|json| self.replace(source_ref.clone(), json)) {
            lock(&self.errors).insert((format!("the live settings in {source_ref}"), error));
            self.replace(source_ref, None);
        }
    }

    pub fn replace(&self, source_ref: SourceRef, json: Option<Vec<u8>>) {
        lock(&self.objects).insert(source_ref, Arc::new(Ok(json).into()));
    }

    pub fn errors(&self) -> BTreeSet<(String, RequestError)> {
        lock(&self.errors).clone()
    }

    async fn get(&self, source_ref: &SourceRef) -> Result<Option<Vec<u8>>, RequestError> {
        let resource = resource_of(source_ref.kind.into());
        let sources = Collection::namespaced(&self.client, &resource, &source_ref.namespace);
        match sources.get::<Box<RawValue>>(&source_ref.name).await {
            Err(RequestError::NotFound) => Ok(None),
            result => result.map(|json| Some(json.get().into())),
        }
    }

    /// Those in the cluster, and those that were put in place here.
    async fn list_names(&self, kind: SourceKind, namespace: &str) -> Result<Vec<String>, RequestError> {
        let listed = async {
            let resource = resource_of(kind.into());
            let sources = Collection::namespaced(&self.client, &resource, namespace);
            let params = ListParams { field_selector: field_selector(kind), ..ListParams::default() };
            let found: ObjectList<Metadata> = sources.send("list", sources.request().list_metadata(&params)).await?;
            Ok(found.items.into_iter().filter_map(|item| item.metadata.name).collect())
        };
        let what = format!("patterns over {}s", kind.api_kind());
        let mut names = BTreeSet::from_iter(self.once(&self.names, (namespace.to_owned(), kind), &what, listed).await?);
        for (source_ref, answer) in lock(&self.objects).iter() {
            if (source_ref.kind, &*source_ref.namespace) == (kind, namespace)
                && matches!(answer.get(), Some(Ok(Some(_))))
            {
                names.insert(source_ref.name.clone());
            }
        }
        Ok(Vec::from_iter(names))
    }

    async fn list_class_statuses(&self, namespace: &str) -> Result<Vec<Value>, RequestError> {
        let resource = resource_of(Origin::SecretProviderClass);
        let listed = Collection::namespaced(&self.client, &resource, namespace).list(ListParams::default(), Some);
        self.once(&self.class_statuses, namespace.to_owned(), "SecretProviderClasses", listed).await
    }

    async fn once<K: Ord, V: Clone>(
        &self,
        answers: &Answers<K, V>,
        key: K,
        what: &str,
        request: impl Future<Output = Result<V, RequestError>>,
    ) -> Result<V, RequestError> {
        let answer = lock(answers).entry(key).or_default().clone();
        let answer = answer.get_or_init(|| request).await.clone();
        lock(&self.errors).extend(answer.as_ref().err().map(|error| (what.to_owned(), error.clone())));
        answer
    }
}

/// The cluster as the policy's core sees it here. What the user cannot read is no fault of a workload.
#[derive(Clone, Copy)]
pub(super) enum Lookups<'a> {
    /// Only what has been read already.
    Known(&'a Sources),
    /// Blocks, and so needs a thread of its own.
    Cluster(&'a Sources),
}

impl<'a> Lookups<'a> {
    fn ask<T>(self, request: impl AsyncFnOnce(&'a Sources) -> Result<T, RequestError>) -> Result<T, LookupError> {
        let Self::Cluster(sources) = self else { return Err(LookupError::NotAtHand) };
        Handle::current().block_on(request(sources)).map_err(|_| LookupError::NotAtHand)
    }
}

impl Cluster for Lookups<'_> {
    fn get(&mut self, kind: SourceKind, namespace: &str, name: &str) -> Result<Option<Content>, LookupError> {
        let (Self::Known(sources) | Self::Cluster(sources)) = *self;
        let source_ref = SourceRef::new(namespace, kind, name);
        let known = lock(&sources.objects).get(&source_ref).and_then(|answer| answer.get()?.clone().ok());
        let json = known.map_or_else(|| self.ask(async |sources| sources.read(&source_ref).await), Ok)?;
        json.map(|json| Content::parse(&json, kind)).transpose()
    }

    fn list_names(&mut self, kind: SourceKind, namespace: &str) -> Result<Vec<String>, LookupError> {
        self.ask(async |sources| sources.list_names(kind, namespace).await)
    }

    fn list_class_statuses(&mut self, namespace: &str) -> Result<Vec<Value>, LookupError> {
        self.ask(async |sources| sources.list_class_statuses(namespace).await)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of the lock panics")
}
