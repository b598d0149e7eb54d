//! A sparse array that is copied in constant time, because its copies share what neither has changed.

use std::sync::Arc;

const BITS: u32 = 5;
const WIDTH: usize = 1 << BITS;

/// A radix tree. Changing a shared value copies that value and the branches above it.
#[derive(Clone)]
pub struct Trie<V> {
    root: Node<V>,
    /// How many branches lie above each value.
    height: u32,
    len: u64,
}

#[derive(Clone)]
enum Node<V> {
    Empty,
    Value(Arc<V>),
    /// At least one of the children is not empty.
    Branch(Arc<[Node<V>; WIDTH]>),
}

impl<V> Default for Trie<V> {
    fn default() -> Self {
        Self {
            root: Node::Empty,
            height: 0,
            len: 0,
        }
    }
}

impl<V: Clone> Trie<V> {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        if key > self.largest_key() {
            return None;
        }
        let (mut node, mut height) = (&self.root, self.height);
        loop {
            match node {
                Node::Empty => return None,
                Node::Value(value) => return Some(value),
                Node::Branch(children) => node = &children[digit(key, height)],
            }
            height -= 1;
        }
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.get(key)?;
        match self.place(key) {
            Node::Value(value) => Some(Arc::make_mut(value)),
            _ => None,
        }
    }

    pub fn insert(&mut self, key: u64, value: impl Into<Arc<V>>) {
        let old = std::mem::replace(self.place(key), Node::Value(value.into()));
        self.len += u64::from(matches!(old, Node::Empty));
    }

    pub fn remove(&mut self, key: u64) {
        if self.get(key).is_some() {
            self.root.remove(key, self.height);
            self.len -= 1;
        }
    }

    /// The entries whose keys are less than `end`, from the largest key down.
    pub fn below(&self, mut end: u64) -> impl Iterator<Item = (u64, &V)> {
        std::iter::from_fn(move || {
            let last = end.checked_sub(1)?.min(self.largest_key());
            let (key, value) = self.root.last_up_to(last, self.height)?;
            end = key;
            Some((key, value))
        })
    }

    /// The largest key that fits without another level of branches.
    fn largest_key(&self) -> u64 {
        !u64::MAX.unbounded_shl(BITS * self.height)
    }

    /// The node for this key, under branches that no copy shares.
    fn place(&mut self, key: u64) -> &mut Node<V> {
        while key > self.largest_key() {
            if self.len > 0 {
                let old = std::mem::replace(&mut self.root, Node::Empty);
                self.root.children()[0] = old;
            }
            self.height += 1;
        }
        let mut node = &mut self.root;
        for height in (1..=self.height).rev() {
            node = &mut node.children()[digit(key, height)];
        }
        node
    }
}

impl<V: Clone> Node<V> {
    /// Makes this node a branch that no copy shares.
    fn children(&mut self) -> &mut [Self; WIDTH] {
        if let Self::Empty = self {
            *self = Self::Branch(Arc::new([const { Self::Empty }; WIDTH]));
        }
        match self {
            Self::Branch(children) => Arc::make_mut(children),
            _ => unreachable!("values are only at height zero"),
        }
    }

    fn remove(&mut self, key: u64, height: u32) {
        if height > 0 {
            let children = self.children();
            children[digit(key, height)].remove(key, height - 1);
            if children.iter().any(|child| !matches!(child, Self::Empty)) {
                return;
            }
        }
        *self = Self::Empty;
    }

    fn last_up_to(&self, mut key: u64, height: u32) -> Option<(u64, &V)> {
        let children = match self {
            Self::Empty => return None,
            Self::Value(value) => return Some((key, value)),
            Self::Branch(children) => children,
        };
        let lower_digits = !(u64::MAX << (BITS * (height - 1)));
        for child in children[..=digit(key, height)].iter().rev() {
            if let Some(found) = child.last_up_to(key, height - 1) {
                return Some(found);
            }
            // This is the largest key of the child before.
            key = (key & !lower_digits).wrapping_sub(1);
        }
        None
    }
}

/// Which child of a branch at this height leads to the key.
fn digit(key: u64, height: u32) -> usize {
    (key >> (BITS * (height - 1))) as usize % WIDTH
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn a_trie_and_each_earlier_copy_of_it_agree_with_an_ordered_map() {
        for seed in 0..20 {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let (mut trie, mut map) = (Trie::<u32>::default(), BTreeMap::new());
            let mut copies = Vec::new();
            for step in 0..300 {
                let shift = [0, 0, 4, 10, 58][random.random_range(0..=step as usize / 60)];
                let key = random.random_range(0..40_u64) << shift;
                match random.random_range(0..4) {
                    0 => {
                        trie.remove(key);
                        map.remove(&key);
                    }
                    1 => {
                        let both = trie.get_mut(key).into_iter().chain(map.get_mut(&key));
                        both.for_each(|value| *value += 1);
                    }
                    _ => {
                        trie.insert(key, step);
                        map.insert(key, step);
                    }
                }
                copies.push((trie.clone(), map.clone(), key));
            }
            for (trie, map, key) in copies {
                assert_eq!((trie.len(), trie.get(key)), (map.len() as _, map.get(&key)));
                let expected = map.range(..key).rev().map(|(key, value)| (*key, value));
                assert!(trie.below(key).eq(expected), "seed {seed}");
            }
        }
    }
}
