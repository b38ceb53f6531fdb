//! Scripts as people save them: byte order marks, UTF-16, Windows line ends and comments in other
//! encodings.

use std::borrow::Cow;

use encoding_rs::UTF_8;

/// Text that is ready to parse.
pub struct Decoded {
    /// Lines end in `\n`. A byte that is not UTF-8 is U+FFFD, which only a comment may hold.
    pub text: String,
    /// The number of the first line: 1, unless an editor sent `line://<n>` ahead of the script.
    pub first_line: u32,
}

pub fn decode(bytes: &[u8]) -> Decoded {
    // A byte order mark overrides the encoding.
    let (text, _, _) = UTF_8.decode(bytes);
    let text = with_plain_line_ends(&text).into_owned();
    match split_line_mark(&text) {
        Some((first_line, rest)) => Decoded { text: rest.to_owned(), first_line },
        None => Decoded { text, first_line: 1 },
    }
}

pub fn with_plain_line_ends(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

fn split_line_mark(text: &str) -> Option<(u32, &str)> {
    let (number, rest) = text.strip_prefix("line://")?.split_once('\n')?;
    Some((number.trim().parse().ok()?, rest))
}
