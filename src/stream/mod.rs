//! The stream layer.
