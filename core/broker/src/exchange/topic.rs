//! The topic exchange. When both a message and a binding carry levels, those are matched;
//! otherwise the routing key is.

use std::sync::Arc;

use super::direct::Literals;
use super::trie::{Syntax, Trie};
use super::{Binding, BindingSet, LooksAt, Route, Router};

const KEYS: Syntax = Syntax { separator: b'.', one_word: b"*", reserved_prefix: None };
const LEVELS: Syntax = Syntax { separator: b'/', one_word: b"+", reserved_prefix: Some(b'$') };

pub(super) struct Topic {
    /// Bindings with no wildcard, by key. Equal levels give equal keys, so one map serves both.
    literals: Literals,
    key_patterns: Trie,
    level_patterns: Trie,
}

impl Default for Topic {
    fn default() -> Self {
        let (key_patterns, level_patterns) = (Trie::new(KEYS), Trie::new(LEVELS));
        Self { literals: Literals::default(), key_patterns, level_patterns }
    }
}

/// The levels of a binding, unless it is a literal whichever way it is read.
fn level_pattern(binding: &Binding) -> Option<&[u8]> {
    let is_pattern =
        |levels: &&[u8]| LEVELS.has_wildcard(levels) || KEYS.has_wildcard(&binding.key);
    binding.levels.as_deref().filter(is_pattern)
}

impl Router for Topic {
    fn bind(&mut self, binding: &Arc<Binding>) -> Result<(), String> {
        if KEYS.has_wildcard(&binding.key) {
            self.key_patterns.insert(&binding.key, binding);
        } else {
            self.literals.insert(binding);
        }
        if let Some(levels) = level_pattern(binding) {
            self.level_patterns.insert(levels, binding);
        }
        Ok(())
    }

    fn unbind(&mut self, binding: &Binding) {
        if KEYS.has_wildcard(&binding.key) {
            self.key_patterns.remove(&binding.key, binding);
        } else {
            self.literals.remove(binding);
        }
        if let Some(levels) = level_pattern(binding) {
            self.level_patterns.remove(levels, binding);
        }
    }

    fn route(&self, _: &BindingSet, route: &Route<'_>, visit: &mut dyn FnMut(&Binding)) {
        let Some(levels) = route.levels else {
            self.literals.for_each(route.key, |binding| visit(binding));
            return self.key_patterns.for_each_match(route.key, |binding| visit(binding));
        };
        self.literals.for_each(route.key, |binding| {
            if binding.levels.as_deref().is_none_or(|own| own == levels) {
                visit(binding);
            }
        });
        self.key_patterns.for_each_match(route.key, |binding| {
            if binding.levels.is_none() {
                visit(binding);
            }
        });
        self.level_patterns.for_each_match(levels, |binding| visit(binding));
    }

    fn looks_at(&self) -> LooksAt {
        LooksAt::Key
    }
}
