//! The keys of a job file, and its JSON Schema. The keys that a lookup also has in the library are in `lookup`.

use serde_json::{Value, json};

use super::Refresh;
use crate::config::kind::{Kind, Literal, Whole, table_of};
use crate::config::{Described, keys};
use crate::expr::Dialect;
use crate::job::history::MOST_RUNS;
use crate::lookup::keys::{dynamic, lookup, variable};
use crate::table::Format;
use crate::table::database::Mode;

/// No line of a fixed-width table is wider, so that a slip in `widths` cannot fill the memory with spaces.
pub(super) const WIDEST_LINE: usize = 1 << 20;

keys! {
    pub(in crate::job) mod top {
        /// The directory of the caches and of a run's progress; the default for job.toml is job.lkp.
        STORE = "store", Text;
        /// The CSV file that lists the rejected rows; the default for job.toml is job.rejects.csv.
        REJECTS = "rejects", Text;
        /// How much the process may allocate, such as "512MiB"; the default is "1GiB", and the least is "64MiB".
        MEMORY = "memory", Matching(r"^\s*[+0-9.]+\s*([kKmMgGtT]([iI]?[bB])?|[bB])?\s*$");
        /// The most threads that work on rows; the default is one for each core.
        THREADS = "threads", Whole(1, u64::MAX);
        /// The number of input rows between checkpoints; by default there is one checkpoint a second.
        CHECKPOINT_ROWS = "checkpoint_rows", Whole(1, u64::MAX);
        /// How many rows may be rejected before the run fails; the default is 0.
        MAX_ERRORS = "max_errors", Whole(0, u64::MAX);
        /// How many of the latest runs can be undone; the default is 3.
        KEEP_RUNS = "keep_runs", Whole(0, MOST_RUNS);
        /// Whose results an expression gives where those of lkp and PowerCenter differ; the default is "lkp".
        DIALECT = "dialect", Choice<Dialect>(&Dialect::NAMES);
        /// The parameters, which the job names as $$name, each with a default value or with a type.
        PARAMS = "params", Named(parameter_value);
        /// The table whose rows pass through the lookups.
        INPUT = "input", Table(input_table);
        /// Expressions with names, which other expressions can use like columns.
        LET = "let", Pairs;
        /// Values that go from one row to the next.
        VARIABLE = "variable", Tables(variable_table);
        /// The lookups, through which each row passes in order.
        LOOKUP = "lookup", Tables(lookup_table);
        /// The tables to write; a job without any prints its rows.
        OUTPUT = "output", Tables(output_table);
    }

    pub(super) mod parameter {
        /// The type of the parameter.
        TYPE = "type", TypeName;
        /// The value if none is given; without it, each run must give one.
        DEFAULT = "default", Literal;
    }

    /// The keys that a lookup has only in a job file.
    pub(super) mod job_lookup {
        /// The table whose rows are cached.
        SOURCE = "source", Table(source_table);
        /// A lookup in another file that gives the keys which this one lacks, such as "shared.toml#customer".
        USE = "use", Matching(r"[\s\S]#[^#]+$");
        /// Whether the cache is rebuilt at every run, if its source has changed, or never.
        REFRESH = "refresh", Choice<Refresh>(&[
            ("always", Refresh::Always),
            ("changed", Refresh::Changed),
            ("never", Refresh::Never),
        ]);
        /// The run fails if a larger share of the probes miss.
        MAX_MISS_SHARE = "max_miss_share", Share;
    }

    /// Where a table is.
    pub(super) mod place {
        /// A file, a glob of files to read, an address such as "s3://bucket/key", or "-" for a standard stream.
        PATH = "path", Text;
        /// The format of a file whose name does not tell it.
        FORMAT = "format", Choice<Format>(&[
            ("csv", Format::Csv),
            ("txt", Format::Csv),
            ("tsv", Format::Tsv),
            ("parquet", Format::Parquet),
            ("jsonl", Format::JsonLines),
            ("json", Format::Json),
            ("xlsx", Format::Workbook),
            ("xls", Format::Workbook),
            ("ods", Format::Workbook),
        ]);
        /// A database, such as "sqlite:dw.db", "postgres://host/dw" or "odbc:DSN=dw".
        URL = "url", Text;
        /// The name of a table in the database.
        TABLE = "table", Text;
    }

    /// The keys of an input and of a source.
    pub(super) mod reading {
        /// A query whose rows are read in place of a `table`.
        QUERY = "query", Text;
        /// The type of each column; a column of a text file is otherwise a string.
        TYPES = "types", Types;
        /// A new name for each of these columns, which all other keys then use.
        RENAME = "rename", Pairs;
        /// Only the rows for which this expression is true are read.
        FILTER = "filter", Text;
        /// A column whose value rises when a row of the database changes, so that a run reads only the new rows.
        INCREMENTAL = "incremental", Text;
        /// The names of the columns, for a file that has no header line.
        HEADER = "header", Texts;
        /// The sheet of a workbook; the default is the first.
        SHEET = "sheet", Text;
    }

    /// The columns that come from the path of a file.
    pub(super) mod from_path {
        /// Whether each key=value folder in the path gives a column.
        HIVE = "hive", Flag;
        /// The name of a column that holds the name of each row's file.
        FILE_COLUMN = "file_column", Matching(r"[\s\S]");
    }

    /// How a table is spelled as text.
    pub(super) mod text {
        /// The characters between two fields; by default it is detected, and an output has a comma or a tab.
        SEPARATOR = "separator", Matching(r"^[^\r\n]+$");
        /// The character around a field, or "" for none; the default is the double quote.
        QUOTE = "quote", Matching("^[!-~]?$");
        /// A mark, such as a backslash, that makes the next character plain text.
        ESCAPE = "escape", Matching(r"^[!-/:-@\[-`{-~]$");
        /// The number of characters in each column of a fixed-width file.
        WIDTHS = "widths", Named(|| Whole(1, WIDEST_LINE as u64).schema());
        /// The texts that mean NULL, of which an output writes the first; the default is the empty field.
        NULL = "null", Texts;
        /// The form of dates and timestamps, such as "DD/MM/YYYY"; the default is ISO 8601.
        DATE_FORMAT = "date_format", Text;
        /// The mark before the fraction of a number: "." (the default) or ",".
        DECIMAL_MARK = "decimal_mark", Matching("^[.,]$");
        /// The encoding of the file, such as "windows-1252"; the default is UTF-8.
        ENCODING = "encoding", Matching("[0-9A-Za-z]");
    }

    /// The keys of text that an output does not have.
    pub(super) mod text_reading {
        /// How many lines to drop before the header.
        SKIP_LINES = "skip_lines", Whole(0, u64::MAX);
        /// How many lines to drop at the end of each file.
        SKIP_FOOTER = "skip_footer", Whole(0, u64::MAX);
        /// Whether a line with nothing in any field is skipped (the default) or is kept as a row.
        BLANK_ROWS = "blank_rows", Choice<bool>(&[("skip", false), ("keep", true)]);
        /// Whether a fixed-width line that is too short is rejected (the default) or is padded with spaces.
        SHORT_LINES = "short_lines", Choice<bool>(&[("reject", false), ("pad", true)]);
        /// Whether a string in a fixed-width file drops the spaces that pad it (the default) or keeps them.
        PADDING = "padding", Choice<bool>(&[("drop", false), ("keep", true)]);
    }

    pub(super) mod input {
        /// Whether a run reads only the files that the job has not loaded yet.
        SKIP_LOADED = "skip_loaded", Flag;
    }

    pub(super) mod source {
        /// Only these columns are cached.
        COLUMNS = "columns", Texts;
        /// The store of another job, from which `cache` is read.
        STORE = "store", Text;
        /// The name of a cache in `store`.
        CACHE = "cache", Text;
        /// The parameters that the run which wrote `cache` must have had.
        REQUIRE = "require", Named(|| Literal.schema());
        /// A query whose answer changes when the source does, so that an unchanged source is not read again.
        FINGERPRINT = "fingerprint", Text;
    }

    pub(super) mod output {
        /// The name of a lookup whose whole cache is written, in place of the input's rows.
        CACHE = "cache", Text;
        /// The name of a dynamic lookup whose changes are written, in place of the input's rows.
        CHANGES = "changes", Text;
        /// The columns to write, each a name, a `*`, or an expression with `AS name`.
        COLUMNS = "columns", Texts;
        /// Only the rows for which this expression is true are written.
        WHERE = "where", Text;
        /// How each row is applied to a table in a database; the default is "insert".
        MODE = "mode", Choice<Mode>(&[
            ("insert", Mode::Insert),
            ("upsert", Mode::Upsert),
            ("update", Mode::Update),
            ("delete", Mode::Delete),
            ("replace", Mode::Insert),
        ]);
        /// The columns by which an upsert, an update or a delete finds its rows.
        KEY = "key", Texts;
        /// With mode = "replace", the columns and values of the rows that are deleted first.
        SCOPE = "scope", Named(|| Literal.schema());
        /// A column that marks the rows which a run inserts into a database, so that they can be undone.
        RUN_COLUMN = "run_column", Text;
        /// Whether a text file gets a header line; the default is true.
        HEADER = "header", Flag;
        /// Whether an apostrophe is put before a string that a spreadsheet would take for a formula.
        ESCAPE_FORMULAS = "escape_formulas", Flag;
    }
}

/// The JSON Schema of a job file. It accepts every file that the parser accepts, and leaves the rules about several
/// keys to the parser.
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command prints it"))]
pub(crate) fn json_schema() -> Value {
    let whole_lookup = [json!({ "required": ["name", "condition", "source"] }), json!({ "required": ["use"] })];
    let rules = json!({
        // Editors support this draft best.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "lkp job",
        // A file without an input holds lookups for other jobs to use, and those may add the keys that it lacks.
        "if": { "required": ["input"] },
        "then": { "properties": { "lookup": { "items": { "anyOf": whole_lookup } } } },
        "else": { "required": ["lookup"] },
    });
    table_of(&[top::DESCRIBED], rules)
}

fn parameter_value() -> Value {
    json!({ "anyOf": [Literal.schema(), table_of(&[parameter::DESCRIBED], json!({ "required": ["type"] }))] })
}

fn variable_table() -> Value {
    table_of(&[variable::DESCRIBED], json!({ "required": ["name", "type", "value"] }))
}

fn lookup_table() -> Value {
    table_of(&[lookup::DESCRIBED, job_lookup::DESCRIBED, dynamic::DESCRIBED], json!({}))
}

/// The keys that an input and a source share.
const READABLE: [&[Described]; 5] =
    [place::DESCRIBED, reading::DESCRIBED, from_path::DESCRIBED, text::DESCRIBED, text_reading::DESCRIBED];

/// An input needs no place, because `--input` may give it one.
fn input_table() -> Value {
    table_of(&[&READABLE[..], &[input::DESCRIBED]].concat(), json!({}))
}

fn source_table() -> Value {
    table_of(&[&READABLE[..], &[source::DESCRIBED]].concat(), needs_one_of(&["path", "url", "store", "types"]))
}

fn output_table() -> Value {
    table_of(&[place::DESCRIBED, output::DESCRIBED, text::DESCRIBED], needs_one_of(&["path", "url"]))
}

fn needs_one_of(keys: &[&str]) -> Value {
    json!({ "anyOf": Vec::from_iter(keys.iter().map(|key| json!({ "required": [key] }))) })
}
