//! Calls of built-ins, told apart by what their declarations say.

use super::findings::Rule;
use super::known::Known;
use super::node::Global;
use super::walker::Walker;
use crate::column::Type;
use crate::error::Span;
use crate::function::{Builtin, Call, Class, Intrinsic, Kind, Property, Returns};
use crate::ir::{Expr, ExprKind};
use crate::sql::JoinCall;
use crate::stream::engines;
use crate::value::Value;

/// A call of a built-in, with as many arguments as it takes.
#[derive(Clone, Copy)]
pub struct KnownCall<'a> {
    pub builtin: &'static Builtin,
    pub args: &'a [Known],
    /// Empty if it is called through another function.
    pub written: &'a [Expr],
    pub span: &'a Span,
}

impl<'a> KnownCall<'a> {
    pub fn at(&self, position: usize) -> Known {
        self.args.get(position).cloned().unwrap_or(Known::OMITTED)
    }

    pub fn arg(&self, parameter: &str) -> Known {
        self.at(self.builtin.position(parameter))
    }

    /// Where an argument is written, or else the call.
    pub fn span_at(&self, position: usize) -> &'a Span {
        let written = self.written.get(position).map(|code| &code.span);
        written.filter(|span| span.source.is_some()).unwrap_or(self.span)
    }

    pub fn stand_ins(&self) -> Vec<Value> {
        self.args.iter().map(Known::stand_in).collect()
    }
}

pub fn may_share(builtin: &Builtin) -> bool {
    builtin.has(Property::Shares) || builtin.has(Property::RunsScript)
}

impl Walker {
    pub fn builtin(
        &mut self,
        builtin: &'static Builtin,
        args: &[Known],
        written: &[Expr],
        span: &Span,
    ) -> Known {
        let call = KnownCall { builtin, args, written, span };
        self.check_kinds(call);
        let by_name = |global: fn(_) -> Global| call.at(0).text().map(|name| global(name.into()));
        let named = match builtin.intrinsic {
            Some(Intrinsic::SubscribeTable) => return self.subscribe(call),
            Some(Intrinsic::Append | Intrinsic::TableInsert) => return self.append(call),
            Some(Intrinsic::AppendForJoin) => return self.append_for_join(call),
            Some(Intrinsic::Upsert) if let Some(table) = call.at(0).table() => {
                self.check_rows(&table, &args[1..2], span);
                return self.by_properties(call);
            }
            Some(Intrinsic::Database) => {
                return call
                    .at(0)
                    .text()
                    .map_or(Known::Anything, |path| Known::Database(path.into()));
            }
            Some(Intrinsic::At) if let Some(element) = self.element(call) => return element,
            Some(Intrinsic::Eval) if let Some(query) = plain_query(&call.at(0)) => {
                return self.value(&query);
            }
            Some(Intrinsic::LoadTable) => stored_name(call, 1),
            Some(Intrinsic::GetStreamEngine) => by_name(Global::Engine),
            Some(Intrinsic::ObjByName) => {
                self.frame_mut().has_any_object |= call.at(0).text().is_none();
                // A variable of the script comes before a shared table.
                let is_variable = |name: &str| self.frames[0].variables.get(&name.into()).is_some();
                by_name(Global::Shared).filter(|_| !call.at(0).text().is_some_and(is_variable))
            }
            _ => return self.by_properties(call),
        };
        named.and_then(|global| self.global(&global)).unwrap_or_default()
    }

    /// Holds each argument that is known to the kinds that its parameter declares.
    fn check_kinds(&mut self, call: KnownCall) {
        // A scalar kernel or a method may take what the declaration does not.
        if call.builtin.scalar.is_some() {
            return;
        }
        let certain = |arg: &Known| match arg {
            Known::Exactly(value) => value.clone(),
            _ => arg.table().map_or(Value::NULL, Value::Table),
        };
        let (builtin, mut args) = (call.builtin, Vec::from_iter(call.args.iter().map(certain)));
        if let Err(error) =
            (Call { host: &mut self.trial, builtin, args: &mut args, written: &[] }).fit_kinds()
            && !self.session.has_method(builtin.name())
        {
            self.report(Rule::Arguments, error.context(builtin.name()), call.span);
        }
    }

    fn by_properties(&mut self, call: KnownCall) -> Known {
        let builtin = call.builtin;
        let has = |property| builtin.has(property);
        match () {
            _ if has(Property::MakesTable) => self.make_table(call),
            _ if has(Property::AltersColumns) => self.alter(call),
            _ if has(Property::ReadsColumns) => self.read_columns(call),
            _ if has(Property::KeepsColumns)
                && let Known::Table(_) = call.at(0) =>
            {
                if builtin.class == Class::Mutating {
                    call.at(0)
                } else {
                    self.same_columns(&call.at(0))
                }
            }
            _ if has(Property::Shares) => self.share(call),
            _ if has(Property::StoresTable) => self.store(call),
            _ if has(Property::Forwards) || has(Property::Maps) => self.pass_on(call),
            _ if engines::is_constructor(builtin) => self.create_engine(call),
            _ if JoinCall::of(builtin).is_some() => self.called_join(call),
            _ => self.any_other(call),
        }
    }

    /// `each(f, x, y)`, `submitJob(id, text, f, x, y)` and their kin.
    fn pass_on(&mut self, call: KnownCall) -> Known {
        let first = call.builtin.parameters().len() - 1;
        let (callee, rest) = (call.at(first - 1), call.args.get(first..).unwrap_or_default());
        let Some(function) = callee.function() else { return self.any_other(call) };
        if !self.fits(&function, rest.len(), call.span) {
            return self.any_other(call);
        }
        if call.builtin.has(Property::Forwards) {
            self.call(&callee, rest.to_vec(), &[], call.span);
            return Known::Anything;
        }
        rest.iter().for_each(|arg| self.escape(arg, call.span));
        let result = self.call(&callee, vec![Known::Anything; rest.len()], &[], call.span);
        self.expose(&result);
        Known::Anything
    }

    fn any_other(&mut self, call: KnownCall) -> Known {
        let builtin = call.builtin;
        if let Some(value) = self.folded(call) {
            return value;
        }
        self.note_effects(call);
        match builtin.signature().returns {
            // One that is given a table may give back the same.
            Returns::Kind(Kind::Table) if builtin.class != Class::Effect => self.new_sample(None),
            _ => self.column_result(call).unwrap_or_default(),
        }
    }

    /// Gives up whatever knowledge the call may make stale.
    fn note_effects(&mut self, call: KnownCall) {
        let builtin = call.builtin;
        // A function of rows, or one that shows them, does not keep the table that it is given.
        let only_reads =
            builtin.class.is_of_rows() || builtin.intrinsic.is_some_and(Intrinsic::only_reports);
        let kept = call.args.iter().filter(|arg| !only_reads || !matches!(arg, Known::Table(_)));
        // A function among them may be given any of the others.
        kept.clone().for_each(|arg| self.expose(arg));
        kept.for_each(|arg| self.escape(arg, call.span));
        self.unseen.schemas |= builtin.is(Intrinsic::UseCatalog);
        if builtin.has(Property::RunsScript) {
            self.doubt_everything();
        } else if builtin.has(Property::MakesChanges) {
            self.forget_tables();
        } else if builtin.signature().returns == Returns::Elements(Type::Bool.into())
            && !builtin.is_pure()
        {
            // A script that asks whether a name is defined is ready for either answer.
            let names = call.at(0).exact().map(Value::items).unwrap_or_default();
            self.unseen.names.extend(names.iter().filter_map(Value::as_str).map(Into::into));
        }
        if builtin.class == Class::Mutating {
            call.at(0).samples().for_each(|sample| self.forget(sample));
        }
        if builtin.class == Class::Effect
            && builtin.parameters().first().is_some_and(|own| own.kinds.contains(&Kind::Handle))
            && let Some(path) = database_path(&call.at(0))
        {
            self.forget_globals(|own| matches!(own, Global::Stored(own, _) if **own == *path));
        }
        if builtin.has(Property::DropsName) {
            let names = call
                .at(0)
                .exact()
                .map(Value::items)
                .filter(|own| own.iter().all(|name| name.as_str().is_some()));
            self.forget_globals(|global| match global {
                Global::Shared(name) | Global::Engine(name) => names
                    .as_ref()
                    .is_none_or(|own| own.iter().any(|own| own.as_str() == Some(name))),
                Global::Stored(..) => false,
            });
        }
    }

    /// `x[i]` of a table or a tuple.
    fn element(&mut self, call: KnownCall) -> Option<Known> {
        let (base, index) = (call.at(0), call.at(1));
        let position = || usize::try_from(index.exact()?.as_scalar()?.as_i64()?).ok();
        match &base {
            Known::Tuple(items) => items.get(position()?).cloned(),
            Known::Exactly(Value::Tuple(tuple)) => {
                tuple.items.get(position()?).cloned().map(Known::of)
            }
            Known::Table(_) if matches!(index, Known::Column(ty) if ty == Type::Bool.into()) => {
                Some(self.same_columns(&base))
            }
            Known::Table(_) | Known::Exactly(Value::Dict(_) | Value::Table(_)) => {
                Some(self.member(&base, index.text()?, call.span))
            }
            _ => None,
        }
    }

    /// Runs a harmless built-in on stand-ins, and reports an error that the script would meet.
    pub fn try_out(&mut self, rule: Rule, call: KnownCall, mut args: Vec<Value>) -> Option<Value> {
        self.spend(20);
        let outcome =
            self.trial.attempt(false, |trial| trial.run(call.builtin, &mut args, call.written));
        self.settle(rule, outcome, call.span)
    }
}

/// The query in some metacode, unless it evaluates more, which could be itself.
fn plain_query(code: &Known) -> Option<Expr> {
    let Value::Code(code) = code.exact()? else { return None };
    let evaluates = &mut |part: &Expr| {
        !matches!(part.as_builtin_call(), Some((own, _)) if own.is_pure() || own.is(Intrinsic::LoadTable))
            && matches!(part.kind, ExprKind::Call { .. })
    };
    (matches!(code.kind, ExprKind::Query(_)) && !code.has_part(evaluates))
        .then(|| Expr::clone(code))
}

fn database_path(database: &Known) -> Option<String> {
    let path = if let Known::Database(path) = database { path } else { database.text()? };
    (!path.is_empty()).then(|| path.to_owned())
}

/// The table of a database that a call names by its first argument and another.
pub fn stored_name(call: KnownCall, name: usize) -> Option<Global> {
    Some(Global::Stored(database_path(&call.at(0))?.into(), call.at(name).text()?.into()))
}
