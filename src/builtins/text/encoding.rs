//! Hashes, keys, and bytes as text.

use std::fmt::Write;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};

use crate::builtins::find;
use crate::builtins::shared::{as_bytes, columns_at};
use crate::column::{Column, Native, Scalar, TextWriter, Type, Wide, foreign, with_native};
use crate::error::{Result, bail, error};
use crate::function::{Call, Property, builtins, lift};
use crate::kernels::elementwise::{paired_len, paired_row};
use crate::value::Value;

builtins! {
    /// The MD5 hash of each string, as an INT128.
    /// > md5("abc")
    /// 900150983cd24fb0d6963f7d28e17f72
    "md5(X: text) -> INT128", Elementwise, md5;
    /// One MD5 hash of the stored bytes of all the elements.
    /// > gmd5(["a", "bc"]) == md5("abc")
    /// true
    "gmd5(X) -> INT128", Aggregate, |call| Ok(digest(&all_bytes(call.arg(0), 0)?).into()),
        result_type = |_| Ok(Type::Int128.into());
    /// For each row, the MD5 hash of the stored bytes of that row of every argument.
    /// > rowGmd5(["a", "x"], ["bc", "y"]) == md5(["abc", "xy"])
    /// [true,true]
    "rowGmd5(args...) -> INT128", Elementwise, row_hashes, properties = &[Property::AfterPivot],
        of_row = || find("gmd5"), result_type = |_| Ok(Type::Int128.into());
    /// The CRC-32 of each string, carrying on from `cksum`.
    /// > hex(crc32("6789", crc32("12345")))
    /// cbf43926
    "crc32(str: text, [cksum: numbers = 0]) -> INT", Elementwise, crc32;
    /// The stored bytes in hexadecimal, the most significant first unless `reverse`.
    /// > hex(258)
    /// > hex(258, true)
    /// 00000102
    /// 02010000
    "hex(X, [reverse: bool = false]) -> STRING", Elementwise, hex;
    /// Each string in Base64.
    /// > base64Encode("tick")
    /// dGljaw==
    "base64Encode(X: text) -> STRING", Elementwise, |call| transcode(call, Type::String, to_base64);
    /// The bytes that each Base64 string stands for, as a BLOB.
    /// > string(base64Decode("dGljaw=="))
    /// tick
    "base64Decode(X: text) -> BLOB", Elementwise, |call| transcode(call, Type::Blob, from_base64);
    /// One BLOB for each row of the arguments, to serve as the key of a dictionary or set.
    /// > seen = set(makeKey(`A`B, 1 2))
    /// > makeKey(`A`A, 1 2) in seen
    /// [true,false]
    "makeKey(args...) -> BLOB", Elementwise, make_key, aliases = "makeSortedKey";
}

fn md5(call: &mut Call) -> Result<Value> {
    lift::map(call.arg(0), |column| {
        let texts = as_bytes(column)?;
        Column::from_scalars(Type::Int128, (0..texts.len()).map(|row| digest(texts.bytes(row))))
    })
}

fn crc32(call: &mut Call) -> Result<Value> {
    lift::zip(&[call.arg("str").clone(), call.or_default("cksum").clone()], |columns| {
        let (texts, starts) = (as_bytes(&columns[0])?, columns[1].to_i64s()?);
        let checksum = |row| {
            let start = starts[paired_row(&columns[1], row)] as u32;
            let mut hasher = crc32fast::Hasher::new_with_initial(start);
            hasher.update(texts.bytes(paired_row(&texts, row)));
            hasher.finalize().cast_signed()
        };
        Ok((0..paired_len(&[&texts, &columns[1]])?).map(checksum).collect::<Vec<_>>().into())
    })
}

fn digest(bytes: &[u8]) -> Scalar {
    Scalar::Wide(Type::Int128, Wide::from_bits(u128::from_be_bytes(Md5::digest(bytes).into())))
}

/// An element as it is stored, the least significant byte first.
fn stored_bytes(column: &Column, row: usize) -> Vec<u8> {
    match column.get(row) {
        Scalar::String(_) | Scalar::Symbol(_) => foreign::to_bytes(column.text(row)).into(),
        Scalar::Wide(ty, value) if !ty.is_decimal() => value.bits().to_le_bytes().into(),
        _ => with_native!(column.data(),
            values => bytemuck::bytes_of(&values[row]).into(),
            _ => column.bytes(row).into(),
        ),
    }
}

fn all_bytes(value: &Value, depth: usize) -> Result<Vec<u8>> {
    const DEEPEST: usize = 8;
    if let Value::Tuple(tuple) = value
        && depth < DEEPEST
    {
        let mut bytes = Vec::new();
        for item in &tuple.items {
            bytes.extend(all_bytes(item, depth + 1)?);
        }
        return Ok(bytes);
    }
    let column = value.to_column()?;
    match column.arrays().map_or(&column, |arrays| arrays.values()) {
        values if values.ty() == Type::Any => bail!("tuples may be nested at most {DEEPEST} deep"),
        values => Ok((0..values.len()).flat_map(|row| stored_bytes(values, row)).collect()),
    }
}

fn row_hashes(call: &mut Call) -> Result<Value> {
    let mut columns = Vec::new();
    for index in 0..call.args.len() {
        match call.arg(index) {
            Value::Tuple(tuple) if tuple.columnar => columns.push(call.column(index)?),
            _ => columns.extend(columns_at(call, index)?),
        }
    }
    let hash = |row: usize| {
        let cells =
            columns.iter().map(|column| Value::cell(column, paired_row(column, row))).collect();
        Ok(digest(&all_bytes(&Value::tuple(cells), 0)?))
    };
    let hashes = (0..paired_len(&columns.iter().collect::<Vec<_>>())?)
        .map(hash)
        .collect::<Result<Vec<_>>>()?;
    Ok(Column::from_scalars(Type::Int128, hashes)?.into())
}

fn hex(call: &mut Call) -> Result<Value> {
    let reverse = call.flag("reverse")?;
    lift::map(call.arg(0), |column| {
        if column.ty().is_text() || !column.is_flat() {
            bail!("X must be numbers or binary values, not {}", column.column_type());
        }
        let mut texts = TextWriter::with_rows(column.len())?;
        for row in 0..column.len() {
            let mut bytes = stored_bytes(column, row);
            if !reverse {
                bytes.reverse();
            }
            let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
            let mut digits = nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16));
            texts.write(|text| digits.try_for_each(|digit| text.write_char(digit)))?;
        }
        texts.finish(Type::String)
    })
}

fn transcode(call: &Call, result: Type, convert: fn(&[u8]) -> Result<Vec<u8>>) -> Result<Value> {
    lift::map(call.arg(0), |column| {
        let (texts, mut results) = (as_bytes(column)?, TextWriter::default());
        for row in 0..texts.len() {
            results.push(convert(texts.bytes(row))?)?;
        }
        results.finish(result)
    })
}

fn to_base64(bytes: &[u8]) -> Result<Vec<u8>> {
    Ok(BASE64_STANDARD.encode(bytes).into_bytes())
}

/// The padding need not be right, nor the spare bits of the last digit zero.
fn from_base64(text: &[u8]) -> Result<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone);
    static DECODER: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);
    let digits = text.strip_suffix(b"==").or(text.strip_suffix(b"=")).unwrap_or(text);
    DECODER.decode(digits).map_err(|_| error!("X is not Base64"))
}

/// Numbers are written so that their bytes sort as they do.
fn make_key(call: &mut Call) -> Result<Value> {
    lift::zip(call.args, |columns| {
        let mut keys = TextWriter::default();
        for row in 0..paired_len(&columns.iter().collect::<Vec<_>>())? {
            let mut key = Vec::new();
            for column in columns {
                match column.get(paired_row(column, row)) {
                    Scalar::Int(_, value) => key.extend((value ^ i64::NULL).to_be_bytes()),
                    Scalar::Float(_, value) => key.extend(
                        (value.to_bits() ^ if value < 0.0 { u64::MAX } else { 1 << 63 })
                            .to_be_bytes(),
                    ),
                    Scalar::Wide(_, value) => key.extend(value.bits().to_be_bytes()),
                    text => key.extend(text.as_bytes().unwrap_or_default()),
                }
            }
            keys.push(key)?;
        }
        keys.finish(Type::Blob)
    })
}
