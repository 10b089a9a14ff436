use crate::{AnonymousLogin, Config, ListenAddress, Listeners, MIB, key_reference};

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
    assert_eq!(config.amqp.listeners, on(&[("", 0), ("::1", 5672), ("::", 1)]));
    assert_eq!(config.mqtt.listeners, on(&[]));
    assert_eq!(config.stomp.listeners, Listeners::Default);
    assert_eq!(config.web_stomp.listeners, on(&[("127.0.0.1", 15674)]));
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
    assert_eq!((config.mqtt.tcp.backlog, config.amqp.tcp.backlog), (Some(9), None));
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
    for text in [
        "listeners.ssl.default = 5671",
        "auth_backends.1.authn = ldap",
        "auth_mechanisms.1 = EXTERNAL",
        "auth_mechanisms.1 = PLAIN\nanonymous_login_user = a",
        "mqtt.proxy_protocol = true",
        "default_queue_type = quorum",
        "cluster_formation.classic_config.nodes.1 = rabbit@b",
    ] {
        assert!(error(text).contains("unsafe"), "{text}");
    }
    let same = "listeners.ssl = none\nauth_backends.1 = internal\ndefault_queue_type = classic";
    assert_eq!(parse(same), Config::default());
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
