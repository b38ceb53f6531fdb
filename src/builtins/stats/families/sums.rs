//! Sums, means, products and counts.

use super::{families, form};
use crate::builtins::find;
use crate::builtins::stats::catalogue::*;
use crate::builtins::stats::{aggregates, forms, rows};
use crate::function::{Builtin, Class, Intrinsic, Property};

families! {
    SUM "the sum" {
        /// > sum(3 1 4 8)
        /// 16
        aggregate "sum(X: numbers) -> numbers",
            cumulative = || find("cumsum");
        /// > cumsum(3 1 4 8)
        /// [3,4,8,16]
        so_far "cumsum(X: numbers) -> numbers";
        /// > msum(3 1 4 8, 3)
        /// [,,8,13]
        moving "msum(X: numbers, window: integer|duration, [minPeriods: integer]) -> numbers",
            properties = &[Property::KeepsWindow], of_window = || find("sum");
        /// > tmsum(1 2 4 5, 3 1 4 8, 3)
        /// [3,4,5,12]
        timed "tmsum(T: vector, X: numbers, window: integer|duration) -> numbers",
            of_window = || find("sum");
        /// > cumsumTopN(3 1 4 8, 4 2 5 1, 2)
        /// [3,4,4,9]
        top_so_far "cumsumTopN(X: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> numbers";
        /// > msumTopN(3 1 4 8, 4 2 5 1, 3, 2)
        /// [3,4,4,9]
        top_moving "msumTopN(X: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> numbers";
        /// > tmsumTopN(1 2 4 5, 3 1 4 8, 4 2 5 1, 3, 2)
        /// [3,4,5,12]
        top_timed "tmsumTopN(T: vector, X: numbers, S, window: integer|duration, top: number, \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> numbers";
        /// > rowSum(3 1 4, 5 2 9)
        /// [8,3,13]
        row "rowSum(args...: numbers) -> numbers", of_row = || find("sum");
        /// > rowCumsum(arrayVector(3 6, 3 1 4 8 2 6))
        /// [[3,4,8],[8,10,16]]
        row_so_far "rowCumsum(X: numbers) -> numbers", of_row = || find("cumsum");
    }
    SUM2 "the sum of squares" {
        /// > sum2(3 1 4 8)
        /// 90
        aggregate "sum2(X: numbers) -> DOUBLE", cumulative = || find("cumsum2");
        /// > cumsum2(3 1 4 8)
        /// [9,10,26,90]
        so_far "cumsum2(X: numbers) -> DOUBLE";
        /// > msum2(3 1 4 8, 3)
        /// [,,26,81]
        moving "msum2(X: numbers, window: integer|duration, [minPeriods: integer]) -> DOUBLE",
            of_window = || find("sum2");
        /// > tmsum2(1 2 4 5, 3 1 4 8, 3)
        /// [9,10,17,80]
        timed "tmsum2(T: vector, X: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("sum2");
        /// > rowSum2(3 1 4, 5 2 9)
        /// [34,5,97]
        row "rowSum2(args...: numbers) -> DOUBLE", of_row = || find("sum2");
    }
    SUM3 "the sum of cubes" {
        /// > sum3(3 1 4 8)
        /// 604
        aggregate "sum3(X: numbers) -> DOUBLE", cumulative = || find("cumsum3");
        /// > cumsum3(3 1 4 8)
        /// [27,28,92,604]
        so_far "cumsum3(X: numbers) -> DOUBLE";
    }
    SUM4 "the sum of fourth powers" {
        /// > sum4(3 1 4 8)
        /// 4434
        aggregate "sum4(X: numbers) -> DOUBLE", cumulative = || find("cumsum4");
        /// > cumsum4(3 1 4 8)
        /// [81,82,338,4434]
        so_far "cumsum4(X: numbers) -> DOUBLE";
    }
    MEAN "the mean" {
        /// > avg(3 1 5 9)
        /// 4.5
        aggregate "avg(X: numbers) -> DOUBLE", aliases = "mean",
            cumulative = || find("cumavg");
        /// > cumavg(3 1 5 9)
        /// [3,2,3,4.5]
        so_far "cumavg(X: numbers) -> DOUBLE";
        /// > tmavg(1 2 4 5, 3 1 5 9, 3)
        /// [3,2,3,7]
        timed "tmavg(T: vector, X: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("avg");
        /// > cumavgTopN(3 1 5 9, 4 2 5 1, 2)
        /// [3,2,2,5]
        top_so_far "cumavgTopN(X: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mavgTopN(3 1 5 9, 4 2 5 1, 3, 2)
        /// [3,2,2,5]
        top_moving "mavgTopN(X: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmavgTopN(1 2 4 5, 3 1 5 9, 4 2 5 1, 3, 2)
        /// [3,2,3,7]
        top_timed "tmavgTopN(T: vector, X: numbers, S, window: integer|duration, top: number, \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowAvg(3 1 5, 5 2 9)
        /// [4,1.5,7]
        row "rowAvg(args...: numbers) -> DOUBLE", of_row = || find("avg");
    }
    ROOT_MEAN_SQUARE "the root of the mean square" {
        /// > rms(1 7)
        /// 5
        aggregate "rms(X: numbers) -> DOUBLE";
    }
    PRODUCT "the product" {
        /// > prod(3 1 4 8)
        /// 96
        aggregate "prod(X: numbers) -> numbers", cumulative = || find("cumprod");
        /// > cumprod(3 1 4 8)
        /// [3,3,12,96]
        so_far "cumprod(X: numbers) -> numbers";
        /// > mprod(3 1 4 8, 3)
        /// [,,12,32]
        moving "mprod(X: numbers, window: integer|duration, [minPeriods: integer]) -> numbers",
            of_window = || find("prod");
        /// > tmprod(1 2 4 5, 3 1 4 8, 3)
        /// [3,3,4,32]
        timed "tmprod(T: vector, X: numbers, window: integer|duration) -> numbers",
            of_window = || find("prod");
        /// > rowProd(3 1 4, 5 2 9)
        /// [15,2,36]
        row "rowProd(args...: numbers) -> numbers", of_row = || find("prod");
        /// > rowCumprod(arrayVector(3 6, 3 1 4 8 2 6))
        /// [[3,3,12],[8,16,96]]
        row_so_far "rowCumprod(X: numbers) -> numbers", of_row = || find("cumprod");
    }
    COUNT "the number of values that are not null" {
        /// > count(3 NULL 4 8)
        /// 3
        aggregate "count(X) -> INT", run = aggregates::count, scalar = aggregates::count_of_scalar,
            intrinsic = Intrinsic::Count, cumulative = || find("cumcount");
        /// > cumcount(3 NULL 4 8)
        /// [1,1,2,3]
        so_far "cumcount(X) -> INT";
        /// > tmcount(1 2 4 5, 3 NULL 4 8, 3)
        /// [1,1,1,2]
        timed "tmcount(T: vector, X, window: integer|duration) -> INT",
            of_window = || find("count");
        /// > rowCount(3 NULL 4, 5 2 9)
        /// [2,1,2]
        row "rowCount(args...) -> INT", of_row = || find("count");
        /// > mcount(3 NULL 4 8, 3)
        /// [1,1,2,2]
        moving "mcount(X, window: integer|duration, [minPeriods: integer = 1]) -> INT",
            properties = &[Property::KeepsWindow], of_window = || find("count");
    }
    SIZE "the number of elements, null or not" {
        /// > rowSize(3 NULL 4, 5 2 9)
        /// [2,2,2]
        row "rowSize(args...) -> INT", of_row = || find("size");
    }
}
