//! Builds the router and the OpenAPI document together, so that they cannot drift apart.

use std::sync::Arc;

use axum::{
    Router,
    handler::Handler,
    http::Method,
    routing::{MethodFilter, on},
};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::Backend;

type Described = fn(&mut SchemaGenerator) -> Schema;

pub struct Api {
    pub router: Router<Arc<dyn Backend>>,
    paths: Value,
    schemas: SchemaGenerator,
}

pub struct Route {
    method: Method,
    path: String,
    summary: &'static str,
    parameters: Vec<Described>,
    body: Option<Described>,
    answers: Vec<(u16, Described)>,
    other_types: &'static [&'static str],
}

/// What any route answers when it fails.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Error {
    error: String,
}

impl Route {
    pub fn new(method: Method, path: impl Into<String>, summary: &'static str) -> Self {
        Self {
            method,
            path: path.into(),
            summary,
            parameters: Vec::new(),
            body: None,
            answers: Vec::new(),
            other_types: &[],
        }
    }

    pub fn get(path: impl Into<String>, summary: &'static str) -> Self {
        Self::new(Method::GET, path, summary)
    }

    pub fn post(path: impl Into<String>, summary: &'static str) -> Self {
        Self::new(Method::POST, path, summary)
    }

    pub fn parameters<T: JsonSchema>(mut self) -> Self {
        self.parameters.push(T::json_schema);
        self
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn answers<T: JsonSchema>(mut self, status: u16) -> Self {
        self.answers.push((status, SchemaGenerator::subschema_for::<T>));
        self
    }

    /// What `Accept` can ask for besides JSON.
    pub fn or_as(self, other_types: &'static [&'static str]) -> Self {
        Self { other_types, ..self }
    }
}

impl Default for Api {
    fn default() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }
}

impl Api {
    pub fn add<T: 'static>(&mut self, route: Route, handler: impl Handler<T, Arc<dyn Backend>>) {
        let filter = MethodFilter::try_from(route.method.clone()).expect("routes use the standard methods");
        self.router = std::mem::take(&mut self.router).route(&route.path, on(filter, handler));

        let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> = in_path
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let groups =
            route.parameters.iter().map(|describe| describe(&mut self.schemas).to_value()["properties"].take());
        let mut in_query: Value = groups.filter_map(|group| group.as_object().cloned()).flatten().collect();
        in_query["namespace"] = json!({"type": "string", "description": "The default is the gateway's own."});
        parameters.extend(
            in_query
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})),
        );
        let mut content = |describe: Described| json!({"application/json": {"schema": describe(&mut self.schemas)}});
        let failure =
            json!({"description": "The request failed", "content": content(SchemaGenerator::subschema_for::<Error>)});
        let mut operation =
            json!({"summary": route.summary, "parameters": parameters, "responses": {"default": failure}});
        if let Some(body) = route.body {
            operation["requestBody"] = json!({"content": content(body)});
        }
        for (status, answer) in route.answers {
            let mut content = content(answer);
            route.other_types.iter().for_each(|kind| content[kind] = json!({}));
            let description =
                axum::http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
            operation["responses"][status.to_string()] = json!({"description": description, "content": content});
        }
        self.paths[route.path][route.method.as_str().to_lowercase()] = operation;
    }

    pub fn document(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Weir", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "schemas": self.schemas.take_definitions(true),
            },
        })
    }
}
