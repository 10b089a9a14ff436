//! The stream against rustls's own client, and the spelling of names.

use std::sync::Arc;

use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use warren_config::{CertificateField, SanType, Tls};

use super::{ClientCertificate, TlsAcceptor};
use crate::stream::Stream;

type Client = tokio_rustls::client::TlsStream<TcpStream>;

async fn connected(settings: Tls, record_bytes: Option<usize>) -> (Client, Stream) {
    let own = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
    let settings = Tls { certfile: Some(file.path().into()), ..settings };
    let acceptor = Arc::new(TlsAcceptor::new(&settings).unwrap());

    let mut roots = RootCertStore::empty();
    roots.add(own.cert.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
    config.max_fragment_size = record_bytes;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (client, server) = tokio::join!(
        TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), socket),
        async { acceptor.accept(listener.accept().await.unwrap().0).await }
    );
    (client.unwrap(), Stream::Tls(server.unwrap()))
}

#[tokio::test]
async fn bytes_survive_any_size_of_record_and_read_in_both_versions() {
    let tls_1_2 = Tls { cipher_suites: vec![0xc02b], ..Tls::default() };
    for (settings, record_bytes, read_bytes, total) in [
        (Tls::default(), None, 1 << 20, 12 << 20),
        (Tls::default(), Some(32), 7, 50_000),
        (tls_1_2, Some(100), 5000, 500_000),
    ] {
        let (mut client, mut server) = connected(settings, record_bytes).await;
        let sent: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(total / 251);
        let talk = async {
            client.write_all(&sent).await.unwrap();
            client.shutdown().await.unwrap();
            let mut echoed = Vec::new();
            // This fails unless the server ends with a closing alert.
            client.read_to_end(&mut echoed).await.unwrap();
            echoed
        };
        let echo = async {
            let (mut all, mut part) = (Vec::new(), vec![0; read_bytes]);
            while let count @ 1.. = server.read(&mut part).await.unwrap() {
                all.extend_from_slice(&part[..count]);
            }
            server.write_all(&all).await.unwrap();
            server.shutdown().await.unwrap();
        };
        assert!(tokio::join!(talk, echo).0 == sent);
    }
}

#[tokio::test]
async fn a_damaged_record_ends_the_stream_with_an_alert() {
    let (mut client, mut server) = connected(Tls::default(), None).await;
    let record = [&[23, 3, 3, 0, 32][..], &[0; 32]].concat();
    client.get_mut().0.write_all(&record).await.unwrap();
    assert!(server.read_u8().await.is_err());
    assert!(server.write_all(b"more").await.is_err());
    server.shutdown().await.unwrap();
    assert!(client.read_u8().await.unwrap_err().to_string().contains("BadRecordMac"));
}

#[test]
fn every_cipher_suite_of_the_settings_is_one_that_rustls_has() {
    let all = rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES;
    let has = |number: &u16| all.iter().any(|it| u16::from(it.suite()) == *number);
    assert!(Tls::default().cipher_suites.iter().all(has));
}

#[test]
fn names_are_spelt_as_rabbitmq_spells_them() {
    let mut params =
        CertificateParams::new(["a.example", "::1", "b.example"].map(String::from)).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "#Acme, Inc. ");
    params.distinguished_name.push(DnType::CommonName, "Zoë\n");
    let der = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
    let certificate = ClientCertificate::from_der(der.der()).unwrap();

    assert_eq!(certificate.subject, r"CN=Zo\C3\AB\0A,O=\#Acme\, Inc.\ ");
    assert_eq!(certificate.name(CertificateField::CommonName), Some("Zoë\n"));
    let alternative =
        |kind, index| certificate.name(CertificateField::AlternativeName(kind, index));
    assert_eq!(alternative(SanType::Dns, 1), Some("b.example"));
    assert_eq!(alternative(SanType::Ip, 0), Some("::1"));
    assert_eq!(alternative(SanType::Email, 0), None);
}
