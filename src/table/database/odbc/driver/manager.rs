//! The C interface of the system's driver manager, with the names that the ODBC reference uses.
//!
//! The library is loaded at the first connection. So lkp builds and starts without it, and finds the drivers and data
//! sources that the system's other programs find. The crates for ODBC can only link it.

use std::ffi::c_void;
use std::sync::OnceLock;

use crate::platform::{ODBC_CHAR_SUFFIX, OdbcChar, OdbcLibrary};

pub type Handle = *mut c_void;
pub type Pointer = *mut c_void;
/// What a function returns.
pub type Code = i16;

pub const SUCCESS: Code = 0;
pub const SUCCESS_WITH_INFO: Code = 1;
pub const NO_DATA: Code = 100;
const ERROR: Code = -1;

pub const HANDLE_ENV: i16 = 1;
pub const HANDLE_DBC: i16 = 2;
pub const HANDLE_STMT: i16 = 3;

pub const ATTR_ODBC_VERSION: i32 = 200;
pub const OV_ODBC3: usize = 3;
pub const ATTR_AUTOCOMMIT: i32 = 102;
pub const ATTR_LOGIN_TIMEOUT: i32 = 103;
pub const ATTR_PARAM_STATUS_PTR: i32 = 20;
pub const ATTR_PARAMSET_SIZE: i32 = 22;
pub const ATTR_ROW_STATUS_PTR: i32 = 25;
pub const ATTR_ROWS_FETCHED_PTR: i32 = 26;
pub const ATTR_ROW_ARRAY_SIZE: i32 = 27;

pub const COMMIT: i16 = 0;
pub const ROLLBACK: i16 = 1;
pub const DRIVER_NOPROMPT: u16 = 0;
pub const PARAM_INPUT: i16 = 1;
pub const DESC_TYPE_NAME: u16 = 14;
pub const POSITION: u16 = 0;
pub const LOCK_NO_CHANGE: u16 = 0;
/// The length of a value that is NULL.
pub const NULL_DATA: isize = -1;
/// The length of text that ends with a NUL.
pub const NTS: i16 = -3;

/// What lkp asks `SQLGetInfo`.
#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Info {
    DriverName = 6,
    DbmsName = 17,
    DbmsVersion = 18,
    IdentifierCase = 28,
    IdentifierQuoteChar = 29,
    TransactionCapable = 46,
}

/// How a value is laid out in lkp's buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i16)]
pub enum CType {
    Char = 1,
    WChar = -8,
    Binary = -2,
    Bit = -7,
    SBigInt = -25,
    Double = 8,
    Date = 91,
    Timestamp = 93,
}

/// The types of columns and parameters. A driver may report others of its own.
pub mod sql_type {
    pub const CHAR: i16 = 1;
    pub const NUMERIC: i16 = 2;
    pub const DECIMAL: i16 = 3;
    pub const INTEGER: i16 = 4;
    pub const SMALLINT: i16 = 5;
    pub const FLOAT: i16 = 6;
    pub const REAL: i16 = 7;
    pub const DOUBLE: i16 = 8;
    pub const VARCHAR: i16 = 12;
    pub const DATE: i16 = 91;
    pub const TIMESTAMP: i16 = 93;
    pub const LONGVARCHAR: i16 = -1;
    pub const BINARY: i16 = -2;
    pub const VARBINARY: i16 = -3;
    pub const LONGVARBINARY: i16 = -4;
    pub const BIGINT: i16 = -5;
    pub const TINYINT: i16 = -6;
    pub const BIT: i16 = -7;
    pub const WCHAR: i16 = -8;
    pub const WVARCHAR: i16 = -9;
    pub const WLONGVARCHAR: i16 = -10;
    pub const GUID: i16 = -11;
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// Loads the library, which then stays loaded. The error is the loader's message.
pub fn load() -> Result<(), String> {
    if FUNCTIONS.get().is_none() {
        let _ = FUNCTIONS.set(Functions::find(&OdbcLibrary::load()?)?);
    }
    Ok(())
}

/// Declares functions of the library. Until it is [loaded](load), each of them fails. An expression after `+` ends
/// the name that the library has for a function.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $ty:ty),* $(,)?) $(+ $suffix:expr)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "system" fn($($ty),*) -> Code,)*
        }

        impl Functions {
            fn find(library: &OdbcLibrary) -> Result<Self, String> {
                // SAFETY: The library stays loaded, and each type is the standard's.
                unsafe {
                    Ok(Self {
                        $($name: std::mem::transmute::<Pointer, unsafe extern "system" fn($($ty),*) -> Code>(
                            library.function(&[stringify!($name) $(, $suffix)?].concat())?,
                        ),)*
                    })
                }
            }
        }

        $(#[allow(non_snake_case, clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $ty),*) -> Code {
            // SAFETY: The caller vouches for the arguments.
            FUNCTIONS.get().map_or(ERROR, |functions| unsafe { (functions.$name)($($argument),*) })
        })*
    };
}

functions! {
    fn SQLAllocHandle(kind: i16, parent: Handle, handle: *mut Handle);
    fn SQLFreeHandle(kind: i16, handle: Handle);
    fn SQLGetDiagRec(
        kind: i16, handle: Handle, record: i16, state: *mut OdbcChar, number: *mut i32,
        text: *mut OdbcChar, room: i16, len: *mut i16,
    ) + ODBC_CHAR_SUFFIX;
    fn SQLSetEnvAttr(environment: Handle, attribute: i32, value: Pointer, len: i32);

    fn SQLSetConnectAttr(connection: Handle, attribute: i32, value: Pointer, len: i32);
    fn SQLDriverConnect(
        connection: Handle, window: Pointer, text: *const OdbcChar, text_len: i16,
        completed: *mut OdbcChar, room: i16, len: *mut i16, prompt: u16,
    ) + ODBC_CHAR_SUFFIX;
    fn SQLDisconnect(connection: Handle);
    fn SQLGetInfo(connection: Handle, info: Info, answer: Pointer, room: i16, len: *mut i16);
    fn SQLEndTran(kind: i16, handle: Handle, how: i16);

    fn SQLSetStmtAttr(statement: Handle, attribute: i32, value: Pointer, len: i32);
    fn SQLBindParameter(
        statement: Handle, number: u16, direction: i16, c_type: CType, sql_type: i16, size: usize, scale: i16,
        values: Pointer, width: isize, lengths: *mut isize,
    );
    fn SQLPrepare(statement: Handle, sql: *const u8, len: i32);
    fn SQLPrepareW(statement: Handle, sql: *const u16, len: i32);
    fn SQLExecDirect(statement: Handle, sql: *const u8, len: i32);
    fn SQLExecDirectW(statement: Handle, sql: *const u16, len: i32);
    fn SQLNumParams(statement: Handle, count: *mut i16);
    fn SQLRowCount(statement: Handle, count: *mut isize);
    fn SQLMoreResults(statement: Handle);
    fn SQLStatistics(
        statement: Handle, catalog: *const OdbcChar, catalog_len: i16, schema: *const OdbcChar, schema_len: i16,
        table: *const OdbcChar, table_len: i16, which: u16, accuracy: u16,
    ) + ODBC_CHAR_SUFFIX;

    fn SQLNumResultCols(statement: Handle, count: *mut i16);
    fn SQLDescribeCol(
        statement: Handle, number: u16, name: *mut u8, room: i16, len: *mut i16,
        sql_type: *mut i16, size: *mut usize, scale: *mut i16, nullable: *mut i16,
    );
    fn SQLDescribeColW(
        statement: Handle, number: u16, name: *mut u16, room: i16, len: *mut i16,
        sql_type: *mut i16, size: *mut usize, scale: *mut i16, nullable: *mut i16,
    );
    fn SQLColAttribute(
        statement: Handle, number: u16, field: u16, text: Pointer, room: i16, len: *mut i16, value: *mut isize,
    );
    fn SQLBindCol(statement: Handle, number: u16, c_type: CType, values: Pointer, width: isize, lengths: *mut isize);
    fn SQLFetch(statement: Handle);
    fn SQLSetPos(statement: Handle, row: usize, operation: u16, lock: u16);
    fn SQLGetData(statement: Handle, number: u16, c_type: CType, value: Pointer, room: isize, len: *mut isize);
}
