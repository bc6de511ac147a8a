//! The further caches of a lookup whose fallback conditions search other columns than its first condition does.
//!
//! They hold the same rows as the lookup's own cache, in other layouts. All are built from one pass over the source, and
//! none outlives a build of the lookup's own. So that cache alone says whether the source has changed.

use super::build::{Builder, FinishedPart, Part};
use super::definition::{Definition, Origin};
use super::layout::Codec;
use super::stored_name;
use crate::disk::GoOn;
use crate::error::Result;
use crate::store::{CacheId, Store};
use crate::value::Datum;

/// How the names of these hidden caches start.
pub(crate) const FALLBACK_CACHES: &str = ".fallback.";

/// The store's name for one of a lookup's caches. Its own is number 0.
pub(crate) fn cache_name(lookup: &str, nth: usize) -> String {
    match nth {
        0 => stored_name(lookup),
        _ => format!("{FALLBACK_CACHES}{nth}.{}", stored_name(lookup)),
    }
}

/// Whether the store has the further caches of a lookup, each in the layout of its codec.
pub(crate) fn has_fallback_caches(store: &Store, codecs: &[&Codec]) -> Result<bool> {
    for (nth, codec) in (1..).zip(codecs) {
        let stored = Definition::of(store, &cache_name(codec.name(), nth))?;
        if !stored.is_some_and(|(_, stored)| stored.is_for(codec)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Removes the further caches of a lookup, apart from the first `kept` of them.
pub(crate) fn remove_fallback_caches(store: &mut Store, lookup: &str, kept: usize) {
    for name in (kept + 1..).map(|nth| cache_name(lookup, nth)) {
        if store.find(&name).is_none() {
            break;
        }
        store.remove(&name);
    }
}

/// Builds all the caches of a lookup from the same rows.
pub(crate) struct Builders<'a>(Vec<Builder<'a>>);

/// The rows that one thread has been given, once for each cache.
pub(crate) struct Parts<'a>(Vec<Part<'a>>);

impl<'a> Builders<'a> {
    /// `own` builds the lookup's own cache, and shares its memory with a builder for each of the `fallbacks`.
    pub fn new(own: Builder<'a>, fallbacks: &[&'a Codec]) -> Self {
        let own = Builder { memory: own.memory / (1 + fallbacks.len()), ..own };
        // A source can be grouped by only one key.
        let others = Vec::from_iter(fallbacks.iter().map(|&codec| Builder { codec, grouped: false, ..own }));
        Self(std::iter::once(own).chain(others).collect())
    }

    pub fn own(&self) -> &Builder<'a> {
        &self.0[0]
    }

    /// One of `parts` parts.
    pub fn part(&self, store: &Store, parts: usize) -> Parts<'_> {
        Parts(self.0.iter().map(|builder| builder.part(store, parts)).collect())
    }

    /// Writes the caches, and returns the lookup's own. If one fails, the store keeps all that it had.
    pub fn finish(
        &self,
        store: &mut Store,
        parts: Vec<Vec<FinishedPart>>,
        origin: Origin,
        go_on: GoOn<'_>,
    ) -> Result<CacheId> {
        let (mut parts, mut built) = (Vec::from_iter(parts.into_iter().map(Vec::into_iter)), Vec::new());
        for builder in &self.0 {
            let own_parts = parts.iter_mut().filter_map(Iterator::next).collect();
            built.push(builder.write(store, own_parts, origin.clone(), go_on)?);
        }
        let lookup = self.own().codec.name();
        remove_fallback_caches(store, lookup, built.len() - 1);
        let caches = built.into_iter().enumerate();
        let caches = caches.map(|(nth, (it, segment))| store.replace(&cache_name(lookup, nth), it.encode(), segment));
        Ok(Vec::from_iter(caches)[0])
    }
}

impl Parts<'_> {
    /// Adds a row of the caches' columns. Positions are unique, and rise through the source.
    #[inline]
    pub fn push(&mut self, row: &[Datum<'_>], position: u64) -> Result<()> {
        self.0.iter_mut().try_for_each(|part| part.push(row, position))
    }

    pub fn finish(self) -> Vec<FinishedPart> {
        self.0.into_iter().map(Part::finish).collect()
    }
}
