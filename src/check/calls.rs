//! Calls: their arguments, and following those of script functions.

use std::sync::Arc;

use super::findings::Rule;
use super::known::Known;
use super::missing::Usage;
use super::statements::Flow;
use super::walker::{Counted, Frame, Walker};
use crate::error::{Error, Result, Span};
use crate::function::{Class, Function, Host, Intrinsic, Kind, ScriptFunction, UseDefault};
use crate::ir::{Expr, ExprKind, Slot, Stmt};
use crate::value::Value;

/// How many calls deep the walk goes.
const MAX_CALL_DEPTH: usize = 12;

/// Fails if a function cannot be called with so many arguments.
pub fn check_count(function: &Function, given: usize) -> Result<()> {
    match function {
        Function::Builtin(builtin) => builtin.check_count(given),
        // One that is only declared so far may not be the one that is meant.
        Function::Script(function) => {
            function.body().map_or(Ok(()), |body| function.check_count(given, body.captures.len()))
        }
        Function::Partial(partial) => {
            partial.check_gaps(given)?;
            let gaps = (0..partial.args.len()).filter(|&position| partial.is_open(position));
            check_count(&partial.function, partial.args.len() + given.saturating_sub(gaps.count()))
        }
    }
}

/// What a call changes when it is given this. `x.append!(1)` gives `x` itself, to be changed again.
pub fn changed_place(argument: &Expr) -> &Expr {
    match argument.as_builtin_call() {
        Some((builtin, [first, ..])) if builtin.changes(0) => changed_place(first),
        _ => argument,
    }
}

fn may_take_container(function: &Function, position: usize) -> bool {
    let Some(builtin) = function.as_builtin() else { return true };
    match builtin.signature().parameter(position).map(|own| &own.kinds[..]) {
        Some([]) => builtin.class != Class::Elementwise,
        kinds => {
            kinds.is_some_and(|own| own.contains(&Kind::Table) || own.contains(&Kind::Dictionary))
        }
    }
}

/// Whether a function may put another value into the variable that it is given at some position,
/// and not only change the one that is there.
pub fn may_replace(function: &Function, position: usize) -> bool {
    let script = match function {
        _ if !function.changes(position) => return false,
        Function::Builtin(_) => return false,
        Function::Partial(_) => return true,
        Function::Script(script) => script,
    };
    let (Some(body), Some(parameter)) = (script.body(), script.parameters.get(position)) else {
        return true;
    };
    let is_parameter =
        |code: &Expr| matches!(&code.kind, ExprKind::Name { name, .. } if *name == parameter.name);
    let passes_on = &mut |code: &Expr| match &code.kind {
        ExprKind::Call { args, .. } => {
            code.as_builtin_call().is_none() && args.iter().any(is_parameter)
        }
        _ => false,
    };
    Stmt::all_in(&body.statements).iter().any(|statement| {
        statement.targets().iter().any(is_parameter)
            || statement.parts().0.iter().any(|code| code.has_part(passes_on))
    })
}

impl Walker {
    /// A variable that holds data does not hide a function of the same name from a call.
    pub fn callee(&mut self, callee: &Expr) -> Known {
        let ExprKind::Name { name, slot } = &callee.kind else { return self.value(callee) };
        match self.read_name(name, slot, Usage::Called, &callee.span) {
            known @ (Known::Anything | Known::Partial(..) | Known::Exactly(Value::Function(_))) => {
                known
            }
            _ => self
                .session
                .function(name)
                .map_or(Known::Anything, |own| Known::Exactly(own.into())),
        }
    }

    pub fn report_arguments(&mut self, error: Error, span: &Span) {
        if self.counted.names {
            self.findings.warn(Rule::Arguments, error.at(span));
        } else if self.is_following() && self.is_own(span) {
            self.report(Rule::Arguments, error, span);
        }
    }

    /// Whether a call has a number of arguments that its function takes, or may be of a method.
    pub fn fits(&mut self, function: &Function, given: usize, span: &Span) -> bool {
        let Err(error) = check_count(function, given) else { return true };
        if function.made_class().is_some() || !self.session.has_method(function.name()) {
            self.report_arguments(error, span);
        }
        false
    }

    /// The arguments in their positions, if keywords were left to be bound when the call runs.
    fn bound(&mut self, function: &Function, args: &[Expr], span: &Span) -> Option<Vec<Expr>> {
        function.bind_written(args).map_err(|error| self.report_arguments(error, span)).ok()
    }

    pub fn written_call(&mut self, callee: &Expr, args: &[Expr], span: &Span) -> Known {
        let known = self.callee(callee);
        if let (Some(ty), [scale]) = (known.exact().filter(|own| own.as_scalar().is_some()), args) {
            return self.scaled_type(ty, scale, span);
        }
        let Some(function) = known.function() else {
            return self.unknown_call(callee, args, span);
        };
        let bound;
        let args = match args.iter().any(Expr::is_keyword) {
            false => args,
            true => {
                bound = self.bound(&function, args, span);
                let Some(args) = &bound else { return self.unknown_call(callee, args, span) };
                args
            }
        };
        let value = |(position, arg)| match may_take_container(&function, position) {
            true => self.container(arg),
            false => self.value(arg),
        };
        let values: Vec<Known> = args.iter().enumerate().map(value).collect();
        let result = match self.fits(&function, args.len(), span) {
            true => self.call(&known, values, args, span),
            false => Known::Anything,
        };
        // What `append!` leaves in its variable is known better than this.
        let is_changed =
            |position: usize| function.changes(position) && !function.is(Intrinsic::Append);
        for (position, arg) in args.iter().enumerate().filter(|(at, _)| is_changed(*at)) {
            self.change_in_place(arg);
            if let Some(name) = arg.root_name().filter(|_| may_replace(&function, position)) {
                self.frame_mut().variables.set(name, Known::Anything);
            }
        }
        result
    }

    /// `DECIMAL64(4)`, the one call of what is no function.
    fn scaled_type(&mut self, ty: &Value, scale: &Expr, span: &Span) -> Known {
        match self.value(scale).exact().and_then(|scale| ty.scaled_type(scale)) {
            Some(Ok(scaled)) => return Known::of(scaled),
            Some(Err(error)) => self.report(Rule::Arguments, error, span),
            None => {}
        }
        Known::Anything
    }

    /// A call of something that is not known, which may do anything to its arguments.
    fn unknown_call(&mut self, callee: &Expr, args: &[Expr], span: &Span) -> Known {
        // A misspelt function does nothing, so it is no reason to know less.
        let is_missing = matches!(&callee.kind, ExprKind::Name { slot: Slot::Unknown, .. });
        for arg in args {
            let known = self.container(arg);
            self.escape(&known, span);
            if !is_missing || self.unseen.functions {
                known.samples().for_each(|sample| self.forget(sample));
                self.change_in_place(arg);
            }
        }
        self.unseen.shared |= is_missing && self.unseen.functions;
        Known::Anything
    }

    /// Calls a function with as many arguments as it takes. `written` is empty if it is called
    /// through another.
    pub fn call(
        &mut self,
        callee: &Known,
        args: Vec<Known>,
        written: &[Expr],
        span: &Span,
    ) -> Known {
        match callee {
            Known::Exactly(Value::Function(Function::Builtin(builtin))) => {
                self.builtin(builtin, &args, written, span)
            }
            Known::Exactly(Value::Function(Function::Script(function))) => {
                self.follow(function, args, span)
            }
            Known::Partial(function, fixed) => {
                let all = fill_gaps(fixed, args, Known::OMITTED);
                self.call(&Known::Exactly(function.clone().into()), all, &[], span)
            }
            _ => Known::Anything,
        }
    }

    pub fn partial(&mut self, callee: &Expr, args: &[Expr], span: &Span) -> Known {
        let known = self.callee(callee);
        let bound = known.function().and_then(|own| Some((self.bound(&own, args, span)?, own)));
        let Some((args, function)) = bound else { return self.unknown_call(callee, args, span) };
        let mut values = Vec::new();
        for (position, arg) in args.iter().enumerate() {
            let value = self.container(arg);
            self.expose(&value);
            values.push(match value {
                Known::Exactly(Value::Nothing) if arg.as_constant().is_none() => Known::Anything,
                Known::Table(_) if !may_replace(&function, position) => value,
                // The function and the variable share a value from now on.
                _ if function.changes(position)
                    && let Some(name) = arg.root_name() =>
                {
                    self.frame_mut().unsteady.insert(name.clone());
                    self.set_variable(name, Known::Anything, &arg.span);
                    Known::Anything
                }
                _ => value,
            });
        }
        let (function, values) = match known {
            Known::Partial(inner, fixed) => (inner, fill_gaps(&fixed, values, Known::OMITTED)),
            _ => (function, values),
        };
        if Known::can_hold(&values) {
            Known::Partial(function, values.into())
        } else {
            Known::Anything
        }
    }

    /// Notes that a value has gone where it is not followed. A function in it may be called.
    pub fn escape(&mut self, value: &Known, span: &Span) {
        self.expose(value);
        for part in value.parts() {
            let (function, fixed) = match part {
                Known::Exactly(Value::Function(function)) => (function, &[][..]),
                Known::Partial(function, fixed) => (function, &fixed[..]),
                _ => continue,
            };
            match function {
                Function::Script(script) => {
                    let gaps = script.parameters.iter().skip(fixed.len()).map(|_| Known::Anything);
                    let mut args = fill_gaps(fixed, Vec::new(), Known::Anything);
                    args.extend(gaps);
                    self.counting(Counted::NONE, |this| this.follow(script, args, span));
                }
                Function::Builtin(builtin) if super::tables::alters_columns(builtin) => {
                    self.alter_unknown()
                }
                Function::Builtin(builtin) => {
                    self.unseen.shared |= super::builtins::may_share(builtin)
                }
                Function::Partial(_) => {}
            }
        }
    }

    /// Walks a function's body with what is known of the arguments of one call.
    fn follow(&mut self, function: &Arc<ScriptFunction>, args: Vec<Known>, span: &Span) -> Known {
        let is_running =
            |frame: &Frame| frame.function.as_ref().is_some_and(|own| Arc::ptr_eq(own, function));
        let is_telling = |arg: &Known| !matches!(arg, Known::Anything | Known::Column(_));
        if !self.has_ended {
            self.reached.insert(Arc::as_ptr(function));
        }
        let is_idle = self.idle.contains(&Arc::as_ptr(function));
        if let Some(class) =
            function.class.as_ref().filter(|_| self.idle.insert(Arc::as_ptr(function)))
        {
            // Which object a method is called on is not followed.
            for method in class.methods.values().chain(&class.initialiser) {
                self.escape(&Known::Exactly(method.clone().into()), span);
            }
        }
        if function.class.is_some()
            || self.frames.iter().any(is_running)
            || is_idle && !args.iter().any(is_telling)
        {
            args.iter().for_each(|arg| self.expose(arg));
            return Known::Anything;
        }
        if self.steps_left == 0 || self.frames.len() > MAX_CALL_DEPTH || function.body().is_none() {
            args.iter().for_each(|arg| self.expose(arg));
            if !is_idle {
                self.unseen.shared = true;
                self.alter_unknown();
            }
            return Known::Anything;
        }
        let (effects, counted) = (self.effects, Counted { names: false, columns: true });
        let is_plain = !args.iter().any(is_telling);
        let walk = |this: &mut Walker| this.enter(function, args, Some(span.clone()));
        let (result, _) = self.uncertainly(|this| this.counting(counted, walk));
        if is_plain && effects == self.effects && matches!(result, Known::Anything) {
            self.idle.insert(Arc::as_ptr(function));
        }
        result
    }

    /// Walks a function's body knowing nothing of its arguments.
    pub fn by_itself(&mut self, function: &Arc<ScriptFunction>) {
        let args = vec![Known::Anything; function.parameters.len()];
        self.uncertainly(|this| this.enter(function, args, None));
    }

    fn enter(
        &mut self,
        function: &Arc<ScriptFunction>,
        args: Vec<Known>,
        call: Option<Span>,
    ) -> Known {
        let Some(body) = function.body() else { return Known::Anything };
        self.frames.push(Frame { function: Some(function.clone()), call, ..Frame::default() });
        let mut given = args.into_iter();
        for parameter in &function.parameters {
            let value = match (given.next().unwrap_or(Known::OMITTED), &parameter.default) {
                // A default that is no constant is NULL here.
                (Known::Exactly(Value::Nothing), Some(default)) if !default.is_void() => {
                    Known::of(default.clone())
                }
                (Known::Exactly(Value::Nothing), _) => Known::Anything,
                (value, _) => value,
            };
            self.set_variable(parameter.name.clone(), value, &body.span);
        }
        for (slot, _) in &body.captures {
            let name = body.variables[*slot as usize].clone();
            self.frame_mut().variables.set(name, given.next().unwrap_or_default());
        }
        let flow = self.block(&body.statements);
        let frame = self.frames.pop().unwrap_or_default();
        match (frame.returned, flow) {
            (Some(returned), Flow::Leaves) => returned,
            (returned, _) => {
                self.expose(&returned.unwrap_or_default());
                Known::Anything
            }
        }
    }
}

/// The arguments of a partial application, with those of a call in its gaps and after them.
fn fill_gaps(fixed: &[Known], given: Vec<Known>, unfilled: Known) -> Vec<Known> {
    let mut given = given.into_iter();
    let fill = |arg: &Known| match arg.exact() {
        Some(Value::Nothing) => given.next().unwrap_or_else(|| unfilled.clone()),
        Some(value) if value.as_object::<UseDefault>().is_some() => Known::Anything,
        _ => arg.clone(),
    };
    let mut all: Vec<Known> = fixed.iter().map(fill).collect();
    all.extend(given);
    all
}
