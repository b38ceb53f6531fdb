//! Engines, subscriptions and appends.

use super::builtins::KnownCall;
use super::calls::check_count;
use super::findings::{Finding, Rule};
use super::known::{Known, is_open};
use super::missing::Usage;
use super::node::Global;
use super::walker::Walker;
use crate::column::{Column, Frame, Type};
use crate::error::{Error, Result, Span};
use crate::function::Intrinsic;
use crate::ir::Name;
use crate::stream::operator::{Handle, LEFT, RIGHT};
use crate::stream::port::Port;
use crate::stream::{StreamTable, Streams};
use crate::value::{Table, Value};

/// These would have an engine read and write files, and change nothing else about it.
const SNAPSHOT_PARAMETERS: [&str; 2] = ["snapshotDir", "snapshotIntervalInMsgCount"];

/// These are often worked out, and any value of them gives the same columns.
const LENGTH_PARAMETERS: [&str; 3] = ["windowSize", "step", "sessionGap"];

/// What is wrong with a handler, unless a table is changed to fit before rows come.
pub struct HandlerFindings {
    /// How many tables there were when it subscribed.
    pub samples_made: usize,
    findings: Vec<(Rule, Finding)>,
}

impl Walker {
    /// Makes the engine on tables without rows, and drops it again.
    pub fn create_engine(&mut self, call: KnownCall) -> Known {
        self.spend(100);
        call.args.iter().for_each(|arg| self.escape(arg, call.span));
        let mut args = call.stand_ins();
        args.iter_mut().for_each(|arg| self.capture_in_code(arg));
        if call.at(0).text().is_none() {
            args[0] = "engine".into();
        }
        let lengths = LENGTH_PARAMETERS.map(|parameter| call.builtin.position(parameter));
        let is_guessed = lengths.iter().any(|&position| call.at(position).exact().is_none());
        for position in lengths.into_iter().filter(|_| is_guessed) {
            args.get_mut(position).into_iter().for_each(|length| *length = 1.into());
        }
        for parameter in SNAPSHOT_PARAMETERS {
            args.get_mut(call.builtin.position(parameter)).map(std::mem::take);
        }
        let is_open = call.args.iter().flat_map(Known::parts).any(Known::is_open);
        let outcome = self
            .trial
            .attempt(is_guessed, |trial| trial.run(call.builtin, &mut args, call.written));
        let streams = Streams::of(&self.trial);
        let made: Vec<_> = streams.engines.lock().values().cloned().collect();
        made.iter().for_each(|engine| drop(streams.drop_engine(engine)));
        let engine = self.settle(Rule::Engine, outcome.given_open(is_open), call.span);
        let engine = self.sample_of(engine);
        if let Some(name) = call.at(0).text() {
            self.set_global(Global::Engine(name.into()), engine.clone());
        }
        engine
    }

    pub fn subscribe(&mut self, call: KnownCall) -> Known {
        self.effects += 1;
        let (handler, filter) = (call.arg("handler"), call.arg("filter"));
        let span = call.span_at(call.builtin.position("handler"));
        // A filter function may give other columns than the table's.
        let keeps_columns = filter.is_omitted()
            || matches!(filter.exact(), Some(Value::Vector(_) | Value::Pair(_)));
        self.escape(&filter, span);
        let columns = self.publisher(call).filter(|_| keeps_columns);
        if let (Some(columns), Some(table)) =
            (&columns, handler.table().filter(|_| !handler.is_open()))
        {
            let fits = Port::of_table(&table, columns).map(drop);
            self.report_misfit(Rule::Subscription, fits, &table.input_schema(), span);
        }
        let (Some(function), Some(needs_id)) =
            (handler.function(), call.arg("handlerNeedMsgId").truth())
        else {
            self.escape(&handler, span);
            return Known::Anything;
        };
        let message = match (call.arg("msgAsTable").truth(), columns) {
            (Some(true), columns) => self.new_sample(columns.map(Table::from)),
            (Some(false), Some(columns)) => {
                Known::Tuple(columns.columns().iter().map(Known::column_like).collect())
            }
            _ => Known::Anything,
        };
        let mut args = vec![message];
        // An engine that is appended to takes the id of a message by itself.
        let appends = [Intrinsic::Append, Intrinsic::TableInsert, Intrinsic::AppendForJoin];
        let is_port =
            matches!(&handler, Known::Partial(own, _) if appends.iter().any(|kind| own.is(*kind)));
        args.extend((needs_id && !is_port).then_some(Known::Column(Type::Long.into())));
        match check_count(&function, args.len()) {
            Ok(()) => {
                let (found, samples_made) = (self.findings.0.len(), self.samples_made);
                self.call(&handler, args, &[], span);
                let findings = self.findings.0.split_off(found);
                self.handlers.extend(
                    (!findings.is_empty()).then_some(HandlerFindings { samples_made, findings }),
                );
            }
            Err(error) => self.report(Rule::Subscription, error.context("as a handler"), span),
        }
        Known::Anything
    }

    pub fn report_handlers(&mut self) {
        self.findings.0.extend(self.handlers.drain(..).flat_map(|handler| handler.findings));
    }

    /// The columns of the table that a subscription names.
    fn publisher(&mut self, call: KnownCall) -> Option<Frame> {
        let name =
            Name::from(call.arg("tableName").text().filter(|_| call.arg("server").is_omitted())?);
        let span = call.span_at(call.builtin.position("tableName"));
        let Some(shared) = self.global(&Global::Shared(name.clone())) else {
            self.note_missing(&name, Usage::Subscribed, span);
            return None;
        };
        let table = shared.table()?;
        if let Err(error) = StreamTable::of_shared(&name, &table.clone().into()) {
            self.report(Rule::Subscription, error, span);
        }
        Some(table.schema()).filter(|columns| !is_open(columns))
    }

    /// `append!` and `tableInsert`.
    pub fn append(&mut self, call: KnownCall) -> Known {
        let target = match call.at(0).text() {
            Some(name) if call.builtin.is(Intrinsic::TableInsert) => {
                self.global(&Global::Shared(name.into())).unwrap_or_default()
            }
            _ => call.at(0),
        };
        if let Some(table) = target.table() {
            self.check_rows(&table, &call.args[1..], call.span);
        }
        if let Known::Table(_) = target {
            return if call.builtin.is(Intrinsic::Append) { target } else { Known::SOME_COLUMN };
        }
        if call.builtin.is(Intrinsic::Append) {
            return self.append_to_vector(call);
        }
        call.written.iter().take(1).for_each(|place| self.change_in_place(place));
        Known::SOME_COLUMN
    }

    pub fn append_for_join(&mut self, call: KnownCall) -> Known {
        let engine = match call.at(0).text() {
            Some(name) => self.global(&Global::Engine(name.into())),
            None => Some(call.at(0)),
        };
        let Some(table) = engine.and_then(|engine| engine.table()) else { return Known::Anything };
        match Handle::behind(&table).filter(|(engine, _)| engine.is_join()) {
            Some((engine, _)) if let Some(is_left) = call.at(1).truth() => {
                let input = engine.input_table(Some(if is_left { LEFT } else { RIGHT }));
                self.check_rows(&input, &call.args[2..], call.span);
            }
            Some(_) => {}
            None => {
                let error = Error::new("appendForJoin: engine must be a join engine");
                self.report(Rule::Engine, error, call.span);
            }
        }
        Known::Anything
    }

    /// Holds what is to be appended, as a table or as a value for each column, to a table's
    /// columns.
    pub fn check_rows(&mut self, table: &Table, rows: &[Known], span: &Span) {
        let target = table.input_schema();
        let fits = match rows {
            _ if Handle::behind(table).is_some_and(|(_, input)| input.is_none()) => return,
            _ if is_open(&target) || rows.iter().any(Known::is_open) => return,
            [rows] if let Some(rows) = rows.columns() => conform(&target, rows.into_columns()),
            // A tuple may be the value of a single column.
            [Known::Tuple(items)] if target.width() > 1 => {
                match items.iter().map(Known::column).collect() {
                    Some(columns) => conform(&target, columns),
                    None => return,
                }
            }
            [_] => return,
            _ => target.check_width(rows.len()),
        };
        self.report_misfit(Rule::Columns, fits, &target, span);
    }

    fn report_misfit(&mut self, rule: Rule, fits: Result<()>, target: &Frame, span: &Span) {
        let is_typed = target.columns().iter().all(|column| column.ty() != Type::Void);
        let outcome = self.trial.attempt(!is_typed, |_| fits.map(|()| Value::Nothing));
        self.settle(rule, outcome, span);
    }
}

/// As a table takes columns. Tuples and array vectors are converted by rules that need their
/// values.
fn conform(target: &Frame, mut columns: Vec<Column>) -> Result<()> {
    for (column, own) in columns.iter_mut().zip(target.columns()) {
        if !column.is_flat() || !own.is_flat() || [column.ty(), own.ty()].contains(&Type::Void) {
            *column = own.clone();
        }
    }
    target.conform(columns).map(drop)
}
