//! Any Avro file as JSON, for the metadata of other table formats.

use serde_json::{Map, Value as Json};

use super::{Container, Decoder, Shape};
use crate::Result;

/// The records of an Avro container. Booleans, integers and strings keep their values, and other scalars become null.
pub fn read_avro(file: &[u8]) -> Result<Vec<Json>> {
    let (container, mut records) = (Container::open(file)?, Vec::new());
    let shape = container.shape()?;
    container.records(|decoder, _| value(decoder, &shape).map(|record| records.push(record)))?;
    Ok(records)
}

fn value(decoder: &mut Decoder<'_>, shape: &Shape) -> Result<Json> {
    let Some(shape) = decoder.branch(shape)? else { return Ok(Json::Null) };
    Ok(match shape {
        Shape::Boolean => decoder.boolean(shape)?.into(),
        Shape::Int | Shape::Long => decoder.long()?.into(),
        Shape::String => decoder.text(shape)?.into(),
        Shape::Array(_) => decoder.list(shape, value)?.into(),
        Shape::Record(members) => {
            let members = members.iter().map(|member| Ok((member.name.clone(), value(decoder, &member.shape)?)));
            Json::Object(members.collect::<Result<_>>()?)
        }
        Shape::Map(values) => {
            let mut map = Map::new();
            decoder.items(|decoder| {
                map.insert(decoder.text(&Shape::String)?.to_owned(), value(decoder, values)?);
                Ok(())
            })?;
            map.into()
        }
        _ => decoder.skip(shape).map(|()| Json::Null)?,
    })
}
