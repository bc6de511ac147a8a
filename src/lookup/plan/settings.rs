//! A lookup's settings as the user wrote them, before any name or type is checked.

use std::ops::Range;

use super::history::WrittenHistory;
use super::keys::{dynamic, lookup};
use crate::cache::{Collation, Nulls};
use crate::config::{Located, Section, Text};
use crate::value::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caching {
    Static,
    Dynamic,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum OnMiss {
    #[default]
    Default,
    Drop,
    Reject,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum OnMultiple {
    /// The first, with a warning.
    #[default]
    Unset,
    First,
    Last,
    Any,
    All,
    Error,
    Fail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum InsertExisting {
    #[default]
    Keep,
    Insert,
    Fail,
}

pub(crate) struct Written {
    pub name: Text,
    pub condition: Text,
    /// The conditions that are tried, in this order, for a row that `condition` finds nothing for.
    pub fallbacks: Vec<Text>,
    pub tolerance: Option<Text>,
    pub caching: Caching,
    pub returns: Option<Located<Vec<Text>>>,
    pub defaults: Vec<(Text, Text)>,
    pub when: Option<Text>,
    pub nulls: Nulls,
    pub collation: Collation,
    pub trim: bool,
    pub sorted: bool,
    pub inputs: Option<Vec<(Text, Type)>>,
    pub on_miss: OnMiss,
    pub on_multiple: OnMultiple,
    pub order_by: Vec<Text>,
    pub dynamic: WrittenDynamic,
}

#[derive(Default)]
pub(crate) struct WrittenDynamic {
    pub row_type: Option<Text>,
    pub insert_else_update: bool,
    pub update_else_insert: bool,
    pub insert_existing: InsertExisting,
    pub assign: Vec<(Text, Text)>,
    pub sequence: Option<Text>,
    pub ignore_null: Vec<Text>,
    pub ignore_in_comparison: Vec<Text>,
    pub update_condition: Option<Text>,
    pub output_old_value: bool,
    pub synchronize: Option<Range<usize>>,
    pub history: Option<WrittenHistory>,
    /// With `delete_missing`, the largest share of the keys that it may delete.
    pub max_delete_share: Option<Located<f64>>,
}

/// Each condition may need a cache of its own, and the builds of those share the memory.
const MOST_CONDITIONS: usize = 32;

fn value_or_default<T: Default>(setting: Option<Located<T>>) -> T {
    setting.map(|setting| setting.value).unwrap_or_default()
}

impl Written {
    /// Takes the keys that say how a lookup behaves, and leaves those that say where its rows come from.
    pub fn read(section: &mut Section<'_>) -> Option<Self> {
        let report = section.report();
        let name = section.required_text(lookup::NAME, "\"customer\"").filter(|name| {
            let fine =
                !name.value.is_empty() && !name.value.starts_with('.') && !name.value.eq_ignore_ascii_case("input");
            if !fine {
                report.error(
                    &name.span,
                    "a lookup cannot have this name",
                    "a name cannot be empty, be `input`, or start with a dot",
                );
            }
            fine
        });
        let mut fallbacks = section.required_texts(lookup::CONDITION, "\"id = customer_id\"").unwrap_or_default();
        let condition = (!fallbacks.is_empty()).then(|| fallbacks.remove(0));
        if let Some(beyond) = fallbacks.get(MOST_CONDITIONS - 1) {
            let message = format!("a lookup has at most {MOST_CONDITIONS} conditions");
            report.error(&beyond.span, message, "move the others to a lookup with when = \"NOT first.Matched\"");
            fallbacks.clear();
        }
        let caching = section.choice(lookup::CACHE).map_or(Caching::Static, |caching| caching.value);

        let mut dynamic = WrittenDynamic::default();
        if caching == Caching::Dynamic {
            section.refuse(
                &["on_multiple", "order_by", "on_miss"],
                "is not for a dynamic lookup, which holds each key once",
            );
            section.refuse(&["inputs"], "is not for a dynamic lookup, which cannot be unconnected");
            if let Some(fallback) = std::mem::take(&mut fallbacks).first() {
                let message = "a dynamic lookup has one condition, which is the key of its cache";
                report.error(&fallback.span, message, "use a static lookup for fallback conditions");
            }
            dynamic = WrittenDynamic::read(section);
        } else {
            section.refuse(dynamic::NAMES, "has no effect without cache = \"dynamic\"");
        }
        if caching != Caching::Static {
            section.refuse(&["tolerance"], "is only for a static lookup");
        }
        if caching == Caching::None {
            section.refuse(&["sorted", "refresh"], "has no effect with cache = \"none\"");
        }
        let inputs = section.has("inputs").then_some(()).and(Some(section.types(lookup::INPUTS)));
        if inputs.is_some() {
            section.refuse(&["defaults", "on_miss"], "is not for an unconnected lookup, which returns NULL on a miss");
        }
        let on_multiple = section.choice(lookup::ON_MULTIPLE);
        if let Some(all) = on_multiple.as_ref().filter(|policy| policy.value == OnMultiple::All && inputs.is_some()) {
            let message = "on_multiple = \"all\" is not for an unconnected lookup, which returns one value";
            report.error(&all.span, message, "remove `inputs`, or choose another policy");
        }
        let collation = section.text(lookup::COLLATION).and_then(|name| {
            let collation = report.at(&name.span, Collation::parse(&name.value))?;
            if caching == Caching::Dynamic && matches!(collation, Collation::Locale(_)) {
                report.error(
                    &name.span,
                    "a locale's collation is not for a dynamic lookup",
                    "use \"binary\" or \"nocase\"",
                );
            }
            Some(collation)
        });
        Some(Self {
            returns: section.texts(lookup::RETURNS),
            defaults: section.pairs(lookup::DEFAULTS),
            when: section.text(lookup::WHEN),
            nulls: value_or_default(section.choice(lookup::NULLS)),
            collation: collation.unwrap_or_default(),
            trim: section.switch(lookup::TRIM).is_some(),
            sorted: section.switch(lookup::SORTED).is_some(),
            on_miss: value_or_default(section.choice(lookup::ON_MISS)),
            on_multiple: value_or_default(on_multiple),
            order_by: value_or_default(section.texts(lookup::ORDER_BY)),
            tolerance: section.literal(lookup::TOLERANCE),
            name: name?,
            condition: condition?,
            fallbacks,
            caching,
            inputs,
            dynamic,
        })
    }

    /// The conditions in the order in which they are tried.
    pub fn conditions(&self) -> impl Iterator<Item = &Text> {
        std::iter::once(&self.condition).chain(&self.fallbacks)
    }
}

impl WrittenDynamic {
    fn read(section: &mut Section<'_>) -> Self {
        let synchronize = section.switch(dynamic::SYNCHRONIZE);
        if synchronize.is_some() {
            let why =
                "cannot be combined with `synchronize`, where the database compares the keys and no row is deleted";
            section.refuse(&["history", "delete_missing", "trim", "collation"], why);
        }
        let max_delete_share = section.switch(dynamic::DELETE_MISSING).map(|span| {
            section.refuse(
                &["when"],
                "cannot be combined with `delete_missing`: the keys of skipped rows would be deleted",
            );
            let share = section.share(dynamic::MAX_DELETE_SHARE);
            Located { value: share.map_or(0.25, |share| share.value), span }
        });
        section.refuse(&["max_delete_share"], "has no effect without delete_missing = true");
        let insert_else_update = section.switch(dynamic::INSERT_ELSE_UPDATE).is_some();
        if insert_else_update {
            section.refuse(&["insert_existing"], "has no effect with insert_else_update = true");
        }
        let history =
            section.section(dynamic::HISTORY).map(|history| WrittenHistory::read(history, max_delete_share.is_some()));
        let insert_existing = section.choice(dynamic::INSERT_EXISTING);
        if let Some(Located { value: InsertExisting::Insert, span }) = &insert_existing
            && (history.is_some() || synchronize.is_some())
        {
            let message = "insert_existing = \"insert\" cannot be combined with `history` or `synchronize`";
            section.report().error(
                span,
                message,
                "with those settings a key can have only one row, or one open version",
            );
        }
        Self {
            row_type: section.text(dynamic::ROW_TYPE),
            insert_else_update,
            update_else_insert: section.switch(dynamic::UPDATE_ELSE_INSERT).is_some(),
            insert_existing: value_or_default(insert_existing),
            assign: section.pairs(dynamic::ASSIGN),
            sequence: section.text(dynamic::SEQUENCE),
            ignore_null: value_or_default(section.texts(dynamic::IGNORE_NULL)),
            ignore_in_comparison: value_or_default(section.texts(dynamic::IGNORE_IN_COMPARISON)),
            update_condition: section.text(dynamic::UPDATE_CONDITION),
            output_old_value: section.switch(dynamic::OUTPUT_OLD_VALUE).is_some(),
            synchronize,
            history,
            max_delete_share,
        }
    }
}
