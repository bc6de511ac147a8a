//! Arrays into a batch.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, TimeUnit};
use ethnum::I256;

use super::sink::Sink;
use super::{plain, type_of, unsupported};
use crate::error::{Error, Result};
use crate::table::{Batch, Chunk, Decoder};
use crate::value::{Column, Datum};

/// Decodes chunks made by [`ArrowDecoder::pack`]. A value that does not fit its column's type is a fault of its row.
pub(crate) struct ArrowDecoder(pub Vec<Column>);

impl ArrowDecoder {
    /// Puts `rows` rows into a chunk: an array for each column, or none for one that is not wanted.
    pub fn pack(arrays: Vec<Option<ArrayRef>>, rows: usize, chunk: &mut Chunk) {
        chunk.bytes.clear();
        chunk.records = rows;
        chunk.extra = Some(Box::new(arrays));
    }
}

impl Decoder for ArrowDecoder {
    fn decode(&self, chunk: &mut Chunk, batch: &mut Batch) -> Result<()> {
        let arrays = chunk.extra.take().and_then(|extra| extra.downcast::<Vec<Option<ArrayRef>>>().ok());
        let arrays = arrays.ok_or_else(|| Error::job("the chunk holds no arrays"))?;
        batch.reset(self.0.len(), chunk.file, chunk.first_line, chunk.records);
        for (index, (column, array)) in self.0.iter().zip(*arrays).enumerate() {
            if let Some(array) = array {
                let own = type_of(array.data_type()).ok_or_else(|| unsupported(&column.name, array.data_type()))?;
                Sink::new(batch, index, column, own).read(&array)?;
            }
        }
        batch.keep_first_faults();
        Ok(())
    }
}

impl Sink<'_> {
    fn read(&mut self, array: &dyn Array) -> Result<()> {
        let native = array.data_type();
        if !self.converts && plain::read(array, &mut self.batch.columns[self.index], &mut self.batch.bytes) {
            return Ok(());
        }
        match native {
            DataType::Null => (0..array.len()).for_each(|_| self.put_null()),
            DataType::Boolean => self.each(array.as_boolean(), |sink, value| sink.put(Datum::Bool(value))),
            DataType::Int8 => self.integers::<Int8Type>(array),
            DataType::Int16 => self.integers::<Int16Type>(array),
            DataType::Int32 => self.integers::<Int32Type>(array),
            DataType::Int64 => self.integers::<Int64Type>(array),
            DataType::UInt8 => self.integers::<UInt8Type>(array),
            DataType::UInt16 => self.integers::<UInt16Type>(array),
            DataType::UInt32 => self.integers::<UInt32Type>(array),
            DataType::UInt64 => self.each(array.as_primitive::<UInt64Type>(), Self::put_unsigned),
            DataType::Float16 => self.each(array.as_primitive::<Float16Type>(), |sink, it| sink.put_half(it.to_bits())),
            DataType::Float32 => self.each(array.as_primitive::<Float32Type>(), Self::put_single),
            DataType::Float64 => self.each(array.as_primitive::<Float64Type>(), |sink, it| sink.put(Datum::Double(it))),
            DataType::Decimal32(..) => self.decimals::<Decimal32Type>(array, I256::from),
            DataType::Decimal64(..) => self.decimals::<Decimal64Type>(array, I256::from),
            DataType::Decimal128(..) => self.decimals::<Decimal128Type>(array, I256::from),
            DataType::Decimal256(..) => {
                self.decimals::<Decimal256Type>(array, |value| I256::from_le_bytes(value.to_le_bytes()));
            }
            DataType::Utf8 => self.strings(array.as_string::<i32>()),
            DataType::LargeUtf8 => self.strings(array.as_string::<i64>()),
            DataType::Utf8View => self.strings(array.as_string_view()),
            DataType::Binary => self.binaries(array.as_binary::<i32>()),
            DataType::LargeBinary => self.binaries(array.as_binary::<i64>()),
            DataType::BinaryView => self.binaries(array.as_binary_view()),
            DataType::FixedSizeBinary(_) => self.binaries(array.as_fixed_size_binary()),
            DataType::Date32 => self.each(array.as_primitive::<Date32Type>(), |sink, days| sink.put_date(days.into())),
            DataType::Date64 => self.each(array.as_primitive::<Date64Type>(), Self::put_day_of),
            DataType::Timestamp(TimeUnit::Second, _) => self.timestamps::<TimestampSecondType>(array),
            DataType::Timestamp(TimeUnit::Millisecond, _) => self.timestamps::<TimestampMillisecondType>(array),
            DataType::Timestamp(TimeUnit::Microsecond, _) => self.timestamps::<TimestampMicrosecondType>(array),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => self.timestamps::<TimestampNanosecondType>(array),
            DataType::Dictionary(..) => self.dictionary(array)?,
            _ => return Err(unsupported(&self.column.name, native)),
        }
        Ok(())
    }

    #[inline]
    fn each<T>(&mut self, values: impl IntoIterator<Item = Option<T>>, put: impl Fn(&mut Self, T)) {
        for value in values {
            match value {
                Some(value) => put(self, value),
                None => self.put_null(),
            }
        }
    }

    fn integers<T: ArrowPrimitiveType<Native: Into<i64>>>(&mut self, array: &dyn Array) {
        self.each(array.as_primitive::<T>(), |sink, value| sink.put(Datum::Int(value.into())));
    }

    fn strings<'v>(&mut self, values: impl IntoIterator<Item = Option<&'v str>>) {
        self.each(values, |sink, value| sink.put(Datum::String(value.as_bytes())));
    }

    fn binaries<'v>(&mut self, values: impl IntoIterator<Item = Option<&'v [u8]>>) {
        self.each(values, |sink, value| sink.put(Datum::Binary(value)));
    }

    fn decimals<T: DecimalType>(&mut self, array: &dyn Array, widen: impl Fn(T::Native) -> I256) {
        let array = array.as_primitive::<T>();
        self.each(array, |sink, value| sink.put_decimal(widen(value), array.precision(), array.scale() as u8));
    }

    fn timestamps<T: ArrowTimestampType>(&mut self, array: &dyn Array) {
        self.each(array.as_primitive::<T>(), |sink, ticks| sink.put_timestamp(ticks, T::UNIT));
    }

    /// Reads the distinct values as if they were the rows, then gives each row its value, or that value's fault.
    fn dictionary(&mut self, array: &dyn Array) -> Result<()> {
        let dictionary = array.as_any_dictionary();
        let earlier_faults = self.batch.faults.len();
        self.read(dictionary.values())?;
        let faults = self.batch.faults.split_off(earlier_faults);
        let null = dictionary.values().len();
        let mut keys = if null == 0 { vec![null; array.len()] } else { dictionary.normalized_keys() };
        keys.iter_mut().enumerate().filter(|(row, _)| array.is_null(*row)).for_each(|(_, key)| *key = null);
        self.batch.push(self.index, Datum::Null);
        self.batch.columns[self.index] = self.batch.columns[self.index].take(&keys);
        for (row, key) in keys.into_iter().enumerate().filter(|_| !faults.is_empty()) {
            if let Ok(at) = faults.binary_search_by_key(&key, |(value, _)| *value as usize) {
                self.batch.faults.push((row as u32, faults[at].1.clone()));
            }
        }
        Ok(())
    }
}
