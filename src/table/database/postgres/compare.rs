//! Asks for many rows at once whether a table has them.

use super::Postgres;
use super::write::Statements;
use crate::error::Result;
use crate::table::database::connection::{Connection, all_of, list};
use crate::table::database::field::{Cells, garbled};
use crate::table::database::postgres_text::push_element;
use crate::table::database::target::{Target, TargetColumn};
use crate::value::Datum;

/// Each value is cast to the type of its column first, so one that the column has rounded or padded is found.
pub(super) fn has_rows(postgres: &mut Postgres, target: &Target, rows: &[&[Datum<'_>]]) -> Result<Vec<bool>> {
    let types = postgres.column_types(&target.table)?;
    let value = |at: usize, column: &TargetColumn| format!("CAST(lkp_rows.v{at} AS {})", types[&column.field.name]);
    // Every type has a text, but not every type has `=`. The column's own collation may overlook an edit.
    let same = |at, it: &TargetColumn| {
        format!("lkp_target.{}::text COLLATE \"C\" IS NOT DISTINCT FROM {}::text", it.quoted, value(at, it))
    };
    let same_values = all_of(target.terms(|column| !column.is_key, same));
    let arrays = list((0..=target.columns.len()).map(|at| format!("${}::text::text[]", at + 1)));
    let names = list(target.terms(|_| true, |at, _| format!("v{at}")));

    let mut found = vec![false; rows.len()];
    // Only a key without NULL can be joined by hash, so the others get a query of their own.
    for key_has_null in [false, true] {
        let has_null =
            |row: &[Datum<'_>]| target.columns.iter().zip(row).any(|(it, value)| it.is_key && value.is_null());
        let mut texts = vec![b"{".to_vec(); target.columns.len() + 1];
        for (nth, row) in rows.iter().enumerate().filter(|(_, row)| has_null(row) == key_has_null) {
            for (&value, text) in [Datum::Int(nth as i64)].iter().chain(*row).zip(&mut texts) {
                push_element(value, text);
            }
        }
        if texts[0].len() == 1 {
            continue;
        }
        texts.iter_mut().filter_map(|text| text.last_mut()).for_each(|comma| *comma = b'}');
        let with_key = Statements::new(target, &value, key_has_null).rows;
        let sql = format!(
            "SELECT n FROM unnest({arrays}) AS lkp_rows(n, {names}) WHERE EXISTS (SELECT 1 {with_key} AND {same_values})"
        );
        postgres.query(&sql, &Vec::from_iter(texts.iter().map(|text| Datum::String(text))), &mut |row| {
            let nth = Cells(row).take()?.and_then(|text| str::from_utf8(text).ok()?.parse::<usize>().ok());
            *nth.and_then(|nth| found.get_mut(nth)).ok_or_else(garbled)? = true;
            Ok(())
        })?;
    }
    Ok(found)
}
