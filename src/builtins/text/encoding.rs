//! Hashes, keys, and bytes as text.

use crate::builtins::shared::as_bytes;
use crate::builtins::shared::columns_at;
use md5::{Digest, Md5};

use crate::builtins::find;
use crate::column::{Column, Native, Scalar, Texts, Type, Wide, with_native};
use crate::error::{Result, bail};
use crate::function::{Call, Property, builtins, lift};
use crate::kernels::elementwise::{paired_len, paired_row};
use crate::value::Value;

const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

builtins! {
    /// The MD5 hash of each string, as an INT128.
    "md5(X)", Elementwise, |call| lift::map(call.arg(0), |column| {
        let texts = as_bytes(column)?;
        Column::from_scalars(Type::Int128, (0..texts.len()).map(|row| digest(texts.bytes(row))))
    });
    /// One MD5 hash of the stored bytes of all the elements.
    "gmd5(X)", Aggregate, |call| Ok(digest(&all_bytes(call.arg(0), 0)?).into());
    /// For each row, the MD5 hash of the stored bytes of that row of every argument.
    "rowGmd5(args...)", Elementwise, row_hashes, properties = &[Property::AfterPivot],
        of_row = || find("gmd5");
    /// The CRC-32 of each string, carrying on from `cksum`.
    "crc32(str, [cksum=0])", Elementwise, |call| {
        let start = if call.has(1) { call.arg(1).clone() } else { 0.into() };
        lift::zip(&[call.arg(0).clone(), start], |columns| {
            let (texts, starts) = (as_bytes(&columns[0])?, columns[1].to_i64s()?);
            let checksum = |row| {
                let mut hasher = crc32fast::Hasher::new_with_initial(starts[paired_row(&columns[1], row)] as u32);
                hasher.update(texts.bytes(paired_row(&texts, row)));
                hasher.finalize() as i32
            };
            Ok((0..paired_len(&[&texts, &columns[1]])?).map(checksum).collect::<Vec<_>>().into())
        })
    };
    /// The stored bytes in hexadecimal, the most significant first unless `reverse`.
    "hex(X, [reverse=false])", Elementwise, hex;
    /// Each string in Base64.
    "base64Encode(X)", Elementwise, |call| transcode(call, Type::String, |bytes| Ok(to_base64(bytes)));
    /// The bytes that each Base64 string stands for, as a BLOB.
    "base64Decode(X)", Elementwise, |call| transcode(call, Type::Blob, from_base64);
    /// One BLOB for each row of the arguments, to serve as the key of a dictionary or set.
    "makeKey(args...)", Elementwise, make_key, aliases = "makeSortedKey";
}

fn digest(bytes: &[u8]) -> Scalar {
    Scalar::Wide(Type::Int128, Wide::from_bits(u128::from_be_bytes(Md5::digest(bytes).into())))
}

/// An element as it is stored, the least significant byte first.
fn stored_bytes(column: &Column, row: usize) -> Vec<u8> {
    match column.get(row) {
        Scalar::Wide(ty, value) if !ty.is_decimal() => value.bits().to_le_bytes().into(),
        _ => {
            with_native!(column.data(), values => bytemuck::bytes_of(&values[row]).into(), _ => column.bytes(row).into())
        }
    }
}

fn all_bytes(value: &Value, depth: usize) -> Result<Vec<u8>> {
    const DEEPEST: usize = 8;
    if let Value::Tuple(tuple) = value
        && depth < DEEPEST
    {
        return Ok(tuple
            .items
            .iter()
            .map(|item| all_bytes(item, depth + 1))
            .collect::<Result<Vec<_>>>()?
            .concat());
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
    let reverse = call.optional(1, Call::bool)?.unwrap_or(false);
    lift::map(call.arg(0), |column| {
        if column.ty().is_text() || !column.is_flat() {
            bail!("X must be numbers or binary values, not {}", column.column_type());
        }
        Column::from_strings((0..column.len()).map(|row| {
            let digits = stored_bytes(column, row).into_iter().map(|byte| format!("{byte:02x}"));
            if reverse { digits.collect::<String>() } else { digits.rev().collect() }
        }))
    })
}

fn transcode(call: &Call, result: Type, convert: fn(&[u8]) -> Result<Vec<u8>>) -> Result<Value> {
    lift::map(call.arg(0), |column| {
        let (texts, mut results) = (as_bytes(column)?, Texts::default());
        (0..texts.len()).try_for_each(|row| results.push(convert(texts.bytes(row))?))?;
        Ok(Column::from_texts(result, results))
    })
}

fn to_base64(bytes: &[u8]) -> Vec<u8> {
    let encode = |chunk: &[u8]| {
        let bits = chunk
            .iter()
            .zip([16, 8, 0])
            .fold(0, |bits, (&byte, shift)| bits | usize::from(byte) << shift);
        [0, 1, 2, 3]
            .map(|at| if at <= chunk.len() { BASE64[bits >> (18 - 6 * at) & 63] } else { b'=' })
    };
    bytes.chunks(3).flat_map(encode).collect()
}

fn from_base64(text: &[u8]) -> Result<Vec<u8>> {
    let digits = text.strip_suffix(b"==").or(text.strip_suffix(b"=")).unwrap_or(text);
    let mut bytes = Vec::with_capacity(digits.len());
    for chunk in digits.chunks(4) {
        let add = |bits: u32, (digit, shift)| {
            Some(bits | (BASE64.iter().position(|known| known == digit)? as u32) << shift)
        };
        match chunk.iter().zip([18, 12, 6, 0]).try_fold(0, add) {
            Some(bits) if chunk.len() > 1 => bytes.extend(&bits.to_be_bytes()[1..chunk.len()]),
            _ => bail!("X is not Base64"),
        }
    }
    Ok(bytes)
}

/// Numbers are written so that their bytes sort as they do.
fn make_key(call: &mut Call) -> Result<Value> {
    lift::zip(call.args, |columns| {
        let mut keys = Texts::default();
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
        Ok(Column::from_texts(Type::Blob, keys))
    })
}
