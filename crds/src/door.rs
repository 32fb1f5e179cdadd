//! The nodes that callers reach through the API.

use crate::{Pipeline, graph::Graph, node::NodeKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoorKind {
    Upload,
    Callback,
    Subscriber,
}

#[derive(Clone, Debug)]
pub struct Door {
    pub kind: DoorKind,
    pub name: String,
    /// The node's number, and its unit's name.
    pub node: usize,
    pub unit: String,
    /// Those that its unit writes.
    pub tables: Vec<String>,
}

impl Pipeline {
    /// None if its graph is not sound.
    pub fn doors(&self) -> Vec<Door> {
        let (nodes, mut doors) = (&self.spec.nodes, Vec::new());
        let Ok(graph) = Graph::new(nodes) else { return doors };
        for reader in &graph.readers {
            let members = graph.unit_of(*reader);
            let tables: Vec<_> = members.iter().filter_map(|member| nodes[*member].kind.option("table")).collect();
            doors.extend(members.into_iter().filter_map(|node| {
                let (kind, name) = match &nodes[node].kind {
                    NodeKind::ReadUpload(options) => (DoorKind::Upload, &options.endpoint),
                    NodeKind::ReadCallback(options) => (DoorKind::Callback, &options.callback),
                    NodeKind::WriteSubscriber(options) => (DoorKind::Subscriber, &options.endpoint),
                    _ => return None,
                };
                Some(Door { kind, name: name.clone(), node, unit: nodes[*reader].name.clone(), tables: tables.clone() })
            }));
        }
        doors
    }
}
