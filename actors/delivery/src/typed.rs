//! A destination that gets its items back as values.

use std::marker::PhantomData;

use callboard_runtime::BoxError;
use serde::de::DeserializeOwned;

use crate::{Answer, Batch, Destination, Origin, Transport, Verdict};

/// A destination that [decodes](Batch::decode) each batch and calls `receive` with its items.
///
/// An item that does not decode as a `T` becomes a dead letter. Those around it are still delivered,
/// in smaller batches. `receive` gives a [`Verdict`], or whatever a listener may.
pub fn typed<T, V>(
    receive: impl AsyncFnMut(Vec<T>, Batch) -> V + Clone + Send + 'static,
) -> impl Destination
where
    T: DeserializeOwned + 'static,
    V: Into<Answer> + 'static,
{
    Typed(receive, PhantomData)
}

struct Typed<F, T>(F, PhantomData<fn(T)>);

impl<F: Clone + Send + 'static, T: 'static> Destination for Typed<F, T>
where
    Self: Transport,
{
    type Transport = Self;

    fn open(&self, _: Origin) -> Result<Self, BoxError> {
        Ok(Self(self.0.clone(), PhantomData))
    }
}

impl<F, T, V> Transport for Typed<F, T>
where
    F: AsyncFnMut(Vec<T>, Batch) -> V + 'static,
    T: DeserializeOwned + 'static,
    V: Into<Answer>,
{
    async fn send(&mut self, batch: Batch) -> Answer {
        let items: Result<_, _> = batch.decode().collect();
        match items {
            Ok(items) => self.0(items, batch).await.into(),
            Err(error) => Verdict::Split(format!("an item cannot be read: {error}")).into(),
        }
    }
}
