//! An endpoint serves a bundle over REST, JSON-RPC 2.0 and WebSocket, and a [`Remote`] calls it
//! from another process through the service's own handle type.
//!
//! Applications use it as `callboard::endpoint`.
//!
//! ```
//! use callboard_endpoint::{Endpoint, Remote};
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
//! let endpoint = Endpoint::new().expose("calculator", || Calculator).port(0);
//! let (server, endpoint) = endpoint.start().blocking()?;
//!
//! let mut app = Supervisor::new("client");
//! let remote = Remote::at(endpoint.url()).service("calculator");
//! let calculator: CalculatorHandle = app.child("calculator", remote);
//! let client = app.start().blocking()?;
//! assert_eq!(calculator.add(1, 2).blocking()?, 3);
//!
//! client.shutdown().blocking()?;
//! server.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod budget;
mod caller;
mod endpoint;
mod error_reply;
mod frames;
mod guard;
mod handle;
mod http;
mod jsonrpc;
mod limits;
mod openapi;
pub mod protocol;
mod pulse;
mod remote;
mod server;
mod site;
mod socket;

pub use actix_web;
pub use endpoint::Endpoint;
pub use error_reply::ErrorReply;
pub use handle::EndpointHandle;
pub use limits::Limits;
pub use remote::{PassDeadline, Remote};
