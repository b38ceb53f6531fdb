//! The hash that assigns values to buckets and partitions. It is the one that DolphinDB's open
//! clients use.

use crate::column::{Column, Scalar};

/// MurmurHash2 with a seed of zero.
fn murmur(bytes: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, rest) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(bytes.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX)
    });
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)))
            .wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}

/// A value's bucket, or -1 for a null number.
#[inline]
pub fn bucket(value: &Scalar, count: u32) -> i32 {
    match value {
        Scalar::Symbol(_) | Scalar::String(_) | Scalar::Blob(_) => {
            (murmur(value.as_bytes().unwrap_or_default()) % count) as i32
        }
        Scalar::Wide(_, wide) => (murmur(&wide.bits().to_le_bytes()) % count) as i32,
        Scalar::Int(ty, number) if !value.is_null() && ty.width() == 8 => {
            (*number as u64 % u64::from(count)) as i32
        }
        Scalar::Int(_, number) if !value.is_null() => (*number as u32 % count) as i32,
        Scalar::Float(_, number) if !value.is_null() => {
            (murmur(&number.to_le_bytes()) % count) as i32
        }
        _ => -1,
    }
}

pub fn buckets(column: &Column, count: u32) -> Vec<i32> {
    column.scalars().map(|value| bucket(&value, count)).collect()
}
