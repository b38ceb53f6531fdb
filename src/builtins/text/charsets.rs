//! Converting text between encodings.

use std::borrow::Cow;

use encoding_rs::{Encoding, REPLACEMENT, UTF_16BE, UTF_16LE};

use crate::builtins::shared::as_bytes;
use crate::column::{Column, TextWriter, Type, foreign};
use crate::error::{Result, bail, unsupported};
use crate::function::{Call, builtins, lift};
use crate::value::Value;

builtins! {
    /// Converts text from one encoding to another. A table's other columns stay as they are.
    /// > base64Encode(convertEncode("价", "utf-8", "gbk"))
    /// vNs=
    "convertEncode(str: text, srcEncode: string, destEncode: string) -> text",
        Elementwise, |call| convert(call, Charset::at(call, 1)?, Charset::at(call, 2)?);
    /// Converts text from UTF-8 to another encoding.
    /// > strlen(fromUTF8("价格", "gbk"))
    /// 4
    "fromUTF8(str: text, encode: string) -> text",
        Elementwise, |call| convert(call, UTF_8, Charset::at(call, 1)?);
    /// Converts text to UTF-8 from another encoding, such as that of a file that was loaded.
    /// > toUTF8(fromUTF8("价格", "gbk"), "gbk")
    /// 价格
    "toUTF8(str: text, encode: string) -> text",
        Elementwise, |call| convert(call, Charset::at(call, 1)?, UTF_8);
}

#[derive(Clone, Copy)]
enum Charset {
    Standard(&'static Encoding),
    /// Each byte is the character of that number, up to a last one. The web's standard takes the
    /// names of these for Windows-1252.
    Direct(&'static str, u8),
}

const UTF_8: Charset = Charset::Standard(&encoding_rs::UTF_8_INIT);

impl Charset {
    fn at(call: &Call, position: usize) -> Result<Charset> {
        let name = call.string(position)?.to_lowercase();
        let label = match name.as_str() {
            "ascii" | "us-ascii" => return Ok(Charset::Direct("ASCII", 0x7F)),
            "latin1" | "iso-8859-1" | "iso8859-1" => return Ok(Charset::Direct("Latin-1", 0xFF)),
            // Names that iconv knows.
            "euc-cn" | "euccn" | "cp936" => "gbk",
            "cp950" => "big5",
            "cp932" => "shift_jis",
            "cp949" => "euc-kr",
            label => label,
        };
        match Encoding::for_label(label.as_bytes()).filter(|&found| found != REPLACEMENT) {
            Some(encoding) => Ok(Charset::Standard(encoding)),
            None => unsupported!("the encoding '{name}' is not supported"),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Charset::Standard(encoding) => encoding.name(),
            Charset::Direct(name, _) => name,
        }
    }

    fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            Charset::Standard(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes)
            }
            Charset::Direct(_, last) => {
                bytes.iter().map(|&byte| (byte <= last).then_some(char::from(byte))).collect()
            }
        }
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Charset::Standard(encoding) if encoding == UTF_16LE => {
                Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
            }
            Charset::Standard(encoding) if encoding == UTF_16BE => {
                Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
            }
            Charset::Standard(encoding) => {
                let (bytes, _, has_gaps) = encoding.encode(text);
                (!has_gaps).then(|| bytes.into_owned())
            }
            Charset::Direct(_, last) => text
                .chars()
                .map(|own| u8::try_from(own).ok().filter(|&byte| byte <= last))
                .collect(),
        }
    }
}

fn convert(call: &Call, from: Charset, to: Charset) -> Result<Value> {
    let is_table = matches!(call.arg(0), Value::Table(_));
    lift::map(call.arg(0), |column: &Column| {
        if is_table && !column.ty().is_text() {
            return Ok(column.clone());
        }
        let (sources, mut results) = (as_bytes(column)?, TextWriter::with_rows(column.len())?);
        for row in 0..sources.len() {
            let Some(text) = from.decode(sources.bytes(row)) else {
                let shown = String::from_utf8_lossy(sources.bytes(row));
                bail!("the text '{shown:.40}' is not {}", from.name())
            };
            let Some(bytes) = to.encode(&text) else {
                bail!("{} lacks a character of '{text:.40}'", to.name())
            };
            results.push(&*foreign::from_bytes(&bytes))?;
        }
        results.finish(if column.ty() == Type::Symbol { Type::Symbol } else { Type::String })
    })
}
