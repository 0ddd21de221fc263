//! The event bus: an actor that keeps the channels, which publishers then use directly.

mod channel;
mod readers;

use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::sync::Arc;

use callboard_runtime::{Child, Report, service};
pub use channel::{Channel, PublishError};
use parking_lot::Mutex;
pub use readers::{Consumer, Missed, Subscriber};

use crate::BundleError;

const USUAL_CAPACITY: usize = 1024;
const LARGEST_CAPACITY: usize = 1 << 20;
const MOST_CHANNELS: usize = 4096;
const LONGEST_NAME: usize = 255;

/// Opens typed [`Channel`]s by name, from any thread. Every bundle has one.
#[derive(Clone, Debug)]
pub struct EventBus(RegistryHandle);

impl EventBus {
    /// A bus to add to a supervisor, apart from any bundle.
    pub fn child() -> Child<Self> {
        let channels = Arc::<Mutex<_>>::default();
        Child::new(move || Registry(channels.clone())).map_handle(Self)
    }

    /// The channel called `name`, which is made at its first use and keeps its type from then on.
    /// Each of its readers may fall 1,024 events behind.
    pub async fn channel<T: Clone + Send + 'static>(
        &self,
        name: &str,
    ) -> Result<Channel<T>, BundleError> {
        self.channel_of(name, USUAL_CAPACITY).await
    }

    /// Like [`channel`](Self::channel), with this capacity if the channel is new.
    pub async fn channel_of<T: Clone + Send + 'static>(
        &self,
        name: &str,
        capacity: usize,
    ) -> Result<Channel<T>, BundleError> {
        if !(1..=LONGEST_NAME).contains(&name.len()) {
            let rule =
                format!("a channel's name must be 1 to {LONGEST_NAME} bytes, got {}", name.len());
            return Err(BundleError::Refused(rule));
        }
        let refused = |why| BundleError::Refused(format!("the channel {name:?}: {why}"));
        if !(1..=LARGEST_CAPACITY).contains(&capacity) {
            return Err(refused(format!(
                "its capacity must be 1 to {LARGEST_CAPACITY}, got {capacity}"
            )));
        }
        let fresh = Arc::new(Channel::<T>::new(name.into(), capacity));
        let found = self.0.open(name.into(), fresh).await?.map_err(refused)?;
        let channel = (&*found as &dyn Any).downcast_ref().cloned();
        channel.ok_or_else(|| {
            refused(format!("it carries {}, not {}", found.carries(), type_name::<T>()))
        })
    }
}

pub trait AnyChannel: Any + Send + Sync {
    fn carries(&self) -> &'static str;

    fn report(&self) -> Report;
}

/// Only this actor uses the map. The factory keeps it, so that channels outlive a restart.
pub struct Registry(Arc<Mutex<BTreeMap<String, Arc<dyn AnyChannel>>>>);

#[service(crate = callboard_runtime)]
impl Registry {
    pub fn open(
        &self,
        name: String,
        fresh: Arc<dyn AnyChannel>,
    ) -> Result<Arc<dyn AnyChannel>, String> {
        let mut channels = self.0.lock();
        if channels.len() >= MOST_CHANNELS && !channels.contains_key(&name) {
            return Err(format!("a bus may have {MOST_CHANNELS} channels"));
        }
        Ok(channels.entry(name).or_insert(fresh).clone())
    }

    #[hook]
    fn report(&self) -> Report {
        let channels = self.0.lock();
        channels
            .iter()
            .fold(Report::default(), |all, (name, one)| all.field(name.clone(), one.report()))
    }
}
