//! Wildcard patterns in a trie, matched as a set of states that moves one word at a time. A match
//! costs at most words × nodes, however many `#` a pattern has.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;

use super::{Binding, BindingSet};

const ANY_WORDS: &[u8] = b"#";

/// The root is no node's child, so its number also means "no child".
const ROOT: u32 = 0;
const NONE: u32 = ROOT;

thread_local! {
    static STATES: RefCell<[Vec<u32>; 2]> = RefCell::default();
}

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub(super) separator: u8,
    pub(super) one_word: &'static [u8],
    /// A pattern that starts with a wildcard does not match a name that starts with this.
    pub(super) reserved_prefix: Option<u8>,
}

impl Syntax {
    pub(super) fn has_wildcard(self, pattern: &[u8]) -> bool {
        self.words(pattern).any(|word| word == self.one_word || word == ANY_WORDS)
    }

    /// An empty name has no words at all.
    fn words(self, name: &[u8]) -> impl Iterator<Item = &[u8]> {
        name.split(move |byte| *byte == self.separator).skip(name.is_empty().into())
    }
}

pub(super) struct Trie {
    syntax: Syntax,
    nodes: Slab<Node>,
    /// Every node that a literal word leads to, by its parent and that word.
    edges: HashTable<u32>,
    hasher: RandomState,
}

/// A match is bound by cache misses, so a node with a word of usual length is one cache line.
#[derive(Default)]
#[repr(align(64))]
struct Node {
    parent: u32,
    word: SmallVec<[u8; 16]>,
    /// Whether `word` is `#`, so that the node also takes any further word itself.
    repeats: bool,
    literal_children: u32,
    one_word_child: u32,
    any_words_child: u32,
    bindings: BindingSet,
}

impl Trie {
    pub(super) fn new(syntax: Syntax) -> Self {
        let nodes = Slab::from_iter([(ROOT as usize, Node::default())]);
        Self { syntax, nodes, edges: HashTable::new(), hasher: RandomState::default() }
    }

    pub(super) fn insert(&mut self, pattern: &[u8], binding: &Arc<Binding>) {
        let end = self.syntax.words(pattern).fold(ROOT, |at, word| match self.child(at, word) {
            NONE => self.add_child(at, word),
            child => child,
        });
        self.nodes[end as usize].bindings.insert(binding.clone());
    }

    pub(super) fn remove(&mut self, pattern: &[u8], binding: &Binding) {
        let step = |at, word| Some(self.child(at, word)).filter(|child| *child != NONE);
        let Some(mut at) = self.syntax.words(pattern).try_fold(ROOT, step) else { return };
        self.nodes[at as usize].bindings.remove(binding);
        while at != ROOT && self.node(at).is_unused() {
            at = self.remove_leaf(at);
        }
    }

    #[inline]
    pub(super) fn for_each_match(&self, name: &[u8], mut visit: impl FnMut(&Arc<Binding>)) {
        if self.node(ROOT).is_unused() {
            return;
        }
        STATES.with_borrow_mut(|[states, next]| {
            let mut wildcards =
                name.first().is_none_or(|it| Some(*it) != self.syntax.reserved_prefix);
            states.clear();
            if wildcards {
                self.enter(ROOT, states)
            } else {
                states.push(ROOT)
            }
            for word in self.syntax.words(name) {
                next.clear();
                for &at in states.iter() {
                    let node = self.node(at);
                    if node.repeats {
                        self.enter(at, next);
                    }
                    if wildcards && node.one_word_child != NONE {
                        self.enter(node.one_word_child, next);
                    }
                    if node.literal_children > 0
                        && let Some(child) = self.literal_child(at, word)
                    {
                        self.enter(child, next);
                    }
                }
                if next.len() > 1 {
                    next.sort_unstable();
                    next.dedup();
                }
                std::mem::swap(states, next);
                wildcards = true;
                if states.is_empty() {
                    return;
                }
            }
            states.iter().for_each(|at| self.node(*at).bindings.for_each(&mut visit));
        });
    }

    /// Adds a state, and the one that a `#` after it reaches with no word.
    #[inline]
    fn enter(&self, at: u32, states: &mut Vec<u32>) {
        states.push(at);
        let skip = self.node(at).any_words_child;
        if skip != NONE {
            states.push(skip);
        }
    }

    #[inline]
    fn node(&self, at: u32) -> &Node {
        &self.nodes[at as usize]
    }

    /// `#.#` means what `#` does, so a `#` node is its own `#` child.
    fn child(&self, at: u32, word: &[u8]) -> u32 {
        let node = self.node(at);
        match word {
            ANY_WORDS if node.repeats => at,
            ANY_WORDS => node.any_words_child,
            _ if word == self.syntax.one_word => node.one_word_child,
            _ => self.literal_child(at, word).unwrap_or(NONE),
        }
    }

    #[inline]
    fn literal_child(&self, parent: u32, word: &[u8]) -> Option<u32> {
        let is_it =
            |at: &u32| self.node(*at).parent == parent && self.node(*at).word.iter().eq(word);
        self.edges.find(self.hasher.hash_one((parent, word)), is_it).copied()
    }

    fn add_child(&mut self, parent: u32, word: &[u8]) -> u32 {
        let Self { syntax, nodes, edges, hasher } = self;
        let node =
            Node { parent, word: word.into(), repeats: word == ANY_WORDS, ..Node::default() };
        let child = nodes.insert(node) as u32;
        match word {
            ANY_WORDS => nodes[parent as usize].any_words_child = child,
            _ if word == syntax.one_word => nodes[parent as usize].one_word_child = child,
            _ => {
                nodes[parent as usize].literal_children += 1;
                let hash = |at: &u32| {
                    hasher.hash_one((nodes[*at as usize].parent, &*nodes[*at as usize].word))
                };
                edges.insert_unique(hash(&child), child, hash);
            }
        }
        child
    }

    /// Returns its parent.
    fn remove_leaf(&mut self, at: u32) -> u32 {
        let Node { parent, word, .. } = self.nodes.remove(at as usize);
        let above = &mut self.nodes[parent as usize];
        if above.any_words_child == at {
            above.any_words_child = NONE;
        } else if above.one_word_child == at {
            above.one_word_child = NONE;
        } else if let Ok(edge) =
            self.edges.find_entry(self.hasher.hash_one((parent, &*word)), |it| *it == at)
        {
            edge.remove();
            above.literal_children -= 1;
        }
        parent
    }
}

impl Node {
    #[inline]
    fn is_unused(&self) -> bool {
        self.literal_children == 0
            && self.one_word_child == NONE
            && self.any_words_child == NONE
            && self.bindings.is_empty()
    }
}
