//! Work that is spread over other processes: calls as tasks, and pipelines as shards. This layer
//! makes and takes bytes. The Python package has Spark carry them, and schedule and retry the work.

mod calls;
mod cluster;
pub mod pipeline;
mod task;
mod wire;

pub use calls::Calls;
pub use cluster::{Cluster, Round, Rounds};
pub use task::{Said, Task};
