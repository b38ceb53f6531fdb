//! Joins on equal keys, on prefixes, and of every row with every row.

use ahash::AHashMap;

use crate::column::{Column, NO_ROW, memory};
use crate::error::Result;
use crate::kernels::groups::Members;
use crate::kernels::keys::SharedKeys;

/// The rows that a join matches: its row `i` is left row `left[i]` beside right row `right[i]`.
#[derive(Debug, Default)]
pub struct Pairs {
    pub left: Vec<u32>,
    pub right: Vec<u32>,
}

impl Pairs {
    fn with_capacity(pairs: usize) -> Result<Pairs> {
        // The columns gathered afterwards are the larger part of the memory.
        memory::check_rows(pairs, 32)?;
        Ok(Pairs { left: memory::try_vec(pairs)?, right: memory::try_vec(pairs)? })
    }

    fn push(&mut self, left: u32, right: u32) {
        self.left.push(left);
        self.right.push(right);
    }

    /// Every match, in left order and then right order; or with `first_only`, each left row's
    /// first.
    pub fn equal(keys: &SharedKeys, first_only: bool) -> Result<Pairs> {
        let members = Members::new(&keys.right, keys.count);
        let matches = |key: u32| {
            &members.of(key)[..members.of(key).len().min(if first_only { 1 } else { usize::MAX })]
        };
        let mut pairs =
            Pairs::with_capacity(keys.left.iter().map(|&key| matches(key).len()).sum())?;
        for (&key, left) in keys.left.iter().zip(0..) {
            for &right in matches(key) {
                pairs.push(left, right);
            }
        }
        Ok(pairs)
    }

    /// Each left text with every right text that it starts with.
    pub fn prefixed(left: &Column, right: &Column) -> Result<Pairs> {
        let mut rows_of: AHashMap<&[u8], Vec<u32>> = AHashMap::new();
        for row in 0..right.len() {
            rows_of.entry(right.bytes(row)).or_default().push(row as u32);
        }
        let mut lengths: Vec<usize> =
            rows_of.keys().map(|prefix| prefix.len()).filter(|&len| len > 0).collect();
        lengths.sort_unstable();
        lengths.dedup();
        let mut pairs = Pairs::default();
        for row in 0..left.len() {
            let matches =
                lengths.iter().filter_map(|&len| rows_of.get(left.bytes(row).get(..len)?));
            for &right in matches.flatten() {
                pairs.push(row as u32, right);
            }
            memory::check_rows(pairs.left.len(), 32)?;
        }
        Ok(pairs)
    }

    pub fn cross(left_rows: usize, right_rows: usize) -> Result<Pairs> {
        let mut pairs = Pairs::with_capacity(left_rows.saturating_mul(right_rows))?;
        for left in 0..left_rows as u32 {
            for right in 0..right_rows as u32 {
                pairs.push(left, right);
            }
        }
        Ok(pairs)
    }

    /// Gives every left row without a match a pair with `NO_ROW`; with `first_only`, drops all
    /// matches but its first.
    pub fn keeping_left(self, left_rows: usize, first_only: bool) -> Pairs {
        let mut matches = self.left.into_iter().zip(self.right).peekable();
        let mut pairs = Pairs::default();
        for row in 0..left_rows as u32 {
            pairs.push(row, matches.next_if(|pair| pair.0 == row).map_or(NO_ROW, |pair| pair.1));
            while let Some((_, right)) = matches.next_if(|pair| pair.0 == row) {
                if !first_only {
                    pairs.push(row, right);
                }
            }
        }
        pairs
    }

    /// Adds, at the end, every right row without a match.
    pub fn keeping_right(mut self, right_rows: usize) -> Pairs {
        let mut matched = vec![false; right_rows];
        for &row in &self.right {
            if row != NO_ROW {
                matched[row as usize] = true;
            }
        }
        for (is_matched, row) in matched.into_iter().zip(0..) {
            if !is_matched {
                self.push(NO_ROW, row);
            }
        }
        self
    }
}
