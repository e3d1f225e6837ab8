//! YARN's capacities as guarantees, maxima and weights.
//!
//! Every mode is a case of one rule, applied to each resource: absolute amounts come first, percentages are of what
//! is left, and weights share what is left after that.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use tallyard_crds::quantity::{self, MAX_AMOUNT, Quantity, QuantityOrShare};

use super::settings::number;

/// Stands for every resource that is not named.
const OTHERS: &str = "*";
const MEBIBYTE: f64 = 1024.0 * 1024.0;
/// How far from 100 YARN lets the percentages of siblings add up.
const TOLERANCE_PERCENT: f64 = 0.05;

/// The amounts that are known without a cluster, by resource.
pub type Sizes = BTreeMap<String, f64>;
pub type Limits = BTreeMap<String, QuantityOrShare>;

/// By Kubernetes' name of the resource.
#[derive(Default)]
pub struct Capacity(BTreeMap<String, Part>);

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Amount(f64),
    Percent(f64),
    Weight(f64),
}

/// What siblings get, in their order, and where that is not quite what YARN gave them.
pub struct Deal {
    pub portions: Vec<Portion>,
    pub remarks: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Portion {
    pub guaranteed: Limits,
    pub sizes: Sizes,
    pub weight: f64,
}

impl Capacity {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.to_lowercase();
        let Some(vector) = text.strip_prefix('[') else {
            let part = relative(&text).unwrap_or_else(|| number(&text, 0.0..=100.0).map(Part::Percent));
            let part = part.context("not a capacity, such as 12.5, 2w or [memory=4096,vcores=4]")?;
            return Ok(Self([(OTHERS.into(), part)].into()));
        };
        let entries = vector.strip_suffix(']').context("the closing ] is missing")?.split(',').map(str::trim);
        let parts = entries.filter(|entry| !entry.is_empty()).map(|entry| {
            let (name, value) = entry.split_once('=').with_context(|| format!("{entry:?} is not resource=value"))?;
            let (resource, value) = (resource_name(name.trim()), value.trim());
            let part = relative(value).unwrap_or_else(|| amount(&resource, value).map(Part::Amount));
            Ok((resource, part.with_context(|| entry.to_owned())?))
        });
        parts.collect::<Result<_>>().map(Self)
    }

    /// Takes out the resources that Kubernetes would not know, and returns their names.
    pub fn remove_unknown(&mut self) -> Vec<String> {
        let is_known = |name: &str| [OTHERS, "cpu", "memory"].contains(&name) || name.contains('/');
        self.0.extract_if(.., |name, _| !is_known(name)).map(|(name, _)| name).collect()
    }

    pub fn has_weight(&self) -> bool {
        self.0.values().any(|part| matches!(part, Part::Weight(_)))
    }

    /// As a maximum. YARN takes an amount of zero as not set.
    pub fn as_max(&self) -> Limits {
        let limits = self.0.iter().filter_map(|(resource, &part)| match part {
            Part::Amount(amount) if amount > 0.0 => Some((resource.clone(), quantity_of(resource, amount))),
            Part::Percent(percent) if percent < 100.0 => Some((resource.clone(), share(percent / 100.0))),
            _ => None,
        });
        limits.collect()
    }

    fn part(&self, resource: &str) -> Part {
        self.0.get(resource).or(self.0.get(OTHERS)).copied().unwrap_or(Part::Amount(0.0))
    }
}

/// Deals a parent's capacity out. Its `sizes` matter only where amounts and relative parts are siblings.
pub fn deal(siblings: &[Capacity], sizes: &Sizes) -> Deal {
    let mut deal = Deal { portions: vec![Portion::default(); siblings.len()], remarks: Vec::new() };
    let named = siblings.iter().flat_map(|capacity| capacity.0.keys());
    let resources: BTreeSet<&str> = named.chain(sizes.keys()).map(String::as_str).collect();
    // YARN serves the lowest use over guarantee first, so spare room goes in proportion to the guarantees.
    let mut weights = BTreeMap::new();
    for resource in resources {
        let parts: Vec<Part> = siblings.iter().map(|capacity| capacity.part(resource)).collect();
        let fractions = deal_resource(resource, &parts, sizes.get(resource).copied(), &mut deal);
        if fractions.iter().any(|&fraction| fraction > 0.0) {
            weights.insert((resource != "memory", resource), fractions);
        }
    }
    for (portion, fraction) in deal.portions.iter_mut().zip(weights.into_values().next().unwrap_or_default()) {
        portion.weight = (fraction * 1e9).round() / 1e7;
    }
    for Portion { guaranteed, .. } in &mut deal.portions {
        let others = guaranteed.get(OTHERS).cloned().unwrap_or(share(0.0));
        guaranteed.retain(|resource, limit| *limit != if resource == OTHERS { share(0.0) } else { others.clone() });
    }
    deal
}

/// Returns each sibling's fraction of the parent.
fn deal_resource(resource: &str, parts: &[Part], size: Option<f64>, deal: &mut Deal) -> Vec<f64> {
    let (mut amounts, mut percents, mut weights) = (0.0, 0.0, 0.0);
    for part in parts {
        match part {
            Part::Amount(amount) => amounts += amount,
            Part::Percent(percent) => percents += percent,
            Part::Weight(weight) => weights += weight,
        }
    }
    let falls_short = percents > 0.0 && percents < 100.0 - TOLERANCE_PERCENT && amounts + weights == 0.0;
    let total = share(percents / 100.0).0;
    if percents > 100.0 + TOLERANCE_PERCENT {
        deal.remarks.push(format!("its children's percentages add up to {total}, and are scaled down to 100%"));
    } else if falls_short {
        deal.remarks.push(format!("its children's percentages add up to {total}; the rest is guaranteed to no one"));
    }
    let is_mixed = amounts > 0.0 && percents + weights > 0.0;
    let is_unknown = is_mixed && size.is_none();
    if is_unknown {
        deal.remarks.push(
            "what its absolute children leave depends on the cluster's size, so the others get weights and no \
             guarantee; pass --cluster-size to guarantee their shares"
                .into(),
        );
    }
    let whole = size.filter(|_| is_mixed).map_or(amounts, |size| size.max(amounts));
    let left = if amounts == 0.0 || is_unknown { 1.0 } else { 1.0 - amounts / whole };

    let fractions = parts.iter().zip(&mut deal.portions).map(|(&part, portion)| {
        let fraction = match part {
            Part::Amount(amount) if amount > 0.0 => {
                portion.guaranteed.insert(resource.into(), quantity_of(resource, amount));
                portion.sizes.insert(resource.into(), amount);
                return if is_unknown { 0.0 } else { amount / whole };
            }
            Part::Percent(percent) => left * percent / percents.max(100.0),
            Part::Weight(weight) if weight > 0.0 => left * (1.0 - percents / 100.0).max(0.0) * weight / weights,
            _ => 0.0,
        };
        portion.guaranteed.insert(resource.into(), share(if is_unknown { 0.0 } else { fraction }));
        portion.sizes.extend(size.map(|size| (resource.into(), size * fraction)));
        fraction
    });
    fractions.collect()
}

fn relative(text: &str) -> Option<Result<Part>> {
    let weight = text.strip_suffix('w').map(|weight| number(weight, 0.0..=10_000.0).map(Part::Weight));
    weight.or_else(|| text.strip_suffix('%').map(|percent| number(percent, 0.0..=100.0).map(Part::Percent)))
}

fn resource_name(yarn: &str) -> String {
    match yarn {
        "memory-mb" => "memory",
        "vcores" => "cpu",
        "yarn.io/gpu" | "gpu" => "nvidia.com/gpu",
        other => other,
    }
    .into()
}

/// In the unit of [`Quantity::amount`]. Memory with no unit is in mebibytes.
fn amount(resource: &str, text: &str) -> Result<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match (resource, &text[digits.len()..]) {
        ("memory", "") => MEBIBYTE,
        ("memory", unit) => match ["k", "m", "g", "t", "p"].iter().position(|&letter| unit.starts_with(letter)) {
            Some(power) if unit.len() == 1 => 1000f64.powi(power as i32 + 1),
            Some(power) if &unit[1..] == "i" => 1024f64.powi(power as i32 + 1),
            _ => bail!("{unit:?} is not a unit, such as Mi or Gi"),
        },
        ("cpu", "") => 1000.0,
        (_, "") => 1.0,
        (_, unit) => bail!("{unit:?} is not a unit of {resource}"),
    };
    let amount = number(digits, 0.0..=1e15)? * unit;
    ensure!(amount < MAX_AMOUNT as f64, "it is too large");
    Ok(amount)
}

fn quantity_of(resource: &str, amount: f64) -> QuantityOrShare {
    QuantityOrShare(Quantity::of(resource, amount.round() as u128))
}

/// Rounded down, so that siblings never state more than there is.
fn share(fraction: f64) -> QuantityOrShare {
    let parts = (fraction * f64::from(quantity::WHOLE) + 1e-4).floor();
    QuantityOrShare(Quantity(format!("{}%", parts / f64::from(quantity::WHOLE / 100))))
}

/// Reads `cpu=32,memory=128Gi`.
pub fn sizes(text: &str) -> Result<Sizes> {
    let sizes = text.split(',').map(|entry| {
        let (name, value) = entry.split_once('=').context("expected resources, such as cpu=32,memory=128Gi")?;
        let resource = resource_name(name.trim());
        let amount = Quantity(value.trim().into()).amount(&resource)? as f64;
        ensure!(resource != "memory" || amount >= MEBIBYTE * 64.0, "memory needs a unit, as in 128Gi");
        Ok((resource, amount))
    });
    sizes.collect()
}
