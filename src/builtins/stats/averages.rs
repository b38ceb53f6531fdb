//! Moving averages, exponential weighting and moving regressions.

use super::forms::{self, Made, scans};
use super::{TypedCall, catalogue};
use crate::builtins::find;
use crate::column::{Column, Duration, Native, Scalar, Type, Unit};
use crate::error::{Result, bail};
use crate::function::{Call, Property};
use crate::kernels::span::business_day_number;
use crate::kernels::stats::averages::{Adaptive, Smoothing, Triangular};
use crate::kernels::stats::ewm::{Ewm, EwmMean, EwmReport, Weights};
use crate::kernels::stats::incremental::{RowRecipe, around, incremental, side_by_side};
use crate::kernels::stats::measure::{recomputed, summarised};
use crate::kernels::stats::moments::{Comoments, Trend, Weighted};
use crate::kernels::stats::scan::{Length, WarmUp, Window};
use crate::kernels::stats::summary::{Summary, Total};

scans! {
    /// For each window of rows, the mean. With `weights`, the weighted mean of as many rows, oldest
    /// first.
    /// > mavg(3 1 5 9, 3)
    /// [,,3,5]
    "mavg(X: numbers, window|weights: integer|duration|vector, [minPeriods: integer]) -> DOUBLE",
        Numbers, moving_mean,
        properties = &[Property::KeepsWindow], of_window = || find("avg");
    /// The simple moving average. Like the other TA-Lib averages, it starts at the first value that
    /// is not null.
    /// > sma([NULL, 3, 1, 5], 2)
    /// [,,2,3]
    "sma(X: numbers, window: integer) -> DOUBLE", Numbers, simple;
    /// The exponential moving average, which starts from the first window's mean, or with `warmup`
    /// from the first value.
    /// > ema(3 1 5 9 2, 3)
    /// [,,3,6,4]
    "ema(X: numbers, window: integer, [warmup: bool = false]) -> DOUBLE", Numbers,
        standard_exponential;
    /// Wilder's moving average: exponential, with a smoothing factor of `1 \ window`.
    /// > wilder(3 1 5 9, 2)
    /// [,2,3.5,6.25]
    "wilder(X: numbers, window: integer) -> DOUBLE", Numbers, wilder;
    /// An exponential moving average with the smoothing factor `alpha`.
    /// > gema(3 1 5 9, 2, 0.25)
    /// [,2,2.75,4.3125]
    "gema(X: numbers, window: integer, alpha: number) -> DOUBLE", Numbers,
        |typed| exponential(typed, fraction(typed.call, "alpha")?);
    /// The moving average in which the rows weigh 1, 2, 3 and so on.
    /// > wma(3 1 5 9, 3).round(3)
    /// [,,3.333,6.333]
    "wma(X: numbers, window: integer) -> DOUBLE", Numbers, linearly_weighted;
    /// The double exponential moving average.
    /// > dema(3 1 5 9, 2).round(3)
    /// [,,5,8.778]
    "dema(X: numbers, window: integer) -> DOUBLE", Numbers, double;
    /// The triple exponential moving average.
    /// > tema(3 1 5 9 2, 2).round(3)
    /// [,,,8.778,2.358]
    "tema(X: numbers, window: integer) -> DOUBLE", Numbers, triple;
    /// The triangular moving average.
    /// > trima(3 1 5 9, 3)
    /// [,,2.5,5]
    "trima(X: numbers, window: integer) -> DOUBLE", Numbers, triangular;
    /// Kaufman's adaptive moving average.
    /// > kama(3 1 5 9, 2).round(3)
    /// [,,1.281,4.712]
    "kama(X: numbers, window: integer) -> DOUBLE", Numbers, adaptive;
    /// Tillson's T3 moving average.
    /// > t3(3 1 5 9 2 7 4 8, 2).round(3)
    /// [,,,,,,4.802,6.881]
    "t3(X: numbers, window: integer, [vfactor: number = 1.0]) -> DOUBLE", Numbers, tillson;
    /// The moving average numbered `maType`: 0 `sma`, 1 `ema`, 2 `wma`, 3 `dema`, 4 `tema`, 5
    /// `trima`, 6 `kama`, 8 `t3`.
    /// > ma(3 1 5 9, 3, 5)
    /// [,,2.5,5]
    "ma(X: numbers, window: integer, maType: integer) -> DOUBLE", Numbers, numbered;
    /// The intercepts and the slopes of the lines fitted to each window against its row numbers.
    /// > linearTimeTrend(3 1 5 9, 3)
    /// ([,,2,1],[,,1,4])
    "linearTimeTrend(X: numbers, window: integer) -> tuple", Numbers, time_trend;
    /// The intercepts and the slopes of the least-squares lines of each window.
    /// > mslr(3 5 9 6, 1 2 4 3, 2)
    /// ([,1,1,-3],[,2,2,3])
    "mslr(Y: numbers, X: numbers, window: integer|duration, [minPeriods: integer]) -> tuple",
        Numbers, |typed| together(Comoments::intercept, Comoments::slope, typed.window(false)?);
    /// The slopes and the mean squared errors of the least-squares lines of each window.
    /// > mmse(3 1 5 9, 1 2 3 4, 3)
    /// ([,,1,4],[,,2,0])
    "mmse(Y: numbers, X: numbers, window: integer|duration, [minPeriods: integer]) -> tuple",
        Numbers,
        |typed| together(Comoments::slope, Comoments::mean_squared_error, typed.window(false)?);
    /// The exponentially weighted mean. Give one of `com`, `span`, `halfLife` and `alpha`; a
    /// duration as `halfLife` needs `times`.
    /// > ewmMean(3 1 5 9, alpha=0.5).round(3)
    /// [3,1.667,3.571,6.467]
    "ewmMean(X: numbers, [com: number], [span: number], [halfLife: number|duration], \
        [alpha: number], [minPeriods: integer = 0], [adjust: bool = true], \
        [ignoreNA: bool = false], [times: vector]) -> DOUBLE", Numbers,
        ewm_mean;
    /// The exponentially weighted variance.
    /// > ewmVar(3 1 5 9, alpha=0.5).round(3)
    /// [,2,5.429,14.114]
    "ewmVar(X: numbers, [com: number], [span: number], [halfLife: number|duration], \
        [alpha: number], [minPeriods: integer = 0], [adjust: bool = true], \
        [ignoreNA: bool = false], [bias: bool = false]) -> DOUBLE", Numbers,
        |typed| ewm(typed, EwmReport::Covariance);
    /// The exponentially weighted standard deviation.
    /// > ewmStd(3 1 5 9, alpha=0.5).round(3)
    /// [,1.414,2.33,3.757]
    "ewmStd(X: numbers, [com: number], [span: number], [halfLife: number|duration], \
        [alpha: number], [minPeriods: integer = 0], [adjust: bool = true], \
        [ignoreNA: bool = false], [bias: bool = false]) -> DOUBLE", Numbers,
        |typed| ewm(typed, EwmReport::Deviation);
    /// The exponentially weighted covariance with `other`.
    /// > ewmCov(3 1 5 9, alpha=0.5, other=2 1 5 4).round(3)
    /// [,1,5.571,3.629]
    "ewmCov(X: numbers, [com: number], [span: number], [halfLife: number|duration], \
        [alpha: number], [minPeriods: integer = 0], [adjust: bool = true], \
        [ignoreNA: bool = false], [other: numbers], [bias: bool = false]) -> DOUBLE", Numbers,
        |typed| ewm(typed, EwmReport::Covariance);
    /// The exponentially weighted correlation with `other`.
    /// > ewmCorr(3 1 5 9, alpha=0.5, other=2 1 5 4).round(3)
    /// [,1,0.982,0.591]
    "ewmCorr(X: numbers, [com: number], [span: number], [halfLife: number|duration], \
        [alpha: number], [minPeriods: integer = 0], [adjust: bool = true], \
        [ignoreNA: bool = false], [other: numbers], [bias: bool = false]) -> DOUBLE", Numbers,
        |typed| ewm(typed, EwmReport::Correlation);
}

fn fraction(call: &Call, name: &str) -> Result<f64> {
    match call.float(name) {
        Ok(value @ 0.0..=1.0) => Ok(value),
        _ => Err(call.wrong(name, "from 0 to 1")),
    }
}

fn moving_mean(typed: &TypedCall) -> Made {
    let Some(weights) = typed.call.arg(1).as_vector() else {
        return forms::running(typed, catalogue::MEAN);
    };
    // Beside weights it has no effect, but must still be a count.
    typed.call.optional("minPeriods", Call::int)?;
    let weights = weights.to_f64s()?.into_owned();
    if weights.is_empty() {
        return Err(typed.call.wrong(1, "a count of rows, or at least one weight"));
    }
    let window =
        Window { length: Length::Rows(weights.len()), warm_up: WarmUp::Rows(weights.len()) };
    let mean = move |values: &[f64]| {
        let mut weighted = Weighted::default();
        for (&value, &weight) in values.iter().zip(&weights) {
            weighted.push(&(value, weight));
        }
        weighted.mean()
    };
    Ok(recomputed(Type::Double, mean).running(Some(window)))
}

fn together<S: Summary>(
    first: impl Fn(&S) -> f64 + Send + Sync + 'static,
    second: impl Fn(&S) -> f64 + Send + Sync + 'static,
    window: Window,
) -> Made {
    let both = [summarised(Type::Double, first), summarised(Type::Double, second)];
    Ok(side_by_side(both.map(|measure| measure.running(Some(window))).into()))
}

fn simple(typed: &TypedCall) -> Made {
    Ok(summarised(Type::Double, Total::<1>::mean)
        .running(Some(Window::talib(typed.call.positive("window")?))))
}

fn linearly_weighted(typed: &TypedCall) -> Made {
    Ok(summarised(Type::Double, Trend::weighted_mean)
        .running(Some(Window::talib(typed.call.positive("window")?))))
}

fn smoothed(smoothing: Smoothing) -> Made {
    Ok(incremental(smoothing, Type::Double))
}

fn exponential(typed: &TypedCall, alpha: f64) -> Made {
    smoothed(Smoothing { alpha, ..Smoothing::new(typed.call.positive("window")?, &[1.0]) })
}

fn standard_exponential(typed: &TypedCall) -> Made {
    let smoothing = Smoothing::new(typed.call.positive("window")?, &[1.0]);
    smoothed(Smoothing { warm_up: typed.call.flag("warmup")?, ..smoothing })
}

fn wilder(typed: &TypedCall) -> Made {
    exponential(typed, (typed.call.positive("window")? as f64).recip())
}

fn tillson(typed: &TypedCall) -> Made {
    smoothed(Smoothing::t3(typed.call.positive("window")?, fraction(typed.call, "vfactor")?))
}

fn time_trend(typed: &TypedCall) -> Made {
    let window = Window::talib(typed.call.positive("window")?);
    together(|trend: &Trend| trend.line.intercept(), |trend| trend.line.slope(), window)
}

fn double(typed: &TypedCall) -> Made {
    smoothed(Smoothing::new(typed.call.positive("window")?, &[2.0, -1.0]))
}

fn triple(typed: &TypedCall) -> Made {
    smoothed(Smoothing::new(typed.call.positive("window")?, &[3.0, -3.0, 1.0]))
}

fn triangular(typed: &TypedCall) -> Made {
    Ok(incremental(Triangular::new(typed.call.positive("window")?), Type::Double))
}

fn adaptive(typed: &TypedCall) -> Made {
    Ok(incremental(Adaptive::new(typed.call.positive("window")?), Type::Double))
}

fn numbered(typed: &TypedCall) -> Made {
    match typed.call.int("maType")? {
        0 => simple(typed),
        1 => smoothed(Smoothing::new(typed.call.positive("window")?, &[1.0])),
        2 => linearly_weighted(typed),
        3 => double(typed),
        4 => triple(typed),
        5 => triangular(typed),
        6 => adaptive(typed),
        8 => smoothed(Smoothing::t3(typed.call.positive("window")?, 1.0)),
        _ => Err(typed.call.wrong("maType", "from 0 to 6, or 8")),
    }
}

fn counts_open_days(duration: Duration) -> bool {
    matches!(duration.unit, Unit::BusinessDay | Unit::TradingDay(_))
}

/// The smoothing factor, from whichever one of its four spellings was given.
fn smoothing_factor(typed: &TypedCall) -> Result<f64> {
    let call = typed.call;
    let mut given = ["com", "span", "halfLife", "alpha"].into_iter().filter(|&name| call.has(name));
    let (Some(name), None) = (given.next(), given.next()) else {
        bail!("exactly one of com, span, halfLife and alpha must be given");
    };
    let value = match (name, call.scalar(name)?.as_duration(), typed.clock) {
        ("halfLife", Some(duration), Some(_)) if counts_open_days(duration) => {
            duration.count.into()
        }
        ("halfLife", Some(duration), Some(clock)) => duration.ticks(clock)? as f64,
        (_, None, None) => call.float(name)?,
        _ => bail!("times and a duration as halfLife must be given together"),
    };
    let (factor, is_valid, expected) = match name {
        "com" => (1.0 / (1.0 + value), value >= 0.0, "zero or more"),
        "span" => (2.0 / (1.0 + value), value >= 1.0, "1 or more"),
        "halfLife" => (-(-std::f64::consts::LN_2 / value).exp_m1(), value > 0.0, "positive"),
        _ => (value, value > 0.0 && value <= 1.0, "above 0 and at most 1"),
    };
    if is_valid { Ok(factor) } else { Err(call.wrong(name, expected)) }
}

fn weights(typed: &TypedCall) -> Result<Weights> {
    let alpha = smoothing_factor(typed)?;
    Ok(Weights {
        alpha,
        min_periods: typed.call.count("minPeriods")?,
        adjust: typed.call.flag("adjust")?,
        ignore_nulls: typed.call.flag("ignoreNA")?,
        // For one nanosecond, `1 - alpha` would round most of `alpha` away.
        log_decay: typed.clock.map(|_| (-alpha).ln_1p()),
    })
}

fn ewm_mean(typed: &TypedCall) -> Made {
    let mean = incremental(EwmMean(weights(typed)?), Type::Double);
    let half_life = typed.call.arg("halfLife").as_scalar().and_then(Scalar::as_duration);
    let in_business_days = half_life.is_some_and(counts_open_days);
    let calendar = half_life.map(|own| typed.call.runtime().markets.of(own)).transpose()?.flatten();
    if in_business_days && typed.clock != Some(Type::Date) {
        bail!("times must be dates when halfLife is in business or trading days");
    }
    let as_given: RowRecipe = |row, step| step(row);
    Ok(around(mean, typed.clock.is_none().then_some(as_given), move |columns, run| {
        let mut columns = columns.to_vec();
        if in_business_days {
            let number = |&day: &i64| match calendar {
                _ if day.is_null() => day,
                Some(calendar) => calendar.number(day),
                None => business_day_number(day),
            };
            columns[0] = Column::from(columns[0].to_i64s()?.iter().map(number).collect::<Vec<_>>());
        }
        Ok(vec![run(0, &columns)?])
    }))
}

fn ewm(typed: &TypedCall, report: EwmReport) -> Made {
    let ewm = Ewm { report, weights: weights(typed)?, biased: typed.call.flag("bias")? };
    // Without `other`, the series is paired with itself.
    let paired: RowRecipe = |row, step| step(&[row[0], row[row.len() - 1]]);
    Ok(around(incremental(ewm, Type::Double), Some(paired), |columns, run| {
        Ok(vec![run(0, &[columns[0].clone(), columns[columns.len() - 1].clone()])?])
    }))
}
