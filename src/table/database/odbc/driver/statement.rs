//! A statement, with the buffers that the driver points to.
//!
//! Each is run once and directly. PostgreSQL's driver cannot free a prepared statement in a transaction that has
//! failed, and then refuses the next one.

use std::ptr::{null, null_mut};

use super::manager::{self, Code, Handle, Pointer, sql_type};
use super::parameters::{Array, Bound};
use super::{Driver, Habits, Owned, c_text};
use crate::platform::to_odbc_text;
use crate::table::database::odbc::link::{Failure, Kind, ResultColumn};
use crate::table::database::odbc::product::Product;

/// `SQL_PARAM_ERROR` and `SQL_ROW_ERROR`.
pub(super) const FAILED: u16 = 5;

pub(super) struct Statement<'d> {
    /// It is the first field so that it is freed before the buffers are.
    pub handle: Owned,
    pub habits: &'d Habits,
    parameters: Vec<Array>,
    /// One for each column of the result that is bound.
    pub results: Vec<Array>,
    /// How each set of parameters, or each fetched row, has fared.
    pub statuses: Vec<u16>,
    /// Its one element is the number of rows that the last fetch has given.
    pub fetched: Vec<usize>,
}

impl<'d> Statement<'d> {
    pub fn new(driver: &'d Driver) -> Result<Self, Failure> {
        let handle = Owned::new(manager::HANDLE_STMT, Some(&driver.handle))?;
        Ok(Self {
            handle,
            habits: &driver.habits,
            parameters: vec![],
            results: vec![],
            statuses: vec![],
            fetched: vec![1],
        })
    }

    pub fn raw(&self) -> Handle {
        self.handle.1
    }

    /// # Safety
    /// If the attribute is a pointer, it must point into one of the statement's own buffers, of the right size.
    pub unsafe fn set(&self, attribute: i32, value: Pointer) -> Result<(), Failure> {
        // SAFETY: The handle is live, and the caller vouches for the value.
        self.handle.check(unsafe { manager::SQLSetStmtAttr(self.raw(), attribute, value, 0) }).map(drop)
    }

    pub fn bind(&mut self, Bound { arrays, rows }: Bound) -> Result<(), Failure> {
        let raw = self.raw();
        self.parameters = arrays;
        if rows > 1 {
            self.statuses = vec![0; rows];
            let statuses = self.statuses.as_mut_ptr().cast();
            // SAFETY: There is a status for each set.
            unsafe { self.set(manager::ATTR_PARAM_STATUS_PTR, statuses) }?;
            // SAFETY: Each array has this many values.
            unsafe { self.set(manager::ATTR_PARAMSET_SIZE, rows as Pointer) }?;
        }
        for (array, number) in self.parameters.iter_mut().zip(1..=u16::MAX) {
            let (values, lengths, width) = (array.values(), array.lengths.as_mut_ptr(), array.width as isize);
            let (ty, size, scale) = array.declared;
            // SAFETY: The arrays belong to the statement, which neither moves nor frees their contents before its handle.
            self.handle.check(unsafe {
                manager::SQLBindParameter(
                    raw,
                    number,
                    manager::PARAM_INPUT,
                    array.c_type,
                    ty,
                    size,
                    scale,
                    values,
                    width,
                    lengths,
                )
            })?;
        }
        Ok(())
    }

    fn send(&mut self, sql: &str, runs: bool) -> Code {
        let (raw, nul_ended) = (self.raw(), manager::NTS.into());
        if self.habits.is_wide {
            let text = Vec::from_iter(sql.encode_utf16().chain([0]));
            // SAFETY: The handle is live, the text ends with a NUL, and all that is bound belongs to the statement.
            unsafe {
                (if runs { manager::SQLExecDirectW } else { manager::SQLPrepareW })(raw, text.as_ptr(), nul_ended)
            }
        } else {
            let text = format!("{sql}\0");
            // SAFETY: As above.
            unsafe { (if runs { manager::SQLExecDirect } else { manager::SQLPrepare })(raw, text.as_ptr(), nul_ended) }
        }
    }

    /// Returns the number of placeholders.
    pub fn prepare(&mut self, sql: &str) -> Result<usize, Failure> {
        let (code, mut count) = (self.send(whole(sql)?, false), 0);
        self.handle.check(code)?;
        // SAFETY: The handle is live.
        self.handle.check(unsafe { manager::SQLNumParams(self.raw(), &raw mut count) })?;
        Ok(count.unsigned_abs().into())
    }

    pub fn run(&mut self, sql: &str) -> Result<(), Failure> {
        let code = self.send(whole(sql)?, true);
        self.handle.check(code).map(drop)
    }

    /// Runs a statement that writes, and returns how many rows it has changed.
    pub fn run_to_the_end(&mut self, sql: &str) -> Result<u64, Failure> {
        let (mut code, mut changed) = (self.send(whole(sql)?, true), 0);
        // Each set of an array may have a result of its own, and a trigger may add more. An error can be in any of them.
        for result in 0.. {
            if !self.handle.check(code)? && result > 0 {
                break;
            }
            // If only some sets of an array have failed, or a value was cut, the call itself reports a mere warning.
            if code == manager::SUCCESS_WITH_INFO {
                if self.statuses.contains(&FAILED) {
                    return Err(self.handle.failure());
                }
                // In a strict session, MySQL's "data truncated" is an error, although it has the state of a warning.
                let is_serious = |it: &Failure| {
                    it.state == "01004"
                        || matches!(it.state.get(..2), Some("22" | "23" | "40"))
                        || (self.habits.product, it.number) == (Product::MySql, 1265)
                };
                self.handle.diagnostics().find(is_serious).map_or(Ok(()), Err)?;
            }
            changed += self.row_count();
            // SAFETY: The handle is live.
            code = unsafe { manager::SQLMoreResults(self.raw()) };
        }
        if self.statuses.contains(&FAILED) { Err(self.handle.failure()) } else { Ok(changed) }
    }

    /// How many rows the statement has changed, or with some drivers how many its result has. It is 0 if that is unknown.
    pub fn row_count(&self) -> u64 {
        let mut count = 0;
        // SAFETY: The handle is live. A driver that has no count leaves it as it is.
        let _ = unsafe { manager::SQLRowCount(self.raw(), &raw mut count) };
        u64::try_from(count).unwrap_or(0)
    }

    pub fn list_unique_indexes(&mut self, schema: Option<&str>, table: &str) -> Result<(), Failure> {
        let (schema, table) = (schema.map(to_odbc_text), to_odbc_text(table));
        let nul_ended = manager::NTS;
        let (schema, schema_len) = schema.as_ref().map_or((null(), 0), |schema| (schema.as_ptr(), nul_ended));
        // SAFETY: The handle is live, and each name is null or ends with a NUL. The zeros ask for unique indexes, quickly.
        let code = unsafe {
            manager::SQLStatistics(self.raw(), null(), 0, schema, schema_len, table.as_ptr(), nul_ended, 0, 0)
        };
        self.handle.check(code).map(drop)
    }

    /// Leaves the names empty unless they are `named`.
    pub fn columns(&mut self, named: bool) -> Result<Vec<ResultColumn>, Failure> {
        let mut count = 0;
        // SAFETY: The handle is live.
        self.handle.check(unsafe { manager::SQLNumResultCols(self.raw(), &raw mut count) })?;
        (1..=count.unsigned_abs()).map(|number| self.column(number, named)).collect()
    }

    fn column(&self, number: u16, named: bool) -> Result<ResultColumn, Failure> {
        const ROOM: i16 = 1024;
        let (mut ty, mut size, mut scale, mut len) = (0, 0, 0, 0);
        let (mut narrow, mut wide, mut nullable) = ([0; ROOM as usize], [0; ROOM as usize], 0);
        let (raw, is_wide) = (self.raw(), self.habits.is_wide && named);
        // SAFETY: The handle is live, and the call is given the room of the name.
        self.handle.check(unsafe {
            let (len, ty, size, scale, nullable) =
                (&raw mut len, &raw mut ty, &raw mut size, &raw mut scale, &raw mut nullable);
            match is_wide {
                true => manager::SQLDescribeColW(raw, number, wide.as_mut_ptr(), ROOM, len, ty, size, scale, nullable),
                false => {
                    manager::SQLDescribeCol(raw, number, narrow.as_mut_ptr(), ROOM, len, ty, size, scale, nullable)
                }
            }
        })?;
        let name = match is_wide {
            true => String::from_utf16_lossy(wide.split(|&unit| unit == 0).next().unwrap_or_default()),
            false => c_text(&narrow),
        };
        let mut type_name = [0_u8; ROOM as usize];
        if named {
            // SAFETY: As above. A driver that has no name for the type leaves it empty.
            let _ = unsafe {
                manager::SQLColAttribute(
                    raw,
                    number,
                    manager::DESC_TYPE_NAME,
                    type_name.as_mut_ptr().cast(),
                    ROOM,
                    &raw mut len,
                    null_mut(),
                )
            };
        }
        // The size of a long type is often a driver's guess.
        let is_long = [sql_type::LONGVARCHAR, sql_type::WLONGVARCHAR, sql_type::LONGVARBINARY].contains(&ty);
        let size = if is_long { 0 } else { size };
        Ok(ResultColumn {
            name,
            kind: kind(ty, self.habits.product),
            size,
            scale,
            type_name: c_text(&type_name).to_lowercase(),
        })
    }
}

/// A driver would take a NUL character for the end of the statement.
fn whole(sql: &str) -> Result<&str, Failure> {
    let failure =
        || Failure { state: "42000".into(), number: 0, message: "a name or the query has a NUL character".into() };
    if sql.contains('\0') { Err(failure()) } else { Ok(sql) }
}

fn kind(ty: i16, product: Product) -> Kind {
    match ty {
        sql_type::CHAR | sql_type::WCHAR => Kind::PaddedText,
        sql_type::VARCHAR | sql_type::WVARCHAR => Kind::Text,
        sql_type::LONGVARCHAR | sql_type::WLONGVARCHAR => Kind::Text,
        sql_type::GUID => Kind::Uuid,
        sql_type::BIT => Kind::Bit,
        sql_type::TINYINT | sql_type::SMALLINT | sql_type::INTEGER | sql_type::BIGINT => Kind::Int,
        sql_type::NUMERIC | sql_type::DECIMAL => Kind::Decimal,
        // Oracle's driver calls a NUMBER without a precision a FLOAT, though it has up to 40 exact digits.
        sql_type::FLOAT if product == Product::Oracle => Kind::Decimal,
        sql_type::REAL => Kind::Single,
        sql_type::FLOAT | sql_type::DOUBLE => Kind::Double,
        sql_type::DATE => Kind::Date,
        sql_type::TIMESTAMP => Kind::Timestamp,
        sql_type::BINARY | sql_type::VARBINARY | sql_type::LONGVARBINARY => Kind::Binary,
        _ => Kind::Other,
    }
}
