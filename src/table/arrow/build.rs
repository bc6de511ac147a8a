//! Vectors into arrays.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{ArrayRef, BooleanArray, GenericByteArray, PrimitiveArray, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, i256};
use arrow_schema::{DataType, TimeUnit};
use ethnum::I256;

use super::per_second;
use crate::batch::{Values, Vector};
use crate::disk::copy_short;
use crate::error::{Error, Result, excerpt};
use crate::value::{Arena, Decimal, Timestamp};

/// An array of a type that [`data_type`](super::data_type) gives. A value that it cannot hold exactly is an error.
pub(crate) fn build_array(native: &DataType, vector: &Vector<'_>) -> Result<ArrayRef> {
    match (native, vector.values) {
        (_, Values::Null(len)) => Ok(new_null_array(native, len)),
        (DataType::Utf8, Values::String(texts)) => bytes::<Utf8Type>(vector, texts),
        (DataType::Binary, Values::Binary(texts)) => bytes::<BinaryType>(vector, texts),
        (DataType::Boolean, Values::Bool(flags)) => Ok(Arc::new(BooleanArray::new(flags.into(), validity(vector)))),
        (DataType::Int64, Values::Int(values)) => primitive::<Int64Type, _>(native, vector, values, |&it| Some(it)),
        (DataType::Float64, Values::Double(values)) => {
            primitive::<Float64Type, _>(native, vector, values, |&value| Some(value))
        }
        (DataType::Date32, Values::Date(dates)) => {
            primitive::<Date32Type, _>(native, vector, dates, |date| Some(date.days()))
        }
        (&DataType::Decimal128(precision, scale), _) => {
            decimals::<Decimal128Type>(precision, scale, vector, I256::as_i128)
        }
        (&DataType::Decimal256(precision, scale), _) => {
            decimals::<Decimal256Type>(precision, scale, vector, |wide| i256::from_le_bytes(wide.to_le_bytes()))
        }
        (DataType::Timestamp(TimeUnit::Microsecond, _), Values::Timestamp(moments)) => {
            timestamps::<TimestampMicrosecondType>(native, vector, moments)
        }
        (DataType::Timestamp(TimeUnit::Nanosecond, _), Values::Timestamp(moments)) => {
            timestamps::<TimestampNanosecondType>(native, vector, moments)
        }
        _ => Err(other_type(native)),
    }
}

fn validity(vector: &Vector<'_>) -> Option<NullBuffer> {
    vector.nulls.map(|nulls| BooleanBuffer::collect_bool(nulls.len(), |row| !nulls[row]).into())
}

fn primitive<T: ArrowPrimitiveType, V>(
    native: &DataType,
    vector: &Vector<'_>,
    values: &[V],
    convert: impl Fn(&V) -> Option<T::Native>,
) -> Result<ArrayRef> {
    if let Some(row) = (0..values.len()).find(|&row| convert(&values[row]).is_none() && !vector.is_null(row)) {
        let value = vector.get(row, &Arena::new()).to_string();
        return Err(Error::data(format!("`{}` does not fit the type {native}", excerpt(value.as_bytes()))));
    }
    let numbers: Vec<_> = values.iter().map(|value| convert(value).unwrap_or_default()).collect();
    Ok(Arc::new(PrimitiveArray::<T>::new(numbers.into(), validity(vector)).with_data_type(native.clone())))
}

fn decimals<T: DecimalType>(
    precision: u8,
    scale: i8,
    vector: &Vector<'_>,
    narrow: impl Fn(I256) -> T::Native,
) -> Result<ArrayRef> {
    let native = T::TYPE_CONSTRUCTOR(precision, scale);
    let fitted = |value: &Decimal| value.fit(precision, scale as u8).map(|value| narrow(value.unscaled()));
    match vector.values {
        Values::SmallDecimal(digits, own) if own == scale as u8 => {
            let limit = 10_u64.checked_pow(precision.into()).unwrap_or(u64::MAX);
            primitive::<T, _>(&native, vector, digits, |&it| (it.unsigned_abs() < limit).then(|| narrow(it.into())))
        }
        Values::SmallDecimal(digits, own) => {
            primitive::<T, _>(&native, vector, digits, |&digits| fitted(&Decimal::from_small(digits, own)))
        }
        Values::Decimal(values) => primitive::<T, _>(&native, vector, values, fitted),
        _ => Err(other_type(&native)),
    }
}

fn timestamps<T: ArrowTimestampType>(
    native: &DataType,
    vector: &Vector<'_>,
    moments: &[Timestamp],
) -> Result<ArrayRef> {
    primitive::<T, _>(native, vector, moments, |moment| {
        let per_second = per_second(T::UNIT);
        let (nanos, nanos_per_tick) = (i64::from(moment.nanos()), 1_000_000_000 / per_second);
        let ticks = i128::from(moment.seconds()) * i128::from(per_second) + i128::from(nanos / nanos_per_tick);
        i64::try_from(ticks).ok().filter(|_| nanos % nanos_per_tick == 0)
    })
}

fn bytes<T: ByteArrayType<Offset = i32>>(vector: &Vector<'_>, texts: &[&[u8]]) -> Result<ArrayRef> {
    let len = vector.text_len();
    i32::try_from(len).map_err(|_| Error::data("a batch holds more than 2 GiB of text"))?;
    let (mut offsets, mut content, mut end) = (vec![0; texts.len() + 1], vec![0; len], 0);
    for (row, (text, offset)) in texts.iter().zip(&mut offsets[1..]).enumerate() {
        copy_short(text, &mut content[end..][..text.len()]);
        // The placeholder of a NULL is written too, and then overwritten.
        end += text.len() * usize::from(!vector.nulls.is_some_and(|nulls| nulls[row]));
        *offset = end as i32;
    }
    content.truncate(end);
    let array = GenericByteArray::<T>::try_new(OffsetBuffer::new(offsets.into()), content.into(), validity(vector));
    Ok(Arc::new(array.map_err(|cause| Error::data(cause.to_string()))?))
}

#[cold]
fn other_type(native: &DataType) -> Error {
    Error::job(format!("lkp does not write these values as the type {native}"))
}
