//! Changing the frequency of times and of series that they label.

use super::anchors::DayOfMonth::{self, First, FirstBusiness, Last, LastBusiness};
use super::anchors::{Anchors, Boundary, Side};
use super::{TEMPORAL, each_column};
use crate::column::calendar::{self, NANOS_PER_DAY};
use crate::column::{Column, Duration, NULL_I64, Type, Unit, memory};
use crate::error::{Result, bail};
use crate::function::lift::matrices::submatrix;
use crate::function::{Call, builtins};
use crate::kernels::search::find;
use crate::kernels::windows::{Origin, WindowAssigner};
use crate::value::{Matrix, Value};

builtins! {
    /// The label of each time's period. `rule` is a count and one of B, W, WOM, LWOM, SM, M, Q, SA,
    /// A, RE, REQ, D, H, min, S, L, U and N; S after SM, M, Q, SA or A means the period's start,
    /// and B before M, Q or A its business day. The name of a trading calendar means its days.
    /// `closed` and `label` are "left" or "right". `origin` is a time, or "epoch", "start",
    /// "start_day", "end" or "end_day".
    /// > transFreq(2024.05.17 2024.06.03, "M")
    /// [2024.05.31,2024.06.30]
    "transFreq(X: times, rule, [closed], [label], [origin = 'start_day']) -> X",
        Window, period_labels;
    /// The labels of all the periods from `start` to `end`. The other arguments are those of
    /// `transFreq`.
    /// > temporalSeq(2024.05.16, 2024.05.21, "B")
    /// [2024.05.16,2024.05.17,2024.05.20,2024.05.21]
    "temporalSeq(start: time, end: time, rule: string, [closed: string], [label: string], \
        [origin = 'start_day']) -> start", General, label_sequence;
    /// Aggregates the rows of a matrix with time labels by period. The other arguments are those of
    /// `transFreq`.
    /// > sales = indexedSeries(2024.05.17 2024.05.20 2024.06.03, 3 4 5)
    /// > resample(sales, "M", sum)
    ///            #0
    /// ---------- --
    /// 2024.05.31 7
    /// 2024.06.30 5
    "resample(X: matrix, rule: string, func: function, [closed: string], [label: string], \
        [origin = 'start_day']) -> matrix", Volatile, resample;
    /// The rows of a matrix with time labels that fall exactly on the label of a period, or on the
    /// times in `rule`.
    /// > prices = indexedSeries(2024.05.15 2024.05.17, 9 11)
    /// > asFreq(prices, "D")
    ///            #0
    /// ---------- --
    /// 2024.05.15 9
    /// 2024.05.16
    /// 2024.05.17 11
    "asFreq(X: matrix, rule: string|vector, [closed], [label], [origin = 'start_day']) -> matrix",
        General, as_frequency, aliases = "asfreq";
}

fn period_labels(call: &mut Call) -> Result<Value> {
    each_column(call, TEMPORAL, |column| {
        let times = column.to_i64s()?;
        let known = || times.iter().copied().filter(|&time| time != NULL_I64);
        let mut grid = Grid::new(call, column.ty(), known().min().zip(known().max()))?;
        grid.label_right &= call.has("label") || matches!(grid.edges, Edges::Calendar(_));
        let label =
            |&time: &i64| if time == NULL_I64 { time } else { grid.label(grid.period(time)) };
        Ok(Column::from_i64s(column.ty(), times.iter().map(label).collect()))
    })
}

fn label_sequence(call: &mut Call) -> Result<Value> {
    let (start, end) = (call.scalar("start")?, call.scalar("end")?);
    let Some(first) = start.as_i64().filter(|_| start.ty().is_temporal()) else {
        return Err(call.wrong("start", "a date or time"));
    };
    let Some(last) = end.as_i64().filter(|&last| last >= first && end.ty() == start.ty()) else {
        return Err(call.wrong("end", "of the type of start, and not before it"));
    };
    Ok(Grid::new(call, start.ty(), Some((first, last)))?.labels((first, last))?.into())
}

#[derive(Clone, Copy)]
enum Edges {
    Fixed,
    Calendar(Anchors),
}

/// Periods between every so many edges. Fixed edges are the values of the type, and calendar ones
/// are numbered anchors.
struct Grid {
    ty: Type,
    edges: Edges,
    periods: WindowAssigner,
    label_right: bool,
}

fn anchors(rule: &str) -> Option<Anchors> {
    let months = |span, day| Anchors::Monthly {
        span,
        month: if matches!(day, First | FirstBusiness) { 0 } else { 11 },
        day,
    };
    let fiscal = DayOfMonth::NearestToLast(0);
    Some(match rule {
        "B" => Anchors::BusinessDays,
        "W" => Anchors::Weekly { weekday: 6 },
        "WOM" => months(1, DayOfMonth::Weekday { week: 0, weekday: 0 }),
        "LWOM" => months(1, DayOfMonth::LastWeekday(0)),
        "SM" => Anchors::SemiMonthly { day: 15, boundary: Boundary::End },
        "SMS" => Anchors::SemiMonthly { day: 15, boundary: Boundary::Start },
        "RE" => Anchors::Monthly { span: 12, month: 0, day: fiscal },
        "REQ" => Anchors::FiscalQuarters { month: 0, start: fiscal, long_quarter: 1 },
        _ => {
            let period = rule.strip_prefix('B').unwrap_or(rule);
            let (_, span) = [("M", 1), ("Q", 3), ("SA", 6), ("A", 12)]
                .into_iter()
                .find(|(name, _)| *name == period.strip_suffix('S').unwrap_or(period))?;
            let day = match (rule.starts_with('B'), rule.ends_with('S')) {
                (false, false) => Last,
                (false, true) => First,
                (true, false) => LastBusiness,
                (true, true) => FirstBusiness,
            };
            months(span, day)
        }
    })
}

impl Grid {
    /// Reads `rule`, `closed`, `label` and `origin`. `extent` is the first and last time, if any.
    fn new(call: &Call, ty: Type, extent: Option<(i64, i64)>) -> Result<Grid> {
        const UNITS: [(&str, Unit); 7] = [
            ("D", Unit::Day),
            ("H", Unit::Hour),
            ("min", Unit::Minute),
            ("S", Unit::Second),
            ("L", Unit::Millisecond),
            ("U", Unit::Microsecond),
            ("N", Unit::Nanosecond),
        ];
        let text = call.string("rule")?;
        let rule = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let count = if rule == text {
            Some(1)
        } else {
            text[..text.len() - rule.len()].parse::<i32>().ok().filter(|&count| count > 0)
        };

        let from_end = call.arg("origin").as_str().is_some_and(|origin| origin.starts_with("end"));
        let usual = from_end || ["M", "A", "Q", "BM", "BA", "BQ", "W", "SA"].contains(&rule);
        let side = |name: &str| {
            if call.has(name) {
                call.choice(name, &[("left", false), ("right", true)])
            } else {
                Ok(usual)
            }
        };
        let mut grid = Grid {
            ty,
            edges: Edges::Fixed,
            periods: WindowAssigner { origin: 0, length: 1, closed_right: side("closed")? },
            label_right: side("label")?,
        };
        let (mut anchors, unit) = (anchors(rule), UNITS.iter().find(|(name, _)| *name == rule));
        if anchors.is_none()
            && unit.is_none()
            && let Some(calendar) = call.runtime().markets.find(rule)?
        {
            let ends = extent.into_iter().flat_map(<[i64; 2]>::from).filter(|_| ty.has_date());
            ends.filter_map(|end| calendar::split(ty, end))
                .try_for_each(|(day, _)| calendar.check(day))?;
            anchors = Some(Anchors::TradingDays(calendar));
        }
        match (count, anchors, unit) {
            (Some(count), Some(anchors), _) if ty.has_date() => {
                (grid.edges, grid.periods.length) = (Edges::Calendar(anchors), count.into());
                grid.periods.origin = extent.map_or(0, |(first, _)| grid.position(first));
            }
            (Some(_), Some(_), _) => bail!("the rule {rule} needs dates, not {ty}"),
            (Some(count), _, Some(&(_, unit))) => {
                grid.periods.length = Duration { count, unit }.ticks(ty)?;
                let origin = call.scalar("origin")?;
                grid.periods.origin = if origin.ty().is_temporal() {
                    origin.cast(ty)?.as_i64().unwrap_or(0)
                } else {
                    call.choice("origin", &Origin::NAMES)?.time(ty, extent.unwrap_or_default())
                };
            }
            _ => {
                let expected = "a frequency such as \"M\" or \"5min\", or a trading calendar";
                return Err(call.wrong("rule", expected));
            }
        }
        Ok(grid)
    }

    /// A series by trading days is labelled with dates, whatever the type of its times.
    fn of_series(call: &Call, labels: &mut Column, extent: &mut (i64, i64)) -> Result<Grid> {
        let grid = Grid::new(call, labels.ty(), Some(*extent))?;
        if !matches!(grid.edges, Edges::Calendar(Anchors::TradingDays(_))) {
            return Ok(grid);
        }
        let day = |time: i64| calendar::convert(grid.ty, Type::Date, time);
        (*labels, *extent) = (labels.cast(Type::Date)?, (day(extent.0), day(extent.1)));
        Ok(Grid { ty: Type::Date, ..grid })
    }

    /// The number of the edge at or beside a time, on the closed side.
    fn position(&self, time: i64) -> i64 {
        let Edges::Calendar(anchors) = self.edges else { return time };
        let day = calendar::split(self.ty, time).map_or(0, |(day, _)| day);
        anchors.index(day, if self.periods.closed_right { Side::After } else { Side::Before })
    }

    fn period(&self, time: i64) -> i64 {
        self.periods.number(self.position(time))
    }

    fn label(&self, period: i64) -> i64 {
        let edge = self.periods.start(period.saturating_add(self.label_right.into()));
        match (self.edges, self.ty.tick_nanos()) {
            (Edges::Calendar(anchors), _) => calendar::compose(self.ty, anchors.day(edge), 0),
            (_, Some(tick)) if self.ty.is_time_of_day() => edge.rem_euclid(NANOS_PER_DAY / tick),
            _ => edge,
        }
    }

    fn labels(&self, (first, last): (i64, i64)) -> Result<Column> {
        let (first, last) = (self.period(first), self.period(last));
        memory::check_rows((last.abs_diff(first) as usize).saturating_add(1), 12)?;
        Ok(Column::from_i64s(self.ty, (first..=last).map(|period| self.label(period)).collect()))
    }
}

/// The first argument, with its labels and their first and last.
fn series(call: &Call) -> Result<(Matrix, Column, (i64, i64))> {
    let is_time = |labels: &&Column| labels.ty().is_temporal() && !labels.is_empty();
    if let Value::Matrix(matrix) = call.arg(0)
        && let Some(labels) = matrix.row_labels.as_ref().filter(is_time)
    {
        let times = labels.to_i64s()?;
        if times.is_sorted() && times[0] != NULL_I64 {
            return Ok((Matrix::clone(matrix), labels.clone(), (times[0], times[times.len() - 1])));
        }
    }
    bail!("X must be a matrix or series whose row labels are ascending times with no nulls")
}

fn resample(call: &mut Call) -> Result<Value> {
    let ((matrix, mut labels, mut extent), function) = (series(call)?, call.function(2)?);
    let grid = Grid::of_series(call, &mut labels, &mut extent)?;
    let (new_labels, first) = (grid.labels(extent)?, grid.period(extent.0));
    let periods: Vec<usize> =
        labels.to_i64s()?.iter().map(|&time| (grid.period(time) - first) as usize).collect();
    let mut results = memory::try_vec(new_labels.len().saturating_mul(matrix.cols))?;
    results.resize(new_labels.len() * matrix.cols, Value::NULL);
    for col in 0..matrix.cols {
        let mut start = 0;
        for run in periods.chunk_by(|a, b| a == b) {
            let rows = matrix.column(col).slice(start..start + run.len());
            results[col * new_labels.len() + run[0]] =
                call.host.call(&function, &mut [rows.into()])?;
            start += run.len();
        }
    }
    let values = match Value::collect(results)? {
        Value::Vector(values) => Column::clone(&values),
        _ => return Err(call.wrong(2, "a function that gives a scalar")),
    };
    Ok(Matrix { values, rows: new_labels.len(), row_labels: Some(new_labels), ..matrix }.into())
}

fn as_frequency(call: &mut Call) -> Result<Value> {
    let (matrix, mut labels, mut extent) = series(call)?;
    let wanted = match call.arg(1).as_vector() {
        Some(times) if times.ty().is_temporal() && times.is_flat() => times.clone(),
        _ => {
            let mut grid = Grid::of_series(call, &mut labels, &mut extent)?;
            grid.label_right |= grid.periods.closed_right && !call.has("label");
            let mut all = grid.labels(extent)?;
            if matches!(grid.edges, Edges::Calendar(_))
                && all.get(all.len() - 1).as_i64() > Some(extent.1)
            {
                all.truncate(all.len() - 1);
            }
            all
        }
    };
    let rows = find(&labels, &wanted)?;
    Ok(Matrix { row_labels: Some(wanted), ..submatrix(&matrix, Some(&rows), None)? }.into())
}
