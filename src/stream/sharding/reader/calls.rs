//! Calls, and what each kind of built-in makes of the rows that it is given.

use super::known::{Cells, Field, Known, Rows, Selection};
use super::{Culprit, KEEPS_STATE, NOT_FOLLOWED, Reader, mixed};
use crate::column::{Scalar, Type};
use crate::error::{Result, Span};
use crate::function::{Builtin, Cell, Class, Function, Intrinsic, Partial, Property, UseDefault};
use crate::ir::{Expr, ExprKind};
use crate::stream::sharding::HAS_EFFECTS;
use crate::value::Value;

/// The arguments of the function behind a partial application.
fn completed(partial: &Partial, args: Vec<Known>) -> Vec<Known> {
    let mut given = args.into_iter();
    let argument = |bound: &Value| match bound {
        Value::Nothing => given.next().unwrap_or(Known::NOTHING),
        _ if bound.as_object::<UseDefault>().is_some() => Known::NOTHING,
        _ if let Some(cell) = bound.as_object::<Cell>() => Known::Fixed(cell.0.lock().clone()),
        _ => Known::Fixed(bound.clone()),
    };
    let mut all: Vec<Known> = partial.args.iter().map(argument).collect();
    all.extend(given);
    all
}

/// A comparison of a number of rows that asks only whether there are any.
fn emptiness_test(test: Intrinsic, args: &[Known]) -> Option<Known> {
    let (test, rows, bound) = match args {
        [Known::Count(rows), Known::Fixed(bound)] => (test, rows, bound),
        [Known::Fixed(bound), Known::Count(rows)] => (test.mirrored()?, rows, bound),
        _ => return None,
    };
    let Scalar::Int(_, bound) = bound.as_scalar()? else { return None };
    match (test, bound) {
        (Intrinsic::Gt | Intrinsic::Ne, 0) | (Intrinsic::Ge, 1) => {
            Some(Known::HasRows(rows.clone(), true))
        }
        (Intrinsic::Eq | Intrinsic::Le, 0) | (Intrinsic::Lt, 1) => {
            Some(Known::HasRows(rows.clone(), false))
        }
        _ => None,
    }
}

impl Reader<'_> {
    /// `written` are the arguments as the script has them, if it does.
    pub(super) fn call(
        &mut self,
        function: &Function,
        args: Vec<Known>,
        written: &[Expr],
        span: &Span,
    ) -> Result<Known> {
        let culprit = Culprit { span, name: function.name() };
        match function {
            Function::Partial(partial) => {
                self.call(&partial.function, completed(partial, args), &[], span)
            }
            Function::Builtin(builtin) => self.builtin(builtin, args, written, culprit),
            Function::Script(_)
                if function.is_pure()
                    && let Some(args) = Known::all_fixed(&args) =>
            {
                self.constant(function, args, span)
            }
            Function::Script(_) if function.is_pure() && is_one_row(&args) => {
                self.of_each_row(function, &args, culprit)
            }
            Function::Script(script) => self.script(script, args, culprit),
        }
    }

    fn builtin(
        &mut self,
        builtin: &'static Builtin,
        args: Vec<Known>,
        written: &[Expr],
        culprit: Culprit,
    ) -> Result<Known> {
        use Intrinsic::*;
        let function = Function::Builtin(builtin);
        match (builtin.intrinsic, &args[..]) {
            (Some(own), _) if own.only_reports() => Ok(Known::NOTHING),
            (Some(Now), _) => Ok(Known::Mixed(culprit.refusal("reads the clock"))),
            (Some(own @ (Append | TableInsert | AppendForJoin | AppendMsg)), _) => {
                self.append_call(own, &args, culprit)
            }
            _ if builtin.class == Class::Mutating => Err(culprit.refusal(KEEPS_STATE)),
            (Some(ObjByName | GetStreamEngine | LeftStream | RightStream), _) => {
                let names = Known::all_fixed(&args);
                let mut names = names.ok_or_else(|| culprit.refusal(NOT_FOLLOWED))?;
                let found = self.host.call(&function, &mut names);
                found.map(Known::Fixed).map_err(|error| error.at(culprit.span))
            }
            // Taking a table or an engine out of a container does not read it.
            (
                Some(At),
                [
                    Known::Fixed(all @ (Value::Dict(_) | Value::Tuple(_))),
                    Known::Fixed(index @ Value::Scalar(_)),
                ],
            ) => all.index(std::slice::from_ref(index)).map(Known::Fixed),
            (Some(Call), [Known::Fixed(Value::Function(called)), rest @ ..]) => {
                self.call(called, rest.to_vec(), &[], culprit.span)
            }
            _ if let Some(args) = Known::all_fixed(&args) => {
                self.constant(&function, args, culprit.span)
            }
            (Some(Table), _) => Reader::table(args, written, culprit),
            (Some(EqualJoin | LeftJoin | LeftSemiJoin), _) => {
                self.join_call(args, written, culprit).map(|rows| Known::Table(rows.shown()))
            }
            _ if !builtin.is_pure() && !builtin.has(Property::OnlyCalls) => {
                Err(culprit.refusal(HAS_EFFECTS))
            }
            _ => {
                self.check_constants(&function, &args, culprit.span)?;
                Ok(self.computed(builtin, &args).unwrap_or_else(|| mixed(&args, culprit)))
            }
        }
    }

    /// A call that has nothing of the message is simply made.
    fn constant(
        &mut self,
        function: &Function,
        mut args: Vec<Value>,
        span: &Span,
    ) -> Result<Known> {
        let known: Vec<Known> = args.iter().cloned().map(Known::Fixed).collect();
        self.check_constants(function, &known, span)?;
        self.host.call(function, &mut args).map(Known::Fixed).map_err(|error| error.at(span))
    }

    /// Checks a function together with those of its arguments that are fixed.
    fn check_constants(&mut self, function: &Function, args: &[Known], span: &Span) -> Result<()> {
        let mut constants = args.iter().flat_map(Known::parts).filter_map(Known::fixed);
        self.check_effects(|effects| {
            effects.function(function, span)?;
            constants.try_for_each(|value| effects.value(value, span))
        })
    }

    /// Whatever a function without effects makes of one row belongs to that row.
    fn of_each_row(
        &mut self,
        function: &Function,
        args: &[Known],
        culprit: Culprit,
    ) -> Result<Known> {
        self.check_constants(function, args, culprit.span)?;
        let result = Known::common_selection(args).map(|row| Known::Column(Cells::computed(row)));
        Ok(result.unwrap_or_else(|| mixed(args, culprit)))
    }

    /// The result of a built-in that has no effects, unless it mixes rows.
    fn computed(&mut self, builtin: &'static Builtin, args: &[Known]) -> Option<Known> {
        use Intrinsic::*;
        match (builtin.intrinsic, args) {
            (Some(At | Slice), [all, index]) if let Some(part) = self.indexed(all, index) => {
                Some(part)
            }
            _ if is_one_row(args) => {
                Known::common_selection(args).map(|row| Known::Column(Cells::computed(row)))
            }
            (Some(Size | Rows | Count), [Known::Table(rows)]) => {
                Some(Known::Count(rows.selection.clone()))
            }
            (Some(Size | Rows), [Known::Column(cells)]) if cells.sample.is_flat() => {
                Some(Known::Count(cells.selection.clone()))
            }
            (Some(Not), [Known::Count(rows)]) => Some(Known::HasRows(rows.clone(), false)),
            (Some(Not), [Known::HasRows(rows, flag)]) => Some(Known::HasRows(rows.clone(), !flag)),
            (Some(test), _) if let Some(result) = emptiness_test(test, args) => Some(result),
            (Some(Take), [value, Known::Count(rows)]) if value.is_scalar() => {
                Some(Known::Column(Cells::computed(rows)))
            }
            (Some(Each), [Known::Fixed(Value::Function(_)), columns @ ..]) => {
                let is_flat =
                    |own: &Known| matches!(own, Known::Column(own) if own.sample.is_flat());
                let rows =
                    Known::common_selection(columns).filter(|_| columns.iter().all(is_flat))?;
                Some(Known::Column(Cells::computed(rows)))
            }
            _ if builtin.class_with(args.len()) == Class::Elementwise => {
                self.elementwise(builtin, args)
            }
            _ => None,
        }
    }

    fn elementwise(&mut self, builtin: &'static Builtin, args: &[Known]) -> Option<Known> {
        let rows = Known::common_selection(args)?;
        let has_column = args.iter().any(|arg| matches!(arg, Known::Column(_)));
        // Each element of a constant vector, or of a tuple beside a column, would go with a row.
        let goes_by_row = |(position, arg): (usize, &Known)| match arg {
            _ if builtin.has(Property::TakesWhole(position)) => arg.fixed().is_some(),
            Known::Column(_) | Known::Fixed(Value::Function(_)) => true,
            Known::Tuple(items) => {
                !has_column
                    && items.iter().all(|own| own.is_scalar() || matches!(own, Known::Column(_)))
            }
            _ => arg.is_scalar(),
        };
        if !args.iter().enumerate().all(goes_by_row) {
            return None;
        }
        // Its type only matters for telling array vectors and tuples, so a failure loses little.
        let mut samples: Vec<Value> = args.iter().map(Known::sample).collect::<Option<_>>()?;
        let sample = self.host.call(&Function::Builtin(builtin), &mut samples);
        Some(Known::like(&sample.unwrap_or_default(), rows))
    }

    fn indexed(&mut self, all: &Known, index: &Known) -> Option<Known> {
        let computed = |rows: &Selection| Some(Known::Column(Cells::computed(rows)));
        match (all, index) {
            (Known::Table(rows) | Known::Record(rows), Known::Fixed(name)) => {
                rows.column(None, name.as_str()?).cloned().map(Known::Column)
            }
            (Known::Table(rows), Known::Column(test))
                if test.selection == rows.selection && test.sample.ty() == Type::Bool =>
            {
                Some(Known::Table(rows.clone().of(self.narrowed(&rows.selection))))
            }
            (Known::Tuple(items), Known::Fixed(Value::Scalar(position))) => {
                items.get(usize::try_from(position.as_i64()?).ok()?).cloned()
            }
            // An index into an array vector goes into each row.
            (Known::Column(arrays), Known::Fixed(Value::Scalar(_))) if arrays.sample.is_array() => {
                computed(&arrays.selection)
            }
            (Known::Column(arrays), Known::Fixed(Value::Pair(_))) if arrays.sample.is_array() => {
                Some(Known::Column(Cells { source: None, ..arrays.clone() }))
            }
            (Known::Fixed(Value::Dict(_)), Known::Column(keys)) => computed(&keys.selection),
            (Known::Fixed(Value::Vector(list)), Known::Column(positions))
                if list.is_flat() && positions.sample.ty().is_integral() =>
            {
                computed(&positions.selection)
            }
            _ => None,
        }
    }

    /// A call of `table` with columns.
    fn table(args: Vec<Known>, written: &[Expr], culprit: Culprit) -> Result<Known> {
        let Some(selection) = Known::common_selection(&args).cloned() else {
            return Ok(mixed(&args, culprit));
        };
        let mut fields = Vec::new();
        for (position, arg) in args.into_iter().enumerate() {
            let code = written.get(position);
            let aliases = match code.map(|code| &code.kind) {
                Some(ExprKind::Alias { names, .. }) => &names[..],
                _ => &[],
            };
            let columns = match arg {
                Known::Table(rows) => {
                    fields.extend(rows.fields);
                    continue;
                }
                Known::Tuple(items) if aliases.len() != 1 && !selection.is_one_row => items
                    .into_iter()
                    .enumerate()
                    .map(|(at, item)| (aliases.get(at), item))
                    .collect(),
                _ => vec![(code.and_then(Expr::label), arg)],
            };
            for (name, value) in columns {
                let name = name.map_or_else(|| format!("col{}", fields.len()), ToString::to_string);
                fields.push(Field::new(name, Reader::cells(value, &selection, culprit)?));
            }
        }
        Ok(Known::Table(Rows { selection, fields }))
    }
}

fn is_one_row(args: &[Known]) -> bool {
    args.iter().find_map(Known::selection).is_some_and(|rows| rows.is_one_row)
}
