//! The least of many keys, any of which can change.

pub(super) const ABSENT: u128 = u128::MAX;

/// A binary tree in an array, where each node holds the lesser of its children.
#[derive(Debug)]
pub(super) struct Tournament(Vec<u128>);

impl Tournament {
    pub fn new() -> Self {
        Self(vec![ABSENT; 2])
    }

    #[inline]
    pub fn least(&self) -> u128 {
        self.0[1]
    }

    #[inline]
    pub fn set(&mut self, leaf: usize, mut key: u128) {
        let mut node = self.0.len() / 2 + leaf;
        self.0[node] = key;
        while node > 1 {
            key = key.min(self.0[node ^ 1]);
            node /= 2;
            self.0[node] = key;
        }
    }

    pub fn make_room_for(&mut self, leaf: usize) {
        let leaves = self.0.len() / 2;
        if leaf >= leaves {
            let old = std::mem::replace(&mut self.0, vec![ABSENT; 4 * leaves]);
            old[leaves..].iter().enumerate().for_each(|(leaf, key)| self.set(leaf, *key));
        }
    }
}
