//! Saving and loading the state of a session's engines.
