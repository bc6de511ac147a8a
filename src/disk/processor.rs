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
        for at in piece_starts::<LEN>(from.len()) {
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

/// Compares the usual short strings likewise. `memcmp` reads past their ends, and so may wait for another cache line.
#[inline(always)]
pub(crate) fn same_short(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn same_pieces<const LEN: usize>(a: &[u8], b: &[u8]) -> bool {
        piece_starts::<LEN>(a.len()).iter().fold(true, |same, &at| same & (a[at..at + LEN] == b[at..at + LEN]))
    }
    a.len() == b.len()
        && match a.len() {
            0 => true,
            1..4 => same_pieces::<1>(a, b),
            4..=16 => same_pieces::<4>(a, b),
            17..=32 => same_pieces::<16>(a, b),
            _ => a == b,
        }
}

/// Where four pieces of `LEN` bytes start that cover a string of one to four times that length.
#[inline(always)]
fn piece_starts<const LEN: usize>(len: usize) -> [usize; 4] {
    let (last, middle) = (len - LEN, len / (2 * LEN) * LEN);
    [0, middle.min(last), last.saturating_sub(middle), last]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_strings_that_differ_in_any_one_byte_are_not_the_same() {
        for len in 0..40 {
            let text = Vec::from_iter(1..=len);
            assert!(same_short(&text, &text.clone()) && !same_short(&text, &[&text[..], &[0]].concat()));
            for at in 0..text.len() {
                let mut other = text.clone();
                other[at] = 0;
                assert!(!same_short(&text, &other), "byte {at} of {len}");
            }
        }
    }
}
