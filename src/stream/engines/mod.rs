//! The streaming engines. Each file declares its constructor and implements `Engine`.

pub mod asof;
