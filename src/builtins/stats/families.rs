//! The statistics that have several forms. Each line gives a form and its signature; the drivers
//! read everything else, such as whether there is a time column or a sort key, from the names of
//! the parameters.

use super::catalogue::*;
use super::{aggregates, forms, rows};
use crate::builtins::find;
use crate::function::{Builtin, Class, Intrinsic, Merge, Property};

macro_rules! form {
    (aggregate $statistic:ident $signature:literal $what:literal $example:expr) => {
        Builtin::new($signature, concat!(" Gives ", $what, ".\n", $example), Class::Aggregate, |call| {
            forms::aggregate(call, $statistic)
        })
        .grouped(|call, groups, count| forms::grouped(call, $statistic, groups, count))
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
    (@running $frame:literal, $statistic:ident $signature:literal $what:literal $example:expr) => {
        Builtin::new($signature, concat!(" For ", $frame, ", ", $what, ".\n", $example), Class::Window, |call| {
            forms::batch(call, $statistic.over, &|args| forms::running(args, $statistic))
        })
        .incremental(|call| forms::streaming(call, &|args| forms::running(args, $statistic)))
    };
    (row $statistic:ident $signature:literal $what:literal $example:expr) => {
        Builtin::new($signature, concat!(" Across each row, ", $what, ".\n", $example), Class::Elementwise, |call| {
            rows::reduce(call, $statistic)
        })
        .properties(&[Property::AfterPivot])
    };
    (row_so_far $statistic:ident $signature:literal $what:literal $example:expr) => {
        Builtin::new($signature, concat!(" Along each row so far, ", $what, ".\n", $example), Class::Elementwise, |call| {
            rows::accumulate(call, $statistic)
        })
        .properties(&[Property::AfterPivot])
    };
}

macro_rules! families {
    ($($statistic:ident $what:literal {$(
        $(#[doc = $doc:literal])*
        $form:ident $signature:literal $(, $option:ident = $value:expr)*;
    )*})*) => {
        pub static BUILTINS: [Builtin; [$($($signature,)*)*].len()] = [$($(
            form!($form $statistic $signature $what concat!($($doc, "\n"),*))$(.$option($value))*,
        )*)*];
    };
}

families! {
    SUM "the sum" {
        aggregate "sum(X)", intrinsic = Intrinsic::Sum, merge = Merge::Sum,
            cumulative = || find("cumsum");
        so_far "cumsum(X)";
        moving "msum(X, window, [minPeriods])", properties = &[Property::KeepsWindow],
            of_window = || find("sum");
        timed "tmsum(T, X, window)", of_window = || find("sum");
        top_so_far "cumsumTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "msumTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmsumTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowSum(args...)", of_row = || find("sum");
        row_so_far "rowCumsum(X)", of_row = || find("cumsum");
    }
    SUM2 "the sum of squares" {
        aggregate "sum2(X)", merge = Merge::Sum, cumulative = || find("cumsum2");
        so_far "cumsum2(X)";
        moving "msum2(X, window, [minPeriods])", of_window = || find("sum2");
        timed "tmsum2(T, X, window)", of_window = || find("sum2");
        row "rowSum2(args...)", of_row = || find("sum2");
    }
    SUM3 "the sum of cubes" {
        aggregate "sum3(X)", merge = Merge::Sum, cumulative = || find("cumsum3");
        so_far "cumsum3(X)";
    }
    SUM4 "the sum of fourth powers" {
        aggregate "sum4(X)", merge = Merge::Sum, cumulative = || find("cumsum4");
        so_far "cumsum4(X)";
    }
    MEAN "the mean" {
        aggregate "avg(X)", aliases = "mean", merge = Merge::Mean, cumulative = || find("cumavg");
        so_far "cumavg(X)";
        timed "tmavg(T, X, window)", of_window = || find("avg");
        top_so_far "cumavgTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mavgTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmavgTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowAvg(args...)", of_row = || find("avg");
    }
    ROOT_MEAN_SQUARE "the root of the mean square" {
        aggregate "rms(X)";
    }
    PRODUCT "the product" {
        aggregate "prod(X)", cumulative = || find("cumprod");
        so_far "cumprod(X)";
        moving "mprod(X, window, [minPeriods])", of_window = || find("prod");
        timed "tmprod(T, X, window)", of_window = || find("prod");
        row "rowProd(args...)", of_row = || find("prod");
        row_so_far "rowCumprod(X)", of_row = || find("cumprod");
    }
    COUNT "the number of values that are not null" {
        aggregate "count(X)", run = |call| aggregates::count(call, COUNT),
            intrinsic = Intrinsic::Count, merge = Merge::Count, cumulative = || find("cumcount");
        so_far "cumcount(X)";
        timed "tmcount(T, X, window)", of_window = || find("count");
        row "rowCount(args...)", of_row = || find("count");
        moving "mcount(X, window, [minPeriods=1])", properties = &[Property::KeepsWindow],
            of_window = || find("count");
    }
    SIZE "the number of elements, null or not" {
        row "rowSize(args...)", of_row = || find("size");
    }
    MAX "the greatest value" {
        aggregate "max(X, [Y])", run = |call| aggregates::greatest(call, MAX),
            intrinsic = Intrinsic::Max, properties = &[Property::Pairwise], merge = Merge::Itself,
            cumulative = || find("cummax");
        so_far "cummax(X)";
        moving "mmax(X, window, [minPeriods])", properties = &[Property::KeepsWindow],
            of_window = || find("max");
        timed "tmmax(T, X, window)", of_window = || find("max");
        row "rowMax(args...)", of_row = || find("max");
        row_so_far "rowCummax(X)", of_row = || find("cummax");
    }
    MAX_AT "the first position of the greatest value, or -1" {
        aggregate "imax(X)";
        moving "mimax(X, window, [minPeriods])", of_window = || find("imax");
        row "rowImax(args...)", of_row = || find("imax");
    }
    LAST_MAX_AT "the last position of the greatest value, or -1" {
        aggregate "imaxLast(X)";
        moving "mimaxLast(X, window, [minPeriods])", of_window = || find("imaxLast");
        row "rowImaxLast(args...)", of_row = || find("imaxLast");
    }
    MIN "the least value" {
        aggregate "min(X, [Y])", run = |call| aggregates::least(call, MIN),
            intrinsic = Intrinsic::Min, properties = &[Property::Pairwise], merge = Merge::Itself,
            cumulative = || find("cummin");
        so_far "cummin(X)";
        moving "mmin(X, window, [minPeriods])", properties = &[Property::KeepsWindow],
            of_window = || find("min");
        timed "tmmin(T, X, window)", of_window = || find("min");
        row "rowMin(args...)", of_row = || find("min");
        row_so_far "rowCummin(X)", of_row = || find("cummin");
    }
    MIN_AT "the first position of the least value, or -1" {
        aggregate "imin(X)";
        moving "mimin(X, window, [minPeriods])", of_window = || find("imin");
        row "rowImin(args...)", of_row = || find("imin");
    }
    LAST_MIN_AT "the last position of the least value, or -1" {
        aggregate "iminLast(X)";
        moving "miminLast(X, window, [minPeriods])", of_window = || find("iminLast");
        row "rowIminLast(args...)", of_row = || find("iminLast");
    }
    FIRST "the first element, null or not" {
        moving "mfirst(X, window, [minPeriods])", of_window = || find("first");
        timed "tmfirst(T, X, window)", of_window = || find("first");
    }
    FIRST_VALID "the first value that is neither null nor `k`" {
        aggregate "firstNot(X, [k])", cumulative = || find("cumfirstNot");
        so_far "cumfirstNot(X, [k])", properties = &[Property::KeepsLastResult];
        moving "mfirstNot(X, window, [k], [minPeriods])", of_window = || find("firstNot");
    }
    FIRST_VALID_AT "the position of the first value that is not null, or -1" {
        aggregate "ifirstNot(X)", run = |call| aggregates::valid_at(call, FIRST_VALID_AT);
        moving "mifirstNot(X, window, [minPeriods])", of_window = || find("ifirstNot");
    }
    LAST "the last element, null or not" {
        moving "mlast(X, window, [minPeriods])", of_window = || find("last");
        timed "tmlast(T, X, window)", of_window = || find("last");
    }
    LAST_VALID "the last value that is neither null nor `k`" {
        aggregate "lastNot(X, [k])", cumulative = || find("cumlastNot");
        so_far "cumlastNot(X, [k])", properties = &[Property::KeepsLastResult];
        moving "mlastNot(X, window, [k], [minPeriods])", of_window = || find("lastNot");
    }
    LAST_VALID_AT "the position of the last value that is not null, or -1" {
        aggregate "ilastNot(X)", run = |call| aggregates::valid_at(call, LAST_VALID_AT);
        moving "milastNot(X, window, [minPeriods])", of_window = || find("ilastNot");
    }
    VARIANCE "the sample variance" {
        aggregate "var(X)", cumulative = || find("cumvar");
        so_far "cumvar(X)";
        moving "mvar(X, window, [minPeriods])", of_window = || find("var");
        timed "tmvar(T, X, window)", of_window = || find("var");
        top_so_far "cumvarTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mvarTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmvarTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowVar(args...)", of_row = || find("var");
    }
    POPULATION_VARIANCE "the population variance" {
        aggregate "varp(X)", cumulative = || find("cumvarp");
        so_far "cumvarp(X)";
        moving "mvarp(X, window, [minPeriods])", of_window = || find("varp");
        timed "tmvarp(T, X, window)", of_window = || find("varp");
        top_so_far "cumvarpTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mvarpTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmvarpTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowVarp(args...)", of_row = || find("varp");
    }
    DEVIATION "the sample standard deviation" {
        aggregate "std(X)", cumulative = || find("cumstd");
        so_far "cumstd(X)";
        moving "mstd(X, window, [minPeriods])", of_window = || find("std");
        timed "tmstd(T, X, window)", of_window = || find("std");
        top_so_far "cumstdTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mstdTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmstdTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowStd(args...)", of_row = || find("std");
    }
    POPULATION_DEVIATION "the population standard deviation" {
        aggregate "stdp(X)", cumulative = || find("cumstdp");
        so_far "cumstdp(X)";
        moving "mstdp(X, window, [minPeriods])", of_window = || find("stdp");
        timed "tmstdp(T, X, window)", of_window = || find("stdp");
        top_so_far "cumstdpTopN(X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mstdpTopN(X, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmstdpTopN(T, X, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowStdp(args...)", of_row = || find("stdp");
    }
    STANDARD_ERROR "the standard error of the mean" {
        aggregate "sem(X)";
    }
    SKEW "the skewness" {
        aggregate "skew(X, [biased=true])";
        moving "mskew(X, window, [biased=true], [minPeriods])", of_window = || find("skew");
        timed "tmskew(T, X, window, [biased=true])", of_window = || find("skew");
        top_so_far "cumskewTopN(X, S, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        top_moving "mskewTopN(X, S, window, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        top_timed "tmskewTopN(T, X, S, window, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        row "rowSkew(X, [biased=true])", of_row = || find("skew");
    }
    KURTOSIS "the kurtosis, which is 3 for a normal distribution" {
        aggregate "kurtosis(X, [biased=true])";
        moving "mkurtosis(X, window, [biased=true], [minPeriods])",
            of_window = || find("kurtosis");
        timed "tmkurtosis(T, X, window, [biased=true])", of_window = || find("kurtosis");
        top_so_far "cumkurtosisTopN(X, S, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        top_moving "mkurtosisTopN(X, S, window, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        top_timed "tmkurtosisTopN(T, X, S, window, top, [biased=true], [ascending=true], [tiesMethod='latest'])";
        row "rowKurtosis(X, [biased=true])", of_row = || find("kurtosis");
    }
    CORRELATION "the correlation" {
        aggregate "corr(X, Y)", cumulative = || find("cumcorr");
        so_far "cumcorr(X, Y)";
        moving "mcorr(X, Y, window, [minPeriods])", of_window = || find("corr");
        timed "tmcorr(T, X, Y, window)", of_window = || find("corr");
        top_so_far "cumcorrTopN(X, Y, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mcorrTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmcorrTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowCorr(X, Y)", of_row = || find("corr");
    }
    COVARIANCE "the sample covariance" {
        aggregate "covar(X, Y)", aliases = "cov", cumulative = || find("cumcovar");
        so_far "cumcovar(X, Y)";
        moving "mcovar(X, Y, window, [minPeriods])", of_window = || find("covar");
        timed "tmcovar(T, X, Y, window)", of_window = || find("covar");
        top_so_far "cumcovarTopN(X, Y, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mcovarTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmcovarTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowCovar(X, Y)", of_row = || find("covar");
    }
    POPULATION_COVARIANCE "the population covariance" {
        aggregate "covarp(X, Y)", cumulative = || find("cumcovarp");
        so_far "cumcovarp(X, Y)";
        moving "mcovarp(X, Y, window, [minPeriods])", of_window = || find("covarp");
        timed "tmcovarp(T, X, Y, window)", of_window = || find("covarp");
        top_so_far "cumcovarpTopN(X, Y, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mcovarpTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmcovarpTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowCovarp(X, Y)", of_row = || find("covarp");
    }
    SLOPE "the least-squares slope of the first series on the second" {
        aggregate "beta(Y, X)", cumulative = || find("cumbeta");
        so_far "cumbeta(Y, X)";
        moving "mbeta(Y, X, window, [minPeriods])", of_window = || find("beta");
        timed "tmbeta(T, Y, X, window)", of_window = || find("beta");
        top_so_far "cumbetaTopN(Y, X, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mbetaTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmbetaTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowBeta(Y, X)", of_row = || find("beta");
    }
    WEIGHTED_SUM "the sum of `X` times `Y`" {
        aggregate "wsum(X, Y)", intrinsic = Intrinsic::WeightedSum, merge = Merge::Sum,
            cumulative = || find("cumwsum");
        so_far "cumwsum(X, Y)";
        moving "mwsum(X, Y, window, [minPeriods])", of_window = || find("wsum");
        timed "tmwsum(T, X, Y, window)", of_window = || find("wsum");
        top_so_far "cumwsumTopN(X, Y, S, top, [ascending=true], [tiesMethod='latest'])";
        top_moving "mwsumTopN(X, Y, S, window, top, [ascending=true], [tiesMethod='oldest'])";
        top_timed "tmwsumTopN(T, X, Y, S, window, top, [ascending=true], [tiesMethod='latest'])";
        row "rowWsum(X, Y)", of_row = || find("wsum");
        row_so_far "rowCumwsum(X, Y)", of_row = || find("cumwsum");
        row "rowDot(X, Y)", of_row = || find("dot");
    }
    WEIGHTED_MEAN "the mean of `X` weighted by `Y`" {
        aggregate "wavg(X, Y)", merge = Merge::WeightedMean, cumulative = || find("cumwavg");
        so_far "cumwavg(X, Y)";
        moving "mwavg(X, Y, window, [minPeriods])", of_window = || find("wavg");
        timed "tmwavg(T, X, Y, window)", of_window = || find("wavg");
        row "rowWavg(X, Y)", of_row = || find("wavg");
    }
    EUCLIDEAN "the Euclidean distance" {
        aggregate "euclidean(X, Y)";
        row "rowEuclidean(X, Y)", of_row = || find("euclidean");
    }
    TANIMOTO "the Tanimoto distance" {
        aggregate "tanimoto(X, Y)";
        row "rowTanimoto(X, Y)", of_row = || find("tanimoto");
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
        aggregate "med(X)", cumulative = || find("cummed");
        so_far "cummed(X)";
        moving "mmed(X, window, [minPeriods])", of_window = || find("med");
        timed "tmmed(T, X, window)", of_window = || find("med");
    }
    PERCENTILE "a percentile, from 0 to 100" {
        aggregate "percentile(X, percent, [interpolation='linear'])",
            cumulative = || find("cumpercentile");
        so_far "cumpercentile(X, percent, [interpolation='linear'])";
        moving "mpercentile(X, percent, window, [interpolation='linear'], [minPeriods])",
            of_window = || find("percentile");
        timed "tmpercentile(T, X, percent, window, [interpolation='linear'])",
            of_window = || find("percentile");
        top_moving "mpercentileTopN(X, S, percent, window, top, [interpolation='linear'], [ascending=true], [tiesMethod='oldest'])";
    }
    QUANTILE "a quantile, from 0 to 1" {
        aggregate "quantile(X, q, [interpolation='linear'])";
    }
    ABSOLUTE_DEVIATION "the mean, or median, absolute deviation" {
        aggregate "mad(X, [useMedian=false])";
        moving "mmad(X, window, [useMedian=false], [minPeriods])", of_window = || find("mad");
    }
    MODE "the most frequent value, and the least of them if several tie" {
        aggregate "mode(X)";
    }
    DISTINCT_COUNT "the number of distinct values" {
        aggregate "nunique(X, [ignoreNull=false])", run = |call| aggregates::nunique(call, DISTINCT_COUNT),
            cumulative = || find("cumnunique");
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
        moving "mmaxPositiveStreak(X, window)", of_window = || find("maxPositiveStreak");
    }
    DRAWDOWN "the worst fall from a peak, as a share of it or as an amount" {
        aggregate "maxDrawdown(X, [ratio=true])", aliases = "mdd";
        so_far "cummdd(X, [ratio=true])";
    }
    ALL "whether no value is false, or no result of `func` for the elements of `args`" {
        aggregate "all(X|func, [args...])", run = |call| aggregates::quantify(call, ALL),
            intrinsic = Intrinsic::All;
    }
    ANY "whether any value is true, or any result of `func` for the elements of `args`" {
        aggregate "any(X|func, [args...])", run = |call| aggregates::quantify(call, ANY);
    }
    AND "whether all values are true" {
        row "rowAnd(args...)", of_row = || find("all");
    }
    OR "whether any value is true" {
        row "rowOr(args...)", of_row = || find("any");
    }
    XOR "whether an odd number of values are true" {
        row "rowXor(args...)", of_row = || find("xor");
    }
}
