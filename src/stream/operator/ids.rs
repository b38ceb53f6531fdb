//! The numbers of an engine's rows and keys, as types that cannot be mistaken for each other.
//!
//! Kernels and columns take plain `u32`, and whole lists convert to that without a copy.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// The place of a row among those that an engine holds. It changes when garbage is collected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct RowId(u32);

/// The number that an engine's [`Keys`](super::Keys) give a key, in order of first arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct KeyId(u32);

macro_rules! conversions {
    ($id:ident) => {
        impl $id {
            pub const FIRST: $id = $id(0);

            #[inline]
            pub fn new(index: usize) -> $id {
                $id(index as u32)
            }

            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }

            #[inline]
            pub fn range(indices: Range<usize>) -> impl Iterator<Item = $id> + Clone {
                (indices.start as u32..indices.end as u32).map($id)
            }

            #[inline]
            pub fn numbers(ids: &[$id]) -> &[u32] {
                bytemuck::cast_slice(ids)
            }

            #[inline]
            pub fn into_numbers(ids: Vec<$id>) -> Vec<u32> {
                bytemuck::cast_vec(ids)
            }

            #[inline]
            pub fn from_numbers(numbers: Vec<u32>) -> Vec<$id> {
                bytemuck::cast_vec(numbers)
            }
        }

        impl From<u32> for $id {
            #[inline]
            fn from(number: u32) -> $id {
                $id(number)
            }
        }

        impl From<$id> for u32 {
            #[inline]
            fn from(id: $id) -> u32 {
                id.0
            }
        }
    };
}

conversions!(RowId);
conversions!(KeyId);

impl RowId {
    /// No row. Taking it from a column gives null.
    pub const NONE: RowId = RowId(crate::column::NO_ROW);
}
