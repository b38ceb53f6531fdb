//! `pivot by`: the last key gives the columns, and the others give the rows.

use super::{Item, Relation, Segments, aggregate, naming};
use crate::column::{Column, Frame, NO_ROW, memory, same_name};
use crate::error::{Result, bail};
use crate::expr::{BoundExpr, Input, spread};
use crate::function::parallel::interruptibly;
use crate::function::{Class, Host, Intrinsic, Property};
use crate::ir::query::Select;
use crate::kernels::groups::Groups;
use crate::value::{Matrix, Value};

struct Grid<'a> {
    rows: &'a Relation,
    /// Source rows grouped by the cell that they fall in.
    cells: Groups,
    /// For each position of the result, column by column, its cell or `NO_ROW`.
    layout: Vec<u32>,
    shape: (usize, usize),
}

pub fn run(
    host: &mut dyn Host,
    select: &Select,
    keys: &[Item],
    items: &[Item],
    rows: &Relation,
) -> Result<Value> {
    if select.top.is_some() {
        bail!("top cannot be used with pivot by");
    }
    let values =
        keys.iter().map(|key| key.formula.column(host, rows)).collect::<Result<Vec<_>>>()?;
    let Some((across, down @ [_, ..])) = values.split_last() else {
        bail!("pivot by needs at least two columns")
    };
    let mut groups =
        |keys: Vec<Column>| interruptibly(host, rows.rows(), move || Groups::sorted(&keys));
    let (mut lines, columns) = (groups(down.to_vec())?, groups(vec![across.clone()])?);
    if items.iter().any(|item| item.formula.intrinsic() == Some(Intrinsic::AsIs)) {
        // Rows that share a cell go on lines of their own.
        let mut occurrence = vec![0; rows.rows()];
        let members = Groups::of(&values)?.members();
        members.ranges().for_each(|range| {
            members.rows[range]
                .iter()
                .zip(0..)
                .for_each(|(&row, nth)| occurrence[row as usize] = nth)
        });
        lines = Groups::sorted(&[down, &[Column::from(occurrence as Vec<i32>)]].concat())?;
    }
    let grid = Grid::new(rows, &lines, &columns)?;
    host.poll()?;
    let labels = across.take(&columns.firsts);
    let mut result: Vec<(String, Column)> = keys
        .iter()
        .zip(down)
        .map(|(key, values)| (key.name().to_owned(), values.take(&lines.firsts)))
        .collect();
    for item in items {
        let prefix = if items.len() > 1 { format!("{}_", item.name()) } else { String::new() };
        match grid.evaluate(host, &item.formula)? {
            Value::Matrix(matrix) if select.exec => {
                if items.len() > 1 || down.len() > 1 || !matrix.values.is_flat() {
                    bail!(
                        "exec with pivot by makes a matrix, which needs one scalar value and two \
                         pivot columns"
                    );
                }
                let (row_labels, col_labels) = (Some(result.swap_remove(0).1), Some(labels));
                return Ok(Matrix { row_labels, col_labels, ..Matrix::clone(&matrix) }.into());
            }
            Value::Matrix(matrix) => {
                let mut taken: ahash::AHashSet<String> =
                    result.iter().map(|(name, _)| name.to_ascii_lowercase()).collect();
                for (col, label) in labels.scalars().enumerate() {
                    let name = if label.is_null() {
                        format!("{prefix}NULL")
                    } else {
                        format!("{prefix}{label}")
                    };
                    let name =
                        naming::unused(name, |name| taken.contains(&name.to_ascii_lowercase()));
                    taken.insert(name.to_ascii_lowercase());
                    result.push((name, matrix.column(col)));
                }
            }
            value if select.exec => return Ok(value),
            value => {
                let name = naming::unused(item.name().to_owned(), |name| {
                    result.iter().any(|(own, _)| same_name(own, name))
                });
                result.push((name, spread(&value, lines.count())?));
            }
        }
    }
    Ok(Frame::from_pairs(result)?.into())
}

impl<'a> Grid<'a> {
    fn new(rows: &'a Relation, lines: &Groups, columns: &Groups) -> Result<Grid<'a>> {
        let size = lines.count().saturating_mul(columns.count());
        memory::check_rows(size, 16)?;
        let (mut layout, mut count) = (vec![NO_ROW; size], 0);
        let cell_of = |(&line, &column): (&u32, &u32)| {
            let cell = &mut layout[column as usize * lines.count() + line as usize];
            if *cell == NO_ROW {
                *cell = count;
                count += 1;
            }
            *cell
        };
        let cells = Groups::from_ids(lines.ids.iter().zip(&columns.ids).map(cell_of).collect());
        Ok(Grid { rows, cells, layout, shape: (lines.count(), columns.count()) })
    }

    fn evaluate(&self, host: &mut dyn Host, formula: &BoundExpr) -> Result<Value> {
        if let BoundExpr::Const(value) = formula {
            return Ok(value.clone());
        }
        if works_on_the_grid(formula) {
            let mut operands = formula
                .operands()
                .iter()
                .map(|operand| self.evaluate(host, operand))
                .collect::<Result<Vec<_>>>()?;
            return formula.apply(host, &mut operands);
        }
        let segments = Segments::groups(self.rows, &self.cells);
        let values = if formula.has_class(Class::Aggregate)
            && segments.unreduced_column(formula).is_none()
        {
            aggregate(host, formula, &segments)?
        } else {
            let mut lasts = vec![0; self.cells.count()];
            self.cells.ids.iter().zip(0..).for_each(|(&cell, row)| lasts[cell as usize] = row);
            formula.column(host, self.rows)?.take(&lasts)
        };
        Ok(Matrix::new(values.take(&self.layout), self.shape.0, self.shape.1)?.into())
    }
}

/// Row functions and fills apply to the pivoted result, not to the source's rows. Within an
/// aggregate they apply to the rows of its cell.
fn works_on_the_grid(formula: &BoundExpr) -> bool {
    if formula.class() == Some(Class::Aggregate) {
        return false;
    }
    formula.builtin().is_some_and(|builtin| builtin.has(Property::AfterPivot))
        || formula.operands().iter().any(works_on_the_grid)
}
