//! Changing a running scheduler from any thread.

use std::fmt;

use callboard_runtime::{ActorHandle, CallError, Handle, Reply};

use crate::{Priority, Producer, ProducerStatus, SchedulerError};

type Answer = Reply<Result<(), SchedulerError>>;

/// What a [`SchedulerHandle`] sends.
pub struct SchedulerMessage<T>(pub(super) Request<T>);

pub(super) enum Request<T> {
    Add(String, Priority, Producer<T>, Answer),
    Reweight(String, Priority, Answer),
    Remove(String, Reply<bool>),
    Producers(Reply<Vec<ProducerStatus>>),
}

/// Changes a supervised [`Scheduler`](crate::Scheduler). Changes outlive the actor's restarts.
pub struct SchedulerHandle<T>(Handle<SchedulerMessage<T>>);

impl<T> SchedulerHandle<T> {
    /// Adds a producer under a name that no other has.
    pub async fn add(
        &self,
        name: impl Into<String>,
        priority: impl Into<Priority>,
        producer: Producer<T>,
    ) -> Result<(), SchedulerError> {
        self.call(|reply| Request::Add(name.into(), priority.into(), producer, reply)).await?
    }

    /// Gives a producer another priority, from the next turn on.
    pub async fn reweight(
        &self,
        name: impl Into<String>,
        priority: impl Into<Priority>,
    ) -> Result<(), SchedulerError> {
        self.call(|reply| Request::Reweight(name.into(), priority.into(), reply)).await?
    }

    /// Takes nothing more from a producer, and says whether there was one of that name. What has
    /// been taken from it is still delivered.
    pub async fn remove(&self, name: impl Into<String>) -> Result<bool, CallError> {
        self.call(|reply| Request::Remove(name.into(), reply)).await
    }

    /// Every producer that has not ended.
    pub async fn producers(&self) -> Result<Vec<ProducerStatus>, CallError> {
        self.call(Request::Producers).await
    }

    async fn call<R>(&self, request: impl FnOnce(Reply<R>) -> Request<T>) -> Result<R, CallError> {
        self.0.call(|reply| SchedulerMessage(request(reply))).await
    }
}

impl<T: 'static> ActorHandle for SchedulerHandle<T> {
    type Message = SchedulerMessage<T>;

    fn from_raw(raw: Handle<Self::Message>) -> Self {
        Self(raw)
    }

    fn raw(&self) -> &Handle<Self::Message> {
        &self.0
    }
}

impl<T> Clone for SchedulerHandle<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: 'static> fmt::Debug for SchedulerHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SchedulerHandle").field(&self.path()).finish()
    }
}
