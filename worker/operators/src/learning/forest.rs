//! ONNX's tree ensembles. tract has no regressor, and its classifier passes over all earlier leaves to read one.

use std::{collections::BTreeMap, fmt};

use tract_hir::internal::*;
use tract_onnx::{model::ParsingContext, pb::NodeProto, tensor::load_tensor};

pub const OPERATOR: &str = "weir.Forest";
const MAX_SCORES: usize = 1 << 16;

/// It gives each row a score for each class or target.
#[derive(Clone)]
struct Forest(Arc<Trees>);

struct Trees {
    roots: Vec<usize>,
    nodes: Vec<Node>,
    /// A score's place, and what is added to it.
    votes: Vec<(usize, f64)>,
    /// What the scores start from.
    base: Vec<f64>,
    features: usize,
    finish: fn(&mut [f64]),
}

enum Node {
    /// `next` is for a value that is below the threshold, at it, above it, and missing.
    Branch {
        feature: usize,
        threshold: f64,
        next: [u32; 4],
    },
    Leaf {
        votes: std::ops::Range<usize>,
    },
}

/// An attribute's numbers, which may be 32-bit floats or a tensor.
fn floats(context: &ParsingContext, node: &NodeProto, name: &str) -> TractResult<Vec<f64>> {
    let Some(tensor) = node.get_attr_opt(&format!("{name}_as_tensor"))? else {
        return Ok(node.get_attr_opt_slice::<f32>(name)?.unwrap_or_default().iter().map(|it| f64::from(*it)).collect());
    };
    let tensor = load_tensor(&*context.framework.provider, tensor, None)?;
    Ok(tensor.cast_to::<f64>()?.to_plain_array_view::<f64>()?.iter().copied().collect())
}

fn logistic(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

fn softmax(scores: &mut [f64]) {
    let highest = scores.iter().copied().fold(f64::MIN, f64::max);
    scores.iter_mut().for_each(|score| *score = (*score - highest).exp());
    let sum: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}

/// The node has a regressor's attributes, with `n_classes` for `n_targets` if it was a classifier.
pub fn parse(context: &ParsingContext, node: &NodeProto) -> TractResult<(Box<dyn InferenceOp>, Vec<String>)> {
    let classes = node.get_attr_opt::<usize>("n_classes")?;
    let width = classes.map_or_else(|| node.get_attr("n_targets"), Ok)?;
    let way = node.get_attr_opt("aggregate_function")?.unwrap_or("SUM");
    ensure!(way == "SUM", "its trees' results are not summed, which Weir cannot run");
    let (thresholds, weights) = (floats(context, node, "nodes_values")?, floats(context, node, "target_weights")?);
    let numbers = |name: &str, length: usize| {
        let numbers = node.get_attr_opt_vec::<usize>(name)?.unwrap_or_else(|| vec![0; length]);
        ensure!(numbers.len() == length, "its `{name}` has the wrong length");
        Ok(numbers)
    };
    let (of_nodes, of_votes) = (|name| numbers(name, thresholds.len()), |name| numbers(name, weights.len()));

    let mut votes_of = BTreeMap::<_, Vec<_>>::new();
    let (leaves, scores) =
        (of_votes("target_treeids")?.into_iter().zip(of_votes("target_nodeids")?), of_votes("target_ids")?);
    ensure!((1..=MAX_SCORES).contains(&width) && scores.iter().all(|it| *it < width), "its trees have unknown targets");
    for (leaf, vote) in leaves.zip(scores.iter().copied().zip(weights.iter().copied())) {
        votes_of.entry(leaf).or_default().push(vote);
    }

    let ids: Vec<_> = of_nodes("nodes_treeids")?.into_iter().zip(of_nodes("nodes_nodeids")?).collect();
    let places: HashMap<_, u32> = ids.iter().copied().zip(0..).collect();
    let (features, missing) = (of_nodes("nodes_featureids")?, of_nodes("nodes_missing_value_tracks_true")?);
    let children = [of_nodes("nodes_falsenodeids")?, of_nodes("nodes_truenodeids")?];
    let modes = node.get_attr_vec::<&str>("nodes_modes")?;
    ensure!(modes.len() == ids.len(), "its `nodes_modes` has the wrong length");
    let (mut nodes, mut votes, mut has_parent) = (Vec::new(), Vec::new(), vec![false; ids.len()]);
    for (at, (id, mode)) in ids.iter().zip(modes).enumerate() {
        let [below, equal, above] = match mode {
            "BRANCH_LEQ" => [1, 1, 0],
            "BRANCH_LT" => [1, 0, 0],
            "BRANCH_GTE" => [0, 1, 1],
            "BRANCH_GT" => [0, 0, 1],
            "BRANCH_EQ" => [0, 1, 0],
            "BRANCH_NEQ" => [1, 0, 1],
            "LEAF" => {
                let first = votes.len();
                votes.extend(votes_of.remove(id).into_iter().flatten().filter(|vote| vote.1 != 0.0));
                nodes.push(Node::Leaf { votes: first..votes.len() });
                continue;
            }
            _ => bail!("its trees have a node of the unknown kind {mode}"),
        };
        // With one parent each, no path from a root comes back on itself.
        let mut adopt = |side: usize| {
            let child = places.get(&(id.0, children[side][at])).copied();
            let is_new = |child: &u32| !std::mem::replace(&mut has_parent[*child as usize], true);
            child.filter(is_new).context("its trees have a branch that is missing, or is reached twice")
        };
        let sides = [adopt(0)?, adopt(1)?];
        let next = [below, equal, above, missing[at].min(1)].map(|side| sides[side]);
        nodes.push(Node::Branch { feature: features[at], threshold: thresholds[at], next });
    }

    // Of two classes, the second's score may stand alone in the first's place.
    let is_binary = classes == Some(2) && scores.iter().all(|score| *score == 0);
    let finish: fn(&mut [f64]) = match (node.get_attr_opt("post_transform")?.unwrap_or("NONE"), is_binary) {
        ("NONE", false) => |_| (),
        ("NONE", true) if weights.iter().all(|it| *it >= 0.0) => |it| (it[0], it[1]) = (1.0 - it[0], it[0]),
        ("NONE", true) => |it| (it[0], it[1]) = (-it[0], it[0]),
        ("LOGISTIC", false) => |scores| scores.iter_mut().for_each(|score| *score = logistic(*score)),
        ("LOGISTIC", true) => |it| (it[0], it[1]) = (logistic(-it[0]), logistic(it[0])),
        ("SOFTMAX", false) => softmax,
        (other, _) => bail!("its trees end with {other}, which Weir cannot run"),
    };
    let mut base = floats(context, node, "base_values")?;
    base.resize(width, 0.0);
    let roots = (0..nodes.len()).filter(|at| !has_parent[*at]).collect();
    let features = features.iter().max().map_or(0, |last| last + 1);
    let forest = Forest(Arc::new(Trees { roots, nodes, votes, base, features, finish }));
    let operator = inference_wrap(forest, 1, move |_, solver, inputs, outputs| {
        check_input_arity(inputs, 1)?;
        check_output_arity(outputs, 1)?;
        solver.equals(&inputs[0].rank, 2)?;
        solver.equals(&outputs[0].rank, 2)?;
        solver.equals(&outputs[0].datum_type, DatumType::F32)?;
        solver.equals(&outputs[0].shape[0], &inputs[0].shape[0])?;
        solver.equals(&outputs[0].shape[1], width.to_dim())
    });
    Ok((operator, Vec::new()))
}

impl Trees {
    fn vote(&self, mut at: usize, row: &[f64], scores: &mut [f64]) {
        loop {
            match &self.nodes[at] {
                Node::Branch { feature, threshold, next } => {
                    let way = row[*feature].partial_cmp(threshold).map_or(3, |order| (order as isize + 1) as usize);
                    at = next[way] as usize;
                }
                Node::Leaf { votes } => {
                    return self.votes[votes.clone()].iter().for_each(|(place, weight)| scores[*place] += weight);
                }
            }
        }
    }
}

impl EvalOp for Forest {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let (trees, rows, features) = (&self.0, inputs[0].shape()[0], inputs[0].shape()[1]);
        ensure!(features >= trees.features.max(1), "its trees take {} features, not {features}", trees.features);
        let values: Vec<_> = inputs[0].cast_to::<f64>()?.to_plain_array_view::<f64>()?.iter().copied().collect();
        let (mut scores, width) = (trees.base.repeat(rows), trees.base.len());
        // A tree at a time, so that it stays in the cache.
        for root in &trees.roots {
            values.chunks(features).zip(scores.chunks_mut(width)).for_each(|(row, own)| trees.vote(*root, row, own));
        }
        scores.chunks_mut(width).for_each(trees.finish);
        let scores: Vec<_> = scores.into_iter().map(|score| score as f32).collect();
        Ok(tvec!(Tensor::from_shape(&[rows, width], &scores)?.into()))
    }
}

impl TypedOp for Forest {
    as_op!();

    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(tvec!(f32::fact([inputs[0].shape[0].clone(), self.0.base.len().to_dim()])))
    }
}

impl Op for Forest {
    op_as_typed_op!();

    fn name(&self) -> StaticName {
        OPERATOR.into()
    }
}

impl fmt::Debug for Forest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} trees", self.0.roots.len())
    }
}

impl PartialEq for Forest {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Forest {}
