//! Statistics of two series.

use super::{families, form};
use crate::builtins::find;
use crate::builtins::stats::catalogue::*;
use crate::builtins::stats::{forms, rows};
use crate::function::{Builtin, Class};

families! {
    CORRELATION "the correlation" {
        /// > corr(3 1 4 8, 2 1 5 4).round(3)
        /// 0.682
        aggregate "corr(X: numbers, Y: numbers) -> DOUBLE", cumulative = || find("cumcorr");
        /// > cumcorr(3 1 4 8, 2 1 5 4).round(3)
        /// [,1,0.891,0.682]
        so_far "cumcorr(X: numbers, Y: numbers) -> DOUBLE";
        /// > mcorr(3 1 4 8, 2 1 5 4, 3).round(3)
        /// [,,0.891,0.661]
        moving "mcorr(X: numbers, Y: numbers, window: integer|duration, \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("corr");
        /// > tmcorr(1 2 4 5, 3 1 4 8, 2 1 5 4, 3)
        /// [,1,1,-1]
        timed "tmcorr(T: vector, X: numbers, Y: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("corr");
        /// > cumcorrTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 2)
        /// [,1,1,1]
        top_so_far "cumcorrTopN(X: numbers, Y: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mcorrTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [,1,1,1]
        top_moving "mcorrTopN(X: numbers, Y: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmcorrTopN(1 2 4 5, 3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [,1,1,-1]
        top_timed "tmcorrTopN(T: vector, X: numbers, Y: numbers, S, window: integer|duration, \
            top: number, [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowCorr(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3)).round(3)
        /// [0.891,-0.839]
        row "rowCorr(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("corr");
    }
    COVARIANCE "the sample covariance" {
        /// > covar(3 1 4 8, 2 1 5 4).round(3)
        /// 3.667
        aggregate "covar(X: numbers, Y: numbers) -> DOUBLE", aliases = "cov",
            cumulative = || find("cumcovar");
        /// > cumcovar(3 1 4 8, 2 1 5 4).round(3)
        /// [,1,2.833,3.667]
        so_far "cumcovar(X: numbers, Y: numbers) -> DOUBLE";
        /// > mcovar(3 1 4 8, 2 1 5 4, 3).round(3)
        /// [,,2.833,4.833]
        moving "mcovar(X: numbers, Y: numbers, window: integer|duration, \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("covar");
        /// > tmcovar(1 2 4 5, 3 1 4 8, 2 1 5 4, 3)
        /// [,1,6,-2]
        timed "tmcovar(T: vector, X: numbers, Y: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("covar");
        /// > cumcovarTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 2)
        /// [,1,1,10.5]
        top_so_far "cumcovarTopN(X: numbers, Y: numbers, S, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mcovarTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [,1,1,10.5]
        top_moving "mcovarTopN(X: numbers, Y: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmcovarTopN(1 2 4 5, 3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [,1,6,-2]
        top_timed "tmcovarTopN(T: vector, X: numbers, Y: numbers, S, window: integer|duration, \
            top: number, [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowCovar(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3)).round(3)
        /// [2.833,-5.333]
        row "rowCovar(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("covar");
    }
    POPULATION_COVARIANCE "the population covariance" {
        /// > covarp(3 1 4 8, 2 1 5 4)
        /// 2.75
        aggregate "covarp(X: numbers, Y: numbers) -> DOUBLE", cumulative = || find("cumcovarp");
        /// > cumcovarp(3 1 4 8, 2 1 5 4).round(3)
        /// [0,0.5,1.889,2.75]
        so_far "cumcovarp(X: numbers, Y: numbers) -> DOUBLE";
        /// > mcovarp(3 1 4 8, 2 1 5 4, 3).round(3)
        /// [,,1.889,3.222]
        moving "mcovarp(X: numbers, Y: numbers, window: integer|duration, \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("covarp");
        /// > tmcovarp(1 2 4 5, 3 1 4 8, 2 1 5 4, 3)
        /// [0,0.5,3,-1]
        timed "tmcovarp(T: vector, X: numbers, Y: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("covarp");
        /// > cumcovarpTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 2)
        /// [0,0.5,0.5,5.25]
        top_so_far "cumcovarpTopN(X: numbers, Y: numbers, S, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mcovarpTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [0,0.5,0.5,5.25]
        top_moving "mcovarpTopN(X: numbers, Y: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmcovarpTopN(1 2 4 5, 3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [0,0.5,3,-1]
        top_timed "tmcovarpTopN(T: vector, X: numbers, Y: numbers, S, window: integer|duration, \
            top: number, [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowCovarp(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3)).round(3)
        /// [1.889,-3.556]
        row "rowCovarp(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("covarp");
    }
    SLOPE "the least-squares slope of the first series on the second" {
        /// > beta(3 1 4 8, 2 1 5 4)
        /// 1.1
        aggregate "beta(Y: numbers, X: numbers) -> DOUBLE", cumulative = || find("cumbeta");
        /// > cumbeta(3 1 4 8, 2 1 5 4).round(3)
        /// [,2,0.654,1.1]
        so_far "cumbeta(Y: numbers, X: numbers) -> DOUBLE";
        /// > mbeta(3 1 4 8, 2 1 5 4, 3).round(3)
        /// [,,0.654,1.115]
        moving "mbeta(Y: numbers, X: numbers, window: integer|duration, \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("beta");
        /// > tmbeta(1 2 4 5, 3 1 4 8, 2 1 5 4, 3)
        /// [,2,0.75,-4]
        timed "tmbeta(T: vector, Y: numbers, X: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("beta");
        /// > cumbetaTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 2).round(3)
        /// [,2,2,2.333]
        top_so_far "cumbetaTopN(Y: numbers, X: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mbetaTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2).round(3)
        /// [,2,2,2.333]
        top_moving "mbetaTopN(X: numbers, Y: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmbetaTopN(1 2 4 5, 3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [,2,0.75,-4]
        top_timed "tmbetaTopN(T: vector, X: numbers, Y: numbers, S, window: integer|duration, \
            top: number, [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowBeta(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3)).round(3)
        /// [0.654,-1.231]
        row "rowBeta(Y: numbers, X: numbers) -> DOUBLE", of_row = || find("beta");
    }
    WEIGHTED_SUM "the sum of `X` times `Y`" {
        /// > wsum(3 1 4 8, 2 1 5 4)
        /// 59
        aggregate "wsum(X: numbers, Y: numbers) -> DOUBLE", cumulative = || find("cumwsum");
        /// > cumwsum(3 1 4 8, 2 1 5 4)
        /// [6,7,27,59]
        so_far "cumwsum(X: numbers, Y: numbers) -> DOUBLE";
        /// > mwsum(3 1 4 8, 2 1 5 4, 3)
        /// [,,27,53]
        moving "mwsum(X: numbers, Y: numbers, window: integer|duration, \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("wsum");
        /// > tmwsum(1 2 4 5, 3 1 4 8, 2 1 5 4, 3)
        /// [6,7,21,52]
        timed "tmwsum(T: vector, X: numbers, Y: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("wsum");
        /// > cumwsumTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 2)
        /// [6,7,7,33]
        top_so_far "cumwsumTopN(X: numbers, Y: numbers, S, top: integer, [ascending: bool = true], \
            [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > mwsumTopN(3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [6,7,7,33]
        top_moving "mwsumTopN(X: numbers, Y: numbers, S, window: integer, top: integer, \
            [ascending: bool = true], [tiesMethod: string = 'oldest']) -> DOUBLE";
        /// > tmwsumTopN(1 2 4 5, 3 1 4 8, 2 1 5 4, 4 2 5 1, 3, 2)
        /// [6,7,21,52]
        top_timed "tmwsumTopN(T: vector, X: numbers, Y: numbers, S, window: integer|duration, \
            top: number, [ascending: bool = true], [tiesMethod: string = 'latest']) -> DOUBLE";
        /// > rowWsum(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3))
        /// [27,64]
        row "rowWsum(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("wsum");
        /// > rowCumwsum(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3))
        /// [[6,7,27],[32,46,64]]
        row_so_far "rowCumwsum(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("cumwsum");
        /// > rowDot(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3))
        /// [27,64]
        row "rowDot(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("dot");
    }
    WEIGHTED_MEAN "the mean of `X` weighted by `Y`" {
        /// > wavg(3 1 4 8, 2 1 5 4).round(3)
        /// 4.917
        aggregate "wavg(X: numbers, Y: numbers) -> DOUBLE",
            cumulative = || find("cumwavg");
        /// > cumwavg(3 1 4 8, 2 1 5 4).round(3)
        /// [3,2.333,3.375,4.917]
        so_far "cumwavg(X: numbers, Y: numbers) -> DOUBLE";
        /// > mwavg(3 1 4 8, 2 1 5 4, 3)
        /// [,,3.375,5.3]
        moving "mwavg(X: numbers, Y: numbers, window: integer|duration, \
            [minPeriods: integer]) -> DOUBLE", of_window = || find("wavg");
        /// > tmwavg(1 2 4 5, 3 1 4 8, 2 1 5 4, 3).round(3)
        /// [3,2.333,3.5,5.778]
        timed "tmwavg(T: vector, X: numbers, Y: numbers, window: integer|duration) -> DOUBLE",
            of_window = || find("wavg");
        /// > rowWavg(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3)).round(3)
        /// [3.375,4.571]
        row "rowWavg(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("wavg");
    }
    EUCLIDEAN "the Euclidean distance" {
        /// > euclidean(3 1 4 8, 2 1 5 4).round(3)
        /// 4.243
        aggregate "euclidean(X: numbers, Y: numbers) -> DOUBLE";
        /// > rowEuclidean(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3)).round(3)
        /// [1.414,7.071]
        row "rowEuclidean(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("euclidean");
    }
    TANIMOTO "the Tanimoto distance" {
        /// > tanimoto(3 1 4 8, 2 1 5 4).round(3)
        /// 0.234
        aggregate "tanimoto(X: numbers, Y: numbers) -> DOUBLE";
        /// > rowTanimoto(arrayVector(3 6, 3 1 4 8 2 6), arrayVector(3 6, 2 1 5 4 7 3)).round(3)
        /// [0.069,0.439]
        row "rowTanimoto(X: numbers, Y: numbers) -> DOUBLE", of_row = || find("tanimoto");
    }
    COSINE "the cosine of the angle between `X` and `Y`" {
        /// > cosine(3 1 4 8, 2 1 5 4).round(3)
        /// 0.917
        aggregate "cosine(X: numbers, Y: numbers) -> DOUBLE";
    }
    SPEARMAN "Spearman's rank correlation" {
        /// > spearmanr(3 1 4 8, 2 1 5 4)
        /// 0.8
        aggregate "spearmanr(X: numbers, Y: numbers) -> DOUBLE";
    }
    KENDALL "Kendall's rank correlation, tau-b" {
        /// > kendall(3 1 4 8, 2 1 5 4).round(3)
        /// 0.667
        aggregate "kendall(X: numbers, Y: numbers) -> DOUBLE";
    }
}
