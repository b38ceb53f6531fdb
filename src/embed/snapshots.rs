//! Saving and loading the state of a session's engines.

use super::{Error, Session};
use crate::stream;

impl Session {
    /// The state of all engines at one moment, with the rows that subscriptions hold back. The rows
    /// of tables and the values of variables are no part of it.
    ///
    /// # Errors
    /// An engine has state that cannot be saved, or a handler or an engine stays busy for a minute.
    pub fn snapshot(&mut self) -> Result<Vec<u8>, Error> {
        self.perform(|session| stream::snapshot(session))
    }

    /// Replaces the state of all engines by a [`snapshot`](Self::snapshot) of a session that ran
    /// the same script. A virtual clock is set to the time of the snapshot.
    ///
    /// # Errors
    /// The bytes are damaged, or are those of another pipeline, and then nothing has changed.
    pub fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let snapshot = snapshot.to_vec();
        self.perform(move |session| stream::restore(session, &snapshot))
    }
}
