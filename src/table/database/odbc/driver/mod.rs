//! The calls to the driver manager. All unsafe code for them is in this folder.
#![allow(unsafe_code)]

mod fetch;
mod manager;
mod parameters;
mod statement;

use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use self::manager::{Code, Handle, Pointer};
pub(super) use self::manager::{Info, load};
use self::parameters::Arrays;
pub(super) use self::parameters::fraction_digits;
use self::statement::Statement;
use super::first_texts;
use super::link::{Failure, Link, ResultColumn};
use super::product::Product;
use crate::error::{Error, Result};
use crate::platform::{from_odbc_text, to_odbc_text};
use crate::table::database::connection::EachFramedRow;
use crate::value::Datum;

/// A handle of the driver manager's, which is freed on drop.
struct Owned(i16, Handle);

// SAFETY: ODBC lets any thread use a handle, and lkp uses each from one thread at a time.
unsafe impl Send for Owned {}

impl Owned {
    fn new(kind: i16, parent: Option<&Self>) -> Result<Self, Failure> {
        let mut handle = null_mut();
        // SAFETY: The parent is a live handle, or null for an environment.
        let code = unsafe { manager::SQLAllocHandle(kind, parent.map_or(null_mut(), |it| it.1), &raw mut handle) };
        match parent {
            _ if succeeded(code) => Ok(Self(kind, handle)),
            Some(parent) => Err(parent.failure()),
            None => Err(unexplained()),
        }
    }

    /// Returns false if the call had no data to give.
    fn check(&self, code: Code) -> Result<bool, Failure> {
        if succeeded(code) || code == manager::NO_DATA { Ok(code != manager::NO_DATA) } else { Err(self.failure()) }
    }

    /// For the handle of a connection.
    fn set(&self, attribute: i32, value: usize) -> Result<(), Failure> {
        // SAFETY: The handle is live, and both attributes that lkp sets are numbers.
        self.check(unsafe { manager::SQLSetConnectAttr(self.1, attribute, value as Pointer, 0) }).map(drop)
    }

    /// What the driver has to say about the last call.
    fn diagnostics(&self) -> impl Iterator<Item = Failure> {
        (1..=64).map_while(|record| {
            let (mut state, mut number, mut message, mut len) = ([0; 6], 0, vec![0; 4096], 0);
            let (state_at, message_at) = (state.as_mut_ptr(), message.as_mut_ptr());
            // SAFETY: The handle is live, a state has five characters, and the call is given the message's room.
            let code = unsafe {
                manager::SQLGetDiagRec(
                    self.0,
                    self.1,
                    record,
                    state_at,
                    &raw mut number,
                    message_at,
                    4096,
                    &raw mut len,
                )
            };
            succeeded(code).then(|| Failure {
                state: from_odbc_text(&state),
                number,
                message: tidy(&from_odbc_text(&message)),
            })
        })
    }

    /// The first error, which may come after warnings.
    fn failure(&self) -> Failure {
        let mut all = Vec::from_iter(self.diagnostics());
        all.sort_by_key(|failure| failure.state.starts_with("01") || failure.state.starts_with("00"));
        all.into_iter().next().unwrap_or_else(unexplained)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: The handle is live, and is not used again.
        let _ = unsafe { manager::SQLFreeHandle(self.0, self.1) };
    }
}

fn succeeded(code: Code) -> bool {
    code == manager::SUCCESS || code == manager::SUCCESS_WITH_INFO
}

fn unexplained() -> Failure {
    Failure { state: "HY000".into(), number: 0, message: "the ODBC driver failed, and gives no reason".into() }
}

fn c_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// A message on one line, without the bracketed names of the layers that it has passed.
fn tidy(mut message: &str) -> String {
    while let Some((_, rest)) = message.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        message = rest;
    }
    let message = message.split(";\nError while ").next().unwrap_or_default().trim_start_matches("ERROR: ");
    Vec::from_iter(message.split_whitespace()).join(" ")
}

/// How values cross the interface.
#[derive(Clone, Copy)]
pub(super) struct Habits {
    pub product: Product,
    /// Whether text is UTF-16. Narrow text is quicker, but only some drivers are known to keep it in UTF-8.
    pub is_wide: bool,
    /// Whether a value that did not fit its array can be fetched again.
    pub can_fetch_again: bool,
}

/// A connection.
pub(super) struct Driver {
    handle: Owned,
    pub habits: Habits,
}

/// The process's one environment. Its lock also makes connections wait for each other, because the driver manager reads
/// its files and loads a driver with little care for threads.
static ENVIRONMENT: Mutex<Option<Owned>> = Mutex::new(None);

impl Driver {
    /// The driver manager must be [loaded](load), and `text` shorter than 32 KiB.
    pub fn connect(text: &str) -> Result<Self, Failure> {
        let mut environment = ENVIRONMENT.lock().unwrap_or_else(PoisonError::into_inner);
        let environment = match &mut *environment {
            Some(environment) => environment,
            missing => {
                let new = Owned::new(manager::HANDLE_ENV, None)?;
                let version = manager::OV_ODBC3 as Pointer;
                // SAFETY: The handle is live, and the value is a number.
                new.check(unsafe { manager::SQLSetEnvAttr(new.1, manager::ATTR_ODBC_VERSION, version, 0) })?;
                missing.insert(new)
            }
        };
        let handle = Owned::new(manager::HANDLE_DBC, Some(environment))?;
        // A driver that has no such limit connects all the same.
        let _ = handle.set(manager::ATTR_LOGIN_TIMEOUT, 30);
        let (text, mut completed, mut len) = (to_odbc_text(text), [0; 4096], 0);
        let (connection, silent) = (handle.1, manager::DRIVER_NOPROMPT);
        // SAFETY: The handle is live, the text ends with a NUL, and the call is given the room of `completed`.
        let code = unsafe {
            let (text, nul_ended) = (text.as_ptr(), manager::NTS);
            manager::SQLDriverConnect(
                connection,
                null_mut(),
                text,
                nul_ended,
                completed.as_mut_ptr(),
                4096,
                &raw mut len,
                silent,
            )
        };
        handle.check(code)?;
        Ok(Self { handle, habits: Habits { product: Product::Plain, is_wide: true, can_fetch_again: false } })
    }

    /// All zeros if the driver does not know.
    fn info(&self, kind: Info) -> [u64; 64] {
        let (mut answer, mut len) = ([0_u64; 64], 0);
        // SAFETY: The handle is live, and the call is given less than the answer's room, which is aligned for a number.
        let _ = unsafe { manager::SQLGetInfo(self.handle.1, kind, answer.as_mut_ptr().cast(), 500, &raw mut len) };
        answer
    }

    pub fn text_info(&self, kind: Info) -> String {
        c_text(self.info(kind).map(u64::to_ne_bytes).as_flattened())
    }

    /// For the kinds that have 16 bits.
    pub fn number_info(&self, kind: Info) -> u16 {
        let [first, second, ..] = self.info(kind)[0].to_ne_bytes();
        u16::from_ne_bytes([first, second])
    }

    fn end_transaction(&self, how: i16) -> Result<bool, Failure> {
        // SAFETY: The handle is live.
        self.handle.check(unsafe { manager::SQLEndTran(manager::HANDLE_DBC, self.handle.1, how) })
    }

    fn statement(&self) -> Result<Statement<'_>, Failure> {
        Statement::new(self)
    }

    /// MariaDB's driver takes an error whose state is that of a warning, such as for a value that an ENUM lacks, for a
    /// warning. After an array it then reports plain success, although the server has taken back all of its rows.
    fn find_hidden_error(&self) -> Result<(), Failure> {
        let (mut statement, mut found) = (self.statement()?, None);
        statement.run("SHOW ERRORS")?;
        let fetched = fetch::fetch(statement, &[], &mut |row| {
            let [_, number, message] = first_texts(row)?;
            found.get_or_insert(Failure { state: "01000".into(), number: number.parse().unwrap_or(0), message });
            Ok(())
        });
        fetched.map_err(|error| Failure { message: error.message().to_owned(), ..unexplained() })?;
        found.map_or(Ok(()), Err)
    }

    fn with_values(&self, values: &[Datum<'_>]) -> Result<Statement<'_>, Failure> {
        let (mut statement, picked) = (self.statement()?, Vec::from_iter(0..values.len()));
        statement.bind(Arrays::new(&[values], &picked, self.habits).take(&[values]))?;
        Ok(statement)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // Some drivers would commit an open transaction. Either call fails if the connection is gone already.
        let _ = self.end_transaction(manager::ROLLBACK);
        let _waiting = ENVIRONMENT.lock();
        // SAFETY: The handle is live, and its statements, which borrow it, are freed.
        let _ = unsafe { manager::SQLDisconnect(self.handle.1) };
    }
}

impl Link for Driver {
    fn describe(&mut self, sql: &str, values: &[Datum<'_>]) -> Result<Vec<ResultColumn>> {
        let mut statement = self.with_values(values).map_err(Failure::error)?;
        if statement.prepare(sql).map_err(Failure::error)? != values.len() {
            return Err(Error::job("`query` has a `?`, which ODBC takes for a placeholder")
                .with_hint("write a parameter as $$name"));
        }
        statement.columns(true).map_err(Failure::error)
    }

    fn query(&mut self, sql: &str, values: &[Datum<'_>], wanted: &[bool], each: EachFramedRow<'_>) -> Result<()> {
        let mut statement = self.with_values(values).map_err(Failure::error)?;
        statement.run(sql).map_err(Failure::error)?;
        fetch::fetch(statement, wanted, each)
    }

    fn execute(&mut self, sql: &str, mut rows: &[&[Datum<'_>]], picked: &[usize]) -> Result<u64, Failure> {
        let (arrays, mut changed) = (Arrays::new(rows, picked, self.habits), 0);
        while !rows.is_empty() {
            let (mut statement, bound) = (self.statement()?, arrays.take(rows));
            let is_array = bound.rows > 1;
            rows = &rows[bound.rows..];
            statement.bind(bound)?;
            match statement.run_to_the_end(sql)? {
                0 if is_array && self.habits.product == Product::MySql => {
                    drop(statement);
                    self.find_hidden_error()?;
                }
                count => changed += count,
            }
        }
        Ok(changed)
    }

    fn begin(&mut self) -> Result<()> {
        self.handle.set(manager::ATTR_AUTOCOMMIT, 0).map_err(Failure::error)
    }

    fn end(&mut self, commits: bool) -> Result<()> {
        self.end_transaction(if commits { manager::COMMIT } else { manager::ROLLBACK }).map_err(Failure::error)?;
        // This would commit a transaction that is still open, so it must not follow a failure.
        self.handle.set(manager::ATTR_AUTOCOMMIT, 1).map_err(Failure::error)
    }

    fn unique_indexes(&mut self, schema: Option<&str>, table: &str, each: EachFramedRow<'_>) -> Result<()> {
        let mut statement = self.statement().map_err(Failure::error)?;
        statement.list_unique_indexes(schema, table).map_err(Failure::error)?;
        fetch::fetch(statement, &[], each)
    }
}
