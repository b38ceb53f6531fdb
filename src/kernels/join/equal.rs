//! Joins on equal keys and on prefixes.

use ahash::AHashMap;
use rayon::prelude::*;

use crate::column::{Column, NO_ROW, PARALLEL_ROWS, Type, gather, memory};
use crate::error::Result;
use crate::kernels::compare::true_rows;
use crate::kernels::groups::Members;

/// The rows that a join matches: its row `i` is left row `left[i]` beside right row `right[i]`.
#[derive(Debug, Default)]
pub struct Pairs {
    pub left: Vec<u32>,
    pub right: Vec<u32>,
}

impl Pairs {
    fn push(&mut self, left: u32, right: u32) {
        self.left.push(left);
        self.right.push(right);
    }

    /// Each left row that has found a right one.
    pub fn of_found(found: &[u32]) -> Pairs {
        let is_found = |&row: &u32| i8::from(row != NO_ROW);
        let mask: Vec<i8> = found.par_iter().with_min_len(PARALLEL_ROWS).map(is_found).collect();
        let left = true_rows(&Column::new(Type::Bool, mask));
        Pairs { right: gather(found, &left, NO_ROW), left }
    }

    /// Each left row with every right row of its key, in left order and then right order.
    pub fn equal(left_keys: &[u32], right: &Members) -> Result<Pairs> {
        let count = |keys: &[u32]| keys.iter().map(|&key| right.range(key).len()).sum();
        let counts: Vec<usize> = left_keys.par_chunks(PARALLEL_ROWS).map(count).collect();
        // The columns gathered afterwards are the larger part of the memory.
        let total = counts.iter().sum();
        memory::check_rows(total, 32)?;
        let mut pairs = Pairs { left: vec![0; total], right: vec![0; total] };
        let (mut lefts, mut rights) = (&mut pairs.left[..], &mut pairs.right[..]);
        let place =
            |&count: &usize| Some((lefts.split_off_mut(..count)?, rights.split_off_mut(..count)?));
        let places: Vec<_> = counts.iter().filter_map(place).collect();
        left_keys.par_chunks(PARALLEL_ROWS).zip(places).enumerate().for_each(
            |(part, (keys, (lefts, rights)))| {
                let mut next = 0;
                for (&key, left) in keys.iter().zip((part * PARALLEL_ROWS) as u32..) {
                    for &row in right.of(key) {
                        (lefts[next], rights[next], next) = (left, row, next + 1);
                    }
                }
            },
        );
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
