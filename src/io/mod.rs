//! Files: text, Parquet, Arrow IPC, and the formats that vaquita stores its own state in.

pub mod checksummed;
pub mod columnar;
pub mod data;
pub mod database;
pub mod disk;
pub mod exchange;
pub mod from_arrow;
mod in_order;
pub mod log;
pub mod markets;
pub mod mvcc;
mod paths;
pub mod provisional;
pub mod stored_function;
pub mod stored_list;
mod stored_parquet;
pub mod stream_log;
pub mod text;
pub mod to_arrow;
pub mod views;

pub use disk::replace_file;
pub use paths::{Home, TaskView, failure, file_name, name_in, resolve, resolve_to_change};
