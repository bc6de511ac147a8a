//! The ODBC driver manager unixODBC.

use std::ffi::{CStr, CString, c_void};

use crate::platform::OdbcManager;

const NAME: &CStr = if cfg!(target_os = "macos") { c"libodbc.2.dylib" } else { c"libodbc.so.2" };

pub(crate) const ODBC_MANAGER: OdbcManager = OdbcManager {
    name: "unixODBC",
    is_narrow_text_utf8: true,
    how_to_install: "install the package `unixodbc` (Debian, Ubuntu) or `unixODBC` (Red Hat), and the database's driver",
    how_to_add_source: "define it in ~/.odbc.ini or /etc/odbc.ini",
};

/// A unit of the text that is not a value or SQL: connection strings, messages, and names in the catalog.
pub(crate) type OdbcChar = u8;

/// Ends the names of the functions that take [`OdbcChar`].
pub(crate) const ODBC_CHAR_SUFFIX: &str = "";

/// The text, with a NUL at its end.
pub(crate) fn to_odbc_text(text: &str) -> Vec<OdbcChar> {
    text.bytes().chain([0]).collect()
}

/// The text up to the first NUL.
pub(crate) fn from_odbc_text(units: &[OdbcChar]) -> String {
    String::from_utf8_lossy(units.split(|&unit| unit == 0).next().unwrap_or_default()).into_owned()
}

/// The driver manager, which stays loaded until the process ends. Errors are the loader's messages.
pub(crate) struct OdbcLibrary(*mut c_void);

#[allow(unsafe_code)]
impl OdbcLibrary {
    pub fn load() -> Result<Self, String> {
        // SAFETY: The name is a C string.
        found(unsafe { libc::dlopen(NAME.as_ptr(), libc::RTLD_NOW) }).map(Self)
    }

    /// The address of a function.
    pub fn function(&self, name: &str) -> Result<*mut c_void, String> {
        let name = CString::new(name).map_err(|cause| cause.to_string())?;
        // SAFETY: The library is loaded, and the name is a C string.
        found(unsafe { libc::dlsym(self.0, name.as_ptr()) })
    }
}

/// Takes what the loader has just returned.
#[allow(unsafe_code)]
fn found(address: *mut c_void) -> Result<*mut c_void, String> {
    // SAFETY: After a failure, `dlerror` gives this thread a C string that lasts until its next call to the loader.
    let message =
        || unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()) };
    if address.is_null() { Err(message().unwrap_or_default()) } else { Ok(address) }
}
