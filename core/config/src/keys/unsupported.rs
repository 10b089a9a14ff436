//! RabbitMQ's keys that take no effect here.

use super::{Effect, Key, Severity};

/// Ignoring one of these would weaken security or durability, or send messages elsewhere.
#[rustfmt::skip]
pub(super) const REFUSED: &[Key] = &[
    refuse("warren has the internal backend only", &["internal", "rabbit_auth_backend_internal"],
        "auth_backends.* auth_backends.*.authn auth_backends.*.authz"),
    refuse("warren has no rules for passwords", &["rabbit_credential_validator_accept_everything"],
        "credential_validator.**"),
    refuse("warren does not form clusters", &["classic_config", "classic", "rabbit_peer_discovery_classic_config"],
        "cluster_formation.peer_discovery_backend cluster_formation.classic_config.nodes.*"),
    refuse("warren does not enforce this limit", &["infinity"], "ranch_connection_max web_amqp.max_connections web_mqtt.max_connections"),
    refuse("warren does not detect a reset", &["false"], "prevent_startup_if_node_was_reset"),
];

#[rustfmt::skip]
pub(super) const IGNORED: &[Key] = &[
    warn("it tunes Erlang or RabbitMQ's internals", &[],
        "erlang.** distribution.** distributed_cookie nodename net_ticktime sysmon_handler.** hipe_compile
         background_gc_enabled background_gc_target_interval socket_writer.gc_threshold delegate_count
         default_worker_pool_size num_acceptors.* mqtt.num_acceptors.* stomp.num_acceptors.*
         stream.num_acceptors.* stream.initial_credits stream.credits_required_for_unblocking stream.read_ahead
         web_mqtt.num_acceptors.* web_stomp.num_acceptors.* web_mqtt.cowboy_opts.* web_stomp.cowboy_opts.* mqtt.mailbox_soft_limit
         mqtt.retained_message_store_dets_sync_interval metadata_store.**
         mnesia_table_loading_retry_timeout mnesia_table_loading_retry_limit message_store_shutdown_timeout
         queue_index_embed_msgs_below classic_queue.default_version vhost_restart_strategy
         credentials_obfuscation.** deprecated_features.permit.* initial_frame_max web_mqtt.use_file_handle_cache
         web_stomp.use_file_handle_cache"),
    warn("warren does not set this socket option", &["none"],
        "tcp_listen_options tcp_listen_options.** mqtt.tcp_listen_options mqtt.tcp_listen_options.**
         stomp.tcp_listen_options stomp.tcp_listen_options.** stream.tcp_listen_options stream.tcp_listen_options.**
         web_mqtt.ws_opts.*"),
    warn("warren does not compress WebSocket messages", &["false"], "web_stomp.ws_opts.compress"),
    warn("warren measures and frees memory in its own way", &[],
        "vm_memory_high_watermark_paging_ratio vm_memory_calculation_strategy memory_monitor_interval"),
    warn("events are published in AMQP 0-9-1 form", &["amqp_0_9_1"], "event_exchange.protocol"),
    warn("warren always logs to the console", &["true"], "log.console"),
    warn("warren logs plain text to the console, at one level", &["false"], "log.**"),
    warn("warren does not have this plugin", &[],
        "management.** management_agent.** http_dispatch.** prometheus.** shovel.**
         federation.** tracing.** trust_store.** aws.** auth_cache.** auth_http.**
         auth_ldap.** auth_oauth2.** collect_statistics collect_statistics_interval"),
    warn("warren has TLS 1.2 and 1.3 only", &["false"], "ssl_allow_poodle_attack"),
    warn("warren loads local definitions only", &[], "definitions.tls.** definitions.https.url"),
    warn("it only matters in a cluster", &[],
        "cluster_formation.** cluster_partition_handling cluster_partition_handling.** cluster_keepalive_interval
         queue_leader_locator queue_master_locator mirroring_sync_batch_size mirroring_sync_max_throughput
         quorum_queue.** raft.** default_policies.operator.*.classic_queues.ha_mode
         default_policies.operator.*.classic_queues.ha_params default_policies.operator.*.classic_queues.ha_sync_mode"),
    warn("a stream client logs in by certificate with the EXTERNAL mechanism", &["false"], "stream.ssl_cert_login"),
    warn("warren does not have this feature", &["false"],
        "reverse_dns_lookups definitions.skip_if_unchanged definitions.hashing.algorithm default_users.**
         message_interceptors.** mqtt.message_interceptors.**
         runtime_parameters.limits.* cluster_tags.* node_tags.* product.* motd_file"),
    warn("mqtt.max_session_expiry_interval_seconds has replaced it", &["infinity"], "mqtt.subscription_ttl"),
    warn("handshake_timeout covers this too", &[], "ssl_handshake_timeout mqtt.login_timeout"),
];

const fn refuse(reason: &'static str, unless: &'static [&str], names: &'static str) -> Key {
    Key { names, effect: Effect::Unsupported { severity: Severity::Refuse, reason, unless } }
}

const fn warn(reason: &'static str, unless: &'static [&str], names: &'static str) -> Key {
    Key { names, effect: Effect::Unsupported { severity: Severity::Warn, reason, unless } }
}
