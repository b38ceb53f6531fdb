//! Summaries of several series, or of several short rows, at once: one to each lane of the vector
//! registers.
//!
//! Each field of a summary is kept in an array with a place for each series. The loops over those
//! places call the summary's own `push` and `merge`, in the order that `ring` does, and the
//! compiler turns them into vector instructions. So the results are the same, bit for bit, on any
//! processor. It does so only if those methods and the report have no branches.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::slice;

use super::compute_type::{ComputeType, Row};
use super::summary::Summary;
use crate::column::vectorised;

/// How many series go together.
pub const LANES: usize = 8;

/// One field, of every series.
pub type Lanes = [u64; LANES];

/// The widest summary that is worth keeping in lanes, in words.
const MOST_WORDS: usize = 12;

/// Room for any summary of every series.
type Words = [Lanes; MOST_WORDS];

/// A value as words of eight bytes. Without its own methods, it is too wide for lanes.
pub trait Lanewise: Default {
    const WORDS: usize = MOST_WORDS + 1;
    const FITS: bool = Self::WORDS <= MOST_WORDS;

    fn load(&mut self, _words: &[Lanes], _lane: usize) {}
    fn store(&self, _words: &mut [Lanes], _lane: usize) {}
    /// Becomes the other value if the condition holds, with no branch.
    fn choose(&mut self, _condition: bool, _other: &Self) {}

    #[inline(always)]
    fn of_lane(words: &[Lanes], lane: usize) -> Self {
        let mut value = Self::default();
        value.load(words, lane);
        value
    }
}

macro_rules! words {
    ($($ty:ty: $from_word:expr, $to_word:expr;)*) => {$(
        impl Lanewise for $ty {
            const WORDS: usize = 1;

            #[inline(always)]
            fn load(&mut self, words: &[Lanes], lane: usize) {
                *self = $from_word(words[0][lane]);
            }

            #[inline(always)]
            fn store(&self, words: &mut [Lanes], lane: usize) {
                words[0][lane] = $to_word(*self);
            }

            #[inline(always)]
            fn choose(&mut self, condition: bool, other: &Self) {
                *self = select_unpredictable(condition, *other, *self);
            }
        }
    )*};
}

words! {
    f64: f64::from_bits, f64::to_bits;
    i64: u64::cast_signed, i64::cast_unsigned;
    bool: |word| word != 0, u64::from;
}

impl Lanewise for i128 {}
impl Lanewise for Vec<u8> {}

/// The body of an `impl Lanewise`, given the fields that are in use and their types.
macro_rules! fields {
    ($($field:tt $([$index:literal])?: $ty:ty),+) => {
        const WORDS: usize = 0 $(+ <$ty as Lanewise>::WORDS)+;

        #[inline(always)]
        fn load(&mut self, mut _words: &[$crate::kernels::stats::lanes::Lanes], lane: usize) {
            $(
                self.$field$([$index])?.load(_words, lane);
                _words = &_words[<$ty as Lanewise>::WORDS..];
            )+
        }

        #[inline(always)]
        fn store(&self, mut _words: &mut [$crate::kernels::stats::lanes::Lanes], lane: usize) {
            $(
                self.$field$([$index])?.store(_words, lane);
                _words = &mut _words[<$ty as Lanewise>::WORDS..];
            )+
        }

        #[inline(always)]
        fn choose(&mut self, condition: bool, other: &Self) {
            $(self.$field$([$index])?.choose(condition, &other.$field$([$index])?);)+
        }
    };
}

pub(super) use fields;

impl<A: Lanewise, B: Lanewise> Lanewise for (A, B) {
    fields!(0: A, 1: B);
}

/// Up to [`LANES`] series side by side, and the room that their windows take.
#[derive(Default)]
pub struct Tile {
    /// The words of each row.
    rows: Vec<Lanes>,
    /// For each row of the last round, the summary of it and the rest of that round.
    older: Vec<Lanes>,
    results: Vec<Lanes>,
}

impl Tile {
    /// Takes in some series. What a shorter one leaves in its lane affects only results past its
    /// end.
    pub fn fill<T: Lanewise>(&mut self, series: [&[T]; LANES]) {
        let len = series.iter().map(|rows| rows.len()).max().unwrap_or(0);
        self.rows.resize(len * T::WORDS, [0; LANES]);
        self.results.resize(len, [0; LANES]);
        let shortest = series.iter().map(|rows| rows.len()).min().unwrap_or(0);
        let (together, apart) = self.rows.split_at_mut(shortest * T::WORDS);
        let starts = series.map(|rows| &rows[..shortest]);
        for (row, words) in (0..shortest).zip(together.chunks_exact_mut(T::WORDS)) {
            for (lane, rows) in starts.iter().enumerate() {
                rows[row].store(words, lane);
            }
        }
        for (lane, rows) in series.iter().enumerate() {
            for (row, words) in rows[shortest..].iter().zip(apart.chunks_exact_mut(T::WORDS)) {
                row.store(words, lane);
            }
        }
    }

    /// The results of some rows of one series, which each take one word.
    #[inline]
    pub fn results<O: Lanewise>(&self, lane: usize, rows: Range<usize>) -> impl Iterator<Item = O> {
        self.results[rows].iter().map(move |word| O::of_lane(slice::from_ref(word), lane % LANES))
    }
}

vectorised! {
    /// Reports the summary of each row and the `length - 1` before it.
    pub fn summarise<S: Summary, O: ComputeType, F: Fn(&S) -> O>(
        tile: &mut Tile,
        length: usize,
        report: &F,
    ) {
        let empty = empty::<S>();
        tile.older.clear();
        for _ in 0..=length {
            tile.older.extend_from_slice(&empty[..S::WORDS]);
        }
        let rounds = tile.rows.chunks(length * S::In::WORDS);
        for (round, results) in rounds.zip(tile.results.chunks_mut(length)) {
            let (rows, mut newer) = (round.chunks_exact(S::In::WORDS), empty);
            let olders = tile.older.chunks_exact(S::WORDS).skip(1);
            for ((row, older), result) in rows.clone().zip(olders).zip(results) {
                *result = advance(&local(row), &local(older), &mut newer, report);
            }
            for (place, row) in rows.enumerate().skip(1).rev() {
                let (suffix, later) = tile.older[place * S::WORDS..].split_at_mut(S::WORDS);
                let summaries = prepend::<S>(&local(row), &local(&later[..S::WORDS]));
                suffix.copy_from_slice(&summaries[..S::WORDS]);
            }
        }
    }
}

vectorised! {
    /// Reports the summary of each row of `width` values, [`LANES`] rows at a time. Any that
    /// remain are left to the caller.
    pub fn summarise_rows<S: Summary, O: ComputeType, F: Fn(&S) -> O>(
        values: &[S::In],
        width: usize,
        report: &F,
        results: &mut Vec<O>,
    ) {
        for rows in values.chunks_exact(LANES * width) {
            let rows: [_; LANES] = std::array::from_fn(|lane| &rows[lane * width..][..width]);
            let (mut summaries, mut words) = (empty::<S>(), [[0; LANES]; MOST_WORDS]);
            for place in 0..width {
                for (lane, row) in rows.iter().enumerate() {
                    row[place].store(&mut words, lane);
                }
                for lane in 0..LANES {
                    pushed(S::of_lane(&summaries, lane), &S::In::of_lane(&words, lane))
                        .store(&mut summaries, lane);
                }
            }
            results.extend(std::array::from_fn::<_, LANES, _>(
                #[inline(always)]
                |lane| report(&S::of_lane(&summaries, lane)),
            ));
        }
    }
}

#[inline(always)]
fn empty<S: Summary>() -> Words {
    let mut words = [[0; LANES]; MOST_WORDS];
    for lane in 0..LANES {
        S::default().store(&mut words, lane);
    }
    words
}

/// The compiler can tell that a local copy overlaps nothing, and only then reorders the lanes'
/// work.
#[inline(always)]
fn local(words: &[Lanes]) -> Words {
    let mut copy = [[0; LANES]; MOST_WORDS];
    copy[..words.len()].copy_from_slice(words);
    copy
}

/// As [`Summary::push`], with no branch.
#[inline(always)]
fn pushed<S: Summary>(before: S, row: &S::In) -> S {
    let mut after = before.clone();
    after.add(row);
    after.choose(S::SKIPS_NULLS & row.is_null(), &before);
    after
}

#[inline(always)]
fn advance<S: Summary, O: ComputeType>(
    row: &[Lanes],
    older: &[Lanes],
    newer: &mut [Lanes],
    report: impl Fn(&S) -> O,
) -> Lanes {
    let mut result = [[0; LANES]];
    for lane in 0..LANES {
        let mut window = S::of_lane(older, lane);
        let recent = pushed(S::of_lane(newer, lane), &S::In::of_lane(row, lane));
        recent.store(newer, lane);
        window.merge(&recent);
        report(&window).store(&mut result, lane);
    }
    result[0]
}

#[inline(always)]
fn prepend<S: Summary>(row: &[Lanes], later: &[Lanes]) -> Words {
    let mut suffix = [[0; LANES]; MOST_WORDS];
    for lane in 0..LANES {
        let mut summary = pushed(S::default(), &S::In::of_lane(row, lane));
        summary.merge(&S::of_lane(later, lane));
        summary.store(&mut suffix, lane);
    }
    suffix
}
