//! Reads protobuf into types that are not its own, so that one struct serves for it and for JSON.
//!
//! prost's derive needs fields of the wire's own types. Only its primitives are used, and [`crate::fields`] has the
//! numbers. A value is read as JSON would give it: Go leaves an empty string or time out of JSON, and not of protobuf.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde::de::IgnoredAny;
use tallyard_crds::quantity::Quantity;
use tallyard_reconciler::api::{Uid, Version};

/// The value of one field of a message.
#[derive(Clone, Copy)]
pub(crate) enum Field<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

pub(crate) trait Wire: Default {
    /// Whether JSON leaves it out when it is empty.
    const EMPTY_IS_ABSENT: bool = false;

    /// Takes in one occurrence of its field.
    fn merge(&mut self, field: Field) -> Result<()>;
}

pub(crate) fn decode<T: Wire>(bytes: &[u8]) -> Result<T> {
    let mut value = T::default();
    value.merge(Field::Bytes(bytes))?;
    Ok(value)
}

impl<'a> Field<'a> {
    pub fn number(self) -> Result<i64> {
        if let Self::Number(number) = self { Ok(number) } else { bail!("found bytes in place of a number") }
    }

    pub fn bytes(self) -> Result<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { bail!("found a number in place of bytes") }
    }

    /// Visits the fields of the message that this one holds.
    pub fn each(self, mut visit: impl FnMut(u32, Self) -> Result<()>) -> Result<()> {
        let mut rest = self.bytes()?;
        while !rest.is_empty() {
            match decode_key(&mut rest)? {
                (number, WireType::Varint) => visit(number, Self::Number(decode_varint(&mut rest)?.cast_signed()))?,
                (number, WireType::LengthDelimited) => {
                    let length = usize::try_from(decode_varint(&mut rest)?)?;
                    visit(number, Self::Bytes(rest.split_off(..length).context("the message is cut short")?))?;
                }
                (number, other) => skip_field(other, number, &mut rest, DecodeContext::default())?,
            }
        }
        Ok(())
    }

    /// One field of the message that this one holds.
    pub fn part(self, wanted: u32) -> Result<Self> {
        let mut found = None;
        self.each(|number, field| {
            found = found.or((number == wanted).then_some(field));
            Ok(())
        })?;
        found.with_context(|| format!("the message lacks field {wanted}"))
    }
}

/// Each closure turns a field into a value.
macro_rules! scalars {
    ($($type:ty = |$field:ident| $value:expr;)*) => {$(
        impl Wire for $type {
            fn merge(&mut self, $field: Field) -> Result<()> {
                *self = $value;
                Ok(())
            }
        }
    )*};
}

scalars! {
    bool = |field| field.number()? != 0;
    i64 = |field| field.number()?;
    i32 = |field| field.number()?.try_into()?;
    u64 = |field| field.number()?.try_into()?;
    u16 = |field| field.number()?.try_into()?;
    IgnoredAny = |_field| IgnoredAny;
    Quantity = |field| Quantity(decode(field.part(1)?.bytes()?)?);
    // A bookmark has no UID.
    Uid = |field| if field.bytes()?.is_empty() { Uid::nil() } else { Uid::try_parse_ascii(field.bytes()?)? };
    Version = |field| Version(str::from_utf8(field.bytes()?)?.parse()?);
}

impl Wire for String {
    const EMPTY_IS_ABSENT: bool = true;

    fn merge(&mut self, field: Field) -> Result<()> {
        // A container's last words need not be UTF-8.
        *self = String::from_utf8_lossy(field.bytes()?).into_owned();
        Ok(())
    }
}

impl Wire for Option<Time> {
    fn merge(&mut self, field: Field) -> Result<()> {
        if !field.bytes()?.is_empty() {
            let seconds = field.part(1)?.number()?.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
            *self = Some(Time(Timestamp::from_second(seconds)?));
        }
        Ok(())
    }
}

impl<T: Wire> Wire for Option<T> {
    fn merge(&mut self, field: Field) -> Result<()> {
        match field {
            Field::Bytes([]) if T::EMPTY_IS_ABSENT => Ok(()),
            _ => self.get_or_insert_default().merge(field),
        }
    }
}

impl<T: Wire> Wire for Box<T> {
    fn merge(&mut self, field: Field) -> Result<()> {
        T::merge(self, field)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn merge(&mut self, field: Field) -> Result<()> {
        // Most have one element, and some elements are large.
        self.reserve_exact(usize::from(self.is_empty()));
        self.push(decode(field.bytes()?)?);
        Ok(())
    }
}

impl<T: Wire> Wire for BTreeMap<String, T> {
    fn merge(&mut self, entry: Field) -> Result<()> {
        let (mut key, mut value) = (String::new(), T::default());
        entry.each(|number, field| if number == 1 { key.merge(field) } else { value.merge(field) })?;
        self.insert(key, value);
        Ok(())
    }
}
