//! Running a program on one row, with scalars in place of columns.
//!
//! A register holds a scalar only if that has the type which a batch would give it, so the results
//! are those of a batch. A call that cannot take scalars is given columns of one row.

use smallvec::SmallVec;

use super::branches::{by_row, cast_exactly};
use super::{Action, Program, Registers, Step};
use crate::column::{Column, Scalar, Type};
use crate::error::Result;
use crate::expr::{BoundExpr, ScalarCall, load};
use crate::function::{Class, Host};
use crate::stream::operator::KeyId;
use crate::value::Value;

/// A program's registers for one row.
pub struct OneRow {
    registers: Vec<Value>,
    /// For each register that a batch fills with a column of scalars, their type.
    types: Vec<Option<Type>>,
    /// The inputs that anything reads.
    used: Vec<usize>,
    /// For each step, how it is done on scalars.
    ways: Vec<Way>,
    /// Whether no register holds a column where `types` expects a scalar.
    is_scalar: bool,
}

enum Way {
    Kernel(ScalarCall, Type),
    /// By the general call, or by its state's own step.
    Scalars(Type),
    Columns,
}

impl OneRow {
    pub(super) fn new(
        steps: &[Step],
        results: &[usize],
        samples: &[Value],
        is_guess: &[bool],
    ) -> OneRow {
        let type_of = |(sample, is_guess): (&Value, &bool)| {
            let column =
                sample.as_vector().filter(|own| own.is_flat() && own.is_empty() && !is_guess)?;
            Some(column.ty()).filter(|ty| *ty != Type::Void)
        };
        let types: Vec<_> = samples.iter().zip(is_guess).map(type_of).collect();
        let inputs = samples.len() - steps.len();
        let way = |(register, step): (usize, &Step)| {
            let reads_scalars = step.call.columns().iter().all(|&read| types[read].is_some());
            let is_by_row = step.call.class() == Some(Class::Elementwise)
                && !step.call.pairs_rows_with_constant();
            match (types[register].filter(|_| reads_scalars), &step.action) {
                (Some(ty), Action::Stateless) if is_by_row => ScalarCall::new(&step.call, register)
                    .map_or(Way::Scalars(ty), |call| Way::Kernel(call, ty)),
                (Some(ty), Action::RowByRow(_) | Action::WindowState(..)) => Way::Scalars(ty),
                _ => Way::Columns,
            }
        };
        let ways = (inputs..).zip(steps).map(way).collect();
        let read = steps.iter().flat_map(|step| step.call.columns()).chain(results.iter().copied());
        let mut used: Vec<usize> = read.filter(|&register| register < inputs).collect();
        used.sort_unstable();
        used.dedup();
        OneRow {
            registers: vec![Value::Nothing; samples.len()],
            types,
            used,
            ways,
            is_scalar: true,
        }
    }

    /// What a batch of this row would have in a register.
    fn column(&self, register: usize) -> Result<Value> {
        match (&self.registers[register], self.types[register]) {
            (Value::Scalar(value), Some(ty)) => {
                Ok(Column::from_scalars(ty, [value.clone()])?.into())
            }
            (other, _) => Ok(other.clone()),
        }
    }

    #[inline]
    fn scalar<'a>(&'a self, operand: &'a BoundExpr) -> Option<&'a Scalar> {
        match operand {
            BoundExpr::Const(value) => value.as_scalar(),
            BoundExpr::Column(register) => self.registers[*register].as_scalar(),
            _ => None,
        }
    }

    /// Puts in what a batch of this row gave.
    fn set_from_batch(&mut self, register: usize, value: Value) {
        self.registers[register] = match (&value, self.types[register]) {
            (Value::Vector(column), Some(ty))
                if column.len() == 1 && column.column_type() == ty.into() =>
            {
                column.get(0).into()
            }
            (_, expected) => {
                self.is_scalar &= expected.is_none();
                value
            }
        };
    }

    /// Gives a register's scalar the type of its column, as `iif` may not have.
    #[inline]
    fn settle(&mut self, register: usize, ty: Type) -> bool {
        match &mut self.registers[register] {
            Value::Scalar(value) if ty.holds(value) => true,
            Value::Scalar(value) => value.cast(ty).map(|cast| *value = cast).is_ok(),
            _ => false,
        }
    }

    /// Does a step on scalars, or leaves its state as it was and gives `false`.
    fn on_scalars(
        &mut self,
        host: &mut dyn Host,
        key: KeyId,
        register: usize,
        ty: Type,
        Step { call, action, .. }: &mut Step,
    ) -> Result<bool> {
        if let Action::WindowState(state, _) = action {
            let argument = |position: usize| self.scalar(call.operands().get(position)?);
            let Some(result) = state.step(key.into(), &argument) else { return Ok(false) };
            self.registers[register] = result?.into();
            return Ok(true);
        }
        let value = |operand: &BoundExpr| match operand {
            BoundExpr::Column(register) => self.registers[*register].clone(),
            BoundExpr::Const(value) => value.clone(),
            _ => Value::Nothing,
        };
        let mut args: SmallVec<[Value; 4]> = call.operands().iter().map(value).collect();
        let result = call.apply(host, &mut args);
        let Action::RowByRow(sample) = action else {
            // The call is pure, and what it says of columns is the better error.
            let Ok(result) = result else { return Ok(false) };
            self.registers[register] = result;
            return Ok(self.settle(register, ty));
        };
        match result? {
            Value::Scalar(result) if ty.holds(&result) => self.registers[register] = result.into(),
            result => match cast_exactly(&result, ty) {
                Some(cast) => self.registers[register] = cast,
                None => self.set_from_batch(register, by_row(vec![result], sample)?),
            },
        }
        Ok(true)
    }

    #[inline(never)]
    fn on_columns(
        &mut self,
        host: &mut dyn Host,
        key: KeyId,
        register: usize,
        step: &mut Step,
    ) -> Result<()> {
        let value = |operand: &BoundExpr| match operand {
            BoundExpr::Column(register) => self.column(*register),
            _ => operand.evaluate(host, &Registers::new(&[], 1)),
        };
        let mut args = step.call.operands().iter().map(value).collect::<Result<Vec<_>>>()?;
        let result = step.action.run(host, &step.call, &[key], &mut args)?;
        self.set_from_batch(register, result);
        Ok(())
    }
}

impl Program {
    /// Takes the first inputs of the next [`run_row`](Self::run_row) from a row of their types.
    #[inline]
    pub fn set_inputs(&mut self, row: &[Scalar]) {
        for &input in self.one_row.used.iter().take_while(|&&input| input < row.len()) {
            match &mut self.one_row.registers[input] {
                Value::Scalar(register) => register.assign(&row[input]),
                other => *other = row[input].clone().into(),
            }
        }
    }

    /// Takes one input from a row of a column.
    #[inline]
    pub fn set_input(&mut self, input: usize, column: &Column, row: usize) {
        let register = &mut self.one_row.registers[input];
        if column.is_flat() {
            load(register, column, row);
        } else {
            *register = column.take(&[row as u32]).into();
        }
    }

    #[inline]
    pub fn run_row(&mut self, host: &mut dyn Host, key: KeyId) -> Result<()> {
        let row = &mut self.one_row;
        row.is_scalar = true;
        for (position, step) in self.steps.iter_mut().enumerate() {
            let register = self.inputs.len() + position;
            let is_done = match row.ways[position] {
                _ if !row.is_scalar => Ok(false),
                Way::Kernel(ref call, ty) if call.run(&mut row.registers) => {
                    Ok(row.settle(register, ty))
                }
                Way::Kernel(_, ty) | Way::Scalars(ty) => {
                    row.on_scalars(host, key, register, ty, step)
                }
                Way::Columns => Ok(false),
            };
            let outcome = match is_done {
                Ok(true) => continue,
                Ok(false) => row.on_columns(host, key, register, step),
                Err(error) => Err(error),
            };
            outcome.map_err(|error| step.call.locate(error))?;
        }
        Ok(())
    }

    /// Whether every result for the last row is a scalar.
    #[inline]
    pub fn gave_scalars(&self) -> bool {
        self.one_row.is_scalar && self.results.iter().all(|&own| self.one_row.types[own].is_some())
    }

    /// The value of a constant or a register for the last row, if it is a scalar.
    #[inline]
    pub fn scalar<'a>(&'a self, result: &'a BoundExpr) -> Option<&'a Scalar> {
        self.one_row.scalar(result)
    }

    /// Whether a condition among the results holds for the last row.
    #[inline]
    pub fn holds(&self, host: &mut dyn Host, condition: &BoundExpr) -> Result<bool> {
        match self.scalar(condition) {
            Some(Scalar::Int(Type::Bool, truth)) => Ok(*truth > 0),
            _ => Ok(!condition.true_rows(host, &self.row_as_batch()?)?.is_empty()),
        }
    }

    /// The results for the last row, as [`run`](Self::run) would have given them.
    pub fn row_as_batch(&self) -> Result<Registers> {
        let mut values = vec![Value::Nothing; self.one_row.registers.len()];
        for &register in &self.results {
            values[register] = self.one_row.column(register)?;
        }
        Ok(Registers { rows: 1, values })
    }
}
