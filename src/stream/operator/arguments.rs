//! The arguments of an engine's constructor, by name, because engines share arguments but not their
//! positions.

use std::ops::{Deref, DerefMut};

use crate::column::{Category, Frame, Type};
use crate::error::{Result, bail};
use crate::function::Call;
use crate::ir::Expr;
use crate::sql::{Binder, BoundExpr, Relation, Scope, metric_list};
use crate::value::Value;

pub struct Arguments<'c, 'a>(pub &'c mut Call<'a>);

impl<'a> Deref for Arguments<'_, 'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        self.0
    }
}

impl<'a> DerefMut for Arguments<'_, 'a> {
    fn deref_mut(&mut self) -> &mut Call<'a> {
        self.0
    }
}

impl<'a> Arguments<'_, 'a> {
    /// The position of a parameter. One that this engine lacks reads as omitted.
    pub fn at(&self, name: &str) -> usize {
        self.builtin.position(name)
    }

    pub fn value(&self, name: &str) -> &Value {
        self.arg(self.at(name))
    }

    /// An empty string counts as omitted, as scripts use one to skip an argument.
    pub fn given(&self, name: &str) -> bool {
        !self.value(name).is_void() && self.value(name).as_str() != Some("")
    }

    pub fn get<'s, T>(
        &'s self,
        name: &str,
        read: fn(&'s Call<'a>, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.given(name).then(|| read(self.0, self.at(name))).transpose()
    }

    pub fn is_set(&self, name: &str) -> Result<bool> {
        self.flag(self.at(name), false)
    }

    pub fn pick<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        if self.given(name) { self.choice(self.at(name), choices) } else { Ok(choices[0].1) }
    }

    pub fn refuse(&self, names: &[&str]) -> Result<()> {
        names
            .iter()
            .filter(|name| self.given(name))
            .try_for_each(|name| self.unsupported(self.at(name)))
    }

    /// A positive length in steps of a time type, given as an integer or a duration.
    pub fn ticks(&self, name: &str, ty: Type) -> Result<Option<i64>> {
        match self.value(name).as_scalar().and_then(|value| value.as_duration()) {
            Some(duration) if duration.count > 0 => {
                Ok(Some(duration.ticks(ty).map_err(|cause| cause.context(name))?))
            }
            _ => Ok(self.get(name, Call::positive)?.map(|ticks| ticks as i64)),
        }
    }

    pub fn schema(&self, name: &str) -> Result<Frame> {
        Ok(self.table(self.at(name))?.schema())
    }

    pub fn code(&self, name: &str) -> Result<Vec<Expr>> {
        metric_list(self.value(name)).ok_or_else(|| {
            self.wrong(self.at(name), "metacode such as <[a, b]>, or a tuple of metacode")
        })
    }

    /// An optional condition, bound to some columns.
    pub fn condition(&mut self, name: &str, schema: &Relation) -> Result<Option<BoundExpr>> {
        match self.value(name).clone() {
            Value::Code(code) => Binder::new(self.host, &Scope::default(), schema)
                .bind(&code)
                .map(Some)
                .map_err(|error| error.context(name)),
            _ if self.given(name) => Err(self.wrong(self.at(name), "metacode of a condition")),
            _ => Ok(None),
        }
    }

    /// The positions of the columns that an argument names; none if it was omitted.
    pub fn columns(&self, name: &str, schema: &Frame) -> Result<Vec<usize>> {
        let names = self.get(name, Call::strings)?.unwrap_or_default();
        names
            .iter()
            .map(|column| schema.find(column).map_err(|cause| cause.context(name)))
            .collect()
    }

    pub fn key_columns(&self, name: &str, schema: &Frame) -> Result<Vec<usize>> {
        let positions = self.columns(name, schema)?;
        positions.iter().try_for_each(|&position| check_key(name, schema, position))?;
        Ok(positions)
    }
}

pub fn check_key(argument: &str, schema: &Frame, position: usize) -> Result<()> {
    let column = &schema.columns()[position];
    let category = column.ty().category();
    if column.is_array()
        || !matches!(
            category,
            Category::Integral | Category::Temporal | Category::Literal | Category::Logical
        )
    {
        let name = &schema.names()[position];
        bail!(
            "{argument}: column '{name}' is {}, but a key must be integral, temporal or text",
            column.column_type()
        );
    }
    Ok(())
}
