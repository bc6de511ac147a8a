//! How much memory there is, and hints about its use. A hint changes only the speed, so its failure is ignored.

use std::fs::read_to_string;
use std::path::Path;

use memmap2::{Mmap, MmapMut};

use crate::platform::Advice;

/// The least of the machine's memory and the limits of this process's control groups, on Linux.
pub(crate) fn memory_limit() -> Option<u64> {
    let total = read_to_string("/proc/meminfo").ok()?.split_whitespace().nth(1)?.parse::<u64>().ok()? << 10;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group: &Path| read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).min()
    });
    limits.chain([total]).min()
}

/// Makes the whole process give a freed buffer of `bytes` or more back to the system at once.
///
/// Left to itself, glibc keeps buffers of up to 32 MiB for the thread that freed them, so several threads can hold far
/// more than they use.
#[allow(unsafe_code, unused_variables)]
pub(crate) fn return_freed_buffers_from(bytes: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these settings only choose where later allocations come from, and glibc takes its own lock for them.
    unsafe {
        let bytes = bytes.min(16 << 20) as libc::c_int;
        libc::mallopt(libc::M_MMAP_THRESHOLD, bytes);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * bytes);
    }
}

/// Asks for huge pages under the part of a buffer that has not been touched yet.
#[allow(unsafe_code, unused_variables, clippy::ptr_arg)]
pub(crate) fn ask_for_huge_pages<T>(items: &mut Vec<T>) {
    #[cfg(target_os = "linux")]
    // SAFETY: the range is mapped, and this advice changes neither its content nor its address.
    unsafe {
        let (start, bytes) = (items.as_mut_ptr().cast::<libc::c_void>(), items.capacity() * size_of::<T>());
        let before = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(start.wrapping_byte_sub(before), before + bytes, libc::MADV_HUGEPAGE);
    }
}

#[allow(unused_variables)]
pub(crate) fn ask_for_huge_pages_in(map: &MmapMut) {
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
}

pub(crate) fn advise(map: &Mmap, advice: Advice) {
    let _ = map.advise(match advice {
        Advice::Normal => memmap2::Advice::Normal,
        Advice::Random => memmap2::Advice::Random,
        Advice::Sequential => memmap2::Advice::Sequential,
        #[cfg(target_os = "linux")]
        Advice::Dense => memmap2::Advice::HugePage,
        #[cfg(target_os = "linux")]
        Advice::Sparse => memmap2::Advice::NoHugePage,
        #[cfg(not(target_os = "linux"))]
        Advice::Dense | Advice::Sparse => return,
    });
}

/// Has the disk start on the page that holds a byte of a map, and does not wait for it.
pub(crate) fn request_page(map: &Mmap, offset: usize) {
    let _ = map.advise_range(memmap2::Advice::WillNeed, offset, 1);
}
