//! Tables: making them, changing their columns, and ceasing to know them.

use std::rc::Rc;

use super::builtins::KnownCall;
use super::findings::Rule;
use super::known::{Known, MAX_ELEMENTS, OTHERS, Sample, is_guess};
use super::report::Seen;
use super::trial::Trial;
use super::walker::Walker;
use crate::column::{Column, Frame, Type};
use crate::function::{Builtin, Class, Intrinsic, Property};
use crate::ir::{Expr, ExprKind};
use crate::value::{Table, Value};

pub fn alters_columns(builtin: &Builtin) -> bool {
    builtin.has(Property::AltersColumns) || builtin.has(Property::MakesChanges)
}

impl Walker {
    pub fn new_sample(&mut self, table: Option<Table>) -> Known {
        let sample = Rc::new(Sample {
            number: self.samples_made,
            is_exposed: false.into(),
            is_stored: false.into(),
            was_altered: false.into(),
            table: table.into(),
        });
        self.samples_made += 1;
        self.samples.push(sample.clone());
        Known::Table(sample)
    }

    /// A table that a trial has given.
    pub fn sample_of(&mut self, value: Option<Value>) -> Known {
        let table = if let Some(Value::Table(table)) = value { Some(table) } else { None };
        self.new_sample(table.filter(|own| own.schema().width() <= MAX_ELEMENTS))
    }

    /// Another table in memory, with the columns of this one.
    pub fn same_columns(&mut self, table: &Known) -> Known {
        self.new_sample(table.columns().map(Table::from))
    }

    /// What `b = a` gives `b`: a copy of a plain table, and else the same.
    pub fn assigned(&mut self, value: Known) -> Known {
        let Known::Table(sample) = &value else { return value };
        match sample.table().map(|table| (table.assigned(), table)) {
            Some((copy, table)) if !copy.is(&table) && !sample.is_stored.get() => {
                self.new_sample(Some(copy))
            }
            _ => value,
        }
    }

    pub fn expose(&mut self, value: &Known) {
        if matches!(value, Known::Table(_) | Known::Tuple(_) | Known::Partial(..)) {
            let fresh = value.samples().filter(|sample| !sample.is_exposed.replace(true));
            self.exposed.extend(fresh.cloned());
        }
    }

    pub fn forget(&mut self, sample: &Rc<Sample>) {
        if sample.table.take().is_some() {
            self.note_altered(sample);
        }
    }

    pub fn forget_tables(&mut self) {
        self.effects += 1;
        std::mem::take(&mut self.samples).iter().for_each(|sample| self.forget(sample));
    }

    /// Notes a change to the columns of a table that is not known, and so may be any exposed one.
    pub fn alter_unknown(&mut self) {
        self.effects += 1;
        // What a function is really given is seen where it is called.
        if !self.has_ended {
            std::mem::take(&mut self.exposed).iter().for_each(|sample| self.forget(sample));
        }
    }

    fn note_altered(&mut self, sample: &Rc<Sample>) {
        self.effects += 1;
        sample.was_altered.set(true);
        if sample.is_exposed.get() {
            self.handlers.retain(|handler| handler.samples_made <= sample.number);
        }
        self.altered.push(sample.clone());
    }

    /// Walks code whose changes to the columns of earlier tables may or may not last, and forgets
    /// those tables. Also tells whether there were any.
    pub fn uncertainly<T>(&mut self, walk: impl FnOnce(&mut Walker) -> T) -> (T, bool) {
        let (mark, made) = (self.altered.len(), self.samples_made);
        let walked = walk(self);
        let mut altered = self.altered.split_off(mark);
        altered.retain(|sample| sample.number < made);
        altered.iter().for_each(|sample| sample.forget());
        let has_altered = !altered.is_empty();
        self.altered.extend(altered);
        (walked, has_altered)
    }

    /// `table`, `streamTable` and their kin.
    pub fn make_table(&mut self, call: KnownCall) -> Known {
        let (first, mut args) = (call.builtin.position("X"), call.stand_ins());
        let written = |position: usize| call.written.get(position);
        let is_pair = matches!(call.at(first), Known::Exactly(Value::Pair(_)))
            || written(first)
                .and_then(Expr::as_builtin_call)
                .is_some_and(|own| own.0.is(Intrinsic::Pair));
        let has_options = call.builtin.position("colTypes") < args.len();
        if is_pair && (args.len() == first + 3 || has_options) {
            return self.make_empty_table(call, first);
        }
        let mut written = call.written.to_vec();
        for (position, arg) in call.args.iter().enumerate().skip(first) {
            args[position] = match (arg.table(), arg.column(), arg) {
                (Some(table), ..) => table.into(),
                (_, Some(column), _) => column.into(),
                (.., Known::Anything | Known::Exactly(Value::Tuple(_))) => {
                    Column::empty(Type::Void).into()
                }
                _ => return self.new_sample(None),
            };
        }
        // Without a name of its own, a value that is not known may be a matrix or a table.
        let may_be_several = |(position, arg): (usize, &Known)| {
            let has_one_name = matches!(written.get(position).map(|own| &own.kind),
                Some(ExprKind::Alias { names, .. }) if names.len() == 1);
            !has_one_name && arg.column().is_none() && arg.table().is_none()
        };
        let is_open = call.args.iter().enumerate().skip(first).any(may_be_several);
        if is_open {
            let is_named =
                |position: usize| written.get(position).is_some_and(|own| own.label().is_some());
            if args.len() == first + 1 || !(first..args.len()).all(is_named) {
                return self.new_sample(None);
            }
            args.push(Column::empty(Type::Void).into());
            written.push(Expr::name(OTHERS));
        }
        let has_unknown_type =
            args.iter().any(|arg| arg.as_vector().is_some_and(|own| own.ty() == Type::Void));
        let outcome = self
            .trial
            .attempt(has_unknown_type, |trial| trial.run(call.builtin, &mut args, &written));
        let made = self.settle(Rule::Columns, outcome.given_open(is_open), call.span);
        self.sample_of(made)
    }

    /// `table(capacity:size, names, types)`, with the pair at `first`.
    fn make_empty_table(&mut self, call: KnownCall, first: usize) -> Known {
        let mut args = call.stand_ins();
        // Further arguments change no column, and may name a folder to write to.
        args.truncate(first + 3);
        let made = match (call.at(first + 1).exact(), call.at(first + 2).exact()) {
            // The names alone are enough to find a misspelt one.
            (Some(Value::Vector(names)), None) if names.ty().is_text() => {
                let mut written = vec![Expr::name(OTHERS); first];
                written.extend(names.scalars().map(|name| Expr::name(&name.to_string())));
                args.truncate(first);
                args.resize(written.len(), Column::empty(Type::Void).into());
                let make = |trial: &mut Trial| trial.run(call.builtin, &mut args, &written);
                let outcome = self.trial.attempt(true, make);
                self.settle(Rule::Columns, outcome, call.span)
            }
            _ => {
                args[first] = Value::pair(&0.into(), &0.into()).unwrap_or_default();
                self.try_out(Rule::Columns, call, args)
            }
        };
        self.sample_of(made)
    }

    /// `addColumn`, `rename!` and their kin.
    pub fn alter(&mut self, call: KnownCall) -> Known {
        let target = call.at(0);
        if let Some(place) = call.written.first() {
            self.change_in_place(place);
        }
        let Known::Table(sample) = &target else {
            if matches!(target, Known::Anything) || call.builtin.position("engine") == 0 {
                self.alter_unknown();
            }
            return Known::Anything;
        };
        if call.builtin.position("engine") == 0 {
            // It is the engine's output table that gains columns.
            self.alter_unknown();
        } else if target.is_open() && call.builtin.class == Class::Mutating {
            // It may rename columns by their positions.
            self.forget(sample);
        } else if sample.table().is_some() {
            // Values for rows would not fit a table with none.
            let has_values = ["newCol", "newValues"]
                .iter()
                .any(|name| call.builtin.position(name) != Builtin::ABSENT);
            let mut args = call.stand_ins();
            let outcome = self.trial.attempt(true, |trial| {
                if has_values {
                    args[2] = call.at(2).column().unwrap_or(Column::empty(Type::Void)).into();
                    args.truncate(3);
                }
                trial.run(call.builtin, &mut args, &[])
            });
            match self.settle(Rule::Columns, outcome.given_open(target.is_open()), call.span) {
                Some(_) => self.note_change(sample, call.written.first()),
                None => self.forget(sample),
            }
        }
        target
    }

    fn note_change(&mut self, sample: &Rc<Sample>, place: Option<&Expr>) {
        self.note_altered(sample);
        if let Some(Expr { kind: ExprKind::Name { name, .. }, span }) = place {
            self.note_binding(
                name,
                &Known::Table(sample.clone()),
                span,
                Seen::After(span.bytes.start),
            );
        }
    }

    /// Gives a table those of some columns that it lacks, as `update` does.
    pub fn add_columns(&mut self, target: &Known, columns: &[(&str, Column)], place: &Expr) {
        let Known::Table(sample) = target else {
            self.change_in_place(place);
            if let Known::Anything | Known::Exactly(Value::Scalar(_)) = target {
                self.alter_unknown();
            }
            return;
        };
        let Some(table) = sample.table() else { return };
        let schema = table.schema();
        let new = columns.iter().filter(|(name, _)| schema.position(name).is_none()).cloned();
        match Frame::from_pairs(new) {
            Ok(new) if new.width() == 0 => {}
            Ok(new)
                if schema.width() < MAX_ELEMENTS
                    && table.add_columns(&mut self.trial, &new).is_ok() =>
            {
                self.note_change(sample, Some(place))
            }
            _ => self.forget(sample),
        }
    }

    /// `x[i] = value`, which for a table may add a column.
    pub fn assign_element(&mut self, target: &Expr, value: Known) {
        self.escape(&value, &target.span);
        let ExprKind::Call { args, .. } = &target.kind else { return };
        let parts: Vec<Known> = args.iter().map(|arg| self.container(arg)).collect();
        let may_be_name = |index: &Known| index.column().is_none_or(|own| !own.ty().is_numeric());
        match &parts[..] {
            [table @ Known::Table(_), index, ..] if let Some(name) = index.text() => {
                self.add_columns(table, &[(name, Column::empty(Type::Void))], &args[0])
            }
            [Known::Table(sample), index, ..] if may_be_name(index) => self.forget(sample),
            [base, ..] => {
                // Most such variables are dictionaries, but the element of a container may be a
                // table.
                if matches!(base, Known::Anything)
                    && (args[0].container().is_some() || self.frame().has_any_object)
                {
                    self.alter_unknown();
                }
                self.change_in_place(target);
            }
            [] => {}
        }
    }

    /// `schema`, `columnNames`, and the inputs of a join engine.
    pub fn read_columns(&mut self, call: KnownCall) -> Known {
        self.frame_mut().has_read_columns = true;
        if call.at(0).table().is_none() || call.at(0).is_open() {
            return Known::Anything;
        }
        let args = call.stand_ins();
        let is_guess = is_guess(&args[0]);
        match self.try_out(Rule::Engine, call, args) {
            Some(Value::Table(input)) => self.new_sample(Some(input)),
            // Only the columns of a stored table are known, and not how it is stored.
            Some(Value::Dict(schema)) if !is_guess => {
                schema.write().entries.retain(|key, _| key.as_str() == Some("colDefs"));
                Known::Exactly(Value::Dict(schema))
            }
            Some(names @ Value::Vector(_)) => Known::of(names),
            _ => Known::Anything,
        }
    }
}
