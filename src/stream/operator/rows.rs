//! What a step is given: a batch, or one row of scalars.

use std::ops::Deref;

use crate::column::{Buf, Column, Frame, NULL_I64, Scalar};
use crate::error::Result;

/// Rows that have the types of an engine's input.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Batch(&'a Frame),
    One(&'a [Scalar]),
}

/// A value for each of some [`Rows`]. One needs no allocation.
#[derive(Clone)]
pub enum Each<T: Copy> {
    One(T),
    Many(Buf<T>),
}

impl<T: Copy> Deref for Each<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Each::One(value) => std::slice::from_ref(value),
            Each::Many(values) => values,
        }
    }
}

impl<T: Copy> Each<T> {
    pub fn into_buf(self) -> Buf<T> {
        if let Each::Many(values) = self { values } else { self.to_vec().into() }
    }
}

impl<T: Copy> From<Vec<T>> for Each<T> {
    fn from(values: Vec<T>) -> Each<T> {
        Each::Many(values.into())
    }
}

impl Rows<'_> {
    #[inline]
    pub fn repeat<T: Copy>(self, value: T) -> Each<T> {
        if let Rows::Batch(rows) = self {
            vec![value; rows.rows()].into()
        } else {
            Each::One(value)
        }
    }

    /// A column of times or integers.
    #[inline]
    pub fn times(self, position: usize) -> Result<Each<i64>> {
        Ok(match self {
            Rows::Batch(rows) => Each::Many(rows.columns()[position].to_i64_buf()?),
            Rows::One(row) => match row[position] {
                Scalar::Int(_, time) => Each::One(time),
                _ => Each::One(NULL_I64),
            },
        })
    }

    pub fn to_columns(self, schema: &Frame) -> Result<Vec<Column>> {
        let column =
            |(own, value): (&Column, &Scalar)| Column::from_scalars(own.ty(), [value.clone()]);
        match self {
            Rows::Batch(rows) => Ok(rows.columns().to_vec()),
            Rows::One(row) => schema.columns().iter().zip(row).map(column).collect(),
        }
    }
}
