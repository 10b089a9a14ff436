//! The keys of listeners. They are alike for every protocol but for their first segment, so a new
//! protocol adds an arm to [`section`] and its names to the rows.

use super::combined::{entries, find};
use super::{Key, key, tls, together};
use crate::conf::Setting;
use crate::error::Result;
use crate::{Config, GIB, Listen, ListenAddress, Listeners};

#[rustfmt::skip]
pub(super) const KEYS: &[Key] = &[
    together("listeners.tcp.* listeners.tcp", "5672", "AMQP listeners, each `PORT` or `IP:PORT`; or `none`", plain),
    together("mqtt.listeners.tcp.* mqtt.listeners.tcp", "1883", "MQTT listeners", plain),
    together("stomp.listeners.tcp.* stomp.listeners.tcp", "61613", "STOMP listeners", plain),
    together("stream.listeners.tcp.* stream.listeners.tcp", "5552", "Listeners of the stream protocol", plain),
    together("web_stomp.tcp.ip web_stomp.tcp.port web_stomp.port web_stomp.tcp.listener", "15674",
        "WebSocket listener; the last key takes `IP:PORT` or `none`",
        |c, group| web_plain(c, group, 15674)),
    key!("proxy_protocol mqtt.proxy_protocol stomp.proxy_protocol stream.proxy_protocol web_amqp.proxy_protocol web_mqtt.proxy_protocol web_stomp.proxy_protocol", "false",
        "Whether each connection starts with a PROXY header",
        |c, s| section(c, s).proxy_protocol = s.boolean()?),

    together("listeners.ssl.* listeners.ssl", "none", "AMQP listeners with TLS", secure),
    together("mqtt.listeners.ssl.* mqtt.listeners.ssl", "none", "MQTT listeners with TLS", secure),
    together("stomp.listeners.ssl.* stomp.listeners.ssl", "none", "STOMP listeners with TLS", secure),
    together("stream.listeners.ssl.* stream.listeners.ssl", "none", "Listeners of the stream protocol with TLS", secure),
    together("ssl_options.** ssl_options", "", "Their [TLS options](tls.md#options)", shared_tls),
    together("web_stomp.ssl.**", "", "WebSocket listener with TLS: `ip`, `port` (15673) or `listener`, and TLS options",
        |c, group| web_secure(c, group, 15673)),
    together("web_mqtt.ssl.**", "", "The same for MQTT, on 15676", |c, group| web_secure(c, group, 15676)),
    together("web_amqp.ssl.**", "", "The same for AMQP 1.0, on 15677", |c, group| web_secure(c, group, 15677)),
    together("ssl_cert_login_from ssl_cert_login_san_type ssl_cert_login_san_index", "distinguished_name",
        "Where a certificate [names its user](tls.md#login-by-certificate)",
        |c, group| tls::certificate_field(group).map(|field| c.access.certificate_user = field.unwrap_or(c.access.certificate_user))),
    key!("mqtt.ssl_cert_login", "false", "Whether an MQTT client with no credentials logs in by certificate",
        |c, s| c.mqtt.certificate_login = s.boolean()?),
    together("mqtt.ssl_cert_client_id_from mqtt.ssl_cert_login_san_type mqtt.ssl_cert_login_san_index", "",
        "Where a certificate names the client id that its holder must use",
        |c, group| tls::certificate_field(group).map(|field| c.mqtt.certificate_client_id = field)),
    key!("stomp.ssl_cert_login", "false", "Whether a STOMP client with no `login` logs in by certificate",
        |c, s| c.stomp.certificate_login = s.boolean()?),
    together("web_mqtt.tcp.ip web_mqtt.tcp.port web_mqtt.tcp.listener", "15675", "The same for MQTT",
        |c, group| web_plain(c, group, 15675)),
    together("web_amqp.tcp.ip web_amqp.tcp.port web_amqp.tcp.listener", "15678", "The same for AMQP 1.0",
        |c, group| web_plain(c, group, 15678)),

    key!("tcp_listen_options.backlog mqtt.tcp_listen_options.backlog stomp.tcp_listen_options.backlog stream.tcp_listen_options.backlog web_amqp.tcp.backlog web_mqtt.tcp.backlog web_stomp.tcp.backlog", "",
        "Connections waiting to be accepted",
        |c, s| section(c, s).tcp.backlog = Some(s.integer(0..=i32::MAX as u32)?)),
    key!("tcp_listen_options.nodelay mqtt.tcp_listen_options.nodelay stomp.tcp_listen_options.nodelay stream.tcp_listen_options.nodelay", "true", "`TCP_NODELAY`",
        |c, s| section(c, s).tcp.nodelay = s.boolean()?),
    key!("tcp_listen_options.keepalive mqtt.tcp_listen_options.keepalive stomp.tcp_listen_options.keepalive stream.tcp_listen_options.keepalive", "false", "`SO_KEEPALIVE`",
        |c, s| section(c, s).tcp.keepalive = s.boolean()?),
    key!("tcp_listen_options.sndbuf mqtt.tcp_listen_options.sndbuf stomp.tcp_listen_options.sndbuf stream.tcp_listen_options.sndbuf", "", "`SO_SNDBUF`",
        |c, s| section(c, s).tcp.send_buffer = Some(s.size(0..=GIB)?)),
    key!("tcp_listen_options.recbuf mqtt.tcp_listen_options.recbuf stomp.tcp_listen_options.recbuf stream.tcp_listen_options.recbuf", "", "`SO_RCVBUF`",
        |c, s| section(c, s).tcp.receive_buffer = Some(s.size(0..=GIB)?)),
];

/// The listeners of the protocol that the setting's key starts with.
pub(super) fn section<'a>(config: &'a mut Config, setting: &Setting) -> &'a mut Listen {
    match setting.key.split('.').next() {
        Some("mqtt") => &mut config.mqtt.listen,
        Some("web_amqp") => &mut config.web_amqp.listen,
        Some("web_mqtt") => &mut config.web_mqtt.listen,
        Some("stomp") => &mut config.stomp.listen,
        Some("stream") => &mut config.stream.listen,
        Some("web_stomp") => &mut config.web_stomp.listen,
        _ => &mut config.amqp.listen,
    }
}

fn plain(config: &mut Config, group: &[&Setting]) -> Result<()> {
    section(config, group[0]).plain = Listeners::Configured(addresses(group, "listeners.tcp")?);
    Ok(())
}

fn secure(config: &mut Config, group: &[&Setting]) -> Result<()> {
    section(config, group[0]).secure = addresses(group, "listeners.ssl")?;
    Ok(())
}

fn shared_tls(config: &mut Config, group: &[&Setting]) -> Result<()> {
    let options = entries(group, find(group, "ssl_options"))?;
    config.tls = tls::options("ssl_options", options, &mut config.warnings)?;
    Ok(())
}

/// An HTTP listener's address and TLS options share one prefix, `PLUGIN.ssl`.
fn web_secure(config: &mut Config, group: &[&Setting], default_port: u16) -> Result<()> {
    let prefix = format!("{}.ssl", group[0].segments()[0]);
    let (socket, options): (Vec<_>, Vec<_>) = group.iter().partition(|setting| {
        matches!(&setting.key[prefix.len()..], ".ip" | ".port" | ".listener" | ".backlog")
    });
    let own = (!options.is_empty()).then(|| tls::options(&prefix, &options, &mut config.warnings));
    let listen = section(config, group[0]);
    (listen.secure, listen.tls) = (web_address(&socket, default_port)?, own.transpose()?);
    if let Some(backlog) = find(&socket, &format!("{prefix}.backlog")) {
        listen.tcp.backlog = Some(backlog.integer(0..=i32::MAX as u32)?);
    }
    Ok(())
}

fn web_plain(config: &mut Config, group: &[&Setting], default_port: u16) -> Result<()> {
    section(config, group[0]).plain = Listeners::Configured(web_address(group, default_port)?);
    Ok(())
}

/// The list that is written `….list.NAME = ADDRESS`.
fn addresses(group: &[&Setting], list: &str) -> Result<Vec<ListenAddress>> {
    let parent = group.iter().copied().find(|setting| setting.key.ends_with(list));
    entries(group, parent)?.iter().map(|entry| entry.listen_address()).collect()
}

/// The one address of an HTTP listener, if it has any. The keys for its parts beat that for the whole.
fn web_address(group: &[&Setting], default_port: u16) -> Result<Vec<ListenAddress>> {
    let ending = |suffix| group.iter().filter(move |setting| setting.key.ends_with(suffix));
    let mut address = match ending(".listener").next() {
        Some(listener) if listener.is("none") => return Ok(Vec::new()),
        Some(listener) => listener.listen_address()?,
        None => ListenAddress { ip: None, port: default_port },
    };
    if let Some(ip) = ending(".ip").next() {
        address.ip = Some(ip.ip()?);
    }
    // `web_stomp.tcp.port` beats its older name, `web_stomp.port`.
    if let Some(port) = ending(".port").max_by_key(|setting| setting.key.len()) {
        address.port = port.integer(0..=u16::MAX)?;
    }
    Ok(vec![address])
}
