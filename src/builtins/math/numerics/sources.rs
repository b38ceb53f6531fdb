//! Reading the columns of a table or of data sources, as the argument `ds`.

use super::dense::{check_room, side_by_side};
use crate::column::Column;
use crate::error::{Result, bail};
use crate::function::Call;
use crate::kernels::linear::{self, Dense, Householder};
use crate::sql::DataSource;

/// What makes numbers of a column with a name, and so decides about nulls.
type Reader = fn(&Column, &str) -> Result<Vec<f64>>;

/// Gives `take` each source's columns in turn. With no `names`, those of the first are filled in.
pub fn each_source(
    call: &mut Call,
    names: &mut Vec<String>,
    read: Reader,
    mut take: impl FnMut(Vec<Vec<f64>>) -> Result<()>,
) -> Result<()> {
    let sources = DataSource::list(call.arg("ds"));
    let mut rows = 0;
    for source in &sources {
        call.host.poll()?;
        let frame = DataSource::rows_of(call.host, source)?;
        if names.is_empty() {
            *names = frame.names().to_vec();
        }
        check_room(frame.rows().max(names.len()), names.len() / 2 + 1)?;
        let columns = names.iter().map(|name| read(frame.column(name)?, &format!("column {name}")));
        take(columns.collect::<Result<_>>()?)?;
        rows += frame.rows();
    }
    if rows == 0 || names.is_empty() {
        bail!("ds has no rows");
    }
    Ok(())
}

/// Data in the space of a square: its columns have the inner products that the data's have.
pub struct Condensed {
    /// R of a QR decomposition. If the first column was of ones, the part after the first row and
    /// column stands for the other columns less their means.
    pub triangle: Dense,
    pub rows: usize,
    /// With a column of ones, the first row, which has been taken from every row of the others.
    pub origin: Vec<f64>,
}

/// Holds only one source at a time. `has_ones` puts a column of ones first.
pub fn condense(
    call: &mut Call,
    names: &mut Vec<String>,
    has_ones: bool,
    read: Reader,
) -> Result<Condensed> {
    let mut all = Condensed { triangle: Dense::zeros(0, 0), rows: 0, origin: Vec::new() };
    each_source(call, names, read, |mut columns| {
        let rows = columns.first().map_or(0, Vec::len);
        if has_ones {
            if all.rows == 0 && rows > 0 {
                all.origin = columns.iter().map(|column| column[0]).collect();
            }
            for (column, origin) in columns.iter_mut().zip(&all.origin) {
                column.iter_mut().for_each(|value| *value -= origin);
            }
            columns.insert(0, vec![1.0; rows]);
        }
        for (col, column) in columns.iter_mut().enumerate() {
            column.extend(linear::column(&all.triangle, col));
        }
        all.triangle = Householder::new(side_by_side(&columns)).r(columns.len());
        all.rows += rows;
        Ok(())
    })?;
    Ok(all)
}

/// The names in an argument, of which there must be some.
pub fn names_at(call: &Call, parameter: &str) -> Result<Vec<String>> {
    let names = call.strings(parameter)?;
    if names.is_empty() { Err(call.wrong(parameter, "the names of columns")) } else { Ok(names) }
}
