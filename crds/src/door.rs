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
    /// The node's number, and its unit's name. Each of a unit's readers takes input under a name of its own.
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
        for members in &graph.units {
            let tables: Vec<_> = members.iter().filter_map(|member| nodes[*member].kind.option("table")).collect();
            doors.extend(members.iter().filter_map(|&node| {
                let (kind, name, reader) = match &nodes[node].kind {
                    NodeKind::ReadUpload(options) => (DoorKind::Upload, &options.endpoint, node),
                    NodeKind::ReadCallback(options) => (DoorKind::Callback, &options.callback, node),
                    NodeKind::WriteSubscriber(options) => (DoorKind::Subscriber, &options.endpoint, members[0]),
                    _ => return None,
                };
                Some(Door { kind, name: name.clone(), node, unit: nodes[reader].name.clone(), tables: tables.clone() })
            }));
        }
        doors
    }

    /// The name of the unit that a node is in.
    pub fn unit_of(&self, node: &str) -> Option<&str> {
        let (nodes, units) = (&self.spec.nodes, Graph::new(&self.spec.nodes).ok()?.units);
        units.iter().find(|unit| unit.iter().any(|it| nodes[*it].name == node)).map(|unit| &*nodes[unit[0]].name)
    }
}
