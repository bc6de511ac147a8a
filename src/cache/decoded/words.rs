//! Turns the values of a range column into *words*, which are 64-bit numbers in the same order.

use std::ops::Range;

use crate::batch::{Values, Vector};
use crate::cache::layout::{Codec, Nulls};
use crate::value::{Arena, Timestamp, Type, canonical};

/// NULL is the least or the greatest number, and the next one stands for all values beyond it.
const EXACT: Range<i64> = i64::MIN + 2..i64::MAX - 1;

/// Numbers in the order of the values of the `nth` indexed column. `None` if the values have another type.
pub(super) fn words<'a>(codec: &Codec, nth: usize, vector: &Vector<'a>, arena: &'a Arena) -> Option<&'a [i64]> {
    let layout = codec.layout();
    let clamped =
        |values: &[i64]| arena.alloc_slice_fill_iter(values.iter().map(|&it| it.clamp(EXACT.start - 1, EXACT.end)));
    // A time between two microseconds gets the odd number between theirs.
    let of_time = |time: &Timestamp| {
        2 * (time.seconds() * 1_000_000 + i64::from(time.nanos() / 1000))
            + i64::from(!time.nanos().is_multiple_of(1000))
    };
    let of_double = |value: &f64| {
        let bits = canonical(*value).to_bits().cast_signed();
        if bits < 0 { bits ^ i64::MAX } else { bits }
    };
    let null = if layout.nulls == Nulls::Low { i64::MIN } else { i64::MAX };
    let words = match (vector.values, layout.columns[layout.indexed[nth]].ty) {
        (Values::Null(len), _) => arena.alloc_slice_fill_copy(len, null),
        (Values::Int(values), Type::Int) => clamped(values),
        (Values::SmallDecimal(digits, own), Type::Decimal { scale, .. }) if own == scale => clamped(digits),
        (Values::Double(values), Type::Double) => arena.alloc_slice_fill_iter(values.iter().map(of_double)),
        (Values::Date(dates), Type::Date) => arena.alloc_slice_fill_iter(dates.iter().map(|date| date.days().into())),
        (Values::Timestamp(times), Type::Timestamp) => arena.alloc_slice_fill_iter(times.iter().map(of_time)),
        _ => return None,
    };
    for (word, &is_null) in words.iter_mut().zip(vector.nulls.unwrap_or_default()) {
        *word = if is_null { null } else { *word };
    }
    Some(words)
}

/// Whether no other value has the word of any of these. Only then does a row compare with every probe as its value does.
pub(super) fn are_exact(vector: &Vector<'_>, words: &[i64]) -> bool {
    let is_time = matches!(vector.values, Values::Timestamp(_));
    let is_exact = |word: &i64| EXACT.contains(word) && !(is_time && word % 2 != 0);
    words.iter().enumerate().all(|(row, word)| is_exact(word) || vector.is_null(row))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Collation, Kind, Layout};
    use crate::value::{Column, Datum, text};

    /// The word of each value, and whether it is exact.
    fn words_of(ty: Type, texts: &[&str]) -> Vec<(i64, bool)> {
        let layout = Layout {
            kind: Kind::Static,
            columns: vec![Column::new("c", ty)],
            key: Vec::new(),
            order: Vec::new(),
            indexed: vec![0],
            preference: Vec::new(),
            nulls: Nulls::High,
            collation: Collation::Binary,
            trim: false,
            prefixes: None,
        };
        let (codec, arena) = (Codec::new("c", layout).unwrap(), Arena::new());
        let values = texts.iter().map(|text| text::parse(text.as_bytes(), ty, &arena).unwrap()).chain([Datum::Null]);
        let word = |value| {
            let vector = Vector::repeat(value, 1, &arena);
            words(&codec, 0, &vector, &arena).map(|words| (words[0], are_exact(&vector, words))).unwrap()
        };
        values.map(word).collect()
    }

    #[test]
    fn words_rise_with_their_values_and_an_exact_one_stands_for_a_single_value() {
        let time = |fraction: &str| format!("1969-12-31 23:59:59{fraction}");
        let times = ["", ".000000001", ".000000999", ".000001", ".999999999"].map(time);
        let times =
            [&["0001-01-01 00:00:00"], &times.each_ref().map(String::as_str)[..], &["9999-12-31 23:59:59.999999"]];
        let ints = ["-9223372036854775808", "-9223372036854775807", "-9223372036854775806", "0", "9223372036854775807"];
        for (ty, texts, inexact) in [
            (Type::Timestamp, times.concat(), 3),
            (Type::Int, ints.to_vec(), 3),
            (Type::Double, vec!["-1e308", "-1", "-1e-320", "0", "1e-320", "2", "1e308"], 0),
        ] {
            let words = words_of(ty, &texts);
            assert!(words.is_sorted_by(|a, b| a.0 < b.0 || a.0 == b.0 && !a.1 && !b.1), "{ty}: {words:?}");
            assert_eq!(words.iter().filter(|(_, is_exact)| !is_exact).count(), inexact, "{ty}");
        }
    }
}
