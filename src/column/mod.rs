//! The column layer.
