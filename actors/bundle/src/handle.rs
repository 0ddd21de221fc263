//! Using a bundle that is running.

use std::any::type_name;
use std::sync::{Arc, OnceLock};

use callboard_runtime::{ActorHandle, CallError, Handle, Spawner};
use serde::Serialize;
use tokio::sync::watch;

use crate::bundle::Settings;
use crate::directory::Exposure;
use crate::keeper::KeeperHandle;
use crate::wire::Remote;
use crate::{BundleError, Directory, DynamicCall, EventBus, IntoService, ServiceStatus};

/// Finds, calls, adds and removes a bundle's services, from any thread.
///
/// An address is a service's name or alias, alone (`adder`) or under the root (`/services/adder`).
#[derive(Clone)]
pub struct BundleHandle {
    pub(crate) keeper: KeeperHandle,
    pub(crate) directory: watch::Receiver<Arc<Directory>>,
    pub(crate) settled: Arc<OnceLock<Settings>>,
    pub(crate) events: EventBus,
    pub(crate) feeders: Spawner,
}

impl BundleHandle {
    /// A typed handle to the service at `address`. Its calls pass the interceptors.
    pub fn find<H: ActorHandle>(&self, address: &str) -> Result<H, BundleError> {
        let directory = self.directory();
        let entry = directory.get(address).ok_or_else(|| BundleError::NotFound(address.into()))?;
        let handle = entry.handle.downcast_ref::<Handle<H::Message>>().ok_or_else(|| {
            let wanted = type_name::<H>();
            BundleError::Refused(format!(
                "the service at {address:?} cannot be called by a {wanted}"
            ))
        })?;
        Ok(H::from_raw(handle.clone()))
    }

    /// Calls an exposed service's method by name. `arguments` are a struct or a map by name, a
    /// tuple or a list in order, or `()`.
    pub fn call(&self, address: &str, method: &str, arguments: impl Serialize) -> DynamicCall {
        DynamicCall::new(self.directory.borrow().exposed(address).cloned(), method, &arguments)
    }

    /// Starts a service that only typed handles can reach, and gives its handle once it is running.
    pub async fn add<K, S: IntoService<K>>(
        &self,
        name: &str,
        service: S,
    ) -> Result<S::Handle, BundleError> {
        self.enrol(name, service, None).await
    }

    /// Like [`add`](Self::add), for a service that can also be called by name. An endpoint that
    /// serves the bundle serves it at once.
    pub async fn expose<K, S>(&self, name: &str, service: S) -> Result<S::Handle, BundleError>
    where
        S: IntoService<K, Handle: ActorHandle<Message: Remote>>,
    {
        let exposure = Exposure::of::<<S::Handle as ActorHandle>::Message>();
        self.enrol(name, service, Some(exposure)).await
    }

    /// Frees the service's name and aliases, and waits while it handles what is queued and stops.
    /// A [running](crate::Service::running) actor is not stopped.
    pub async fn remove(&self, address: &str) -> Result<(), BundleError> {
        self.keeper.remove(address.into()).no_timeout().await?
    }

    /// Every service's health and figures, in order of name. A stuck service does not delay this.
    pub async fn status(&self) -> Result<Vec<ServiceStatus>, CallError> {
        self.keeper.status().await
    }

    /// The services as they are now.
    pub fn directory(&self) -> Arc<Directory> {
        self.directory.borrow().clone()
    }

    /// The directory, with word of each change to it.
    pub fn watch(&self) -> watch::Receiver<Arc<Directory>> {
        self.directory.clone()
    }

    /// The bundle's event bus.
    pub fn events(&self) -> &EventBus {
        &self.events
    }

    /// Adds and stops [feeders](crate::Bundle::feeder) while the bundle runs.
    pub fn feeders(&self) -> &Spawner {
        &self.feeders
    }

    async fn enrol<K, S: IntoService<K>>(
        &self,
        name: &str,
        service: S,
        exposure: Option<Exposure>,
    ) -> Result<S::Handle, BundleError> {
        let (handle, prepared) = service.into_service().prepare(name, exposure, &self.settled);
        // The supervisor limits how long a start may take.
        self.keeper.add(prepared).no_timeout().await??;
        Ok(handle)
    }
}

impl std::fmt::Debug for BundleHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("BundleHandle").field(&self.keeper.path()).finish()
    }
}
