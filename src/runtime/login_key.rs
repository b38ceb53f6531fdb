//! The RSA key under which clients encrypt their user name and password.

use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rsa::PrivateKey;
use rsa::pkcs8::{EncodePublicKey, LineEnding};

use crate::error::{Error, Result, error};

const KEY_BITS: usize = 2048;

/// A key that lasts as long as the process. It is made when it is first needed, since that takes a
/// tenth of a second or so.
#[derive(Default)]
pub struct LoginKey(OnceLock<rsa::Result<PrivateKey>>);

impl LoginKey {
    fn private(&self) -> Result<&PrivateKey> {
        self.0.get_or_init(|| PrivateKey::new(&mut rand::rng(), KEY_BITS)).as_ref().map_err(no_key)
    }

    /// As X.509 PEM.
    pub fn public(&self) -> Result<String> {
        self.private()?.as_public_key().to_public_key_pem(LineEnding::LF).map_err(no_key)
    }

    /// Reads PKCS#1 v1.5 in Base64. Bad padding gives, in the same time, bytes that nobody can
    /// predict, so `None` tells only what the sender knew already: that this is no ciphertext.
    pub fn decrypt(&self, text: &str) -> Option<Vec<u8>> {
        let sealed = BASE64_STANDARD.decode(text.split_ascii_whitespace().collect::<String>());
        self.private().ok()?.pkcs1v15_decrypt(&sealed.ok()?).ok()
    }
}

fn no_key(cause: impl std::fmt::Display) -> Error {
    error!("cannot make a key: {cause}")
}
