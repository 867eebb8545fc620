//! Finds the types that hold the values of several parts of the same data.
//!
//! It works on [provisional](crate::provisional_field) fields. The result does not depend on the order of the parts,
//! except that columns and struct members keep the order in which they first appear.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, TimeUnit};
use icestitch_schema::Narrow;

use crate::error::{Error, Result};
use crate::match_names;
use crate::storable::{is_uuid, timestamp};
use crate::type_name::field_type_name;

/// Every field of either list, in a type that holds the values of both. Two types that none holds are an error.
///
/// Integers beside floats become `double`, and [`conform`](crate::conform) refuses an integer that this would round.
pub fn common_fields(earlier: &Fields, later: &Fields) -> Result<Fields> {
    common_members(earlier, later, "")
}

fn common_members(earlier: &Fields, later: &Fields, prefix: &str) -> Result<Fields> {
    if earlier == later {
        return Ok(earlier.clone());
    }
    let mut members: Vec<FieldRef> = earlier.to_vec();
    let positions = match_names(later.iter().map(|new| new.name()), earlier.iter().map(|old| old.name()))?;
    for (member, position) in later.iter().zip(positions) {
        match position {
            Some(at) => members[at] = common_field(&earlier[at], member, prefix)?,
            None => members.push(Arc::clone(member)),
        }
    }
    Ok(members.into())
}

fn common_field(earlier: &FieldRef, later: &FieldRef, prefix: &str) -> Result<FieldRef> {
    use DataType::*;
    let inner = || format!("{prefix}{}.", earlier.name());
    let clash = || {
        let (new, old) = (field_type_name(later), field_type_name(earlier));
        let problem = format!("it is {new} here and {old} before, and no type holds both");
        Error::Type { column: format!("{prefix}{}", earlier.name()), problem }
    };
    let data_type = match (earlier.data_type(), later.data_type()) {
        (_, Null) => return Ok(Arc::clone(earlier)),
        (Null, _) => return Ok(Arc::new(later.as_ref().clone().with_name(earlier.name()))),
        _ if is_uuid(earlier) != is_uuid(later) => return Err(clash()),
        // Elements that came in different narrow types keep neither.
        _ if Narrow::of(earlier) != Narrow::of(later) => {
            let wide = |field: &Field| Arc::new(Field::new(field.name(), field.data_type().clone(), true));
            return common_field(&wide(earlier), &wide(later), prefix);
        }
        (a, b) if a == b => return Ok(Arc::clone(earlier)),
        (List(a), List(b)) => List(common_field(a, b, &inner())?),
        (Map(a, _), Map(b, _)) => Map(common_field(a, b, &inner())?, false),
        (Struct(a), Struct(b)) => Struct(common_members(a, b, &inner())?),
        (a, b) => common_primitive(a, b).or_else(|| common_primitive(b, a)).ok_or_else(clash)?,
    };
    Ok(Arc::new(earlier.as_ref().clone().with_data_type(data_type)))
}

/// For two different types. Each pair is listed in one order.
fn common_primitive(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        (Int32, Int64) => Int64,
        (Int32 | Int64 | Float32, Float32 | Float64) => Float64,
        (_, Decimal128(..)) => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a)?, digits(b)?);
            let scale = scale_a.max(scale_b);
            Decimal128((whole_a.max(whole_b) + scale).min(DECIMAL128_MAX_PRECISION), scale as i8)
        }
        (Date32, Timestamp(_, None)) => b.clone(),
        (Timestamp(TimeUnit::Microsecond, zone_a), Timestamp(_, zone_b)) if zone_a == zone_b => {
            timestamp(true, zone_a.is_some())
        }
        (FixedSizeBinary(_), FixedSizeBinary(_) | Binary) => Binary,
        _ => return None,
    })
}

/// The digits of an exact number, before and after the point.
fn digits(data_type: &DataType) -> Option<(u8, u8)> {
    match *data_type {
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) => Some((precision - scale as u8, scale as u8)),
        _ => None,
    }
}
