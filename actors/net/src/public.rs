//! Which addresses a stranger's URL may reach.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// The special-purpose blocks that do not lead to the public internet.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let blocks = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
        192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
        203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    blocks.split_whitespace().map(|block| block.parse().expect("it is a valid block")).collect()
});

/// Whether `address` is on the public internet, and not loopback, private, link-local or otherwise
/// reserved. An IPv4 address inside an IPv6 one is judged as itself.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        // All global unicast is in 2000::/3.
        IpAddr::V6(address) if address.segments()[0] >> 13 != 1 => false,
        address => !SPECIAL.iter().any(|block| block.contains(&address)),
    }
}
