//! The ODBC driver manager that is part of Windows.

use std::ffi::{CString, c_void};
use std::io;

use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{GetProcAddress, LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExW};

use crate::platform::OdbcManager;

pub(crate) const ODBC_MANAGER: OdbcManager = OdbcManager {
    name: "odbc32.dll",
    // Narrow text is in the system's code page, which lacks most characters.
    is_narrow_text_utf8: false,
    how_to_install: "it is part of Windows, so check the installation",
    how_to_add_source: "define it, or install its driver, in the 64-bit ODBC Data Source Administrator",
};

/// A unit of the text that is not a value or SQL: connection strings, messages, and names in the catalog.
pub(crate) type OdbcChar = u16;

/// Ends the names of the functions that take [`OdbcChar`].
pub(crate) const ODBC_CHAR_SUFFIX: &str = "W";

/// The text, with a NUL at its end.
pub(crate) fn to_odbc_text(text: &str) -> Vec<OdbcChar> {
    text.encode_utf16().chain([0]).collect()
}

/// The text up to the first NUL.
pub(crate) fn from_odbc_text(units: &[OdbcChar]) -> String {
    String::from_utf16_lossy(units.split(|&unit| unit == 0).next().unwrap_or_default())
}

/// The driver manager, which stays loaded until the process ends. Errors are the loader's messages.
pub(crate) struct OdbcLibrary(HMODULE);

#[allow(unsafe_code)]
impl OdbcLibrary {
    /// Only the system's folder is searched, so that a file of that name among a job's data is never run.
    pub fn load() -> Result<Self, String> {
        let name = to_odbc_text(ODBC_MANAGER.name);
        // SAFETY: The name ends with a NUL, and the second argument must be null.
        let library = unsafe { LoadLibraryExW(name.as_ptr(), std::ptr::null_mut(), LOAD_LIBRARY_SEARCH_SYSTEM32) };
        if library.is_null() { Err(io::Error::last_os_error().to_string()) } else { Ok(Self(library)) }
    }

    /// The address of a function.
    pub fn function(&self, name: &str) -> Result<*mut c_void, String> {
        let c_name = CString::new(name).map_err(|cause| cause.to_string())?;
        // SAFETY: The library is loaded, and the name is a C string.
        let found = unsafe { GetProcAddress(self.0, c_name.as_ptr().cast()) };
        found.map(|function| function as *mut c_void).ok_or_else(|| format!("it has no function {name}"))
    }
}
