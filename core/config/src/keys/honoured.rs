//! The keys that take effect.

use std::time::Duration;

use super::{Key, combined, key, together, vhost_defaults};
use crate::conf::Setting;
use crate::error::Result;
use crate::{GIB, HashAlgorithm, KIB, MIB, QueueType};

/// The largest message that RabbitMQ can be configured for.
const MAX_MESSAGE_BYTES: usize = 512 * MIB;
/// The smallest frame limit that AMQP 0-9-1 allows.
const MIN_FRAME_BYTES: u32 = 4096;

/// RabbitMQ's stores for retained messages, and whether each keeps any.
const RETAINED_STORES: &[(&str, bool)] = &[
    ("rabbit_mqtt_retained_msg_store_dets", true),
    ("rabbit_mqtt_retained_msg_store_ets", true),
    ("rabbit_mqtt_retained_msg_store_noop", false),
];

#[rustfmt::skip]
pub(super) const KEYS: &[Key] = &[
    key!("heartbeat", "60", "Heartbeat timeout offered, in seconds",
        |c, s| c.amqp.heartbeat_seconds = s.integer(0..=u16::MAX)?),
    key!("frame_max", "131072", "Largest AMQP frame: at least 4096, or 0 for no limit",
        |c, s| c.amqp.frame_max = if s.is("0") { 0 } else { s.size(MIN_FRAME_BYTES..=u32::MAX)? }),
    key!("channel_max", "2047", "Channels on a connection; 0 for no limit",
        |c, s| c.amqp.channel_max = s.integer(0..=u16::MAX)?),
    key!("session_max_per_connection", "64", "AMQP 1.0 sessions on a connection",
        |c, s| c.amqp.session_max = s.integer(1..=1 << 16)?),
    key!("link_max_per_session", "256", "Links in an AMQP 1.0 session",
        |c, s| c.amqp.link_max = s.integer(1..=u32::MAX)?),
    key!("handshake_timeout", "10000", "Time to log in, in milliseconds; or `infinity`",
        |c, s| c.handshake_timeout = timeout(s)?),
    key!("max_message_size", "16MB", "Largest message body, up to 512MB",
        |c, s| c.max_message_size = s.size(1..=MAX_MESSAGE_BYTES)?),
    key!("cluster_name", "the node's name", "Name shown to clients",
        |c, s| c.cluster_name = Some(s.name()?)),
    together("log.console.level log.default.level", "info", "`debug`, `info`, `warning`, `error` or `none`; the first key wins",
        combined::log_level),
    together("load_definitions management.load_definitions definitions.local.path definitions.import_backend", "",
        "Definitions file or directory; the only backend is `local_filesystem`",
        combined::definitions),

    key!("default_user", "guest", "User created on the first boot",
        |c, s| c.access.default_user = s.name()?),
    key!("default_pass", "guest", "That user's password",
        |c, s| c.access.default_pass = s.password()?),
    key!("default_vhost", "/", "Vhost created on the first boot",
        |c, s| c.access.default_vhost = s.name()?),
    together("default_user_tags.*", "administrator", "`true` gives that user the tag; replaces the default",
        |c, group| combined::names(&mut c.access.default_user_tags, group)),
    key!("default_permissions.configure", ".*", "What that user may configure",
        |c, s| c.access.default_permissions.configure = s.regex()?),
    key!("default_permissions.write", ".*", "What that user may write to",
        |c, s| c.access.default_permissions.write = s.regex()?),
    key!("default_permissions.read", ".*", "What that user may read from",
        |c, s| c.access.default_permissions.read = s.regex()?),
    together("loopback_users.* loopback_users", "guest", "`true` keeps the user to loopback; replaces the default; or `none`",
        |c, group| combined::names(&mut c.access.loopback_users, group)),
    together("anonymous_login_user anonymous_login_pass", "guest, on loopback", "Login of a client with no credentials; or `none`",
        combined::anonymous_login),
    together("auth_mechanisms.*", "PLAIN, AMQPLAIN, ANONYMOUS", "SASL mechanisms on offer, in order of key; `EXTERNAL` too",
        combined::auth_mechanisms),
    key!("password_hashing_module", "rabbit_password_hashing_sha256", "Hash of new passwords; also `…_sha512`, `…_md5`",
        |c, s| c.access.password_hashing = s.choice(HashAlgorithm::MODULES)?),

    key!("consumer_timeout", "1800000", "Time to acknowledge a delivery, in milliseconds; or `infinity`",
        |c, s| c.consumer_timeout = s.limit(1)?.map(Duration::from_millis)),
    key!("default_queue_type", "classic", "`classic`, `quorum` or `stream`, where neither queue nor vhost names a type",
        |c, s| c.queues.default_type = s.parsed()?),
    key!("queue_types.classic.enabled", "true", "Whether classic queues may be declared",
        |c, s| c.queues.classic_enabled = s.boolean()?),
    key!("queue_types.quorum.enabled", "true", "Whether quorum queues may be declared",
        |c, s| c.queues.quorum_enabled = s.boolean()?),
    key!("queue_types.stream.enabled", "true", "Whether streams may be declared",
        |c, s| c.queues.stream_enabled = s.boolean()?),
    key!("quorum_queue.property_equivalence.relaxed_checks_on_redeclaration", "false", "Whether a quorum queue may be redeclared as classic",
        |c, s| c.queues.relaxed_quorum_checks = s.boolean()?),
    key!("warren.parking", "true", "Whether a dead letter with nowhere to go is parked, rather than dropped",
        |c, s| c.queues.parking = s.boolean()?),
    key!("warren.parked_max_size", "1GB", "Parked messages in a vhost",
        |c, s| c.queues.parked_max_bytes = s.size(1..=u64::MAX)?),
    key!("warren.dead_letter_max_size", "1GB", "A queue's dead letters that their target has not taken",
        |c, s| c.queues.dead_letter_max_bytes = s.size(1..=u64::MAX)?),
    key!("exchange_types.local_random.enabled", "true", "Whether `x-local-random` exchanges may be declared",
        |c, s| c.local_random_enabled = s.boolean()?),
    key!("event_exchange.vhost", "the default vhost", "Vhost of `amq.rabbitmq.event`",
        |c, s| c.event_vhost = Some(s.name()?)),

    key!("connection_max", "infinity", "Connections to the node",
        |c, s| c.limits.connections = s.limit(0)?),
    key!("channel_max_per_node", "infinity", "Channels over all connections",
        |c, s| c.limits.channels = s.limit(1)?),
    key!("consumer_max_per_channel", "infinity", "Consumers on a channel",
        |c, s| c.limits.consumers_per_channel = s.limit(1)?),
    key!("cluster_queue_limit", "infinity", "Queues over all vhosts",
        |c, s| c.limits.queues = s.limit(1)?),
    key!("cluster_exchange_limit", "infinity", "Exchanges over all vhosts",
        |c, s| c.limits.exchanges = s.limit(0)?),
    key!("vhost_max", "infinity", "Vhosts",
        |c, s| c.limits.vhosts = s.limit(0)?),
    together("default_limits.vhosts.*.pattern default_limits.vhosts.*.max_connections default_limits.vhosts.*.max_queues", "",
        "Limits of a new vhost: the first, by name, whose pattern matches",
        vhost_defaults::limits),
    together(
        "default_policies.operator.*.vhost_pattern default_policies.operator.*.queue_pattern
         default_policies.operator.*.apply_to default_policies.operator.*.expires
         default_policies.operator.*.message_ttl default_policies.operator.*.max_length
         default_policies.operator.*.max_length_bytes default_policies.operator.*.max_in_memory_length
         default_policies.operator.*.max_in_memory_bytes default_policies.operator.*.delivery_limit
         default_policies.operator.*.classic_queues.queue_version", "",
        "Operator policies of a new vhost; a pattern left out matches every name",
        vhost_defaults::policies),

    together("vm_memory_high_watermark.absolute vm_memory_high_watermark.relative", "0.6",
        "Memory in use that blocks publishers: a size, or a share of all memory; the first key wins",
        combined::memory_watermark),
    together("disk_free_limit.absolute disk_free_limit.relative", "50MB",
        "Free disk below which publishers block: a size, or a multiple of all memory; the first key wins",
        combined::disk_free_limit),
    key!("total_memory_available_override_value", "detected", "The size of all memory",
        |c, s| c.alarms.total_memory_bytes = Some(s.alarm_size(1)?)),

    key!("warren.sync_before_confirm", "true", "`false` confirms before the sync, so a power cut can lose confirmed messages",
        |c, s| c.storage.sync_before_confirm = s.boolean()?),
    key!("warren.worker_threads", "one less than the cores", "Threads that serve connections",
        |c, s| c.worker_threads = Some(s.integer(1..=1024)?)),
    key!("warren.log_file_size", "16MB", "Size at which the write-ahead log rolls over, 64KB to 1GB",
        |c, s| c.storage.log_file_bytes = s.size(64 * KIB as u64..=GIB as u64)?),
    key!("warren.message_cache_size", "24MB", "Memory for queued messages before they spill to disk, at least 1MB",
        |c, s| c.storage.message_cache_bytes = s.size(MIB..=usize::MAX)?),

    key!("mqtt.vhost", "/", "Vhost of a client that names none",
        |c, s| c.mqtt.vhost = s.name()?),
    key!("mqtt.exchange", "amq.topic", "Exchange that topics map onto",
        |c, s| c.mqtt.exchange = s.name()?),
    key!("mqtt.prefetch", "10", "Unacknowledged QoS 1 and 2 messages sent to a client",
        |c, s| c.mqtt.prefetch = s.integer(0..=u16::MAX)?),
    key!("mqtt.allow_anonymous", "true", "Whether a client may omit credentials",
        |c, s| c.mqtt.allow_anonymous = s.boolean()?),
    key!("mqtt.max_packet_size_unauthenticated", "64KB", "Largest packet before login",
        |c, s| c.mqtt.max_packet_size_unauthenticated = s.size(1..=usize::MAX)?),
    key!("mqtt.max_packet_size_authenticated", "16MB", "Largest packet after login",
        |c, s| c.mqtt.max_packet_size_authenticated = s.size(1..=usize::MAX)?),
    key!("mqtt.max_session_expiry_interval_seconds", "infinity", "Longest that a session outlasts its connection",
        |c, s| c.mqtt.max_session_expiry_seconds = s.limit(0)?.and_then(|it| it.try_into().ok())),
    key!("mqtt.max_keep_alive_seconds", "infinity", "Longest keep-alive of an MQTT 5 client (warren's own key)",
        |c, s| c.mqtt.max_keep_alive_seconds = s.limit(1)?.map(|it| it.try_into().unwrap_or(u16::MAX))),
    key!("mqtt.topic_alias_maximum", "16", "Topic aliases of a connection, in each direction",
        |c, s| c.mqtt.topic_alias_maximum = s.integer(0..=u16::MAX)?),
    key!("mqtt.durable_queue_type", "classic", "`classic` or `quorum`, for QoS 1 and 2 in a lasting session",
        |c, s| c.mqtt.durable_queue_type = s.choice(&[("classic", QueueType::Classic), ("quorum", QueueType::Quorum)])?),
    key!("mqtt.disconnect_on_unauthorized", "true", "Whether a publish or subscription without permission ends the connection",
        |c, s| c.mqtt.disconnect_on_unauthorized = s.boolean()?),
    key!("mqtt.retained_message_store", "rabbit_mqtt_retained_msg_store_dets", "`…_noop` retains nothing; `…_ets` acts as the default",
        |c, s| c.mqtt.retains = s.choice(RETAINED_STORES)?),
    key!("mqtt.sparkplug", "false", "Whether `spBv1.0/…` becomes the routing key `spBv1___0.…`",
        |c, s| c.mqtt.sparkplug = s.boolean()?),

    key!("web_amqp.ws_path", "/ws", "Path of the WebSocket",
        |c, s| c.web_amqp.path = http_path(s)?),
    key!("web_amqp.allow_origins.*", "", "Allow-list of web origins, such as `https://app.example.com` (warren's own key)",
        |c, s| c.web_amqp.allow_origins.push(s.name()?)),
    key!("web_mqtt.ws_path", "/ws", "Path of the WebSocket",
        |c, s| c.web_mqtt.path = http_path(s)?),
    key!("web_mqtt.allow_origins.*", "", "Allow-list of web origins, such as `https://app.example.com` (warren's own key)",
        |c, s| c.web_mqtt.allow_origins.push(s.name()?)),

    key!("stomp.default_vhost", "/", "Vhost of a client that names none",
        |c, s| c.stomp.default_vhost = s.name()?),
    together("stomp.default_user stomp.default_pass", "", "Login of a client with no credentials",
        combined::stomp_login),
    key!("stomp.default_topic_exchange", "amq.topic", "Exchange behind `/topic`",
        |c, s| c.stomp.topic_exchange = s.name()?),
    key!("stomp.default_nack_requeue", "true", "Whether a NACK with no `requeue` header requeues",
        |c, s| c.stomp.nack_requeues = s.boolean()?),
    key!("stomp.implicit_connect", "false", "Whether a client over TCP may leave out CONNECT",
        |c, s| c.stomp.implicit_connect = s.boolean()?),
    key!("stomp.hide_server_info", "false", "Whether CONNECTED leaves out the server's name and version",
        |c, s| c.stomp.hide_server_info = s.boolean()?),
    key!("stomp.login_timeout", "", "Time to log in, in milliseconds, in place of `handshake_timeout`",
        |c, s| c.stomp.login_timeout = Some(timeout(s)?)),
    key!("stomp.max_frame_size", "4MB", "Largest frame",
        |c, s| c.stomp.max_frame_size = s.size(1..=usize::MAX)?),

    key!("stream.frame_max", "1048576", "Largest frame that stream clients are asked to send; 0 is no limit",
        |c, s| c.stream.frame_max = s.integer(0..=u32::MAX)?),
    key!("stream.heartbeat", "60", "Heartbeat timeout offered to them, in seconds; 0 offers none",
        |c, s| c.stream.heartbeat_seconds = s.integer(0..=u16::MAX)?),
    key!("stream.advertised_host", "", "Host that they are [told to connect to](streams.md#the-stream-protocol)",
        |c, s| c.stream.advertised.host = Some(s.name()?)),
    key!("stream.advertised_port", "", "Its port",
        |c, s| c.stream.advertised.port = Some(s.integer(1..=u16::MAX)?)),
    key!("stream.advertised_tls_host", "", "The host for those with TLS",
        |c, s| c.stream.advertised_tls.host = Some(s.name()?)),
    key!("stream.advertised_tls_port", "", "Its port",
        |c, s| c.stream.advertised_tls.port = Some(s.integer(1..=u16::MAX)?)),

    key!("web_stomp.ws_path", "/ws", "Path of the WebSocket",
        |c, s| c.web_stomp.path = http_path(s)?),
    key!("web_stomp.ws_frame", "text", "`text` or `binary` WebSocket messages",
        |c, s| c.web_stomp.binary_frames = s.choice(&[("text", false), ("binary", true)])?),
    key!("web_stomp.use_http_auth", "false", "Whether the login comes from the request's `Authorization`",
        |c, s| c.web_stomp.use_http_auth = s.boolean()?),
    key!("web_stomp.max_connections", "infinity", "Clients logged in over WebSocket",
        |c, s| c.web_stomp.max_connections = s.limit(0)?),
    key!("web_stomp.ws_opts.max_frame_size", "", "Largest WebSocket message",
        |c, s| c.web_stomp.max_message_size = Some(s.size(1..=usize::MAX)?)),
    key!("web_stomp.ws_opts.idle_timeout", "", "Silence after which a client is closed, in milliseconds",
        |c, s| c.web_stomp.idle_timeout = Some(timeout(s)?)),
    key!("web_stomp.allow_origins.*", "", "Allow-list of web origins, such as `https://app.example.com` (warren's own key)",
        |c, s| c.web_stomp.allow_origins.push(s.name()?)),
];

/// `infinity` is the longest timeout, 49 days: `Duration::MAX` would overflow a deadline.
fn timeout(setting: &Setting) -> Result<Duration> {
    let millis = if setting.is("infinity") { u32::MAX } else { setting.integer(1..=u32::MAX)? };
    Ok(Duration::from_millis(millis.into()))
}

fn http_path(setting: &Setting) -> Result<String> {
    if !setting.value.starts_with('/') {
        return Err(setting.error("expected a path that starts with /"));
    }
    Ok(setting.value.clone())
}
