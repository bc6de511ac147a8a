//! A mapping as instances and links, with its mapplets expanded in place.

use std::collections::HashMap;

use super::datatype::Datatype;
use crate::error::{Error, Result};
use crate::import::printable;
use crate::import::repository::Repository;
use crate::import::xml::{Node, attribute, children, has_role, name, too_large};

const INSTANCE_LIMIT: usize = 2000;
const SIZE_LIMIT: usize = 256 << 20;
const MAPPLET_DEPTH_LIMIT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Source,
    Qualifier,
    Expression,
    Filter,
    Router,
    UpdateStrategy,
    Sequence,
    Joiner,
    Lookup,
    /// The Input or Output transformation of a mapplet.
    Boundary,
    Target,
    /// A transformation that lkp has nothing for.
    Other,
    /// An instance of something that no export defines.
    Missing,
}

/// A source, a target and a transformation may have the same name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Class {
    Source,
    Transformation,
    Target,
}

impl Class {
    /// That of a type such as `Source Definition`.
    pub fn of(type_name: &str) -> Self {
        match type_name {
            "Source Definition" => Self::Source,
            "Target Definition" => Self::Target,
            _ => Self::Transformation,
        }
    }
}

/// An instance and one of its ports, by their places.
pub(super) type End = (usize, usize);

pub(super) struct Port<'x> {
    /// Its element. A port that is known only from a link has the link's.
    pub node: Node<'x>,
    pub name: &'x str,
    /// `None` if lkp has no such type.
    pub datatype: Option<Datatype>,
    pub is_input: bool,
    pub is_output: bool,
    /// The port that feeds it.
    pub from: Option<End>,
    /// Whether it feeds another port.
    pub is_linked: bool,
}

impl<'x> Port<'x> {
    pub fn has_role(&self, role: &str) -> bool {
        has_role(self.node, role)
    }

    pub fn get(&self, key: &str) -> &'x str {
        attribute(self.node, key).trim()
    }
}

pub(super) struct Instance<'x> {
    /// As a session names it: `MAPPLET.INSTANCE` inside a mapplet.
    pub name: String,
    pub kind: Kind,
    pub node: Node<'x>,
    /// The instance's own element if the definition is missing.
    pub definition: Node<'x>,
    pub ports: Vec<Port<'x>>,
    /// By name in lower case.
    pub places: HashMap<String, usize>,
}

impl<'x> Instance<'x> {
    pub fn place(&self, port: &str) -> Option<usize> {
        self.places.get(&port.to_lowercase()).copied()
    }

    pub fn class(&self) -> Class {
        Class::of(attribute(self.node, "TRANSFORMATION_TYPE"))
    }

    pub fn type_name(&self) -> &'x str {
        let template = attribute(self.definition, "TEMPLATENAME");
        if template.is_empty() { attribute(self.node, "TRANSFORMATION_TYPE") } else { template }
    }

    /// The name that a sibling, in the same mapping or mapplet, has in the graph.
    pub fn sibling(&self, own_name: &str) -> String {
        format!("{}{own_name}", &self.name[..self.name.len() - name(self.node).len()])
    }

    /// The instances that feed it, once for each link.
    pub fn feeders(&self) -> impl Iterator<Item = usize> {
        self.ports.iter().filter_map(|port| Some(port.from?.0))
    }
}

/// A `<CONNECTOR>`, with the names of the instance and the port at each end.
pub(super) struct Link<'x> {
    pub node: Node<'x>,
    pub from: (String, &'x str),
    pub to: (String, &'x str),
}

pub(super) struct Graph<'x> {
    pub mapping: Node<'x>,
    /// The mapping, then its mapplets.
    pub containers: Vec<Node<'x>>,
    pub instances: Vec<Instance<'x>>,
    pub links: Vec<Link<'x>>,
    /// The bytes of XML that it is made of.
    pub size: usize,
    /// Filled by the check: the instances by name in lower case, and each of them after all that feed it.
    pub places: HashMap<(Class, String), usize>,
    pub order: Vec<usize>,
}

/// An error that names an element and its line.
pub(super) fn inconsistent(node: Node<'_>, what: impl AsRef<str>) -> Error {
    let line = node.document().text_pos_at(node.range().start).row;
    Error::job(format!("<{}> in line {line}: {}", node.tag_name().name(), printable(what.as_ref())))
        .with_hint("validate the mapping in the Designer, and export it again")
}

impl<'x> Graph<'x> {
    pub fn parse(repository: &Repository<'x>, mapping: Node<'x>) -> Result<Self> {
        let (containers, instances, links) = (Vec::new(), Vec::new(), Vec::new());
        let mut graph = Self { mapping, containers, instances, links, size: 0, places: HashMap::new(), order: vec![] };
        graph.expand(repository, &[mapping], "")?;
        Ok(graph)
    }

    pub fn find(&self, class: Class, instance: &str) -> Option<usize> {
        self.places.get(&(class, instance.to_lowercase())).copied()
    }

    /// Marks the instances from which rows reach one of `starts`, and those themselves.
    pub fn upstream(&self, starts: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let (mut marks, mut waiting) = (vec![false; self.instances.len()], Vec::from_iter(starts));
        while let Some(at) = waiting.pop() {
            if !std::mem::replace(&mut marks[at], true) {
                waiting.extend(self.instances[at].feeders());
            }
        }
        marks
    }

    /// Adds the content of the last of `path`, which is a mapping and the mapplets that lead there.
    fn expand(&mut self, repository: &Repository<'x>, path: &[Node<'x>], prefix: &str) -> Result<()> {
        let container = path[path.len() - 1];
        self.containers.push(container);
        self.size += container.range().len();
        let mut mapplets = HashMap::new();
        for node in children(container, "INSTANCE") {
            let full_name = format!("{prefix}{}", name(node));
            match repository.definition(node) {
                Some(mapplet) if mapplet.has_tag_name("MAPPLET") => {
                    if path.contains(&mapplet) || path.len() > MAPPLET_DEPTH_LIMIT {
                        let what =
                            format!("the mapplet `{}` contains itself, or is nested over 16 deep", name(mapplet));
                        return Err(inconsistent(node, what));
                    }
                    self.expand(repository, &[path, &[mapplet]].concat(), &format!("{full_name}."))?;
                    mapplets.insert(name(node), mapplet_ports(mapplet));
                }
                definition => {
                    self.size += definition.map_or(0, |definition| definition.range().len());
                    self.instances.push(instance(full_name, node, definition)?);
                }
            }
            if self.instances.len() + self.containers.len() > INSTANCE_LIMIT || self.size > SIZE_LIMIT {
                return Err(too_large("with its mapplets, a mapping has over 2,000 instances or 256 MiB"));
            }
        }
        for node in children(container, "CONNECTOR") {
            let end = |instance, port| {
                let class = Class::of(attribute(node, &format!("{instance}TYPE")));
                let (instance, port) = (attribute(node, instance), attribute(node, port));
                let Some(ports) = mapplets.get(instance).filter(|_| class == Class::Transformation) else {
                    return Ok((format!("{prefix}{instance}"), port));
                };
                let inner = ports.get(port).map(|(inner, port)| (format!("{prefix}{instance}.{inner}"), *port));
                inner.ok_or_else(|| inconsistent(node, format!("the mapplet `{instance}` has no port `{port}`")))
            };
            self.links.push(Link { node, from: end("FROMINSTANCE", "FROMFIELD")?, to: end("TOINSTANCE", "TOFIELD")? });
        }
        Ok(())
    }
}

/// For each port that a mapplet shows, the Input or Output transformation and its port.
fn mapplet_ports(mapplet: Node<'_>) -> HashMap<&str, (&str, &str)> {
    let mut ports = HashMap::new();
    let of_type = |types: &'static [&str]| {
        children(mapplet, "TRANSFORMATION").filter(move |node| types.contains(&attribute(*node, "TYPE")))
    };
    for boundary in of_type(&["Input Transformation", "Output Transformation"]) {
        ports.extend(children(boundary, "TRANSFORMFIELD").map(|port| (name(port), (name(boundary), name(port)))));
    }
    for port in of_type(&["Mapplet"]).flat_map(|outside| children(outside, "TRANSFORMFIELD")) {
        if let (Some(group), Some(inner)) = (port.attribute("MAPPLETGROUP"), port.attribute("REF_FIELD")) {
            ports.insert(name(port), (group, inner));
        }
    }
    ports
}

fn instance<'x>(full_name: String, node: Node<'x>, definition: Option<Node<'x>>) -> Result<Instance<'x>> {
    let kind = match definition.map(|it| (it.tag_name().name(), attribute(it, "TYPE"))) {
        None => Kind::Missing,
        Some(("SOURCE", _)) => Kind::Source,
        Some(("TARGET", _)) => Kind::Target,
        Some((_, "Source Qualifier")) => Kind::Qualifier,
        Some((_, "Expression")) => Kind::Expression,
        Some((_, "Filter")) => Kind::Filter,
        Some((_, "Router")) => Kind::Router,
        Some((_, "Update Strategy")) => Kind::UpdateStrategy,
        Some((_, "Sequence" | "Sequence Generator")) => Kind::Sequence,
        Some((_, "Joiner")) => Kind::Joiner,
        Some((_, "Lookup Procedure")) => Kind::Lookup,
        Some((_, "Input Transformation" | "Output Transformation")) => Kind::Boundary,
        Some(_) => Kind::Other,
    };
    let definition = definition.unwrap_or(node);
    let fields: Vec<_> = match kind {
        // The fields of a COBOL source are nested.
        Kind::Source => definition.descendants().filter(|node| node.has_tag_name("SOURCEFIELD")).collect(),
        Kind::Target => children(definition, "TARGETFIELD").collect(),
        _ => children(definition, "TRANSFORMFIELD").collect(),
    };
    let mut instance = Instance { name: full_name, kind, node, definition, ports: vec![], places: HashMap::new() };
    for node in fields {
        let datatype = Datatype::of(node, attribute(definition, "DATABASETYPE"));
        let mut port =
            Port { node, name: name(node), datatype, is_input: false, is_output: false, from: None, is_linked: false };
        let has_any_role = matches!(kind, Kind::Boundary | Kind::Qualifier);
        port.is_input = has_any_role || kind == Kind::Target || port.has_role("INPUT");
        port.is_output = has_any_role || kind == Kind::Source || port.has_role("OUTPUT") || port.has_role("RETURN");
        let is_taken = instance.places.insert(port.name.to_lowercase(), instance.ports.len()).is_some();
        // The groups of a Union or a COBOL record may repeat a name.
        if port.name.is_empty() || is_taken && !matches!(kind, Kind::Other | Kind::Source) {
            let what = format!("the name `{}` of a port of `{}` is empty or taken", port.name, instance.name);
            return Err(inconsistent(node, what));
        }
        instance.ports.push(port);
    }
    Ok(instance)
}
