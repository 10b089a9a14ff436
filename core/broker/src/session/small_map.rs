//! A map that allocates nothing for its first entry. Most devices have one queue and one consumer.

use std::borrow::Borrow;
use std::hash::Hash;
use std::mem;

use foldhash::HashMap;

#[derive(Default)]
pub(super) enum SmallMap<K, V> {
    #[default]
    Empty,
    One(K, V),
    #[allow(clippy::box_collection, reason = "keeps the common cases small")]
    Many(Box<HashMap<K, V>>),
}

impl<K: Hash + Eq, V> SmallMap<K, V> {
    pub(super) fn get(&self, key: &K) -> Option<&V> {
        match self {
            Self::Empty => None,
            Self::One(only, value) => (only == key).then_some(value),
            Self::Many(all) => all.get(key),
        }
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        *self = match mem::take(self) {
            Self::Many(mut all) => {
                all.insert(key, value);
                Self::Many(all)
            }
            Self::One(first, old) if first != key => {
                Self::Many(Box::new(HashMap::from_iter([(first, old), (key, value)])))
            }
            Self::One(..) | Self::Empty => Self::One(key, value),
        };
    }

    pub(super) fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        match self {
            Self::One(only, _) if K::borrow(only) == key => *self = Self::Empty,
            Self::Many(all) => drop(all.remove(key)),
            _ => {}
        }
    }

    pub(super) fn into_values(self) -> Vec<V> {
        match self {
            Self::Empty => Vec::new(),
            Self::One(_, value) => vec![value],
            Self::Many(all) => all.into_values().collect(),
        }
    }
}
