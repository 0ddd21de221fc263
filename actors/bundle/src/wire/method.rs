//! What is known about a remote method from its signature.

use schemars::{Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::text::Absent;

/// Gives a type's JSON Schema.
pub type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// One method of a remote service.
#[derive(Debug)]
pub struct Method {
    /// Its name, or [`ANY`](Self::ANY).
    pub name: &'static str,
    /// Its doc comment.
    pub docs: &'static str,
    /// Its arguments, in order.
    pub arguments: Vec<Argument>,
    /// The schema of a successful answer.
    pub answer: SchemaOf,
    /// Whether it answers with a stream.
    pub streams: bool,
    /// The routes that it declares.
    pub routes: &'static [DeclaredRoute],
}

impl Method {
    /// The name of a raw consumer's one method, which stands for all names. It takes the arguments
    /// whole, as its only one.
    pub const ANY: &str = "*";
}

/// One argument of a [`Method`].
#[derive(Debug)]
pub struct Argument {
    /// Its name.
    pub name: &'static str,
    /// Its schema.
    pub schema: SchemaOf,
    /// Whether it may be left out, as an `Option` may.
    pub optional: bool,
}

impl Argument {
    /// Describes an argument of type `T`.
    pub fn new<T: DeserializeOwned>(name: &'static str, schema: SchemaOf) -> Self {
        Self { name, schema, optional: T::deserialize(Absent).is_ok() }
    }
}

/// What `#[route]` says. The bundle only carries it.
#[derive(Debug)]
pub struct DeclaredRoute {
    /// Such as `GET`.
    pub verb: &'static str,
    /// The path under the service's address, such as `/items/{sku}`.
    pub path: &'static str,
    /// The status of a success.
    pub status: u16,
    /// Where each argument comes from.
    pub sources: &'static [Source],
}

/// The part of a request that holds an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A segment of the path.
    Path,
    /// The query.
    Query,
    /// The whole body.
    Body,
    /// One field of the body.
    BodyField,
}
