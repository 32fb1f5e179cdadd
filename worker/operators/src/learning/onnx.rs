//! Loads an ONNX model. tract lacks a few of the operators that scikit-learn's models use, so those are first rewritten
//! as others that it has, or as our own for trees.

use anyhow::{Context, Result, bail, ensure};
use tract_onnx::{
    pb::{
        AttributeProto, GraphProto, NodeProto, TensorProto, attribute_proto::AttributeType, tensor_proto::DataType,
        type_proto,
    },
    prelude::*,
};

use super::forest;

pub struct Model {
    plan: Arc<TypedRunnableModel>,
    /// Each input's type, and its shape for one row.
    inputs: Vec<(DatumType, Vec<usize>)>,
    pub outputs: Vec<String>,
}

impl Model {
    /// `features` is the width of an input that does not give its own.
    pub fn load(mut bytes: &[u8], features: usize) -> Result<Self> {
        let mut onnx = tract_onnx::onnx()
            .with_ignore_output_shapes(true)
            .with_ignore_output_types(true)
            .with_ignore_value_info(true);
        onnx.op_register.insert(forest::OPERATOR, forest::parse);
        let mut proto = onnx.proto_model_for_read(&mut bytes).context("it is not ONNX")?;
        let graph = proto.graph.as_mut().context("it is not ONNX")?;
        for node in std::mem::take(&mut graph.node) {
            rewrite(node, graph);
        }
        if let Some(node) = graph.node.iter().find(|node| !onnx.op_register.0.contains_key(&node.op_type)) {
            bail!("it has the operator {}, which Weir cannot run", node.op_type);
        }
        let (mut inputs, outputs) = (Vec::new(), graph.output.iter().map(|output| output.name.clone()).collect());
        for input in graph.input.iter().filter(|input| graph.initializer.iter().all(|fixed| fixed.name != input.name)) {
            let Some(type_proto::Value::TensorType(tensor)) = input.r#type.as_ref().and_then(|it| it.value.as_ref())
            else {
                bail!("its input `{}` is not a tensor", input.name);
            };
            let kind =
                DatumType::try_from(DataType::try_from(tensor.elem_type).ok().context("it has an unknown type")?)?;
            ensure!(kind.is_number(), "its input `{}` does not take numbers", input.name);
            let length = |axis: &tract_onnx::pb::tensor_shape_proto::Dimension| match axis.value {
                Some(tract_onnx::pb::tensor_shape_proto::dimension::Value::DimValue(length @ 1..)) => length as usize,
                _ => features,
            };
            inputs.push((
                kind,
                tensor.shape.as_ref().map_or(vec![features], |it| it.dim.iter().skip(1).map(length).collect()),
            ));
        }
        let mut model = onnx.model_for_proto_model(&proto)?;
        let rows = TDim::from(model.symbols.sym("rows"));
        for (place, (kind, shape)) in inputs.iter().enumerate() {
            let shape: Vec<_> =
                [rows.clone()].into_iter().chain(shape.iter().map(|length| TDim::from(*length))).collect();
            model.set_input_fact(place, InferenceFact::dt_shape(*kind, shape))?;
        }
        Ok(Self { plan: model.into_optimized()?.into_runnable()?, inputs, outputs })
    }

    /// How many values it takes for each row.
    pub fn width(&self) -> usize {
        self.inputs.iter().map(|(_, shape)| shape.iter().product::<usize>()).sum()
    }

    /// `values` has whole rows, one after another.
    pub fn run(&self, values: &[f64]) -> Result<TVec<TValue>> {
        let (rows, mut start) = (values.chunks(self.width().max(1)), 0);
        let input = |(kind, shape): &(DatumType, Vec<usize>)| {
            let own = start..start + shape.iter().product::<usize>();
            let values: Vec<_> = rows.clone().flat_map(|row| &row[own.clone()]).copied().collect();
            start = own.end;
            Ok(Tensor::from_shape(&[&[rows.len()], &shape[..]].concat(), &values)?
                .cast_to_dt(*kind)?
                .into_owned()
                .into())
        };
        self.plan.run(self.inputs.iter().map(input).collect::<Result<_>>()?)
    }
}

fn integer(name: &str, i: i64) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: AttributeType::Int.into(), i, ..Default::default() }
}

fn remove(node: &mut NodeProto, name: &str) -> AttributeProto {
    node.attribute.extract_if(.., |it| it.name == name).next().unwrap_or_default()
}

fn add(graph: &mut GraphProto, operator: &str, inputs: &[&str], output: &str) {
    let attribute = match operator {
        "Gather" => vec![integer("axis", -1)],
        "ArgMax" => vec![integer("axis", 1), integer("keepdims", 0)],
        _ => Vec::new(),
    };
    let (input, output) = (inputs.iter().map(|name| name.to_string()).collect(), vec![output.into()]);
    graph.node.push(NodeProto { op_type: operator.into(), input, output, attribute, ..Default::default() });
}

/// Adds an attribute's list as a tensor, and gives its name.
fn constant(graph: &mut GraphProto, AttributeProto { floats, ints, strings, .. }: AttributeProto) -> String {
    let (kind, length) = match (ints.len(), strings.len()) {
        (0, 0) => (DataType::Float, floats.len()),
        (0, length) => (DataType::String, length),
        (length, _) => (DataType::Int64, length),
    };
    let name = format!("weir.{}", graph.initializer.len());
    graph.initializer.push(TensorProto {
        name: name.clone(),
        dims: vec![length as i64],
        data_type: kind.into(),
        float_data: floats,
        int64_data: ints,
        string_data: strings,
        ..Default::default()
    });
    name
}

fn rewrite(mut node: NodeProto, graph: &mut GraphProto) {
    let [input, output] = [&node.input, &node.output].map(|names| names.first().cloned().unwrap_or_default());
    let between = format!("{output}.weir");
    match node.op_type.as_str() {
        "ZipMap" => graph.node.push(NodeProto { op_type: "Identity".into(), attribute: Vec::new(), ..node }),
        "ArrayFeatureExtractor" => add(graph, "Gather", &[&input, node.input.last().unwrap_or(&input)], &output),
        "Scaler" => {
            let [offset, scale] = ["offset", "scale"].map(|name| constant(graph, remove(&mut node, name)));
            add(graph, "Sub", &[&input, &offset], &between);
            add(graph, "Mul", &[&between, &scale], &output);
        }
        "TreeEnsembleRegressor" => graph.node.push(NodeProto { op_type: forest::OPERATOR.into(), ..node }),
        "TreeEnsembleClassifier" => {
            let [numbers, texts] = ["classlabels_int64s", "classlabels_strings"].map(|name| remove(&mut node, name));
            let labels = if numbers.ints.is_empty() { texts } else { numbers };
            node.attribute.iter_mut().for_each(|it| it.name = it.name.replace("class_", "target_"));
            node.attribute.push(integer("n_classes", (labels.ints.len() + labels.strings.len()) as i64));
            let (labels, scores) = (constant(graph, labels), node.output.get(1).cloned().unwrap_or_default());
            graph.node.push(NodeProto { op_type: forest::OPERATOR.into(), output: vec![scores.clone()], ..node });
            add(graph, "ArgMax", &[&scores], &between);
            add(graph, "Gather", &[&labels, &between], &output);
        }
        // tract cannot give its labels if they are text.
        "LinearClassifier" if node.attribute.iter().any(|it| it.name == "classlabels_strings") => {
            let labels = remove(&mut node, "classlabels_strings");
            let (name, ints) = ("classlabels_ints".into(), (0..labels.strings.len() as i64).collect());
            node.attribute.push(AttributeProto {
                name,
                r#type: AttributeType::Ints.into(),
                ints,
                ..Default::default()
            });
            node.output.iter_mut().take(1).for_each(|label| label.clone_from(&between));
            graph.node.push(node);
            let labels = constant(graph, labels);
            add(graph, "Gather", &[&labels, &between], &output);
        }
        _ => graph.node.push(node),
    }
}
