//! Statistics. Each is written once, as a summary or an accumulator; `measure` derives its
//! aggregate, grouped, growing, sliding and top-N forms, and `incremental` keeps their state for
//! each key.

pub mod accumulator;
pub mod across;
pub mod association;
pub mod averages;
pub mod compute_type;
mod direct;
pub mod distributions;
pub mod ewm;
pub mod extremes;
pub mod frames;
pub mod incremental;
mod lanes;
pub mod measure;
pub mod moments;
pub mod order;
pub mod panes;
pub mod partial;
pub mod ring;
pub mod scan;
mod series;
pub mod slider;
mod sorted;
pub mod summary;
pub mod top;

pub use incremental::Incremental;
