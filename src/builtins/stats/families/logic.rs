//! Statistics of logical values.

use super::{families, form};
use crate::builtins::find;
use crate::builtins::stats::catalogue::*;
use crate::builtins::stats::{aggregates, forms, rows};
use crate::function::{Builtin, Class, Intrinsic};

families! {
    ALL "whether no value is false, or no result of `func` for the elements of `args`" {
        /// > all([true, false, true])
        /// false
        aggregate "all(X|func, [args...]) -> BOOL", run = |call| aggregates::quantify(call, ALL),
            intrinsic = Intrinsic::All;
    }
    ANY "whether any value is true, or any result of `func` for the elements of `args`" {
        /// > any([true, false, true])
        /// true
        aggregate "any(X|func, [args...]) -> BOOL", run = |call| aggregates::quantify(call, ANY);
    }
    AND "whether all values are true" {
        /// > rowAnd([true, true, false], [true, false, false])
        /// [true,false,false]
        row "rowAnd(args...: numbers) -> BOOL", of_row = || find("all");
    }
    OR "whether any value is true" {
        /// > rowOr([true, true, false], [true, false, false])
        /// [true,true,false]
        row "rowOr(args...: numbers) -> BOOL", of_row = || find("any");
    }
    XOR "whether an odd number of values are true" {
        /// > rowXor([true, true, false], [true, false, false])
        /// [false,true,false]
        row "rowXor(args...: numbers) -> BOOL", of_row = || find("xor");
    }
}
