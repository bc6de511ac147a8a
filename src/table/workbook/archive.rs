//! Checks the zip archive of an `.xlsx` or `.ods` file, and works out how much memory `calamine` will take for it.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::damaged;
use crate::error::{Error, Result};

/// The most that the parts of a workbook may unpack to. A sheet of a million rows and 50 columns stays below it.
const UNPACKED_LIMIT: u64 = 2 << 30;

pub(super) struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

/// What unpacking one part has shown.
#[derive(Default)]
struct Measures {
    len: usize,
    tags: usize,
    /// A parser holds the text between two tags in one piece.
    longest_text: usize,
}

impl<'a> Archive<'a> {
    /// Unpacks nothing yet.
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let (mut zip, mut unpacked) = (ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?, 0_u64);
        for index in 0..zip.len() {
            unpacked = unpacked.saturating_add(zip.by_index_raw(index).map_err(damaged)?.size());
        }
        if unpacked > UNPACKED_LIMIT {
            let (found, limit) = (unpacked.div_ceil(1 << 20), UNPACKED_LIMIT >> 20);
            return Err(Error::data(format!("the workbook unpacks to {found} MiB, and the limit is {limit} MiB"))
                .with_hint("save the sheet as CSV, or in a workbook of its own"));
        }
        Ok(Self(zip))
    }

    pub fn has(&self, part: &str) -> bool {
        self.0.index_for_name(part).is_some()
    }

    /// Checks the length and checksum of every part, because `calamine` stops reading before it would see them. Returns
    /// the memory for the parts that it keeps whole, and for its parser.
    pub fn check(&mut self) -> Result<usize> {
        /// A shared string has four tags or more, and a style far fewer tags than fields.
        const STRING_PER_TAG: usize = 16;
        const STYLE_PER_TAG: usize = 256;
        const COPIES_OF_A_TEXT: usize = 4;
        let (mut kept, mut longest_text) = (0, 0);
        for index in 0..self.0.len() {
            let part = self.0.by_index(index).map_err(damaged)?;
            let (name, size) = (part.name_raw().to_ascii_lowercase(), part.size());
            let found = measure(part.take(size + 1)).map_err(damaged)?;
            if found.len as u64 != size {
                return Err(damaged("one of its parts does not have the length that the archive states"));
            } else if name.ends_with(b"sharedstrings.xml") {
                kept += found.len + found.tags * STRING_PER_TAG;
            } else if name.ends_with(b"/styles.xml") {
                kept += found.tags * STYLE_PER_TAG;
            }
            if name.ends_with(b".xml") || name.ends_with(b".rels") {
                longest_text = longest_text.max(found.longest_text);
            }
        }
        Ok(kept + COPIES_OF_A_TEXT * longest_text)
    }

    /// The memory for all sheets of an `.ods` file, in which a few bytes can repeat a cell a million times. Any fault in
    /// the file only ends the count, since `calamine` will find it too.
    pub fn ods_memory(&mut self) -> usize {
        let Ok(content) = self.0.by_name("content.xml") else { return 0 };
        let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(BufReader::new(content)), Vec::new());
        (xml.config_mut().expand_empty_elements, xml.config_mut().check_end_names) = (true, false);
        let (mut sheet, mut earlier) = (OdsSheet::default(), 0_usize);
        loop {
            buffer.clear();
            match xml.read_event_into(&mut buffer) {
                Ok(Event::Start(tag)) => match tag.name().0 {
                    "table:table" => earlier = earlier.saturating_add(std::mem::take(&mut sheet).memory()),
                    "table:table-row" => sheet.start_row(count(&tag, "table:number-rows-repeated")),
                    "table:table-cell" | "table:covered-table-cell" => sheet.start_cell(&tag),
                    "text:s" => sheet.add_text(count(&tag, "text:c")),
                    _ => {}
                },
                Ok(Event::Text(text)) => sheet.add_text(text.len()),
                Ok(Event::Eof) | Err(_) => return earlier.saturating_add(sheet.memory()),
                Ok(_) => {}
            }
        }
    }
}

fn measure(part: impl Read) -> io::Result<Measures> {
    let (mut part, mut found, mut latest_tag) = (BufReader::with_capacity(64 << 10, part), Measures::default(), 0);
    loop {
        let block = part.fill_buf()?;
        // Texts that lie within one block are too short to matter.
        let text_end = found.len + memchr::memchr(b'<', block).unwrap_or(block.len());
        found.longest_text = found.longest_text.max(text_end - latest_tag);
        latest_tag = memchr::memrchr(b'<', block).map_or(latest_tag, |at| found.len + at);
        found.tags += memchr::memchr_iter(b'<', block).count();
        found.len += block.len();
        match block.len() {
            0 => return Ok(found),
            len => part.consume(len),
        }
    }
}

/// An attribute that says how often something is repeated. No sheet has more rows than the most that this returns.
fn count(tag: &BytesStart<'_>, name: &str) -> usize {
    let written = tag.try_get_attribute(name).ok().flatten().and_then(|attribute| attribute.value.parse().ok());
    written.unwrap_or(1_usize).min(1 << 20)
}

/// The size of a sheet so far. Rows and columns are counted with their repetitions.
#[derive(Default)]
struct OdsSheet {
    /// Those up to the end of the current cell, and how often its row and the cell itself are repeated.
    rows: usize,
    columns: usize,
    repeats: (usize, usize),
    /// The rectangle that holds every value.
    height: usize,
    width: usize,
    text: usize,
}

impl OdsSheet {
    fn start_row(&mut self, repeats: usize) {
        (self.rows, self.columns, self.repeats) = (self.rows + repeats, 0, (repeats, 0));
    }

    fn start_cell(&mut self, tag: &BytesStart<'_>) {
        let repeats = count(tag, "table:number-columns-repeated");
        (self.columns, self.repeats.1) = (self.columns + repeats, 0);
        let mut is_filled = false;
        for attribute in tag.attributes().with_checks(false).flatten() {
            if attribute.key.0.contains("value") || attribute.key.0 == "table:formula" {
                (is_filled, self.repeats.1) = (true, repeats);
                self.add_text(attribute.value.len());
            }
        }
        if is_filled {
            (self.height, self.width) = (self.rows, self.width.max(self.columns));
        }
    }

    fn add_text(&mut self, len: usize) {
        self.text = self.text.saturating_add(len.saturating_mul(self.repeats.0 * self.repeats.1));
    }

    /// `calamine` has a value and a formula for every cell of the rectangle, and copies them twice.
    fn memory(&self) -> usize {
        const CELL: usize = 128;
        self.height.saturating_mul(self.width).saturating_mul(CELL).saturating_add(self.text.saturating_mul(3))
    }
}
