//! TLS and HTTP client set-up, with the defaults that delivery needs.
//!
//! ```
//! use callboard_net::{Target, Trust};
//!
//! let target = Target::parse("https://example.com/events?token=secret")?;
//! assert_eq!(target.to_string(), "https://example.com"); // safe to log
//! assert!(Target::parse("example.com/events").is_err());
//! let _roots = Trust::default(); // the system's certificate authorities
//! # Ok::<(), callboard_net::SetupError>(())
//! ```

mod client;
mod dial;
mod failure;
mod proxy;
mod public;
mod server;
mod socket;
mod target;
mod trust;
mod upload;

pub use client::{Access, client};
pub use dial::Lookup;
pub use failure::{Cause, explain};
pub use proxy::Proxy;
pub use public::is_public;
pub use rustls::ServerConfig;
pub use server::server_config;
pub use target::{Target, header};
pub use trust::Trust;
pub use upload::Uploader;

/// A URL, header or certificate that cannot be used. It never shows a credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub String);
