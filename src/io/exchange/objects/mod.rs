//! Values as bytes, in DolphinDB's own format: on the wire, and in the files of `writeObject`.

mod compressed;
mod decode;
mod encode;
mod input;

use std::io::BufRead;

pub use self::decode::{Argument, Decoder};
pub use self::encode::{Encoder, Style, length_bytes};
pub use self::input::Input;
use crate::column::{Column, Type};
use crate::error::{Result, unsupported};
use crate::value::Value;

const _: () =
    assert!(cfg!(target_endian = "little"), "columns are read and written as they lie in memory");

/// How deeply tuples, dictionaries and tables may nest, either way.
pub const MAX_NESTING: usize = 100;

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

/// A value for a file, from which it must read back as itself.
pub fn object_bytes(value: &Value) -> Result<Vec<u8>> {
    let mut encoder = Encoder::new(Vec::new(), Style { only_data: true, ..Style::default() });
    encoder.object(value).map(|()| encoder.finish())
}

pub fn read_object(file: &mut dyn BufRead) -> Result<Value> {
    let mut decoder = Decoder::new(Input::of_file(file), false);
    match (decoder.argument()?, decoder.refusal) {
        (_, Some(refusal)) => Err(refusal),
        (Argument::Value(value), _) => Ok(value),
        (Argument::Source(_), _) => unsupported!("reading a function or metacode is not supported"),
    }
}

/// A vector's values, with nothing before them.
pub fn element_bytes(column: &Column) -> Result<Vec<u8>> {
    let mut encoder = Encoder::new(Vec::new(), Style::default());
    encoder.elements(column).map(|()| encoder.finish())
}

pub fn read_elements(file: &mut dyn BufRead, ty: Type, count: usize) -> Result<Column> {
    let mut decoder = Decoder::new(Input::of_file(file), false);
    let column = decoder.elements(ty, count, 0)?;
    decoder.refusal.map_or(Ok(column), Err)
}
