//! The statistics that have several forms. Each line gives a form and its signature; the drivers
//! read everything else, such as whether there is a time column or a sort key, from the names of
//! the parameters.

use super::catalogue::*;
use super::{aggregates, forms, rows};
use crate::function::{Builtin, Class};

macro_rules! form {
    (aggregate $statistic:ident $signature:literal $what:literal $(, $run:path)?) => {
        Builtin::new($signature, concat!(" Gives ", $what, ".\n"), Class::Aggregate, form!(@run $statistic $($run)?))
            .grouped(|call, groups, count| forms::grouped(call, $statistic, groups, count))
    };
    (@run $statistic:ident) => { |call| forms::aggregate(call, $statistic) };
    (@run $statistic:ident $run:path) => { |call| $run(call, $statistic) };
    (so_far $($rest:tt)*) => { form!(@running "the rows so far", $($rest)*) };
    (moving $($rest:tt)*) => { form!(@running "each window of rows", $($rest)*) };
    (timed $($rest:tt)*) => { form!(@running "each window of time along `T`", $($rest)*) };
    (top_so_far $($rest:tt)*) => { form!(@running "the `top` rows by `S` so far", $($rest)*) };
    (top_moving $($rest:tt)*) => { form!(@running "the `top` rows by `S` in each window of rows", $($rest)*) };
    (top_timed $($rest:tt)*) => { form!(@running "the `top` rows by `S` in each window of time", $($rest)*) };
    (@running $frame:literal, $statistic:ident $signature:literal $what:literal) => {
        Builtin::new($signature, concat!(" For ", $frame, ", ", $what, ".\n"), Class::Window, |call| {
            forms::batch(call, $statistic.over, &|args| forms::running(args, $statistic))
        })
        .incremental(|call| forms::streaming(call, &|args| forms::running(args, $statistic)))
    };
    (row $statistic:ident $signature:literal $what:literal) => {
        Builtin::new($signature, concat!(" Across each row, ", $what, ".\n"), Class::Elementwise, |call| {
            rows::reduce(call, $statistic)
        })
    };
    (row_so_far $statistic:ident $signature:literal $what:literal) => {
        Builtin::new($signature, concat!(" Along each row so far, ", $what, ".\n"), Class::Elementwise, |call| {
            rows::accumulate(call, $statistic)
        })
    };
}

macro_rules! families {
    ($($statistic:ident $what:literal { $($form:ident $signature:literal $(or $alias:literal)? $(by $run:path)?;)* })*) => {
        pub static BUILTINS: &[Builtin] = &[$($(form!($form $statistic $signature $what $(, $run)?)$(.aliases($alias))?,)*)*];
    };
}

families! {
    SUM "the sum" {
        aggregate "sum(X)";
        so_far "cumsum(X)";
        moving "msum(X, window, [minPeriods])";
        timed "tmsum(T, X, window)";
        top_so_far "cumsumTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "msumTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmsumTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowSum(args...)";
        row_so_far "rowCumsum(X)";
    }
    SUM2 "the sum of squares" {
        aggregate "sum2(X)";
        so_far "cumsum2(X)";
        moving "msum2(X, window, [minPeriods])";
        timed "tmsum2(T, X, window)";
        row "rowSum2(args...)";
    }
    SUM3 "the sum of cubes" {
        aggregate "sum3(X)";
        so_far "cumsum3(X)";
    }
    SUM4 "the sum of fourth powers" {
        aggregate "sum4(X)";
        so_far "cumsum4(X)";
    }
    MEAN "the mean" {
        aggregate "avg(X)" or "mean";
        so_far "cumavg(X)";
        timed "tmavg(T, X, window)";
        top_so_far "cumavgTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mavgTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmavgTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowAvg(args...)";
    }
    ROOT_MEAN_SQUARE "the root of the mean square" {
        aggregate "rms(X)";
    }
    PRODUCT "the product" {
        aggregate "prod(X)";
        so_far "cumprod(X)";
        moving "mprod(X, window, [minPeriods])";
        timed "tmprod(T, X, window)";
        row "rowProd(args...)";
        row_so_far "rowCumprod(X)";
    }
    COUNT "the number of values that are not null" {
        aggregate "count(X)" by aggregates::count;
        so_far "cumcount(X)";
        timed "tmcount(T, X, window)";
        row "rowCount(args...)";
        moving "mcount(X, window, [minPeriods=1])";
    }
    SIZE "the number of elements, null or not" {
        row "rowSize(args...)";
    }
    MAX "the greatest value" {
        aggregate "max(X, [Y])" by aggregates::greatest;
        so_far "cummax(X)";
        moving "mmax(X, window, [minPeriods])";
        timed "tmmax(T, X, window)";
        row "rowMax(args...)";
        row_so_far "rowCummax(X)";
    }
    MAX_AT "the first position of the greatest value, or -1" {
        aggregate "imax(X)";
        moving "mimax(X, window, [minPeriods])";
        row "rowImax(args...)";
    }
    LAST_MAX_AT "the last position of the greatest value, or -1" {
        aggregate "imaxLast(X)";
        moving "mimaxLast(X, window, [minPeriods])";
        row "rowImaxLast(args...)";
    }
    MIN "the least value" {
        aggregate "min(X, [Y])" by aggregates::least;
        so_far "cummin(X)";
        moving "mmin(X, window, [minPeriods])";
        timed "tmmin(T, X, window)";
        row "rowMin(args...)";
        row_so_far "rowCummin(X)";
    }
    MIN_AT "the first position of the least value, or -1" {
        aggregate "imin(X)";
        moving "mimin(X, window, [minPeriods])";
        row "rowImin(args...)";
    }
    LAST_MIN_AT "the last position of the least value, or -1" {
        aggregate "iminLast(X)";
        moving "miminLast(X, window, [minPeriods])";
        row "rowIminLast(args...)";
    }
    FIRST "the first element, null or not" {
        moving "mfirst(X, window, [minPeriods])";
        timed "tmfirst(T, X, window)";
    }
    FIRST_VALID "the first value that is neither null nor `k`" {
        aggregate "firstNot(X, [k])";
        so_far "cumfirstNot(X, [k])";
        moving "mfirstNot(X, window, [k], [minPeriods])";
    }
    FIRST_VALID_AT "the position of the first value that is not null, or -1" {
        aggregate "ifirstNot(X)" by aggregates::valid_at;
        moving "mifirstNot(X, window, [minPeriods])";
    }
    LAST "the last element, null or not" {
        moving "mlast(X, window, [minPeriods])";
        timed "tmlast(T, X, window)";
    }
    LAST_VALID "the last value that is neither null nor `k`" {
        aggregate "lastNot(X, [k])";
        so_far "cumlastNot(X, [k])";
        moving "mlastNot(X, window, [k], [minPeriods])";
    }
    LAST_VALID_AT "the position of the last value that is not null, or -1" {
        aggregate "ilastNot(X)" by aggregates::valid_at;
        moving "milastNot(X, window, [minPeriods])";
    }
    VARIANCE "the sample variance" {
        aggregate "var(X)";
        so_far "cumvar(X)";
        moving "mvar(X, window, [minPeriods])";
        timed "tmvar(T, X, window)";
        top_so_far "cumvarTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mvarTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmvarTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowVar(args...)";
    }
    POPULATION_VARIANCE "the population variance" {
        aggregate "varp(X)";
        so_far "cumvarp(X)";
        moving "mvarp(X, window, [minPeriods])";
        timed "tmvarp(T, X, window)";
        top_so_far "cumvarpTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mvarpTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmvarpTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowVarp(args...)";
    }
    DEVIATION "the sample standard deviation" {
        aggregate "std(X)";
        so_far "cumstd(X)";
        moving "mstd(X, window, [minPeriods])";
        timed "tmstd(T, X, window)";
        top_so_far "cumstdTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mstdTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmstdTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowStd(args...)";
    }
    POPULATION_DEVIATION "the population standard deviation" {
        aggregate "stdp(X)";
        so_far "cumstdp(X)";
        moving "mstdp(X, window, [minPeriods])";
        timed "tmstdp(T, X, window)";
        top_so_far "cumstdpTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mstdpTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmstdpTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowStdp(args...)";
    }
    STANDARD_ERROR "the standard error of the mean" {
        aggregate "sem(X)";
    }
    SKEW "the skewness" {
        aggregate "skew(X, [biased=true])";
        moving "mskew(X, window, [biased=true], [minPeriods])";
        timed "tmskew(T, X, window, [biased=true])";
        top_so_far "cumskewTopN(X, S, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        top_moving "mskewTopN(X, S, window, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        top_timed "tmskewTopN(T, X, S, window, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        row "rowSkew(X, [biased=true])";
    }
    KURTOSIS "the kurtosis, which is 3 for a normal distribution" {
        aggregate "kurtosis(X, [biased=true])";
        moving "mkurtosis(X, window, [biased=true], [minPeriods])";
        timed "tmkurtosis(T, X, window, [biased=true])";
        top_so_far "cumkurtosisTopN(X, S, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        top_moving "mkurtosisTopN(X, S, window, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        top_timed "tmkurtosisTopN(T, X, S, window, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        row "rowKurtosis(X, [biased=true])";
    }
    CORRELATION "the correlation" {
        aggregate "corr(X, Y)";
        so_far "cumcorr(X, Y)";
        moving "mcorr(X, Y, window, [minPeriods])";
        timed "tmcorr(T, X, Y, window)";
        top_so_far "cumcorrTopN(X, Y, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mcorrTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmcorrTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowCorr(X, Y)";
    }
    COVARIANCE "the sample covariance" {
        aggregate "covar(X, Y)" or "cov";
        so_far "cumcovar(X, Y)";
        moving "mcovar(X, Y, window, [minPeriods])";
        timed "tmcovar(T, X, Y, window)";
        top_so_far "cumcovarTopN(X, Y, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mcovarTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmcovarTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowCovar(X, Y)";
    }
    POPULATION_COVARIANCE "the population covariance" {
        aggregate "covarp(X, Y)";
        so_far "cumcovarp(X, Y)";
        moving "mcovarp(X, Y, window, [minPeriods])";
        timed "tmcovarp(T, X, Y, window)";
        top_so_far "cumcovarpTopN(X, Y, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mcovarpTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmcovarpTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowCovarp(X, Y)";
    }
    SLOPE "the least-squares slope of the first series on the second" {
        aggregate "beta(Y, X)";
        so_far "cumbeta(Y, X)";
        moving "mbeta(Y, X, window, [minPeriods])";
        timed "tmbeta(T, Y, X, window)";
        top_so_far "cumbetaTopN(Y, X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mbetaTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmbetaTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowBeta(Y, X)";
    }
    WEIGHTED_SUM "the sum of `X` times `Y`" {
        aggregate "wsum(X, Y)";
        so_far "cumwsum(X, Y)";
        moving "mwsum(X, Y, window, [minPeriods])";
        timed "tmwsum(T, X, Y, window)";
        top_so_far "cumwsumTopN(X, Y, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mwsumTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmwsumTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowWsum(X, Y)";
        row_so_far "rowCumwsum(X, Y)";
        row "rowDot(X, Y)";
    }
    WEIGHTED_MEAN "the mean of `X` weighted by `Y`" {
        aggregate "wavg(X, Y)";
        so_far "cumwavg(X, Y)";
        moving "mwavg(X, Y, window, [minPeriods])";
        timed "tmwavg(T, X, Y, window)";
        row "rowWavg(X, Y)";
    }
    EUCLIDEAN "the Euclidean distance" {
        aggregate "euclidean(X, Y)";
        row "rowEuclidean(X, Y)";
    }
    TANIMOTO "the Tanimoto distance" {
        aggregate "tanimoto(X, Y)";
        row "rowTanimoto(X, Y)";
    }
    COSINE "the cosine of the angle between `X` and `Y`" {
        aggregate "cosine(X, Y)";
    }
    SPEARMAN "Spearman's rank correlation" {
        aggregate "spearmanr(X, Y)";
    }
    KENDALL "Kendall's rank correlation, tau-b" {
        aggregate "kendall(X, Y)";
    }
    MEDIAN "the median" {
        aggregate "med(X)";
        so_far "cummed(X)";
        moving "mmed(X, window, [minPeriods])";
        timed "tmmed(T, X, window)";
    }
    PERCENTILE "a percentile, from 0 to 100" {
        aggregate "percentile(X, percent, [interpolation='linear'])";
        so_far "cumpercentile(X, percent, [interpolation='linear'])";
        moving "mpercentile(X, percent, window, [interpolation='linear'], [minPeriods])";
        timed "tmpercentile(T, X, percent, window, [interpolation='linear'])";
        top_moving "mpercentileTopN(X, S, percent, window, top, [interpolation='linear'], [ascending=true], [tiesMethod='oldest'])";
    }
    QUANTILE "a quantile, from 0 to 1" {
        aggregate "quantile(X, q, [interpolation='linear'])";
    }
    ABSOLUTE_DEVIATION "the mean, or median, absolute deviation" {
        aggregate "mad(X, [useMedian=false])";
        moving "mmad(X, window, [useMedian=false], [minPeriods])";
    }
    MODE "the most frequent value, and the least of them if several tie" {
        aggregate "mode(X)";
    }
    DISTINCT_COUNT "the number of distinct values" {
        aggregate "nunique(X, [ignoreNull=false])" by aggregates::nunique;
        so_far "cumnunique(X, [ignoreNull=false])";
    }
    RANK "the rank of the newest value, from 0" {
        so_far "cumrank(X, [ascending=true], [ignoreNA=true], [tiesMethod='min'], [percent=false])";
        moving "mrank(X, ascending, window, [ignoreNA=true], [tiesMethod='min'], [percent=false], [minPeriods])";
        timed "tmrank(T, X, ascending, window, [ignoreNA=true], [tiesMethod='min'], [percent=false])";
    }
    DENSE_RANK "the rank of the newest value among the distinct ones" {
        so_far "cumdenseRank(X, [ascending=true], [ignoreNA=true], [percent=false], [norm='max'])";
    }
    HIGHEST_FOR "how many values just before the newest are all lower" {
        moving "mTopRange(X, window, [minPeriods])";
        timed "tmTopRange(T, X, window)";
        so_far "topRange(X)";
    }
    LOWEST_FOR "how many values just before the newest are all higher" {
        moving "mLowRange(X, window, [minPeriods])";
        timed "tmLowRange(T, X, window)";
        so_far "lowRange(X)";
    }
    STREAK "the sum of the current run of positive values" {
        so_far "cumPositiveStreak(X)";
    }
    BEST_STREAK "the greatest sum of a run of positive values" {
        aggregate "maxPositiveStreak(X)";
        moving "mmaxPositiveStreak(X, window)";
    }
    DRAWDOWN "the worst fall from a peak, as a share of it or as an amount" {
        aggregate "maxDrawdown(X, [ratio=true])" or "mdd";
        so_far "cummdd(X, [ratio=true])";
    }
    ALL "whether no value is false, or no result of `func` for the elements of `args`" {
        aggregate "all(X|func, [args...])" by aggregates::quantify;
    }
    ANY "whether any value is true, or any result of `func` for the elements of `args`" {
        aggregate "any(X|func, [args...])" by aggregates::quantify;
    }
    AND "whether all values are true" {
        row "rowAnd(args...)";
    }
    OR "whether any value is true" {
        row "rowOr(args...)";
    }
    XOR "whether an odd number of values are true" {
        row "rowXor(args...)";
    }
}
