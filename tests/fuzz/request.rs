//! Decodes any bytes as a client's requests, and sends what they hold round through the encoder. An
//! error is a fine outcome; a panic, a hang or a changed value is not.
//!
//! From the repository's root, with the requests of the codec's own tests as seeds:
//!
//! ```sh
//! FUZZ_SEEDS=$PWD/tests/fuzz/corpus/request cargo test --lib wire
//! cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none request -- -max_len=600 -timeout=20
//! ```
#![no_main]

/// The memory limit depends on its count.
#[global_allocator]
static ALLOCATOR: vaquita::internal::Allocator = vaquita::internal::Allocator;

libfuzzer_sys::fuzz_target!(init: vaquita::internal::set_memory_limit(1 << 30), |bytes: &[u8]| {
    vaquita::internal::check_requests(bytes);
});
