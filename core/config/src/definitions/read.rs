//! Reads the JSON that RabbitMQ exports.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::object::Object;
use super::{
    Binding, Definitions, DestinationType, Exchange, Permission, Queue, Secret, TopicPermission,
    User, Vhost, VhostMetadata, rules,
};
use crate::error::Result;
use crate::{ConfigError, HashAlgorithm, Limits, QueueType, text};

/// Fields that describe the export and ask for nothing.
const PROVENANCE: &[&str] = &[
    "rabbit_version",
    "rabbitmq_version",
    "product_name",
    "product_version",
    "rabbitmq_definition_format",
    "original_cluster_name",
    "explanation",
];

const QUEUE_TYPE_ARGUMENT: &str = "x-queue-type";

/// Global parameters that decide which vhost a client gets.
const VHOST_MAPPINGS: &[&str] = &["mqtt_default_vhosts", "mqtt_port_to_vhost_mapping"];

const DESTINATION_TYPES: &[(&str, DestinationType)] =
    &[("queue", DestinationType::Queue), ("exchange", DestinationType::Exchange)];

impl Definitions {
    /// Reads a file, or every file in a directory, in order of name, except hidden ones.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let files = if path.is_dir() {
            text::files_matching(&text::wildcard_in(path, "[!.]*"))?
        } else {
            vec![path.into()]
        };
        let mut definitions = Self::default();
        for file in files {
            definitions.add(&text::read(&file)?, file.display().to_string())?;
        }
        Ok(definitions)
    }

    /// Reads the text of one file.
    pub fn parse(text: &str) -> Result<Self> {
        let mut definitions = Self::default();
        definitions.add(text, "definitions".into())?;
        Ok(definitions)
    }

    fn add(&mut self, text: &str, source: String) -> Result<()> {
        let json = serde_json::from_str(&text::normalise(text))
            .map_err(|error| ConfigError::new(&source, format_args!("is not JSON: {error}")))?;
        let mut file = Object::new(source, json)?;
        for field in PROVENANCE {
            file.take(field);
        }
        // Only the export of a single vhost has these, and it does not say whose they are.
        refuse_if_set(&mut file, "limits")?;
        for (vhost, limits) in read_section(&mut file, "vhosts", &mut self.warnings, vhost)? {
            if limits != Limits::default() {
                self.set_vhost_limits(vhost.name.clone(), limits);
            }
            self.vhosts.push(vhost);
        }
        for parameter in file.section("parameters")? {
            self.add_parameter(parameter)?;
        }
        let warnings = &mut self.warnings;
        let globals = read_section(&mut file, "global_parameters", warnings, global_parameter)?;
        self.global_parameters.extend(globals.into_iter().flatten());
        self.users.extend(read_section(&mut file, "users", warnings, user)?);
        self.permissions.extend(read_section(&mut file, "permissions", warnings, permission)?);
        self.topic_permissions.extend(read_section(
            &mut file,
            "topic_permissions",
            warnings,
            topic_permission,
        )?);
        self.policies.extend(read_section(&mut file, "policies", warnings, rules::user_policy)?);
        let exchanges = read_section(&mut file, "exchanges", warnings, exchange)?;
        self.exchanges.extend(exchanges.into_iter().flatten());
        let queues = read_section(&mut file, "queues", warnings, queue)?;
        self.queues.extend(queues.into_iter().flatten());
        self.bindings.extend(read_section(&mut file, "bindings", warnings, binding)?);
        file.finish(warnings);
        Ok(())
    }
}

fn read_section<T>(
    file: &mut Object,
    section: &str,
    warnings: &mut Vec<String>,
    read: fn(&mut Object, &mut Vec<String>) -> Result<T>,
) -> Result<Vec<T>> {
    let read_one = |mut object: Object| {
        let item = read(&mut object, warnings)?;
        object.finish(warnings);
        Ok(item)
    };
    file.section(section)?.into_iter().map(read_one).collect()
}

fn global_parameter(
    object: &mut Object,
    warnings: &mut Vec<String>,
) -> Result<Option<(String, Value)>> {
    let name = object.string("name")?;
    if VHOST_MAPPINGS.contains(&name.as_str()) {
        let mapping = object.table("value")?;
        if !mapping.values().all(Value::is_string) {
            return Err(object.error("value", "expected the name of a vhost under each key"));
        }
        return Ok(Some((name, mapping.into())));
    }
    // RabbitMQ does not import a cluster's id either.
    if object.take_if_set("value") && name != "internal_cluster_id" {
        warnings.push(object.ignored("value", "warren has no use for this global parameter"));
    }
    Ok(None)
}

fn vhost(object: &mut Object, warnings: &mut Vec<String>) -> Result<(Vhost, Limits)> {
    // Exports give the metadata in either place or in both. The precedence is RabbitMQ's.
    let mut nested = object.nested("metadata")?;
    let (outer, inner) = (vhost_metadata(object)?, vhost_metadata(&mut nested)?);
    nested.finish(warnings);
    let metadata = VhostMetadata {
        description: if outer.description.is_empty() {
            inner.description
        } else {
            outer.description
        },
        tags: if outer.tags.is_empty() { inner.tags } else { outer.tags },
        default_queue_type: inner.default_queue_type.or(outer.default_queue_type),
    };
    let limits = object.parsed_table("limits", Limits::of_vhost)?;
    Ok((Vhost { name: object.name("name")?, metadata }, limits))
}

fn vhost_metadata(object: &mut Object) -> Result<VhostMetadata> {
    Ok(VhostMetadata {
        description: object.optional_string("description")?.unwrap_or_default(),
        tags: object.strings("tags")?,
        default_queue_type: queue_type(object, "default_queue_type")?,
    })
}

fn user(object: &mut Object, _: &mut Vec<String>) -> Result<User> {
    Ok(User {
        name: object.name("name")?,
        secret: secret(object)?,
        tags: object.strings("tags")?,
        limits: object.parsed_table("limits", Limits::of_user)?,
    })
}

fn secret(user: &mut Object) -> Result<Secret> {
    let algorithm = user.optional_string("hashing_algorithm")?;
    let password = user.optional_string("password")?.filter(|password| !password.is_empty());
    let hash = user.optional_string("password_hash")?.filter(|hash| !hash.is_empty());
    match (password, hash) {
        (None, None) => Ok(Secret::None),
        (Some(password), None) => Ok(Secret::Password(password)),
        (None, Some(hash)) => password_hash(user, &hash, algorithm.as_deref()),
        (Some(_), Some(_)) => Err(user.error("password_hash", "cannot be given with password")),
    }
}

/// Each algorithm has its own length, which identifies it in old exports that name none.
fn password_hash(user: &Object, hash: &str, named_algorithm: Option<&str>) -> Result<Secret> {
    let bytes = BASE64_STANDARD.decode(hash.trim()).unwrap_or_default();
    let &(module, algorithm) = HashAlgorithm::MODULES
        .iter()
        .find(|(_, algorithm)| algorithm.salted_len() == bytes.len())
        .ok_or_else(|| {
            let problem =
                "expected a salted hash in base64; for plain text, use the field password";
            user.error("password_hash", problem)
        })?;
    if named_algorithm.is_some_and(|named| named != module) {
        let problem = format_args!("expected {module}, by the length of password_hash");
        return Err(user.error("hashing_algorithm", problem));
    }
    Ok(Secret::Hash { bytes, algorithm })
}

fn permission(object: &mut Object, _: &mut Vec<String>) -> Result<Permission> {
    Ok(Permission {
        user: object.name("user")?,
        vhost: object.name("vhost")?,
        configure: object.parsed("configure", text::regex)?,
        write: object.parsed("write", text::regex)?,
        read: object.parsed("read", text::regex)?,
    })
}

fn topic_permission(object: &mut Object, _: &mut Vec<String>) -> Result<TopicPermission> {
    Ok(TopicPermission {
        user: object.name("user")?,
        vhost: object.name("vhost")?,
        exchange: object.string("exchange")?,
        write: object.parsed("write", text::regex)?,
        read: object.parsed("read", text::regex)?,
    })
}

/// Exports list some of the broker's own exchanges. They are skipped, as in RabbitMQ.
fn exchange(object: &mut Object, warnings: &mut Vec<String>) -> Result<Option<Exchange>> {
    let name = object.parsed("name", |name| match name {
        "" => Ok(String::new()),
        name => text::name(name),
    })?;
    let exchange = Exchange {
        name,
        vhost: object.name("vhost")?,
        kind: object.name("type")?,
        durable: object.flag("durable", true)?,
        auto_delete: object.flag("auto_delete", false)?,
        internal: object.flag("internal", false)?,
        arguments: object.table("arguments")?,
    };
    Ok((!is_reserved(object, &exchange.name, warnings)).then_some(exchange))
}

fn queue(object: &mut Object, warnings: &mut Vec<String>) -> Result<Option<Queue>> {
    let mut queue = Queue {
        name: object.name("name")?,
        vhost: object.name("vhost")?,
        durable: object.flag("durable", true)?,
        auto_delete: object.flag("auto_delete", false)?,
        arguments: object.table("arguments")?,
    };
    let argument = queue.arguments.remove(QUEUE_TYPE_ARGUMENT);
    let argued =
        argument.map_or(Ok(None), |name| parse_queue_type(name.as_str().unwrap_or_default()));
    let argued = argued.map_err(|problem| object.error(QUEUE_TYPE_ARGUMENT, problem))?;
    if let Some(kind) = argued.or(queue_type(object, "type")?) {
        queue.arguments.insert(QUEUE_TYPE_ARGUMENT.into(), kind.name().into());
    }
    Ok((!is_reserved(object, &queue.name, warnings)).then_some(queue))
}

fn binding(object: &mut Object, _: &mut Vec<String>) -> Result<Binding> {
    Ok(Binding {
        vhost: object.name("vhost")?,
        source: object.name("source")?,
        destination: object.name("destination")?,
        destination_type: object
            .parsed("destination_type", |word| text::choose(word, DESTINATION_TYPES))?,
        routing_key: object.optional_string("routing_key")?.unwrap_or_default(),
        arguments: object.table("arguments")?,
    })
}

fn is_reserved(object: &Object, name: &str, warnings: &mut Vec<String>) -> bool {
    let is_reserved = name.is_empty() || name.starts_with("amq.");
    if is_reserved {
        warnings.push(object.ignored("name", "it is reserved for the broker"));
    }
    is_reserved
}

fn queue_type(object: &mut Object, field: &str) -> Result<Option<QueueType>> {
    Ok(object.optional(field, parse_queue_type)?.flatten())
}

/// RabbitMQ 3.13 exports no type as "undefined".
fn parse_queue_type(name: &str) -> std::result::Result<Option<QueueType>, String> {
    (name != "undefined").then(|| name.parse()).transpose()
}

fn refuse_if_set(object: &mut Object, field: &str) -> Result<()> {
    if object.take_if_set(field) {
        return Err(object.unsupported(field));
    }
    Ok(())
}
