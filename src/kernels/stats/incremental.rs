//! Runs a scan over columns, with one state for each key. A batch call is the same run with a single key, so the two
//! cannot disagree.

use std::sync::Arc;

use super::lane::{Lane, Row, in_stretches};
use super::scan::Scan;
use crate::column::{Column, Fallible, Type, fault};

pub trait Incremental: Send {
    /// One value for each row, in one column or several. `columns` are the function's vector arguments, in order.
    fn run(&mut self, keys: Option<&[u32]>, columns: &[Column]) -> Fallible<Vec<Column>>;
    fn save(&self, key: u32) -> Vec<u8>;
    fn restore(&mut self, key: u32, bytes: &[u8]) -> Fallible<()>;
    fn forget(&mut self, key: u32);
}

struct Keyed<S: Scan> {
    scan: S,
    result: Type,
    states: Vec<S::State>,
}

pub fn incremental(scan: impl Scan, result: Type) -> Box<dyn Incremental> {
    Box::new(Keyed { scan, result, states: Vec::new() })
}

#[inline]
fn state_of<T: Default>(states: &mut Vec<T>, key: u32) -> &mut T {
    if key as usize >= states.len() {
        states.resize_with(key as usize + 1, T::default);
    }
    &mut states[key as usize]
}

impl<S: Scan> Incremental for Keyed<S> {
    fn run(&mut self, keys: Option<&[u32]>, columns: &[Column]) -> Fallible<Vec<Column>> {
        let clocks = usize::from(self.scan.is_timed());
        let mut results = Vec::with_capacity(columns.first().map_or(0, Column::len));
        in_stretches(columns, clocks + S::In::COLUMNS, &mut |stretch, start| {
            let times = if clocks == 1 { stretch[0].to_i64s()? } else { Default::default() };
            results.extend(S::In::read(&stretch[clocks..])?.iter().enumerate().map(|(index, row)| {
                let state = state_of(&mut self.states, keys.map_or(0, |keys| keys[start + index]));
                self.scan.step(state, times.get(index).copied().unwrap_or_default(), row)
            }));
            Ok(())
        })?;
        Ok(vec![S::Out::write(self.result, results)?])
    }

    fn save(&self, key: u32) -> Vec<u8> {
        self.states.get(key as usize).and_then(|state| postcard::to_stdvec(state).ok()).unwrap_or_default()
    }

    fn restore(&mut self, key: u32, bytes: &[u8]) -> Fallible<()> {
        *state_of(&mut self.states, key) = if bytes.is_empty() { S::State::default() } else { decode(bytes)? };
        Ok(())
    }

    fn forget(&mut self, key: u32) {
        if let Some(state) = self.states.get_mut(key as usize) {
            *state = S::State::default();
        }
    }
}

fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Fallible<T> {
    postcard::from_bytes(bytes).map_err(|cause| fault!("the saved state of a function is damaged: {cause}"))
}

/// Runs one of a composite's parts, by its position, on some columns.
pub type RunPart<'a> = &'a mut dyn FnMut(usize, &[Column]) -> Fallible<Column>;
type Recipe = Arc<dyn Fn(&[Column], RunPart) -> Fallible<Vec<Column>> + Send + Sync>;

struct Composite {
    parts: Vec<Box<dyn Incremental>>,
    recipe: Recipe,
}

/// A function made of stateful parts and of row-by-row steps around them. `recipe` must run each part once.
pub fn composite(
    parts: Vec<Box<dyn Incremental>>,
    recipe: impl Fn(&[Column], RunPart) -> Fallible<Vec<Column>> + Send + Sync + 'static,
) -> Box<dyn Incremental> {
    Box::new(Composite { parts, recipe: Arc::new(recipe) })
}

/// Several functions of the same arguments.
pub fn side_by_side(parts: Vec<Box<dyn Incremental>>) -> Box<dyn Incremental> {
    let count = parts.len();
    composite(parts, move |columns, run| (0..count).map(|part| run(part, columns)).collect())
}

impl Incremental for Composite {
    fn run(&mut self, keys: Option<&[u32]>, columns: &[Column]) -> Fallible<Vec<Column>> {
        (self.recipe)(columns, &mut |part, columns| Ok(self.parts[part].run(keys, columns)?.swap_remove(0)))
    }

    fn save(&self, key: u32) -> Vec<u8> {
        postcard::to_stdvec(&self.parts.iter().map(|part| part.save(key)).collect::<Vec<_>>()).unwrap_or_default()
    }

    fn restore(&mut self, key: u32, bytes: &[u8]) -> Fallible<()> {
        let saved: Vec<Vec<u8>> = decode(bytes)?;
        self.parts.iter_mut().zip(saved).try_for_each(|(part, bytes)| part.restore(key, &bytes))
    }

    fn forget(&mut self, key: u32) {
        self.parts.iter_mut().for_each(|part| part.forget(key));
    }
}
