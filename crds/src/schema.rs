//! The JSON Schema of a manifest, for editors and for the console's forms.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{
    API_VERSION, ColumnType, DatabaseSpec, PipelineSpec,
    node::{NodeKind, Role},
};

/// The options that hold code, by their names.
const LANGUAGES: [(&str, &[&str]); 4] = [
    ("sql", &["sql", "query", "where", "aggregates"]),
    ("python", &["python", "globalCode"]),
    ("protobuf", &["definition"]),
    ("json", &["schema"]),
];

pub fn manifest_schema() -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    let specs = [
        ("Pipeline", generator.subschema_for::<PipelineSpec>()),
        ("Database", generator.subschema_for::<DatabaseSpec>()),
    ];
    let mut definitions = Value::Object(generator.take_definitions(false));
    tidy(&mut definitions);
    for (kind, spec) in specs {
        definitions[kind] = json!({
            "type": "object",
            "required": ["apiVersion", "kind", "metadata", "spec"],
            "additionalProperties": false,
            "properties": {
                "apiVersion": {"const": API_VERSION},
                "kind": {"const": kind},
                "metadata": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}},
                "spec": spec,
                "status": {"type": "object"},
            },
        });
    }
    definitions["Column"]["properties"]["type"]["examples"] = ColumnType::names().collect();
    definitions["Map"]["properties"]["columns"]["items"]["x-language"] = "sql".into();
    describe_kinds(&mut definitions["Node"]);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Weir manifest",
        "oneOf": [{"$ref": "#/definitions/Pipeline"}, {"$ref": "#/definitions/Database"}],
        "definitions": definitions,
    })
}

fn describe_kinds(node: &mut Value) {
    let keys: Vec<_> = ["name", "inputs"].into_iter().chain(NodeKind::ALL.iter().map(|(key, ..)| *key)).collect();
    node["propertyNames"] = json!({"enum": keys});
    for (kind, (key, group, role)) in node["oneOf"].as_array_mut().into_iter().flatten().zip(NodeKind::ALL) {
        let (least, most) = if *role == Role::Reader { (0, 0) } else { NodeKind::arity(key).into_inner() };
        (kind["x-group"], kind["x-inputs"]) = (json!(group), json!([least, (most < usize::MAX).then_some(most)]));
    }
}

/// An option is left out rather than null, and a form shows code as code.
fn tidy(schema: &mut Value) {
    let is_null = |it: &Value| *it == "null" || it["type"] == "null";
    for key in ["type", "anyOf"] {
        if let Some([only, null]) = schema.get(key).and_then(Value::as_array).map(Vec::as_slice)
            && is_null(null)
            && let (only, Some(fields)) = (only.clone(), schema.as_object_mut())
        {
            fields.shift_remove(key);
            match only {
                Value::Object(inner) => fields.extend(inner),
                name => drop(fields.insert(key.into(), name)),
            }
        }
    }
    for (language, names) in LANGUAGES {
        for name in names {
            let field = schema.pointer_mut(&format!("/properties/{name}"));
            let text = field.map(|field| if field.get("items").is_some() { &mut field["items"] } else { field });
            text.into_iter().for_each(|text| text["x-language"] = language.into());
        }
    }
    match schema {
        Value::Object(fields) => {
            fields.retain(|key, value| !(key == "default" && value.is_null()));
            fields.values_mut().for_each(tidy)
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        _ => {}
    }
}
