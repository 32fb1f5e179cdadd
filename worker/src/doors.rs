//! What a pipeline keeps open for others, whether or not its units are running: inboxes, and what feeds them.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    sync::Arc,
};

use futures::FutureExt;
use tokio::task::JoinSet;
use weir_connectors::{
    inbox::{Inbox, Link},
    kdb::{self, Callback},
    live::Subscribers,
    mqtt::Subscription,
};
use weir_crds::{DoorKind, node::BucketAccess};
use weir_operators::python::Python;
use weir_storage::Place;

use crate::{Plan, Surroundings, plan::Feeder, python::publisher};

#[derive(Clone, Default)]
pub struct Doors {
    /// By reader, and by endpoint.
    pub inboxes: HashMap<String, Arc<Inbox>>,
    pub subscribers: HashMap<String, Subscribers>,
    /// Only the leader has any.
    pub(crate) python: Option<Arc<Python>>,
}

impl Doors {
    /// Every pod of a pipeline takes input, but only its leader fetches any or has rows to show. Dropping the tasks
    /// closes the ports.
    pub(crate) fn open(plan: &Plan, surroundings: &Surroundings, leads: bool) -> (Self, JoinSet<()>) {
        let (mut doors, mut tasks, mut ports) = (Self::default(), JoinSet::new(), BTreeMap::<_, Vec<_>>::new());
        let readers = plan.units.iter().flat_map(|unit| unit.named_readers());
        for (name, planned) in readers.filter_map(|(name, reader)| Some((name, reader.inbox.clone()?))) {
            let (site, storage, folder) =
                (surroundings.clone(), plan.storage.clone(), format!("{}/{}", plan.inboxes(), name.unit));
            let memory = plan.is_trial.then(Place::in_memory);
            let open = move || {
                let (site, storage, folder, memory) = (site.clone(), storage.clone(), folder.clone(), memory.clone());
                async move {
                    if let Some(memory) = memory {
                        return Ok([memory.clone(), memory]);
                    }
                    let storage = storage.as_ref().unwrap_or(&site.storage);
                    let once = Place::open_with(
                        storage,
                        &BucketAccess { tries_once: true, ..storage.access() },
                        &site.secrets,
                    )?;
                    Ok([site.open(Some(storage)).await?, once].map(|place| place.join(&folder)))
                }
                .boxed()
            };
            let inbox = Arc::new(Inbox::new(Box::new(open), planned.limit, planned.decoders));
            doors.inboxes.insert(name.unit.clone(), inbox.clone());
            match planned.feeder.filter(|_| !plan.is_trial) {
                Some(Feeder::Kdb { port, options, wanted }) => {
                    inbox.report(Link::Connecting);
                    ports.entry(port).or_default().push(Callback {
                        name: options.callback,
                        secret: options.secret_ref,
                        wanted,
                        inbox,
                    });
                }
                Some(Feeder::Mqtt(options)) if leads => {
                    inbox.report(Link::Connecting);
                    let client_id =
                        options.client_id.clone().unwrap_or_else(|| format!("weir.{}.{name}", name.namespace));
                    tasks
                        .spawn(Subscription { options, client_id, inbox, secrets: surroundings.secrets.clone() }.run());
                }
                _ => {}
            }
        }
        for (port, callbacks) in ports {
            tasks.spawn(kdb::listen(SocketAddr::new(surroundings.host, port), callbacks, surroundings.secrets.clone()));
        }
        let endpoints = plan.doors.iter().filter(|door| leads && door.kind == DoorKind::Subscriber);
        doors.subscribers.extend(endpoints.map(|door| (door.name.clone(), Subscribers::default())));
        let callbacks = plan.doors.iter().filter(|door| door.kind == DoorKind::Callback);
        let publish = publisher(
            callbacks.filter_map(|door| Some((door.name.clone(), doors.inboxes.get(&door.unit)?.clone()))).collect(),
        );
        let python = Python::new(plan.global_code.clone(), plan.python_timeout, surroundings.folder.clone(), publish);
        doors.python = leads.then(|| python.into());
        (doors, tasks)
    }
}
