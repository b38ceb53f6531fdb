//! A program's state as bytes, key by key.

use super::{Action, Branches, Program};
use crate::column::Frame;
use crate::error::{Result, bail};
use crate::function::{Class, Host};
use crate::kernels::store::Transactional;
use crate::stream::operator::{KeyId, pack, unpack};

/// The name of the column of a snapshot whose state has inferred types.
const TYPED: &str = "typed";

impl Program {
    /// One key's state, as a blob for each call.
    fn save(&self, key: KeyId) -> Result<Vec<Vec<u8>>> {
        self.steps.iter().map(|step| step.action.save(key)).collect()
    }

    /// For each of a key's saved blobs that is a state, its place and the step that it is for.
    fn places(&self, states: &[Vec<Vec<u8>>]) -> Result<Vec<(usize, usize)>> {
        let width = states.first().map_or(self.steps.len(), Vec::len);
        if states.iter().any(|key| key.len() != width) {
            bail!("its keys have the state of different functions");
        }
        let is_state = |&place: &usize| {
            states.iter().any(|key| key.get(place).is_some_and(|own| !own.is_empty()))
        };
        let saved: Vec<usize> = (0..width).filter(is_state).collect();
        if !self.has_state() {
            return Ok(Vec::new());
        }
        if saved.is_empty()
            || width == self.steps.len() && saved.iter().all(|place| self.stateful.contains(place))
        {
            return Ok(saved.iter().map(|&place| (place, place)).collect());
        }
        // An earlier version listed other calls among those that have state, and kept none for
        // general functions or for constants.
        let mut steps = self.stateful.clone();
        if steps.len() != saved.len() {
            steps.retain(|&step| {
                let call = &self.steps[step].call;
                call.class() != Some(Class::General) && !call.columns().is_empty()
            });
        }
        if steps.len() != saved.len() {
            bail!("it has the state of other functions");
        }
        Ok(saved.into_iter().zip(steps).collect())
    }

    /// Gives one key the state of another.
    pub fn copy_key(&mut self, from: KeyId, to: KeyId) -> Result<()> {
        for &step in &self.stateful {
            let action = &mut self.steps[step].action;
            action.restore(to, &action.save(from)?)?;
        }
        Ok(())
    }

    pub fn forget(&mut self, key: KeyId) {
        for step in &mut self.steps {
            step.action.forget(key);
        }
    }

    /// Of `count` keys keeps only some, numbered by their place in `kept`. Call it between steps.
    pub fn retain_keys(&mut self, kept: &[KeyId], count: usize) -> Result<()> {
        if !self.has_state() {
            return Ok(());
        }
        for (new, &old) in KeyId::range(0..count).zip(kept).filter(|(new, old)| new != *old) {
            self.copy_key(old, new)?;
        }
        for key in KeyId::range(kept.len()..count) {
            self.forget(key);
        }
        self.commit();
        Ok(())
    }

    /// The state of the first `keys` keys, for a snapshot.
    pub fn save_all(&self, keys: usize) -> Result<Frame> {
        let keys = KeyId::range(0..if self.has_state() { keys } else { 0 });
        let saved = pack(&keys.map(|key| self.save(key)).collect::<Result<Vec<_>>>()?)?;
        match self.branches {
            Branches::Inferred => Frame::new(vec![TYPED.into()], saved.into_columns()),
            Branches::Double => Ok(saved),
        }
    }

    /// Replaces the state of every key.
    pub fn restore_all(&mut self, host: &mut dyn Host, saved: &Frame) -> Result<()> {
        let has_branches = (self.steps.iter())
            .any(|step| matches!(step.action, Action::RowByRow(_) | Action::Recurrence(_)));
        let branches =
            if saved.position(TYPED).is_some() { Branches::Inferred } else { Branches::Double };
        if has_branches && branches != self.branches {
            let calls = self.steps.iter().map(|step| step.call.clone()).collect();
            let (results, inputs) = (self.results.clone(), self.inputs.clone());
            *self = Program::typed(host, calls, results, inputs, branches)?.0;
        }
        let states: Vec<Vec<Vec<u8>>> = unpack(saved)?;
        for step in &mut self.steps {
            step.action.clear();
        }
        for (place, step) in self.places(&states)? {
            for (key, state) in KeyId::range(0..states.len()).zip(&states) {
                let state = state.get(place).map_or(&[][..], Vec::as_slice);
                self.steps[step].action.restore(key, state)?;
            }
        }
        self.commit();
        Ok(())
    }
}
