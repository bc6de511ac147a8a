//! Rejects the rows whose key a dynamic cache could not hold, or not find again.

use crate::batch::Fault;
use crate::cache::KEY_LIMIT;
use crate::error::Error;
use crate::lookup::Plan;
use crate::lookup::exec::{ProbeKeys, Probes};
use crate::value::Arena;

pub(super) fn check<'a>(plan: &Plan, probes: &Probes<'a>, keys: &ProbeKeys, arena: &'a Arena) -> Result<(), Fault> {
    let rejected = |probe: usize, flaw: &str, hint: &str| {
        let message = format!("the key of lookup `{}` has {flaw}: {}", plan.name(), probes.describe(probe));
        (probes.origins[probe], Error::data(message).with_hint(hint))
    };
    let hint = "with nulls = \"never\" such a row could not be found again";
    Fault::reject_any(keys.cannot_match.iter().map(|&probe| rejected(probe, "a NULL in it", hint)))?;

    // The suffix of a key does not count.
    let lens = (0..keys.len()).map(|probe| (probe, keys.keys.bytes(probe).len() - 1));
    let too_long = lens.filter(|(_, len)| *len > KEY_LIMIT);
    Fault::reject_any(too_long.map(|(probe, len)| (probes.origins[probe], plan.codec.key_too_long(len))))?;

    let (columns, parts) = (&plan.layout().key, probes.key_parts());
    for (later, column) in columns.iter().enumerate() {
        let Some(first) = columns[..later].iter().position(|other| other == column) else { continue };
        let encoded = |part: usize, probe: usize| {
            let mut bytes = Vec::new();
            plan.codec.write_part(*column, parts[part].get(probe, arena), &mut bytes);
            bytes
        };
        let differing = (0..keys.len()).filter(|&probe| encoded(first, probe) != encoded(later, probe));
        let hint = "name each cached column only once in `condition`";
        Fault::reject_any(differing.map(|probe| rejected(probe, "two values for one column", hint)))?;
    }
    Ok(())
}
