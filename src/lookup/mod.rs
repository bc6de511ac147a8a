//! Lookups inside your own pipeline, with the settings and the rules of a job file's `[[lookup]]`.
//!
//! [`Settings`] are checked into a [`Lookup`], which builds its cache in a store. An [`OpenLookup`] answers rows, and a
//! [`Cache`] reads the cached rows themselves. A call that fails changes nothing.
//!
//! ```
//! use lkp::lookup::{Change, Lookup, Settings};
//! use lkp::store::Store;
//! use lkp::{Column, Type, Value};
//!
//! let settings = Settings::new("customer", "id = customer_id").with("cache", "dynamic").with("sequence", "sk");
//! let source = [Column::new("sk", Type::Int), Column::new("id", Type::String)];
//! let lookup = Lookup::new(&settings, &source, &[Column::new("customer_id", Type::String)])?;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path();
//! let mut store = Store::open(path)?;
//! lookup.build(&mut store, [[Value::from(41), Value::from("ada")]])?;
//! let customers = lookup.open(&store)?;
//!
//! let answer = customers.apply(&mut store, &["grace".into()])?;
//! assert_eq!((answer.change, answer.values), (Change::Inserted, vec![Value::Int(42)]));
//! store.commit(b"order 1")?;
//! # Ok::<(), lkp::Error>(())
//! ```

mod api;
mod dynamic;
mod exec;
mod plan;
mod presort;

#[cfg(feature = "arrow")]
pub use api::ArrowOptions;
pub use api::{AlterOptions, Answer, Cache, Caches, Lookup, OpenLookup, Setting, Settings};
pub use dynamic::Change;
pub(crate) use dynamic::{MissingKeys, latest_time, named_keys};
pub use exec::Counts;
pub(crate) use exec::{
    Backing, Chain, EachCandidate, Execution, LatestValues, Outcome, Remote, Room, Shared, Sink, Trace, Turns,
};
pub(crate) use plan::{
    Caching, Existing, Field, NEW_LOOKUP_ROW, Names, OnMiss, OnMultiple, Parameter, Persistence, Plan, RowFilter,
    Schema, VariablePlanner, Variables, Written, WrittenVariable, condition_text, find_parameter, keys,
    suggest_parameter,
};
pub(crate) use presort::{Presorted, RowId, SortedProbes};
