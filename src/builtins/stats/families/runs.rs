//! Records, streaks and drawdowns.

use super::{families, form};
use crate::builtins::find;
use crate::builtins::stats::catalogue::*;
use crate::builtins::stats::forms;
use crate::function::{Builtin, Class};

families! {
    HIGHEST_FOR "how many values just before the newest are all lower" {
        /// > mTopRange(3 1 2 8, 3)
        /// [,,1,2]
        moving "mTopRange(X: numbers, window: integer|duration, [minPeriods: integer]) -> INT";
        /// > tmTopRange(1 2 4 5, 3 1 2 8, 3)
        /// [0,0,1,1]
        timed "tmTopRange(T: vector, X: numbers, window: integer|duration) -> INT";
        /// > topRange(3 1 2 8)
        /// [0,0,1,3]
        so_far "topRange(X: numbers) -> INT";
    }
    LOWEST_FOR "how many values just before the newest are all higher" {
        /// > mLowRange(3 8 4 1, 3)
        /// [,,1,2]
        moving "mLowRange(X: numbers, window: integer|duration, [minPeriods: integer]) -> INT";
        /// > tmLowRange(1 2 4 5, 3 8 4 1, 3)
        /// [0,0,1,1]
        timed "tmLowRange(T: vector, X: numbers, window: integer|duration) -> INT";
        /// > lowRange(3 8 4 1)
        /// [0,0,1,3]
        so_far "lowRange(X: numbers) -> INT";
    }
    STREAK "the sum of the current run of positive values" {
        /// > cumPositiveStreak([2, 3, -1, 4])
        /// [2,5,0,4]
        so_far "cumPositiveStreak(X: numbers) -> numbers";
    }
    BEST_STREAK "the greatest sum of a run of positive values" {
        /// > maxPositiveStreak([2, 3, -1, 4])
        /// 5
        aggregate "maxPositiveStreak(X: numbers) -> numbers";
        /// > mmaxPositiveStreak([2, 3, -1, 4], 3)
        /// [,,5,4]
        moving "mmaxPositiveStreak(X: numbers, window: integer|duration) -> numbers",
            of_window = || find("maxPositiveStreak");
    }
    DRAWDOWN "the worst fall from a peak, as a share of it or as an amount" {
        /// > maxDrawdown(8 6 10 5)
        /// 0.5
        aggregate "maxDrawdown(X: numbers, [ratio: bool = true]) -> DOUBLE", aliases = "mdd";
        /// > cummdd(8 6 10 5)
        /// [0,0.25,0.25,0.5]
        so_far "cummdd(X: numbers, [ratio: bool = true]) -> DOUBLE";
    }
}
