//! Extremes, and first and last values.

use super::{families, form};
use crate::builtins::find;
use crate::builtins::stats::aggregates::Extremum;
use crate::builtins::stats::catalogue::*;
use crate::builtins::stats::{aggregates, forms, rows};
use crate::function::{Builtin, Class, Intrinsic, Property};

families! {
    MAX "the greatest value" {
        /// > max(3 1 4 8)
        /// 8
        aggregate "max(X, [Y]) -> any",
            run = |call| aggregates::extreme_of(call, Extremum::Greatest),
            scalar = |args| aggregates::extreme_of_scalars(args, Extremum::Greatest),
            result_type = aggregates::extreme_type, intrinsic = Intrinsic::Max,
            properties = &[Property::Pairwise],
            cumulative = || find("cummax");
        /// > cummax(3 1 4 8)
        /// [3,3,4,8]
        so_far "cummax(X) -> X";
        /// > mmax(3 1 4 8, 3)
        /// [,,4,8]
        moving "mmax(X, window: integer|duration, [minPeriods: integer]) -> X",
            properties = &[Property::KeepsWindow], of_window = || find("max");
        /// > tmmax(1 2 4 5, 3 1 4 8, 3)
        /// [3,3,4,8]
        timed "tmmax(T: vector, X, window: integer|duration) -> X", of_window = || find("max");
        /// > rowMax(3 1 4, 5 2 9)
        /// [5,2,9]
        row "rowMax(args...) -> any", of_row = || find("max");
        /// > rowCummax(arrayVector(3 6, 3 1 4 8 2 6))
        /// [[3,3,4],[8,8,8]]
        row_so_far "rowCummax(X) -> X", of_row = || find("cummax");
    }
    MAX_AT "the first position of the greatest value, or -1" {
        /// > imax(8 3 8 3)
        /// 0
        aggregate "imax(X) -> INT";
        /// > mimax(8 3 8 3, 3)
        /// [,,0,1]
        moving "mimax(X, window: integer|duration, [minPeriods: integer]) -> INT",
            of_window = || find("imax");
        /// > rowImax(3 1 4, 2 6 4)
        /// [0,1,0]
        row "rowImax(args...) -> INT", of_row = || find("imax");
    }
    LAST_MAX_AT "the last position of the greatest value, or -1" {
        /// > imaxLast(8 3 8 3)
        /// 2
        aggregate "imaxLast(X) -> INT";
        /// > mimaxLast(8 3 8 3, 3)
        /// [,,2,1]
        moving "mimaxLast(X, window: integer|duration, [minPeriods: integer]) -> INT",
            of_window = || find("imaxLast");
        /// > rowImaxLast(3 1 4, 2 6 4)
        /// [0,1,1]
        row "rowImaxLast(args...) -> INT", of_row = || find("imaxLast");
    }
    MIN "the least value" {
        /// > min(3 1 4 8)
        /// 1
        aggregate "min(X, [Y]) -> any", run = |call| aggregates::extreme_of(call, Extremum::Least),
            scalar = |args| aggregates::extreme_of_scalars(args, Extremum::Least),
            result_type = aggregates::extreme_type, intrinsic = Intrinsic::Min,
            properties = &[Property::Pairwise],
            cumulative = || find("cummin");
        /// > cummin(3 1 4 8)
        /// [3,1,1,1]
        so_far "cummin(X) -> X";
        /// > mmin(3 1 4 8, 3)
        /// [,,1,1]
        moving "mmin(X, window: integer|duration, [minPeriods: integer]) -> X",
            properties = &[Property::KeepsWindow], of_window = || find("min");
        /// > tmmin(1 2 4 5, 3 1 4 8, 3)
        /// [3,1,1,4]
        timed "tmmin(T: vector, X, window: integer|duration) -> X", of_window = || find("min");
        /// > rowMin(3 1 4, 5 2 9)
        /// [3,1,4]
        row "rowMin(args...) -> any", of_row = || find("min");
        /// > rowCummin(arrayVector(3 6, 3 1 4 8 2 6))
        /// [[3,1,1],[8,2,2]]
        row_so_far "rowCummin(X) -> X", of_row = || find("cummin");
    }
    MIN_AT "the first position of the least value, or -1" {
        /// > imin(8 3 8 3)
        /// 1
        aggregate "imin(X) -> INT";
        /// > mimin(8 3 8 3, 3)
        /// [,,1,0]
        moving "mimin(X, window: integer|duration, [minPeriods: integer]) -> INT",
            of_window = || find("imin");
        /// > rowImin(3 1 4, 2 6 4)
        /// [1,0,0]
        row "rowImin(args...) -> INT", of_row = || find("imin");
    }
    LAST_MIN_AT "the last position of the least value, or -1" {
        /// > iminLast(8 3 8 3)
        /// 3
        aggregate "iminLast(X) -> INT";
        /// > miminLast(8 3 8 3, 3)
        /// [,,1,2]
        moving "miminLast(X, window: integer|duration, [minPeriods: integer]) -> INT",
            of_window = || find("iminLast");
        /// > rowIminLast(3 1 4, 2 6 4)
        /// [1,0,1]
        row "rowIminLast(args...) -> INT", of_row = || find("iminLast");
    }
    FIRST "the first element, null or not" {
        /// > mfirst(3 1 4 8, 3)
        /// [,,3,1]
        moving "mfirst(X, window: integer|duration, [minPeriods: integer]) -> X",
            of_window = || find("first");
        /// > tmfirst(1 2 4 5, 3 1 4 8, 3)
        /// [3,3,1,4]
        timed "tmfirst(T: vector, X, window: integer|duration) -> X", of_window = || find("first");
    }
    FIRST_VALID "the first value that is neither null nor `k`" {
        /// > firstNot([NULL, 5, 7, NULL])
        /// 5
        aggregate "firstNot(X, [k: scalar]) -> X", cumulative = || find("cumfirstNot");
        /// > cumfirstNot([NULL, 5, 7, NULL])
        /// [,5,5,5]
        so_far "cumfirstNot(X, [k: scalar]) -> X", properties = &[Property::KeepsLastResult];
        /// > mfirstNot([NULL, 5, 7, NULL], 3)
        /// [,,5,5]
        moving "mfirstNot(X, window: integer|duration, [k: scalar], [minPeriods: integer]) -> X",
            of_window = || find("firstNot");
    }
    FIRST_VALID_AT "the position of the first value that is not null, or -1" {
        /// > ifirstNot([NULL, 5, 7, NULL])
        /// 1
        aggregate "ifirstNot(X) -> INT", run = |call| aggregates::valid_at(call, FIRST_VALID_AT);
        /// > mifirstNot([NULL, 5, 7, NULL], 3)
        /// [,,1,0]
        moving "mifirstNot(X, window: integer|duration, [minPeriods: integer]) -> INT",
            of_window = || find("ifirstNot");
    }
    LAST "the last element, null or not" {
        /// > mlast(3 1 4 8, 3)
        /// [,,4,8]
        moving "mlast(X, window: integer|duration, [minPeriods: integer]) -> X",
            of_window = || find("last");
        /// > tmlast(1 2 4 5, 3 1 4 8, 3)
        /// [3,1,4,8]
        timed "tmlast(T: vector, X, window: integer|duration) -> X", of_window = || find("last");
    }
    LAST_VALID "the last value that is neither null nor `k`" {
        /// > lastNot([NULL, 5, 7, NULL])
        /// 7
        aggregate "lastNot(X, [k: scalar]) -> X", cumulative = || find("cumlastNot");
        /// > cumlastNot([NULL, 5, 7, NULL])
        /// [,5,7,7]
        so_far "cumlastNot(X, [k: scalar]) -> X", properties = &[Property::KeepsLastResult];
        /// > mlastNot([NULL, 5, 7, NULL], 3)
        /// [,,7,7]
        moving "mlastNot(X, window: integer|duration, [k: scalar], [minPeriods: integer]) -> X",
            of_window = || find("lastNot");
    }
    LAST_VALID_AT "the position of the last value that is not null, or -1" {
        /// > ilastNot([NULL, 5, 7, NULL])
        /// 2
        aggregate "ilastNot(X) -> INT", run = |call| aggregates::valid_at(call, LAST_VALID_AT);
        /// > milastNot([NULL, 5, 7, NULL], 3)
        /// [,,2,1]
        moving "milastNot(X, window: integer|duration, [minPeriods: integer]) -> INT",
            of_window = || find("ilastNot");
    }
}
