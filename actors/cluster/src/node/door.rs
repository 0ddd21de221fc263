//! How nodes reach and recognise each other.
//!
//! Each makes a certificate and a token at start, and puts them in the roster. A caller checks the one
//! and shows the other, so only those who can read the roster take part, and there is nothing to set up.

use std::net::SocketAddr;
use std::time::Duration;

use callboard_bundle::BundleHandle;
use callboard_endpoint::{Endpoint, Remote};
use serde::{Deserialize, Serialize};

/// The caller's name in the metadata of another node's call.
const CALLER: &str = "cluster";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Door {
    host: String,
    /// It is known once the endpoint has started.
    pub port: u16,
    certificate: String,
    token: String,
}

/// The endpoint for other nodes' calls, and what they need to make them.
pub(super) fn open(
    bundle: &BundleHandle,
    address: SocketAddr,
    host: Option<String>,
) -> Result<(Endpoint, Door), String> {
    if host.is_none() && address.ip().is_unspecified() {
        return Err(format!("other nodes cannot call {address}, so it needs `advertise`"));
    }
    let host = host.unwrap_or_else(|| address.ip().to_string());
    let unusable = |why: String| format!("the host {host:?} cannot be advertised: {why}");
    let identity = rcgen::generate_simple_self_signed([host.clone()]);
    let identity = identity.map_err(|error| unusable(error.to_string()))?;
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)
        .map_err(|error| format!("there is no randomness for a token: {error}"))?;
    let (certificate, token) = (identity.cert.pem(), hex::encode(secret));
    let door = Door { host: host.clone(), port: 1, certificate, token };
    callboard_net::Target::parse(&door.url())
        .map_err(|_| unusable("it must be a name or an IP address, with no port".into()))?;
    let endpoint = Endpoint::serving(bundle).bind(address).bearer(CALLER, &door.token);
    Ok((endpoint.tls(&door.certificate, identity.signing_key.serialize_pem()), door))
}

impl Door {
    pub fn url(&self) -> String {
        match self.host.parse() {
            Ok(ip) => format!("https://{}", SocketAddr::new(ip, self.port)),
            Err(_) => format!("https://{}:{}", self.host, self.port),
        }
    }

    pub fn remote(&self) -> Remote {
        let remote = Remote::at(self.url()).without_proxy().trust(&self.certificate);
        // Calls go only to links that are up, so the few that just miss one should fail soon.
        remote.bearer(&self.token).patience(Duration::from_secs(1))
    }
}
