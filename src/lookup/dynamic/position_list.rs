//! The encoding of a list of positions, as a snapshot notes the rows that it has [named](super::named).

use super::marks::Marks;

/// How many bytes of a list of positions say where they lie.
pub(super) const HEAD: usize = 16;

/// How many bytes the distances take that go up to `span`.
fn width_for(span: u64) -> usize {
    span.max(1).ilog2() as usize / 8 + 1
}

/// The lowest position, how far the highest is above it, and then how far each is, in as few bytes as will do.
pub(super) fn pack(positions: &[u64]) -> Vec<u8> {
    let Some((lowest, highest)) = positions.iter().min().zip(positions.iter().max()) else { return Vec::new() };
    let (width, mut list) = (width_for(highest - lowest), Vec::with_capacity(8 * (positions.len() + 3)));
    list.extend([*lowest, highest - lowest].map(u64::to_le_bytes).as_flattened());
    for position in positions {
        list.extend_from_slice(&(position - lowest).to_le_bytes());
        list.truncate(list.len() - (8 - width));
    }
    list
}

/// The lowest position of a list that [`pack`] has made, and how far the highest is above it.
fn extent(head: &[u8; HEAD]) -> (u64, u64) {
    let both = u128::from_le_bytes(*head);
    (both as u64, (both >> 64) as u64)
}

pub(super) fn reaches_into(head: &[u8; HEAD], marks: &Marks) -> bool {
    let (lowest, span) = extent(head);
    lowest < marks.window().end && marks.window().start <= lowest.saturating_add(span)
}

/// Marks the positions of such a list. `None` if it is too short to be one.
pub(super) fn mark_packed(list: &[u8], marks: &mut Marks) -> Option<()> {
    let head = list.first_chunk()?;
    if reaches_into(head, marks) {
        // Each distance is read as the high end of a word, which for the first one starts in the head.
        let (lowest, span) = extent(head);
        let width = width_for(span);
        let words = list.array_windows().skip(HEAD + width - 8).step_by(width);
        marks.add(words.map(|word| lowest.wrapping_add(u64::from_le_bytes(*word) >> (64 - 8 * width))));
    }
    Some(())
}
