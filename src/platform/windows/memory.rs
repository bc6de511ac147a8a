//! How much memory there is, and hints about its use. A hint changes only the speed, so its failure is ignored.

use memmap2::{Mmap, MmapMut};
use windows_sys::Win32::System::Memory::{PrefetchVirtualMemory, WIN32_MEMORY_RANGE_ENTRY};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use crate::platform::Advice;

/// The machine's memory.
#[allow(unsafe_code)]
pub(crate) fn memory_limit() -> Option<u64> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: The structure has its own length in it, as the call requires.
    (unsafe { GlobalMemoryStatusEx(&raw mut status) } != 0).then_some(status.ullTotalPhys)
}

/// The heap has no such setting.
pub(crate) fn return_freed_buffers_from(_bytes: usize) {}

/// Large pages need a privilege, and cannot be asked for after the allocation.
pub(crate) fn ask_for_huge_pages<T>(_items: &mut Vec<T>) {}

pub(crate) fn ask_for_huge_pages_in(_map: &MmapMut) {}

/// A view of a file takes no advice about the order of its reads.
pub(crate) fn advise(_map: &Mmap, _advice: Advice) {}

/// Has the disk start on the page that holds a byte of a map.
#[allow(unsafe_code)]
pub(crate) fn request_page(map: &Mmap, offset: usize) {
    let address = map.as_ptr().wrapping_add(offset).cast_mut().cast();
    let range = WIN32_MEMORY_RANGE_ENTRY { VirtualAddress: address, NumberOfBytes: 1 };
    // SAFETY: The call reads one entry, and changes no memory of this process, whatever the address.
    unsafe { PrefetchVirtualMemory(GetCurrentProcess(), 1, &raw const range, 0) };
}
