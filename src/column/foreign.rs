//! Bytes that are not UTF-8, inside a STRING.
//!
//! DolphinDB's strings are any bytes, and scripts load GBK text first and convert it afterwards.
//! Here all text is UTF-8, so each such byte is held as a private-use character, and becomes the
//! byte again when it is converted or written.

use std::borrow::Cow;

/// The byte `b`, which is never ASCII, is held as the character `BASE + b`.
const BASE: u32 = 0x10_FE00;
/// The first of such a character's four bytes. No character of any language starts with it.
const LEAD: u8 = 0xF4;

fn held_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn is_held(character: char) -> bool {
    held_byte(character).is_some()
}

fn holder(byte: u8) -> char {
    char::from_u32(BASE + u32::from(byte)).unwrap_or_default()
}

/// A quick test that rules out nearly all other text.
#[inline]
pub fn may_be_in(text: &[u8]) -> bool {
    memchr::memchr(LEAD, text).is_some()
}

/// Any bytes as text, from which [`to_bytes`] gives them back.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if !may_be_in(bytes)
        && let Some(text) =
            encoding_rs::UTF_8.decode_without_bom_handling_and_without_replacement(bytes)
    {
        return text;
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_held(character) {
                text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(holder));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().iter().copied().map(holder));
    }
    text.into()
}

/// The bytes that a STRING stands for.
#[inline]
pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if !may_be_in(text.as_bytes()) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match held_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::IndexedRandom;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn any_bytes_come_back_and_plain_text_is_untouched() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let pieces: [&[u8]; 7] = [
            b"a",
            b"\xD0",
            b"\xFF",
            b"\xF4\x8F",
            b"\xBA",
            "值".as_bytes(),
            "\u{10FE80}".as_bytes(),
        ];
        for _ in 0..2000 {
            let bytes = [(); 6].map(|()| *pieces.choose(&mut random).unwrap()).concat();
            assert_eq!(to_bytes(&from_bytes(&bytes)), bytes);
        }
        assert_eq!(from_bytes("值 \u{10FFFF}".as_bytes()), "值 \u{10FFFF}");
    }
}
