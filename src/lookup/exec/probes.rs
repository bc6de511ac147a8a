//! What the rows of a frame ask a lookup.

use std::ops::Range;

use super::Pass;
use crate::batch::{Fault, Frame, Selection, Vector};
use crate::cache::{Closest, Network, Nulls, Prefixes, RangeTerm, Test};
use crate::error::{Error, excerpt};
use crate::expr::{Comparison, Evaluator};
use crate::lookup::plan::Plan;
use crate::store::{Keys, Seed};
use crate::value::{Arena, Datum};

/// A sort key ends with this many bytes for each bound: its operator, and the length of its key.
const TRAILER: usize = 5;

/// One probe for each row that does not skip the lookup.
pub(in crate::lookup) struct Probes<'a> {
    plan: &'a Plan,
    arena: &'a Arena,
    /// The rows of the frame that probe, and the row of the input that each came from.
    pub rows: Selection<'a>,
    pub origins: &'a [u32],
    /// For each term, the value of each probe.
    pub operands: Vec<Vector<'a>>,
    /// For a `CIDR` term, the address of each probe unless it is NULL.
    addresses: &'a [Option<Network>],
}

/// Probes, encoded as the cache's keys are.
pub(in crate::lookup) struct ProbeKeys {
    /// The key of the record that answers an `=` condition, or that leads to the group.
    pub keys: Keys,
    /// The probes that a NULL keeps from matching anything, in order.
    pub cannot_match: Vec<usize>,
    /// For each of [`Plan::bounds`], each probe's operator and the place of its key in `bytes`.
    bounds: Vec<Vec<(Comparison, Range<usize>)>>,
    bytes: Vec<u8>,
}

impl<'a> Probes<'a> {
    pub fn new(pass: &Pass<'a>, plan: &'a Plan, frame: &Frame<'a>) -> Result<Self, Fault> {
        let evaluator = pass.evaluator(frame);
        let probes = Self::of_rows(pass, plan, &evaluator, evaluator.select(plan.when.as_ref())?)?;
        if let Some(trace) = pass.trace {
            trace.note_probes(plan, &probes);
        }
        Ok(probes)
    }

    /// The probes of a fallback condition, for some of these probes' rows.
    pub fn fall_back(&self, pass: &Pass<'a>, plan: &'a Plan, frame: &Frame<'a>, missed: &[u32]) -> Result<Self, Fault> {
        let probes = Self::of_rows(pass, plan, &pass.evaluator(frame), self.rows.narrow(missed, self.arena))?;
        if let Some(trace) = pass.trace {
            trace.note_fallback(plan, &probes);
        }
        Ok(probes)
    }

    fn of_rows(
        pass: &Pass<'a>,
        plan: &'a Plan,
        evaluator: &Evaluator<'_, 'a>,
        rows: Selection<'a>,
    ) -> Result<Self, Fault> {
        let operands = plan.terms.iter().map(|term| evaluator.evaluate(&term.value, &rows));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        // Their keys will be a copy of them.
        pass.workspace.check_room(operands.iter().map(Vector::text_len).sum())?;
        let origins = evaluator.frame.origins_of(&rows, pass.arena());
        let mut probes = Self { plan, arena: pass.arena(), origins, rows, operands, addresses: &[] };
        if plan.closest() == Some(Closest::Prefix(Prefixes::Networks)) {
            probes.addresses = probes.read_addresses()?;
        }
        Ok(probes)
    }

    /// Rejects the rows whose value in the `CIDR` term is no address.
    fn read_addresses(&self) -> Result<&'a [Option<Network>], Fault> {
        let (texts, mut bad_rows) = (&self.operands[self.operands.len() - 1], Vec::new());
        let addresses = self.arena.alloc_slice_fill_with(self.len(), |probe| {
            let Datum::String(text) = texts.get(probe, self.arena) else { return None };
            Network::address(text).or_else(|| {
                let message = format!("lookup `{}`: '{}' is not an IP address", self.plan.name(), excerpt(text));
                let hint = "write it as in 10.1.2.3 or 2001:db8::1, with no port and no mask";
                bad_rows.push((self.origins[probe], Error::data(message).with_hint(hint)));
                None
            })
        });
        Fault::reject_any(bad_rows).map(|()| &*addresses)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The vector of each `=` term.
    pub fn key_parts(&self) -> &[Vector<'a>] {
        &self.operands[..self.plan.key_terms().len()]
    }

    /// The other terms, which must all be plain ranges.
    pub fn range_terms(&self) -> Vec<RangeTerm<'a>> {
        let (plan, operands) = (self.plan, &self.operands[self.key_parts().len()..]);
        let terms = plan.other_terms().iter().zip(operands).map(|(term, &values)| RangeTerm {
            column: plan.indexed_place(term.column),
            op: term.op,
            null_op: plan.null_op(term),
            values,
        });
        terms.collect()
    }

    /// The probes that have a NULL in an `=` term, if `nulls = "never"` keeps those from matching.
    pub fn with_forbidden_null(&self) -> impl Iterator<Item = usize> {
        let parts = self.key_parts();
        let has_any = self.plan.nulls == Nulls::Never && parts.iter().any(Vector::may_have_nulls);
        (0..if has_any { self.len() } else { 0 }).filter(|&probe| parts.iter().any(|part| part.is_null(probe)))
    }

    pub fn encode(&self, seed: Seed) -> ProbeKeys {
        let plan = self.plan;
        let keys = plan.codec.probe_keys(self.key_parts(), self.len(), seed, self.arena);
        let mut cannot_match: Vec<usize> = self.with_forbidden_null().collect();
        let (mut bounds, mut bytes) = (Vec::new(), Vec::new());
        for (term, operand) in plan.other_terms().iter().zip(&self.operands[self.key_parts().len()..]) {
            bytes.reserve(16 * self.len());
            let bound = |probe: usize| {
                let (value, mut op) = (operand.get(probe, self.arena), term.op);
                match value.is_null().then(|| plan.null_op(term)) {
                    None => {}
                    Some(Some(null_op)) => op = null_op,
                    Some(None) => cannot_match.push(probe),
                }
                let start = bytes.len();
                match self.addresses.get(probe) {
                    Some(Some(address)) => address.write_key(&mut bytes),
                    _ => plan.codec.write_part(term.column, value, &mut bytes),
                }
                (op, start..bytes.len())
            };
            bounds.push((0..self.len()).map(bound).collect());
        }
        for (term, operand) in plan.terms.iter().zip(&self.operands) {
            let (Some(limit), Some(op)) = (&term.limit, term.limit_op()) else { continue };
            let (is_above, ty) = (op == Comparison::Le, plan.columns()[term.column].ty);
            let bound = |probe: usize| {
                let furthest = limit.tolerance.limit(operand.get(probe, self.arena), is_above, ty, self.arena);
                cannot_match.extend(furthest.is_null().then_some(probe));
                let start = bytes.len();
                plan.codec.write_part(term.column, furthest, &mut bytes);
                (op, start..bytes.len())
            };
            bounds.push((0..self.len()).map(bound).collect());
        }
        cannot_match.sort_unstable();
        cannot_match.dedup();
        ProbeKeys { keys, cannot_match, bounds, bytes }
    }

    /// The column and the value of each term of one probe.
    pub fn values(&self, probe: usize) -> impl Iterator<Item = (usize, Datum<'a>)> {
        let terms = self.plan.terms.iter().zip(&self.operands);
        terms.map(move |(term, operand)| (term.column, operand.get(probe, self.arena)))
    }

    /// The terms of one probe, for a message, as in `code = 'EUR', day <= 2024-01-31`.
    pub fn describe(&self, probe: usize) -> String {
        let terms = self.plan.terms.iter().zip(self.values(probe));
        let terms = terms.map(|(term, (_, value))| term.describe(&self.plan.codec, value));
        terms.collect::<Vec<_>>().join(", ")
    }
}

impl ProbeKeys {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// All that decides a probe's answer, as a key that sorts like the rows which answer it.
    #[inline]
    pub fn sort_key<'s>(&'s self, probe: usize, scratch: &'s mut Vec<u8>) -> &'s [u8] {
        if self.bounds.is_empty() {
            return self.keys.bytes(probe);
        }
        self.keys.bytes(probe).clone_into(scratch);
        for (_, key) in self.bounds.iter().map(|bounds| &bounds[probe]) {
            scratch.extend_from_slice(&self.bytes[key.clone()]);
        }
        for (op, key) in self.bounds.iter().map(|bounds| &bounds[probe]) {
            scratch.push(*op as u8);
            scratch.extend((key.len() as u32).to_le_bytes());
        }
        scratch
    }

    /// The probes that [`ProbeKeys::sort_key`] gave these keys for. `None` if it gave no such keys.
    pub fn from_sort_keys<'k>(plan: &Plan, sort_keys: impl Iterator<Item = &'k [u8]>) -> Option<Self> {
        use Comparison::{Ge, Gt, Le, Lt, Ne};
        let (mut bounds, mut bytes, mut groups) = (vec![Vec::new(); plan.bounds().count()], Vec::new(), Vec::new());
        for mut rest in sort_keys {
            let mut trailers = rest.split_off(rest.len().checked_sub(bounds.len() * TRAILER)?..)?;
            for bounds in bounds.iter_mut().rev() {
                let [op, len @ ..] = *trailers.split_off(trailers.len() - TRAILER..)?.first_chunk::<TRAILER>()?;
                let key = rest.split_off(rest.len().checked_sub(u32::from_le_bytes(len) as usize)?..)?;
                let op = [Ne, Lt, Le, Gt, Ge].into_iter().find(|known| *known as u8 == op)?;
                bounds.push((op, bytes.len()..bytes.len() + key.len()));
                bytes.extend_from_slice(key);
            }
            groups.push(rest);
        }
        let keys = Keys::new(groups.len(), Seed::default(), |nth, key| key.extend_from_slice(groups[nth]));
        Some(Self { keys, cannot_match: Vec::new(), bounds, bytes })
    }

    /// Each probe's key in its term `NEAREST`, `PREFIX` or `CIDR`.
    pub fn closest_keys(&self) -> Vec<&[u8]> {
        self.bounds[0].iter().map(|(_, key)| &self.bytes[key.clone()]).collect()
    }

    /// For each of [`Plan::bounds`], its column's place in the index and each probe's test.
    pub fn tests(&self, plan: &Plan) -> Vec<(usize, Vec<Test<'_>>)> {
        let tests = plan.bounds().zip(&self.bounds).map(|((column, _), bounds)| {
            let nth = plan.indexed_place(column);
            (nth, bounds.iter().map(|(op, key)| Test::new(nth, *op, &self.bytes[key.clone()])).collect())
        });
        tests.collect()
    }
}
