use std::time::Duration;

use serde_json::json;

use crate::{
    AnonymousLogin, ApplyTo, Config, ListenAddress, Listeners, MIB, NodeLimits, QueueType, Queues,
    Threshold, key_reference,
};

fn parse(text: &str) -> Config {
    Config::parse(text).unwrap()
}

fn error(text: &str) -> String {
    Config::parse(text).unwrap_err().to_string()
}

fn on(addresses: &[(&str, u16)]) -> Listeners {
    let address = |&(ip, port): &(&str, u16)| ListenAddress { ip: ip.parse().ok(), port };
    Listeners::Configured(addresses.iter().map(address).collect())
}

#[test]
fn a_listener_is_a_port_or_an_address_and_none_wins() {
    let config = parse(
        "listeners.tcp.a = 0\nlisteners.tcp.b = ::1:5672\nlisteners.tcp.c = [::]:1
         mqtt.listeners.tcp = none\nmqtt.listeners.tcp.1 = 1883\nweb_stomp.tcp.ip = 127.0.0.1",
    );
    assert_eq!(config.amqp.listen.plain, on(&[("", 0), ("::1", 5672), ("::", 1)]));
    assert_eq!(config.mqtt.listen.plain, on(&[]));
    assert_eq!(config.stomp.listen.plain, Listeners::Default);
    assert_eq!(config.web_stomp.listen.plain, on(&[("127.0.0.1", 15674)]));
}

#[test]
fn sizes_take_units_and_keep_to_their_range() {
    assert_eq!(parse("max_message_size = 2MB").max_message_size, 2 * MIB);
    assert_eq!(parse("warren.log_file_size = 64 KiB").storage.log_file_bytes, 65536);
    for size in ["513MB", "0", "-1", "1XB", "99999999999999999GB"] {
        let message = error(&format!("\nmax_message_size = {size}"));
        assert!(message.starts_with("rabbitmq.conf, line 2: max_message_size: expected"));
    }
}

#[test]
fn socket_options_belong_to_one_protocol() {
    let config = parse("mqtt.tcp_listen_options.backlog = 9");
    assert_eq!((config.mqtt.listen.tcp.backlog, config.amqp.listen.tcp.backlog), (Some(9), None));
}

#[test]
fn naming_any_loopback_user_replaces_the_default() {
    let users = |text| parse(text).access.loopback_users;
    assert!(users("loopback_users.guest = false").is_empty());
    assert!(users("loopback_users = none").is_empty());
    assert_eq!(users(r"loopback_users.a\.b = true"), ["a.b"]);
}

#[test]
fn only_naming_a_user_opens_anonymous_login() {
    let login = |text| parse(text).access.anonymous_login;
    let user = AnonymousLogin::User { name: "a".into(), password: "guest".into() };
    assert_eq!(login("anonymous_login_user = a"), user);
    assert_eq!(login("anonymous_login_user = none"), AnonymousLogin::Disabled);
    assert_eq!(login("anonymous_login_pass = guest"), AnonymousLogin::Guest);
}

#[test]
fn an_unknown_key_gets_a_suggestion() {
    assert!(error("listener.tcp.main = 1").ends_with("did you mean listeners.tcp.main?"));
    assert!(error("zebra = 1").ends_with("zebra: unknown key"));
}

#[test]
fn a_harmless_key_without_effect_warns_once() {
    let warnings = parse("log.console = true\nmanagement.tcp.port = 15672").warnings;
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].contains("line 2: management.tcp.port: ignored"));
}

#[test]
fn a_key_that_is_unsafe_to_ignore_is_refused_unless_it_asks_for_what_warren_does() {
    for text in
        ["auth_backends.1.authn = ldap", "cluster_formation.classic_config.nodes.1 = rabbit@b"]
    {
        assert!(error(text).contains("unsafe"), "{text}");
    }
    let same = "listeners.ssl = none\nauth_backends.1 = internal\ndefault_queue_type = classic";
    assert_eq!(parse(same), Config::default());
}

#[test]
fn queue_and_exchange_keys_take_effect() {
    let config = parse(
        "default_queue_type = rabbit_quorum_queue\nqueue_types.classic.enabled = false
         quorum_queue.property_equivalence.relaxed_checks_on_redeclaration = true
         warren.parking = false\nwarren.parked_max_size = 1KB\nwarren.dead_letter_max_size = 2KB
         exchange_types.local_random.enabled = false\nevent_exchange.vhost = v",
    );
    let queues = Queues {
        default_type: QueueType::Quorum,
        relaxed_quorum_checks: true,
        classic_enabled: false,
        quorum_enabled: true,
        stream_enabled: true,
        parking: false,
        parked_max_bytes: 1024,
        dead_letter_max_bytes: 2048,
    };
    assert_eq!(config.queues, queues);
    assert_eq!((config.local_random_enabled, config.event_vhost.as_deref()), (false, Some("v")));
    assert!(config.warnings.is_empty());
    assert!(error("default_queue_type = lazy").contains("classic, quorum or stream"));
}

#[test]
fn a_limit_or_the_consumer_timeout_is_a_number_or_infinity() {
    let config = parse(
        "connection_max = 0\nchannel_max_per_node = 2\nconsumer_max_per_channel = 3
         cluster_queue_limit = 4\ncluster_exchange_limit = 5\nvhost_max = infinity
         consumer_timeout = 31622400000",
    );
    let limits = NodeLimits {
        connections: Some(0),
        channels: Some(2),
        consumers_per_channel: Some(3),
        queues: Some(4),
        exchanges: Some(5),
        vhosts: None,
    };
    assert_eq!(config.limits, limits);
    assert_eq!(config.consumer_timeout, Some(Duration::from_millis(31_622_400_000)));
    assert_eq!(parse("consumer_timeout = infinity").consumer_timeout, None);
    for text in ["consumer_timeout = 0", "cluster_queue_limit = 0", "vhost_max = -1"] {
        assert!(error(text).contains("expected infinity, or"), "{text}");
    }
}

#[test]
fn an_absolute_threshold_beats_a_relative_one_with_a_warning() {
    let config = parse(
        "vm_memory_high_watermark.absolute = 2GB\nvm_memory_high_watermark.relative = 0.4
         disk_free_limit.relative = 1.5\ntotal_memory_available_override_value = 4Gi",
    );
    assert_eq!(config.alarms.memory_watermark, Threshold::Bytes(2_000_000_000));
    assert_eq!(config.alarms.disk_free_limit, Threshold::ShareOfMemory(1.5));
    assert_eq!(config.alarms.total_memory_bytes, Some(4 << 30));
    assert!(config.warnings[0].contains("relative: ignored"));
}

#[test]
fn a_share_of_memory_is_a_finite_number_and_the_watermark_at_most_one() {
    let config = parse("vm_memory_high_watermark.relative = 60");
    assert_eq!(config.alarms.memory_watermark, Threshold::ShareOfMemory(1.0));
    assert_eq!(config.warnings.len(), 1);
    for share in ["NaN", "inf", "-0.1", "0,6", "60%"] {
        assert!(error(&format!("disk_free_limit.relative = {share}")).contains("such as 0.6"));
    }
}

#[test]
fn default_limits_are_ordered_by_id() {
    let config = parse(
        "default_limits.vhosts.b.max_queues = 2
         default_limits.vhosts.a.pattern = ^a\ndefault_limits.vhosts.a.max_connections = 1",
    );
    let defaults = config.vhost_defaults.iter();
    let read: Vec<_> =
        defaults.map(|d| (&*d.pattern, d.limits.connections, d.limits.queues)).collect();
    assert_eq!(read, [("^a", Some(1), None), (".*", None, Some(2))]);
}

#[test]
fn a_default_policy_takes_units_and_one_that_sets_nothing_warns() {
    let fields = [
        "p.vhost_pattern = ^v",
        "p.apply_to = queues",
        "p.expires = 1h",
        "p.max_length_bytes = 1KB",
        "p.classic_queues.queue_version = 2",
        "empty.queue_pattern = q",
    ];
    let config =
        parse(&fields.map(|field| format!("default_policies.operator.{field}\n")).concat());
    let [default] = &config.default_policies[..] else { panic!("expected one policy") };
    let policy = &default.policy;
    assert_eq!((&*default.vhost_pattern, &*policy.name, &*policy.pattern), ("^v", "p", ".*"));
    assert_eq!(policy.apply_to, ApplyTo::Queues);
    let definition = json!({"expires": 3_600_000, "max-length-bytes": 1024, "queue-version": 2});
    assert_eq!(json!(policy.definition), definition);
    assert!(config.warnings[0].contains("sets nothing"));
    assert!(error("default_policies.operator.p.max_lenght = 1").ends_with("p.max_length?"));
}

#[test]
fn debug_output_holds_no_password() {
    let config = parse(
        "default_pass = hunter2\nstomp.default_pass = hunter2
         anonymous_login_user = a\nanonymous_login_pass = hunter2",
    );
    assert!(!format!("{config:?}").contains("hunter2"));
}

#[test]
fn the_reference_page_matches_the_table() {
    assert!(
        include_str!("../../../../docs/configuration.md").ends_with(&key_reference()),
        "end the page with the output of: cargo run -p warren-config --example key_reference"
    );
}
