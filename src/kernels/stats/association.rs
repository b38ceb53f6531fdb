//! Rank correlations and autocorrelation.

use super::compute_type::{ComputeType, Row};
use super::moments::{Comoments, quotient};
use super::order::{RankScale, Ranking, Ties, valid};
use super::sorted::SortedList;
use super::summary::{Summary, Total};
use crate::column::Offsets;
use crate::kernels::sort::ranks::ranks;

/// Ranks from zero, with equal values sharing their mean rank.
fn mean_ranks(values: Vec<f64>) -> Vec<f64> {
    let ranking = Ranking {
        ascending: true,
        ignore_nulls: true,
        ties: Ties::Average,
        scale: RankScale::FromZero,
    };
    let whole = Offsets::regular(1, values.len());
    // Doubles always have an order.
    ranks(&values.into(), &whole, ranking, None, None).unwrap_or_default()
}

pub fn spearman(pairs: &[(f64, f64)]) -> f64 {
    let (x, y): (Vec<f64>, Vec<f64>) = valid(pairs).into_iter().unzip();
    let ranks: Vec<_> = mean_ranks(x).into_iter().zip(mean_ranks(y)).collect();
    Comoments::of(&ranks).correlation()
}

/// Kendall's tau-b.
pub fn kendall(pairs: &[(f64, f64)]) -> f64 {
    let mut pairs = valid(pairs);
    pairs.sort_unstable_by(|a, b| a.0.order(&b.0));
    let mut earlier = SortedList::<f64>::default();
    let (mut agreement, mut untied_x) = (0.0, 0.0);
    for tied in pairs.chunk_by(|a, b| a.0 == b.0) {
        untied_x += (tied.len() * earlier.len()) as f64;
        for (_, y) in tied {
            let above = earlier.len() - earlier.count_while(|other| other.order(y).is_le());
            agreement += earlier.count_while(|other| other.order(y).is_lt()) as f64 - above as f64;
        }
        for (_, y) in tied {
            earlier.insert(*y, f64::order);
        }
    }
    let y: Vec<f64> = earlier.iter().copied().collect();
    let untied_y: f64 = y
        .chunk_by(|a, b| a == b)
        .map(|tied| (tied.len() * (y.len() - tied.len())) as f64 / 2.0)
        .sum();
    quotient(agreement, (untied_x * untied_y).sqrt())
}

/// For each lag, the correlation of a series with its own past, about the mean and variance of the
/// whole series.
pub fn autocorrelations(values: &[f64], lags: impl Iterator<Item = usize>) -> Vec<f64> {
    let mean = Total::<1>::of(values).mean();
    let centred: Vec<f64> =
        values.iter().map(|value| if value.is_null() { 0.0 } else { value - mean }).collect();
    let products =
        |lag: usize| centred.iter().zip(centred.iter().skip(lag)).map(|(a, b)| a * b).sum::<f64>();
    let spread = products(0);
    lags.map(|lag| if lag < values.len() { quotient(products(lag), spread) } else { f64::null() })
        .collect()
}
