//! Flat files as sources and targets: their names, their layouts and their NULL characters.

use toml::Table;

use super::datatype::{Datatype, Value, literal};
use super::graph::{Instance, Kind, Port};
use super::job::Job;
use super::settings::Layers;
use super::target::column;
use crate::expr::{is_number, is_time};
use crate::import::draft::{Notes, set};
use crate::import::flat_file::{self, date_picture, is_fixed_width, without_width};
use crate::import::names::plain;
use crate::import::parameters::references;
use crate::import::xml::{Node, attribute, encoding_named, is_yes};
use crate::value::Type;

/// The field that the Designer adds for the name of the file. The file itself does not have it.
const FILE_NAME_FIELD: &str = "CurrentlyProcessedFileName";
/// A number is read with this many places, and then rounded to those of its field.
const PLACES_READ: u8 = 18;
/// lkp's limit for a whole line.
const WIDTH_LIMIT: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileUse<'x> {
    /// The folder that the session names, and the job leaves out.
    pub folder: &'x str,
    pub is_written: bool,
}

/// How a fixed-width file marks a NULL: with a character at the start of the field, or all through it.
struct NullMark {
    character: char,
    is_repeated: bool,
}

impl NullMark {
    /// `None` if the mark is a byte and not a character.
    fn of(layout: Node<'_>) -> Option<Self> {
        let character = attribute(layout, "NULL_CHARACTER").chars().next().unwrap_or(' ');
        let is_text = !attribute(layout, "NULLCHARTYPE").eq_ignore_ascii_case("BINARY");
        is_text.then_some(Self { character, is_repeated: is_yes(layout, "REPEATABLE") })
    }

    /// The mark as an expression.
    fn text(&self, width: usize) -> String {
        let mark = literal(&self.character.to_string());
        if self.is_repeated && width > 1 { format!("RPAD({mark}, {width}, {mark})") } else { mark }
    }

    fn read(&self, field: &str, width: usize) -> String {
        match self.is_repeated || width == 1 {
            true => format!("NULLIF({field}, {})", self.text(width)),
            false => format!("IIF(SUBSTR({field}, 1, 1) = {}, NULL, {field})", self.text(width)),
        }
    }
}

impl<'x> Job<'_, 'x> {
    /// The `path` of the file that two properties name. Only its own name is kept, so that an export cannot make a job
    /// read or write a file elsewhere.
    pub fn file(&mut self, instance: &Instance<'x>, properties: [&str; 2]) -> String {
        let layers = self.settings.of(instance);
        let [folder, whole] = properties.map(|property| layers.get(property));
        let (inner_folder, name) = whole.rsplit_once(['/', '\\']).unwrap_or(("", whole));
        let (own, is_written) = (plain(&instance.name), instance.kind == Kind::Target);
        let used = FileUse { folder: if inner_folder.is_empty() { folder } else { inner_folder }, is_written };
        let mut name = match name {
            "" | "-" | "." | ".." => format!("{}.{}", own.to_lowercase(), if is_written { "out" } else { "dat" }),
            _ => name.to_owned(),
        };
        // Without their folders, two files may have one name.
        while self.files.get(&name.to_lowercase()).is_some_and(|other| is_written || *other != used) {
            name = format!("{own}_{name}");
            self.note(format!("Its file is named `{name}` here, since another file has the original name."));
        }
        self.files.insert(name.to_lowercase(), used);
        if name.contains('$') {
            let path = self.parameters.fill(&name, &mut self.notes);
            let initial = |it| self.parameters.initial(it, Type::String, true).unwrap_or_default();
            if references(&path).any(|it| initial(it).contains(['/', '\\'])) {
                self.todo(format!("Check the folder of its file `{name}`: a parameter's initial value names one."));
            }
            return path;
        }
        self.parameters.own(&format!("{own}_file"), Some(&name))
    }

    /// Describes a source's file in `keys`, and returns the value that each linked port of the qualifier gets from it.
    pub fn read_file(&mut self, source: &Instance<'x>, keys: &mut Table) -> Vec<(usize, Value)> {
        let (layers, mut notes) = (self.settings.of(source), Notes::default());
        set(keys, "path", self.file(source, ["Source file directory", "Source filename"]));
        if layers.is("Input Type", "Command") {
            notes.todo(format!(
                "Name the files with `path`, which may be a glob: lkp runs no `{}`.",
                layers.get("Command")
            ));
        } else if layers.is("Source filetype", "Indirect") {
            notes.todo("Name the files with `path`, which may be a glob: lkp does not read an Indirect list of files.");
        }
        let fields: Vec<_> = source.ports.iter().filter(|field| field.name != FILE_NAME_FIELD).collect();
        self.reserve(fields.iter().map(|field| field.name));
        let layout = layers.element("FLATFILE").unwrap_or(source.definition);
        if is_fixed_width(layout) {
            fixed_source(layout, &fields, keys, &mut notes);
        } else {
            set(keys, "format", "csv");
            flat_file::delimiters(layout, true, keys, &mut notes);
            flat_file::skipped_lines(layout, keys, &mut notes);
            flat_file::report_escape(layout, true, &mut notes);
            set(keys, "header", Vec::from_iter(fields.iter().map(|field| field.name)));
        }
        set(keys, "blank_rows", "keep");
        flat_file::code_page(layout, keys, &mut notes);
        flat_file::numbers(["Decimal Separator", "Thousand Separator"].map(|it| layers.get(it)), keys, &mut notes);
        let dates = fields.iter().filter(|field| field.is_linked && field.datatype.is_some_and(|it| is_time(it.ty)));
        flat_file::dates(dates.map(|field| field.node), layers.get("Datetime Format"), keys, &mut notes);
        self.adopt(notes);

        let mut values = Vec::new();
        for (place, port) in self.read_ports() {
            let field = port.from.map(|(at, field)| &self.graph.instances[at].ports[field]);
            let value = match field.filter(|field| field.name != FILE_NAME_FIELD) {
                Some(field) => self.read_field(field, layout, keys),
                None => {
                    self.todo(format!("Give `{}` a value: no field of the file is linked to it.", port.name));
                    Value::null(self.datatype(port).ty)
                }
            };
            values.push((place, value));
        }
        values
    }

    fn read_field(&mut self, field: &Port<'x>, layout: Node<'x>, keys: &mut Table) -> Value {
        let datatype = self.datatype(field);
        if is_number(datatype.ty) && !field.get("PICTURETEXT").is_empty() {
            self.todo(format!("Check that lkp reads `{}` in its format `{}`.", field.name, field.get("PICTURETEXT")));
        }
        let read_as = match datatype.ty {
            // A master's key must be a column as it is read, so there a fraction in a whole number fails the run.
            Type::Decimal { scale: 0, .. } if self.is_master() => datatype,
            Type::Decimal { precision, scale: scale @ ..PLACES_READ } if precision - scale <= 38 => {
                Type::Decimal { precision: (precision - scale + PLACES_READ).max(38), scale: PLACES_READ }.into()
            }
            Type::String if is_fixed_width(layout) => Datatype { ty: Type::String, width: Some(source_width(field)) },
            ty => ty.into(),
        };
        let mut value = self.read_column(field.name, read_as, keys);
        if let Some(mark) = NullMark::of(layout).filter(|_| is_fixed_width(layout)) {
            if datatype.ty == Type::String {
                value.text = mark.read(&value.text, source_width(field));
                if is_yes(layout, "STRIPTRAILINGBLANKS") {
                    value.text = format!("RTRIM({})", value.text);
                }
                value = self.define(&format!("{}_value", field.name), value);
            } else if mark.character != ' ' {
                self.note(format!(
                    "A number or a date that has the NULL character `{}` rejects its row.",
                    mark.character
                ));
            }
        }
        self.convert(value, datatype, field.name)
    }

    /// The keys of the present target's file, and its columns. `values` has that of each linked field.
    pub fn write_file(&mut self, layers: &Layers<'x>, values: Vec<Option<Value>>) -> (Table, Vec<String>) {
        let (instance, mut keys, mut notes) = (self.instance(), Table::new(), Notes::default());
        set(&mut keys, "path", self.file(instance, ["Output file directory", "Output filename"]));
        self.refuse(instance, &["Footer Command"]);
        if layers.is("Output Type", "Command") {
            self.refuse(instance, &["Command"]);
        }
        if layers.is("Append if Exists", "YES") {
            notes.todo("Append the file to the earlier one after the job: lkp replaces an output.");
        }
        let layout = layers.element("FLATFILE").unwrap_or(instance.definition);
        let (is_fixed, header) = (is_fixed_width(layout), layers.get("Header Options"));
        let has_names = !is_fixed && header.eq_ignore_ascii_case("Output Field Names");
        if !has_names && !header.is_empty() && !header.eq_ignore_ascii_case("No Header") {
            notes.todo(format!("Add the file's header after the job: lkp cannot write it as `{header}` does."));
        }
        if !is_fixed {
            set(&mut keys, "format", "csv");
            flat_file::delimiters(layout, false, &mut keys, &mut notes);
            keys.extend((!has_names).then(|| ("header".to_owned(), false.into())));
            if keys.get("quote") != Some(&"".into()) {
                notes.note("A string gets quotes only if it needs them.");
            }
        }
        flat_file::code_page(layout, &mut keys, &mut notes);
        let encoding = encoding_named(attribute(layout, "CODEPAGE"));
        if let Some(other) = encoding.filter(|it| *it != encoding_rs::UTF_8 && !it.is_single_byte()) {
            notes.todo(format!(
                "Remove `encoding`, and convert the file after the job: lkp writes no {}.",
                other.name()
            ));
        }
        let has_numbers = values.iter().flatten().any(|value| is_number(value.ty()));
        if has_numbers && !["", "None"].contains(&layers.get("Thousand Separator")) {
            notes.todo("Group the digits of its numbers: lkp does not write a thousand separator.");
        }
        if has_numbers && layers.is("Decimal Separator", ",") {
            set(&mut keys, "decimal_mark", ",");
        }
        let mark = NullMark::of(layout);
        if is_fixed && mark.is_none() {
            notes.todo("Choose a `null`: the file's NULL character is binary.");
        }
        self.adopt(notes);

        let (mut widths, mut columns) = (Table::new(), Vec::new());
        for (nth, (field, value)) in instance.ports.iter().zip(values).enumerate() {
            let (mut text, width) = self.written_field(field, value, layers.get("Datetime Format"));
            if let Some(mark) = mark.as_ref().filter(|mark| is_fixed && mark.character != ' ') {
                text = self.with_null_mark(field.name, text, mark, width, keys.contains_key("decimal_mark"));
            }
            set(&mut widths, field.name, width as i64);
            // PowerCenter starts the line of names with this mark.
            columns
                .push(column(&text.text, &format!("{}{}", if has_names && nth == 0 { "#" } else { "" }, field.name)));
        }
        keys.extend(is_fixed.then(|| ("widths".to_owned(), widths.into())));
        (keys, columns)
    }

    /// A field's value, with a date as its text, and the field's width.
    fn written_field(&mut self, field: &Port<'x>, value: Option<Value>, common_format: &'x str) -> (Value, usize) {
        let mut width = field.get("PRECISION").parse().unwrap_or(1);
        let mut value = value.unwrap_or_else(|| Value::null(Type::String));
        if field.datatype.is_some_and(|it| is_time(it.ty)) {
            let picture = date_picture(field.node, common_format);
            let format = without_width(picture).to_ascii_uppercase();
            width = picture[..picture.len() - format.len()]
                .trim_start_matches(['A', 'F'])
                .trim()
                .parse()
                .unwrap_or(format.len());
            if is_time(value.ty()) {
                value = self.typed(format!("TO_CHAR({}, {})", value.text, literal(&format)), Type::String);
            }
        } else if is_number(value.ty()) && !field.get("PICTURETEXT").is_empty() {
            self.todo(format!("Write `{}` in its format `{}`.", field.name, field.get("PICTURETEXT")));
        }
        (value, width.clamp(1, WIDTH_LIMIT))
    }

    /// The mark stands at the start of a field, though a number stands at its end.
    fn with_null_mark(&mut self, name: &str, value: Value, mark: &NullMark, width: usize, has_comma: bool) -> Value {
        let is_null = value.text == Value::null(value.ty()).text;
        let value =
            if is_number(value.ty()) && !is_null { self.define(&format!("{name}_number"), value) } else { value };
        let (text, mark) = (&value.text, mark.text(width));
        let marked = if is_null {
            mark
        } else if is_number(value.ty()) {
            let digits =
                if has_comma { format!("REPLACECHR(1, {text}, '.', ',')") } else { format!("TO_CHAR({text})") };
            format!("IIF(ISNULL({text}), {mark}, LPAD({digits}, GREATEST({width}, LENGTH({digits}))))")
        } else {
            format!("COALESCE({text}, {mark})")
        };
        self.typed(marked, Type::String)
    }
}

fn source_width(field: &Port<'_>) -> usize {
    let widths = ["PHYSICALLENGTH", "PRECISION"].map(|key| field.get(key).parse().ok());
    widths.into_iter().flatten().next().unwrap_or(1).clamp(1, WIDTH_LIMIT)
}

fn fixed_source(layout: Node<'_>, fields: &[&Port<'_>], keys: &mut Table, notes: &mut Notes) {
    let (mut widths, mut offset) = (Table::new(), 0);
    for field in fields {
        if field.get("PHYSICALOFFSET").parse().is_ok_and(|own: usize| own != offset) {
            notes.todo("Correct `widths`: the fields of the file do not follow each other.");
        }
        offset += source_width(field);
        set(&mut widths, field.name, source_width(field) as i64);
    }
    set(keys, "widths", widths);
    set(keys, "padding", "keep");
    if is_yes(layout, "LINESEQUENTIAL") {
        set(keys, "short_lines", "pad");
    } else if !["1", "2"].contains(&attribute(layout, "PADBYTES")) {
        notes.todo("Give each record of the file a line end: lkp reads fixed-width text by lines.");
    }
    flat_file::skipped_lines(layout, keys, notes);
    if NullMark::of(layout).is_none() {
        notes.todo("Test the fields for the file's NULL character, which is binary.");
    }
    if attribute(layout, "CODEPAGE").to_ascii_uppercase().starts_with("UTF") {
        notes.note("PowerCenter's widths count bytes and lkp's count characters, which is the same only for ASCII.");
    }
}
