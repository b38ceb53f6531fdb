//! Tests of the server with DolphinDB's Rust client. VAQUITA_BIN names the binary.

mod harness;
mod sessions;
mod streams;
mod values;
mod writer;
