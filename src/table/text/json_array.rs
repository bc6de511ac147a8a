//! Turns a `.json` file into JSON Lines as it is read: each element of its array becomes one line.
//!
//! Only brackets and strings are followed here. The decoder parses each line, and so finds any other mistake.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::faults::{place, unmarked_utf16};
use super::trailer::CTRL_Z;
use crate::error::{Error, Result, excerpt};

const BLOCK: usize = 32 << 10;

pub(super) struct ArrayLines<R> {
    inner: BufReader<R>,
    path: Arc<Path>,
    splitter: Splitter,
    /// The lines of the latest block, and how much of them has been passed on.
    lines: Vec<u8>,
    passed: usize,
}

impl<R: Read> ArrayLines<R> {
    pub fn new(inner: R, path: &Arc<Path>) -> Self {
        let (inner, splitter) = (BufReader::with_capacity(BLOCK, inner), Splitter::default());
        Self { inner, path: path.clone(), splitter, lines: Vec::new(), passed: 0 }
    }
}

impl<R: Read> Read for ArrayLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.passed == self.lines.len() {
            self.lines.clear();
            self.passed = 0;
            let block = self.inner.fill_buf()?;
            let len = block.len();
            let split = if len == 0 { self.splitter.finish() } else { self.splitter.split(block, &mut self.lines) };
            split.map_err(|error| error.at(place(&self.path, self.splitter.lines_seen + 1)))?;
            if len == 0 {
                return Ok(0);
            }
            self.inner.consume(len);
        }
        let len = (&self.lines[self.passed..]).read(buffer)?;
        self.passed += len;
        Ok(len)
    }
}

/// Several arrays may follow each other. So may objects with no array around them, as Spark and jq write them.
#[derive(Default)]
struct Splitter {
    is_in_array: bool,
    /// How many brackets are open within the element.
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
    /// The element's latest byte. `None` between two elements.
    last: Option<u8>,
    /// Whether white space has followed that byte.
    has_gap: bool,
    lines_seen: u64,
}

impl Splitter {
    fn split(&mut self, mut text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        while let Some((&byte, rest)) = text.split_first() {
            if self.is_in_string {
                text = &text[self.copy_string(text, out)?..];
                continue;
            }
            text = rest;
            match (byte, self.depth) {
                (b' ' | b'\t' | b'\r' | b'\n', _) => {
                    self.lines_seen += u64::from(byte == b'\n');
                    self.has_gap = true;
                }
                (b',', 0) => self.end_element(out),
                (b']', 0) if self.is_in_array => {
                    self.end_element(out);
                    self.is_in_array = false;
                }
                (b'[', 0) if !self.is_in_array => self.is_in_array = true,
                (b'{' | b'[', _) => {
                    self.depth += 1;
                    self.push(byte, out);
                }
                (b'}' | b']', 1..) => {
                    self.depth -= 1;
                    self.push(byte, out);
                    if self.depth == 0 {
                        self.end_element(out);
                    }
                }
                (CTRL_Z, 0) if !self.is_in_array => {}
                (0, _) => return Err(unmarked_utf16(self.depth == 0 && !self.is_in_array)),
                (_, 0) if !self.is_in_array || byte == b'}' => {
                    let found = excerpt(&[&[byte], &rest[..rest.len().min(20)]].concat());
                    return Err(broken(&format!("`{found}` stands where an object or an array should start")));
                }
                _ => {
                    self.is_in_string = byte == b'"';
                    self.push(byte, out);
                }
            }
        }
        Ok(())
    }

    /// Copies the next part of a string, and returns its length.
    fn copy_string(&mut self, text: &[u8], out: &mut Vec<u8>) -> Result<usize> {
        let special = if self.is_escaped { Some(0) } else { memchr::memchr2(b'"', b'\\', text) };
        let part = &text[..special.map_or(text.len(), |at| at + 1)];
        if memchr::memchr2(b'\n', b'\r', part).is_some() {
            return Err(broken("a string is not closed on its line"));
        }
        out.extend_from_slice(part);
        if !std::mem::take(&mut self.is_escaped) {
            (self.is_in_string, self.is_escaped) = (!part.ends_with(b"\""), part.ends_with(b"\\"));
        }
        Ok(part.len())
    }

    /// White space is dropped, except between two words: `1 2` must not become `12`.
    fn push(&mut self, byte: u8, out: &mut Vec<u8>) {
        let is_word = |byte: u8| !b"{}[],:".contains(&byte);
        if std::mem::take(&mut self.has_gap) && is_word(byte) && self.last.is_some_and(is_word) {
            out.push(b' ');
        }
        out.push(byte);
        self.last = Some(byte);
    }

    fn end_element(&mut self, out: &mut Vec<u8>) {
        out.extend(self.last.take().map(|_| b'\n'));
    }

    fn finish(&self) -> Result<()> {
        let open = if self.is_in_array { "array" } else { "last object" };
        match self.is_in_array || self.depth > 0 {
            true => Err(Error::data(format!("the JSON is cut short: the file ends before its {open} does"))
                .with_hint("fetch or write the file again, or add the bracket that is missing")),
            false => Ok(()),
        }
    }
}

fn broken(message: &str) -> Error {
    Error::data(format!("the text is not JSON: {message}"))
        .with_hint("a `.json` file holds an array of objects; if this one is of another format, set `format`")
}
