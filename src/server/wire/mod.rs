//! The bytes of DolphinDB's API protocol, as its open-source clients write and read them.

pub mod reply;
mod request;
#[cfg(test)]
mod tests;

pub use crate::io::exchange::objects::Argument;
pub use request::{Access, Command, Options, Request};

/// Reads bytes as requests, for a fuzzer. Whatever they hold must encode, and decode to the same
/// bytes again.
#[cfg(any(test, fuzzing))]
pub fn check_requests(mut bytes: &[u8]) {
    use crate::value::Value;
    let encoded = |value: &Value| {
        let mut encoder = crate::io::exchange::objects::Encoder::new(
            b"API 0 14\nfunction\nf\n1\n1".to_vec(),
            Options::default().style(),
        );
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
