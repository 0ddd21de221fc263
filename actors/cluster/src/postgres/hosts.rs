//! The hosts of a URL, read as libpq reads them.

use std::net::IpAddr;

use tokio_postgres::Config;
use tokio_postgres::config::Host;

const USUAL_PORT: u16 = 5432;

/// Parameters that replace what stands before the path. The driver would add them to it.
#[derive(Default)]
pub(super) struct Lists {
    pub host: Option<String>,
    pub port: Option<String>,
    pub hostaddr: Option<String>,
}

impl Lists {
    /// `common` for each host in turn. `written` has the hosts and ports from before the path.
    pub fn apply(&self, written: &Config, common: &Config) -> Result<Vec<Config>, &'static str> {
        let names = match &self.host {
            Some(list) => list.split(',').map(String::from).collect(),
            None => Vec::from_iter(written.get_hosts().iter().map(name)),
        };
        if names.is_empty() || names.iter().any(String::is_empty) {
            return Err("must name a host");
        }
        let port = |text: &str| if text.is_empty() { Ok(USUAL_PORT) } else { text.parse() };
        let ports = match &self.port {
            Some(list) => list.split(',').map(port).collect(),
            None => Ok(written.get_ports().to_vec()),
        };
        let ports: Vec<u16> = ports.map_err(|_| "must have a number as its port")?;
        if ports.len() > 1 && ports.len() != names.len() {
            return Err("must have one port, or one for each host");
        }
        let addresses = self.hostaddr.iter().flat_map(|list| list.split(',')).map(str::parse);
        let addresses = addresses.collect::<Result<Vec<IpAddr>, _>>().ok();
        let addresses = addresses
            .filter(|addresses| addresses.is_empty() || addresses.len() == names.len())
            .ok_or("must have an IP address for each host in hostaddr")?;
        let one = |(n, name): (usize, &String)| {
            let mut config = common.clone();
            config.host(name).port(*ports.get(n).or(ports.first()).unwrap_or(&USUAL_PORT));
            if let Some(address) = addresses.get(n) {
                config.hostaddr(*address);
            }
            config
        };
        Ok(names.iter().enumerate().map(one).collect())
    }
}

fn name(host: &Host) -> String {
    match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    }
}

/// Whether the one host of `config` is reached by a Unix socket.
pub(super) fn is_socket(config: &Config) -> bool {
    !matches!(config.get_hosts(), [Host::Tcp(_)]) && config.get_hostaddrs().is_empty()
}

pub(super) fn is_local(config: &Config) -> bool {
    let is_loopback =
        |name: &str| name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    is_socket(config)
        || (is_loopback(&name(&config.get_hosts()[0]))
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback))
}

pub(super) fn show(config: &Config) -> String {
    let name = name(&config.get_hosts()[0]);
    if is_socket(config) { name } else { format!("{name}:{}", config.get_ports()[0]) }
}
