//! Lets generated code ask what a type implements, without demanding it.
//!
//! A call such as `(&&&Of::<T>::TYPE).shape()` sheds one borrow at a time until an impl fits, so
//! the impl with the most borrows wins. Aliases of `Result` are recognised this way too.

use std::marker::PhantomData;

use schemars::{JsonSchema, SchemaGenerator};

use super::SchemaOf;
use super::shape::{Classified, Fallible, Plain};
use crate::ServiceError;

pub struct Of<T>(PhantomData<T>);

impl<T> Of<T> {
    pub const TYPE: Self = Self(PhantomData);
}

pub(crate) const ANYTHING: SchemaOf = |_| schemars::json_schema!({});

macro_rules! probes {
    ($($name:ident [$($generics:tt)*] $probed:ty { $method:ident: $ty:ty = $value:expr })*) => {$(
        pub trait $name {
            fn $method(&self) -> $ty;
        }

        impl<$($generics)*> $name for $probed {
            #[inline]
            fn $method(&self) -> $ty {
                $value
            }
        }
    )*};
}

probes! {
    IsClassified [T, E: ServiceError] &&Of<Result<T, E>> { shape: Classified = Classified }
    IsFallible [T, E] &Of<Result<T, E>> { shape: Fallible = Fallible }
    IsPlain [T] Of<T> { shape: Plain = Plain }

    HasSchema [T: JsonSchema] &Of<T> { schema: SchemaOf = SchemaGenerator::subschema_for::<T> }
    HasNoSchema [T] Of<T> { schema: SchemaOf = ANYTHING }

    SuccessHasSchema [T: JsonSchema, E] &&Of<Result<T, E>> {
        answer_schema: SchemaOf = SchemaGenerator::subschema_for::<T>
    }
    AnswerHasSchema [T: JsonSchema] &Of<T> {
        answer_schema: SchemaOf = SchemaGenerator::subschema_for::<T>
    }
    AnswerHasNoSchema [T] Of<T> { answer_schema: SchemaOf = ANYTHING }
}
