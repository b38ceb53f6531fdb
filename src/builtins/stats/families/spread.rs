//! Spread and shape.

use super::{families, form};
use crate::builtins::find;
use crate::builtins::stats::catalogue::*;
use crate::builtins::stats::{forms, rows};
use crate::function::{Builtin, Class};

families! {
    VARIANCE "the sample variance" {
        /// > var(3 1 4 8).round(3)
        /// 8.667
        aggregate "var(X: numbers) -> DOUBLE", cumulative = || find("cumvar");
        /// > cumvar(3 1 4 8).round(3)
        /// [,2,2.333,8.667]
        so_far "cumvar(X: numbers) -> DOUBLE";
        /// > mvar(3 1 4 8, 3).round(3)
        /// [,,2.333,12.333]
        moving "mvar(X: numbers, window: integer|duration, [minPeriods: integer]) -> DOUBLE",
            of_window = || find("var");
        /// > tmvar(1 2 4 5, 3 1 4 8, 3)
        /// [,2,4.5,8]
        timed "tmvar(T: vector, X: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("var");
        /// > cumvarTopN(3 1 4 8, 4 2 5 1, 2)
        /// [,2,2,24.5]
        top_so_far "cumvarTopN(X: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mvarTopN(3 1 4 8, 4 2 5 1, 3, 2)
        /// [,2,2,24.5]
        top_moving "mvarTopN(X: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmvarTopN(1 2 4 5, 3 1 4 8, 4 2 5 1, 3, 2)
        /// [,2,4.5,8]
        top_timed "tmvarTopN(T: vector, X: numbers, S, window: integer|duration, top: number, \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowVar(3 1 4, 5 2 9)
        /// [2,0.5,12.5]
        row "rowVar(args...: numbers) -> DOUBLE", of_row = || find("var");
    }
    POPULATION_VARIANCE "the population variance" {
        /// > varp(3 1 4 8)
        /// 6.5
        aggregate "varp(X: numbers) -> DOUBLE", cumulative = || find("cumvarp");
        /// > cumvarp(3 1 4 8).round(3)
        /// [0,1,1.556,6.5]
        so_far "cumvarp(X: numbers) -> DOUBLE";
        /// > mvarp(3 1 4 8, 3).round(3)
        /// [,,1.556,8.222]
        moving "mvarp(X: numbers, window: integer|duration, [minPeriods: integer]) -> DOUBLE",
            of_window = || find("varp");
        /// > tmvarp(1 2 4 5, 3 1 4 8, 3)
        /// [0,1,2.25,4]
        timed "tmvarp(T: vector, X: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("varp");
        /// > cumvarpTopN(3 1 4 8, 4 2 5 1, 2)
        /// [0,1,1,12.25]
        top_so_far "cumvarpTopN(X: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mvarpTopN(3 1 4 8, 4 2 5 1, 3, 2)
        /// [0,1,1,12.25]
        top_moving "mvarpTopN(X: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmvarpTopN(1 2 4 5, 3 1 4 8, 4 2 5 1, 3, 2)
        /// [0,1,2.25,4]
        top_timed "tmvarpTopN(T: vector, X: numbers, S, window: integer|duration, top: number, \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowVarp(3 1 4, 5 2 9)
        /// [1,0.25,6.25]
        row "rowVarp(args...: numbers) -> DOUBLE", of_row = || find("varp");
    }
    DEVIATION "the sample standard deviation" {
        /// > std(3 1 4 8).round(3)
        /// 2.944
        aggregate "std(X: numbers) -> DOUBLE", cumulative = || find("cumstd");
        /// > cumstd(3 1 4 8).round(3)
        /// [,1.414,1.528,2.944]
        so_far "cumstd(X: numbers) -> DOUBLE";
        /// > mstd(3 1 4 8, 3).round(3)
        /// [,,1.528,3.512]
        moving "mstd(X: numbers, window: integer|duration, [minPeriods: integer]) -> DOUBLE",
            of_window = || find("std");
        /// > tmstd(1 2 4 5, 3 1 4 8, 3).round(3)
        /// [,1.414,2.121,2.828]
        timed "tmstd(T: vector, X: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("std");
        /// > cumstdTopN(3 1 4 8, 4 2 5 1, 2).round(3)
        /// [,1.414,1.414,4.95]
        top_so_far "cumstdTopN(X: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mstdTopN(3 1 4 8, 4 2 5 1, 3, 2).round(3)
        /// [,1.414,1.414,4.95]
        top_moving "mstdTopN(X: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmstdTopN(1 2 4 5, 3 1 4 8, 4 2 5 1, 3, 2).round(3)
        /// [,1.414,2.121,2.828]
        top_timed "tmstdTopN(T: vector, X: numbers, S, window: integer|duration, top: number, \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowStd(3 1 4, 5 2 9).round(3)
        /// [1.414,0.707,3.536]
        row "rowStd(args...: numbers) -> DOUBLE", of_row = || find("std");
    }
    POPULATION_DEVIATION "the population standard deviation" {
        /// > stdp(3 1 4 8).round(3)
        /// 2.55
        aggregate "stdp(X: numbers) -> DOUBLE", cumulative = || find("cumstdp");
        /// > cumstdp(3 1 4 8).round(3)
        /// [0,1,1.247,2.55]
        so_far "cumstdp(X: numbers) -> DOUBLE";
        /// > mstdp(3 1 4 8, 3).round(3)
        /// [,,1.247,2.867]
        moving "mstdp(X: numbers, window: integer|duration, [minPeriods: integer]) -> DOUBLE",
            of_window = || find("stdp");
        /// > tmstdp(1 2 4 5, 3 1 4 8, 3)
        /// [0,1,1.5,2]
        timed "tmstdp(T: vector, X: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("stdp");
        /// > cumstdpTopN(3 1 4 8, 4 2 5 1, 2)
        /// [0,1,1,3.5]
        top_so_far "cumstdpTopN(X: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mstdpTopN(3 1 4 8, 4 2 5 1, 3, 2)
        /// [0,1,1,3.5]
        top_moving "mstdpTopN(X: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmstdpTopN(1 2 4 5, 3 1 4 8, 4 2 5 1, 3, 2)
        /// [0,1,1.5,2]
        top_timed "tmstdpTopN(T: vector, X: numbers, S, window: integer|duration, top: number, \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowStdp(3 1 4, 5 2 9)
        /// [1,0.5,2.5]
        row "rowStdp(args...: numbers) -> DOUBLE", of_row = || find("stdp");
    }
    STANDARD_ERROR "the standard error of the mean" {
        /// > sem(3 1 4 8).round(3)
        /// 1.472
        aggregate "sem(X: numbers) -> DOUBLE";
    }
    SKEW "the skewness" {
        /// > skew(3 1 4 8 2).round(3)
        /// 0.898
        aggregate "skew(X: numbers, [biased: bool = true]) -> DOUBLE";
        /// > mskew(3 1 4 8 2, 4).round(3)
        /// [,,,0.543,0.657]
        moving "mskew(X: numbers, window: integer|duration, [biased: bool = true], \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("skew");
        /// > tmskew(1 2 3 4 7, 3 1 4 8 2, 5).round(3)
        /// [,0,-0.382,0.543,0.382]
        timed "tmskew(T: vector, X: numbers, window: integer|duration, \
            [biased: bool = true]) -> DOUBLE", of_window = || find("skew");
        /// > cumskewTopN(3 1 4 8 2, 4 2 5 1 3, 3).round(3)
        /// [,0,-0.382,0.47,0.652]
        top_so_far "cumskewTopN(X: numbers, S, top: integer, [biased: bool = true], \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mskewTopN(3 1 4 8 2, 4 2 5 1 3, 4, 3).round(3)
        /// [,0,-0.382,0.47,0.652]
        top_moving "mskewTopN(X: numbers, S, window: integer, top: integer, [biased: bool = true], \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > tmskewTopN(1 2 3 4 7, 3 1 4 8 2, 4 2 5 1 3, 5, 3).round(3)
        /// [,0,-0.382,0.47,0.382]
        top_timed "tmskewTopN(T: vector, X: numbers, S, window: integer|duration, top: number, \
            [biased: bool = true], [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowSkew(arrayVector(4 8, 3 1 4 8 2 6 9 1)).round(3)
        /// [0.543,0.274]
        row "rowSkew(X: numbers, [biased: bool = true]) -> DOUBLE", of_row = || find("skew");
    }
    KURTOSIS "the kurtosis, which is 3 for a normal distribution" {
        /// > kurtosis(3 1 4 8 2).round(3)
        /// 2.505
        aggregate "kurtosis(X: numbers, [biased: bool = true]) -> DOUBLE";
        /// > mkurtosis(3 1 4 8 2, 4).round(3)
        /// [,,,2,1.901]
        moving "mkurtosis(X: numbers, window: integer|duration, [biased: bool = true], \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("kurtosis");
        /// > tmkurtosis(1 2 3 4 7, 3 1 4 8 2, 5)
        /// [,,1.5,2,1.5]
        timed "tmkurtosis(T: vector, X: numbers, window: integer|duration, \
            [biased: bool = true]) -> DOUBLE", of_window = || find("kurtosis");
        /// > cumkurtosisTopN(3 1 4 8 2, 4 2 5 1 3, 3)
        /// [,,1.5,1.5,1.5]
        top_so_far "cumkurtosisTopN(X: numbers, S, top: integer, [biased: bool = true], \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mkurtosisTopN(3 1 4 8 2, 4 2 5 1 3, 4, 3)
        /// [,,1.5,1.5,1.5]
        top_moving "mkurtosisTopN(X: numbers, S, window: integer, top: integer, \
            [biased: bool = true], [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > tmkurtosisTopN(1 2 3 4 7, 3 1 4 8 2, 4 2 5 1 3, 5, 3)
        /// [,,1.5,1.5,1.5]
        top_timed "tmkurtosisTopN(T: vector, X: numbers, S, window: integer|duration, top: number, \
            [biased: bool = true], [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowKurtosis(arrayVector(4 8, 3 1 4 8 2 6 9 1)).round(3)
        /// [2,1.438]
        row "rowKurtosis(X: numbers, [biased: bool = true]) -> DOUBLE",
            of_row = || find("kurtosis");
    }
}
