//! Where a database is, and how it is reached safely.

use std::error::Error;
use std::time::Duration;

use callboard_net::Trust;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::hosts::{self, Lists};
use super::schema::Schema;

/// A silent peer is given up after about this long.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Address {
    /// One for each host, of which there is at least one.
    pub hosts: Vec<Config>,
    /// `None` is plain TCP.
    pub tls: Option<MakeRustlsConnect>,
    pub schema: Schema,
    /// Its hosts and database, with no secret.
    pub shown: String,
}

/// The parameters that the driver does not know, or reads in another way than libpq.
#[derive(Default)]
struct Extras {
    lists: Lists,
    schema: Option<String>,
    mode: Option<String>,
    authority: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, String> {
        Self::read(url.trim()).map_err(|problem| format!("the database's URL {problem}"))
    }

    /// No problem quotes the URL, since a mistake can put its password anywhere.
    fn read(url: &str) -> Result<Self, String> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("must start with postgres:// or postgresql://".into());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if query.contains('@') || base.matches('@').count() > 1 {
            return Err("must have @ as %40, and ? as %3F, in a password or a parameter".into());
        }
        if base.rsplit('@').next().is_some_and(|place| place.contains(['=', '&'])) {
            return Err("must have ? before its parameters".into());
        }
        let (extras, passed_on) = Extras::take(query);
        let parse = |url: &str| {
            url.parse::<Config>().map_err(|error| format!("is not valid: {}", explain(&error)))
        };
        let start = base.find('@').or(base.find('/').map(|first| first + 1)).map_or(0, |at| at + 1);
        let end = base[start..].find('/').map_or(base.len(), |length| start + length);
        let mut config = parse(&format!("{}{}?{passed_on}", &base[..start], &base[end..]))?;
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.keepalives_idle(SILENCE).keepalives_interval(SILENCE / 4);
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(SILENCE);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(SILENCE / 4);
        }
        if config.get_application_name().is_none() {
            config.application_name("callboard");
        }
        let mut hosts = extras.lists.apply(&parse(&base[..end])?, &config)?;
        let is_secure = match extras.mode.as_deref() {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("allow" | "prefer") => {
                extras.authority.is_some() || !hosts.iter().all(hosts::is_local)
            }
            Some(_) => return Err("must have an sslmode such as verify-full or disable".into()),
        };
        for host in &mut hosts {
            // A server offers no TLS on a Unix socket.
            let uses_tls = is_secure && !hosts::is_socket(host);
            host.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        }
        let shown = Vec::from_iter(hosts.iter().map(hosts::show)).join(",");
        Ok(Self {
            tls: is_secure.then(|| extras.tls()).transpose()?,
            schema: Schema::named(extras.schema.as_deref().unwrap_or("callboard"))?,
            shown: format!("{shown}/{}", config.get_dbname().unwrap_or_default()),
            hosts,
        })
    }
}

impl Extras {
    /// Gives them, and the rest of the query.
    fn take(query: &str) -> (Self, String) {
        let (mut extras, mut rest) = (Self::default(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let extra = match name {
                "host" => &mut extras.lists.host,
                "port" => &mut extras.lists.port,
                "hostaddr" => &mut extras.lists.hostaddr,
                "schema" => &mut extras.schema,
                "sslmode" => &mut extras.mode,
                "sslrootcert" => &mut extras.authority,
                "sslcert" => &mut extras.certificate,
                "sslkey" => &mut extras.key,
                _ => {
                    rest.push(pair);
                    continue;
                }
            };
            *extra = Some(percent_decode_str(value).decode_utf8_lossy().into());
        }
        (extras, rest.join("&"))
    }

    fn tls(&self) -> Result<MakeRustlsConnect, String> {
        let read = |path: &String| {
            std::fs::read(path)
                .map_err(|error| format!("names {path}, which cannot be read: {error}"))
        };
        let (mut trust, unusable) = (Trust::default(), |error| format!("cannot be used: {error}"));
        if let Some(path) = self.authority.as_ref().filter(|path| *path != "system") {
            trust.pin_pem(&read(path)?).map_err(unusable)?;
        }
        match (&self.certificate, &self.key) {
            (Some(chain), Some(key)) => {
                trust.set_identity(&read(chain)?, &read(key)?).map_err(unusable)?;
            }
            (None, None) => {}
            _ => return Err("must have both sslcert and sslkey, or neither".into()),
        }
        trust.client_config(b"postgresql").map(MakeRustlsConnect::new).map_err(unusable)
    }
}

/// The driver's errors keep what matters in their source.
pub(super) fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
