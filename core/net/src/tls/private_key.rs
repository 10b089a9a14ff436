//! The server's key: PKCS #8, PKCS #1 or SEC 1, in the clear or under a password.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use md5::{Digest, Md5};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::PrivateKeyDer;
use warren_config::KeyPassword;

use super::pem::{self, Section};

const WRONG_PASSWORD: &str = "cannot be decrypted with the password";
const UNKNOWN_CIPHER: &str =
    "is encrypted in a way that warren lacks; convert it with `openssl pkcs8 -topk8 -v2 aes256`";

/// The first key in a PEM file.
pub(super) fn read(
    file: &[u8],
    password: Option<&KeyPassword>,
) -> Result<PrivateKeyDer<'static>, String> {
    let mut sections = pem::sections(file)?.into_iter();
    let Section { label, dek_info, der } =
        sections.find(|it| it.label.ends_with("PRIVATE KEY")).ok_or("holds no PEM private key")?;
    if dek_info.is_none() && label != "ENCRYPTED PRIVATE KEY" {
        return Ok(der.try_into()?);
    }
    let password = password.ok_or("is encrypted, and no password is set")?.0.as_bytes();
    let plain = match dek_info {
        Some(dek_info) => decrypt_traditional(&dek_info, der, password)?,
        None => {
            let info = EncryptedPrivateKeyInfoRef::try_from(&der[..]).or(Err(UNKNOWN_CIPHER))?;
            info.decrypt(password).or(Err(WRONG_PASSWORD))?.as_bytes().to_vec()
        }
    };
    Ok(plain.try_into().or(Err(WRONG_PASSWORD))?)
}

/// What `openssl genrsa -aes256` wrote before OpenSSL 3.
fn decrypt_traditional(
    dek_info: &str,
    der: Vec<u8>,
    password: &[u8],
) -> Result<Vec<u8>, &'static str> {
    let (cipher, hex) = dek_info.split_once(',').ok_or(UNKNOWN_CIPHER)?;
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let iv: Vec<u8> = (0..hex.len()).step_by(2).map_while(byte).collect();
    let salt = iv.get(..8).ok_or(UNKNOWN_CIPHER)?;
    let first = Md5::digest([password, salt].concat());
    let key = [first, Md5::digest([&first, password, salt].concat())].concat();
    match cipher {
        "AES-128-CBC" => decrypt_cbc::<aes::Aes128>(&key[..16], &iv, der),
        "AES-192-CBC" => decrypt_cbc::<aes::Aes192>(&key[..24], &iv, der),
        "AES-256-CBC" => decrypt_cbc::<aes::Aes256>(&key, &iv, der),
        "DES-EDE3-CBC" => decrypt_cbc::<des::TdesEde3>(&key[..24], &iv, der),
        _ => Err(UNKNOWN_CIPHER),
    }
}

fn decrypt_cbc<C: BlockCipherDecrypt + KeyInit>(
    key: &[u8],
    iv: &[u8],
    mut data: Vec<u8>,
) -> Result<Vec<u8>, &'static str> {
    let cipher = cbc::Decryptor::<C>::new_from_slices(key, iv).or(Err(UNKNOWN_CIPHER))?;
    Ok(cipher.decrypt_padded::<Pkcs7>(&mut data).or(Err(WRONG_PASSWORD))?.to_vec())
}
