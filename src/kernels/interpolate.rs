//! Estimates the nulls of a series from the values around them.

use crate::column::Native;
use crate::error::{Result, bail};

/// A polynomial through more points than this is rounding noise.
const MAX_POLYNOMIAL_POINTS: usize = 1000;

/// How a gap is filled from the values around it.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Linear,
    /// The value before.
    Pad,
    Nearest,
    /// The polynomial through all the values.
    Polynomial,
}

/// Which nulls are filled: those between values, those at the ends, or all.
#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    Anywhere,
    Inside,
    Outside,
}

/// A method of filling gaps, with its limits.
#[derive(Clone, Copy)]
pub struct Interpolation {
    pub method: Method,
    /// How far from a value a null may be, in each direction that is filled.
    pub limit: usize,
    pub forward: bool,
    pub backward: bool,
    pub area: Area,
}

/// `index` gives each row's place along the axis, which is otherwise its number.
pub fn interpolate(values: &[f64], index: Option<&[f64]>, how: Interpolation) -> Result<Vec<f64>> {
    if index.is_some_and(|index| index.len() != values.len()) {
        bail!("index must be as long as X");
    }
    let place = |row: usize| index.map_or(row as f64, |index| index[row]);
    let known: Vec<usize> = (0..values.len()).filter(|&row| !values[row].is_null()).collect();
    let mut differences: Vec<f64> = known.iter().map(|&row| values[row]).collect();
    if how.method == Method::Polynomial {
        if known.len() > MAX_POLYNOMIAL_POINTS {
            bail!("the krogh method takes at most {MAX_POLYNOMIAL_POINTS} values");
        }
        for (order, at) in
            (1..known.len()).flat_map(|order| (order..known.len()).rev().map(move |at| (order, at)))
        {
            differences[at] = (differences[at] - differences[at - 1])
                / (place(known[at]) - place(known[at - order]));
        }
    }
    let estimate = |row: usize| {
        let next = known.partition_point(|&other| other < row);
        let (before, after) = (known[..next].last().copied(), known.get(next).copied());
        let is_near =
            |other: Option<usize>| other.is_some_and(|other| other.abs_diff(row) <= how.limit);
        let barred = if before.is_some() && after.is_some() { Area::Outside } else { Area::Inside };
        if how.area == barred || !(how.forward && is_near(before) || how.backward && is_near(after))
        {
            return None;
        }
        Some(match (how.method, before, after) {
            (Method::Polynomial, ..) => known
                .iter()
                .zip(&differences)
                .rev()
                .fold(0.0, |sum, (&at, term)| sum * (place(row) - place(at)) + term),
            (Method::Linear, Some(a), Some(b)) => {
                values[a]
                    + (values[b] - values[a]) / (place(b) - place(a)) * (place(row) - place(a))
            }
            (Method::Nearest, Some(a), Some(b))
                if place(b) - place(row) < place(row) - place(a) =>
            {
                values[b]
            }
            (Method::Pad, _, Some(after)) if !how.forward => values[after],
            _ => values[before.or(after)?],
        })
    };
    let filled = |(row, value): (usize, &f64)| {
        value.is_null().then(|| estimate(row)).flatten().unwrap_or(*value)
    };
    Ok(values.iter().enumerate().map(filled).collect())
}
