//! The declaration of a key, from which both the parser and the JSON Schema take its name and its kind of value.

use serde_json::Value;

/// A key that takes a value of the kind `K`. A [`Section`](super::Section) gives out a value only for one of these,
/// and [`keys`] makes them all, so the parser cannot read a key that the schema lacks.
pub(crate) struct Key<K> {
    pub name: &'static str,
    pub kind: K,
}

/// A key as the schema needs it.
pub(crate) struct Described {
    pub name: &'static str,
    pub description: &'static str,
    pub schema: fn() -> Value,
}

/// Declares groups of keys. Each group becomes a module, with a [`Key`] for each line, their `NAMES`, and the same keys
/// as `DESCRIBED`. A key's comment is the description that an editor shows.
///
/// `DESCRIBED` does not refer to the constants, so the compiler reports a key that the parser never reads as dead code.
macro_rules! keys {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis mod $group:ident {$(
            $(#[doc = $description:literal])+
            $constant:ident = $name:literal, $kind:ident $(<$of:ty>)? $(($($argument:expr),+))?;
        )+}
    )+) => {$(
        $(#[$attribute])*
        $visibility mod $group {
            #[allow(unused_imports, reason = "only some kinds have arguments")]
            use super::*;
            use $crate::config::{Described, Key, kind};

            $(
                pub const $constant: Key<kind::$kind $(<$of>)?> =
                    Key { name: $name, kind: kind::$kind $(($($argument),+))? };
            )+

            #[allow(dead_code, reason = "only some groups are refused as a whole")]
            pub const NAMES: &[&str] = &[$($name),+];

            pub const DESCRIBED: &[Described] = &[$(Described {
                name: $name,
                description: concat!($($description),+),
                schema: || kind::Kind::schema(&kind::$kind $(($($argument),+))?),
            }),+];
        }
    )+};
}
pub(crate) use keys;
