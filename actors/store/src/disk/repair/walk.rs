//! Following a damaged tree as far as it can be trusted.

use super::layout::{BRANCH, Kind, LEAF, Link};
use crate::MAX_WRITE_BYTES;
use crate::fault::Fault;
use crate::medium::Medium;

const LARGEST_PAGE: u64 = 2 * MAX_WRITE_BYTES as u64;

pub(super) enum Found<'a> {
    /// A leaf that is in use, and the links that lead to it from the top.
    Leaf { path: &'a [Link], bytes: &'a [u8], intact: bool },
    /// Damage above the leaves. Its intact children follow.
    DamagedParent,
    /// Leaves belong here, but cannot be reached.
    Unreachable,
}

/// Gives `visit` what it finds, in the order of the keys.
pub(super) fn walk(
    medium: &Medium,
    visit: &mut dyn FnMut(Found) -> Result<(), Fault>,
) -> Result<(), Fault> {
    match Link::top(medium)? {
        Some(top) => Walk { medium, length: medium.len()?, path: vec![top], visit }.enter(true),
        None => visit(Found::Unreachable),
    }
}

struct Walk<'a> {
    medium: &'a Medium,
    length: u64,
    path: Vec<Link>,
    visit: &'a mut dyn FnMut(Found) -> Result<(), Fault>,
}

impl Walk<'_> {
    /// Follows the last link of the path, which is `trusted` if the page that holds it is intact.
    fn enter(&mut self, trusted: bool) -> Result<(), Fault> {
        let link = self.path[self.path.len() - 1].clone();
        if link.extent.end > self.length || link.extent.end - link.extent.start > LARGEST_PAGE {
            return (self.visit)(Found::Unreachable);
        }
        let bytes = self.medium.read(link.extent.clone())?;
        let intact = link.checksum_of(&bytes) == Some(link.checksum);
        // A damaged link may lead to a page that is no longer in use.
        if !intact && !trusted {
            return (self.visit)(Found::Unreachable);
        }
        if link.kind == Kind::Node && bytes[0] != BRANCH {
            let used = link.covered(&bytes).filter(|_| intact).unwrap_or(&bytes);
            (self.visit)(Found::Leaf { path: &self.path, bytes: used, intact })?;
            // Otherwise it may have been a branch.
            return if bytes[0] == LEAF { Ok(()) } else { (self.visit)(Found::Unreachable) };
        }
        if !intact {
            (self.visit)(Found::DamagedParent)?;
        }
        let Some(children) = link.children(&bytes) else { return (self.visit)(Found::Unreachable) };
        for child in children {
            self.path.push(child);
            self.enter(intact)?;
            self.path.pop();
        }
        Ok(())
    }
}
