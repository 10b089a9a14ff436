//! The headers exchange: a binding's arguments are matched against the message's headers.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use warren_message::convert;
use warren_message::table::{Table, Value};

use super::{Binding, BindingSet, LooksAt, Route, Router};

const MATCH: &[u8] = b"x-match";

/// Bindings by the name of a header that they need, so that a message meets only those that could
/// match it.
#[derive(Default)]
pub(super) struct Headers {
    by_name: HashMap<Box<[u8]>, HashMap<Wanted, BindingSet>>,
    /// Those with `all` and no condition.
    unconditional: BindingSet,
}

/// A digest of a value that is equal for equivalent values. `None` stands for any value.
type Wanted = Option<u64>;

fn digest(value: Value<'_>) -> u64 {
    use std::hash::BuildHasher;
    match value {
        Value::Text(bytes) | Value::Bytes(bytes) => {
            foldhash::fast::FixedState::default().hash_one(bytes)
        }
        other => other.as_integer().unwrap_or_default().cast_unsigned(),
    }
}

/// A message's headers by name. Few are searched, and many are indexed first.
enum Lookup<'a> {
    Few(Table<'a>),
    Many(HashMap<&'a [u8], Value<'a>>),
}

impl<'a> Lookup<'a> {
    fn new(headers: Table<'a>) -> Self {
        const FEW_BYTES: usize = 1024;
        if headers.as_bytes().len() <= FEW_BYTES {
            return Self::Few(headers);
        }
        let mut by_name = HashMap::default();
        headers.iter().for_each(|(name, value)| _ = by_name.entry(name).or_insert(value));
        Self::Many(by_name)
    }

    fn get(&self, name: &[u8]) -> Option<Value<'a>> {
        match self {
            Self::Few(headers) => headers.get(name),
            Self::Many(by_name) => by_name.get(name).copied(),
        }
    }
}

struct Rule<'a> {
    arguments: Table<'a>,
    needs_all: bool,
    with_x: bool,
}

impl<'a> Rule<'a> {
    fn of(binding: &'a Binding) -> Result<Self, String> {
        let arguments = binding.arguments.as_table();
        let (needs_all, with_x) = match arguments.get(MATCH) {
            None | Some(Value::Text(b"all")) => (true, false),
            Some(Value::Text(b"any")) => (false, false),
            Some(Value::Text(b"all-with-x")) => (true, true),
            Some(Value::Text(b"any-with-x")) => (false, true),
            Some(other @ Value::Text(_)) => {
                return Err(format!(
                    "Invalid x-match field value <<\"{other}\">>; \
                     expected all, any, all-with-x, or any-with-x"
                ));
            }
            Some(other) => {
                let kind = other.type_name();
                return Err(format!(
                    "Invalid x-match field type {kind} (value {other}); expected longstr"
                ));
            }
        };
        Ok(Self { arguments, needs_all, with_x })
    }

    fn conditions(&self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> + use<'a> {
        let with_x = self.with_x;
        self.arguments
            .iter()
            .filter(move |(name, _)| *name != MATCH && (with_x || !name.starts_with(b"x-")))
    }

    /// The conditions of which a matching message meets at least one.
    fn entries(&self) -> impl Iterator<Item = (&'a [u8], Wanted)> + use<'a> {
        let needed = self.conditions().take(if self.needs_all { 1 } else { usize::MAX });
        needed.map(|(name, value)| (name, (value != Value::Void).then(|| digest(value))))
    }

    fn matches(&self, headers: &Lookup<'_>) -> bool {
        let is_met = |(name, wanted): (&[u8], Value<'_>)| {
            headers
                .get(name)
                .is_some_and(|found| wanted == Value::Void || wanted.is_equivalent(found))
        };
        if self.needs_all { self.conditions().all(is_met) } else { self.conditions().any(is_met) }
    }
}

impl Router for Headers {
    fn bind(&mut self, binding: &Arc<Binding>) -> Result<(), String> {
        let rule = Rule::of(binding)?;
        if rule.needs_all && rule.conditions().next().is_none() {
            self.unconditional.insert(binding.clone());
        }
        for (name, wanted) in rule.entries() {
            let bindings = self.by_name.entry(name.into()).or_default().entry(wanted).or_default();
            if !bindings.contains(binding) {
                bindings.insert(binding.clone());
            }
        }
        Ok(())
    }

    fn unbind(&mut self, binding: &Binding) {
        self.unconditional.remove(binding);
        for (name, wanted) in Rule::of(binding).iter().flat_map(Rule::entries) {
            let Some(by_value) = self.by_name.get_mut(name) else { continue };
            let bindings = by_value.entry(wanted).or_default();
            bindings.remove(binding);
            if bindings.is_empty() {
                by_value.remove(&wanted);
            }
            if by_value.is_empty() {
                self.by_name.remove(name);
            }
        }
    }

    fn route(&self, _: &BindingSet, route: &Route<'_>, visit: &mut dyn FnMut(&Binding)) {
        self.unconditional.for_each(|binding| visit(binding));
        convert::with_headers(route.message, |headers| self.route_by(headers, visit));
    }

    fn looks_at(&self) -> LooksAt {
        LooksAt::Message
    }
}

impl Headers {
    fn route_by(&self, headers: Table<'_>, visit: &mut dyn FnMut(&Binding)) {
        let lookup = Lookup::new(headers);
        // A binding may be listed under many of the headers, and is checked once.
        let mut checked = HashSet::default();
        for (name, value) in headers.iter() {
            let Some(by_value) = self.by_name.get(name) else { continue };
            for candidates in [None, Some(digest(value))].iter().filter_map(|it| by_value.get(it)) {
                candidates.for_each(|binding| {
                    if checked.insert(Arc::as_ptr(binding))
                        && Rule::of(binding).is_ok_and(|rule| rule.matches(&lookup))
                    {
                        visit(binding);
                    }
                });
            }
        }
    }
}
