//! What happens to a call between a bundle's handle and the service's handler.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use callboard_runtime::{
    ActorView, AnyMessage, CallError, CallErrorKind, Clock, Escort, Fault, Metadata, Refusal,
    Route, Sending, guarded,
};

use crate::bundle::Settings;
use crate::intercept::{Completion, Interceptor, Invocation};
use crate::stats::Stats;

/// Gives the hash of a message's key.
pub(crate) type Sharding<M> = Box<dyn Fn(&M) -> u64 + Send + Sync>;

/// What every call to one service shares.
pub(crate) struct Common {
    pub name: Arc<str>,
    /// Set once the bundle's builder is finished, so that the order of its calls does not matter.
    pub bundle: Arc<OnceLock<Settings>>,
    pub interceptors: Vec<Box<dyn Interceptor>>,
    pub actors: Vec<ActorView>,
    pub stats: Stats,
}

type Point = fn(&dyn Interceptor, &mut Invocation<'_>) -> Result<(), Fault>;

impl Common {
    fn interceptors(&self) -> impl Iterator<Item = &dyn Interceptor> {
        let of_bundle = self.bundle.get().into_iter().flat_map(|bundle| &bundle.interceptors);
        of_bundle.chain(&self.interceptors).map(|interceptor| &**interceptor)
    }

    fn pass(
        &self,
        points: &[Point],
        message: &mut dyn AnyMessage,
        metadata: &mut Metadata,
    ) -> Result<(), Fault> {
        let mut call = Invocation { service: &self.name, metadata, message };
        let mut at = |point: &Point| self.interceptors().try_for_each(|one| point(one, &mut call));
        self.contain(|| points.iter().try_for_each(&mut at))
            .flatten()
            .inspect_err(|_| self.stats.count_veto())
    }

    fn contain<T>(&self, code: impl FnOnce() -> T) -> Result<T, Fault> {
        guarded(code).map_err(|reason| {
            tracing::error!(service = %self.name, %reason, "an interceptor or a pool's key failed");
            Fault::new(500, "the call could not be checked")
        })
    }
}

pub(crate) struct Router<M> {
    pub common: Arc<Common>,
    /// Without this, the targets take turns.
    pub sharding: Option<Sharding<M>>,
}

impl<M: AnyMessage> Route<M> for Router<M> {
    fn choose(&self, message: &mut M, sending: &mut Sending<'_>) -> Result<usize, Fault> {
        let common = &self.common;
        let early = || Fault::new(503, "the bundle has not been added to a supervisor yet");
        let bundle = common.bundle.get().ok_or_else(early)?;
        let intercepted = !(bundle.interceptors.is_empty() && common.interceptors.is_empty());
        if intercepted {
            common.pass(&[|one, call| one.before_send(call)], message, sending.metadata_mut())?;
        }
        let number = common.stats.count_call();
        let sent = number.is_multiple_of(bundle.sample_every).then(now);
        if intercepted
            || sent.is_some()
            || sending.metadata().and_then(Metadata::deadline).is_some()
        {
            let (common, message) = (common.clone(), PhantomData::<fn(M)>);
            sending.escort(Usher { common, intercepted, sent, began: None, message });
        }
        let targets = common.actors.len() as u64;
        Ok(match &self.sharding {
            Some(hash) => common.contain(|| hash(message))? % targets,
            None if targets == 1 => 0,
            None => number % targets,
        } as usize)
    }
}

fn now() -> Instant {
    Clock::default().now()
}

/// Goes with a call that has interceptors or a deadline, or is being timed.
struct Usher<M> {
    common: Arc<Common>,
    intercepted: bool,
    /// Set if the call is being timed.
    sent: Option<Instant>,
    began: Option<Instant>,
    message: PhantomData<fn(M)>,
}

impl<M: AnyMessage> Escort for Usher<M> {
    fn admit(&mut self, message: &mut dyn Any, metadata: &mut Metadata) -> bool {
        const POINTS: [Point; 3] = [
            |one, call| one.before_call(call),
            |one, call| one.transform(call),
            |one, call| one.after_transform(call),
        ];
        let message = message.downcast_mut::<M>().expect("an escort stays with its message");
        let (common, began) = (&self.common, now());
        let verdict = if metadata.deadline().is_some_and(|deadline| deadline <= began) {
            common.stats.count_expiry();
            Err((Refusal::Expired, None))
        } else if self.intercepted {
            common.pass(&POINTS, message, metadata).map_err(|veto| (Refusal::Vetoed, Some(veto)))
        } else {
            Ok(())
        };
        if self.intercepted {
            watch(common.clone(), message, metadata.clone(), began);
        }
        let Err((refusal, veto)) = verdict else {
            self.began = Some(began);
            return true;
        };
        let error = CallError::new(common.name.clone(), CallErrorKind::Refused(refusal));
        let error = veto.into_iter().fold(error, CallError::because);
        if !message.reply().fail(error.clone()) {
            tracing::warn!(method = message.method(), %error, "a one-way message was not run");
        }
        false
    }
}

fn watch(common: Arc<Common>, message: &mut dyn AnyMessage, metadata: Metadata, began: Instant) {
    let method = message.method().to_owned();
    message.reply().watch(Box::new(move |outcome| {
        let (service, took) = (&*common.name, now() - began);
        let call = Completion { service, method: &method, metadata: &metadata, took, outcome };
        for interceptor in common.interceptors() {
            // It has been logged, and the call is past vetoing.
            let _ = common.contain(|| interceptor.after_call(&call));
        }
    }));
}

impl<M> Drop for Usher<M> {
    fn drop(&mut self) {
        if let (Some(sent), Some(began)) = (self.sent, self.began) {
            self.common.stats.add_sample(began.saturating_duration_since(sent), now() - began);
        }
    }
}
