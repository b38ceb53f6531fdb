//! An engine that is held between two steps, so that it is saved or restored together with others.

use parking_lot::MutexGuard;

use super::{EnginePlace, Handle, Running};
use crate::column::Frame;
use crate::error::Result;
use crate::function::Host;
use crate::stream::operator::{MessageIds, Step, Traits};

/// An engine that takes no step until this is dropped.
pub struct Paused<'a> {
    handle: &'a Handle,
    running: MutexGuard<'a, Running>,
}

/// All that an engine's later results depend on.
pub struct Image {
    pub state: Vec<Frame>,
    pub schedule: Frame,
    pub messages: MessageIds,
}

impl<'a> Paused<'a> {
    pub(super) fn new(handle: &'a Handle, running: MutexGuard<'a, Running>) -> Paused<'a> {
        Paused { handle, running }
    }

    pub fn name(&self) -> &'a str {
        &self.handle.name
    }

    /// What a checkpoint holds of it.
    pub fn save(&mut self) -> Result<(EnginePlace, Vec<Frame>)> {
        self.running.save()
    }

    pub fn traits(&mut self) -> Result<Traits> {
        let rules = self.running.engine()?.changeable_rules();
        Ok(self.running.origin.traits(rules))
    }

    pub fn image(&mut self) -> Result<Image> {
        let (messages, engine) = (self.running.messages(), self.running.engine()?);
        Ok(Image { state: engine.save()?, schedule: engine.save_schedule()?, messages })
    }

    /// Replaces its state. Its timer must be restarted once it is let go.
    pub fn load(&mut self, host: &mut dyn Host, image: Image) -> Result<()> {
        let _holding = self.handle.holder.hold();
        let engine = self.running.engine()?;
        engine.restore(&mut Step::new(host, None), image.state)?;
        engine.restore_schedule(&image.schedule)?;
        // State that gives no deadline without a fault is found while it can still be taken back.
        engine.deadline();
        if let Some(snapshots) = &mut self.running.snapshots {
            snapshots.go_back_to(image.messages);
        }
        Ok(())
    }
}
