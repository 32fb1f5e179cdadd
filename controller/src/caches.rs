//! One cache of a kind of object, filled from the whole cluster or from each of some namespaces.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Debug,
    hash::Hash,
};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::NamespaceResourceScope,
    runtime::{
        WatchStreamExt,
        reflector::{self, Store, store::Writer},
        watcher::{self, Event, watcher},
    },
};
use serde::de::DeserializeOwned;

/// `None` for the whole cluster.
type Scope = Option<String>;

pub fn scopes<K>(namespaces: &BTreeSet<String>, all: Api<K>, within: impl Fn(&str) -> Api<K>) -> Vec<(Scope, Api<K>)> {
    let each = namespaces.iter().map(|name| (Some(name.clone()), within(name)));
    each.chain(namespaces.is_empty().then_some((None, all))).collect()
}

pub fn typed<K>(client: &Client, namespaces: &BTreeSet<String>) -> Vec<(Scope, Api<K>)>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
{
    scopes(namespaces, Api::all(client.clone()), |name| Api::namespaced(client.clone(), name))
}

/// The cache, and the stream that must be polled to fill it. Deleted objects are in that too.
pub fn watch<K>(
    apis: Vec<(Scope, Api<K>)>,
    kind: K::DynamicType,
    config: watcher::Config,
) -> (Store<K>, impl Stream<Item = watcher::Result<K>> + use<K>)
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
    K::DynamicType: Clone + Eq + Hash + Send + Sync,
{
    let writer = Writer::new(kind);
    let (store, unfinished) = (writer.as_reader(), apis.iter().map(|(scope, _)| scope.clone()).collect());
    let mut merge = Merge { store: store.clone(), listings: HashMap::new(), unfinished };
    let each = apis.into_iter().map(|(scope, api)| {
        let events =
            watcher(api, config.clone()).default_backoff().modify(|object| object.managed_fields_mut().clear());
        events.map(move |event| (scope.clone(), event)).boxed()
    });
    let events = stream::select_all(each).flat_map(move |(scope, event)| {
        stream::iter(match event {
            Ok(event) => merge.take(scope, event).into_iter().map(Ok).collect(),
            Err(error) => {
                tracing::warn!(namespace = scope, "a watch failed: {error}");
                vec![Err(error)]
            }
        })
    });
    (store, reflector::reflector(writer, events).touched_objects())
}

/// A listing replaces all that a cache holds, so each namespace's is made into one of them all.
struct Merge<K: Resource + 'static>
where
    K::DynamicType: Eq + Hash,
{
    store: Store<K>,
    listings: HashMap<Scope, Vec<K>>,
    unfinished: Vec<Scope>,
}

impl<K: Resource + Clone> Merge<K>
where
    K::DynamicType: Clone + Eq + Hash,
{
    fn take(&mut self, scope: Scope, event: Event<K>) -> Vec<Event<K>> {
        match (self.listings.get_mut(&scope), event) {
            (_, Event::Init) => {
                self.listings.insert(scope.clone(), Vec::new());
                self.unfinished.push(scope);
            }
            (_, Event::InitDone) => self.unfinished.retain(|other| *other != scope),
            (Some(listing), Event::InitApply(object)) => listing.push(object),
            (Some(listing), Event::Apply(object)) => listing.push(object),
            (Some(listing), Event::Delete(object)) => listing.retain(|other| other.meta().uid != object.meta().uid),
            (None, event) => return vec![event],
        }
        if !self.unfinished.is_empty() {
            return Vec::new();
        }
        let listings = std::mem::take(&mut self.listings);
        let mut kept: Vec<_> = self.store.state().iter().map(|object| K::clone(object)).collect();
        kept.retain(|object| !listings.contains_key(&None) && !listings.contains_key(&object.namespace()));
        let all = kept.into_iter().chain(listings.into_values().flatten()).map(Event::InitApply);
        [Event::Init].into_iter().chain(all).chain([Event::InitDone]).collect()
    }
}
