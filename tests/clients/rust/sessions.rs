//! Logging in, and the three kinds of request.

use std::collections::HashMap;

use dolphindb::BehaviorOptions;
use dolphindb::client::ClientBuilder;
use dolphindb::types::{Constant, IntVector, Long};

use crate::harness::{admin, assert_refused, int, log_in, run, serve, session, text};

#[test]
fn logging_in_is_optional_without_a_password() {
    serve(None, async |address| {
        let mut guest = ClientBuilder::new(address).connect().await.unwrap();
        assert_eq!(run(&mut guest, "6 * 7").await, Some(int(42)));
        let user = run(&mut admin(address).await, "getCurrentSessionAndUser()[1]").await;
        assert_eq!(user, Some(text("admin")));
    });
}

#[test]
fn a_password_is_needed_once_set() {
    serve(Some("my own"), async |address| {
        let mut guest = ClientBuilder::new(address).connect().await.unwrap();
        assert_refused(guest.run_script("6 * 7").await, "log in first");
        guest.run_function("login", &[text("admin"), text("my own")]).await.unwrap();
        assert_eq!(run(&mut guest, "6 * 7").await, Some(int(42)));

        let mut owner = log_in(address, "my own").await.unwrap();
        assert_eq!(run(&mut owner, "6 * 7").await, Some(int(42)));
    });
}

#[test]
fn a_wrong_password_is_refused() {
    serve(None, async |address| assert_refused(log_in(address, "guess").await, "password"));
}

#[test]
fn the_default_password_is_refused_once_another_is_set() {
    serve(Some("my own"), async |address| {
        assert_refused(log_in(address, "123456").await, "password");
    });
}

#[test]
fn scripts_give_their_last_value() {
    session(async |mut client| {
        assert_eq!(run(&mut client, "x = 20").await, None);
        assert_eq!(run(&mut client, "y = x + 1\ny * 2").await, Some(int(42)));
        assert_eq!(run(&mut client, "print('on the way'); y").await, Some(int(21)));
    });
}

#[test]
fn an_error_leaves_the_session_usable() {
    session(async |mut client| {
        assert_refused(client.run_script("x = 1; throw 'first\\nsecond'").await, "second");
        assert_refused(client.run_function("absent", &[int(1)]).await, "absent");
        assert_eq!(run(&mut client, "x").await, Some(int(1)));
    });
}

#[test]
fn functions_are_built_in_defined_or_partial() {
    session(async |mut client| {
        run(&mut client, "def less(a, b) { return a - b }\ndef seven() { return 7 }").await;
        let numbers = IntVector::from_raw(&[1, 2, 3]).into();
        for (function, arguments, expected) in [
            ("sum", vec![numbers], Long::new(6).into()),
            ("less", vec![int(10), int(3)], int(7)),
            ("less{, 1}", vec![int(10)], int(9)),
            ("seven", vec![], int(7)),
        ] {
            let result = client.run_function(function, &arguments).await.unwrap();
            assert_eq!(result, Some(expected), "{function}");
        }
    });
}

#[test]
fn uploads_belong_to_their_session() {
    serve(None, async |address| {
        let (mut client, mut other) = (admin(address).await, admin(address).await);
        let variables = HashMap::from([("word".into(), text("ab")), ("times".into(), int(3))]);
        client.upload(&variables).await.unwrap();
        assert_eq!(run(&mut client, "repeat(word, times)").await, Some(text("ababab")));
        assert_refused(other.run_script("word").await, "word");
    });
}

#[test]
fn requests_may_set_priority_and_parallelism() {
    session(async |mut client| {
        let mut options = BehaviorOptions::default();
        options.with_priority(2).with_parallelism(8);
        assert_eq!(client.run_script_with_option("1 + 2", &options).await.unwrap(), Some(int(3)));
        let negated = client.run_function_with_option("neg", &[int(3)], &options).await;
        assert_eq!(negated.unwrap(), Some(int(-3)));
    });
}

#[test]
fn a_fetch_size_splits_a_table() {
    session(async |mut client| {
        let mut options = BehaviorOptions::default();
        options.with_fetch_size(10_000);
        let reply = client.run_script_with_option("table(1..25000 as x)", &options).await;
        let blocks = reply.unwrap().unwrap();
        let sizes: Vec<_> = (0..blocks.len()).map(|at| blocks.get(at).unwrap().len()).collect();
        assert_eq!(sizes, [10_000, 10_000, 5_000]);
        assert_eq!(run(&mut client, "6 * 7").await, Some(int(42)));
    });
}
