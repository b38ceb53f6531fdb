//! Splitting a metric of windows in two: aggregates of each window's rows, and what is computed
//! from those, window after window.

use crate::column::{Column, ColumnType, Type};
use crate::error::Result;
use crate::expr::{BoundExpr, Repeats};
use crate::function::{Call, Class, Host};
use crate::kernels::stats::panes::Summaries;
use crate::kernels::stats::slider::Slider;
use crate::sql::{Item, Relation};
use crate::stream::state::calls_state;
use crate::value::Value;

/// How a key's windows lie to one another, which decides how their aggregates are kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Overlap {
    /// Each row is in a few reports at most, which is too few for sliding to pay.
    Little,
    Much,
    /// They are also reported while they are open.
    Growing,
    /// They are counted in rows, and so are not made of panes.
    LastRows,
}

impl Overlap {
    /// For windows of so many steps, which may also be reported while they are open.
    pub fn of(steps: i64, reports_open: bool) -> Overlap {
        match steps {
            _ if reports_open => Overlap::Growing,
            9.. => Overlap::Much,
            _ => Overlap::Little,
        }
    }
}

/// A value that each window has.
pub enum Leaf {
    /// An aggregate that is merged from panes, with its arguments that have a value for each row.
    Merged { call: BoundExpr, summaries: Box<dyn Summaries>, args: Vec<BoundExpr> },
    /// The same for one that slides along the rows.
    Sliding { call: BoundExpr, slider: Box<dyn Slider>, args: Vec<BoundExpr> },
    /// Anything else, which needs all of the window's rows.
    OfRows(Item, ColumnType),
}

impl Leaf {
    pub fn sample(&self) -> Column {
        match self {
            Leaf::Merged { summaries, .. } => Column::empty(summaries.result_type()),
            Leaf::Sliding { slider, .. } => Column::empty(slider.result_type()),
            Leaf::OfRows(_, ty) => Column::empty(*ty),
        }
    }

    /// The number of its results.
    pub fn width(&self) -> usize {
        if let Leaf::OfRows(item, _) = self { item.names.len() } else { 1 }
    }

    fn formula(&self) -> &BoundExpr {
        match self {
            Leaf::Merged { call, .. } | Leaf::Sliding { call, .. } => call,
            Leaf::OfRows(item, _) => &item.formula,
        }
    }
}

/// Formulas read the columns of the rows, and after those any values that come with each window.
/// Their outer parts read those values, and then the leaves.
pub struct Splitter<'a> {
    pub host: &'a mut dyn Host,
    /// The columns and the values.
    pub schema: &'a Relation,
    pub row_width: usize,
    pub overlap: Overlap,
    pub leaves: Vec<Leaf>,
}

impl Splitter<'_> {
    /// The item's outer part, unless it is better computed whole on each window's rows.
    pub fn split(&mut self, Item { formula, names, .. }: &Item) -> Result<Option<BoundExpr>> {
        let (before, has_state) = (self.leaves.len(), self.has_outer_state(formula));
        if !has_state && (names.len() > 1 || formula.is_shaped()) {
            return Ok(None);
        }
        let outer = self.outer(formula, has_state)?;
        if outer.is_none() {
            self.leaves.truncate(before);
        }
        Ok(outer)
    }

    /// Whether the formula has a value for each row of a window.
    pub fn varies_by_row(&self, formula: &BoundExpr) -> bool {
        match (formula, formula.class()) {
            (BoundExpr::Column(position), _) => *position < self.row_width,
            (BoundExpr::EveryRow | BoundExpr::Subquery(_), _) => true,
            (_, Some(Class::Aggregate)) => false,
            (_, Some(Class::General)) if formula.is_script_call() && !calls_state(formula) => false,
            _ => formula.operands().iter().any(|operand| self.varies_by_row(operand)),
        }
    }

    /// Whether it looks at earlier windows, as `prev(sum(x))` does.
    fn is_outer_state(&self, call: &BoundExpr) -> bool {
        calls_state(call) && !self.varies_by_row(call)
    }

    fn has_outer_state(&self, formula: &BoundExpr) -> bool {
        self.is_outer_state(formula)
            || formula.class() != Some(Class::Aggregate)
                && !formula.operands().iter().any(|operand| self.varies_by_row(operand))
                && formula.operands().iter().any(|operand| self.has_outer_state(operand))
    }

    fn outer(&mut self, formula: &BoundExpr, may_hold_rows: bool) -> Result<Option<BoundExpr>> {
        let known = self.leaves.iter().position(|leaf| leaf.formula().same_as(formula));
        match formula {
            BoundExpr::Const(_) => return Ok(Some(formula.clone())),
            BoundExpr::Column(position) if *position >= self.row_width => {
                return Ok(Some(BoundExpr::Column(position - self.row_width)));
            }
            _ if let Some(leaf) = known => return Ok(Some(self.reading(leaf))),
            _ => {}
        }
        if let Some(leaf) = self.statistic(formula)? {
            return Ok(Some(self.add(leaf)));
        }
        let takes_rows = formula.operands().iter().any(|operand| self.varies_by_row(operand));
        let is_element_wise =
            formula.class() == Some(Class::Elementwise) && !formula.pairs_rows_with_constant();
        let is_outer = is_element_wise || self.has_outer_state(formula);
        if is_outer && !takes_rows {
            let mut outer = formula.clone();
            for operand in outer.operands_mut() {
                let Some(split) = self.outer(operand, may_hold_rows)? else { return Ok(None) };
                *operand = split;
            }
            return Ok(Some(outer));
        }
        let before = self.leaves.len();
        if let Some(body) =
            formula.inlined(Repeats::Allowed).filter(|body| !self.has_outer_state(body))
            && let Some(outer) = self.outer(&body, false)?
        {
            return Ok(Some(outer));
        }
        self.leaves.truncate(before);
        if !may_hold_rows {
            return Ok(None);
        }
        // It is most often a number.
        let ty = formula.result_type(self.host, self.schema).unwrap_or(Type::Double.into());
        let item =
            Item { formula: formula.clone(), names: vec!["aggregate".into()], aliased: true };
        Ok(Some(self.add(Leaf::OfRows(item, ty))))
    }

    fn reading(&self, leaf: usize) -> BoundExpr {
        BoundExpr::Column(self.schema.fields.len() - self.row_width + leaf)
    }

    fn add(&mut self, leaf: Leaf) -> BoundExpr {
        self.leaves.push(leaf);
        self.reading(self.leaves.len() - 1)
    }

    /// A leaf that merges or slides, if the call can.
    fn statistic(&mut self, call: &BoundExpr) -> Result<Option<Leaf>> {
        let Some(builtin) = call.builtin().filter(|_| call.class() == Some(Class::Aggregate))
        else {
            return Ok(None);
        };
        let is_by_row = |arg: &BoundExpr| {
            arg.is_row_wise()
                && arg.is_pure()
                && arg.columns().iter().all(|&position| position < self.row_width)
                && arg.find(&BoundExpr::pairs_rows_with_constant).is_none()
        };
        let fits =
            builtin.takes_count(call.operands().len()) && call.operands().iter().all(is_by_row);
        let Some(make) = builtin.measure.filter(|_| fits) else { return Ok(None) };
        let (mut samples, mut args) = (Vec::new(), Vec::new());
        for arg in call.operands() {
            let sample = match arg {
                BoundExpr::Const(value) if !arg.is_shaped() => value.clone(),
                BoundExpr::EveryRow => Column::empty(Type::Bool).into(),
                _ if self.varies_by_row(arg)
                    && let Some(ty) = self.type_of(arg) =>
                {
                    Column::empty(ty).into()
                }
                _ => return Ok(None),
            };
            match (arg, &sample) {
                (BoundExpr::EveryRow, _) => args.push(BoundExpr::Const(true.into())),
                (_, Value::Vector(_)) => args.push(arg.clone()),
                _ => {}
            }
            samples.push(sample);
        }
        let measure = make(&Call { host: self.host, builtin, args: &mut samples, written: &[] });
        let measure = measure.map_err(|error| call.locate(error.context(builtin.name())))?;
        let (Some(measure), call) = (measure, call.clone()) else { return Ok(None) };
        Ok(match (measure.in_panes(), self.overlap) {
            (Some(summaries), overlap) if overlap != Overlap::LastRows => {
                Some(Leaf::Merged { call, summaries, args })
            }
            (_, Overlap::Little) => None,
            _ => Some(Leaf::Sliding { call, slider: measure.slider(), args }),
        })
    }

    /// The type of a pure, row-wise formula.
    fn type_of(&mut self, formula: &BoundExpr) -> Option<ColumnType> {
        let ty = match formula.evaluate(self.host, self.schema) {
            Ok(Value::Vector(none)) => none.column_type(),
            _ => return None,
        };
        (ty.element != Type::Void).then_some(ty)
    }
}
