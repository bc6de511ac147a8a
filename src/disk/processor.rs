//! Small helpers for the innermost loops.

/// Runs `work`, compiled for the newer instructions if the processor has them. That reaches only the code that is inlined
/// into it, so the closure and what it calls should be `#[inline(always)]`.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn with_new_instructions<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn quickly<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has these instructions.
        return unsafe { quickly(work) };
    }
    work()
}

/// Starts loading `items[index]` into the cache. The index may be out of bounds.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch neither faults nor changes anything, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither faults nor changes anything, whatever the address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Copies the usual short string as pieces that overlap, which needs no call and few branches on its length.
#[inline(always)]
pub(crate) fn copy_short(from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn copy_pieces<const LEN: usize>(from: &[u8], to: &mut [u8]) {
        let (last, middle) = (from.len() - LEN, from.len() / (2 * LEN) * LEN);
        for at in [0, middle.min(last), last.saturating_sub(middle), last] {
            to[at..at + LEN].copy_from_slice(&from[at..at + LEN]);
        }
    }
    match from.len() {
        0 => {}
        1..4 => copy_pieces::<1>(from, to),
        4..=16 => copy_pieces::<4>(from, to),
        17..=32 => copy_pieces::<16>(from, to),
        _ => to.copy_from_slice(from),
    }
}
