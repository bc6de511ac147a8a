//! Turns a lookup's settings into a plan: what its cache holds, in which order, and how a row is answered.

mod computed;
mod condition;
mod dynamic;
mod filter;
mod history;
pub(crate) mod keys;
mod names;
mod settings;
mod tolerance;
mod variables;

use std::sync::Arc;

use condition::matching_columns;
pub(crate) use condition::{Term, condition_text};
pub(crate) use dynamic::{Assignment, DynamicRules};
pub(crate) use filter::RowFilter;
pub(crate) use history::History;
pub(crate) use names::{
    Field, MATCHED_BY, NEW_LOOKUP_ROW, Names, Parameter, Schema, find_parameter, suggest_parameter,
};
use names::{MATCHED, Offer};
pub(crate) use settings::{Caching, InsertExisting, OnMiss, OnMultiple, Written};
pub(crate) use variables::{Group, Persistence, Statement, VariablePlanner, Variables, WrittenVariable};

use crate::cache::{Closest, Codec, Kind, Layout, Nulls, Prefixes, SortColumn};
use crate::config::Text;
use crate::expr::{self, Comparison, Expr, Signature};
use crate::value::{Column, Type, Value, find_column};

pub(super) const SOURCE: &str = "the source";

/// A checked lookup. Columns are named by their place in the cache.
pub(crate) struct Plan {
    pub codec: Codec,
    pub caching: Caching,
    /// Whether the cache is one that exists already, read where it is.
    pub in_place: bool,
    /// Each column's place in the source.
    pub source_columns: Vec<usize>,
    /// The columns that the job can see.
    pub visible: Vec<usize>,
    pub returns: Vec<usize>,
    pub defaults: Vec<Value>,
    /// The `=` terms in the order of the key, then the others.
    pub terms: Vec<Term>,
    pub when: Option<Expr>,
    /// Whether `terms` and `when` read nothing but the input.
    pub probes_input_only: bool,
    pub nulls: Nulls,
    pub sorted: bool,
    pub on_miss: OnMiss,
    pub on_multiple: OnMultiple,
    pub dynamic: Option<DynamicRules>,
    /// For an unconnected lookup, what the frames of its calls hold; the inputs are the arguments.
    pub call_fields: Option<Vec<Field>>,
    /// A plan for each further condition. They differ from this one only in their terms and in the layout of their cache.
    pub fallbacks: Vec<Arc<Plan>>,
    /// Which of the lookup's caches answers the terms. The first condition has number 0, which is the lookup's own.
    pub cache: usize,
}

/// A cache that holds just the source's rows, so that a static lookup may be able to read it in place.
pub(crate) struct Existing {
    pub layout: Layout,
    /// Whether each key is known to have one row. A dynamic cache is offered only if it has.
    pub has_unique_keys: bool,
}

/// The source's columns that a lookup's settings name.
struct Named {
    /// The terms of each condition.
    conditions: Vec<Vec<Term>>,
    returns: Vec<usize>,
    order_by: Vec<SortColumn>,
    defaults: Vec<(usize, Value)>,
}

impl Plan {
    /// Checks lookup number `index`, and puts its columns, or its `:LKP` name, in reach of what follows.
    pub fn new(
        index: usize,
        written: &Written,
        source: &Schema,
        existing: Option<&Existing>,
        names: &mut Names<'_>,
    ) -> Option<Self> {
        let Some(inputs) = &written.inputs else { return Self::connected(index, written, source, existing, names) };
        let arguments = inputs.iter().map(|(name, ty)| Column::new(&name.value, *ty)).collect();
        let mut own_names = names.over(Schema::typed(arguments));
        let plan = Self::connected(index, written, source, existing, &mut own_names).filter(|plan| {
            let span = written.returns.as_ref().map_or(&written.name.span, |returns| &returns.span);
            let message =
                format!("an unconnected lookup returns exactly one column, and this one has {}", plan.returns.len());
            plan.returns.len() == 1 || {
                names.report.error(span, message, "name one column in `returns`");
                false
            }
        });
        names.incomplete |= plan.is_none();
        let mut plan = plan?;
        own_names.slot(Field::Column { lookup: index, column: plan.returns[0] });
        plan.call_fields = Some(own_names.fields);
        let inputs = inputs.iter().map(|(_, ty)| *ty).collect();
        let result = plan.columns()[plan.returns[0]].ty;
        names
            .callable
            .push((plan.name().to_owned(), Signature { lookup: index, inputs, result, can_fail: plan.can_fail() }));
        Some(plan)
    }

    fn connected(
        index: usize,
        written: &Written,
        source: &Schema,
        existing: Option<&Existing>,
        names: &mut Names<'_>,
    ) -> Option<Self> {
        names.uses_lookups = false;
        let when = written.when.as_ref().and_then(|when| names.predicate(when));
        let (conditions, whole) = condition::check_all(written, source, names);
        let probes_input_only = !names.uses_lookups;
        names.incomplete |= !whole;
        let mut named = Named::new(written, conditions, source, names);
        let held: Vec<usize> =
            (0..source.columns.len()).filter(|&i| written.caching == Caching::Dynamic || named.has(i)).collect();
        let fits = |cache: &&Existing| named.conditions.iter().all(|terms| named.fits(terms, cache, written));
        let existing = existing.filter(|cache| written.caching == Caching::Static && fits(cache));
        let existing = existing.map(|cache| &cache.layout);
        let source_columns = if existing.is_some() { (0..source.columns.len()).collect() } else { held.clone() };
        let place = |column: usize| source_columns.binary_search(&column).unwrap_or_default();
        named.renumber(place);
        let columns: Vec<Column> = source_columns.iter().map(|&i| source.columns[i].clone()).collect();

        let visible: Vec<usize> = held.iter().map(|&column| place(column)).collect();
        let offer =
            |name: &str, ty, field| Offer { column: Column::new(name, ty), field, untyped: false, paired: false };
        let mut offers: Vec<Offer> = (visible.iter())
            .map(|&column| Offer {
                untyped: source.untyped[source_columns[column]],
                paired: named.conditions.iter().flatten().any(|term| term.column == column && term.paired),
                ..offer(&columns[column].name, columns[column].ty, Field::Column { lookup: index, column })
            })
            .collect();
        offers.push(offer(MATCHED, Type::Bool, Field::Matched(index)));
        if written.caching == Caching::Dynamic {
            offers.push(offer(NEW_LOOKUP_ROW, Type::Int, Field::NewLookupRow(index)));
        } else {
            // With one condition the bare name is left to any table that has such a column.
            let paired = written.fallbacks.is_empty();
            offers.push(Offer { paired, ..offer(MATCHED_BY, Type::Int, Field::MatchedBy(index)) });
        }

        let mut layouts = Vec::from_iter(existing.cloned());
        let searches = named.conditions.iter().map(|terms| {
            let own = || named.layout(terms, columns.clone(), written);
            let cache = if existing.is_some() { 0 } else { place_among(&mut layouts, own()) };
            (cache, in_key_order(terms, &layouts[cache]))
        });
        let searches = Vec::from_iter(searches);
        let dynamic = if written.caching == Caching::Dynamic && whole {
            Some(DynamicRules::new(index, written, &searches[0].1, &mut layouts[0], offers, names)?)
        } else {
            names.add_table(&written.name.value, offers);
            None
        };
        let mut defaults = vec![Value::Null; layouts[0].columns.len()];
        named.defaults.into_iter().for_each(|(column, value)| defaults[column] = value);
        let mut plans = searches.into_iter().map(|(cache, terms)| {
            let codec = Codec::new(&written.name.value, Layout::clone(&layouts[cache]));
            Some(Self {
                codec: names.report.at(&written.name.span, codec).filter(|_| whole)?,
                caching: written.caching,
                in_place: existing.is_some(),
                source_columns: source_columns.clone(),
                visible: visible.clone(),
                returns: named.returns.clone(),
                defaults: defaults.clone(),
                terms,
                when: when.clone(),
                probes_input_only,
                nulls: written.nulls,
                sorted: written.sorted,
                on_miss: written.on_miss,
                on_multiple: written.on_multiple,
                dynamic: None,
                call_fields: written.inputs.as_ref().map(|_| Vec::new()),
                fallbacks: Vec::new(),
                cache,
            })
        });
        let first = plans.next()??;
        Some(Self { dynamic, fallbacks: plans.map(|plan| plan.map(Arc::new)).collect::<Option<_>>()?, ..first })
    }

    /// The plan of each condition, in the order in which they are tried.
    pub fn conditions(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.fallbacks.iter().map(|plan| &**plan))
    }

    /// The codec of each of the lookup's caches but its own.
    pub fn fallback_codecs(&self) -> Vec<&Codec> {
        let first_with = |cache| self.fallbacks.iter().find(|plan| plan.cache == cache);
        (1..).map_while(first_with).map(|plan| &plan.codec).collect()
    }

    pub fn name(&self) -> &str {
        self.codec.name()
    }

    pub fn layout(&self) -> &Layout {
        self.codec.layout()
    }

    pub fn columns(&self) -> &[Column] {
        &self.layout().columns
    }

    pub fn key_terms(&self) -> &[Term] {
        &self.terms[..self.layout().key.len()]
    }

    pub fn other_terms(&self) -> &[Term] {
        &self.terms[self.layout().key.len()..]
    }

    /// The term `NEAREST`, `PREFIX` or `CIDR`, if it has one. All its other terms are then `=`.
    pub fn closest(&self) -> Option<Closest> {
        self.terms.last()?.closest
    }

    /// The term that `tolerance` limits.
    pub fn limited_term(&self) -> Option<&Term> {
        self.other_terms().iter().find(|term| term.limit.is_some())
    }

    /// The column and the operator of each bound that the index is searched with: one for each of the other terms, and
    /// then the one that a `tolerance` adds to a range.
    pub fn bounds(&self) -> impl Iterator<Item = (usize, Comparison)> {
        let limit = self.limited_term().and_then(|term| Some((term.column, term.limit_op()?)));
        self.other_terms().iter().map(|term| (term.column, term.op)).chain(limit)
    }

    /// The place of a column in the range index.
    pub fn indexed_place(&self, column: usize) -> usize {
        self.layout().indexed.iter().position(|&indexed| indexed == column).unwrap_or_default()
    }

    /// The operator of one of the other terms for a probe that is NULL, or `None` if such a probe cannot match. A NULL
    /// is above and below nothing, but it is equal to NULL, which is at one end of the order.
    pub fn null_op(&self, term: &Term) -> Option<Comparison> {
        match (term.op, self.nulls) {
            _ if term.closest.is_some() => None,
            (Comparison::Ne, Nulls::High | Nulls::Low) => Some(Comparison::Ne),
            (Comparison::Le | Comparison::Ge, Nulls::High) => Some(Comparison::Ge),
            (Comparison::Le | Comparison::Ge, Nulls::Low) => Some(Comparison::Le),
            _ => None,
        }
    }

    pub fn sequence(&self) -> Option<usize> {
        self.dynamic.as_ref()?.sequence
    }

    pub fn synchronizes(&self) -> bool {
        self.dynamic.as_ref().is_some_and(|rules| rules.synchronize)
    }

    pub fn deletes_missing(&self) -> bool {
        self.dynamic.as_ref().is_some_and(|rules| rules.max_delete_share.is_some())
    }

    /// Whether a run keeps a note of the keys or the times that its rows name.
    pub fn notes_rows(&self) -> bool {
        self.deletes_missing() || self.history().is_some_and(|history| history.at.is_some())
    }

    pub fn history(&self) -> Option<&History> {
        self.dynamic.as_ref()?.history.as_ref()
    }

    /// Whether rows pass through it, rather than calling it with `:LKP`.
    pub fn is_connected(&self) -> bool {
        self.call_fields.is_none()
    }

    /// Whether its probes can be sorted and answered before their rows arrive.
    pub fn can_presort(&self) -> bool {
        self.is_connected() && (self.layout().indexed.is_empty() || self.on_multiple != OnMultiple::All)
    }

    /// Whether any row can be rejected here, or fail the run.
    pub fn can_fail(&self) -> bool {
        self.caching != Caching::Static
            || self.on_miss == OnMiss::Reject
            || self.on_multiple == OnMultiple::Fail
            || self.terms.iter().map(|term| &term.value).chain(&self.when).any(Expr::can_fail)
            || self.closest() == Some(Closest::Prefix(Prefixes::Networks))
            || self.fallbacks.iter().any(|plan| plan.can_fail())
    }
}

/// The place of a layout among those of a lookup's caches. It is added unless one differs only in the order of its key.
fn place_among(layouts: &mut Vec<Layout>, own: Layout) -> usize {
    let is_same = |other: &Layout| has_same_key(&own, other) && own == Layout { key: own.key.clone(), ..other.clone() };
    layouts.iter().position(is_same).unwrap_or_else(|| {
        layouts.push(own);
        layouts.len() - 1
    })
}

/// Whether two layouts have the same `=` columns, each once.
fn has_same_key(own: &Layout, other: &Layout) -> bool {
    let is_once_in = |layout: &Layout, key: &usize| layout.key.iter().filter(|column| *column == key).count() == 1;
    own.key.iter().chain(&other.key).all(|key| is_once_in(own, key) && is_once_in(other, key))
}

/// The `=` terms in the order of the layout's key, and then the others as they were written.
fn in_key_order(terms: &[Term], layout: &Layout) -> Vec<Term> {
    let (mut ordered, others): (Vec<_>, Vec<_>) = terms.iter().cloned().partition(|term| term.op == Comparison::Eq);
    // A key that has a column twice is always in the order of the terms.
    if !ordered.iter().map(|term| &term.column).eq(&layout.key) {
        ordered.sort_by_key(|term| layout.key.iter().position(|&column| column == term.column));
    }
    ordered.extend(others);
    ordered
}

impl Named {
    fn new(written: &Written, conditions: Vec<Vec<Term>>, source: &Schema, names: &Names<'_>) -> Self {
        let columns = &source.columns;
        let mut returns = Vec::new();
        match &written.returns {
            None => {
                let is_key = |i: usize| conditions.iter().flatten().any(|it| it.column == i && it.op == Comparison::Eq);
                returns.extend((0..columns.len()).filter(|&i| !is_key(i)));
            }
            Some(patterns) => {
                for pattern in &patterns.value {
                    let mut found = find_column(columns, &pattern.value)
                        .map_or_else(|| matching_columns(columns, &pattern.value), |i| vec![i]);
                    if found.is_empty() {
                        names.column_of(columns, SOURCE, pattern);
                    }
                    found.retain(|column| !returns.contains(column));
                    returns.extend(found);
                }
            }
        }
        let sort_column = |text: &Text| {
            let (name, descending) = names.noted(text, expr::parse_order(&text.value))?;
            let column = names.column_of(columns, SOURCE, &Text { value: name, span: text.span.clone() })?;
            Some(SortColumn { column, descending })
        };
        let default = |(name, text): &(Text, Text)| {
            let column = names.column_of(columns, SOURCE, name)?;
            let hint = "a default is a constant expression, so text has quotes of its own, as in \"'unknown'\"";
            Some((column, constant(text, columns[column].ty, hint, names)?))
        };
        Self {
            order_by: written.order_by.iter().filter_map(sort_column).collect(),
            defaults: written.defaults.iter().filter_map(default).collect(),
            conditions,
            returns,
        }
    }

    fn places(&mut self) -> impl Iterator<Item = &mut usize> {
        (self.conditions.iter_mut().flatten().map(|term| &mut term.column))
            .chain(&mut self.returns)
            .chain(self.order_by.iter_mut().map(|sort| &mut sort.column))
            .chain(self.defaults.iter_mut().map(|(column, _)| column))
    }

    fn has(&mut self, column: usize) -> bool {
        self.places().any(|place| *place == column)
    }

    fn renumber(&mut self, place: impl Fn(usize) -> usize) {
        self.places().for_each(|column| *column = place(*column));
    }

    /// Whether a cache gives, as it is, the answers that a copy of it in the lookup's own layout would.
    fn fits(&self, terms: &[Term], Existing { layout, has_unique_keys }: &Existing, written: &Written) -> bool {
        let own = self.layout(terms, layout.columns.clone(), written);
        // In a copy, rows that tie in the lookup's own order would stay in the order of the cache.
        let has_same_order =
            *has_unique_keys || layout.order.starts_with(&own.order) && layout.preference == own.preference;
        has_same_key(&own, layout)
            && (&own.indexed, own.nulls, own.prefixes) == (&layout.indexed, layout.nulls, layout.prefixes)
            && has_same_order
            && (&layout.collation, layout.trim, false) == (&written.collation, written.trim, written.sorted)
    }

    fn layout(&self, terms: &[Term], columns: Vec<Column>, written: &Written) -> Layout {
        let of_terms =
            |wanted: fn(&Term) -> bool| terms.iter().filter(move |term| wanted(term)).map(|term| term.column);
        let key: Vec<usize> = of_terms(|term| term.op == Comparison::Eq).collect();
        let closest = terms.iter().find_map(|term| Some((term.column, term.closest?)));
        let mut indexed = Vec::from_iter(closest.map(|(column, _)| column));
        for column in of_terms(Term::is_range).chain(of_terms(|term| term.op == Comparison::Ne)) {
            if !indexed.contains(&column) {
                indexed.push(column);
            }
        }
        // One term is answered exactly in any order. Two need the rows in the order of one of their columns.
        let leads_with_a_term = self.order_by.first().is_none_or(|first| indexed.contains(&first.column));
        let bounds = of_terms(Term::is_range).count() + of_terms(|term| term.limit_op().is_some()).count();
        let (mut order, preference) = match closest {
            // The closest rows come first whatever `order_by` says, which only breaks their ties.
            Some((column, _)) => {
                let ties = self.order_by.iter().copied().filter(|sort| sort.column != column);
                (std::iter::once(SortColumn { column, descending: false }).chain(ties).collect(), Vec::new())
            }
            None if bounds > 1 && !leads_with_a_term => (Vec::new(), self.order_by.clone()),
            None => (self.order_by.clone(), Vec::new()),
        };
        let dynamic = written.caching == Caching::Dynamic;
        for &column in indexed.iter().chain(&self.returns).filter(|_| !dynamic) {
            if !key.contains(&column) && !order.iter().any(|sort| sort.column == column) {
                order.push(SortColumn { column, descending: false });
            }
        }
        Layout {
            kind: if dynamic { Kind::Dynamic } else { Kind::Static },
            // Only the range index knows "never" from "high".
            nulls: if indexed.is_empty() && written.nulls == Nulls::Never { Nulls::High } else { written.nulls },
            collation: written.collation.clone(),
            trim: written.trim,
            prefixes: closest.and_then(|(_, closest)| closest.prefixes()),
            columns,
            key,
            order,
            indexed,
            preference,
        }
    }
}

fn constant(text: &Text, ty: Type, hint: &str, names: &Names<'_>) -> Option<Value> {
    let checked = names.check_without_columns(text, ty);
    let expr = names.noted(text, checked.map_err(|problem| problem.with_hint(hint.to_owned())))?;
    if expr.as_constant().is_none() {
        names.report.error(&text.span, format!("this is not a constant of the type {ty}"), hint);
    }
    expr.as_constant().cloned()
}
