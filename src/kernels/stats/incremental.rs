//! Runs a scan over columns, with one state for each key. A batch call is the same run with a
//! single key, so the two cannot disagree.

use std::sync::Arc;

use super::compute_type::{Bytes, ComputeType, Row, in_morsels, with_compute_type};
use super::scan::Stepper;
use crate::column::{Arrays, Column, Type};
use crate::error::{Result, error};

/// A window function with a state for each key, which takes its rows in batches.
pub trait Incremental: Send {
    /// One value for each row, in one column or several. `columns` are the function's vector
    /// arguments, in order.
    fn run(&mut self, keys: Option<&[u32]>, columns: &[Column]) -> Result<Vec<Column>>;
    fn save(&self, key: u32) -> Vec<u8>;
    fn restore(&mut self, key: u32, bytes: &[u8]) -> Result<()>;
    fn forget(&mut self, key: u32);
}

struct Keyed<S: Stepper> {
    scan: S,
    result: Type,
    states: Vec<S::State>,
}

pub fn incremental(scan: impl Stepper, result: Type) -> Box<dyn Incremental> {
    Box::new(Keyed { scan, result, states: Vec::new() })
}

#[inline]
fn state_of<T: Default>(states: &mut Vec<T>, key: u32) -> &mut T {
    if key as usize >= states.len() {
        states.resize_with(key as usize + 1, T::default);
    }
    &mut states[key as usize]
}

impl<S: Stepper> Incremental for Keyed<S> {
    fn run(&mut self, keys: Option<&[u32]>, columns: &[Column]) -> Result<Vec<Column>> {
        let clocks = usize::from(self.scan.is_timed());
        let mut results = Vec::with_capacity(columns.first().map_or(0, Column::len));
        in_morsels(columns, clocks + S::In::COLUMNS, &mut |morsel, start| {
            let times = if clocks == 1 { morsel[0].to_i64s()? } else { Default::default() };
            let rows = S::In::read(&morsel[clocks..])?;
            let timed = rows
                .iter()
                .enumerate()
                .map(|(index, row)| (times.get(index).copied().unwrap_or_default(), row));
            if let Some(keys) = keys {
                let keyed = timed.zip(&keys[start..]);
                results.extend(keyed.map(|((time, row), &key)| {
                    self.scan.step(state_of(&mut self.states, key), time, row)
                }));
            } else {
                // A local state can stay in registers.
                let mut state = std::mem::take(state_of(&mut self.states, 0));
                match clocks {
                    0 => self.scan.steps(&mut state, &rows, &mut results),
                    _ => results
                        .extend(timed.map(|(time, row)| self.scan.step(&mut state, time, row))),
                }
                self.states[0] = state;
            }
            Ok(())
        })?;
        Ok(vec![S::Out::write(self.result, results)?])
    }

    fn save(&self, key: u32) -> Vec<u8> {
        self.states.get(key as usize).map(encode).unwrap_or_default()
    }

    fn restore(&mut self, key: u32, bytes: &[u8]) -> Result<()> {
        *state_of(&mut self.states, key) =
            if bytes.is_empty() { S::State::default() } else { decode(bytes)? };
        Ok(())
    }

    fn forget(&mut self, key: u32) {
        if let Some(state) = self.states.get_mut(key as usize) {
            *state = S::State::default();
        }
    }
}

fn encode<T: serde::Serialize + ?Sized>(state: &T) -> Vec<u8> {
    postcard::to_stdvec(state).unwrap_or_default()
}

fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|cause| error!("the saved state of a function is damaged: {cause}"))
}

/// What runs one of a composite's parts, by its position, on some columns.
pub type RunPart<'a> = &'a mut dyn FnMut(usize, &[Column]) -> Result<Column>;
type Recipe = Arc<dyn Fn(&[Column], RunPart) -> Result<Vec<Column>> + Send + Sync>;

struct Composite {
    parts: Vec<Box<dyn Incremental>>,
    recipe: Recipe,
}

/// A function made of stateful parts and of row-by-row steps around them. `recipe` must run each
/// part once.
pub fn composite(
    parts: Vec<Box<dyn Incremental>>,
    recipe: impl Fn(&[Column], RunPart) -> Result<Vec<Column>> + Send + Sync + 'static,
) -> Box<dyn Incremental> {
    Box::new(Composite { parts, recipe: Arc::new(recipe) })
}

/// Several functions of the same arguments.
pub fn side_by_side(parts: Vec<Box<dyn Incremental>>) -> Box<dyn Incremental> {
    let count = parts.len();
    composite(parts, move |columns, run| (0..count).map(|part| run(part, columns)).collect())
}

/// Lets a scan that only moves BLOBs about move the rows of an array vector, which is its last
/// argument.
pub fn of_array_rows(scan: Box<dyn Incremental>, element: Type) -> Box<dyn Incremental> {
    fn pack<T: ComputeType>(arrays: &Arrays) -> Result<Column> {
        let values = T::read(std::slice::from_ref(arrays.values()))?;
        Bytes::write(
            Type::Blob,
            (0..arrays.len()).map(|row| encode(&values[arrays.range(row)])).collect(),
        )
    }
    fn unpack<T: ComputeType>(rows: &Column, element: Type) -> Result<Column> {
        let (mut values, mut ends) = (Vec::new(), Vec::new());
        for row in 0..rows.len() {
            values.extend(if rows.is_null(row) {
                vec![T::null()]
            } else {
                decode(rows.bytes(row))?
            });
            ends.push(values.len() as u32);
        }
        Ok(Column::from_arrays(Arrays::new(ends, T::write(element, values)?)?))
    }
    composite(vec![scan], move |columns, run| {
        let (times, values) = columns.split_at(columns.len() - 1);
        let arrays = values[0].arrays().ok_or_else(|| error!("expected an array vector"))?;
        let packed = with_compute_type!(element, T => pack::<T>(arrays))?;
        let moved = run(0, &[times, &[packed]].concat())?;
        Ok(vec![with_compute_type!(element, T => unpack::<T>(&moved, element))?])
    })
}

impl Incremental for Composite {
    fn run(&mut self, keys: Option<&[u32]>, columns: &[Column]) -> Result<Vec<Column>> {
        (self.recipe)(columns, &mut |part, columns| {
            Ok(self.parts[part].run(keys, columns)?.swap_remove(0))
        })
    }

    fn save(&self, key: u32) -> Vec<u8> {
        encode(&self.parts.iter().map(|part| part.save(key)).collect::<Vec<_>>())
    }

    fn restore(&mut self, key: u32, bytes: &[u8]) -> Result<()> {
        let saved: Vec<Vec<u8>> = decode(bytes)?;
        self.parts.iter_mut().zip(saved).try_for_each(|(part, bytes)| part.restore(key, &bytes))
    }

    fn forget(&mut self, key: u32) {
        for part in &mut self.parts {
            part.forget(key);
        }
    }
}
