//! Thrift's compact protocol, in which footers and page headers are written.

use super::{CONTRADICTION, unreadable};
use crate::disk::File;
use crate::error::{Error, Result};
use crate::value::varint;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub(super) const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
pub(super) const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
pub(super) const STRUCT: u8 = 12;
const UUID: u8 = 13;

/// Reads from any place of a file through a small buffer, so a footer is never in memory as a whole.
pub(super) struct Input {
    file: File,
    buffer: Vec<u8>,
    /// Where the buffer starts in the file, and how much of it has been read.
    start: u64,
    at: usize,
}

impl Input {
    pub fn new(file: &File, offset: u64) -> Self {
        Self { file: file.clone(), buffer: Vec::new(), start: offset, at: 0 }
    }

    pub fn position(&self) -> u64 {
        self.start + self.at as u64
    }

    pub fn seek(&mut self, offset: u64) {
        match offset.checked_sub(self.start).filter(|&at| at <= self.buffer.len() as u64) {
            Some(at) => self.at = at as usize,
            None => {
                self.buffer.clear();
                (self.start, self.at) = (offset, 0);
            }
        }
    }

    /// These bytes of the file, if the buffer has them.
    pub fn buffered(&self, offset: u64, len: usize) -> Option<&[u8]> {
        self.buffer.get(offset.checked_sub(self.start)? as usize..)?.get(..len)
    }

    #[cold]
    pub fn damaged(&self) -> Error {
        unreadable(self.file.path(), CONTRADICTION)
    }

    #[inline]
    fn byte(&mut self) -> Result<u8> {
        if self.at == self.buffer.len() {
            self.fill()?;
        }
        self.at += 1;
        Ok(self.buffer[self.at - 1])
    }

    #[cold]
    fn fill(&mut self) -> Result<()> {
        (self.start, self.at) = (self.position(), 0);
        self.buffer.resize(16 << 10, 0);
        let read = if self.start < self.file.len()? { self.file.read_at(&mut self.buffer, self.start)? } else { 0 };
        self.buffer.truncate(read);
        if read == 0 { Err(unreadable(self.file.path(), "a part lies beyond the end of the file")) } else { Ok(()) }
    }

    fn unsigned(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(self.damaged())
    }

    pub fn integer(&mut self) -> Result<i64> {
        self.unsigned().map(from_zigzag)
    }

    /// An offset, a length or a count.
    pub fn size(&mut self) -> Result<u64> {
        u64::try_from(self.integer()?).map_err(|_| unreadable(self.file.path(), "it has a negative offset or length"))
    }

    /// Reads a struct. `each` gets the number of a field, and either reads its value or returns false.
    pub fn fields(&mut self, mut each: impl FnMut(&mut Self, i64) -> Result<bool>) -> Result<()> {
        let mut number = 0;
        while let Some(kind) = self.field(&mut number)? {
            if !each(self, number)? && kind > FALSE {
                self.skip(kind, 0)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn field(&mut self, number: &mut i64) -> Result<Option<u8>> {
        let head = self.byte()?;
        *number = match head >> 4 {
            _ if head == 0 => return Ok(None),
            0 => self.integer()?,
            step => number.wrapping_add(step.into()),
        };
        Ok(Some(head & 15))
    }

    /// Reads the head of a list, and returns its length.
    pub fn list(&mut self) -> Result<u64> {
        self.list_head().map(|(len, _)| len)
    }

    fn list_head(&mut self) -> Result<(u64, u8)> {
        let head = self.byte()?;
        Ok((if head >> 4 == 15 { self.unsigned()? } else { u64::from(head >> 4) }, head & 15))
    }

    fn skip(&mut self, kind: u8, depth: u8) -> Result<()> {
        const DEEPEST: u8 = 32;
        match kind {
            _ if depth > DEEPEST => Err(self.damaged()),
            TRUE | FALSE | BYTE => self.byte().map(drop),
            I16 | I32 | I64 => self.unsigned().map(drop),
            DOUBLE => (0..8).try_for_each(|_| self.byte().map(drop)),
            UUID => (0..16).try_for_each(|_| self.byte().map(drop)),
            BINARY => self.unsigned().map(|len| self.seek(self.position().saturating_add(len))),
            LIST | SET => {
                let (len, kind) = self.list_head()?;
                (0..len).try_for_each(|_| self.skip(kind, depth + 1))
            }
            MAP => {
                let len = self.unsigned()?;
                let kinds = if len == 0 { 0 } else { self.byte()? };
                (0..len)
                    .try_for_each(|_| self.skip(kinds >> 4, depth + 1).and_then(|()| self.skip(kinds & 15, depth + 1)))
            }
            STRUCT => {
                while let Some(kind) = self.field(&mut 0)? {
                    // A field that is a boolean has its value in its head.
                    if kind > FALSE {
                        self.skip(kind, depth + 1)?;
                    }
                }
                Ok(())
            }
            _ => Err(self.damaged()),
        }
    }
}

/// Writes the fields of a struct. Their numbers must rise, by at most 15 at a time.
pub(super) struct Struct<'a> {
    pub out: &'a mut Vec<u8>,
    last: u8,
}

impl Struct<'_> {
    pub fn write(out: &mut Vec<u8>, fields: impl FnOnce(&mut Struct<'_>)) {
        fields(&mut Struct { out, last: 0 });
        out.push(0);
    }

    fn head(&mut self, number: u8, kind: u8) -> &mut Self {
        assert!((1..=15).contains(&(number - self.last)));
        self.out.push((number - self.last) << 4 | kind);
        self.last = number;
        self
    }

    pub fn bool(&mut self, number: u8, value: bool) -> &mut Self {
        self.head(number, if value { TRUE } else { FALSE })
    }

    pub fn i32(&mut self, number: u8, value: i64) -> &mut Self {
        integer(value, self.head(number, I32).out);
        self
    }

    pub fn i64(&mut self, number: u8, value: u64) -> &mut Self {
        integer(value.cast_signed(), self.head(number, I64).out);
        self
    }

    pub fn binary(&mut self, number: u8, bytes: &[u8]) -> &mut Self {
        binary(bytes, self.head(number, BINARY).out);
        self
    }

    pub fn child(&mut self, number: u8, fields: impl FnOnce(&mut Struct<'_>)) -> &mut Self {
        Struct::write(self.head(number, STRUCT).out, fields);
        self
    }

    /// Writes the head of a list. The caller appends its `len` elements to the result.
    pub fn list(&mut self, number: u8, kind: u8, len: usize) -> &mut Vec<u8> {
        self.head(number, LIST).out.push((len.min(15) as u8) << 4 | kind);
        if len >= 15 {
            varint::write(len as u64, self.out);
        }
        self.out
    }
}

/// A signed number is stored with its sign in the lowest bit, so that one near zero takes few bytes.
pub(super) fn from_zigzag(stored: u64) -> i64 {
    (stored >> 1).cast_signed() ^ -(stored & 1).cast_signed()
}

pub(super) fn integer(value: i64, out: &mut Vec<u8>) {
    varint::write((value << 1 ^ value >> 63).cast_unsigned(), out);
}

pub(super) fn binary(bytes: &[u8], out: &mut Vec<u8>) {
    varint::write(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}
