//! The names in a client's certificate, spelt as RabbitMQ spells them, so that its users match.

use std::net::IpAddr;

use warren_config::{CertificateField, SanType};
use x509_cert::Certificate;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::{Any, Decode, Tag, Tagged};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::name::{Name, RelativeDistinguishedName};

const COMMON_NAME: &str = "2.5.4.3";

/// Any other attribute goes by its number.
const LABELS: [(&str, &str); 16] = [
    (COMMON_NAME, "CN"),
    ("2.5.4.4", "SN"),
    ("2.5.4.5", "SERIALNUMBER"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("2.5.4.12", "TITLE"),
    ("2.5.4.42", "GIVENNAME"),
    ("2.5.4.43", "INITIALS"),
    ("2.5.4.44", "GENERATIONQUALIFIER"),
    ("2.5.4.65", "PSEUDONYM"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("1.2.840.113549.1.9.1", "EMAILADDRESS"),
];

/// Who a certificate says that its holder is.
#[derive(Debug)]
pub struct ClientCertificate {
    /// The distinguished name, in printable ASCII.
    pub subject: String,
    common_name: Option<String>,
    /// A name that is not text keeps its place, so that an index never reaches the wrong one.
    alternative_names: Vec<(SanType, Option<String>)>,
}

impl ClientCertificate {
    pub(super) fn from_der(der: &[u8]) -> Option<Self> {
        let certificate = Certificate::from_der(der).ok()?;
        let fields = certificate.tbs_certificate();
        let extension = fields.get_extension::<SubjectAltName>().ok().flatten();
        let names = extension.iter().flat_map(|(_, names)| &names.0);
        Some(Self {
            subject: distinguished_name(fields.subject()),
            common_name: common_name(fields.subject()),
            alternative_names: names.filter_map(alternative_name).collect(),
        })
    }

    /// The name in a field, if the certificate has one there.
    pub fn name(&self, field: CertificateField) -> Option<&str> {
        let name = match field {
            CertificateField::DistinguishedName => Some(&self.subject),
            CertificateField::CommonName => self.common_name.as_ref(),
            CertificateField::AlternativeName(wanted, index) => {
                let mut of_type = self.alternative_names.iter().filter(|(kind, _)| *kind == wanted);
                of_type.nth(index)?.1.as_ref()
            }
        };
        name.map(String::as_str).filter(|name| !name.is_empty())
    }
}

/// RFC 4514: the last part comes first.
fn distinguished_name(name: &Name) -> String {
    let part =
        |part: &RelativeDistinguishedName| part.iter().map(attribute).collect::<Vec<_>>().join("+");
    let mut parts: Vec<_> = name.iter_rdn().map(part).collect();
    parts.reverse();
    parts.join(",")
}

fn attribute(AttributeTypeAndValue { oid, value }: &AttributeTypeAndValue) -> String {
    let oid = oid.to_string();
    let label = LABELS.iter().find(|(known, _)| *known == oid).map_or(&*oid, |(_, label)| label);
    let value = text(value).map_or_else(|| value.value().to_vec(), String::into_bytes);
    format!("{label}={}", escape(&value))
}

fn escape(value: &[u8]) -> String {
    let escape = |(at, byte): (usize, &u8)| match *byte {
        b' ' | b'#' if at == 0 => format!("\\{}", char::from(*byte)),
        b' ' if at == value.len() - 1 => "\\ ".into(),
        b'"' | b'+' | b',' | b';' | b'<' | b'>' | b'\\' => format!("\\{}", char::from(*byte)),
        ..b' ' | b'~'.. => format!("\\{byte:02X}"),
        _ => char::from(*byte).into(),
    };
    value.iter().enumerate().map(escape).collect()
}

/// Several are joined with commas.
fn common_name(name: &Name) -> Option<String> {
    let names = name.iter().filter(|it| it.oid.to_string() == COMMON_NAME);
    Some(names.map(|it| text(&it.value)).collect::<Option<Vec<_>>>()?.join(","))
}

fn alternative_name(name: &GeneralName) -> Option<(SanType, Option<String>)> {
    Some(match name {
        GeneralName::DnsName(name) => (SanType::Dns, Some(name.to_string())),
        GeneralName::Rfc822Name(name) => (SanType::Email, Some(name.to_string())),
        GeneralName::UniformResourceIdentifier(name) => (SanType::Uri, Some(name.to_string())),
        GeneralName::OtherName(name) => (SanType::OtherName, text(&name.value)),
        GeneralName::IpAddress(octets) => {
            let v4 = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
            let ip = v4.or(<[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from));
            (SanType::Ip, ip.ok().map(|ip| ip.to_string()))
        }
        _ => return None,
    })
}

fn text(value: &Any) -> Option<String> {
    let bytes = value.value();
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String => {
            String::from_utf8(bytes.into()).ok()
        }
        Tag::TeletexString => Some(bytes.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let units = bytes.as_chunks().0.iter().copied().map(u16::from_be_bytes);
            char::decode_utf16(units).collect::<Result<_, _>>().ok()
        }
        _ => None,
    }
}
