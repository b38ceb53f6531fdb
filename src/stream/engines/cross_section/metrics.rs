//! The metrics of a cross section. A window function of a column runs across the section's rows.
//! One of an aggregate, such as `prev(sum(x))`, runs across the sections of each context.

use crate::column::{Column, Frame, Type};
use crate::error::Result;
use crate::expr::{BoundExpr, Input, spread};
use crate::function::{Class, Host};
use crate::sql::{Item, Relation};
use crate::stream::operator::{Keys, RowMetrics, Transactional};
use crate::stream::state::{Flat, branches_on_rows, call_row_by_row, calls_state, reads_row};
use crate::value::Value;

/// Some metrics of a cross section, with what they remember of earlier ones.
pub struct SectionMetrics {
    aggregates: Vec<BoundExpr>,
    /// The calls that see earlier sections. They read the aggregates.
    carried: RowMetrics,
    contexts: Keys,
    /// State functions with branches, written out. They read the section's columns, the carried
    /// values and the calls before them, and so do the items.
    calls: Vec<BoundExpr>,
    items: Vec<Item>,
}

/// A section's columns, and then other values.
struct Section<'a>(&'a Relation, Vec<Value>);

impl Input for Section<'_> {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn value(&self, position: usize) -> Value {
        match position.checked_sub(self.0.fields.len()) {
            Some(other) => self.1[other].clone(),
            None => self.0.value(position),
        }
    }
}

/// Moves the outermost parts that pass a test to a list, leaving columns numbered on from `first`.
fn extract(
    formula: &mut BoundExpr,
    test: &dyn Fn(&BoundExpr) -> bool,
    first: usize,
    parts: &mut Vec<BoundExpr>,
) {
    if test(formula) {
        parts.push(std::mem::replace(formula, BoundExpr::Column(first + parts.len())));
    } else {
        for operand in formula.operands_mut() {
            extract(operand, test, first, parts);
        }
    }
}

impl SectionMetrics {
    /// `contexts` is the schema of the context columns.
    pub fn new(
        host: &mut dyn Host,
        mut items: Vec<Item>,
        schema: &Relation,
        contexts: Frame,
    ) -> Result<SectionMetrics> {
        let (width, mut carried, mut aggregates) = (schema.fields.len(), Vec::new(), Vec::new());
        let is_carried = |part: &BoundExpr| {
            calls_state(part) && !reads_row(part) && part.has_class(Class::Aggregate)
        };
        for item in &mut items {
            call_row_by_row(&mut item.formula);
            extract(&mut item.formula, &is_carried, width, &mut carried);
        }
        let mut flat = Flat::new(width + carried.len());
        let branches = |part: &BoundExpr| calls_state(part) && branches_on_rows(part, &reads_row);
        for item in items.iter_mut().filter(|item| item.formula.find(&branches).is_some()) {
            item.formula = flat.add(host, &item.formula)?;
        }
        for formula in &mut carried {
            extract(formula, &|part| part.class() == Some(Class::Aggregate), 0, &mut aggregates);
        }
        let sample = |aggregate: &BoundExpr| {
            Column::empty(aggregate.result_type(host, schema).unwrap_or(Type::Double.into()))
        };
        let samples = aggregates.iter().map(sample).collect();
        let item = |formula| Item { formula, names: vec!["carried".into()], aliased: true };
        let carried =
            RowMetrics::new(host, carried.into_iter().map(item).collect(), samples, None)?;
        Ok(SectionMetrics {
            aggregates,
            carried,
            contexts: Keys::new(contexts),
            calls: flat.calls,
            items,
        })
    }

    pub fn width(&self) -> usize {
        self.items.iter().map(|item| item.names.len()).sum()
    }

    /// A value for each result. `context` has the section's context in its only row.
    pub fn evaluate(
        &mut self,
        host: &mut dyn Host,
        rows: &Relation,
        context: &Frame,
    ) -> Result<Vec<Value>> {
        let mut section = Section(rows, Vec::new());
        if !self.aggregates.is_empty() {
            let values: Vec<_> = context.columns().iter().map(|column| column.get(0)).collect();
            let key = self.contexts.id(&values, &(0..values.len()).collect::<Vec<_>>())?;
            let aggregate = |formula: &BoundExpr| spread(&formula.evaluate(host, rows)?, 1);
            let inputs = self.aggregates.iter().map(aggregate).collect::<Result<Vec<_>>>()?;
            let registers = self.carried.program.run(host, &[key], &inputs)?;
            for item in &self.carried.results.items {
                section.1.push(only_row(item.formula.evaluate(host, &registers)?));
            }
        }
        for call in &self.calls {
            let value = call.evaluate(host, &section)?;
            section.1.push(value);
        }
        let mut values = Vec::new();
        for item in &self.items {
            values.extend(item.split(item.formula.evaluate(host, &section)?)?);
        }
        Ok(values)
    }

    pub fn byte_size(&self) -> usize {
        self.carried.program.byte_size()
    }

    pub fn save(&self) -> Result<[Frame; 2]> {
        Ok([self.contexts.values().clone(), self.carried.program.save_all(self.contexts.count())?])
    }

    pub fn restore(&mut self, host: &mut dyn Host, [contexts, program]: &[Frame; 2]) -> Result<()> {
        self.contexts.restore(contexts)?;
        self.carried.program.restore_all(host, program)
    }
}

fn only_row(value: Value) -> Value {
    match value {
        Value::Vector(column) => Value::cell(&column, 0),
        Value::Tuple(results) => {
            Value::tuple(results.items.iter().cloned().map(only_row).collect())
        }
        other => other,
    }
}

impl Transactional for SectionMetrics {
    fn commit(&mut self) {
        self.carried.commit();
    }

    fn rollback(&mut self) {
        self.carried.rollback();
    }
}
