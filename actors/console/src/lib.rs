//! The console shows a running system in a browser, and gives the same figures as JSON, to
//! Prometheus and to the `metrics` facade. It also answers liveness and readiness probes.
//!
//! It reads only [`Inspect`](callboard_runtime::Inspect), so an application's own actors appear
//! beside Callboard's. Applications use it as `callboard::console`.
//!
//! ```
//! use callboard_console::Console;
//! use callboard_runtime::{Blocking, Supervisor};
//!
//! let mut app = Supervisor::new("shop");
//! let console = app.child("console", Console::new().port(0));
//! let system = app.start().blocking()?;
//! println!("open {}", console.url());
//! system.shutdown().blocking()?;
//! # Ok::<(), callboard_runtime::BoxError>(())
//! ```

mod chart;
mod component;
mod console;
mod http;
mod json;
mod meters;
mod observer;
mod prometheus;
mod reports;
mod survey;
mod trouble;
mod views;

pub use console::Console;
pub use json::AsJson;
pub use metrics;
