//! Evaluating a formula once for each group or window of rows.

use std::ops::Range;
use std::sync::OnceLock;

use super::Relation;
use super::failures::{forgive, judge};
use super::relation::Slice;
use crate::column::{Arrays, Column, NO_ROW, PARALLEL_ROWS, Type};
use crate::error::Result;
use crate::expr::{BoundExpr, Input, Repeats, Site};
use crate::function::{Builtin, Call, Class, Function, Host, Intrinsic, parallel};
use crate::kernels::groups::{Groups, Members};
use crate::kernels::stats::frames::slide;
use crate::value::Value;

/// Sets of rows of one relation.
pub struct Segments<'a> {
    relation: &'a Relation,
    kind: Kind<'a>,
    /// Formulas whose value for each segment is known, as that of a `group by` key is.
    pub known: Vec<(BoundExpr, Column)>,
    /// Whether a segment that fails may be null.
    forgives: bool,
}

enum Kind<'a> {
    /// With the relation in group order, made only if some function must be called group by group.
    Groups(&'a Groups, OnceLock<(Relation, Members)>),
    /// These may overlap or be empty. If they only divide the rows, each row's range is worked out
    /// once it is needed.
    Ranges(&'a [Range<usize>], OnceLock<Option<Vec<u32>>>),
}

/// For an aggregate that cannot slide, windows are laid end to end, this many rows at a time.
const UNROLLED_ROWS: usize = 1 << 16;

impl<'a> Segments<'a> {
    pub fn groups(relation: &'a Relation, groups: &'a Groups) -> Segments<'a> {
        Segments {
            relation,
            kind: Kind::Groups(groups, OnceLock::new()),
            known: Vec::new(),
            forgives: false,
        }
    }

    pub fn ranges(relation: &'a Relation, ranges: &'a [Range<usize>]) -> Segments<'a> {
        Segments {
            relation,
            kind: Kind::Ranges(ranges, OnceLock::new()),
            known: Vec::new(),
            forgives: false,
        }
    }

    pub(super) fn forgiving(self) -> Segments<'a> {
        Segments { forgives: true, ..self }
    }

    pub fn relation(&self) -> &'a Relation {
        self.relation
    }

    pub fn count(&self) -> usize {
        match &self.kind {
            Kind::Groups(groups, _) => groups.count(),
            Kind::Ranges(ranges, _) => ranges.len(),
        }
    }

    fn slice(&self, segment: usize) -> Slice<'_> {
        match &self.kind {
            Kind::Ranges(ranges, _) => Slice(self.relation, ranges[segment].clone()),
            Kind::Groups(groups, ordered) => {
                let (relation, members) = ordered.get_or_init(|| {
                    let mut members = groups.members();
                    (self.relation.take(std::mem::take(&mut members.rows)), members)
                });
                Slice(relation, members.range(segment as u32))
            }
        }
    }

    pub(super) fn known(&self, formula: &BoundExpr) -> Option<&Column> {
        self.known.iter().find(|(known, _)| known.same_as(formula)).map(|(_, column)| column)
    }

    /// Whether this is a known value that the relation has no column for.
    fn is_alias(&self, formula: &BoundExpr) -> bool {
        matches!(formula, BoundExpr::Column(position) if *position >= self.relation.fields.len())
    }

    /// Whether a formula is sure to give one scalar for each segment.
    fn reduces(&self, formula: &BoundExpr) -> bool {
        match formula.class() {
            _ if self.known(formula).is_some() => true,
            Some(Class::Aggregate) if let Some(builtin) = formula.builtin() => {
                builtin.grouped.is_some()
            }
            Some(Class::Aggregate | Class::General) if formula.is_script_call() => {
                self.inlined(formula).is_some()
            }
            Some(Class::Elementwise) => {
                !formula.pairs_rows_with_constant()
                    && formula.operands().iter().all(|operand| self.reduces(operand))
            }
            _ => matches!(formula, BoundExpr::Const(_)),
        }
    }

    /// A call of a script function written out, if that gives one scalar for each segment. A vector
    /// in the function goes with the rows of one segment, and so rules out taking all at once.
    pub(super) fn inlined(&self, call: &BoundExpr) -> Option<BoundExpr> {
        let body = call.inlined(Repeats::Allowed)?;
        (body.find(&BoundExpr::pairs_rows_with_constant).is_none() && self.reduces(&body))
            .then_some(body)
    }

    /// The segment of each row, if each row is in one.
    fn ids(&self) -> Option<&[u32]> {
        match &self.kind {
            Kind::Groups(groups, _) => Some(&groups.ids),
            Kind::Ranges(ranges, ids) => {
                ids.get_or_init(|| range_of_each_row(ranges, self.relation.rows())).as_deref()
            }
        }
    }

    /// Whether [`rows_at_once`] can evaluate the formula.
    fn gives_rows_at_once(&self, formula: &BoundExpr) -> bool {
        if formula.is_row_wise() {
            return true;
        }
        let has_form_for_groups = match (formula.builtin(), formula.class()) {
            (_, Some(Class::Elementwise)) => true,
            (Some(builtin), Some(Class::Aggregate)) => builtin.grouped.is_some(),
            // Longer windows would be kept for all groups at once, and so leave the cache.
            (Some(builtin), Some(Class::Window)) => {
                builtin.incremental.is_some() && formula.operands().len() == 1
            }
            _ => false,
        };
        let is_scalar_or_rows = |operand: &BoundExpr| match operand {
            BoundExpr::Const(value) => matches!(value, Value::Nothing | Value::Scalar(_)),
            _ => self.gives_rows_at_once(operand),
        };
        has_form_for_groups
            && self.ids().is_some()
            && formula.operands().iter().all(is_scalar_or_rows)
    }

    /// Makes each subquery that names only keys give one value for a segment, and not for each row.
    pub fn reduce_subqueries(&self, host: &dyn Host, formula: &mut BoundExpr) {
        if matches!(formula, BoundExpr::Subquery(_)) && self.unreduced_column(formula).is_none() {
            let (function, args) = (host.intrinsic(Intrinsic::First), vec![formula.clone()]);
            *formula = BoundExpr::Call { function, args, site: Site::default() };
        } else if formula.class() == Some(Class::Elementwise) {
            for operand in formula.operands_mut() {
                self.reduce_subqueries(host, operand);
            }
        }
    }

    /// A column that the formula would give for each row, where one value for each segment is
    /// wanted.
    pub fn unreduced_column(&self, formula: &BoundExpr) -> Option<usize> {
        match (formula, formula.class()) {
            _ if self.known(formula).is_some() || formula.is_script_call() => None,
            (BoundExpr::Column(position), _) => Some(*position),
            (BoundExpr::Subquery(subquery), _) => subquery
                .columns()
                .iter()
                .copied()
                .find(|&column| self.known(&BoundExpr::Column(column)).is_none()),
            (_, Some(Class::Elementwise | Class::Window)) => {
                formula.operands().iter().find_map(|operand| self.unreduced_column(operand))
            }
            _ => None,
        }
    }
}

/// The formula's value for each segment. Values that are vectors make an array vector.
pub fn aggregate(host: &mut dyn Host, formula: &BoundExpr, segments: &Segments) -> Result<Column> {
    match at_once(host, formula, segments)? {
        Some(value) => crate::expr::spread(&value, segments.count()),
        None if segments.count() == 0
            && segments.reduces(formula)
            && formula.find(&|part| segments.is_alias(part)).is_none()
            && let Some(ty) = formula.result_type(host, &Slice(segments.relation, 0..0)) =>
        {
            Ok(Column::empty(ty))
        }
        None if segments.count() == 0 => {
            // No rows may be more than a function can take, but they often show the type.
            let mut formula = formula.clone();
            fill_known(&mut formula, segments, 0, false);
            let sample =
                formula.evaluate(host, &Slice(segments.relation, 0..0)).unwrap_or_default();
            Ok(stack(vec![sample])?.slice(0..0))
        }
        None => stack(per_segment(host, formula, segments)?),
    }
}

/// Evaluates the formula on each segment by itself.
pub fn per_segment(
    host: &mut dyn Host,
    formula: &BoundExpr,
    segments: &Segments,
) -> Result<Vec<Value>> {
    let has_known = formula.find(&|part| segments.known(part).is_some()).is_some();
    let in_segment = |host: &mut dyn Host, segment: usize| {
        host.poll()?;
        let mut formula = std::borrow::Cow::Borrowed(formula);
        if has_known {
            fill_known(formula.to_mut(), segments, segment, false);
        }
        judge(formula.evaluate(host, &segments.slice(segment)), segments.forgives)
    };
    let outcomes = if segments.relation.rows() >= PARALLEL_ROWS && formula.is_pure() {
        parallel::map(host, segments.count(), &in_segment)?
    } else {
        (0..segments.count()).map(|segment| in_segment(host, segment)).collect::<Result<_>>()?
    };
    Ok(forgive(host, outcomes).into_iter().map(|value| value.unwrap_or(Value::NULL)).collect())
}

/// A function's value for each window of some columns, and null where there is none. `None` unless
/// it is a built-in statistic or a formula of them, and so needs no call for each.
pub fn over_windows(
    host: &mut dyn Host,
    function: &Function,
    columns: &[Column],
    windows: &[Option<Range<usize>>],
) -> Option<Column> {
    let mut rows = Relation::without_columns(columns[0].len());
    columns.iter().for_each(|column| rows.push_unnamed(column.clone()));
    let mut given = (0..columns.len()).map(BoundExpr::Column);
    let (function, mut args) = match function {
        Function::Partial(partial) => {
            let arg = |arg: &Value| match arg {
                Value::Nothing => given.next(),
                Value::Scalar(_) => Some(BoundExpr::Const(arg.clone())),
                _ => None,
            };
            (partial.function.clone(), partial.args.iter().map(arg).collect::<Option<_>>()?)
        }
        _ => (function.clone(), Vec::new()),
    };
    args.extend(given);
    let formula = BoundExpr::Call { function, args, site: Site::default() };
    let (mut ranges, mut places) = (Vec::new(), vec![NO_ROW; windows.len()]);
    for (window, place) in windows.iter().zip(&mut places) {
        if let Some(range) = window.clone().filter(|range| !range.is_empty()) {
            *place = ranges.len() as u32;
            ranges.push(range);
        }
    }
    let segments = Segments::ranges(&rows, &ranges);
    if ranges.is_empty() || !columns.iter().all(Column::is_flat) || !segments.reduces(&formula) {
        return None;
    }
    let values = aggregate(host, &formula, &segments).ok().filter(Column::is_flat)?;
    // Symbols that are taken one at a time are strings.
    Some(
        if values.ty() == Type::Symbol { values.cast(Type::String).ok()? } else { values }
            .take(&places),
    )
}

/// A key stands for its one value, except inside a function that is given the segment's rows. An
/// alias always does.
fn fill_known(formula: &mut BoundExpr, segments: &Segments, segment: usize, inside: bool) {
    match segments.known(formula) {
        Some(column) if !inside || segments.is_alias(formula) => {
            *formula = BoundExpr::Const(Value::cell(column, segment))
        }
        _ => {
            for position in 0..formula.operands().len() {
                let inside = inside || !formula.takes_by_row(position);
                fill_known(&mut formula.operands_mut()[position], segments, segment, inside);
            }
        }
    }
}

/// All segments' values from whole-column kernels, where the formula allows.
fn at_once(host: &mut dyn Host, formula: &BoundExpr, segments: &Segments) -> Result<Option<Value>> {
    if let Some(column) = segments.known(formula) {
        return Ok(Some(column.clone().into()));
    }
    Ok(match formula {
        BoundExpr::Const(value) if !matches!(value, Value::Vector(_) | Value::Tuple(_)) => {
            Some(value.clone())
        }
        BoundExpr::Call { function: Function::Builtin(builtin), args, site }
            if formula.class() == Some(Class::Aggregate) =>
        {
            // An aggregate of an aggregate sees one value, not one for each row.
            let has_rows = |arg: &BoundExpr| arg.is_row_wise() || varies_by_row(arg);
            if formula.find(&|part| segments.is_alias(part)).is_some()
                || !args.iter().all(|arg| has_rows(arg) && segments.gives_rows_at_once(arg))
            {
                return Ok(None);
            }
            let args = args.iter().map(|arg| rows_at_once(host, arg, segments));
            let Some(mut args) = args.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
            let fits = |arg: &Value| match arg {
                Value::Vector(column) => column.len() == segments.relation.rows(),
                other => matches!(other, Value::Scalar(_) | Value::Nothing),
            };
            let column = match (&segments.kind, builtin.grouped) {
                _ if !args.iter().all(fits) || !builtin.takes_count(args.len()) => Ok(None),
                (Kind::Groups(groups, _), _)
                    if let (Some(Intrinsic::First), [Value::Vector(values)]) =
                        (builtin.intrinsic, &args[..]) =>
                {
                    Ok(Some(values.take(&groups.firsts)))
                }
                (Kind::Groups(groups, _), Some(grouped)) => grouped(
                    &mut Call { host, builtin, args: &mut args, written: &[] },
                    &groups.ids,
                    groups.count(),
                ),
                (Kind::Groups(..), None) => Ok(None),
                (Kind::Ranges(ranges, _), Some(grouped))
                    if !matches!(builtin.intrinsic, Some(Intrinsic::First | Intrinsic::Last))
                        && let Some(ids) = segments.ids() =>
                {
                    grouped(
                        &mut Call { host, builtin, args: &mut args, written: &[] },
                        ids,
                        ranges.len(),
                    )
                }
                (Kind::Ranges(ranges, _), _) => over_ranges(host, builtin, &args, ranges),
            };
            column.map_err(|error| site.locate(error.context(builtin.name())))?.map(Value::from)
        }
        BoundExpr::Call { function: Function::Script(_), args, .. }
            if args.iter().all(|arg| segments.known(arg).is_none())
                && let Some(body) = segments.inlined(formula) =>
        {
            at_once(host, &body, segments)?
        }
        BoundExpr::Call { args, .. }
            if formula.class() == Some(Class::Elementwise) && segments.reduces(formula) =>
        {
            let operand = |arg: &BoundExpr| match arg {
                BoundExpr::Const(value) => Ok(value.clone()),
                _ => aggregate(host, arg, segments).map(Value::from),
            };
            let mut operands = args.iter().map(operand).collect::<Result<Vec<_>>>()?;
            // An operand may have to be a scalar, as the digits of `round` must. Going segment by
            // segment gives it one, or else reports the error.
            formula.apply(host, &mut operands).ok()
        }
        _ => None,
    })
}

/// Whether a formula reads a column outside any aggregate.
fn varies_by_row(formula: &BoundExpr) -> bool {
    matches!(formula, BoundExpr::Column(_))
        || formula.class() != Some(Class::Aggregate) && formula.operands().iter().any(varies_by_row)
}

/// The formula's value for each row, where aggregates and window functions see the row's segment.
fn rows_at_once(
    host: &mut dyn Host,
    formula: &BoundExpr,
    segments: &Segments,
) -> Result<Option<Value>> {
    if formula.is_row_wise() {
        return formula.evaluate(host, segments.relation).map(Some);
    }
    let Some(ids) = segments.ids() else { return Ok(None) };
    let is_flat = |value: &Value| value.as_vector().is_some_and(Column::is_flat);
    if formula.class() == Some(Class::Aggregate) {
        let values = at_once(host, formula, segments)?.filter(is_flat);
        return Ok(values.as_ref().and_then(Value::as_vector).map(|own| own.take(ids).into()));
    }
    let operands = formula.operands().iter().map(|operand| rows_at_once(host, operand, segments));
    let Some(mut operands) = operands.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
    let (Some(builtin), Some(Class::Window)) = (formula.builtin(), formula.class()) else {
        return Ok(formula.apply(host, &mut operands).ok());
    };
    // A window function of a lone aggregate would see one value, not one for each row.
    let (Some(make), true) = (builtin.incremental, varies_by_row(formula)) else {
        return Ok(None);
    };
    let mut types = map_vectors(&operands, |column| column.slice(0..0));
    // What cannot stream is computed segment by segment, which also reports any error.
    let state = make(&mut Call { host, builtin, args: &mut types, written: &[] });
    let state = state.ok().filter(|_| operands.iter().all(is_flat));
    Ok(state.and_then(|mut state| state.push(ids, &operands).ok()))
}

/// `None` unless the ranges have every row once, in order.
fn range_of_each_row(ranges: &[Range<usize>], rows: usize) -> Option<Vec<u32>> {
    let end = ranges
        .iter()
        .try_fold(0, |end, range| (range.start == end && !range.is_empty()).then_some(range.end));
    (rows > 0 && end == Some(rows)).then(|| {
        // Marking the starts and summing them has no short loops to mispredict.
        let mut ids = vec![0; rows];
        ranges[1..].iter().for_each(|range| ids[range.start] = 1);
        ids.iter_mut().fold(0, |before, id| {
            *id += before;
            *id
        });
        ids
    })
}

fn map_vectors(args: &[Value], each: impl Fn(&Column) -> Column) -> Vec<Value> {
    args.iter()
        .map(|arg| arg.as_vector().map_or_else(|| arg.clone(), |column| each(column).into()))
        .collect()
}

fn over_ranges(
    host: &mut dyn Host,
    builtin: &'static Builtin,
    args: &[Value],
    ranges: &[Range<usize>],
) -> Result<Option<Column>> {
    if let (Some(end @ (Intrinsic::First | Intrinsic::Last)), [Value::Vector(column)]) =
        (builtin.intrinsic, args)
    {
        let row = |range: &Range<usize>| {
            if end == Intrinsic::First { range.clone().next() } else { range.clone().next_back() }
        };
        return Ok(Some(
            column.take(
                &ranges
                    .iter()
                    .map(|range| row(range).map_or(NO_ROW, |row| row as u32))
                    .collect::<Vec<_>>(),
            ),
        ));
    }
    if let Some(column) = over_prefixes(host, builtin, args, ranges)? {
        return Ok(Some(column));
    }
    let types = &mut map_vectors(args, |column| column.slice(0..0));
    if let Some(make) = builtin.measure.filter(|_| !ranges.is_empty())
        && let Some(measure) = make(&Call { host, builtin, args: types, written: &[] })?
    {
        let columns: Vec<Column> = args.iter().filter_map(Value::as_vector).cloned().collect();
        let (ranges, work) = (ranges.to_vec(), ranges.iter().map(Range::len).sum());
        return parallel::interruptibly(host, work, move || slide(&*measure, &columns, &ranges))
            .map(Some);
    }
    let Some(grouped) = builtin.grouped else { return Ok(None) };
    let (mut parts, mut rows, mut ids, mut count) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for (index, range) in ranges.iter().enumerate() {
        rows.extend(range.start as u32..range.end as u32);
        ids.resize(rows.len(), count);
        count += 1;
        if rows.len() >= UNROLLED_ROWS || index + 1 == ranges.len() {
            host.poll()?;
            let args = &mut map_vectors(args, |column| column.take(&rows));
            let Some(part) =
                grouped(&mut Call { host, builtin, args, written: &[] }, &ids, count as usize)?
            else {
                return Ok(None);
            };
            parts.push(part);
            rows.clear();
            ids.clear();
            count = 0;
        }
    }
    Ok(if parts.is_empty() { None } else { Some(Column::concat(&parts)?) })
}

/// Windows that grow from a shared start are rows of the aggregate's `cum` form, which is linear
/// where they are quadratic.
fn over_prefixes(
    host: &mut dyn Host,
    builtin: &Builtin,
    args: &[Value],
    ranges: &[Range<usize>],
) -> Result<Option<Column>> {
    let runs = || ranges.chunk_by(|a, b| a.start == b.start && a.end <= b.end);
    let total: usize = ranges.iter().map(Range::len).sum();
    let covered: usize = runs().map(|run| run[run.len() - 1].len()).sum();
    let worthwhile = total > 8 * covered && ranges.iter().all(|range| !range.is_empty());
    let Some(cumulative) = builtin.cumulative.and_then(|link| link()).filter(|_| worthwhile) else {
        return Ok(None);
    };
    let mut parts = Vec::new();
    for run in runs() {
        let whole = &run[run.len() - 1];
        let values = host
            .call(
                &Function::Builtin(cumulative),
                &mut map_vectors(args, |column| column.slice(whole.clone())),
            )?
            .to_column()?;
        parts
            .push(values.take(&run.iter().map(|range| range.len() as u32 - 1).collect::<Vec<_>>()));
    }
    Ok(Some(Column::concat(&parts)?))
}

/// One value for each row as a column: typed for scalars of one kind, an array vector for vectors,
/// else ANY.
pub fn stack(values: Vec<Value>) -> Result<Column> {
    if values.iter().all(Value::is_void) {
        return Column::nulls(Type::Void, values.len());
    }
    let row_type = |value: &Value| value.as_vector().map(Column::ty).filter(|ty| !ty.is_text());
    match values.iter().find_map(row_type) {
        Some(ty) if values.iter().all(|value| row_type(value) == Some(ty) || value.is_void()) => {
            let mut arrays = Arrays::empty(ty);
            for value in &values {
                match value.as_vector() {
                    Some(rows) if let Some(rows) = rows.arrays() => arrays.push(rows.values())?,
                    Some(row) if !row.is_empty() => arrays.push(row)?,
                    _ => arrays.push(&Column::nulls(ty, 1)?)?,
                }
            }
            Ok(Column::from_arrays(arrays))
        }
        _ => Value::collect(
            values
                .into_iter()
                .map(|value| if value.is_void() { Value::NULL } else { value })
                .collect(),
        )?
        .to_column(),
    }
}
