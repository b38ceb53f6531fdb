//! Quantiles, ranks and distinct values.

use super::{families, form};
use crate::builtins::find;
use crate::builtins::stats::catalogue::*;
use crate::builtins::stats::{aggregates, forms};
use crate::function::{Builtin, Class};

families! {
    MEDIAN "the median" {
        /// > med(3 1 4 8)
        /// 3.5
        aggregate "med(X: numbers) -> DOUBLE", aliases = "median", cumulative = || find("cummed");
        /// > cummed(3 1 4 8)
        /// [3,2,3,3.5]
        so_far "cummed(X: numbers) -> DOUBLE";
        /// > mmed(3 1 4 8, 3)
        /// [,,3,4]
        moving "mmed(X: numbers, window: integer|duration, [minPeriods: integer]) -> DOUBLE",
            of_window = || find("med");
        /// > tmmed(1 2 4 5, 3 1 4 8, 3)
        /// [3,2,2.5,6]
        timed "tmmed(T: vector, X: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("med");
    }
    PERCENTILE "a percentile, from 0 to 100" {
        /// > percentile(3 1 4 8, 25)
        /// 2.5
        aggregate "percentile(X: numbers, percent: number, \
            [interpolation: string = 'linear']) -> DOUBLE", cumulative = || find("cumpercentile");
        /// > cumpercentile(3 1 4 8, 25)
        /// [3,1.5,2,2.5]
        so_far "cumpercentile(X: numbers, percent: number, \
            [interpolation: string = 'linear']) -> DOUBLE";
        /// > mpercentile(3 1 4 8, 25, 3)
        /// [,,2,2.5]
        moving "mpercentile(X: numbers, percent: number, window: integer|duration, \
            [interpolation: string = 'linear'], [minPeriods: integer]) -> DOUBLE",
            of_window = || find("percentile");
        /// > tmpercentile(1 2 4 5, 3 1 4 8, 25, 3)
        /// [3,1.5,1.75,5]
        timed "tmpercentile(T: vector, X: numbers, percent: number, window: integer|duration, \
            [interpolation: string = 'linear']) -> DOUBLE", of_window = || find("percentile");
        /// > mpercentileTopN(3 1 4 8, 4 2 5 1, 25, 3, 2)
        /// [3,1.5,1.5,2.75]
        top_moving "mpercentileTopN(X: numbers, S, percent: number, window: integer, top: integer, \
            [interpolation: string = 'linear'], [ascending: bool = true], \
            [tiesMethod: string = 'oldest']) -> DOUBLE";
    }
    QUANTILE "a quantile, from 0 to 1" {
        /// > quantile(3 1 4 8, 0.25)
        /// 2.5
        aggregate "quantile(X: numbers, q: number, [interpolation: string = 'linear']) -> DOUBLE";
    }
    ABSOLUTE_DEVIATION "the mean, or median, absolute deviation" {
        /// > mad(3 1 4 8)
        /// 2
        aggregate "mad(X: numbers, [useMedian: bool = false]) -> DOUBLE";
        /// > mmad(3 1 4 8, 3).round(3)
        /// [,,1.111,2.444]
        moving "mmad(X: numbers, window: integer|duration, [useMedian: bool = false], \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("mad");
    }
    MODE "the most frequent value, and the least of them if several tie" {
        /// > mode(8 3 8 3)
        /// 3
        aggregate "mode(X) -> X";
    }
    DISTINCT_COUNT "the number of distinct values" {
        /// > nunique(8 3 8 5)
        /// 3
        aggregate "nunique(X, [ignoreNull: bool = false]) -> INT", run = aggregates::nunique,
            cumulative = || find("cumnunique");
        /// > cumnunique(8 3 8 5)
        /// [1,2,2,3]
        so_far "cumnunique(X, [ignoreNull: bool = false]) -> INT";
    }
    RANK "the rank of the newest value, from 0" {
        /// > cumrank(3 1 8 4)
        /// [0,0,2,2]
        so_far "cumrank(X, [ascending: bool = true], [ignoreNA: bool = true], \
            [tiesMethod: string = 'min'], [percent: bool = false]) -> numbers";
        /// > mrank(3 1 8 4, true, 3)
        /// [,,2,1]
        moving "mrank(X, ascending: bool, window: integer|duration, [ignoreNA: bool = true], \
            [tiesMethod: string = 'min'], [percent: bool = false], \
            [minPeriods: integer]) -> numbers";
        /// > tmrank(1 2 4 5, 3 1 8 4, true, 3)
        /// [0,0,1,0]
        timed "tmrank(T: vector, X, ascending: bool, window: integer|duration, \
            [ignoreNA: bool = true], [tiesMethod: string = 'min'], \
            [percent: bool = false]) -> numbers";
    }
    DENSE_RANK "the rank of the newest value among the distinct ones" {
        /// > cumdenseRank(3 3 8 4)
        /// [0,0,1,1]
        so_far "cumdenseRank(X, [ascending: bool = true], [ignoreNA: bool = true], \
            [percent: bool = false], [norm: string = 'max']) -> numbers";
    }
}
