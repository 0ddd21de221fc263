//! A bundle gives services names under one root, supervises them, and lets them be called by handle
//! or by name. It adds pools, interceptors, health checks, timing and an event bus.
//!
//! Applications use it as `callboard::bundle`.
//!
//! ```
//! use callboard_bundle::{Bundle, Service};
//! use callboard_runtime::{Blocking, Supervisor, service};
//!
//! struct Calculator;
//!
//! # #[service(crate = callboard_runtime, remote = callboard_bundle)] /*
//! #[service(remote)]
//! # */
//! impl Calculator {
//!     pub fn add(&self, a: i32, b: i32) -> i32 {
//!         a + b
//!     }
//! }
//!
//! let mut bundle = Bundle::new();
//! let calculator = bundle.expose("calculator", Service::pool(4, || Calculator).alias("adder"));
//! let mut app = Supervisor::new("app");
//! let bundle = app.child("bundle", bundle);
//! let system = app.start().blocking()?;
//!
//! assert_eq!(calculator.add(1, 2).blocking()?, 3);
//! assert_eq!(bundle.call("/services/adder", "add", [1, 2]).blocking()?, 3);
//! system.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod bundle;
mod consumer;
mod directory;
mod dynamic;
mod error;
mod events;
mod feed;
mod handle;
mod health;
pub mod intercept;
mod keeper;
mod problem;
mod responses;
mod router;
mod service;
mod stats;
mod streaming;
pub mod wire;

pub use bundle::Bundle;
pub use consumer::RawCall;
pub use directory::{Directory, Entry, check_name};
pub use dynamic::DynamicCall;
pub use error::BundleError;
pub use events::{Channel, Consumer, EventBus, Missed, PublishError, Subscriber};
pub use feed::{Feed, feed};
pub use handle::BundleHandle;
pub use intercept::Interceptor;
pub use problem::{Problem, ProblemKind, ServiceError};
pub use responses::{Request, Requests, Responses, responses};
pub use schemars;
pub use service::{IntoService, Service};
pub use stats::{ServiceStatus, Timing};
pub use streaming::{StreamSender, Streaming};
