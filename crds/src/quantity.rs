//! Kubernetes quantities and Tallyard's shares, read exactly and with checked arithmetic.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

/// The largest amount, in a resource's own unit. It is the API server's limit too.
pub const MAX_AMOUNT: u128 = i64::MAX as u128;
/// A share of 100%, in the unit of [`Limit::Share`].
pub const WHOLE: u32 = 1_000_000_000;

const NUMBER: &str = r"\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)";
const SUFFIX: &str = "[KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+";
const MAX_LENGTH: usize = 64;

/// Quantities by resource name.
pub type Quantities = BTreeMap<String, Quantity>;

/// A quantity as it was written, such as `2`, `0.5`, `500m` or `5Gi`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Quantity(pub String);

/// A quantity, or a percentage such as `40%`, as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuantityOrShare(pub Quantity);

/// What a [`QuantityOrShare`] means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Amount(u128),
    /// Parts of [`WHOLE`].
    Share(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity, such as 2, 500m or 5Gi")]
    Malformed(String),
    #[error("{0:?} is too large")]
    TooLarge(String),
    #[error("{0:?} is not a share between 0% and 100%")]
    NotAShare(String),
}

impl Quantity {
    /// The amount in the unit of `resource`, rounded up: thousandths for cpu, whole units for all others.
    pub fn amount(&self, resource: &str) -> Result<u128, QuantityError> {
        scaled(&self.0, if resource == "cpu" { 3 } else { 0 })
    }

    /// The shortest exact spelling of an amount of `resource`.
    pub fn of(resource: &str, amount: u128) -> Self {
        if resource == "cpu" {
            return Self(if amount.is_multiple_of(1000) { (amount / 1000).to_string() } else { format!("{amount}m") });
        }
        let binary = ["Ei", "Pi", "Ti", "Gi", "Mi", "Ki"].into_iter().zip((1..=6).rev().map(|power| 1 << (10 * power)));
        let decimal = [("T", 1_000_000_000_000), ("G", 1_000_000_000), ("M", 1_000_000)];
        let unit = binary.chain(decimal).filter(|&(_, unit)| amount.is_multiple_of(unit)).max_by_key(|&(_, unit)| unit);
        match unit {
            Some((suffix, unit)) if amount > 0 && is_bytes(resource) => Self(format!("{}{suffix}", amount / unit)),
            _ => Self(amount.to_string()),
        }
    }
}

/// Whether amounts of `resource` are bytes.
pub fn is_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "storage" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

impl QuantityOrShare {
    pub fn limit(&self, resource: &str) -> Result<Limit, QuantityError> {
        let text = &self.0.0;
        let Some(percent) = text.strip_suffix('%') else { return self.0.amount(resource).map(Limit::Amount) };
        let plain = percent.ends_with(|last: char| last.is_ascii_digit() || last == '.');
        match scaled(percent, 7) {
            Ok(parts) if plain && parts <= WHOLE.into() => Ok(Limit::Share(parts as u32)),
            _ => Err(QuantityError::NotAShare(text.clone())),
        }
    }
}

/// `text` times ten to the power of `scale`, rounded up.
fn scaled(text: &str, scale: i64) -> Result<u128, QuantityError> {
    let malformed = || QuantityError::Malformed(text.chars().take(MAX_LENGTH).collect());
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if text.len() > MAX_LENGTH || fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return Err(malformed());
    }
    let (tens, twos) = exponents(suffix).ok_or_else(malformed)?;

    // Decimal digits, least significant first, so that no digit is lost before the one rounding at the end.
    let mut digits = [0u8; MAX_LENGTH + 20];
    let mut written = whole.bytes().chain(fraction.bytes()).rev();
    let mut carry: u128 = 0;
    let mut length = 0;
    while let Some(digit) = written.next().or((carry > 0).then_some(b'0')) {
        carry += u128::from(digit - b'0') << twos;
        digits[length] = (carry % 10) as u8;
        carry /= 10;
        length += 1;
    }
    let exponent = tens + scale - fraction.len() as i64;
    let (dropped, kept) = digits[..length].split_at((-exponent).clamp(0, length as i64) as usize);
    let kept = kept.iter().rev().try_fold(0u128, |sum, &digit| sum.checked_mul(10)?.checked_add(digit.into()));
    kept.and_then(|kept| match kept {
        0 => Some(0),
        _ => kept.checked_mul(10u128.checked_pow(exponent.max(0).try_into().ok()?)?),
    })
    .and_then(|amount| amount.checked_add(dropped.iter().any(|&digit| digit != 0).into()))
    .filter(|&amount| amount <= MAX_AMOUNT)
    .ok_or_else(|| QuantityError::TooLarge(text.to_owned()))
}

/// The powers of ten and of two that a suffix stands for.
fn exponents(suffix: &str) -> Option<(i64, u32)> {
    let among = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    if let Some(position) = among(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Some((3 * position as i64 - 9, 0));
    }
    if let Some(position) = among(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some((0, 10 * (position as u32 + 1)));
    }
    Some((suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), 0))
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Any JSON value is taken as text, so that a wrong one is reported by name and spoils no list.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        }))
    }
}

/// The schema has no type because int-or-string would refuse `cpu: 0.5`, which a pod accepts.
fn schema(suffixes: &str) -> Schema {
    json_schema!({
        "x-kubernetes-preserve-unknown-fields": true,
        "pattern": format!("^{NUMBER}({suffixes})?$"),
        "maxLength": MAX_LENGTH,
        "minimum": 0,
    })
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema(SUFFIX)
    }
}

impl JsonSchema for QuantityOrShare {
    fn schema_name() -> Cow<'static, str> {
        "QuantityOrShare".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema(&format!("%|{SUFFIX}"))
    }
}
