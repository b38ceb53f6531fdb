//! Moving averages, exponential weighting and moving regressions.

use super::forms::{self, Made, scans};
use super::{Arguments, catalogue};
use crate::builtins::find;
use crate::column::{Column, Native, Scalar, Type, Unit};
use crate::error::{Result, bail};
use crate::function::{Call, Property};
use crate::kernels::span::business_day_number;
use crate::kernels::stats::averages::{Adaptive, Smoothing, Triangular};
use crate::kernels::stats::ewm::{Ewm, EwmReport};
use crate::kernels::stats::incremental::{composite, incremental, side_by_side};
use crate::kernels::stats::measure::{recomputed, summarised};
use crate::kernels::stats::moments::{Comoments, Trend, Weighted};
use crate::kernels::stats::scan::{Length, WarmUp, Window};
use crate::kernels::stats::summary::{Summary, Total};

scans! {
    /// For each window of rows, the mean. With `weights`, the weighted mean of as many rows, oldest first.
    "mavg(X, window|weights, [minPeriods])", Numbers, moving_mean,
        properties = &[Property::KeepsWindow], of_window = || find("avg");
    /// The simple moving average. Like the other TA-Lib averages, it starts at the first value that is not null.
    "sma(X, window)", Numbers, simple;
    /// The exponential moving average, which starts from the first window's mean, or with `warmup` from the first value.
    "ema(X, window, [warmup=false])", Numbers, |args| {
        smoothed(Smoothing { warm_up: args.optional(2, Call::bool)?.unwrap_or(false), ..Smoothing::new(args.positive(1)?, &[1.0]) })
    };
    /// Wilder's moving average: exponential, with a smoothing factor of `1 \ window`.
    "wilder(X, window)", Numbers, |args| exponential(args, (args.positive(1)? as f64).recip());
    /// An exponential moving average with the smoothing factor `alpha`.
    "gema(X, window, alpha)", Numbers, |args| exponential(args, fraction(args, 2)?);
    /// The moving average in which the rows weigh 1, 2, 3 and so on.
    "wma(X, window)", Numbers, linearly_weighted;
    /// The double exponential moving average.
    "dema(X, window)", Numbers, double;
    /// The triple exponential moving average.
    "tema(X, window)", Numbers, triple;
    /// The triangular moving average.
    "trima(X, window)", Numbers, triangular;
    /// Kaufman's adaptive moving average.
    "kama(X, window)", Numbers, adaptive;
    /// Tillson's T3 moving average.
    "t3(X, window, [vfactor=1.0])", Numbers, |args| {
        smoothed(Smoothing::t3(args.positive(1)?, if args.has(2) { fraction(args, 2)? } else { 1.0 }))
    };
    /// The moving average numbered `maType`: 0 `sma`, 1 `ema`, 2 `wma`, 3 `dema`, 4 `tema`, 5 `trima`, 6 `kama`, 8 `t3`.
    "ma(X, window, maType)", Numbers, numbered;
    /// The intercepts and the slopes of the lines fitted to each window against its row numbers.
    "linearTimeTrend(X, window)", Numbers, |args| {
        let reports: [fn(&Trend) -> f64; 2] = [|trend| trend.line.intercept(), |trend| trend.line.slope()];
        together(reports, Window::talib(args.positive(1)?))
    };
    /// The intercepts and the slopes of the least-squares lines of each window.
    "mslr(Y, X, window, [minPeriods])", Numbers, |args| together([Comoments::intercept, Comoments::slope], args.window(false)?);
    /// The slopes and the mean squared errors of the least-squares lines of each window.
    "mmse(Y, X, window, [minPeriods])", Numbers, |args| together([Comoments::slope, Comoments::mean_squared_error], args.window(false)?);
    /// The exponentially weighted mean. Give one of `com`, `span`, `halfLife` and `alpha`; a duration as `halfLife` needs `times`.
    "ewmMean(X, [com], [span], [halfLife], [alpha], [minPeriods=0], [adjust=true], [ignoreNA=false], [times])", Numbers, |args| ewm(args, EwmReport::Mean);
    /// The exponentially weighted variance.
    "ewmVar(X, [com], [span], [halfLife], [alpha], [minPeriods=0], [adjust=true], [ignoreNA=false], [bias=false])", Numbers, |args| ewm(args, EwmReport::Covariance);
    /// The exponentially weighted standard deviation.
    "ewmStd(X, [com], [span], [halfLife], [alpha], [minPeriods=0], [adjust=true], [ignoreNA=false], [bias=false])", Numbers, |args| ewm(args, EwmReport::Deviation);
    /// The exponentially weighted covariance with `other`.
    "ewmCov(X, [com], [span], [halfLife], [alpha], [minPeriods=0], [adjust=true], [ignoreNA=false], [other], [bias=false])", Numbers, |args| ewm(args, EwmReport::Covariance);
    /// The exponentially weighted correlation with `other`.
    "ewmCorr(X, [com], [span], [halfLife], [alpha], [minPeriods=0], [adjust=true], [ignoreNA=false], [other], [bias=false])", Numbers, |args| ewm(args, EwmReport::Correlation);
}

fn fraction(call: &Call, index: usize) -> Result<f64> {
    call.float(index)
        .ok()
        .filter(|value| (0.0..=1.0).contains(value))
        .ok_or_else(|| call.wrong(index, "from 0 to 1"))
}

fn moving_mean(args: &Arguments) -> Made {
    let Some(weights) = args.arg(1).as_vector() else {
        return forms::running(args, catalogue::MEAN);
    };
    let weights = weights.to_f64s()?.into_owned();
    if weights.is_empty() {
        return Err(args.wrong(1, "a count of rows, or at least one weight"));
    }
    let window =
        Window { length: Length::Rows(weights.len()), warm_up: WarmUp::Rows(weights.len()) };
    let mean = move |values: &[f64]| {
        let mut weighted = Weighted::default();
        values.iter().zip(&weights).for_each(|(&value, &weight)| weighted.push(&(value, weight)));
        weighted.mean()
    };
    Ok(recomputed(Type::Double, mean).running(Some(window)))
}

fn together<S: Summary>(reports: [fn(&S) -> f64; 2], window: Window) -> Made {
    Ok(side_by_side(
        reports.map(|report| summarised(Type::Double, report).running(Some(window))).into(),
    ))
}

fn simple(args: &Arguments) -> Made {
    Ok(summarised(Type::Double, Total::<1>::mean).running(Some(Window::talib(args.positive(1)?))))
}

fn linearly_weighted(args: &Arguments) -> Made {
    Ok(summarised(Type::Double, Trend::weighted_mean)
        .running(Some(Window::talib(args.positive(1)?))))
}

fn smoothed(smoothing: Smoothing) -> Made {
    Ok(incremental(smoothing, Type::Double))
}

fn exponential(args: &Arguments, alpha: f64) -> Made {
    smoothed(Smoothing { alpha, ..Smoothing::new(args.positive(1)?, &[1.0]) })
}

fn double(args: &Arguments) -> Made {
    smoothed(Smoothing::new(args.positive(1)?, &[2.0, -1.0]))
}

fn triple(args: &Arguments) -> Made {
    smoothed(Smoothing::new(args.positive(1)?, &[3.0, -3.0, 1.0]))
}

fn triangular(args: &Arguments) -> Made {
    Ok(incremental(Triangular::new(args.positive(1)?), Type::Double))
}

fn adaptive(args: &Arguments) -> Made {
    Ok(incremental(Adaptive::new(args.positive(1)?), Type::Double))
}

fn numbered(args: &Arguments) -> Made {
    match args.int(2)? {
        0 => simple(args),
        1 => smoothed(Smoothing::new(args.positive(1)?, &[1.0])),
        2 => linearly_weighted(args),
        3 => double(args),
        4 => triple(args),
        5 => triangular(args),
        6 => adaptive(args),
        8 => smoothed(Smoothing::t3(args.positive(1)?, 1.0)),
        _ => Err(args.wrong(2, "from 0 to 6, or 8")),
    }
}

/// The smoothing factor, from whichever one of its four spellings was given.
fn smoothing_factor(args: &Arguments) -> Result<f64> {
    let [at] = (1..=4).filter(|&at| args.has(at)).collect::<Vec<_>>()[..] else {
        bail!("exactly one of com, span, halfLife and alpha must be given");
    };
    let value = match (args.scalar(at)?.as_duration(), args.clock) {
        (Some(duration), Some(_)) if at == 3 && duration.unit == Unit::BusinessDay => {
            duration.count.into()
        }
        (Some(duration), Some(clock)) if at == 3 => duration.ticks(clock)? as f64,
        (None, None) => args.float(at)?,
        _ => bail!("times and a duration as halfLife must be given together"),
    };
    match at {
        1 if value >= 0.0 => Ok(1.0 / (1.0 + value)),
        2 if value >= 1.0 => Ok(2.0 / (1.0 + value)),
        3 if value > 0.0 => Ok(-(-std::f64::consts::LN_2 / value).exp_m1()),
        4 if value > 0.0 && value <= 1.0 => Ok(value),
        _ => Err(args
            .wrong(at, ["zero or more", "1 or more", "positive", "above 0 and at most 1"][at - 1])),
    }
}

fn ewm(args: &Arguments, report: EwmReport) -> Made {
    let ewm = Ewm {
        report,
        alpha: smoothing_factor(args)?,
        min_periods: args.optional(5, Call::count)?.unwrap_or(0),
        adjust: args.optional(6, Call::bool)?.unwrap_or(true),
        ignore_nulls: args.optional(7, Call::bool)?.unwrap_or(false),
        biased: args.switch("bias", false)?,
        timed: args.clock.is_some(),
    };
    let half_life = args.arg(3).as_scalar().and_then(Scalar::as_duration);
    let in_business_days = half_life.is_some_and(|duration| duration.unit == Unit::BusinessDay);
    if in_business_days && args.clock != Some(Type::Date) {
        bail!("times must be dates when halfLife is in business days");
    }
    Ok(composite(vec![incremental(ewm, Type::Double)], move |columns, run| {
        let mut columns = columns.to_vec();
        if in_business_days {
            let number = |&day: &i64| if day.is_null() { day } else { business_day_number(day) };
            columns[0] = Column::from(columns[0].to_i64s()?.iter().map(number).collect::<Vec<_>>());
        }
        // Without `other`, the series is paired with itself.
        columns.resize(2 + usize::from(ewm.timed), columns[columns.len() - 1].clone());
        Ok(vec![run(0, &columns)?])
    }))
}
