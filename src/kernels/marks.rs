//! Picking rows out of a block without a branch for each.

/// Some rows of a block, which iterates over them in order. Where few rows in no pattern need more
/// work, a loop marks them and a second does that work, since a branch would often be missed.
#[derive(Clone, Copy, Default)]
pub struct Marks(u64);

impl Marks {
    /// The most rows that a block may have.
    pub const ROWS: usize = u64::BITS as usize;

    #[inline(always)]
    pub fn mark_if(&mut self, row: usize, condition: bool) {
        debug_assert!(row < Marks::ROWS);
        self.0 |= u64::from(condition) << row;
    }
}

impl IntoIterator for Marks {
    type Item = usize;
    type IntoIter = Marked;

    fn into_iter(self) -> Marked {
        Marked(self.0)
    }
}

#[derive(Clone)]
pub struct Marked(u64);

impl Iterator for Marked {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let row = self.0.trailing_zeros() as usize;
        (self.0 != 0).then(|| {
            self.0 &= self.0 - 1;
            row
        })
    }
}
