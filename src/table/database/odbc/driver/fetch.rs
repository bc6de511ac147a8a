//! The rows of a result, fetched in arrays where that cannot cut a value.
//!
//! Most drivers cannot give a value again once it has not fitted its array, and MariaDB's even drops the rows after it.
//! So a result that has a column of unknown or great length comes a row at a time, and that column in pieces.

use std::io::Write;

use super::Habits;
use super::manager::{self, CType, Pointer};
use super::parameters::Array;
use super::statement::{FAILED, Statement};
use crate::error::{Error, Result};
use crate::table::database::connection::EachFramedRow;
use crate::table::database::field::{garbled, push_cell};
use crate::table::database::odbc::link::{Failure, Kind, ResultColumn};
use crate::table::database::odbc::product::Product;

/// About how much the arrays of a result may take.
const ARRAY_BYTES: usize = 512 << 10;
const MOST_ROWS: usize = 1024;
/// A column of more characters than this is fetched in pieces.
const LONG: usize = 4000;
/// The width of a long column's array, if a longer value can be fetched again.
const USUAL_BYTES: usize = 1024;
const PIECE_BYTES: usize = 32 << 10;
const MOST_VALUE_BYTES: usize = 1 << 30;

/// How a column is fetched.
#[derive(Clone, Copy)]
struct Plan {
    c_type: CType,
    is_single: bool,
    /// How many bytes any of its values fits in, if that is known.
    width: Option<usize>,
}

impl Plan {
    fn of(column: &ResultColumn, habits: &Habits) -> Self {
        let size = Some(column.size).filter(|size| (1..=LONG).contains(size));
        // The text of a date keeps what is no date, such as 0000-00-00. Other drivers spell it by the user's locale.
        let has_iso_text = matches!(habits.product, Product::MySql | Product::Postgres);
        let (c_type, width) = match column.kind {
            Kind::Bit => (CType::Bit, Some(1)),
            Kind::Single | Kind::Double => (CType::Double, Some(8)),
            Kind::Int => (CType::Char, Some(32)),
            Kind::Decimal => (CType::Char, Some(column.size.min(LONG) + 176)),
            Kind::Date | Kind::Timestamp if has_iso_text => (CType::Char, Some(48)),
            Kind::Date | Kind::Timestamp => (CType::Timestamp, Some(16)),
            Kind::Binary => (CType::Binary, size.map(|size| size + 8)),
            // Any character takes at most four bytes in either encoding.
            kind => {
                let width = size.filter(|_| kind != Kind::Other).map(|size| 4 * size + 8);
                (if habits.is_wide { CType::WChar } else { CType::Char }, width)
            }
        };
        Self { c_type, is_single: column.kind == Kind::Single, width }
    }

    /// How many bytes of a slot the driver keeps for the NUL that ends text. Values of a fixed size have no such number.
    fn terminator(self) -> Option<usize> {
        match self.c_type {
            CType::Char => Some(1),
            CType::WChar => Some(2),
            CType::Binary => Some(0),
            _ => None,
        }
    }

    /// The value in a slot, unless it did not fit. `length` is not that of NULL.
    fn whole(self, slot: &[u8], length: isize) -> Option<&[u8]> {
        let Some(terminator) = self.terminator() else { return Some(slot) };
        slot[..slot.len() - terminator].get(..usize::try_from(length).ok()?)
    }

    fn push(self, value: &[u8], scratch: &mut Vec<u8>, row: &mut Vec<u8>) -> Result<()> {
        scratch.clear();
        let written = match self.c_type {
            CType::Char | CType::Binary => {
                push_cell(&[value], row);
                return Ok(());
            }
            CType::WChar => {
                for character in char::decode_utf16(value.as_chunks().0.iter().map(|&unit| u16::from_ne_bytes(unit))) {
                    // Half a surrogate pair becomes a byte that is not UTF-8, and so an error of its row.
                    match character {
                        Ok(character) => scratch.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
                        Err(_) => scratch.push(0xFF),
                    }
                }
                Ok(())
            }
            CType::Bit => write!(scratch, "{}", value.first().ok_or_else(garbled)?),
            CType::Double => match f64::from_ne_bytes(*value.first_chunk().ok_or_else(garbled)?) {
                // A `real` stands for the digits that it prints as: 0.1, and not 0.10000000149011612.
                number if self.is_single => write!(scratch, "{:e}", number as f32),
                number => write!(scratch, "{number:e}"),
            },
            _ => {
                let (parts, fraction) = value.split_first_chunk::<12>().ok_or_else(garbled)?;
                let [year, month, day, hour, minute, second] =
                    std::array::from_fn(|at| i16::from_ne_bytes([parts[2 * at], parts[2 * at + 1]]));
                let nanos = u32::from_ne_bytes(*fraction.first_chunk().ok_or_else(garbled)?);
                write!(scratch, "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{nanos:09}")
            }
        };
        written.map_err(|_| garbled())?;
        push_cell(&[scratch], row);
        Ok(())
    }
}

pub(super) fn fetch(mut statement: Statement<'_>, wanted: &[bool], each: EachFramedRow<'_>) -> Result<()> {
    let (habits, raw) = (statement.habits, statement.raw());
    let plan = |(at, column)| (wanted.get(at) != Some(&false)).then(|| Plan::of(column, habits));
    let plans = Vec::from_iter(statement.columns(false).map_err(Failure::error)?.iter().enumerate().map(plan));
    bind(&mut statement, &plans).map_err(Failure::error)?;
    let (mut row, mut scratch, mut long, mut piece) = (Vec::new(), Vec::new(), Vec::new(), None);
    while fetch_next(&mut statement).map_err(Failure::error)? {
        let fetched = statement.fetched[0];
        if statement.statuses.get(..fetched).ok_or_else(garbled)?.contains(&FAILED) {
            return Err(statement.handle.failure().error());
        }
        for nth in 0..fetched {
            row.clear();
            let mut bound = 0;
            for (plan, number) in plans.iter().zip(1..=u16::MAX) {
                let Some(plan) = *plan else {
                    push_cell(&[], &mut row);
                    continue;
                };
                bound += 1;
                if let Some(array) = statement.results.get_mut(bound - 1) {
                    let length = array.lengths[nth];
                    if length == manager::NULL_DATA {
                        push_cell(&[], &mut row);
                        continue;
                    }
                    if let Some(value) = plan.whole(array.slot(nth), length) {
                        plan.push(value, &mut scratch, &mut row)?;
                        continue;
                    }
                    if !habits.can_fetch_again {
                        return Err(Error::job(format!(
                            "a value in column {number} is longer than the driver says it can be"
                        ))
                        .with_hint("cast the column to a longer type in a `query`"));
                    }
                    // SAFETY: The handle is live, and the row is one of those fetched.
                    let code = unsafe { manager::SQLSetPos(raw, nth + 1, manager::POSITION, manager::LOCK_NO_CHANGE) };
                    statement.handle.check(code).map_err(Failure::error)?;
                }
                let piece = piece.get_or_insert_with(|| Array::new(CType::Binary, PIECE_BYTES, 1));
                match get_in_pieces(&statement, number, plan, piece, &mut long)? {
                    true => plan.push(&long, &mut scratch, &mut row)?,
                    false => push_cell(&[], &mut row),
                }
            }
            each(&row)?;
        }
    }
    Ok(())
}

/// Returns false after the last row.
fn fetch_next(statement: &mut Statement<'_>) -> Result<bool, Failure> {
    // For a BIT that is not NULL, MariaDB's driver sets no length, and so would leave an earlier row's mark of NULL.
    statement.results.iter_mut().for_each(|array| array.lengths.fill(0));
    // SAFETY: The handle is live, and all that is bound belongs to the statement.
    statement.handle.check(unsafe { manager::SQLFetch(statement.raw()) })
}

/// Binds the wanted columns up to the first long one. A driver need not give pieces of a column before a bound one.
fn bind(statement: &mut Statement<'_>, plans: &[Option<Plan>]) -> Result<(), Failure> {
    let wanted = || plans.iter().zip(1..=u16::MAX).filter_map(|(plan, number)| Some((number, (*plan)?)));
    // The long values of a result with a single row may have the room of all the arrays.
    let long_columns = wanted().filter(|(_, plan)| plan.width.is_none()).count().max(1);
    let usual = statement.habits.can_fetch_again.then(|| match statement.row_count() {
        1 => USUAL_BYTES.max(ARRAY_BYTES / long_columns / 8 * 8),
        _ => USUAL_BYTES,
    });
    let bound = Vec::from_iter(wanted().map_while(|(number, plan)| Some((number, plan.c_type, plan.width.or(usual)?))));
    let rows = match bound.len() == wanted().count() {
        true => (ARRAY_BYTES / (1 + bound.iter().map(|(.., width)| width + 8).sum::<usize>())).clamp(1, MOST_ROWS),
        false => 1,
    };
    statement.statuses = vec![0; rows];
    let (statuses, fetched) = (statement.statuses.as_mut_ptr().cast(), statement.fetched.as_mut_ptr().cast());
    // SAFETY: There is a status for each row, and both buffers belong to the statement. Each array gets as many slots.
    unsafe {
        statement.set(manager::ATTR_ROW_STATUS_PTR, statuses)?;
        statement.set(manager::ATTR_ROWS_FETCHED_PTR, fetched)?;
        statement.set(manager::ATTR_ROW_ARRAY_SIZE, rows as Pointer)?;
    }
    for (number, c_type, width) in bound {
        let array = statement.results.push_mut(Array::new(c_type, width, rows));
        let (values, lengths) = (array.values(), array.lengths.as_mut_ptr());
        // SAFETY: The array belongs to the statement, which neither moves nor frees its contents before its handle.
        let code = unsafe { manager::SQLBindCol(statement.raw(), number, c_type, values, width as isize, lengths) };
        statement.handle.check(code)?;
    }
    Ok(())
}

/// Returns false for NULL.
fn get_in_pieces(
    statement: &Statement<'_>,
    number: u16,
    plan: Plan,
    piece: &mut Array,
    value: &mut Vec<u8>,
) -> Result<bool> {
    value.clear();
    loop {
        let mut length = 0;
        // SAFETY: The handle is live, and the call is given the room of the piece, which is aligned for any type.
        let code = unsafe {
            manager::SQLGetData(
                statement.raw(),
                number,
                plan.c_type,
                piece.values(),
                PIECE_BYTES as isize,
                &raw mut length,
            )
        };
        if !statement.handle.check(code).map_err(Failure::error)? {
            return Ok(true);
        }
        if length == manager::NULL_DATA {
            return Ok(false);
        }
        let Some(terminator) = plan.terminator() else {
            value.extend_from_slice(&piece.slot(0)[..16]);
            return Ok(true);
        };
        if let Some(rest) = plan.whole(piece.slot(0), length) {
            value.extend_from_slice(rest);
            return Ok(true);
        }
        if code != manager::SUCCESS_WITH_INFO {
            return Err(garbled());
        }
        value.extend_from_slice(&piece.slot(0)[..PIECE_BYTES - terminator]);
        if value.len() > MOST_VALUE_BYTES {
            return Err(Error::data(format!("a value in column {number} is longer than 1 GiB")));
        }
    }
}
