//! How a reader tells the user about text that it has read in one of two possible ways.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex};

use crate::disk::lock;

type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// The warnings about one table. Clones share what has been said, since a table may be read twice and on many threads.
#[derive(Clone, Default)]
pub(crate) struct Warnings {
    listener: Option<Listener>,
    topics: Arc<Mutex<HashSet<String>>>,
}

impl Warnings {
    pub fn new(listener: Option<Listener>) -> Self {
        Self { listener, topics: Arc::default() }
    }

    /// Gives a warning, unless there has been one on the same topic.
    pub(super) fn once(&self, topic: &str, message: impl FnOnce() -> String) {
        let is_new = lock(&self.topics).insert(topic.to_owned());
        if let Some(listener) = self.listener.as_ref().filter(|_| is_new) {
            listener(&message());
        }
    }
}

impl fmt::Debug for Warnings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Warnings")
    }
}
