//! TLS options, which are the same under `ssl_options` as under a plugin's own prefix, and the
//! keys that say how a certificate names its holder.

use super::combined::in_order;
use super::refusal;
use crate::conf::Setting;
use crate::error::Result;
use crate::tls::{SUITES, Suite};
use crate::{CertificateField, CrlCheck, KeyPassword, SanType, Tls, text};

/// For suggestions.
const OPTIONS: &str =
    "certfile keyfile password cacertfile verify fail_if_no_peer_cert depth crl_check
    honor_cipher_order reuse_sessions versions.1 ciphers.1 crl_sources.1 crl_sources.1.path";

const VERSIONS: [&str; 5] = ["tlsv1.3", "tlsv1.2", "tlsv1.1", "tlsv1", "sslv3"];

const CRL_CHECKS: &[(&str, CrlCheck)] = &[
    ("false", CrlCheck::Off),
    ("true", CrlCheck::Chain),
    ("peer", CrlCheck::Peer),
    ("best_effort", CrlCheck::BestEffort),
];

const SAN_TYPES: &[(&str, SanType)] = &[
    ("dns", SanType::Dns),
    ("ip", SanType::Ip),
    ("email", SanType::Email),
    ("uri", SanType::Uri),
    ("other_name", SanType::OtherName),
];

/// Reads settings whose keys are `prefix.OPTION`.
pub(super) fn options(prefix: &str, group: &[&Setting], warnings: &mut Vec<String>) -> Result<Tls> {
    let mut tls = Tls { prefix: prefix.into(), ..Tls::default() };
    let (mut versions, mut ciphers) = (Vec::new(), Vec::new());
    // The last setting that means nothing without `verify_peer`, and the one that asks for lists.
    let (mut needs_verify, mut needs_lists) = (None, None);
    for setting in in_order(group) {
        let option = &setting.key[prefix.len() + 1..];
        let path = || setting.name().map(Into::into);
        let mut ignore = |why| warnings.push(setting.remark(format_args!("ignored: {why}")));
        match option.split('.').collect::<Vec<_>>()[..] {
            ["certfile"] => tls.certfile = Some(path()?),
            ["keyfile"] => tls.keyfile = Some(path()?),
            ["cacertfile"] => tls.cacertfile = Some(path()?),
            ["password"] => tls.password = Some(KeyPassword(setting.password()?)),
            ["verify"] => {
                tls.verify_peer =
                    setting.choice(&[("verify_peer", true), ("verify_none", false)])?
            }
            ["fail_if_no_peer_cert"] => {
                tls.fail_if_no_peer_cert = setting.boolean()?;
                needs_verify = tls.fail_if_no_peer_cert.then_some(setting).or(needs_verify);
            }
            ["depth"] => tls.depth = setting.integer(0..=u8::MAX)?,
            ["crl_check"] => {
                tls.crl_check = setting.choice(CRL_CHECKS)?;
                needs_lists = (tls.crl_check != CrlCheck::Off).then_some(setting);
            }
            ["crl_sources", _] if setting.is("dir") => {}
            ["crl_sources", _, "path"] => tls.crl_directories.push(path()?),
            ["crl_sources", _] | ["crl_sources", _, "timeout"] => {
                return Err(refusal(setting, "warren reads lists from directories only", &["dir"]));
            }
            ["versions", _] => versions.push(setting),
            ["ciphers", _] => ciphers.push(setting),
            ["honor_cipher_order"] => tls.honor_cipher_order = setting.boolean()?,
            ["reuse_sessions"] => tls.reuse_sessions = setting.boolean()?,
            ["client_renegotiation"] if setting.boolean()? => ignore("warren never renegotiates"),
            ["honor_ecc_order"] if setting.boolean()? => {
                ignore("the client's order of curves holds")
            }
            [
                "client_renegotiation"
                | "honor_ecc_order"
                | "secure_renegotiate"
                | "bypass_pem_cache",
            ] => {
                setting.boolean()?;
            }
            ["dh" | "dhfile" | "psk_identity"] => ignore("warren exchanges keys by ECDHE only"),
            ["log_alert" | "log_level"] => ignore("warren logs every failed handshake"),
            ["cert"] | ["key", _] => return Err(setting.error("use certfile and keyfile")),
            _ => {
                let hint = text::did_you_mean(option, OPTIONS.split_whitespace());
                return Err(setting.error(format_args!("unknown key{hint}")));
            }
        }
    }
    if let Some(setting) = needs_verify.or(needs_lists).filter(|_| !tls.verify_peer) {
        return Err(setting.error(format_args!("needs {prefix}.verify = verify_peer")));
    }
    if let Some(setting) = needs_lists.filter(|_| tls.crl_directories.is_empty()) {
        return Err(setting.error(format_args!("needs {prefix}.crl_sources.1.path")));
    }
    tls.cipher_suites = cipher_suites(&versions, &ciphers, warnings)?;
    Ok(tls)
}

/// Lists written for Erlang name much that rustls leaves out as weak. What remains must do.
fn cipher_suites(
    versions: &[&Setting],
    ciphers: &[&Setting],
    warnings: &mut Vec<String>,
) -> Result<Vec<u16>> {
    for version in versions {
        let name = version.choice(&VERSIONS.map(|name| (name, name)))?;
        if SUITES.iter().all(|suite| suite.version != name) {
            warnings.push(version.remark("ignored: warren has TLS 1.2 and 1.3 only"));
        }
    }
    let mut suites: Vec<&Suite> = SUITES.iter().filter(|_| ciphers.is_empty()).collect();
    for cipher in ciphers {
        match SUITES.iter().find(|suite| cipher.is(suite.name)) {
            Some(suite) => suites.push(suite),
            None => warnings.push(cipher.remark("ignored: warren does not have this cipher suite")),
        }
    }
    suites.retain(|suite| versions.is_empty() || versions.iter().any(|it| it.is(suite.version)));
    match ciphers.first().or(versions.first()) {
        Some(setting) if suites.is_empty() => Err(setting
            .error("leaves nothing to offer: warren has TLS 1.2 and 1.3, with GCM or ChaCha20")),
        _ => Ok(suites.iter().map(|suite| suite.number).collect()),
    }
}

/// Reads `…_from`, `…_san_type` and `…_san_index`. Gives nothing without the first.
pub(super) fn certificate_field(group: &[&Setting]) -> Result<Option<CertificateField>> {
    let ending = |suffix| group.iter().find(|setting| setting.key.ends_with(suffix));
    let san_type = ending("_type").map_or(Ok(SanType::Dns), |it| it.choice(SAN_TYPES))?;
    let index = ending("_index").map_or(Ok(0), |it| it.integer(0..=usize::from(u16::MAX)))?;
    let alternative_name = CertificateField::AlternativeName(san_type, index);
    let fields = [
        ("distinguished_name", CertificateField::DistinguishedName),
        ("common_name", CertificateField::CommonName),
        ("subject_alternative_name", alternative_name),
        ("subject_alt_name", alternative_name),
    ];
    ending("_from").map(|from| from.choice(&fields)).transpose()
}

#[cfg(test)]
mod tests {
    use crate::{Config, ListenAddress};

    fn with_options(lines: &[&str]) -> Result<Config, String> {
        let text: String = lines.iter().map(|line| format!("ssl_options.{line}\n")).collect();
        Config::parse(&text).map_err(|error| error.to_string())
    }

    #[test]
    fn versions_and_suites_that_warren_lacks_are_skipped_with_a_warning() {
        let config = with_options(&[
            "versions.1 = tlsv1.2",
            "versions.2 = tlsv1.1",
            "ciphers.10 = ECDHE-RSA-AES256-GCM-SHA384",
            "ciphers.9 = ECDHE-RSA-AES128-GCM-SHA256",
            "ciphers.2 = DHE-RSA-AES256-GCM-SHA384",
            "ciphers.1 = TLS_AES_256_GCM_SHA384",
        ])
        .unwrap();
        assert_eq!((config.tls.cipher_suites, config.warnings.len()), (vec![0xc02f, 0xc030], 2));
    }

    #[test]
    fn options_that_cannot_be_honoured_stop_the_boot() {
        for (lines, problem) in [
            (&["versions.1 = tlsv1"][..], "nothing to offer"),
            (&["ciphers.1 = AES128-SHA"], "nothing to offer"),
            (&["fail_if_no_peer_cert = true"], "needs ssl_options.verify"),
            (&["verify = verify_peer", "crl_check = peer"], "needs ssl_options.crl_sources"),
            (&["crl_sources.1 = http"], "directories only"),
            (&["certfil = a"], "did you mean certfile?"),
        ] {
            assert!(with_options(lines).unwrap_err().contains(problem), "{lines:?}");
        }
    }

    #[test]
    fn a_web_listener_has_options_of_its_own_only_if_it_sets_one() {
        let listen = |text| Config::parse(text).unwrap().web_stomp.listen;
        let shared = listen("web_stomp.ssl.port = 1\nweb_stomp.ssl.backlog = 9");
        assert_eq!((shared.secure, shared.tls), (vec![ListenAddress { ip: None, port: 1 }], None));
        let own = listen("web_stomp.ssl.certfile = a\nweb_stomp.ssl.password = hunter2");
        assert!(!format!("{own:?}").contains("hunter2"));
        assert_eq!((own.secure[0].port, own.tls.unwrap().certfile), (15673, Some("a".into())));
    }
}
