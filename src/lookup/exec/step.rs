//! One lookup of a chain: where its rows are, and where in a frame its answer goes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Chain, Remote};
use crate::batch::{Frame, Selection, Values, Vector};
use crate::cache::{DecodedCache, Decoding, OwnedRecord, SecondOrder};
use crate::disk::Workers;
use crate::error::Result;
use crate::lookup::plan::{Field, OnMultiple, Plan};
use crate::store::{CacheId, Layers, Store};
use crate::value::{Arena, Datum};

/// Where a lookup's rows are.
#[derive(Default)]
pub(crate) struct Backing {
    /// The segments of its cache when the chain was made.
    pub layers: Option<Arc<Layers>>,
    /// A dynamic cache.
    pub cache: Option<CacheId>,
    /// In a job, the hidden cache of the keys and the times that rows have named.
    pub named: Option<CacheId>,
    /// In a snapshot, the cache as the run found it.
    pub at_start: Option<Arc<Layers>>,
    /// The database of an uncached or a synchronized lookup.
    pub remote: Option<Arc<dyn Remote>>,
    /// The segments of the cache of each fallback condition.
    pub fallbacks: Vec<Arc<Layers>>,
}

pub(in crate::lookup) struct Step {
    pub plan: Arc<Plan>,
    /// Its `layers` are those of a static cache.
    pub backing: Backing,
    /// The segments of a dynamic cache as a batch last saw them in its turn. A flush changes them.
    pub last_seen: Option<Mutex<Arc<Layers>>>,
    /// The row that a miss returns.
    pub defaults: OwnedRecord,
    /// The cache's columns that the job reads, and the place of each in a frame.
    pub wanted: Vec<usize>,
    pub(super) places: Vec<usize>,
    matched: Option<usize>,
    matched_by: Option<usize>,
    new_lookup_row: Option<usize>,
    probes_so_far: AtomicU64,
    /// Whether a thread has begun to decode the cache, which is tried only once.
    has_tried_decoding: AtomicBool,
    decoded: OnceLock<DecodedCache>,
    pub(super) second_order: SecondOrder,
    /// A step for each further condition, which finds the same columns.
    fallbacks: Vec<Step>,
    /// Its place in [`Chain::conditions`](super::Chain::conditions).
    pub number: usize,
}

/// What a lookup gives the rows that probed it.
pub(in crate::lookup) struct Answer<'a> {
    /// A vector for each of [`Step::wanted`].
    pub columns: Vec<Vector<'a>>,
    pub matched: &'a [bool],
    /// The number of the condition that has matched, if the job reads `MatchedBy`.
    pub matched_by: &'a [i64],
    /// `NewLookupRow`, for a dynamic lookup.
    pub changes: &'a [i64],
}

impl Step {
    pub(super) fn of_each(lookups: Vec<(Arc<Plan>, Backing)>, fields: &[Field]) -> Vec<Self> {
        let mut steps: Vec<Self> = lookups.into_iter().map(|(plan, backing)| Self::new(plan, backing)).collect();
        let plans: Vec<_> = steps.iter().map(|step| Arc::clone(&step.plan)).collect();
        let frames = plans.iter().filter_map(|plan| plan.call_fields.as_deref()).chain([fields]);
        for (place, field) in frames.flat_map(|fields| fields.iter().enumerate()) {
            match *field {
                Field::Input(_) | Field::RowId | Field::Variable(_) => {}
                Field::Matched(lookup) => steps[lookup].matched = Some(place),
                Field::MatchedBy(lookup) => steps[lookup].matched_by = Some(place),
                Field::NewLookupRow(lookup) => steps[lookup].new_lookup_row = Some(place),
                Field::Column { lookup, column } => {
                    steps[lookup].wanted.push(column);
                    steps[lookup].places.push(place);
                }
            }
        }
        let mut numbers = steps.len()..;
        for (number, step) in steps.iter_mut().enumerate() {
            let fallbacks = step.plan.fallbacks.iter().enumerate().zip(&mut numbers).map(|((nth, plan), number)| {
                let (layers, remote) = (step.backing.fallbacks.get(nth).cloned(), step.backing.remote.clone());
                let fallback = Self::new(Arc::clone(plan), Backing { layers, remote, ..Backing::default() });
                Self { wanted: step.wanted.clone(), number, ..fallback }
            });
            (step.fallbacks, step.number) = (fallbacks.collect(), number);
        }
        steps
    }

    /// The step of each of the lookup's conditions, of which this is the first.
    pub fn conditions(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.fallbacks)
    }

    /// Whether the job reads `MatchedBy`.
    pub(super) fn tells_condition(&self) -> bool {
        self.matched_by.is_some()
    }

    fn new(plan: Arc<Plan>, mut backing: Backing) -> Self {
        Self {
            last_seen: backing.layers.take_if(|_| plan.dynamic.is_some()).map(Mutex::new),
            defaults: OwnedRecord::new(&plan.codec, &plan.defaults),
            wanted: Vec::new(),
            places: Vec::new(),
            matched: None,
            matched_by: None,
            fallbacks: Vec::new(),
            number: 0,
            new_lookup_row: None,
            probes_so_far: AtomicU64::new(0),
            has_tried_decoding: AtomicBool::new(false),
            decoded: OnceLock::new(),
            second_order: SecondOrder::default(),
            plan,
            backing,
        }
    }

    pub(super) fn layers(&self, store: &Store) -> Option<Arc<Layers>> {
        self.backing.layers.as_ref().or_else(|| store.layers(self.backing.cache?).ok()).cloned()
    }

    /// The decoded cache, if it has one. It is decoded once it has been probed half as often as it has records, or more
    /// often if they are wide, since fewer probes would not repay that. Other threads go on probing its segments meanwhile.
    ///
    /// `can_use` says whether a decoded cache could answer these probes. It is called only when decoding is due.
    pub(super) fn decoded(
        &self,
        probes: usize,
        chain: &Chain,
        can_use: impl FnOnce() -> bool,
    ) -> Result<Option<&DecodedCache>> {
        /// To decode so many bytes takes about as long as one probe saves.
        const BYTES_PER_PROBE: u64 = 128;
        let Plan { codec, on_multiple, .. } = &*self.plan;
        if let Some(layers) = self.backing.layers.as_ref().filter(|_| !self.has_tried_decoding.load(Relaxed))
            && DecodedCache::suits(codec, layers)
            && let so_far = self.probes_so_far.fetch_add(probes as u64, Relaxed) + probes as u64
            && so_far > (layers.records() / 2).max(layers.bytes() / BYTES_PER_PROBE)
            && can_use()
            && !self.has_tried_decoding.swap(true, Relaxed)
        {
            let decoding = Decoding {
                codec,
                layers,
                wanted: &self.wanted,
                takes_last: *on_multiple == OnMultiple::Last,
                defaults: self.defaults.record(),
                account: &chain.account,
                workers: Workers { threads: chain.threads, go_on: &*chain.go_on },
            };
            if let Some(decoded) = DecodedCache::new(decoding)? {
                self.decoded.get_or_init(|| decoded);
            }
        }
        Ok(self.decoded.get())
    }

    /// Puts an answer into the rows that were `probed`. The others have skipped the lookup, and get its defaults.
    pub fn fill<'a>(&'a self, frame: &mut Frame<'a>, probed: &Selection<'a>, answer: Answer<'a>, arena: &'a Arena) {
        assert_eq!(answer.columns.len(), self.wanted.len());
        let len = frame.len();
        let split = (probed.len() < len).then(|| {
            let (probed, mut is_probed) = (probed.rows(arena), vec![false; len]);
            probed.iter().for_each(|&row| is_probed[row as usize] = true);
            (probed, Vec::from_iter((0..len as u32).filter(|&row| !is_probed[row as usize])))
        });
        let mut put = |place: usize, values: Vector<'a>, default: Datum<'a>| {
            frame.columns[place] = split.as_ref().map_or(values, |(probed, skipped)| {
                let defaults = Vector::repeat(default, skipped.len(), arena);
                Vector::scatter(len, &[(probed, values), (skipped, defaults)], arena)
            });
        };
        for ((&column, &place), values) in self.wanted.iter().zip(&self.places).zip(answer.columns) {
            put(place, values, self.plan.defaults[column].datum());
        }
        if let Some(place) = self.matched {
            put(place, Vector::without_nulls(Values::Bool(answer.matched)), Datum::Bool(false));
        }
        if let Some(place) = self.matched_by {
            let missed = arena.alloc_slice_fill_iter(answer.matched.iter().map(|matched| !matched));
            put(place, Vector::new(Values::Int(answer.matched_by), missed), Datum::Null);
        }
        if let Some(place) = self.new_lookup_row {
            put(place, Vector::without_nulls(Values::Int(answer.changes)), Datum::Int(0));
        }
    }
}
