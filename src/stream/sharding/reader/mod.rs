//! An abstract interpreter for code that is given the rows of several keys at once: handlers,
//! filters and metrics. It accepts code that does for a message just what it would for each of its
//! rows alone, and finds where that code appends them.

mod appends;
mod calls;
mod expressions;
mod known;
mod queries;
mod statements;

use std::rc::Rc;

use known::{Cells, Field, Known, Rows, Selection};

use super::effects::Effects;
use super::{Culprit, Read};
use crate::column::{Column, Frame};
use crate::error::{Error, Result, Span, bail};
use crate::expr::BoundExpr;
use crate::function::{Function, Host};
use crate::ir::{ExprKind, Name};
use crate::stream::operator::{Computation, Formula};
use crate::value::Table;

const ACROSS_ROWS: &str = "may depend on which rows arrive together";
const KEEPS_STATE: &str = "changes something in place, which may keep state outside any engine";
const NOT_FOLLOWED: &str = "cannot be followed row by row";

/// An append that some code makes.
pub struct Sending {
    pub target: Table,
    /// For each of its first columns, the one that it repeats of the rows that came into the stage.
    pub sources: Vec<Option<usize>>,
}

/// The variables of a function that is being read.
#[derive(Default)]
struct Variables {
    names: Vec<Name>,
    /// Each assignment makes a new `Rc`, which tells what a branch has changed.
    values: Vec<Option<Rc<Known>>>,
    /// The slots whose assignment reaches the caller's variable.
    mutable: Vec<usize>,
    /// The first so many slots are arguments, whose tables the caller may still hold.
    borrowed: usize,
}

/// The state of reading one stage's code.
pub struct Reader<'a> {
    host: &'a mut dyn Host,
    pub reads: Vec<Read>,
    sendings: Vec<Sending>,
    variables: Variables,
    /// The code being read runs only if these have rows, so it may append no others.
    guards: Vec<Selection>,
    selections: usize,
    depth: usize,
    statements: usize,
}

impl<'a> Reader<'a> {
    pub fn new(host: &'a mut dyn Host) -> Reader<'a> {
        Reader {
            host,
            reads: Vec::new(),
            sendings: Vec::new(),
            variables: Variables::default(),
            guards: Vec::new(),
            selections: 0,
            depth: 0,
            statements: 0,
        }
    }

    /// A whole message, with the source of each column.
    pub fn message(schema: &Frame, sources: &[Option<usize>]) -> Rows {
        let fields = schema.iter().zip(sources).map(|((name, column), &source)| {
            let sample = column.clone();
            Field::new(name, Cells { selection: Selection::default(), source, sample })
        });
        Rows { selection: Selection::default(), fields: fields.collect() }
    }

    /// The appends that a handler makes.
    pub fn handler(
        &mut self,
        function: &Function,
        message: Rows,
        as_table: bool,
        gets_id: bool,
    ) -> Result<Vec<Sending>> {
        let body = if as_table { Known::Table(message) } else { Known::Tuple(message.columns()) };
        let id = Known::Mixed(Error::new("it uses the message's id, which counts all keys' rows"));
        self.call_from_outside(
            function,
            [body].into_iter().chain(gets_id.then_some(id)).collect(),
        )?;
        Ok(std::mem::take(&mut self.sendings))
    }

    /// What a subscription's filter function delivers.
    pub fn filter(&mut self, function: &Function, message: Rows) -> Result<Rows> {
        match self.call_from_outside(function, vec![Known::Table(message)])? {
            _ if !self.sendings.is_empty() => bail!("its filter appends to a table"),
            Known::Table(rows) => Ok(rows),
            Known::Mixed(cause) => Err(cause),
            _ => bail!("its filter does not give rows of the message"),
        }
    }

    fn call_from_outside(&mut self, function: &Function, args: Vec<Known>) -> Result<Known> {
        self.call(function, args, &[], &Span::default())
    }

    pub fn formula_of_key(&mut self, formula: &BoundExpr) -> Result<()> {
        self.check_effects(|effects| effects.formula(formula, &Span::default()))
    }

    pub fn computation(&mut self, computation: &Computation) -> Result<()> {
        let all = Selection::default();
        let input = |column: &Column| Known::like(&column.clone().into(), &all);
        let mut registers: Vec<Known> = computation.inputs.iter().map(input).collect();
        for formula in &computation.formulas {
            let value = match formula {
                Formula::OfKey(formula, sample) => {
                    self.formula_of_key(formula).map(|()| Known::like(sample, &all))?
                }
                Formula::OfBatch(formula) => {
                    self.formula_of_key(formula)?;
                    self.formula(formula, &registers)?
                }
            };
            if let Some(cause) = Known::first_mixed(std::slice::from_ref(&value)) {
                return Err(cause);
            }
            let is_per_row =
                |part: &Known| part.fixed().is_some() || part.selection() == Some(&all);
            if let Formula::OfBatch(formula) = formula
                && !value.parts().into_iter().all(is_per_row)
            {
                return Err(formula.locate(Error::new(format!("a metric {ACROSS_ROWS}"))));
            }
            registers.push(value);
        }
        Ok(())
    }

    fn formula(&mut self, formula: &BoundExpr, registers: &[Known]) -> Result<Known> {
        let operands = formula.operands().iter().map(|operand| self.formula(operand, registers));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        match formula {
            BoundExpr::Const(value) => Ok(Known::Fixed(value.clone())),
            BoundExpr::Column(register) if let Some(value) = registers.get(*register) => {
                Ok(value.clone())
            }
            BoundExpr::Call { function, site, .. } => {
                self.call(function, operands, &[], &site.span)
            }
            BoundExpr::Form { template, .. } if !matches!(template.kind, ExprKind::Query(_)) => {
                self.form(template, operands)
            }
            _ => bail!("a metric {NOT_FOLLOWED}"),
        }
    }

    fn check_effects(&mut self, walk: impl FnOnce(&mut Effects) -> Result<()>) -> Result<()> {
        Effects::check(self.host, &mut self.reads, walk)
    }

    /// Some of these rows, and no selection that there has been.
    fn narrowed(&mut self, rows: &Selection) -> Selection {
        self.selections += 1;
        Selection { steps: [&rows.steps[..], &[self.selections]].concat(), ..*rows }
    }
}

/// The result of code that is not row by row, with the earliest cause of that.
fn mixed(operands: &[Known], culprit: Culprit) -> Known {
    Known::Mixed(refusal(operands, culprit))
}

fn refusal(operands: &[Known], culprit: Culprit) -> Error {
    Known::first_mixed(operands).unwrap_or_else(|| culprit.refusal(ACROSS_ROWS))
}
