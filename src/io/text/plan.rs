//! How each column of a file is read. That is decided from a sample, and again when a later cell
//! does not fit.

use serde::{Deserialize, Serialize};

use super::cells::{Reading, is_gap};
use super::layout::Row;
use super::spelling::{Habit, Mark, Spelling, bare_number};
use super::{ColumnSpec, Options, infer};
use crate::column::{Column, ColumnType, Frame, Texts, Type};
use crate::error::{Result, bail};

/// A cell that its column's reading refuses.
pub struct Misfit {
    pub line: usize,
    pub cell: String,
}

/// One column of a [`Plan`]: how it is read, and the evidence for that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Planned {
    name: String,
    pub field: usize,
    pub reading: Reading,
    destination: Option<ColumnType>,
    /// The field after a trailing separator. It is no column unless a value turns up in it.
    is_spare: bool,
    /// The cells that the reading rests on, without the gaps, and their lines. A plan is sent to
    /// another process only once it needs no more revising.
    #[serde(skip)]
    sample: Texts,
    #[serde(skip)]
    lines: Vec<usize>,
    /// The readings that a cell has refuted. None is taken twice, so revising ends.
    refuted: Vec<(ColumnType, Spelling)>,
    /// A line, and what the user should know of it.
    warning: Option<(usize, String)>,
}

/// The name and the reading of each column of a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub columns: Vec<Planned>,
    is_declared: bool,
    habit: Habit,
}

/// The first rows of a file, and the line of each.
pub struct Sample<'a> {
    pub names: Vec<String>,
    pub rows: &'a [Row<'a>],
    pub lines: Vec<usize>,
    pub delimiter: &'a str,
    pub has_header: bool,
    pub has_trailing_separator: bool,
}

impl Plan {
    pub fn new(sample: &Sample, options: &Options) -> Result<Plan> {
        let width = sample.names.len();
        let expected = options.schema.as_ref().map_or(options.destination.len(), Vec::len);
        let picks_fields = options.schema.iter().flatten().any(|spec| spec.field.is_some());
        // Without a header, only the number of columns that are expected tells it from a column of
        // gaps.
        let has_spare = sample.has_trailing_separator
            && !picks_fields
            && (expected + 1 == width || expected == 0 && sample.has_header);
        let used = width - usize::from(has_spare);
        let mut columns = match &options.schema {
            None => {
                let destination = |field: usize| {
                    options.destination.get(field).copied().filter(|_| expected == used)
                };
                let guessed = |field| {
                    Ok(Planned { destination: destination(field), ..Planned::new(sample, field)? })
                };
                (0..used).map(guessed).collect::<Result<Vec<_>>>()?
            }
            Some(specs)
                if specs
                    .iter()
                    .any(|spec| spec.field.map_or(expected != used, |field| field >= width)) =>
            {
                bail!(
                    "the file has {used} columns, which the schema's {expected} do not match: give \
                     the schema a col column to load only some"
                )
            }
            Some(specs) => {
                let declared = |(position, spec)| Planned::declared(sample, position, spec);
                specs.iter().enumerate().map(declared).collect::<Result<_>>()?
            }
        };
        if has_spare {
            columns.push(Planned { is_spare: true, ..Planned::new(sample, used)? });
        }
        let is_text =
            |column: &&Planned| column.destination.unwrap_or(column.reading.ty).element.is_text();
        let voting = columns.iter().filter(|column| !is_text(column));
        let habit = Habit::of(sample.delimiter, voting.map(|column| values(&column.sample)));
        columns.iter_mut().try_for_each(|column| column.decide(habit))?;
        Ok(Plan { columns, is_declared: options.schema.is_some(), habit })
    }

    /// Finds a reading of a column that also holds some cells. The error is with the line that it
    /// is about.
    pub fn revise(&mut self, position: usize, misfits: &[Misfit]) -> Result<(), (usize, String)> {
        let (column, Some(first)) = (&mut self.columns[position], misfits.first()) else {
            return Ok(());
        };
        let (line, cell) = (first.line, &first.cell);
        if column.is_spare && self.is_declared {
            return Err((line, format!("{cell:?} comes after the last column of the schema")));
        }
        column.refuted.push((column.reading.ty, column.reading.spelling));
        let added = misfits.iter().try_for_each(|misfit| column.add(&misfit.cell, misfit.line));
        added
            .and_then(|()| column.decide(self.habit))
            .map_err(|cause| (line, cause.to_string()))?;
        let Reading { ty, spelling, is_guessed, ref pattern } = column.reading;
        if !column.refuted.contains(&(ty, spelling)) {
            return Ok(());
        }
        let name = &column.name;
        if is_guessed {
            column.warning = Some((
                line,
                format!("column '{name}' loads as text because {ty} cannot hold {cell:?}"),
            ));
            column.reading.ty = infer::text_type(&values(&column.sample)).into();
            return Ok(());
        }
        let cause = match pattern {
            Some(_) => format!("is not a {ty} in the format that the schema gives"),
            None if ty.element.is_temporal() => {
                format!("is not a valid {ty}: give its pattern in the schema's format column")
            }
            None => format!("is not a valid {ty}"),
        };
        Err((line, format!("column '{name}' has {cell:?}, which {cause}")))
    }

    /// How many times a reading has changed.
    pub fn revisions(&self) -> usize {
        self.columns.iter().map(|column| column.refuted.len()).sum()
    }

    pub fn warnings(&self) -> impl Iterator<Item = &(usize, String)> {
        self.columns.iter().filter_map(|column| column.warning.as_ref())
    }

    /// The names and types, with no rows.
    pub fn schema(&self) -> Result<Frame> {
        let empty = |column: &Planned| match column.reading.ty {
            // A column with no value at all is taken for DOUBLE, the commonest type to have gaps.
            ty if ty.element == Type::Void => {
                Column::empty(column.destination.unwrap_or(Type::Double.into()))
            }
            ty => Column::empty(ty),
        };
        let loaded = self
            .columns
            .iter()
            .filter(|column| !column.is_spare || column.reading.ty.element != Type::Void);
        Frame::from_pairs(loaded.map(|column| (&*column.name, empty(column))))
    }
}

fn values(sample: &Texts) -> Vec<&str> {
    (0..sample.len()).map(|row| sample.text(row)).collect()
}

impl Planned {
    fn new(sample: &Sample, field: usize) -> Result<Planned> {
        let cells =
            || sample.rows.iter().map(|row| row.cells.get(field).map_or("", |cell| cell.trim()));
        // A column of only `N/A` and the like is more likely words than missing numbers.
        let is_words = cells().all(is_gap) && !cells().all(str::is_empty);
        let ty = if is_words { Type::Symbol } else { Type::Void };
        let mut column = Planned {
            name: sample.names[field].clone(),
            field,
            reading: Reading {
                ty: ty.into(),
                spelling: Spelling::default(),
                is_guessed: true,
                pattern: None,
            },
            destination: None,
            is_spare: false,
            sample: Texts::default(),
            lines: Vec::new(),
            refuted: Vec::new(),
            warning: None,
        };
        cells().zip(&sample.lines).try_for_each(|(cell, &line)| column.add(cell, line))?;
        Ok(column)
    }

    fn declared(sample: &Sample, position: usize, spec: &ColumnSpec) -> Result<Planned> {
        let spelling = Spelling { pads: true, ..Spelling::with_mark(Mark::Point) };
        let reading =
            Reading { ty: spec.ty, spelling, is_guessed: false, pattern: spec.pattern.clone() };
        Ok(Planned {
            name: spec.name.clone(),
            reading,
            ..Planned::new(sample, spec.field.unwrap_or(position))?
        })
    }

    fn add(&mut self, cell: &str, line: usize) -> Result<()> {
        if !is_gap(cell) {
            self.sample.push(cell)?;
            self.lines.push(line);
        }
        Ok(())
    }

    /// Sets the spelling, and the type unless it is declared, from the sample.
    fn decide(&mut self, habit: Habit) -> Result<()> {
        let reading = &mut self.reading;
        if let Some(ty) = self.destination.filter(|ty| ty.element.is_text()) {
            reading.ty = ty;
        }
        if reading.ty.element.is_text() || reading.ty.array || reading.pattern.is_some() {
            return Ok(());
        }
        let (name, mut values) = (&self.name, values(&self.sample));
        if !reading.is_guessed && reading.ty.element.is_numeric() {
            values = values.into_iter().filter_map(bare_number).collect();
        }
        let pads = !reading.is_guessed || self.destination.is_some();
        reading.spelling = habit
            .spelling(&values, pads)
            .map_err(|cause| cause.context(format!("column '{name}'")))?;
        if reading.is_guessed {
            reading.ty = infer::column_type(&values, &reading.spelling).into();
        }
        let cells = self::values(&self.sample);
        let line = |cell: &str| {
            let row = cells
                .iter()
                .position(|&own| own == cell)
                .or_else(|| cells.iter().position(|own| own.contains(cell)));
            row.map_or(0, |row| self.lines[row])
        };
        let (ty, mark) = (reading.ty.element, reading.spelling.mark);
        self.warning = if ty.is_text() {
            infer::stray(&values, &reading.spelling).map(|(kind, cell)| {
                (
                    line(cell),
                    format!(
                        "column '{name}' is mostly {kind}, but loads as text because of {cell:?}"
                    ),
                )
            })
        } else if ty.is_numeric() && (reading.is_guessed || mark == Mark::Comma) {
            let doubt = habit.doubt(&values, mark);
            doubt.map(|(cell, doubt)| {
                (line(cell), format!("in column '{name}', the point of {cell} {doubt}"))
            })
        } else {
            None
        };
        Ok(())
    }
}
