//! Streams a source. The drivers of PostgreSQL and MariaDB hold a whole result in memory, so lkp asks those for pages.

use super::catalog::unique_indexes;
use super::product::Product;
use super::{Odbc, packed, postgres};
use crate::error::Result;
use crate::table::database::connection::{Connection, EachFramedRow, all_of, list};
use crate::table::database::dialect::Dialect;
use crate::table::database::field::{Cells, Field};
use crate::table::database::source::Select;
use crate::value::{Arena, Datum, Type, Value};

/// About how much of a result the driver is to hold.
const PAGE_BYTES: usize = 1 << 20;

pub(super) fn scan(odbc: &mut Odbc, select: &Select, fields: &[Field], each: EachFramedRow<'_>) -> Result<()> {
    let wanted = Vec::from_iter(fields.iter().map(|field| field.is_read));
    let key = match &select.table {
        Some(table) if odbc.server.product == Product::MySql => paging_key(odbc, table, fields)?,
        _ => None,
    };
    if odbc.server.product == Product::MySql {
        // All pages must see the table as it was at one moment.
        odbc.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", &[])?;
    }
    let packable =
        if odbc.server.product == Product::Postgres { packed::table_of(odbc, select, fields)? } else { None };
    // The transaction is rolled back, in case the query calls something that writes.
    let has_transactions = odbc.server.has_transactions;
    has_transactions.then(|| odbc.begin()).transpose()?;
    match key {
        _ if odbc.server.product == Product::Postgres => {
            postgres::scan(odbc, select, packable.as_deref(), fields, each)?
        }
        Some(key) => by_key(odbc, select, fields, (&key, wanted), each)?,
        None => odbc.link.query(&select.sql, &select.datums(), &wanted, each)?,
    }
    has_transactions.then(|| odbc.roll_back()).transpose().map(drop)
}

/// Calls `page` with a number of rows until it gives `each` fewer. The number follows the size of the rows so far.
pub(super) fn for_each_page(
    each: EachFramedRow<'_>,
    mut page: impl FnMut(usize, EachFramedRow<'_>) -> Result<()>,
) -> Result<()> {
    let mut asked = 16;
    loop {
        let (mut rows, mut bytes) = (0, 0);
        page(asked, &mut |row| {
            (rows, bytes) = (rows + 1, bytes + row.len());
            each(row)
        })?;
        if rows < asked {
            return Ok(());
        }
        asked = (PAGE_BYTES * rows / bytes.max(1)).clamp(1, 8 * asked);
    }
}

/// The columns of the primary key, if each of their values compares as it sorts. An ENUM or a FLOAT does not.
fn paging_key(odbc: &mut Odbc, table: &str, fields: &[Field]) -> Result<Option<Vec<usize>>> {
    let is_usable = |field: &Field| match field.stored {
        Type::Int | Type::Decimal { .. } | Type::Date | Type::Timestamp => field.native != "year",
        _ => ["varchar", "varbinary", "binary"].contains(&field.native.as_str()),
    };
    let place = |name: &String| fields.iter().position(|field| field.name == *name && is_usable(field));
    Ok(unique_indexes(odbc, table)?.get("PRIMARY").and_then(|names| names.iter().map(place).collect()))
}

/// Each page starts after the last key of the one before.
fn by_key(
    odbc: &mut Odbc,
    select: &Select,
    fields: &[Field],
    (key, mut wanted): (&[usize], Vec<bool>),
    each: EachFramedRow<'_>,
) -> Result<()> {
    key.iter().for_each(|&at| wanted[at] = true);
    let names = Vec::from_iter(key.iter().map(|&at| odbc.quote(&fields[at].name)));
    let later_in = |last: usize| {
        let variable = |nth: usize| odbc.key_variable(&fields[key[nth]], nth + 1);
        all_of(
            (0..=last).map(|nth| format!("{} {} {}", names[nth], if nth == last { '>' } else { '=' }, variable(nth))),
        )
    };
    let (later, mut last_row) = (Vec::from_iter((0..key.len()).map(later_in)).join(" OR "), Vec::new());
    for_each_page(each, |rows, each| {
        let last_key = if last_row.is_empty() { Vec::new() } else { key_of(&last_row, fields, key)? };
        let values = Vec::from_iter((1..=last_key.len()).flat_map(|len| &last_key[..len]).map(Value::datum));
        let condition = if values.is_empty() { "1 = 1" } else { &later };
        let sql = format!("{} WHERE {condition} ORDER BY {} LIMIT {rows}", select.sql, list(names.iter().cloned()));
        odbc.link.query(&sql, &values, &wanted, &mut |row| {
            row.clone_into(&mut last_row);
            each(row)
        })
    })
}

/// A value that lkp cannot read, such as the date 0000-00-00, goes back to the server as the text that it came as.
fn key_of(row: &[u8], fields: &[Field], key: &[usize]) -> Result<Vec<Value>> {
    let (mut cells, arena) = (Cells(row), Arena::new());
    let cells = fields.iter().map(|_| cells.take()).collect::<Result<Vec<_>>>()?;
    let value = |&at: &usize| {
        let bytes = cells[at].unwrap_or_default();
        (fields[at].decode)(bytes, fields[at].stored, &arena).unwrap_or(Datum::String(bytes)).to_value()
    };
    Ok(key.iter().map(value).collect())
}
