//! Readers for the arguments that engines share.

use crate::column::{Category, Frame, Type};
use crate::error::{Result, bail};
use crate::expr::BoundExpr;
use crate::function::Call;
use crate::ir::Expr;
use crate::sql::{Binder, Relation, Scope, metric_list};
use crate::value::Value;

impl<'a> Call<'a> {
    /// An empty string counts as omitted, as scripts use one to skip an argument.
    pub fn given(&self, name: &str) -> bool {
        !self.arg(name).is_void() && self.arg(name).as_str() != Some("")
    }

    pub fn get<'s, T>(
        &'s self,
        name: &str,
        read: fn(&'s Call<'a>, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.given(name).then(|| read(self, self.position(name))).transpose()
    }

    pub fn pick<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        if self.given(name) { self.choice(name, choices) } else { Ok(choices[0].1) }
    }

    pub fn refuse(&self, names: &[&str]) -> Result<()> {
        names.iter().filter(|name| self.given(name)).try_for_each(|&name| self.unsupported(name))
    }

    /// A positive length in steps of a time type, given as an integer or a duration.
    pub fn ticks(&self, name: &str, ty: Type) -> Result<Option<i64>> {
        match self.arg(name).as_scalar().and_then(|value| value.as_duration()) {
            Some(duration) if duration.count > 0 => {
                Ok(Some(duration.ticks(ty).map_err(|cause| cause.context(name))?))
            }
            _ => Ok(self.get(name, Call::positive)?.map(|ticks| ticks as i64)),
        }
    }

    pub fn schema(&self, name: &str) -> Result<Frame> {
        Ok(self.table(name)?.schema())
    }

    pub fn code(&self, name: &str) -> Result<Vec<Expr>> {
        metric_list(self.arg(name))
            .ok_or_else(|| self.wrong(name, "metacode such as <[a, b]>, or a tuple of metacode"))
    }

    /// An optional condition, bound to some columns.
    pub fn condition(&mut self, name: &str, schema: &Relation) -> Result<Option<BoundExpr>> {
        match self.arg(name).clone() {
            Value::Code(code) => Binder::new(self.host, &Scope::default(), schema)
                .keeping_calls()
                .bind(&code)
                .map(Some)
                .map_err(|error| error.context(name)),
            _ if self.given(name) => Err(self.wrong(name, "metacode of a condition")),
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
