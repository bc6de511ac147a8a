//! Reads an ordinary PostgreSQL table in ranges of its blocks, with the values of a range packed into one text.
//!
//! The server and the driver both spend more on sending a row than on its values, and the driver has no COPY. The rows of
//! a query cannot be packed like this, because a cursor has no cheap way to aggregate some of them.

use std::ops::Range;

use super::{Odbc, postgres};
use crate::disk::alongside;
use crate::error::Result;
use crate::table::database::connection::{Connection, EachFramedRow, list, text};
use crate::table::database::dialect::Dialect;
use crate::table::database::field::{Cells, Field, garbled, push_cell};
use crate::table::database::source::Select;
use crate::value::{Equality, Type, text::plain_int};

/// What stands between two values, and what stands for NULL. A range that has either in a value cannot be unpacked.
const SEPARATOR: u8 = 1;
const NULL: u8 = 2;

/// About how long the text of a range is. The driver is several times quicker if that fits the buffer that it is given.
const PAGE_BYTES: usize = 384 << 10;

/// A range grows while its blocks are nearly empty, and the next ones may be full.
const MOST_BLOCKS: usize = 256;

/// Each column costs the server some time for each range, and with more of them a cursor is quicker.
const MOST_COLUMNS: usize = 16;

/// The quoted name of a source's table, if it can be read in this way.
pub(super) fn table_of(odbc: &mut Odbc, select: &Select, fields: &[Field]) -> Result<Option<String>> {
    let is_narrow = fields.iter().filter(|field| field.is_read).count() <= MOST_COLUMNS;
    let Some(table) = select.table.as_ref().filter(|_| is_narrow).map(|it| odbc.quote_table(it)) else {
        return Ok(None);
    };
    Ok(blocks_of(odbc, &table)?.map(|_| table))
}

/// How many blocks a table has, if it can be read in this way.
///
/// Before version 14 the server reads the whole table for each range. A table with values that are stored out of line may
/// have more in a single block than fits in memory.
fn blocks_of(odbc: &mut Odbc, table: &str) -> Result<Option<usize>> {
    let sql = "SELECT pg_relation_size(pg_class.oid) / CAST(current_setting('block_size') AS int) \
               FROM pg_class JOIN pg_am ON pg_am.oid = relam \
               WHERE pg_class.oid = to_regclass(?) AND relkind = 'r' AND amname = 'heap' \
                 AND NOT relhassubclass AND NOT relrowsecurity AND has_table_privilege(pg_class.oid, 'SELECT') \
                 AND COALESCE(pg_relation_size(NULLIF(reltoastrelid, 0)), 0) = 0 \
                 AND CAST(current_setting('server_version_num') AS int) >= 140000";
    Ok(odbc.texts(sql, &[text(table)])?.first().and_then(|[blocks]| blocks.parse().ok()).filter(|&blocks| blocks > 0))
}

/// Makes all statements of a transaction that has had none see the table as it is now, and then returns [`blocks_of`] it.
pub(super) fn hold(odbc: &mut Odbc, table: &str) -> Result<Option<usize>> {
    odbc.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", &[])?;
    // A snapshot from before the lock would see nothing of a table that is being truncated and loaded again.
    odbc.execute(&format!("LOCK TABLE {table} IN ACCESS SHARE MODE"), &[])?;
    // Parallel workers would mix up the order of the rows.
    for setting in ["max_parallel_workers_per_gather = 0", "enable_tidscan = on"] {
        odbc.execute(&format!("SET LOCAL {setting}"), &[])?;
    }
    blocks_of(odbc, table)
}

/// Streams a table that is [held](hold), up to the first range that cannot be unpacked. If there is one, it returns a FROM
/// clause for the rest of the table, whose columns are `c0`, `c1`, ….
pub(super) fn scan(
    odbc: &mut Odbc,
    table: &str,
    blocks: usize,
    fields: &[Field],
    each: EachFramedRow<'_>,
) -> Result<Option<String>> {
    if blocks > MOST_BLOCKS {
        postgres::keep_freed_memory(odbc)?;
    }
    let (names, aggregates) = (list((0..fields.len()).map(|at| format!("c{at}"))), aggregates(fields));
    // The last range has no end, so no row depends on the number of blocks.
    let from = |range: &Range<usize>| {
        let Range { start, end } = range;
        let before_end = if *end < blocks { format!(" AND ctid < '({end},0)'") } else { String::new() };
        format!("FROM {table} AS lkp_source({names}) WHERE ctid >= '({start},0)'{before_end}")
    };
    let fetch = |odbc: &mut Odbc, range: &Range<usize>, page: &mut Vec<u8>| {
        if range.start >= blocks {
            return Ok(());
        }
        odbc.query(&format!("SELECT {aggregates} {}", from(range)), &[], &mut |row| {
            row.clone_into(page);
            Ok(())
        })
    };
    let (mut range, mut page, mut next_page) = (0..1, Vec::new(), Vec::new());
    fetch(odbc, &range, &mut page)?;
    while range.start < blocks {
        let fitting = PAGE_BYTES * range.len() / page.len().max(1);
        let next = range.end..range.end + fitting.clamp(1, MOST_BLOCKS.min(8 * range.len()));
        let (is_unpacked, fetched) = alongside(|| unpack(&page, fields, each), || fetch(odbc, &next, &mut next_page));
        if !fetched.and(is_unpacked)? {
            return Ok(Some(from(&(range.start..blocks))));
        }
        range = next;
        std::mem::swap(&mut page, &mut next_page);
    }
    Ok(None)
}

/// The number of rows, the number of values that are not NULL, and all values of one column after the other.
fn aggregates(fields: &[Field]) -> String {
    let read = || fields.iter().enumerate().filter(|(_, field)| field.is_read);
    let columns = read().map(|(at, field)| {
        let value = match field.equality {
            // A cast would take the padding off a `char(n)`.
            Equality::Padded => format!("CASE WHEN c{at} IS NOT NULL THEN concat(c{at}) END"),
            _ => format!("CAST(c{at} AS text)"),
        };
        let mut value = format!("COALESCE({value}, chr({NULL}))");
        if matches!(field.stored, Type::String | Type::Binary | Type::Decimal { .. }) {
            // A compressed value may be far larger than its block, so it makes the range ambiguous instead.
            value = format!("CASE WHEN pg_column_compression(c{at}) IS NULL THEN {value} ELSE chr({SEPARATOR}) END");
        }
        // The columns may have collations that conflict.
        format!("string_agg({value}, chr({SEPARATOR})) COLLATE \"C\"")
    });
    let counts = String::from_iter(read().map(|(at, _)| format!(" + count(c{at})")));
    format!("count(*), 0{counts}, array_to_string(CAST(ARRAY[{}] AS text[]), chr({SEPARATOR}))", list(columns))
}

/// Gives `each` the rows of an answer to [`aggregates`]. Returns false, and gives none, if its text is ambiguous.
fn unpack(page: &[u8], fields: &[Field], each: EachFramedRow<'_>) -> Result<bool> {
    let mut cells = Cells(page);
    let mut number = || cells.take()?.and_then(plain_int).and_then(|it| usize::try_from(it).ok()).ok_or_else(garbled);
    let (rows, not_null) = (number()?, number()?);
    let (text, values) = (cells.take()?.unwrap_or_default(), rows * fields.iter().filter(|it| it.is_read).count());
    // Value number `nth` starts at `starts[nth]`, and ends just before the next one's separator.
    let ends = memchr::memchr_iter(SEPARATOR, text).chain((values > 0).then_some(text.len()));
    let starts = Vec::from_iter(std::iter::once(0).chain(ends.map(|end| end as u32 + 1)));
    if starts.len() != values + 1 || memchr::memchr_iter(NULL, text).count() + not_null != values {
        return Ok(false);
    }
    let mut row = Vec::new();
    for mut nth in 0..rows {
        row.clear();
        for field in fields {
            let value = field.is_read.then(|| &text[starts[nth] as usize..starts[nth + 1] as usize - 1]);
            push_cell(value.filter(|value| *value != [NULL]).as_slice(), &mut row);
            nth += rows * usize::from(field.is_read);
        }
        each(&row)?;
    }
    Ok(true)
}
