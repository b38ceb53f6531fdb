//! Reads the options of statistics by name. The forms of one statistic put them in different
//! places, and each form has only some of them.

use crate::column::{Scalar, Type};
use crate::error::Result;
use crate::function::Call;
use crate::kernels::span::Span;
use crate::kernels::stats::order::{Interpolation, Quantile, RankScale, Ranking, Ties};
use crate::kernels::stats::scan::{Length, WarmUp, Window};
use crate::kernels::stats::top::{Admit, Quota, Selection};

/// A call of a statistic, with the types of the columns that it is being applied to.
pub struct TypedCall<'a, 'b> {
    pub call: &'a Call<'b>,
    /// The type of the first column of values.
    pub ty: Type,
    /// Whether that column is an array vector.
    pub array: bool,
    /// The type of the times, if the rows have any.
    pub clock: Option<Type>,
}

impl<'a, 'b> TypedCall<'a, 'b> {
    /// For flat values of one type, without times.
    pub fn new(call: &'a Call<'b>, ty: Type) -> Self {
        Self { call, ty, array: false, clock: None }
    }

    /// A count of rows, or with a clock a count of its steps or a duration.
    pub fn length(&self, name: &str) -> Result<Length> {
        let call = self.call;
        Ok(match (call.arg(name).as_scalar().and_then(Scalar::as_duration), self.clock) {
            (Some(duration), Some(clock)) if duration.count > 0 => {
                Length::Time(call.runtime().markets.span(duration, clock)?)
            }
            (Some(_), Some(_)) => return Err(call.wrong(name, "positive")),
            (Some(_), None) => {
                return Err(
                    call.wrong(name, "a count of rows, unless X is an indexed series or matrix")
                );
            }
            (None, Some(_)) => Length::Time(Span::Ticks(call.positive(name)? as i64)),
            (None, None) => Length::Rows(call.positive(name)?),
        })
    }

    /// A window of rows stays null until it is full, unless it is `eager` or `minPeriods` says
    /// otherwise.
    pub fn window(&self, eager: bool) -> Result<Window> {
        let length = self.length("window")?;
        let call = self.call;
        let warm_up = match (call.optional("minPeriods", Call::positive)?, length) {
            (Some(least), Length::Rows(rows)) if least > rows => {
                return Err(call.wrong("minPeriods", "at most the window"));
            }
            // Values that equal `k` are passed over, but still count as observed.
            (Some(least), _) if least == 1 || call.has("k") => WarmUp::Rows(least),
            (Some(least), _) => WarmUp::Valid(least),
            (None, Length::Rows(rows)) if !eager => WarmUp::Rows(rows),
            (None, _) => WarmUp::Rows(0),
        };
        Ok(Window { length, warm_up })
    }

    pub fn selection(&self) -> Result<Selection> {
        let call = self.call;
        let quota = match call.float("top") {
            Ok(share) if self.clock.is_some() && share > 0.0 && share < 1.0 => Quota::Share(share),
            _ => Quota::Rows(call.positive("top")?),
        };
        let choices = [("oldest", Admit::Oldest), ("latest", Admit::Latest), ("all", Admit::All)];
        let admit = call.choice("tiesMethod", &choices)?;
        Ok(Selection { quota, ascending: call.flag("ascending")?, admit })
    }
}

pub fn interpolation(call: &Call) -> Result<Interpolation> {
    use Interpolation::*;
    let choices = [
        ("linear", Linear),
        ("lower", Lower),
        ("higher", Higher),
        ("nearest", Nearest),
        ("midpoint", Midpoint),
    ];
    call.choice("interpolation", &choices)
}

/// The quantile that a parameter names, out of `whole`.
pub fn named_quantile(call: &Call, name: &str, whole: f64) -> Result<Quantile> {
    let fraction = call.float(name)? / whole;
    if !(0.0..=1.0).contains(&fraction) {
        return Err(call.wrong(name, &format!("from 0 to {whole}")));
    }
    Ok(Quantile { fraction, interpolation: interpolation(call)? })
}

/// No ranking function has all of these options, so their defaults are here.
pub fn ranking(call: &Call, default_ties: Ties) -> Result<Ranking> {
    let ties = [
        ("min", Ties::Min),
        ("max", Ties::Max),
        ("average", Ties::Average),
        ("first", Ties::First),
    ];
    let norms = [("max", RankScale::Fraction), ("minmax", RankScale::MinMax)];
    let norm = if call.has("norm") { call.choice("norm", &norms)? } else { RankScale::Fraction };
    Ok(Ranking {
        ascending: !call.has("ascending") || call.bool("ascending")?,
        ignore_nulls: !call.has("ignoreNA") || call.bool("ignoreNA")?,
        ties: if call.has("tiesMethod") { call.choice("tiesMethod", &ties)? } else { default_ties },
        scale: if call.flag("percent")? { norm } else { RankScale::FromZero },
    })
}
