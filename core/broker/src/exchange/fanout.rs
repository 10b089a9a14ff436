//! The fanout exchange: every binding matches.

use std::sync::Arc;

use super::{Binding, BindingSet, LooksAt, Route, Router};

pub(super) struct Fanout;

impl Router for Fanout {
    fn bind(&mut self, _: &Arc<Binding>) -> Result<(), String> {
        Ok(())
    }

    fn unbind(&mut self, _: &Binding) {}

    fn route(&self, all: &BindingSet, _: &Route<'_>, visit: &mut dyn FnMut(&Binding)) {
        all.for_each(|binding| visit(binding));
    }

    fn looks_at(&self) -> LooksAt {
        LooksAt::Nothing
    }
}
