//! What only PostgreSQL needs. Its driver is slow for each value, so rows come as one text, and go as one for each column.

use super::link::{Kind, ResultColumn};
use super::scan::for_each_page;
use super::{Odbc, packed};
use crate::error::Result;
use crate::table::database::connection::{Connection, EachFramedRow, list, text};
use crate::table::database::dialect::Dialect;
use crate::table::database::field::{Cells, Field, garbled};
use crate::table::database::postgres_text::{push_element, split_record};
use crate::table::database::source::Select;
use crate::table::database::target::{Target, TargetColumn};
use crate::value::{Datum, Type};

/// Asks the server for the types, because the driver takes every one that it does not know for text.
pub(super) fn name_types(odbc: &mut Odbc, select: &Select, columns: &mut [ResultColumn]) -> Result<()> {
    // COALESCE gives a domain the type that it is based on. Only a query that does not write can stand in here.
    let types = list((0..columns.len()).map(|at| format!("pg_typeof(COALESCE(c{at}, NULL))")));
    let sql = format!(
        "{} SELECT format_type(id, -1), CAST(typtype = 'e' OR typname = 'citext' AS int) \
         FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM lkp_source LIMIT 0) AS nothing ON true, \
         unnest(CAST(ARRAY[{types}] AS oid[])) WITH ORDINALITY AS types(id, place) JOIN pg_type ON pg_type.oid = id ORDER BY place",
        select.with_clause(columns.len())
    );
    for (column, [name, is_text]) in columns.iter_mut().zip(odbc.texts(&sql, &select.datums())?) {
        // These are the driver's guesses for a type without a size, as `POSTGRES_DRIVER` sets them.
        if name == "numeric" && column.kind != Kind::Decimal || name == "bpchar" && column.size == 4000 {
            column.size = 0;
        }
        column.kind = match name.as_str() {
            "boolean" => Kind::Bit,
            "smallint" | "integer" | "bigint" => Kind::Int,
            "numeric" => Kind::Decimal,
            "real" => Kind::Single,
            "double precision" => Kind::Double,
            "date" => Kind::Date,
            "timestamp without time zone" | "timestamp with time zone" => Kind::Timestamp,
            "bytea" => Kind::Binary,
            "bpchar" => Kind::PaddedText,
            "uuid" => Kind::Uuid,
            "text" | "character varying" | "name" | "\"char\"" | "json" | "jsonb" | "xml" => Kind::Text,
            _ if is_text == "1" => Kind::Text,
            _ => Kind::Other,
        };
        column.type_name = name;
    }
    Ok(())
}

/// Streams a source, in a transaction that has had no statement. `packable` is its table if that [can be
/// packed](packed::table_of), and all that is not packed comes through a cursor.
pub(super) fn scan(
    odbc: &mut Odbc,
    select: &Select,
    packable: Option<&str>,
    fields: &[Field],
    each: EachFramedRow<'_>,
) -> Result<()> {
    let blocks = packable.map(|table| packed::hold(odbc, table)).transpose()?.flatten();
    // A scan that joins another one midway would return an unchanged table in another order.
    for setting in ["transaction_read_only = on", "synchronize_seqscans = off", "cursor_tuple_fraction = 1"] {
        odbc.execute(&format!("SET LOCAL {setting}"), &[])?;
    }
    let (with, from) = match packable.zip(blocks) {
        None => (select.with_clause(fields.len()), "FROM lkp_source".to_owned()),
        Some((table, blocks)) => match packed::scan(odbc, table, blocks, fields, each)? {
            None => return Ok(()),
            Some(rest) => (String::new(), rest),
        },
    };
    let selected = fields.iter().enumerate().map(|(at, field)| match field.stored {
        // Within a row, a value is written as a cast to text would write it.
        ty if ty != Type::String && field.is_read => format!("c{at}"),
        _ => odbc.selected(field, &format!("c{at}")),
    });
    let sql = format!("DECLARE lkp_rows NO SCROLL CURSOR FOR {with} SELECT ROW({}) {from}", list(selected));
    odbc.execute(&sql, &select.datums())?;
    let (mut cells, mut scratch) = (Vec::new(), Vec::new());
    for_each_page(each, |rows, each| {
        odbc.query(&format!("FETCH {rows} FROM lkp_rows"), &[], &mut |row| {
            cells.clear();
            Cells(row).take()?.and_then(|record| split_record(record, &mut scratch, &mut cells)).ok_or_else(garbled)?;
            each(&cells)
        })
    })
}

/// Spares the server the page faults that are otherwise about a tenth of its time for statements with long texts.
///
/// After each statement, glibc gives the freed memory back to the system, unless the process has once freed a block that
/// is half as large (see `M_MMAP_THRESHOLD` in mallopt(3)). This makes and frees such a block.
pub(super) fn keep_freed_memory(odbc: &mut Odbc) -> Result<()> {
    odbc.texts::<1>("SELECT octet_length(repeat(repeat('x', 1000), 4000))", &[]).map(drop)
}

/// Binds each column as one array of the server's own. The types have no lengths, so no cast can cut a value.
pub(super) fn insert(odbc: &mut Odbc, target: &Target, rows: &[&[Datum<'_>]]) -> Result<()> {
    let unnested = target.terms(TargetColumn::is_inserted, |_, TargetColumn { field, .. }| match field.stored {
        Type::String => format!("CAST(unnest(CAST(? AS text[])) AS {})", field.native),
        _ => format!("unnest(CAST(? AS {}[]))", field.native),
    });
    let array = |at: usize| {
        let mut array = Vec::with_capacity(16 * rows.len());
        array.push(b'{');
        rows.iter().for_each(|row| push_element(row[at], &mut array));
        array.pop();
        array.push(b'}');
        array
    };
    let arrays = Vec::from_iter((0..target.columns.len()).filter(|&at| target.columns[at].is_inserted()).map(array));
    let sql = format!(
        "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {}",
        target.table,
        target.inserted_columns(),
        list(unnested)
    );
    odbc.execute(&sql, &Vec::from_iter(arrays.iter().map(|array| Datum::String(array)))).map(drop)
}

/// The places of the columns that the output gives values to and that own a rising sequence, each with that sequence and with whether
/// this user may set it.
fn sequences(odbc: &mut Odbc, target: &Target) -> Result<Vec<(usize, String, bool)>> {
    let sql = "SELECT attname, CAST(CAST(seqrelid AS regclass) AS text), \
                 CAST(has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'USAGE, SELECT') AS int) \
               FROM pg_attribute JOIN pg_depend ON refclassid = CAST('pg_class' AS regclass) AND classid = refclassid \
                 AND refobjid = attrelid AND refobjsubid = attnum JOIN pg_sequence ON seqrelid = objid \
               WHERE attrelid = to_regclass(?) AND seqincrement > 0 AND NOT seqcycle";
    let is_given = |column: &TargetColumn| target.mode.inserts() || target.mode.updates() && column.is_updated();
    let of_column = |[name, sequence, may_set]: [String; 3]| {
        Some((
            target.columns.iter().position(|column| column.field.name == name && is_given(column))?,
            sequence,
            may_set == "1",
        ))
    };
    Ok(odbc.texts(sql, &[text(&target.table)])?.into_iter().filter_map(of_column).collect())
}

pub(super) fn sequence_warnings(odbc: &mut Odbc, target: &Target) -> Result<Vec<String>> {
    let warning = |(_, name, _)| {
        format!(
            "this user may not advance the sequence {name}, which may later repeat a value that lkp has written; \
             GRANT USAGE, UPDATE ON SEQUENCE {name} allows it"
        )
    };
    Ok(sequences(odbc, target)?.into_iter().filter(|(.., may_set)| !may_set).map(warning).collect())
}

/// Advances the sequences past the values of `row`, or else past all in the table. Otherwise the next insert that leaves a
/// column to the database would repeat a value that lkp has written. Returns whether there are any such sequences.
pub(super) fn advance_sequences(odbc: &mut Odbc, target: &Target, row: Option<&[Datum<'_>]>) -> Result<bool> {
    let sequences = sequences(odbc, target)?;
    for (at, sequence, _) in sequences.iter().filter(|(.., may_set)| *may_set) {
        let (highest, values) = match row {
            Some(row) => ("CAST(? AS int8) AS highest".to_owned(), vec![row[*at], text(sequence)]),
            None => {
                let (column, table) = (&target.columns[*at].quoted, &target.table);
                (format!("CAST(max({column}) AS int8) AS highest FROM {table}"), vec![text(sequence)])
            }
        };
        let sql = format!(
            "SELECT setval(seqrelid, GREATEST(highest, nextval(seqrelid))) \
             FROM pg_sequence, (SELECT {highest}) AS written WHERE seqrelid = to_regclass(?) AND highest <= seqmax \
               AND highest > COALESCE(pg_sequence_last_value(seqrelid), seqmin - 1)"
        );
        odbc.execute(&sql, &values)?;
    }
    Ok(!sequences.is_empty())
}
