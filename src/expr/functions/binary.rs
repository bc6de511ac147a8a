//! Functions that hash, compress, encrypt, cut and join bytes. A string stands for its UTF-8.

use std::io::Read;

use aes::Aes128;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use flate2::Compression;
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use md5::Md5;
use sha2::{Digest, Sha256};

use super::call::Call;
use super::call::Kind::{Binary, Bytes, Int};
use super::{Arguments, Checked, Function};
use crate::error::{Error, Result};
use crate::expr::strings::{self, append};
use crate::value::{Datum, Type, text};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("MD5(value)", |call| digest::<Md5>(call, Type::String)),
    Function("SHA256(value)", |call| {
        let ty = if call.is_powercenter() { Type::Binary } else { Type::String };
        digest::<Sha256>(call, ty)
    }),
    Function("CRC32(value)", |call| {
        call.takes(&[Bytes])?.gives(Type::Int, |a| Ok(Datum::Int(crc32fast::hash(a.bytes(0)).into())))
    }),
    Function("COMPRESS(value)", |call| {
        let compress = call.takes(&[Bytes])?.may_fail();
        compress.gives(Type::Binary, |a| read_all(a, ZlibEncoder::new(a.bytes(0), Compression::default())))
    }),
    Function("DECOMPRESS(binary [, precision])", |call| {
        call.takes(&[Binary, Int])?.may_fail().gives(Type::Binary, |a| read_all(a, ZlibDecoder::new(a.bytes(0))))
    }),
    Function("AES_ENCRYPT(value, key)", |call| call.takes(&[Bytes])?.may_fail().gives(Type::Binary, encrypt)),
    Function("AES_DECRYPT(binary, key)", |call| call.takes(&[Binary, Bytes])?.may_fail().gives(Type::String, decrypt)),
    Function("BINARY_LENGTH(binary)", |call| {
        call.takes(&[Binary])?.gives(Type::Int, |a| Ok(Datum::Int(a.bytes(0).len() as i64)))
    }),
    Function("BINARY_COMPARE(binary, other)", |call| {
        call.takes(&[Binary])?.gives(Type::Bool, |a| Ok(Datum::Bool(a.bytes(0) == a.bytes(1))))
    }),
    Function("BINARY_CONCAT(binary, other [, …])", |call| {
        call.takes(&[Binary])?.sees_nulls().may_fail().gives(Type::Binary, concat)
    }),
    Function("BINARY_SECTION(binary, start [, length])", |call| {
        call.takes(&[Binary, Int])?.may_fail().gives(Type::Binary, section)
    }),
];

/// The hash as a binary, or as a string of hexadecimal digits.
fn digest<D: Digest + 'static>(call: Call, ty: Type) -> Checked {
    call.takes(&[Bytes])?.gives(ty, move |a| {
        let hash = D::digest(a.bytes(0));
        if ty == Type::Binary {
            return Ok(Datum::Binary(a.arena.alloc_slice_copy(&hash)));
        }
        strings::build(a.arena, |out| {
            text::write(Datum::Binary(&hash), out);
            Ok(())
        })
    })
}

/// It stops just past the limit on a string's size, however much the data would expand to.
fn read_all<'a>(a: Arguments<'_, 'a>, zlib: impl Read) -> Result<Datum<'a>> {
    let read = |out: &mut Vec<u8>| match zlib.take(strings::MAX_BYTES as u64 + 1).read_to_end(out) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::data(format!("the value is not complete, valid data in the zlib format: {error}"))),
    };
    strings::build_bytes(a.arena, read).map(Datum::Binary)
}

const AES_BLOCK: usize = 16;

/// PowerCenter fills the key and the value up with zero bytes, and encrypts each block on its own.
fn cipher(key: &[u8]) -> Result<Aes128> {
    let mut padded = [0; AES_BLOCK];
    let too_long = || Error::data(format!("the key has {} bytes, and may have at most {AES_BLOCK}", key.len()));
    padded.get_mut(..key.len()).ok_or_else(too_long)?.copy_from_slice(key);
    Ok(Aes128::new(&padded.into()))
}

fn encrypt<'a>(a: Arguments<'_, 'a>) -> Result<Datum<'a>> {
    let (value, cipher) = (a.bytes(0), cipher(a.bytes(1))?);
    let padded = a.arena.alloc_slice_fill_copy(value.len().next_multiple_of(AES_BLOCK), 0);
    padded[..value.len()].copy_from_slice(value);
    padded.as_chunks_mut::<AES_BLOCK>().0.iter_mut().for_each(|block| cipher.encrypt_block(block.into()));
    Ok(Datum::Binary(padded))
}

fn decrypt<'a>(a: Arguments<'_, 'a>) -> Result<Datum<'a>> {
    let (padded, cipher) = (a.arena.alloc_slice_copy(a.bytes(0)), cipher(a.bytes(1))?);
    let (blocks, []) = padded.as_chunks_mut::<AES_BLOCK>() else {
        return Err(Error::data(format!("the value has {} bytes, which is not a multiple of 16", a.bytes(0).len())));
    };
    blocks.iter_mut().for_each(|block| cipher.decrypt_block(block.into()));
    match str::from_utf8(padded) {
        Ok(text) => Ok(Datum::String(text.trim_end_matches('\0').as_bytes())),
        Err(_) => Err(Error::data("the result is not UTF-8 text").with_hint("use the key that encrypted the value")),
    }
}

/// Like `||`, it skips a NULL.
fn concat<'a>(a: Arguments<'_, 'a>) -> Result<Datum<'a>> {
    if a.values.iter().all(|value| value.is_null()) {
        return Ok(Datum::Null);
    }
    strings::build_bytes(a.arena, |out| (0..a.values.len()).try_for_each(|at| append(out, a.bytes(at))))
        .map(Datum::Binary)
}

fn section<'a>(a: Arguments<'_, 'a>) -> Result<Datum<'a>> {
    let (bytes, start, length) = (a.bytes(0), a.int(1).unwrap_or(1), a.int(2).unwrap_or(i64::MAX));
    if length < 1 {
        return Err(Error::data(format!("the length is {length}, and must be 1 or more")));
    }
    let len = bytes.len() as i64;
    let before = (if start < 0 { len + start } else { start - 1 }).clamp(0, len);
    Ok(Datum::Binary(&bytes[before as usize..][..length.min(len - before) as usize]))
}
