//! Tests that a graph is one which PowerCenter could have written, joins its links to its ports, and orders it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Class, End, Graph, Kind, Port, inconsistent};
use crate::error::Result;
use crate::import::xml::{Node, attribute};
use crate::value::Type;

pub(super) fn check(mut graph: Graph<'_>) -> Result<Graph<'_>> {
    for (at, instance) in graph.instances.iter().enumerate() {
        if graph.places.insert((instance.class(), instance.name.to_lowercase()), at).is_some() {
            return Err(inconsistent(instance.node, format!("two instances are named `{}`", instance.name)));
        }
    }
    for link in std::mem::take(&mut graph.links) {
        let from = end(&mut graph, link.node, &link.from, ("FROMINSTANCETYPE", Class::Source))?;
        let to = end(&mut graph, link.node, &link.to, ("TOINSTANCETYPE", Class::Target))?;
        let wrong = |(instance, port): &(String, &str), what| {
            Err(inconsistent(link.node, format!("the port `{port}` of `{instance}` {what}")))
        };
        let has_known_roles = |at: usize| !matches!(graph.instances[at].kind, Kind::Other | Kind::Missing);
        let (from_is_known, to_is_known) = (has_known_roles(from.0), has_known_roles(to.0));
        if graph.instances[from.0].kind == Kind::Source && to_is_known && graph.instances[to.0].kind != Kind::Qualifier
        {
            return wrong(&link.to, "is linked to a source, with no Source Qualifier between");
        }
        let feeder = &mut graph.instances[from.0].ports[from.1];
        if !feeder.is_output && from_is_known {
            return wrong(&link.from, "is not an output");
        }
        feeder.is_linked = true;
        let fed = &mut graph.instances[to.0].ports[to.1];
        if !fed.is_input && to_is_known {
            return wrong(&link.to, "is not an input");
        }
        if fed.from.replace(from).is_some_and(|other| other != from) && to_is_known {
            return wrong(&link.to, "has two links into it");
        }
    }
    graph.order = order(&graph)?;
    Ok(graph)
}

/// `key` is the attribute with the instance's type. Without it, `outer` is meant if no transformation has the name.
/// An instance without a definition gets the ports that the links name.
fn end<'x>(
    graph: &mut Graph<'x>,
    node: Node<'x>,
    (instance, name): &(String, &'x str),
    (key, outer): (&str, Class),
) -> Result<End> {
    let found = graph.find(Class::of(attribute(node, key)), instance).or_else(|| graph.find(outer, instance));
    let at = found.ok_or_else(|| inconsistent(node, format!("there is no instance `{instance}`")))?;
    let owner = &mut graph.instances[at];
    if owner.kind == Kind::Missing && owner.place(name).is_none() {
        let datatype = Some(Type::String.into());
        owner.places.insert(name.to_lowercase(), owner.ports.len());
        owner.ports.push(Port { node, name, datatype, is_input: true, is_output: true, from: None, is_linked: false });
    }
    let port = owner.place(name).ok_or_else(|| inconsistent(node, format!("`{instance}` has no port `{name}`")))?;
    Ok((at, port))
}

/// Each instance after those that feed it, and otherwise in the order of the export.
fn order(graph: &Graph<'_>) -> Result<Vec<usize>> {
    let instances = &graph.instances;
    let mut fed = vec![Vec::new(); instances.len()];
    for (at, instance) in instances.iter().enumerate() {
        instance.feeders().for_each(|feeder| fed[feeder].push(at));
    }
    let mut waits: Vec<usize> = instances.iter().map(|instance| instance.feeders().count()).collect();
    let mut ready: BinaryHeap<_> = (0..instances.len()).filter(|at| waits[*at] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(at)) = ready.pop() {
        order.push(at);
        for &next in &fed[at] {
            waits[next] -= 1;
            ready.extend((waits[next] == 0).then_some(Reverse(next)));
        }
    }
    // What still waits is on a cycle or behind one. So many steps back from there end on the cycle.
    let back = |at: &usize| instances[*at].feeders().find(|feeder| waits[*feeder] > 0);
    match std::iter::successors(waits.iter().position(|count| *count > 0), back).nth(instances.len()) {
        Some(at) => {
            let what = format!("the links form a cycle through `{}`", instances[at].name);
            Err(inconsistent(instances[at].node, what))
        }
        None => Ok(order),
    }
}
