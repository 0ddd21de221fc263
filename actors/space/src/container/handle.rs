//! Starting, stopping and watching a container.

use callboard_runtime::{ActorHandle, CallError, Handle, Reply};

/// What a [`ContainerHandle`] sends.
pub struct Order(pub(super) Request);

pub(super) enum Request {
    Switch(bool, Reply<()>),
    Stop(Reply<()>),
    Status(Reply<ContainerStatus>),
}

/// Controls a [`Container`](super::Container). Whether it is started outlives its actor's restarts.
#[derive(Clone, Debug)]
pub struct ContainerHandle(Handle<Order>);

/// A container's figures, since its actor last started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContainerStatus {
    /// Whether it is started.
    pub is_running: bool,
    /// How many consumers it has.
    pub consumers: usize,
    /// How many of them are running the listener.
    pub busy: usize,
    /// Turns that its consumers have begun.
    pub turns: u64,
    /// Entries that they have received.
    pub received: u64,
    /// Entries whose run succeeded.
    pub completed: u64,
    /// Entries whose run did not.
    pub failed: u64,
    /// Why the last run or turn failed, unless one has succeeded since.
    pub last_error: Option<String>,
}

impl ContainerHandle {
    /// Has it receive.
    pub async fn start(&self) -> Result<(), CallError> {
        self.0.call(|reply| Order(Request::Switch(true, reply))).await
    }

    /// Has it begin no more turns until it is started. Work in hand goes on.
    pub async fn pause(&self) -> Result<(), CallError> {
        self.0.call(|reply| Order(Request::Switch(false, reply))).await
    }

    /// Pauses it, and returns once the work in hand has finished or it has been started again.
    pub async fn stop(&self) -> Result<(), CallError> {
        self.0.call(|reply| Order(Request::Stop(reply))).no_timeout().await
    }

    /// Its figures.
    pub async fn status(&self) -> Result<ContainerStatus, CallError> {
        self.0.call(|reply| Order(Request::Status(reply))).await
    }
}

impl ActorHandle for ContainerHandle {
    type Message = Order;

    fn from_raw(raw: Handle<Order>) -> Self {
        Self(raw)
    }

    fn raw(&self) -> &Handle<Order> {
        &self.0
    }
}
