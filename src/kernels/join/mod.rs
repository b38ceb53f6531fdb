//! Joins as row numbers. The caller gathers each column once, and `NO_ROW` gathers a null.

pub mod asof;
pub mod equal;
pub mod keys;
pub mod rule;
