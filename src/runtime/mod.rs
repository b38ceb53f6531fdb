//! What all sessions of one node share. This is the one place that names the state of every layer.

pub mod clients;
mod clock;
pub mod library;
mod login_key;

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use ahash::AHashMap;
use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use self::clients::Clients;
pub use self::clock::Clock;
use self::library::Library;
use crate::eval::Namespace;
use crate::io::Home;
use crate::io::database::OpenDatabases;
use crate::io::database::backup::Backups;
use crate::io::markets::Markets;
use crate::io::mvcc::OpenMvccTables;
use crate::ir::Name;
use crate::scale::Cluster;
use crate::stream::Streams;
use crate::value::Value;

/// One node: its clock, shared objects, files, streams and clients.
pub struct Runtime {
    pub clock: Clock,
    pub random: Mutex<Xoshiro256PlusPlus>,
    /// What `share` has named.
    pub shared: RwLock<IndexMap<Name, Value>>,
    pub home: Arc<Home>,
    pub databases: OpenDatabases,
    pub backups: Backups,
    pub mvcc_tables: OpenMvccTables,
    pub markets: Markets,
    pub streams: Arc<Streams>,
    pub clients: Arc<Clients>,
    /// Where `mr` and its kin send their calls, if not to this process.
    pub cluster: OnceLock<Cluster>,
    pub library: Arc<Library>,
    pub module_folders: Vec<PathBuf>,
    /// The modules that have been read, by full name.
    pub modules: Mutex<AHashMap<Name, Arc<Namespace>>>,
    /// What `parquet::setReadThreadNum` was last given.
    pub parquet_threads: AtomicUsize,
    /// The lowest level, from 0 for `DEBUG`, whose lines are written to the log.
    pub log_level: AtomicUsize,
    /// Set to stop whatever is running. Whoever handles the resulting error clears it.
    pub interrupt: AtomicBool,
    /// A handler or a job has failed.
    pub failed: AtomicBool,
}

impl Runtime {
    /// On the virtual clock the random numbers are the same on every run too.
    pub fn new(clock: Clock, module_folders: Vec<PathBuf>) -> Arc<Runtime> {
        let home = Arc::<Home>::default();
        Arc::new(Runtime {
            random: Xoshiro256PlusPlus::seed_from_u64(clock.utc_nanos() as u64).into(),
            clock,
            shared: RwLock::default(),
            markets: Markets::new(home.clone()),
            home,
            databases: OpenDatabases::default(),
            backups: Backups::default(),
            mvcc_tables: OpenMvccTables::default(),
            library: Arc::default(),
            streams: Arc::default(),
            clients: Arc::default(),
            cluster: OnceLock::new(),
            module_folders,
            modules: Mutex::default(),
            parquet_threads: AtomicUsize::new(1),
            log_level: AtomicUsize::new(1),
            interrupt: AtomicBool::new(false),
            failed: AtomicBool::new(false),
        })
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }
}
