//! Metrics that give a result for each row, in which window functions see the key's earlier rows.

use super::output::columns_of;
use super::{KeyId, Metrics, Output, OutputRow, Step};
use crate::column::{Column, ColumnType};
use crate::error::Result;
use crate::expr::BoundExpr;
use crate::function::Host;
use crate::kernels::store::Transactional;
use crate::sql::Item;
use crate::stream::state::{Flat, Program};
use crate::value::Value;

/// A program, and the results that an engine outputs from it.
pub struct RowMetrics {
    pub program: Program,
    /// These read the program's registers.
    pub results: Metrics,
    /// The type of each result, where that is sure.
    pub types: Vec<Option<ColumnType>>,
}

impl RowMetrics {
    /// `inputs` are empty columns. A filter is made to read the program's registers too.
    pub fn new(
        host: &mut dyn Host,
        mut items: Vec<Item>,
        inputs: Vec<Column>,
        filter: Option<&mut BoundExpr>,
    ) -> Result<RowMetrics> {
        let mut flat = Flat::new(inputs.len());
        for formula in items.iter_mut().map(|item| &mut item.formula).chain(filter) {
            *formula = flat.add(host, formula)?;
        }
        let (program, samples) =
            Program::with_inputs(host, flat, inputs).map_err(|error| error.context("metrics"))?;
        for item in items.iter_mut().filter(|item| item.names.len() == 1) {
            if let (BoundExpr::Column(_), Value::Tuple(results)) =
                (&item.formula, item.formula.evaluate(host, &samples)?)
                && !results.items.is_empty()
            {
                item.names = vec![item.name().to_owned(); results.items.len()];
            }
        }
        let results = Metrics { items };
        let types = if program.is_typed {
            let columns =
                results.per_row(host, &samples).map_err(|error| error.context("metrics"))?;
            columns.iter().map(|column| Some(column.column_type())).collect()
        } else {
            vec![None; results.width()]
        };
        Ok(RowMetrics { program, results, types })
    }

    /// For each result, the input that it only passes on, if it does.
    pub fn sources(&self) -> Vec<Option<usize>> {
        let of_item = |item: &Item| match (&item.formula, item.names.len()) {
            (&BoundExpr::Column(input), 1) if input < self.program.width() => vec![Some(input)],
            (_, width) => vec![None; width],
        };
        self.results.items.iter().flat_map(of_item).collect()
    }

    /// A column for each result.
    pub fn run(
        &mut self,
        host: &mut dyn Host,
        keys: &[KeyId],
        inputs: &[Column],
    ) -> Result<Vec<Column>> {
        let registers = self.program.run(host, keys, inputs)?;
        self.results.per_row(host, &registers)
    }

    /// Adds the results for the program's last row, or gives `false` if some are not scalars.
    #[inline]
    pub fn push_scalars(&self, row: &mut OutputRow) -> bool {
        for item in &self.results.items {
            match self.program.scalar(&item.formula) {
                Some(value) if item.names.len() == 1 => row.push(value.clone()),
                _ => return false,
            }
        }
        true
    }

    /// The results for the program's last row, as columns.
    fn row_as_columns(&self, host: &mut dyn Host) -> Result<Vec<Column>> {
        self.results.per_row(host, &self.program.row_as_batch()?)
    }

    /// Outputs the values in `row`, and then the results for the program's last row.
    #[inline]
    pub fn write_row(&self, step: &mut Step, output: &Output, row: &mut OutputRow) -> Result<()> {
        let leading = row.len();
        if self.push_scalars(row) {
            return output.write_row(step, row);
        }
        let mut columns = columns_of(&row[..leading])?;
        columns.extend(self.row_as_columns(step.host)?);
        output.write(step, columns)
    }
}

impl Transactional for RowMetrics {
    #[inline]
    fn commit(&mut self) {
        self.program.commit();
    }

    fn rollback(&mut self) {
        self.program.rollback();
    }
}
