//! `vaquita serve` through bare sockets. `tests/clients` has the real clients.

macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(Trial::test(concat!("server::", stringify!($test)), $test)),*]
    };
}

mod access;
mod bad_input;
mod clients;
mod harness;
mod running;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    [access::trials, bad_input::trials, clients::trials, running::trials]
        .iter()
        .flat_map(|list| list())
        .collect()
}
