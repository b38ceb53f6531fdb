//! The rows that a query works on. Filters and joins only choose row numbers; a column is gathered
//! when first used.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ahash::AHashSet;
use rayon::prelude::*;

use crate::column::{Column, Frame, NO_ROW, PARALLEL_ROWS, gather, same_name};
use crate::error::{Result, bail};
use crate::expr::Input;
use crate::ir::Name;
use crate::value::Value;

/// A name that no script can write.
const ROW_NUMBER: &str = "\0row";

/// One column of a [`Relation`], gathered from its source when it is first read.
#[derive(Debug, Clone)]
pub struct Field {
    /// The names of the table that it came from.
    pub tables: Arc<[Name]>,
    pub name: Name,
    /// Its name in `select *`, which differs after a join where both tables had it. A repeated key
    /// has none.
    pub shown_as: Option<Name>,
    source: Column,
    rows: Option<Arc<Vec<u32>>>,
    /// Whether `rows` says where each row of the source goes, and not where each row comes from.
    is_permuted: bool,
    gathered: OnceLock<Column>,
}

impl Field {
    pub fn column(&self) -> &Column {
        self.rows.as_ref().map_or(&self.source, |rows| {
            self.gathered.get_or_init(|| {
                if self.is_permuted { self.source.permute(rows) } else { self.source.take(rows) }
            })
        })
    }

    pub fn is_from(&self, table: &str) -> bool {
        self.tables.iter().any(|own| same_name(own, table))
    }

    /// The name that tells it from a column of another table: `quotes_time`.
    pub fn qualified_name(&self) -> String {
        match self.tables.first() {
            Some(table) => format!("{table}_{}", self.name),
            None => format!("{}_1", self.name),
        }
    }
}

/// The rows that a query works on, as columns that may be named through their tables.
#[derive(Debug, Clone)]
pub struct Relation {
    pub fields: Vec<Field>,
    rows: usize,
}

impl Relation {
    pub fn new(frame: &Frame, tables: &[Name]) -> Relation {
        let mut relation = Relation::without_columns(frame.rows());
        let tables: Arc<[Name]> = tables.into();
        frame
            .iter()
            .for_each(|(name, column)| relation.push(&tables, name.into(), true, column.clone()));
        relation
    }

    pub fn without_columns(rows: usize) -> Relation {
        Relation { fields: Vec::new(), rows }
    }

    /// Adds a column, which `select *` has only if it is `shown`.
    pub fn push(&mut self, tables: &Arc<[Name]>, name: Name, shown: bool, source: Column) {
        let shown_as = shown.then(|| name.clone());
        self.fields.push(Field {
            tables: tables.clone(),
            name,
            shown_as,
            source,
            rows: None,
            is_permuted: false,
            gathered: OnceLock::new(),
        });
    }

    /// Adds a hidden column that says, after any filter or join, which row each one was.
    pub fn number_rows(&mut self) {
        self.push(
            &[].into(),
            ROW_NUMBER.into(),
            false,
            (0..self.rows as i32).collect::<Vec<_>>().into(),
        );
    }

    pub fn row_numbers(&self) -> Result<&Column> {
        Ok(self.column(self.find(ROW_NUMBER)?))
    }

    pub fn column(&self, position: usize) -> &Column {
        self.fields[position].column()
    }

    /// A bare name is the first column that has it, or failing that the one that `select *` shows
    /// under it.
    pub fn position(&self, table: Option<&str>, name: &str) -> Option<usize> {
        let named = |field: &Field| {
            same_name(&field.name, name) && table.is_none_or(|table| field.is_from(table))
        };
        let shown =
            |field: &Field| field.shown_as.as_ref().is_some_and(|shown| same_name(shown, name));
        let first = |test: &dyn Fn(&Field) -> bool| self.fields.iter().position(test);
        if table.is_some() { first(&named) } else { first(&named).or_else(|| first(&shown)) }
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        let qualified =
            || name.split_once('.').and_then(|(table, name)| self.position(Some(table), name));
        match self.position(None, name).or_else(qualified) {
            Some(position) => Ok(position),
            None => bail!("there is no column '{name}'; the columns are {}", self.name_list()),
        }
    }

    pub fn name_list(&self) -> String {
        let names: Vec<&str> =
            self.fields.iter().filter_map(|field| field.shown_as.as_deref()).take(13).collect();
        if names.len() > 12 { names[..12].join(", ") + ", ..." } else { names.join(", ") }
    }

    pub fn take(&self, rows: Vec<u32>) -> Relation {
        let rows = Arc::new(rows);
        // Columns of one table share their row numbers, which are composed once.
        let mut composed: Vec<[Arc<Vec<u32>>; 2]> = Vec::new();
        let fields = self.fields.iter().map(|field| {
            let (source, rows) = match (&field.rows, field.gathered.get()) {
                (Some(earlier), None) if !field.is_permuted => {
                    let known = composed
                        .iter()
                        .position(|[seen, _]| Arc::ptr_eq(seen, earlier))
                        .unwrap_or_else(|| {
                            composed
                                .push([earlier.clone(), Arc::new(gather(earlier, &rows, NO_ROW))]);
                            composed.len() - 1
                        });
                    (field.source.clone(), composed[known][1].clone())
                }
                _ => (field.column().clone(), rows.clone()),
            };
            let (tables, name, shown_as) =
                (field.tables.clone(), field.name.clone(), field.shown_as.clone());
            Field {
                tables,
                name,
                shown_as,
                source,
                rows: Some(rows),
                is_permuted: false,
                gathered: OnceLock::new(),
            }
        });
        Relation { fields: fields.collect(), rows: rows.len() }
    }

    /// The same rows, with row `i` at `places[i]`.
    pub fn permute(&self, places: Vec<u32>) -> Relation {
        if self.fields.iter().any(|field| field.rows.is_some()) {
            return self.take(crate::kernels::groups::invert(&places));
        }
        let places = Some(Arc::new(places));
        let fields = self.fields.iter().map(|field| Field {
            rows: places.clone(),
            is_permuted: true,
            ..field.clone()
        });
        Relation { fields: fields.collect(), rows: self.rows }
    }

    /// Has the columns at some positions ready, moving several at once where each takes only one
    /// thread.
    pub fn prepare(&self, positions: &[usize]) {
        if self.rows >= PARALLEL_ROWS && self.fields.iter().all(|field| field.is_permuted) {
            positions.par_iter().with_max_len(1).for_each(|&position| _ = self.column(position));
        }
        positions.iter().for_each(|&position| _ = self.column(position));
    }

    /// Both relations' columns, for equally many rows. A right column whose name is taken is shown
    /// qualified.
    pub fn beside(mut self, right: Relation) -> Relation {
        let shown = self.fields.iter().filter_map(|field| field.shown_as.as_ref());
        let mut names: AHashSet<String> = shown.map(|name| name.to_ascii_lowercase()).collect();
        for mut field in right.fields {
            let taken = |name: &str| names.contains(&name.to_ascii_lowercase());
            if field.shown_as.as_ref().is_some_and(|name| taken(name)) {
                field.shown_as = Some(super::naming::unused(field.qualified_name(), taken).into());
            }
            names.extend(field.shown_as.as_ref().map(|name| name.to_ascii_lowercase()));
            self.fields.push(field);
        }
        self
    }

    /// What `select *` gives.
    pub fn to_frame(&self) -> Result<Frame> {
        Frame::from_pairs(
            self.fields
                .iter()
                .filter_map(|field| Some((field.shown_as.as_deref()?, field.column().clone()))),
        )
    }
}

impl Input for Relation {
    fn rows(&self) -> usize {
        self.rows
    }

    fn value(&self, position: usize) -> Value {
        self.column(position).clone().into()
    }

    fn ungathered(&self, position: usize) -> Option<(&Column, &[u32])> {
        let Field { source, rows, is_permuted, gathered, .. } = &self.fields[position];
        Some((source, rows.as_ref().filter(|_| !is_permuted && gathered.get().is_none())?))
    }
}

/// Some consecutive rows of a relation.
pub struct Slice<'a>(pub &'a Relation, pub Range<usize>);

impl Input for Slice<'_> {
    fn rows(&self) -> usize {
        self.1.len()
    }

    fn value(&self, position: usize) -> Value {
        self.0.column(position).slice(self.1.clone()).into()
    }
}
