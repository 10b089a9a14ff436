//! A connection's own copy of its subscriptions. It has one only if some of them have options, which
//! must be looked up for each message, or were not made over MQTT.

use std::collections::HashMap;

use warren_broker::BindingSpec;
use warren_config::Mqtt;
use warren_message::Message;
use warren_message::table::{Table, TableBuf};
use warren_message::topic::matches;

use super::options::{self, Form};
use super::{Source, key_of};
use crate::codec::Options;
use crate::mapping;

/// The annotation that names the publisher, if it may not want its own messages.
const ORIGIN: &str = "origin";

pub(super) struct Roster {
    literals: HashMap<Box<[u8]>, Entry>,
    /// Those that must be tried one by one.
    patterns: Vec<Entry>,
    /// Empty until a subscription has the No Local option.
    origin: TableBuf,
    sparkplug: bool,
}

struct Entry {
    filter: Box<[u8]>,
    source: Source,
    options: Options,
    binding: BindingSpec,
}

impl Roster {
    pub(super) fn new(settings: &Mqtt) -> Self {
        let sparkplug = settings.sparkplug;
        Self {
            literals: HashMap::new(),
            patterns: Vec::new(),
            origin: TableBuf::default(),
            sparkplug,
        }
    }

    /// What the client's publishes must be annotated with.
    pub(super) fn origin(&self) -> Table<'_> {
        self.origin.as_table()
    }

    pub(super) fn add(&mut self, source: Source, binding: BindingSpec, client_id: &str) {
        let options = options::from_arguments(binding.arguments.as_table())
            .unwrap_or(Options::plain(source.qos()));
        if options.no_local {
            self.origin = TableBuf::default().with(ORIGIN, client_id);
        }
        let filter = binding.levels.clone().unwrap_or_else(|| self.topic_of(&binding.key).into());
        let is_literal =
            binding.levels.is_some() && !filter.iter().any(|it| matches!(it, b'+' | b'#'));
        let entry = Entry { filter, source, options, binding };
        if is_literal && !self.literals.contains_key(&entry.filter) {
            self.literals.insert(entry.filter.clone(), entry);
        } else {
            self.patterns.push(entry);
        }
    }

    /// Takes out the bindings that stand for `filter`.
    pub(super) fn remove(&mut self, filter: &str, settings: &Mqtt) -> Vec<BindingSpec> {
        let (key, filter) = (key_of(filter, settings), filter.as_bytes());
        let is_meant = |Entry { binding, .. }: &mut Entry| {
            binding.levels.as_deref().map_or(binding.key == key, |levels| levels == filter)
        };
        let entries = self.patterns.extract_if(.., is_meant).chain(self.literals.remove(filter));
        entries.map(|entry| entry.binding).collect()
    }

    /// `None` if only subscriptions that leave out the client's own messages match it.
    pub(super) fn form(&self, source: Source, message: &Message) -> Option<Form> {
        let converted;
        let topic = match message.levels() {
            Some(levels) => levels,
            None => {
                converted = self.topic_of(message.routing_key());
                &converted
            }
        };
        let origin = self.origin().get(ORIGIN);
        let is_own = origin.is_some() && message.annotations().get(ORIGIN) == origin;
        let patterns = self.patterns.iter().filter(|it| matches(&it.filter, topic));
        let mut matching =
            patterns.chain(self.literals.get(topic)).filter(|it| it.source == source).peekable();
        if matching.peek().is_none() {
            return Some(Form::new(Options::plain(source.qos()), message));
        }
        let mut wanted = matching.map(|it| it.options).filter(|it| !(it.no_local && is_own));
        let mut form = Form::new(wanted.next()?, message);
        wanted.for_each(|options| form.add(options, message));
        Some(form)
    }

    fn topic_of(&self, key: &[u8]) -> Vec<u8> {
        let mut topic = Vec::new();
        mapping::to_topic(key, self.sparkplug, &mut topic);
        topic
    }
}
