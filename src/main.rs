//! The `vaquita` command.

/// The library leaves this choice to the program that it is part of.
#[global_allocator]
static ALLOCATOR: vaquita::internal::Allocator = vaquita::internal::Allocator;

fn main() -> std::process::ExitCode {
    vaquita::internal::Allocator::keep_freed_memory();
    vaquita::internal::main(std::env::args_os().collect())
}
