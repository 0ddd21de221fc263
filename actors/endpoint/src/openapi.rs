//! The OpenAPI 3.1 document of an endpoint's REST routes.

use callboard_bundle::Entry;
use callboard_bundle::schemars::SchemaGenerator;
use callboard_bundle::schemars::generate::SchemaSettings;
use callboard_bundle::wire::{DeclaredRoute, Method, Source};
use serde_json::{Map, Value, json};

use crate::site::Site;

/// The name has a dot so that no Rust type's can clash with it.
const ERROR: &str = "callboard.Error";

pub(crate) fn document(site: &Site, mount: &str) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.definitions_path = "/components/schemas".into();
    });
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    let directory = site.bundle.directory();
    for entry in directory.entries() {
        for method in entry.methods().iter().filter(|method| !method.streams) {
            let routes = [None].into_iter().chain(method.routes.iter().map(Some));
            for (number, route) in routes.enumerate() {
                let (verb, path) = match route {
                    Some(route) => (route.verb, route.path.trim_end_matches('/').into()),
                    None if method.name == Method::ANY => ("POST", "/{method}".into()),
                    None => ("POST", format!("/{}", method.name)),
                };
                let path = format!("{}/{}{path}", directory.root(), entry.name());
                paths[path][verb.to_lowercase()] =
                    operation(entry, method, route, number, &mut schemas);
            }
        }
    }
    let mut schemas = schemas.take_definitions(true);
    schemas.insert(ERROR.into(), error_schema());
    let mut document = json!({
        "openapi": "3.1.0",
        "info": { "title": site.settings.title, "version": site.settings.version },
        "servers": [{ "url": if mount.is_empty() { "/" } else { mount } }],
        "paths": paths,
        "components": { "schemas": schemas },
    });
    if !site.settings.guard.tokens.is_empty() {
        let bearer = json!({ "bearer": { "type": "http", "scheme": "bearer" } });
        document["components"]["securitySchemes"] = bearer;
        document["security"] = json!([{ "bearer": [] }]);
    }
    document
}

fn content(schema: impl Into<Value>) -> Value {
    json!({ "application/json": { "schema": schema.into() } })
}

fn operation(
    entry: &Entry,
    method: &Method,
    route: Option<&DeclaredRoute>,
    number: usize,
    schemas: &mut SchemaGenerator,
) -> Value {
    let status = route.map_or(200, |route| route.status);
    let mut success = json!({ "description": "The method's answer." });
    if !matches!(status, 204 | 205) {
        success["content"] = content((method.answer)(schemas));
    }
    let error = json!({ "$ref": format!("#/components/schemas/{ERROR}") });
    let mut responses = json!({
        "202": { "description": "It was taken one way, as `Prefer: respond-async` asked." },
        "default": { "description": "An error.", "content": content(error) },
    });
    responses[status.to_string()] = success;
    let suffix = if number == 0 { String::new() } else { format!(".{number}") };
    let mut operation = json!({
        "operationId": format!("{}.{}{suffix}", entry.name(), method.name),
        "tags": [entry.name()],
        "responses": responses,
    });
    if !method.docs.is_empty() {
        operation["summary"] = method.docs.lines().next().into();
        operation["description"] = method.docs.into();
    }
    add_arguments(&mut operation, method, route, schemas);
    operation
}

fn add_arguments(
    operation: &mut Value,
    method: &Method,
    route: Option<&DeclaredRoute>,
    schemas: &mut SchemaGenerator,
) {
    let (mut parameters, mut fields, mut required) = (Vec::new(), Map::new(), Vec::new());
    let mut usual = Source::BodyField;
    if method.name == Method::ANY {
        let schema = json!({ "type": "string" });
        parameters
            .push(json!({ "name": "method", "in": "path", "required": true, "schema": schema }));
        usual = Source::Body;
    }
    for (position, argument) in method.arguments.iter().enumerate() {
        let (name, needed, schema) =
            (argument.name, !argument.optional, (argument.schema)(schemas));
        match route.map_or(usual, |route| route.sources[position]) {
            Source::Path => {
                parameters.push(
                    json!({ "name": name, "in": "path", "required": true, "schema": schema }),
                );
            }
            Source::Query => {
                parameters.push(
                    json!({ "name": name, "in": "query", "required": needed, "schema": schema }),
                );
            }
            Source::Body => {
                operation["requestBody"] =
                    json!({ "required": needed, "content": content(schema) });
            }
            Source::BodyField => {
                fields.insert(name.into(), schema.into());
                required.extend(needed.then_some(name));
            }
        }
    }
    if !fields.is_empty() {
        let schema = json!({
            "type": "object", "properties": fields, "required": required, "additionalProperties": false,
        });
        operation["requestBody"] =
            json!({ "required": !required.is_empty(), "content": content(schema) });
    }
    if !parameters.is_empty() {
        operation["parameters"] = parameters.into();
    }
}

fn error_schema() -> Value {
    let text = json!({ "type": "string" });
    let error = json!({
        "type": "object",
        "properties": { "kind": text, "message": text, "data": { "description": "The service's own error." } },
        "required": ["kind", "message"],
    });
    json!({ "type": "object", "properties": { "error": error }, "required": ["error"] })
}
