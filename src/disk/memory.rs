//! Large buffers: how they grow, and which pages they get.

use std::sync::atomic::AtomicU64;

use memmap2::{MmapMut, MmapRaw};

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Words that start as 0, and cost nothing until they are touched. An allocator would clear the memory that it reuses.
pub(crate) enum Zeroed {
    /// Up to a page of them is cheaper to clear than to map.
    Few(Box<[AtomicU64]>),
    Mapped(MmapRaw),
}

impl Zeroed {
    pub fn new(words: usize) -> std::io::Result<Self> {
        match words * size_of::<AtomicU64>() {
            ..=4096 => Ok(Self::Few((0..words).map(|_| AtomicU64::new(0)).collect())),
            bytes => MmapMut::map_anon(bytes).map(|map| Self::Mapped(map.into())),
        }
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn words(&self) -> &[AtomicU64] {
        match self {
            Self::Few(words) => words,
            // SAFETY: the map is writable, starts at a page and lives as long as `self`, which gives no other way to it.
            Self::Mapped(map) => unsafe {
                std::slice::from_raw_parts(map.as_mut_ptr().cast(), map.len() / size_of::<AtomicU64>())
            },
        }
    }
}

/// A buffer that starts at a page. Huge pages let the disk take it in a few large pieces.
pub(super) fn aligned_buffer(len: usize) -> std::io::Result<MmapMut> {
    MmapMut::map_anon(len).inspect(crate::platform::ask_for_huge_pages_in)
}

/// Makes room for `more` items. The capacity doubles, but passes `most` only as far as it must.
pub(crate) fn reserve_within<T>(items: &mut Vec<T>, more: usize, most: usize) {
    /// Leaves an allocator room for its header.
    const SLACK: usize = 64;
    if items.capacity() - items.len() < more {
        let mut wanted = (items.capacity() * 2).max(256).min(most).max(items.len() + more);
        // Linux moves a mapping without splitting its huge pages if it is a whole number of them.
        if wanted * size_of::<T>() >= 8 * HUGE_PAGE {
            let whole = ((wanted * size_of::<T>() + SLACK) / HUGE_PAGE * HUGE_PAGE - SLACK) / size_of::<T>();
            wanted = if whole >= items.len() + more { whole } else { wanted };
        }
        items.reserve_exact(wanted - items.len());
        use_huge_pages(items);
    }
}

/// A table that is read at random. It gets huge pages, which it would not if the allocator had cleared it.
pub(crate) fn zeros<T: Copy + Default>(len: usize) -> Vec<T> {
    let mut items = Vec::with_capacity(len);
    use_huge_pages(&mut items);
    items.resize(len, T::default());
    items
}

/// Asks for huge pages under the part of a large buffer that has not been touched yet.
pub(crate) fn use_huge_pages<T>(items: &mut Vec<T>) {
    if items.capacity() * size_of::<T>() >= 2 * HUGE_PAGE {
        crate::platform::ask_for_huge_pages(items);
    }
}
