//! The rules of a pipeline's graph, and its division into units.

use crate::{
    Diagnostics, did_you_mean,
    node::{Node, NodeKind, Payload::*, Role},
};

const MAX_NODES: usize = 256;

/// A checked graph. Nodes are known by their place in the manifest.
#[derive(Debug, PartialEq, Eq)]
pub struct Graph {
    /// Each unit's reader, from which all its other nodes are reached.
    pub readers: Vec<usize>,
    /// The nodes that each node feeds.
    pub outputs: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(nodes: &[Node]) -> Result<Self, Diagnostics> {
        let mut faults = Diagnostics::default();
        if !(1..=MAX_NODES).contains(&nodes.len()) {
            faults.add("spec.nodes", format!("a pipeline has 1 to {MAX_NODES} nodes"));
            return Err(faults);
        }
        check_names(nodes, &mut faults);
        let inputs: Vec<_> = (0..nodes.len()).map(|index| input_of(nodes, index, &mut faults)).collect();
        check_cycles(nodes, &inputs, &mut faults);
        let mut faults = faults.or(Diagnostics::default())?;

        let fed_by = |node| (0..nodes.len()).filter(|index| inputs[*index] == Some(node)).collect();
        let graph = Self {
            readers: (0..nodes.len()).filter(|index| nodes[*index].kind.role() == Role::Reader).collect(),
            outputs: (0..nodes.len()).map(fed_by).collect(),
        };
        graph.check_edges(nodes, &mut faults);
        faults.or(graph)
    }

    /// A reader, and every node that it leads to.
    pub fn unit_of(&self, reader: usize) -> Vec<usize> {
        [reader].into_iter().chain(self.outputs[reader].iter().flat_map(|output| self.unit_of(*output))).collect()
    }

    fn check_edges(&self, nodes: &[Node], faults: &mut Diagnostics) {
        for (index, (node, outputs)) in nodes.iter().zip(&self.outputs).enumerate() {
            let (name, role) = (&node.name, node.kind.role());
            if outputs.is_empty() && role != Role::Writer {
                faults.add(field(index, ""), format!("nothing takes the output of `{name}`; end it in a writer"));
            }
            for (rank, &output) in outputs.iter().enumerate() {
                let fault = match (node.kind.gives(), nodes[output].kind.takes()) {
                    _ if role == Role::Writer => "is a writer, which has no output; name another node in `inputs`",
                    (Bytes, Bytes) if rank > 0 => "already feeds a decoder; branch after the decoder",
                    (given, taken) if given == taken => continue,
                    (Bytes, Rows) if node.kind.gives_lines(outputs.iter().map(|output| &nodes[*output].kind)) => {
                        continue;
                    }
                    (Encoded, Rows) if matches!(nodes[output].kind, NodeKind::WriteFiles(_)) => continue,
                    (Bytes, Rows) => "gives bytes, and this node takes rows; put a decoder between them",
                    (Bytes, _) => "gives bytes that are not yet rows; put a decoder and an encoder between them",
                    (Rows, Bytes) => "gives rows, and a decoder takes bytes",
                    (Rows, _) => "gives rows, and this node takes messages; put an encoder between them",
                    (Encoded, _) => {
                        "is an encoder, whose messages only `writeKafka`, `writeHttp` and `writeFiles` take"
                    }
                };
                faults.add(field(output, ""), format!("its input `{name}` {fault}"));
            }
        }
    }
}

/// The path of a node, or of something within it.
pub fn field(node: usize, rest: &str) -> String {
    format!("spec.nodes[{node}]{rest}")
}

/// True for lowercase letters, digits and hyphens, with a letter or digit at each end.
pub fn is_dns_label(name: &str, lengths: std::ops::RangeInclusive<usize>) -> bool {
    lengths.contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        && !name.starts_with('-')
        && !name.ends_with('-')
}

fn check_names(nodes: &[Node], faults: &mut Diagnostics) {
    for (index, Node { name, kind, .. }) in nodes.iter().enumerate() {
        let fault = if nodes[..index].iter().any(|earlier| earlier.name == *name) {
            "is the name of an earlier node"
        } else if kind.role() == Role::Reader && !is_dns_label(name, 1..=63) {
            "names a unit, so it must be 1 to 63 lowercase letters, digits and hyphens, with no hyphen at an end"
        } else if !(1..=63).contains(&name.len()) {
            "must have 1 to 63 characters"
        } else {
            continue;
        };
        faults.add(field(index, ".name"), format!("`{name}` {fault}"));
    }
}

fn input_of(nodes: &[Node], index: usize, faults: &mut Diagnostics) -> Option<usize> {
    let node = &nodes[index];
    let fault = match (node.kind.role(), node.inputs.as_deref()) {
        (Role::Reader, None | Some([])) => return None,
        (Role::Reader, _) => "a reader has no inputs".into(),
        (_, None) if index > 0 => return Some(index - 1),
        (_, None) => "the first node must be a reader, or name its `inputs`".into(),
        (_, Some([name])) => match nodes.iter().position(|other| other.name == *name) {
            Some(input) => return Some(input),
            None => format!("no node is named `{name}`{}", did_you_mean(name, nodes.iter().map(|n| n.name.as_str()))),
        },
        (_, Some(_)) => format!("`{}` takes exactly one input", node.kind.describe().0),
    };
    faults.add(field(index, ".inputs"), fault);
    None
}

fn check_cycles(nodes: &[Node], inputs: &[Option<usize>], faults: &mut Diagnostics) {
    for start in 0..nodes.len() {
        let upstream: Vec<_> = std::iter::successors(inputs[start], |node| inputs[*node]).take(nodes.len()).collect();
        let Some(length) = upstream.iter().position(|node| *node == start) else { continue };
        // Each cycle is reported once, at its first node.
        if upstream[..length].iter().all(|node| *node > start) {
            let names: Vec<_> = upstream[..=length].iter().rev().chain([&start]).map(|n| &*nodes[*n].name).collect();
            faults.add(field(start, ".inputs"), format!("these nodes form a cycle: {}", names.join(" -> ")));
        }
    }
}
