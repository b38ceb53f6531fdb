//! The bytes of DolphinDB's API protocol, as its open-source clients write and read them.

mod compressed;
mod decode;
mod encode;
mod input;
pub mod reply;
mod request;
#[cfg(test)]
mod tests;

pub use decode::Argument;
pub use request::{Access, Command, Options, Request};

const _: () =
    assert!(cfg!(target_endian = "little"), "columns are read and written as they lie in memory");

/// How deeply tuples, dictionaries and tables may nest, either way.
const MAX_NESTING: usize = 100;

/// The second byte of an object.
mod form {
    pub const SCALAR: u8 = 0;
    pub const VECTOR: u8 = 1;
    pub const PAIR: u8 = 2;
    pub const MATRIX: u8 = 3;
    pub const SET: u8 = 4;
    pub const DICTIONARY: u8 = 5;
    pub const TABLE: u8 = 6;
    pub const CHART: u8 = 7;
}

/// The first bytes of objects that are not the number of a column's type.
mod tag {
    pub const FUNCTION: u8 = 20;
    pub const CODE: u8 = 22;
    pub const COMPRESSED: u8 = 26;
    /// Symbols as a dictionary of texts, and an index for each row.
    pub const INDEXED_SYMBOLS: u8 = 145;
}

/// Reads bytes as requests, for a fuzzer. Whatever they hold must encode, and decode to the same
/// bytes again.
#[cfg(any(test, fuzzing))]
pub fn check_requests(mut bytes: &[u8]) {
    use crate::value::Value;
    let encoded = |value: &Value| {
        let mut encoder =
            encode::Encoder::new(b"API 0 14\nfunction\nf\n1\n1".to_vec(), Options::default());
        encoder.object(value).map(|()| encoder.finish())
    };
    let values = |bytes: &mut &[u8]| match Request::read(bytes, Access::Full).ok()?.command {
        Ok(Command::Upload(variables)) => {
            Some(variables.into_iter().map(|(_, value)| value).collect())
        }
        Ok(Command::Call { arguments, .. }) => Some(arguments),
        _ => Some(Vec::new()),
    };
    Request::read(&mut &*bytes, Access::Login).ok();
    while let Some(arguments) = values(&mut bytes) {
        for argument in arguments {
            let Argument::Value(value) = argument else { continue };
            let first = encoded(&value).expect("what was decoded can be encoded");
            let decoded: Option<Vec<Argument>> = values(&mut &first[..]);
            let Some([Argument::Value(again)]) = decoded.as_deref() else {
                panic!("what was encoded cannot be decoded: {value:?}")
            };
            assert!(
                encoded(again).is_ok_and(|second| second == first),
                "changed by a round trip: {value:?}"
            );
        }
    }
}
