//! Which right row an as-of join takes. The options and their ties are those of pandas'
//! `merge_asof`.

/// Where the right row lies in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// The last that is not later.
    Backward,
    /// The first that is not earlier.
    Forward,
    /// The nearer of those two, and the earlier if they are equally far.
    Nearest,
}

/// The options of an as-of join, whose distances in time are of type `D`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rule<D = u64> {
    pub direction: Direction,
    /// The greatest distance that matches.
    pub tolerance: Option<D>,
    pub allows_exact: bool,
}

/// The distance between two times, unless one is null.
#[inline]
pub fn distance(a: i64, b: i64) -> Option<u64> {
    (a.min(b) != crate::column::NULL_I64).then(|| a.abs_diff(b))
}

impl<D: Copy + PartialOrd> Rule<D> {
    /// Whether it takes the row that DolphinDB's join does, or none if that is too far.
    #[inline]
    pub fn takes_current_row(&self) -> bool {
        self.direction == Direction::Backward && self.allows_exact
    }

    #[inline]
    pub fn tolerates(&self, distance: Option<D>) -> bool {
        self.tolerance.is_none_or(|most| distance.is_some_and(|distance| distance <= most))
    }

    /// The partner of a left row. `around` gives the last right row of its key that is not after a
    /// time and the row after that, where no time is before every row.
    #[inline]
    pub fn choose<R: Copy>(
        &self,
        time: i64,
        mut around: impl FnMut(Option<i64>) -> [Option<R>; 2],
        distance: impl Fn(R) -> Option<D>,
    ) -> Option<R> {
        let (up_to, before) = (Some(time), time.checked_sub(1));
        let [backward, forward] = if self.allows_exact { [up_to, before] } else { [before, up_to] };
        let chosen = match self.direction {
            Direction::Backward => around(backward)[0],
            Direction::Forward => around(forward)[1],
            Direction::Nearest => match (around(backward)[0], around(forward)[1]) {
                (Some(earlier), Some(later)) => match (distance(earlier), distance(later)) {
                    (back, Some(ahead)) if back.is_none_or(|back| ahead < back) => Some(later),
                    _ => Some(earlier),
                },
                (earlier, later) => earlier.or(later),
            },
        };
        chosen.filter(|&row| self.tolerance.is_none() || self.tolerates(distance(row)))
    }
}
