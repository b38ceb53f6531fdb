//! The statistics that have several forms. Each entry gives an example, a form and its signature.
//! The drivers read everything else, such as whether there is a time column or a sort key, from the
//! names of the parameters.

pub mod extremes;
pub mod logic;
pub mod order;
pub mod pairs;
pub mod runs;
pub mod spread;
pub mod sums;

/// Declares a file's `BUILTINS`: for each statistic, what it is and the forms that it has.
macro_rules! families {
    ($($statistic:ident $what:literal {$(
        $(#[doc = $doc:literal])+
        $form:ident $signature:literal $(, $option:ident = $value:expr)*;
    )*})*) => {
        pub static BUILTINS: [Builtin; [$($($signature,)*)*].len()] = [$($(
            form!($form $statistic, $signature, concat!($what, ".\n", $($doc, "\n"),+))
                $(.$option($value))*,
        )*)*];
    };
}

/// The declaration of one form of a statistic.
macro_rules! form {
    (aggregate $statistic:ident, $signature:literal, $doc:expr) => {
        Builtin::new($signature, concat!(" Gives ", $doc), Class::Aggregate, |call| {
            forms::aggregate(call, $statistic)
        })
        .grouped(|call, groups, count| forms::grouped(call, $statistic, groups, count))
        .measure(|call| forms::measure(call, $statistic))
        .result_type(|call| forms::aggregate_type(call, $statistic))
    };
    (so_far $($rest:tt)*) => { form!(@running "the rows so far", $($rest)*) };
    (moving $($rest:tt)*) => { form!(@running "each window of rows", $($rest)*) };
    (timed $($rest:tt)*) => { form!(@running "each window of time along `T`", $($rest)*) };
    (top_so_far $($rest:tt)*) => { form!(@running "the `top` rows by `S` so far", $($rest)*) };
    (top_moving $($rest:tt)*) => {
        form!(@running "the `top` rows by `S` in each window of rows", $($rest)*)
    };
    (top_timed $($rest:tt)*) => {
        form!(@running "the `top` rows by `S` in each window of time", $($rest)*)
    };
    (@running $frame:literal, $statistic:ident, $signature:literal, $doc:expr) => {
        Builtin::new($signature, concat!(" For ", $frame, ", ", $doc), Class::Window, |call| {
            forms::batch(call, $statistic.over, &|typed| forms::running(typed, $statistic))
        })
        .incremental(|call| forms::streaming(call, &|typed| forms::running(typed, $statistic)))
        .segmented(|call, series| {
            forms::segmented(call, series, &|typed| forms::running(typed, $statistic))
        })
        .result_type(|call| forms::running_type(call, $statistic))
    };
    (row $statistic:ident, $signature:literal, $doc:expr) => {
        Builtin::new($signature, concat!(" Across each row, ", $doc), Class::Elementwise, |call| {
            rows::reduce(call, $statistic)
        })
        .properties(&[$crate::function::Property::AfterPivot])
        .result_type(|call| rows::reduced_type(call, $statistic))
    };
    (row_so_far $statistic:ident, $signature:literal, $doc:expr) => {
        Builtin::new(
            $signature,
            concat!(" Along each row so far, ", $doc),
            Class::Elementwise,
            |call| rows::accumulate(call, $statistic),
        )
        .properties(&[$crate::function::Property::AfterPivot])
        .result_type(|call| rows::accumulated_type(call, $statistic))
    };
}

use families;
use form;
