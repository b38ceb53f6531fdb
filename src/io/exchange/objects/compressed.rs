//! Compressed columns: blocks that expand to the bytes which a plain vector would have had.

use super::decode::column_type;
use super::input::Input;
use crate::column::{ColumnType, Type, memory};
use crate::error::{Error, Result, bail, unsupported};

/// The most that one block expands to.
const BLOCK_BYTES: usize = 1 << 16;
/// The part of the header that the size counts.
const COUNTED_HEADER: usize = 20;
const LZ4: u8 = 1;
const DELTA: u8 = 2;

/// The type, the number of rows and the plain bytes.
pub fn expand(input: &mut Input) -> Result<(ColumnType, usize, Vec<u8>)> {
    let (size, _columns) = (input.length()?, input.number::<i32>()?);
    let [_version, _endianness, _charset, method, tag, _width] = input.number::<[u8; 6]>()?;
    let (scale, _extra) = (input.number::<i16>()?, input.number::<i32>()?);
    let (rows, _checksum) = (input.length()?, input.number::<i32>()?);
    let mut ty = column_type(tag)?;
    ty.element = ty.element.with_scale(scale.into())?;
    if matches!(ty.element, Type::Any | Type::Void) {
        unsupported!("a compressed column of {ty} is not supported");
    }
    let Some(mut left) = size.checked_sub(COUNTED_HEADER) else {
        bail!("a compressed column cannot be {size} bytes")
    };
    let (mut plain, mut scratch) = (Vec::new(), Vec::new());
    while left > 0 {
        let length = input.length()?;
        left = left
            .checked_sub(4 + length)
            .ok_or_else(|| Error::new("a compressed block overruns its column"))?;
        let block = input.numbers::<u8>(length)?;
        let expanded = match method {
            LZ4 => {
                scratch.resize(BLOCK_BYTES, 0);
                let length = lz4_flex::block::decompress_into(&block, &mut scratch)
                    .map_err(|cause| Error::new(format!("an LZ4 block is damaged: {cause}")))?;
                &scratch[..length]
            }
            DELTA if !ty.array && matches!(ty.element.width(), 2 | 4 | 8) => {
                scratch.clear();
                undo_deltas(
                    &mut Bits { words: block.as_chunks().0, at: 0 },
                    ty.element.width(),
                    &mut scratch,
                )
                .ok_or_else(|| Error::new("a delta block is damaged"))?;
                &scratch[..]
            }
            _ => unsupported!("the compression method {method} is not supported for {ty}"),
        };
        input.charge(expanded.len().saturating_sub(length))?;
        memory::check(plain.len())?;
        plain.extend_from_slice(expanded);
    }
    Ok((ty, rows, plain))
}

/// Bits from 64-bit words, highest first.
#[derive(Clone)]
struct Bits<'a> {
    words: &'a [[u8; 8]],
    at: usize,
}

impl Bits<'_> {
    /// From 1 to 64 bits.
    fn take(&mut self, count: usize) -> Option<u64> {
        let word =
            |bit: usize| self.words.get(bit / 64).map(|word| u128::from(u64::from_le_bytes(*word)));
        let both = word(self.at)? << 64 | word(self.at + count - 1)?;
        let bits = (both << (self.at % 64) >> (128 - count)) as u64;
        self.at += count;
        Some(bits)
    }

    fn is_at_end_mark(&self) -> bool {
        let mut ahead = self.clone();
        ahead.take(6) == Some(0b11_1110) && ahead.take(64) == Some(u64::MAX)
    }
}

/// A block holds its first value, then a difference, then changes of the difference in as few bits
/// as they need.
fn undo_deltas(bits: &mut Bits, width: usize, plain: &mut Vec<u8>) -> Option<()> {
    const CHANGE_BITS: [usize; 5] = [7, 9, 16, 32, 64];
    let signed = |zigzag: u64| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
    let null = i64::MIN >> (64 - 8 * width);
    let (mut seen, mut value, mut delta) = (0, 0_i64, 0_i64);
    while !bits.is_at_end_mark() {
        let is_null = if seen < 2 {
            let is_null = bits.take(1)? == 0;
            if !is_null {
                delta = signed(bits.take(8 * width)?);
                seen += 1;
            }
            is_null
        } else {
            let mut ones = 0;
            while ones <= CHANGE_BITS.len() && bits.take(1)? == 1 {
                ones += 1;
            }
            if let Some(&count) = ones.checked_sub(1).and_then(|class| CHANGE_BITS.get(class)) {
                delta = delta.wrapping_add(signed(bits.take(count)?.wrapping_add(1)));
            }
            ones > CHANGE_BITS.len()
        };
        if !is_null {
            value = value.wrapping_add(delta);
        }
        plain.extend_from_slice(&if is_null { null } else { value }.to_le_bytes()[..width]);
        if plain.len() > BLOCK_BYTES {
            return None;
        }
    }
    Some(())
}
