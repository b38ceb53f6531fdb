//! State functions that call another function for each row. Each key keeps only the rows that its
//! next call can need.

use crate::column::{Column, ColumnType, Frame, NO_ROW, Scalar, Type};
use crate::error::{Result, bail, error, unsupported};
use crate::expr::{infer, spread};
use crate::function::{Call, Function, Host, Intrinsic, Property, WindowState};
use crate::io::columnar;
use crate::kernels::store::{Store, Transactional};
use crate::stream::operator::{KeyId, unnamed};
use crate::value::Value;

enum Kind {
    /// `func` over the last `rows` rows of the series, or of their window as it is.
    Moving {
        function: Option<Function>,
        rows: usize,
        least: usize,
        skipped: usize,
    },
    /// The same over the rows within `ticks` of the time in the first series.
    TimeMoving {
        function: Option<Function>,
        ticks: i64,
        closed: bool,
    },
    /// `func` of its own last result and the row.
    Accumulate(Function),
    /// `func` of its own last `rows` results and the row, once there are that many.
    Generic {
        function: Function,
        rows: usize,
    },
    GenericTime {
        function: Function,
        ticks: i64,
        closed: bool,
    },
    /// A blend of the row and a window function of the results so far.
    Blend {
        warm_up: usize,
        weights: [f64; 2],
    },
    /// The row's value where a condition holds, and otherwise a window function of the results so
    /// far.
    Conditional,
    /// The mean of the row and the last results.
    OwnMean(usize),
    /// A window function that starts again with each segment, or that starts at the first row
    /// without a null.
    Restarted {
        scan: Box<dyn WindowState>,
        by_segment: bool,
        /// The rows after that first one which give null, since the window is not full.
        blank: usize,
    },
}

/// The state of one call that is computed row by row from each key's history.
pub struct Recurrence {
    kind: Kind,
    /// The positions of the arguments that have a value for each row; a tuple among them has
    /// several.
    series: Vec<usize>,
    /// For each key, the columns that it remembers.
    history: Store<Vec<Column>>,
    /// The type of its results, if that is known.
    result: Option<Type>,
}

impl Recurrence {
    pub fn new(call: &mut Call) -> Result<Recurrence> {
        let ticks = |window: usize, times: usize| match call.scalar(window)?.as_duration() {
            Some(duration) => Ok(duration.ticks(call.vector(times)?.ty())?),
            None => call.positive(window).map(|ticks| ticks as i64),
        };
        let (kind, series) = match call.builtin.intrinsic {
            Some(Intrinsic::Moving) => {
                let rows = call.positive(2)?;
                let function = Some(call.function(0)?);
                let least = call.optional(3, Call::positive)?.unwrap_or(rows);
                (Kind::Moving { function, rows, least, skipped: 0 }, vec![1])
            }
            Some(Intrinsic::Window) => (Kind::of_range(call)?, vec![1]),
            Some(Intrinsic::MovingWindowData) => {
                let least = if call.flag("fixed")? { 0 } else { 1 };
                let rows = call.positive(1)?;
                (Kind::Moving { function: None, rows, least, skipped: 0 }, vec![0])
            }
            Some(Intrinsic::TimeMoving) => {
                call.unsupported(4)?;
                let function = Some(call.function(0)?);
                (Kind::TimeMoving { function, ticks: ticks(3, 1)?, closed: false }, vec![1, 2])
            }
            Some(Intrinsic::TimeMovingWindowData) => {
                let ticks = ticks(2, 0)?;
                let closed = call.flag("leftClosed")?;
                (Kind::TimeMoving { function: None, ticks, closed }, vec![0, 1])
            }
            Some(Intrinsic::Accumulate) => (Kind::Accumulate(call.function(0)?), vec![1]),
            Some(Intrinsic::GenericStateIterate) => {
                (Kind::Generic { function: call.function(3)?, rows: call.count(2)? }, vec![1, 0])
            }
            Some(Intrinsic::GenericTimeStateIterate) => {
                let function = call.function(4)?;
                let ticks = ticks(3, 0)?;
                let closed = call.flag("leftClosed")?;
                (Kind::GenericTime { function, ticks, closed }, vec![0, 2, 1])
            }
            Some(Intrinsic::StateIterate) => {
                let [own, past] = call.column(4)?.to_f64s()?[..] else {
                    return Err(call.wrong(4, "two numbers"));
                };
                (Kind::Blend { warm_up: call.positive(2)?, weights: [own, past] }, vec![0, 1])
            }
            Some(Intrinsic::ConditionalIterate) => (Kind::Conditional, vec![0, 1]),
            Some(Intrinsic::StateMavg) => (Kind::OwnMean(call.positive(1)?), vec![0]),
            Some(Intrinsic::SegmentBy) => (Kind::restarted(call, 2, true)?, vec![1, 2]),
            Some(Intrinsic::Talib) => {
                let end = call.args.len();
                let series = (1..end).filter(|&at| call.arg(at).as_vector().is_some()).collect();
                (Kind::restarted(call, end, false)?, series)
            }
            _ => bail!(
                "this function cannot be computed row by row, so an engine does not support it"
            ),
        };
        Ok(Recurrence { kind, series, history: Store::default(), result: None })
    }

    /// Takes the type of the results from the function that gives them, if that shows it.
    pub fn infer_type(&mut self, host: &mut dyn Host, samples: &[Value]) {
        let series = self.series_in(samples);
        let type_of =
            |sample: &Value| sample.to_column().ok().filter(Column::is_flat).map(|own| own.ty());
        let result = match &mut self.kind {
            Kind::Moving { function: Some(function), .. } => infer(host, function, &series).sample,
            Kind::TimeMoving { function: Some(function), .. } => {
                infer(host, function, series.get(1..).unwrap_or_default()).sample
            }
            Kind::Accumulate(function) => {
                let start = samples.get(2).filter(|start| !start.is_void()).or(series.first());
                let mut step = |past: &Value| {
                    let past = Column::empty(type_of(past)?).into();
                    infer(host, function, &[vec![past], series.clone()].concat()).sample
                };
                // The first step may widen the type of the start.
                start
                    .and_then(&mut step)
                    .filter(|next| step(next).as_ref().and_then(type_of) == type_of(next))
            }
            Kind::Restarted { scan, by_segment: true, .. } => {
                series.get(..1).and_then(|values| scan.push(&[], values).ok())
            }
            _ => None,
        };
        self.result = result.as_ref().and_then(type_of).filter(|ty| *ty != Type::Void);
    }

    fn series_in(&self, args: &[Value]) -> Vec<Value> {
        let parts = |&position: &usize| match &args[position] {
            Value::Vector(none) if none.ty() == Type::Void && none.is_empty() => Vec::new(),
            Value::Tuple(tuple) if !tuple.columnar => tuple.items.clone(),
            one => vec![one.clone()],
        };
        self.series.iter().flat_map(parts).collect()
    }

    pub fn push(&mut self, host: &mut dyn Host, keys: &[KeyId], args: &[Value]) -> Result<Value> {
        let series = self.series_in(args).into_iter().map(|part| spread(&part, keys.len()));
        let series = series.collect::<Result<Vec<_>>>()?;
        let (mut results, mut met) = (Vec::with_capacity(keys.len()), ahash::AHashSet::new());
        for (row, &key) in keys.iter().enumerate() {
            self.history.grow(key.index() + 1, Vec::new);
            let row: Vec<Column> = series.iter().map(|column| column.slice(row..row + 1)).collect();
            // The journal shares the columns, so a key is put there only once in a batch.
            let history = if met.insert(key) {
                self.history.get_mut(key.index())
            } else {
                &mut self.history.all_again()[key.index()]
            };
            results.push(self.kind.next(host, key, history, &row, args)?);
        }
        let is_window = self.kind.gives_its_window();
        if is_window && series.iter().any(Column::is_array) {
            return Ok(Value::any_column(&results).into());
        }
        if results.iter().all(Value::is_void) {
            let element = series.last().filter(|_| is_window).map(Column::ty);
            let element = element.or(self.result).unwrap_or(Type::Double);
            let ty = ColumnType { element, array: is_window };
            return Ok(Column::nulls(ty, keys.len())?.into());
        }
        super::branches::by_row(
            results,
            &self.result.map_or(Value::Nothing, |ty| Column::empty(ty).into()),
        )
    }

    pub fn save(&self, key: KeyId) -> Result<Vec<u8>> {
        let columns = self.history.get(key.index()).map_or(&[][..], Vec::as_slice);
        let mut parts = columns
            .iter()
            .map(|column| columnar::encode(&unnamed(vec![column.clone()])?))
            .collect::<Result<Vec<_>>>()?;
        parts.push(if let Kind::Restarted { scan, .. } = &self.kind {
            scan.save(key.into())?
        } else {
            Vec::new()
        });
        postcard::to_allocvec(&parts).map_err(|cause| error!("{cause}"))
    }

    pub fn restore(&mut self, key: KeyId, state: &[u8]) -> Result<()> {
        let mut parts: Vec<Vec<u8>> =
            postcard::from_bytes(state).map_err(|cause| error!("{cause}"))?;
        if let (Some(state), Kind::Restarted { scan, .. }) = (parts.pop(), &mut self.kind) {
            scan.restore(key.into(), &state)?;
        }
        self.history.grow(key.index() + 1, Vec::new);
        let frames =
            parts.iter().map(|part| columnar::decode(part)).collect::<Result<Vec<_>, _>>()?;
        self.history
            .replace(key.index(), frames.into_iter().flat_map(Frame::into_columns).collect());
        Ok(())
    }

    pub fn forget(&mut self, key: KeyId) {
        if key.index() < self.history.len() {
            self.history.replace(key.index(), Vec::new());
        }
        if let Kind::Restarted { scan, .. } = &mut self.kind {
            scan.forget(key.into());
        }
    }

    pub fn clear(&mut self) {
        self.history = Store::default();
        if let Kind::Restarted { scan, .. } = &mut self.kind {
            scan.clear();
        }
    }

    pub fn byte_size(&self) -> usize {
        let scan = if let Kind::Restarted { scan, .. } = &self.kind { scan.byte_size() } else { 0 };
        scan + self.history.iter().flatten().map(Column::byte_size).sum::<usize>()
    }
}

impl Transactional for Recurrence {
    fn commit(&mut self) {
        self.history.commit();
        if let Kind::Restarted { scan, .. } = &mut self.kind {
            scan.commit();
        }
    }

    fn rollback(&mut self) {
        self.history.rollback();
        if let Kind::Restarted { scan, .. } = &mut self.kind {
            scan.rollback();
        }
    }
}

fn remember(history: &mut Vec<Column>, row: &[Column]) -> Result<()> {
    history.extend(
        row[history.len().min(row.len())..]
            .iter()
            .map(|column| Column::empty(column.column_type())),
    );
    for (own, new) in history.iter_mut().zip(row) {
        if own.ty() == Type::Void || own.ty().is_integral() && new.ty().is_floating() {
            *own = own.cast(new.ty())?;
        }
        own.append(new)?;
    }
    Ok(())
}

/// Keeps the last `rows` rows. A column is copied only once most of its allocation is behind it.
fn keep_last(history: &mut [Column], rows: usize) {
    for column in history {
        column.drop_front(column.len().saturating_sub(rows));
    }
}

fn held(history: &[Column]) -> usize {
    history.first().map_or(0, Column::len)
}

fn time_of(column: &Column, row: usize) -> i64 {
    column.get(row).as_i64().unwrap_or(i64::MIN)
}

/// Keeps the rows within `ticks` of the last one, by the times in the first column.
fn keep_recent(history: &mut [Column], ticks: i64, closed: bool) {
    let len = held(history);
    let limit = time_of(&history[0], len - 1).saturating_sub(ticks).saturating_sub(closed.into());
    let old = (0..len).take_while(|&row| time_of(&history[0], row) <= limit).count();
    keep_last(history, len - old);
}

fn apply(host: &mut dyn Host, function: &Option<Function>, window: &[Column]) -> Result<Value> {
    match function {
        Some(function) => {
            // A script indexes its window by row, where an array vector would give a column.
            let argument = |column: &Column| match function.as_builtin() {
                None if column.is_array() => rows_of(column),
                _ => column.clone().into(),
            };
            host.call(function, &mut window.iter().map(argument).collect::<Vec<_>>())
        }
        None if window[0].is_array() => Ok(rows_of(&window[0])),
        // A copy, because the history goes on growing in place.
        None => Ok(window[0].take(&(0..held(window) as u32).collect::<Vec<_>>()).into()),
    }
}

/// A tuple of an array vector's rows.
fn rows_of(column: &Column) -> Value {
    let row = |row: usize| if column.is_null(row) { Value::NULL } else { Value::cell(column, row) };
    Value::tuple((0..column.len()).map(row).collect())
}

impl Kind {
    /// For `window`, whose range counts back from the row.
    fn of_range(call: &Call) -> Result<Kind> {
        let range = call.column(2)?;
        let (first, last) = match range.to_i64s()?[..] {
            [first, last]
                if range.ty().is_integral()
                    && (-(1 << 31)..=last).contains(&first)
                    && last <= 0 =>
            {
                (first, last)
            }
            _ => {
                let expected =
                    "a pair of integers that are not positive, since later rows have not come";
                return Err(call.wrong(2, expected));
            }
        };
        Ok(Kind::Moving {
            function: Some(call.function(0)?),
            rows: (1 - first) as usize,
            least: (1 - last) as usize,
            skipped: -last as usize,
        })
    }

    /// The call's arguments from the second up to `end` are those of the function that restarts.
    fn restarted(call: &mut Call, end: usize, by_segment: bool) -> Result<Kind> {
        let Function::Builtin(builtin) = call.function(0)? else {
            return Err(call.wrong(0, "a built-in window function"));
        };
        let Some(make) = builtin.incremental else {
            return Err(call.wrong(0, "a window function that can stream"));
        };
        let mut args = call.args[1..end].to_vec();
        let blank = Function::Builtin(builtin).rows_before_full(&args);
        let scan = make(&mut Call { host: call.host, builtin, args: &mut args, written: &[] })?;
        Ok(Kind::Restarted { scan, by_segment, blank })
    }

    fn gives_its_window(&self) -> bool {
        matches!(
            self,
            Kind::Moving { function: None, .. } | Kind::TimeMoving { function: None, .. }
        )
    }

    /// The result for one row, given as a column of one value for each series.
    fn next(
        &mut self,
        host: &mut dyn Host,
        key: KeyId,
        history: &mut Vec<Column>,
        row: &[Column],
        args: &[Value],
    ) -> Result<Value> {
        let cells = |columns: &[Column]| {
            columns.iter().map(|column| Value::cell(column, 0)).collect::<Vec<_>>()
        };
        let number = |column: &Column| column.get(0).as_f64();
        let call = |host: &mut dyn Host, function: &Function, past: Value, row: &[Column]| {
            host.call(function, &mut [vec![past], cells(row)].concat())
        };
        let result = match self {
            Kind::Moving { function, rows, least, skipped } => {
                if *least == 0 && history.is_empty() {
                    *history = vec![Column::nulls(row[0].column_type(), *rows)?];
                }
                remember(history, row)?;
                keep_last(history, *rows);
                let window = || {
                    history
                        .iter()
                        .map(|column| column.slice(0..column.len() - *skipped))
                        .collect::<Vec<_>>()
                };
                return if held(history) < *least {
                    Ok(Value::NULL)
                } else {
                    apply(host, function, &window())
                };
            }
            Kind::TimeMoving { function, ticks, closed } => {
                remember(history, row)?;
                keep_recent(history, *ticks, *closed);
                return apply(host, function, &history[1..]);
            }
            Kind::Restarted { scan, by_segment: true, .. } => {
                if history.first().is_some_and(|segment| segment.get(0) != row[1].get(0)) {
                    scan.forget(key.into());
                }
                *history = vec![row[1].take(&[0])];
                return Ok(Value::cell(
                    &scan.push(&[key.into()], &[row[0].clone().into()])?.to_column()?,
                    0,
                ));
            }
            Kind::Restarted { scan, by_segment: false, blank } => {
                if history.is_empty() && row.iter().any(|column| column.is_null(0)) {
                    return Ok(Value::NULL);
                }
                // The history is the number of rows so far, or `true` once the window is full.
                let seen = match history.first() {
                    Some(seen) if seen.ty() == Type::Bool => *blank,
                    seen => seen.map_or(0, |seen| time_of(seen, 0) as usize),
                };
                let is_full = seen >= *blank;
                *history = match is_full {
                    true => vec![Column::from_bools([true])],
                    false => vec![vec![seen as i64 + 1].into()],
                };
                let mut row = row.iter().cloned().map(Value::from);
                let args: Vec<Value> = args[1..]
                    .iter()
                    .map(|arg| {
                        arg.as_vector().and_then(|_| row.next()).unwrap_or_else(|| arg.clone())
                    })
                    .collect();
                let result = scan.push(&[key.into()], &args)?.to_column()?;
                return Ok(Value::cell(&result, if is_full { 0 } else { NO_ROW as usize }));
            }
            Kind::Accumulate(function) => {
                match (history.first(), args.get(2).filter(|start| !start.is_void())) {
                    (Some(last), _) => call(host, function, Value::cell(last, 0), row)?,
                    (None, Some(start)) => call(host, function, start.clone(), row)?,
                    (None, None) => Value::cell(&row[0], 0),
                }
            }
            Kind::Generic { function, rows: 0 } => {
                call(host, function, Value::cell(history.first().unwrap_or(&row[0]), 0), &row[1..])?
            }
            Kind::Generic { rows, .. } if held(history) < *rows => Value::cell(&row[0], 0),
            Kind::Generic { function, .. } => {
                call(host, function, history[0].clone().into(), &row[1..])?
            }
            Kind::GenericTime { function, ticks, closed } => {
                // Besides times and results, the history has when the first window ends.
                let warm_until = history
                    .get(2)
                    .map_or(time_of(&row[0], 0).saturating_add(*ticks), |end| time_of(end, 0));
                history.truncate(2);
                let result = if time_of(&row[0], 0) < warm_until {
                    Value::cell(&row[1], 0)
                } else {
                    call(host, function, history[1].clone().into(), &row[2..])?
                };
                remember(history, &[row[0].clone(), result.to_column()?])?;
                keep_recent(history, *ticks, *closed);
                history.push(vec![warm_until].into());
                return Ok(result);
            }
            Kind::OwnMean(rows) if held(history) + 1 < *rows => {
                number(&row[0]).map_or(Scalar::null(Type::Double), Scalar::from).into()
            }
            Kind::OwnMean(_) => {
                let values: Vec<f64> = history
                    .iter()
                    .chain(row)
                    .flat_map(Column::scalars)
                    .filter_map(|value| value.as_f64())
                    .collect();
                if values.is_empty() {
                    Scalar::null(Type::Double).into()
                } else {
                    (values.iter().sum::<f64>() / values.len() as f64).into()
                }
            }
            Kind::Blend { warm_up, weights } => {
                return own_window(host, history, args, 3, |seen, past| {
                    let blend =
                        || Some(weights[0] * number(&row[0])? + weights[1] * past.as_f64()?);
                    if seen < *warm_up { number(&row[1]) } else { blend() }
                        .map_or(Scalar::null(Type::Double), Scalar::from)
                });
            }
            Kind::Conditional => {
                return own_window(host, history, args, 2, |_, past| {
                    if number(&row[0]).is_some_and(|holds| holds != 0.0) {
                        row[1].get(0)
                    } else {
                        past
                    }
                });
            }
        };
        remember(history, &[result.to_column()?])?;
        let needed = match self {
            Kind::Generic { rows, .. } => (*rows).max(1),
            Kind::OwnMean(rows) => *rows - 1,
            _ => 1,
        };
        keep_last(history, needed);
        Ok(result)
    }
}

/// Applies the window function at `args[position]` to a key's earlier results, and lets `result`
/// make the next one of that and the number of rows so far. The history is the results, then that
/// number.
fn own_window(
    host: &mut dyn Host,
    history: &mut Vec<Column>,
    args: &[Value],
    position: usize,
    result: impl FnOnce(usize, Scalar) -> Scalar,
) -> Result<Value> {
    let Some(Value::Function(function)) = args.get(position) else {
        bail!("the iterating function must be a window function, such as msum{{, 3}}")
    };
    let (inner, bound) = match function {
        Function::Partial(partial) => (&partial.function, &partial.args[..]),
        _ => (function, &[][..]),
    };
    let has = |property| inner.as_builtin().is_some_and(|builtin| builtin.has(property));
    let name = inner.name();
    let keeps = match bound.iter().find_map(|arg| arg.as_scalar()?.as_i64()) {
        Some(rows @ 0..) if has(Property::KeepsWindow) => Some(rows as usize + 1),
        None if has(Property::KeepsLastResult) => None,
        _ => unsupported!(
            "'{name}' is not supported as the iterating function: use mavg, mmax, mmin, mcount, \
             msum, move, ffill, cumlastNot or cumfirstNot"
        ),
    };
    let seen = history.pop().and_then(|seen| seen.get(0).as_i64()).unwrap_or(0);
    let past = match history.first() {
        Some(results) => {
            host.call(function, &mut [results.clone().into()])?.to_column()?.get(results.len() - 1)
        }
        None => Scalar::Void,
    };
    let result = result(seen as usize, past.clone());
    if keeps.is_none() {
        // All that these functions need of the past is their own last value.
        *history = vec![Column::repeat(&past, 1)?];
    }
    remember(history, &[Column::repeat(&result, 1)?])?;
    keep_last(history, keeps.unwrap_or(2));
    history.push(vec![seen + 1].into());
    Ok(result.into())
}
