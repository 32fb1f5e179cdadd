//! The rules of a pipeline's graph, and its division into units.

use std::{collections::BTreeSet, iter::successors};

use crate::{
    Diagnostic, Diagnostics, did_you_mean,
    node::{Node, NodeKind, Payload::*, Role},
};

const MAX_NODES: usize = 256;

/// A checked graph. Nodes are known by their place in the manifest.
#[derive(Debug, PartialEq, Eq)]
pub struct Graph {
    /// The nodes of each connected part. Its readers come first, and every node comes after those that feed it.
    pub units: Vec<Vec<usize>>,
    /// The nodes that feed each node, and those that it feeds.
    pub inputs: Vec<Vec<usize>>,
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
        let of = |index| inputs_of(nodes, index).map_err(|fault| faults.add(field(index, ".inputs"), fault));
        let inputs: Vec<_> = (0..nodes.len()).map(of).map(Result::unwrap_or_default).collect();
        let order = in_order(nodes, &inputs).map_err(|fault| faults.0.push(fault)).unwrap_or_default();
        let mut faults = faults.or(Diagnostics::default())?;

        let fed_by = |node| (0..nodes.len()).filter(|index| inputs[*index].contains(&node)).collect();
        let mut graph = Self { units: Vec::new(), outputs: (0..nodes.len()).map(fed_by).collect(), inputs };
        for first in &order {
            if graph.units.iter().all(|unit| !unit.contains(first)) {
                let members = graph.connected_to(*first);
                graph.units.push(order.iter().copied().filter(|node| members.contains(node)).collect());
            }
        }
        graph.check_edges(nodes, &mut faults);
        faults.or(graph)
    }

    fn connected_to(&self, node: usize) -> BTreeSet<usize> {
        let (mut found, mut next) = (BTreeSet::new(), vec![node]);
        while let Some(node) = next.pop() {
            if found.insert(node) {
                next.extend(self.inputs[node].iter().chain(&self.outputs[node]));
            }
        }
        found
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

fn inputs_of(nodes: &[Node], index: usize) -> Result<Vec<usize>, String> {
    let Node { kind, inputs, .. } = &nodes[index];
    let arity = NodeKind::arity(kind.describe().0);
    let find = |name: &String| {
        let hint = || did_you_mean(name, nodes.iter().map(|node| node.name.as_str()));
        nodes.iter().position(|other| other.name == *name).ok_or_else(|| format!("no node is named `{name}`{}", hint()))
    };
    match (kind.role(), inputs.as_deref()) {
        (Role::Reader, None | Some([])) => Ok(Vec::new()),
        (Role::Reader, _) => Err("a reader has no inputs".into()),
        _ if !arity.contains(&inputs.as_ref().map_or(1, Vec::len)) => {
            let count = match arity.end() {
                1 => "exactly one input; `union` and `merge` take several",
                2 => "exactly two inputs",
                _ => "two inputs or more",
            };
            Err(format!("`{}` takes {count}", kind.describe().0))
        }
        (_, None) if index > 0 => Ok(vec![index - 1]),
        (_, None) => Err("the first node must be a reader, or name its `inputs`".into()),
        (_, Some(names)) => names.iter().map(find).collect(),
    }
}

/// The readers, and then the others in the manifest's order as far as their inputs allow.
fn in_order(nodes: &[Node], inputs: &[Vec<usize>]) -> Result<Vec<usize>, Diagnostic> {
    let (mut order, mut left): (Vec<_>, Vec<_>) = (0..nodes.len()).partition(|node| inputs[*node].is_empty());
    while let Some(place) = left.iter().position(|node| inputs[*node].iter().all(|input| order.contains(input))) {
        order.push(left.remove(place));
    }
    // Going upstream among those that are left must come to a cycle.
    let upstream = |node: &usize| inputs[*node].iter().copied().find(|input| left.contains(input));
    let walk: Vec<_> = successors(left.first().copied(), upstream).take(2 * left.len()).skip(left.len()).collect();
    let Some(&start) = walk.iter().min() else { return Ok(order) };
    let cycle: Vec<_> = successors(upstream(&start), upstream).take_while(|node| *node != start).collect();
    let names: Vec<_> =
        [&start].into_iter().chain(cycle.iter().rev()).chain([&start]).map(|n| &*nodes[*n].name).collect();
    Err(Diagnostic::new(field(start, ".inputs"), format!("these nodes form a cycle: {}", names.join(" -> "))))
}
