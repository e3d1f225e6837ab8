//! The API server's answers in either of its two encodings: objects, lists, watch events and refusals.

use anyhow::{Context, Result, bail};
use bytes::BytesMut;
use futures::{Stream, StreamExt, TryStreamExt};
use http::{HeaderValue, header::CONTENT_TYPE, response::Parts};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use tallyard_reconciler::api::{Kind, Object, Version};
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead, LengthDelimitedCodec},
    io::StreamReader,
};

use crate::wire::{Field, decode};

/// Well above what etcd stores for one object.
const LARGEST_FRAME: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Json,
    Protobuf,
}

/// One part of a list.
#[derive(Default)]
pub(crate) struct Page<'a> {
    pub metadata: PageMeta,
    pub items: Vec<&'a [u8]>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct PageMeta {
    pub resource_version: Version,
    pub r#continue: String,
}

impl Encoding {
    /// What a kind is asked for in. Custom resources have no protobuf, and the other kinds are few or seldom change.
    pub fn of(kind: Kind) -> Self {
        if matches!(kind, Kind::Pod | Kind::Node) { Self::Protobuf } else { Self::Json }
    }

    pub fn media_type(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
        })
    }

    /// An object that is an answer or an event by itself.
    pub fn object(self, kind: Kind, body: &[u8]) -> Result<Object> {
        self.item(kind, self.unwrap(body)?)
    }

    /// What an answer that is no success says. One from a proxy on the way may say nothing but its code.
    pub fn refusal(head: &Parts, body: &[u8]) -> Status {
        let is_protobuf = head.headers.get(CONTENT_TYPE) == Some(&Self::Protobuf.media_type());
        let said = if is_protobuf { Self::Protobuf } else { Self::Json }.status(body);
        let message = said.map_or_else(|_| head.status.to_string(), |status| status.message);
        Status::failure(&message, "").with_code(head.status.as_u16())
    }

    pub(crate) fn page_size(self) -> u32 {
        match self {
            Self::Json => 1000,
            Self::Protobuf => 2500,
        }
    }

    pub(crate) fn item(self, kind: Kind, bytes: &[u8]) -> Result<Object> {
        Ok(match (self, kind) {
            (Self::Json, _) => kind.parse(&mut serde_json::Deserializer::from_slice(bytes))?,
            (Self::Protobuf, Kind::Pod) => Object::Pod(decode(bytes)?),
            (Self::Protobuf, Kind::Node) => Object::Node(decode(bytes)?),
            (Self::Protobuf, _) => bail!("{} are not read as protobuf", kind.plural()),
        })
    }

    pub(crate) fn page(self, body: &[u8]) -> Result<Page<'_>> {
        #[derive(Deserialize)]
        struct Json<'a> {
            metadata: PageMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        if self == Self::Json {
            let Json { metadata, items } = serde_json::from_slice(body)?;
            return Ok(Page { metadata, items: items.iter().flatten().map(|item| item.get().as_bytes()).collect() });
        }
        let mut page = Page::default();
        Field::Bytes(self.unwrap(body)?).each(|number, field| {
            match number {
                1 => page.metadata = decode(field.bytes()?)?,
                2 => page.items.push(field.bytes()?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(page)
    }

    /// The events of a watch, one by one.
    pub(crate) fn frames(self, body: Body) -> impl Stream<Item = Result<bytes::Bytes>> + Send {
        let reader = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        match self {
            Self::Json => {
                let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LARGEST_FRAME);
                FramedRead::new(reader, lines).err_into().left_stream()
            }
            Self::Protobuf => {
                let frames = LengthDelimitedCodec::builder().max_frame_length(LARGEST_FRAME).new_read(reader);
                frames.map_ok(BytesMut::freeze).err_into().right_stream()
            }
        }
    }

    /// An event's type, such as `ADDED`, and its object.
    pub(crate) fn change(self, frame: &[u8]) -> Result<(String, &[u8])> {
        #[derive(Deserialize)]
        struct Json<'a> {
            r#type: String,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        if self == Self::Json {
            let Json { r#type, object } = serde_json::from_slice(frame)?;
            return Ok((r#type, object.get().as_bytes()));
        }
        let event = Field::Bytes(frame);
        Ok((decode(event.part(1)?.bytes()?)?, event.part(2)?.part(1)?.bytes()?))
    }

    pub(crate) fn status(self, body: &[u8]) -> Result<Status> {
        if self == Self::Json {
            return Ok(serde_json::from_slice(body)?);
        }
        let status = Field::Bytes(self.unwrap(body)?);
        let message: String = decode(status.part(3)?.bytes()?)?;
        Ok(Status::failure(&message, "").with_code(status.part(6)?.number()?.try_into()?))
    }

    /// Kubernetes puts a message in an envelope that names its kind, behind four bytes of its own.
    fn unwrap(self, body: &[u8]) -> Result<&[u8]> {
        match self {
            Self::Json => Ok(body),
            Self::Protobuf => Field::Bytes(body.strip_prefix(b"k8s\0").context("it is not protobuf")?).part(2)?.bytes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_nested_too_deeply_still_comes_through_its_list_and_its_watch() {
        let spec = format!("{}{}", "[".repeat(200), "]".repeat(200));
        let object = format!(r#"{{"metadata":{{"name":"deep"}},"spec":{{"template":{spec}}}}}"#);
        let event = format!(r#"{{"type":"ADDED","object":{object}}}"#);
        let list = format!(r#"{{"metadata":{{}},"items":[{object}]}}"#);
        let json = Encoding::Json;
        for bytes in [json.change(event.as_bytes()).unwrap().1, json.page(list.as_bytes()).unwrap().items[0]] {
            assert_eq!(json.object(Kind::Request, bytes).unwrap().meta().name, "deep");
        }
    }
}
