//! Decides whether a stored cache is reused, built from its source, or rewritten in a new layout.
//!
//! `lkp run`, `lkp check` and the library all ask [`Request::decide`]. The first line that applies is the answer:
//!
//! | the store has | the lookup | answer |
//! |---|---|---|
//! | nothing | | build |
//! | anything | asks for a recache | build |
//! | plain bytes | | error |
//! | a dynamic cache that is not refreshed | could not hold its rows | error, until [`Request::alter`] converts them |
//! | | has another layout | rewrite |
//! | | has the same layout | reuse |
//! | any other cache | has the same layout, and the source is as it was | reuse |
//! | | otherwise | build |

use super::convert::{convert, keeps_history};
use super::definition::{Definition, Origin, Tally};
use super::layout::{Codec, Layout};
use super::stored_name;
use crate::caller::Caller;
use crate::disk::GoOn;
use crate::error::{Error, Result, suggest};
use crate::store::{Snapshot, Store};
use crate::value::{Value, find_column};

/// When a cache is built again from its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refresh {
    Always,
    Changed,
    Never,
}

/// What a store has under the name of a lookup.
pub(crate) enum Stored {
    Nothing,
    /// A cache that a program has written through `lkp::store`.
    Bytes,
    Rows(Box<Definition>),
}

impl Stored {
    pub fn in_store(store: &Store, lookup: &str) -> Result<Self> {
        Self::decode(lookup, store.find(&stored_name(lookup)).map(|cache| store.definition(cache)))
    }

    pub fn in_snapshot(snapshot: &Snapshot, lookup: &str) -> Result<Self> {
        Self::decode(lookup, snapshot.cache(&stored_name(lookup)).ok().map(|cache| snapshot.definition(cache)))
    }

    fn decode(lookup: &str, encoded: Option<&[u8]>) -> Result<Self> {
        let Some(encoded) = encoded else { return Ok(Self::Nothing) };
        Ok(Definition::decode(lookup, encoded)?.map_or(Self::Bytes, |definition| Self::Rows(Box::new(definition))))
    }

    pub fn definition(&self) -> Option<&Definition> {
        if let Self::Rows(definition) = self { Some(definition) } else { None }
    }
}

/// The cache that a lookup needs, and what the lookup allows in order to get it.
pub(crate) struct Request<'a> {
    pub codec: &'a Codec,
    pub sequence: Option<usize>,
    /// For each column, the value that existing rows get if the column is new.
    pub defaults: &'a [Value],
    /// The source as it is now. It is `None` in the library, where the caller brings the rows.
    pub origin: Option<&'a Origin>,
    pub refresh: Refresh,
    /// Whether the user has asked for a build, whatever the store has.
    pub recache: bool,
}

/// How a lookup gets its cache.
#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    /// The caller builds it from the source, and passes on [`Request::inherited`].
    Build,
    /// The caller passes this to [`Request::keep`].
    Keep(Box<Kept>),
}

/// A cache that keeps its rows.
#[derive(Debug, PartialEq)]
pub(crate) struct Kept {
    /// The stored definition, with what is now known of the source.
    definition: Definition,
    /// Whether the rows must be written again in the new layout.
    rewrite: bool,
    /// Whether it is a dynamic cache whose source has changed since it was built. The user should be told.
    pub source_changed: bool,
}

impl Request<'_> {
    /// Reads and writes nothing, so a check can ask as well as a run.
    pub fn decide(&self, stored: &Stored) -> Result<Action> {
        let stored = match stored {
            Stored::Rows(definition) if !self.recache => definition,
            Stored::Bytes if !self.recache => return Err(self.holds_bytes()),
            _ => return Ok(Action::Build),
        };
        let (has_layout, origin) = (self.has_layout_of(stored), self.origin.unwrap_or(&stored.origin));
        // A dynamic cache that is not refreshed may be the only copy of its rows, so only a recache may drop them.
        let owns_rows =
            stored.layout.is_dynamic() && (self.refresh == Refresh::Never || !self.codec.layout().is_dynamic());
        if owns_rows {
            self.require_room_for(stored, origin)?;
        } else if !has_layout || !self.is_fresh(&stored.origin, origin) {
            return Ok(Action::Build);
        }
        let mut definition = Definition::clone(stored);
        let has_same_content = origin.content == stored.origin.content;
        if has_same_content {
            definition.origin = origin.clone();
        }
        let source_changed = owns_rows && !has_same_content && origin.content.is_some();
        Ok(Action::Keep(Box::new(Kept { definition, rewrite: !has_layout, source_changed })))
    }

    /// Whether the stored bytes are those that a build would write for the same rows.
    fn has_layout_of(&self, stored: &Definition) -> bool {
        stored.is_for(self.codec) && stored.sequence == self.sequence
    }

    fn is_fresh(&self, built_from: &Origin, now: &Origin) -> bool {
        let has_same_rows = match self.refresh {
            Refresh::Always => false,
            Refresh::Changed => now.name.is_empty() || now.content.is_some() && now.content == built_from.content,
            Refresh::Never => true,
        };
        has_same_rows && (&built_from.name, built_from.settings) == (&now.name, now.settings)
    }

    fn require_room_for(&self, stored: &Definition, origin: &Origin) -> Result<()> {
        let renamed = (stored.origin.name != origin.name)
            .then(|| format!("its source was `{}`, and is now `{}`", stored.origin.name, origin.name));
        let Some(change) = incompatibility(&stored.layout, self.codec.layout()).or(renamed) else { return Ok(()) };
        let error =
            Error::job(format!("the dynamic cache `{}` no longer fits its lookup: {change}", self.codec.name()));
        Err(self.advise_recache(error, |caller| {
            let alter = caller.alter(self.codec.name(), self.origin.is_some());
            let convert =
                if self.codec.layout().is_dynamic() { format!("convert it with {alter}, ") } else { String::new() };
            format!("{convert}undo the change, or drop its rows and build it again from its source")
        }))
    }

    fn holds_bytes(&self) -> Error {
        let error = Error::job(format!("cache `{}` holds plain bytes, not rows", self.codec.name()));
        self.advise_recache(error, |_| "give the lookup another name, or replace those bytes".to_owned())
    }

    fn advise_recache(&self, error: Error, advice: impl Fn(Caller) -> String) -> Error {
        error.with_hint_for(|caller| match self.origin {
            Some(_) => format!("{} with {}", advice(caller), caller.recache(self.codec.name())),
            None => format!("{} with {}", advice(caller), caller.lookup_recache()),
        })
    }

    /// What a build takes over from the cache that it replaces, so that no sequence value is used twice.
    pub fn inherited(&self, store: &Store) -> Result<Tally> {
        let earlier = Definition::of(store, self.codec.name())?;
        let Some((cache, earlier)) = earlier.filter(|(_, earlier)| earlier.layout.is_dynamic()) else {
            return Ok(Tally::default());
        };
        let sequence = match Tally::read(store, cache) {
            _ if !self.codec.layout().is_dynamic() => None,
            Ok(tally) => tally.sequence,
            // A recache is the way out of damage. Only a job keeps the floor up to date, though.
            Err(_) if self.recache && (self.origin.is_some() || self.sequence.is_none()) => earlier.sequence_floor,
            Err(error) => return Err(error),
        };
        Ok(Tally { sequence, ..Tally::default() })
    }

    /// Carries out [`Action::Keep`], which must have been decided for this store. `go_on` may stop a rewrite.
    pub fn keep(&self, store: &mut Store, kept: Kept, go_on: GoOn<'_>) -> Result<()> {
        let name = self.codec.name();
        let cache = store.find(&stored_name(name)).ok_or_else(|| self.codec.damaged())?;
        if kept.rewrite {
            tracing::info!(cache = name, "rewriting a dynamic cache in a new layout");
            debug_assert!(incompatibility(&kept.definition.layout, self.codec.layout()).is_none());
            return convert(self, store, cache, kept.definition.layout, kept.definition.origin, go_on);
        }
        tracing::debug!(cache = name, "reusing a cache");
        store.set_definition(cache, kept.definition.encode());
        Ok(())
    }

    /// Converts a dynamic cache to this layout, whatever has changed. Returns false if it has the layout already, so
    /// that a repeated call renames nothing twice.
    pub fn alter(&self, store: &mut Store, alteration: &Alteration<'_>, go_on: GoOn<'_>) -> Result<bool> {
        let (name, layout) = (self.codec.name(), self.codec.layout());
        let stored = Definition::of(store, name)?.filter(|(_, stored)| stored.layout.is_dynamic());
        let Some((cache, stored)) = stored.filter(|_| layout.is_dynamic()) else {
            let missing = if layout.is_dynamic() { "has no dynamic cache yet" } else { "is not dynamic" };
            return Err(Error::job(format!("lookup `{name}` {missing}"))
                .with_hint("only a dynamic cache needs to be altered; any other is built from its source"));
        };
        // A cache that is refreshed keeps its origin, so that the next run still notices a changed source.
        let origin = self.origin.filter(|_| self.refresh == Refresh::Never).unwrap_or(&stored.origin).clone();
        if self.has_layout_of(&stored) && origin.name == stored.origin.name {
            return Ok(false);
        }
        let renames = if self.has_layout_of(&stored) { &[] } else { alteration.renames };
        let old = renamed(stored.layout, renames, layout, name)?;
        self.require_renames(&old, stored.sequence)?;
        let dropped = old.columns.iter().filter(|column| find_column(&layout.columns, &column.name).is_none());
        let dropped = Vec::from_iter(dropped.map(|column| format!("`{}`", column.name)));
        if !dropped.is_empty() && !alteration.may_drop_columns {
            let message = format!("cache `{name}` would lose the values of {}", dropped.join(", "));
            return Err(Error::job(message).with_hint_for(|caller| {
                format!(
                    "if a column has a new name, say so with {}; to drop it, add {}",
                    caller.rename(),
                    caller.drop_columns()
                )
            }));
        }
        convert(self, store, cache, old, origin, go_on).map(|()| true)
    }

    /// Fails if a column that identifies the rows is dropped and an empty one takes its role. That is never meant.
    fn require_renames(&self, old: &Layout, old_sequence: Option<usize>) -> Result<()> {
        let new = self.codec.layout();
        let bounds = |layout: &Layout| layout.period().map(|period| (period.from, period.to)).unzip();
        let ((old_from, old_to), (from, to)) = (bounds(old), bounds(new));
        let roles = [
            ("the `sequence`", old_sequence.as_slice(), self.sequence.as_slice()),
            ("a key column", &old.key[..], &new.key[..]),
            ("`from`", old_from.as_slice(), from.as_slice()),
            ("`to`", old_to.as_slice(), to.as_slice()),
        ];
        let only_in = |layout: &Layout, columns: &[usize], other: &Layout| {
            let mut names = columns.iter().filter_map(|&column| layout.columns.get(column)).map(|column| &column.name);
            names.find(|name| find_column(&other.columns, name).is_none()).cloned()
        };
        for (role, was, is) in roles {
            if let Some((was, is)) = only_in(old, was, new).zip(only_in(new, is, old)) {
                let message =
                    format!("`{was}` was {role} of cache `{}`, and `{is}` would not get its values", self.codec.name());
                return Err(Error::job(message)
                    .with_hint_for(|caller| format!("if the column has a new name, say so with {}", caller.rename())));
            }
        }
        Ok(())
    }
}

/// What [`Request::alter`] cannot tell from the two layouts.
pub(crate) struct Alteration<'a> {
    /// The old and the new name of some columns.
    pub renames: &'a [(String, String)],
    pub may_drop_columns: bool,
}

/// The `old` layout with the names that its columns have in the `new` one.
fn renamed(mut old: Layout, renames: &[(String, String)], new: &Layout, cache: &str) -> Result<Layout> {
    let find = |layout: &Layout, owner: &str, name: &str| {
        find_column(&layout.columns, name).ok_or_else(|| {
            Error::job(format!("{owner} `{cache}` has no column `{name}`"))
                .with_hint(suggest(name, layout.columns.iter().map(|column| column.name.as_str())))
        })
    };
    let mut places: Vec<(usize, usize)> = Vec::new();
    for (from, to) in renames {
        let (was, now) = (find(&old, "cache", from)?, find(new, "lookup", to)?);
        if places.iter().any(|&(other_was, other_now)| other_was == was || other_now == now) {
            return Err(Error::job(format!("`{from}` or `{to}` is in two renames")).with_hint("remove one of them"));
        }
        places.push((was, now));
    }
    // A column whose name another one takes is dropped, unless it gets a new name too.
    let taken = Vec::from_iter(renames.iter().filter_map(|(_, to)| find_column(&old.columns, to)));
    taken.into_iter().for_each(|column| old.columns[column].name.push_str(" (the old one)"));
    places.into_iter().for_each(|(was, now)| old.columns[was].name.clone_from(&new.columns[now].name));
    Ok(old)
}

/// Says how a new layout would lose or misread the rows of a dynamic cache. Added columns and a new order do neither.
pub(crate) fn incompatibility(old: &Layout, new: &Layout) -> Option<String> {
    let named = |layout: &Layout, columns: &[usize]| {
        columns
            .iter()
            .filter_map(|&column| layout.columns.get(column))
            .map(|column| column.name.to_lowercase())
            .collect::<Vec<_>>()
            .join(", ")
    };
    if !new.is_dynamic() {
        return Some("the lookup is now static".to_owned());
    }
    for column in &old.columns {
        match find_column(&new.columns, &column.name).map(|found| new.columns[found].ty) {
            None => return Some(format!("its column `{}` is gone", column.name)),
            Some(ty) if ty != column.ty => {
                return Some(format!("its column `{}` was {}, and is now {ty}", column.name, column.ty));
            }
            Some(_) => {}
        }
    }
    let sorted_key = |layout: &Layout| {
        let mut key = layout.key.clone();
        key.sort_by_key(|&column| named(layout, &[column]));
        named(layout, &key)
    };
    if sorted_key(old) != sorted_key(new) {
        Some(format!("its key was ({}), and is now ({})", named(old, &old.key), named(new, &new.key)))
    } else if (&old.collation, old.trim) != (&new.collation, new.trim) {
        Some("its `collation` or `trim` has changed".to_owned())
    } else {
        (!keeps_history(old, new)).then(|| "its `history` has changed".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Collation, Kind, Nulls};
    use crate::value::{Column, Type};

    /// A layout whose key is the first of these columns.
    fn layout(kind: Kind, types: &[Type]) -> Layout {
        Layout {
            kind,
            columns: types.iter().enumerate().map(|(nth, &ty)| Column::new(format!("c{nth}"), ty)).collect(),
            key: vec![0],
            order: Vec::new(),
            indexed: Vec::new(),
            preference: Vec::new(),
            nulls: Nulls::High,
            collation: Collation::Binary,
            trim: false,
            prefixes: None,
        }
    }

    #[test]
    fn each_change_gets_its_action() {
        use Kind::{Dynamic, Static};
        use Refresh::{Always, Changed, Never};
        let (same, wider, retyped) = (&[Type::Int][..], &[Type::Int, Type::Date][..], &[Type::String][..]);
        let origin = |content| Origin { name: "source.csv".to_owned(), content, ..Origin::default() };
        // The stored cache was built from the content 1.
        let table = [
            (Static, Static, same, Changed, Some(1), "reuse"),
            (Static, Static, same, Changed, Some(2), "build"),
            (Static, Static, same, Changed, None, "build"),
            (Static, Static, same, Always, Some(1), "build"),
            (Static, Static, same, Never, Some(2), "reuse"),
            (Static, Static, wider, Never, Some(1), "build"),
            (Static, Dynamic, same, Never, Some(1), "build"),
            (Dynamic, Dynamic, same, Never, Some(1), "reuse"),
            (Dynamic, Dynamic, same, Never, None, "reuse"),
            (Dynamic, Dynamic, same, Never, Some(2), "reuse and warn"),
            (Dynamic, Dynamic, wider, Never, Some(1), "rewrite"),
            (Dynamic, Dynamic, wider, Never, Some(2), "rewrite and warn"),
            (Dynamic, Dynamic, retyped, Never, Some(1), "error"),
            (Dynamic, Dynamic, same, Changed, Some(1), "reuse"),
            (Dynamic, Dynamic, retyped, Changed, Some(1), "build"),
            (Dynamic, Static, same, Always, Some(1), "error"),
        ];
        for line in table {
            let (stored, wanted, types, refresh, content, expected) = line.clone();
            let stored = Definition::new(layout(stored, same), 0, origin(Some(1)), None, Tally::default());
            let (stored, codec) = (Stored::Rows(Box::new(stored)), Codec::new("a", layout(wanted, types)).unwrap());
            let origin = Some(&origin(content));
            let request = Request { codec: &codec, sequence: None, defaults: &[], origin, refresh, recache: false };
            let action = match request.decide(&stored) {
                Ok(Action::Build) => "build".to_owned(),
                Ok(Action::Keep(kept)) => {
                    let verb = if kept.rewrite { "rewrite" } else { "reuse" };
                    format!("{verb}{}", if kept.source_changed { " and warn" } else { "" })
                }
                Err(_) => "error".to_owned(),
            };
            assert_eq!(action, expected, "{line:?}");
            assert_eq!(request.decide(&Stored::Nothing).unwrap(), Action::Build);
            assert!(request.decide(&Stored::Bytes).is_err());
            assert_eq!(Request { recache: true, ..request }.decide(&stored).unwrap(), Action::Build);
        }
    }
}
