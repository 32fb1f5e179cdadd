//! Loads an ONNX model. tract lacks a few of the operators that scikit-learn's models use, so those are first rewritten
//! as others that it has.

use anyhow::{Context, Result, bail, ensure};
use tract_onnx::{
    pb::{
        AttributeProto, GraphProto, NodeProto, TensorProto, attribute_proto::AttributeType, tensor_proto::DataType,
        type_proto,
    },
    prelude::*,
};

pub struct Model {
    plan: Arc<TypedRunnableModel>,
    /// Each input's type, and its shape for one row.
    inputs: Vec<(DatumType, Vec<usize>)>,
    pub outputs: Vec<String>,
}

impl Model {
    /// `features` is the width of an input that does not give its own.
    pub fn load(mut bytes: &[u8], features: usize) -> Result<Self> {
        let onnx = tract_onnx::onnx()
            .with_ignore_output_shapes(true)
            .with_ignore_output_types(true)
            .with_ignore_value_info(true);
        let mut proto = onnx.proto_model_for_read(&mut bytes).context("it is not ONNX")?;
        let graph = proto.graph.as_mut().context("it is not ONNX")?;
        for node in std::mem::take(&mut graph.node) {
            rewrite(node, graph)?;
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

fn attribute<'a>(node: &'a mut NodeProto, name: &str) -> &'a mut AttributeProto {
    let place = node.attribute.iter().position(|it| it.name == name).unwrap_or_else(|| {
        node.attribute.push(AttributeProto {
            name: name.into(),
            r#type: AttributeType::Ints.into(),
            ..Default::default()
        });
        node.attribute.len() - 1
    });
    &mut node.attribute[place]
}

fn remove(node: &mut NodeProto, name: &str) -> AttributeProto {
    node.attribute.extract_if(.., |it| it.name == name).next().unwrap_or_default()
}

/// Adds an operator that has two inputs.
fn add(graph: &mut GraphProto, operator: &str, inputs: [&str; 2], output: &str) {
    let axis = AttributeProto { name: "axis".into(), r#type: AttributeType::Int.into(), i: -1, ..Default::default() };
    let attribute = if operator == "Gather" { vec![axis] } else { Vec::new() };
    let (input, output) = (inputs.map(String::from).into(), vec![output.into()]);
    graph.node.push(NodeProto { op_type: operator.into(), input, output, attribute, ..Default::default() });
}

/// Adds a list of floats or of integers, and gives its name.
fn constant(graph: &mut GraphProto, float_data: Vec<f32>, int64_data: Vec<i64>) -> String {
    let kind = if int64_data.is_empty() { DataType::Float } else { DataType::Int64 };
    let (name, dims) =
        (format!("weir.{}", graph.initializer.len()), vec![(float_data.len() + int64_data.len()) as i64]);
    graph.initializer.push(TensorProto {
        name: name.clone(),
        dims,
        data_type: kind.into(),
        float_data,
        int64_data,
        ..Default::default()
    });
    name
}

fn rewrite(mut node: NodeProto, graph: &mut GraphProto) -> Result<()> {
    let [input, output] = [&node.input, &node.output].map(|names| names.first().cloned().unwrap_or_default());
    let between = format!("{output}.weir");
    if node.op_type.starts_with("TreeEnsemble") {
        // tract takes a `>=` branch for a leaf.
        let modes = attribute(&mut node, "nodes_modes");
        ensure!(
            modes.strings.iter().all(|mode| mode != b"BRANCH_GTE"),
            "its trees compare with `>=`, which Weir cannot run"
        );
    }
    match node.op_type.as_str() {
        "ZipMap" => graph.node.push(NodeProto { op_type: "Identity".into(), attribute: Vec::new(), ..node }),
        "ArrayFeatureExtractor" => add(graph, "Gather", [&input, node.input.last().unwrap_or(&input)], &output),
        "Scaler" => {
            let [offset, scale] =
                ["offset", "scale"].map(|name| constant(graph, remove(&mut node, name).floats, Vec::new()));
            add(graph, "Sub", [&input, &offset], &between);
            add(graph, "Mul", [&between, &scale], &output);
        }
        // Its targets are the scores of a classifier, which has three classes or more so as not to be taken for binary.
        "TreeEnsembleRegressor" => {
            let (targets, way) =
                (remove(&mut node, "n_targets").i.clamp(1, 1 << 16), remove(&mut node, "aggregate_function").s);
            ensure!(way.is_empty() || way == b"SUM", "its trees' results are not summed, which Weir cannot run");
            node.attribute.iter_mut().for_each(|it| it.name = it.name.replace("target_", "class_"));
            attribute(&mut node, "classlabels_int64s").ints = (0..targets.max(3)).collect();
            for base in node.attribute.iter_mut().filter(|it| it.name == "base_values") {
                base.floats.resize(targets.max(3) as usize, 0.0);
            }
            let outputs = vec![format!("{between}.label"), between.clone()];
            graph.node.push(NodeProto { op_type: "TreeEnsembleClassifier".into(), output: outputs, ..node });
            let wanted = constant(graph, Vec::new(), (0..targets).collect());
            add(graph, "Gather", [&between, &wanted], &output);
        }
        _ => graph.node.push(node),
    }
    Ok(())
}
