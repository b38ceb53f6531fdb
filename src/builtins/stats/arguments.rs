//! Reads the options of statistics by name. The forms of one statistic put them in different
//! places, and each form has only some of them.

use std::ops::Deref;

use crate::column::{Column, Scalar, Type};
use crate::error::Result;
use crate::function::{Builtin, Call};
use crate::kernels::span::Span;
use crate::kernels::stats::order::{Interpolation, Quantile, RankScale, Ranking, Ties};
use crate::kernels::stats::scan::{Length, WarmUp, Window};
use crate::kernels::stats::top::{Admit, Quota, Selection};

pub struct Arguments<'a, 'b> {
    call: &'a Call<'b>,
    /// The type of the first column of values.
    pub ty: Type,
    /// Whether that column is an array vector.
    pub array: bool,
    /// The type of the times, if the rows have any.
    pub clock: Option<Type>,
}

impl<'b> Deref for Arguments<'_, 'b> {
    type Target = Call<'b>;

    fn deref(&self) -> &Call<'b> {
        self.call
    }
}

impl<'a, 'b> Arguments<'a, 'b> {
    pub fn of(call: &'a Call<'b>) -> Self {
        Self::typed(call, Type::Void, None)
    }

    pub fn typed(call: &'a Call<'b>, ty: Type, clock: Option<Type>) -> Self {
        Self { call, ty, array: false, clock }
    }

    pub fn for_column(call: &'a Call<'b>, column: &Column, clock: Option<Type>) -> Self {
        Self { call, ty: column.ty(), array: column.is_array(), clock }
    }

    pub fn at(&self, name: &str) -> usize {
        self.builtin.position(name)
    }

    pub fn takes(&self, name: &str) -> bool {
        self.at(name) != Builtin::ABSENT
    }

    pub fn switch(&self, name: &str, default: bool) -> Result<bool> {
        self.optional(self.at(name), Call::bool).map(|flag| flag.unwrap_or(default))
    }

    pub fn word<T: Copy>(&self, name: &str, choices: &[(&str, T)], default: T) -> Result<T> {
        if self.has(self.at(name)) { self.choice(self.at(name), choices) } else { Ok(default) }
    }

    /// A count of rows, or with a clock a count of its steps or a duration.
    pub fn length(&self, name: &str) -> Result<Length> {
        let at = self.at(name);
        Ok(match (self.arg(at).as_scalar().and_then(Scalar::as_duration), self.clock) {
            (Some(duration), Some(clock)) if duration.count > 0 => {
                Length::Time(Span::new(duration, clock)?)
            }
            (Some(_), Some(_)) => return Err(self.wrong(at, "positive")),
            (Some(_), None) => {
                return Err(
                    self.wrong(at, "a count of rows, unless X is an indexed series or matrix")
                );
            }
            (None, Some(_)) => Length::Time(Span::Ticks(self.positive(at)? as i64)),
            (None, None) => Length::Rows(self.positive(at)?),
        })
    }

    /// A window of rows stays null until it is full, unless it is `eager` or `minPeriods` says
    /// otherwise.
    pub fn window(&self, eager: bool) -> Result<Window> {
        let length = self.length("window")?;
        let at = self.at("minPeriods");
        let warm_up = match (self.optional(at, Call::positive)?, length) {
            (Some(least), Length::Rows(rows)) if least > rows => {
                return Err(self.wrong(at, "at most the window"));
            }
            // Values that equal `k` are passed over, but still count as observed.
            (Some(least), _) if least == 1 || self.has(self.at("k")) => WarmUp::Rows(least),
            (Some(least), _) => WarmUp::Valid(least),
            (None, Length::Rows(rows)) if !eager => WarmUp::Rows(rows),
            (None, _) => WarmUp::Rows(0),
        };
        Ok(Window { length, warm_up })
    }

    pub fn selection(&self) -> Result<Selection> {
        let at = self.at("top");
        let quota = match self.positive(at) {
            Ok(rows) => Quota::Rows(rows),
            Err(_)
                if self.clock.is_some()
                    && let Ok(share) = self.float(at)
                    && share > 0.0
                    && share < 1.0 =>
            {
                Quota::Share(share)
            }
            Err(error) => return Err(error),
        };

        let choices = [("oldest", Admit::Oldest), ("latest", Admit::Latest), ("all", Admit::All)];
        let admit = self.choice("tiesMethod", &choices)?;
        Ok(Selection { quota, ascending: self.switch("ascending", true)?, admit })
    }

    pub fn interpolation(&self) -> Result<Interpolation> {
        use Interpolation::*;
        let choices = [
            ("linear", Linear),
            ("lower", Lower),
            ("higher", Higher),
            ("nearest", Nearest),
            ("midpoint", Midpoint),
        ];
        self.word("interpolation", &choices, Linear)
    }

    /// The quantile that a parameter names, out of `whole`.
    pub fn quantile(&self, name: &str, whole: f64) -> Result<Quantile> {
        let fraction = self.float(self.at(name))? / whole;
        if !(0.0..=1.0).contains(&fraction) {
            return Err(self.wrong(self.at(name), &format!("from 0 to {whole}")));
        }
        Ok(Quantile { fraction, interpolation: self.interpolation()? })
    }
}

pub fn ranking(named: &Arguments, default_ties: Ties) -> Result<Ranking> {
    let ties = [
        ("min", Ties::Min),
        ("max", Ties::Max),
        ("average", Ties::Average),
        ("first", Ties::First),
    ];
    let norm = named.word(
        "norm",
        &[("max", RankScale::Fraction), ("minmax", RankScale::MinMax)],
        RankScale::Fraction,
    )?;
    Ok(Ranking {
        ascending: named.switch("ascending", true)?,
        ignore_nulls: named.switch("ignoreNA", true)?,
        ties: named.word("tiesMethod", &ties, default_ties)?,
        scale: if named.switch("percent", false)? { norm } else { RankScale::FromZero },
    })
}
