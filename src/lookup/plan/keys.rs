//! The keys of a lookup and of a variable. A job file adds those that say where a lookup's rows come from.

use serde_json::{Value, json};

use super::{Caching, InsertExisting, OnMiss, OnMultiple};
use crate::cache::{NANOS_PER_DAY, Nulls};
use crate::config::keys;
use crate::config::kind::table_of;

keys! {
    pub(crate) mod lookup {
        /// The name of the lookup and of its cache.
        NAME = "name", Text;
        /// How a cached row matches an input row, such as "id = customer_id", or a list of conditions to try in order.
        CONDITION = "condition", OneOrMoreTexts;
        /// Whether the cache is only read ("static", the default), is also changed ("dynamic"), or is left out so that
        /// the database answers each row ("none").
        CACHE = "cache", Choice<Caching>(&[
            ("static", Caching::Static),
            ("dynamic", Caching::Dynamic),
            ("none", Caching::None),
        ]);
        /// The columns to return, whose names may have `*` and `?`; by default, those that are in no `=` term.
        RETURNS = "returns", Texts;
        /// A constant expression for each column that a miss returns in place of NULL, such as "'unknown'".
        DEFAULTS = "defaults", Pairs;
        /// If this expression is not true for a row, the row skips the lookup and gets the `defaults`.
        WHEN = "when", Text;
        /// Whether a row without a match gets the `defaults` ("default"), is left out ("drop") or is rejected.
        ON_MISS = "on_miss", Choice<OnMiss>(&[
            ("default", OnMiss::Default),
            ("drop", OnMiss::Drop),
            ("reject", OnMiss::Reject),
        ]);
        /// What a row with several matches gets; by default it gets the first, and the run warns.
        ON_MULTIPLE = "on_multiple", Choice<OnMultiple>(&[
            ("first", OnMultiple::First),
            ("last", OnMultiple::Last),
            ("any", OnMultiple::Any),
            ("all", OnMultiple::All),
            ("error", OnMultiple::Error),
            ("fail", OnMultiple::Fail),
        ]);
        /// The columns that order several matches, each of which may be followed by DESC.
        ORDER_BY = "order_by", Texts;
        /// How far away a match may be, such as 5 or "3 days".
        TOLERANCE = "tolerance", Literal;
        /// Whether NULL is above every value ("high", the default), is below every value, or never matches.
        NULLS = "nulls", Choice<Nulls>(&[("high", Nulls::High), ("low", Nulls::Low), ("never", Nulls::Never)]);
        /// How strings compare: "binary" (the default), "nocase", or a locale such as "sv".
        COLLATION = "collation", Text;
        /// Whether comparisons ignore the spaces at both ends of a string.
        TRIM = "trim", Flag;
        /// Whether rows with equal `=` columns are adjacent in the source; the run fails if they are not.
        SORTED = "sorted", Flag;
        /// The names and types of the arguments of an unconnected lookup, which an expression calls.
        INPUTS = "inputs", Types;
    }

    /// The keys that only a dynamic lookup has.
    pub(crate) mod dynamic {
        /// An expression that gives DD_INSERT (the default), DD_UPDATE, DD_DELETE or DD_REJECT for each row.
        ROW_TYPE = "row_type", Text;
        /// Whether an insert of a key that is present updates its row.
        INSERT_ELSE_UPDATE = "insert_else_update", Flag;
        /// Whether an update of a key that is absent inserts its row.
        UPDATE_ELSE_INSERT = "update_else_insert", Flag;
        /// Whether an insert of a key that is present changes nothing ("keep", the default), adds a duplicate, or fails
        /// the run.
        INSERT_EXISTING = "insert_existing", Choice<InsertExisting>(&[
            ("keep", InsertExisting::Keep),
            ("insert", InsertExisting::Insert),
            ("fail", InsertExisting::Fail),
        ]);
        /// An expression for each cached column that does not take the input's column of the same name.
        ASSIGN = "assign", Pairs;
        /// An int column that each insert fills with a new surrogate key.
        SEQUENCE = "sequence", Text;
        /// The columns that keep their value if the new one is NULL.
        IGNORE_NULL = "ignore_null", Texts;
        /// The columns whose change alone does not cause an update, such as a load time.
        IGNORE_IN_COMPARISON = "ignore_in_comparison", Texts;
        /// A cached row is updated or deleted only if this expression is true.
        UPDATE_CONDITION = "update_condition", Text;
        /// Whether an update returns the row as it was, in place of the new one.
        OUTPUT_OLD_VALUE = "output_old_value", Flag;
        /// Whether new keys go through the source table, so that runs with separate stores agree on them.
        SYNCHRONIZE = "synchronize", Flag;
        /// Keeps each version of a row, as a type 2 dimension does.
        HISTORY = "history", Table(history_table);
        /// Whether the input is a whole snapshot, so that the keys which it lacks are deleted.
        DELETE_MISSING = "delete_missing", Flag;
        /// The run fails if `delete_missing` would delete a larger share of the keys; the default is 0.25.
        MAX_DELETE_SHARE = "max_delete_share", Share;
    }

    pub(super) mod history {
        /// The column that holds the start of a version.
        FROM = "from", Text;
        /// The column that holds the end of a version.
        TO = "to", Text;
        /// An expression for the time of a row's change.
        AT = "at", Text;
        /// The `to` of an open version in place of NULL, such as "9999-12-31".
        OPEN_END = "open_end", Literal;
        /// The `from` of a new key's first version in place of `at`, so that earlier facts find it.
        FIRST_FROM = "first_from", Literal;
        /// How long before `at` a version ends, for a table whose `to` is the last moment in force.
        CLOSE_BEFORE = "close_before", Choice<i64>(&[
            ("1 day", NANOS_PER_DAY),
            ("1 second", 1_000_000_000),
            ("1 millisecond", 1_000_000),
            ("1 microsecond", 1000),
        ]);
        /// An expression for the time at which `delete_missing` closes a version.
        DELETED_AT = "deleted_at", Text;
        /// Whether a change from before the open version is rejected (the default) or splits an earlier version.
        LATE = "late", Choice<bool>(&[("reject", false), ("split", true)]);
        /// The column that marks the open version.
        CURRENT = "current", Text;
        /// The two values of the `current` column, with that of the open version first.
        CURRENT_VALUES = "current_values", Literals;
        /// An int column that numbers the versions of each key from 1.
        VERSION = "version", Text;
        /// The columns that keep no history, and are overwritten in every version.
        TYPE1 = "type1", Texts;
        /// If this expression is true, an update corrects the version in place.
        OVERWRITE_WHEN = "overwrite_when", Text;
    }

    pub(crate) mod variable {
        /// The name by which expressions read the variable.
        NAME = "name", Text;
        /// The type of the variable.
        TYPE = "type", TypeName;
        /// The expression that gives the value for each row, in which the variable's own name is its last value.
        VALUE = "value", Text;
        /// A constant expression for the value before the first row; the default is NULL.
        INITIAL = "initial", Text;
        /// If this expression is not true for a row, the variable keeps its value.
        WHEN = "when", Text;
        /// Whether the next run starts with the last value of this one.
        PERSIST = "persist", Flag;
        /// Whether an undo leaves the persistent value as it is.
        SEQUENCE = "sequence", Flag;
    }
}

fn history_table() -> Value {
    let needs = [json!({ "required": ["from", "to", "at"] }), json!({ "required": ["current"] })];
    table_of(&[history::DESCRIBED], json!({ "anyOf": needs }))
}
