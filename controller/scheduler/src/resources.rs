//! Vectors of resource amounts. All arithmetic is checked: a sum that cannot be right stops the program.

use std::{
    fmt,
    ops::{AddAssign, SubAssign},
};

use smallvec::SmallVec;

/// A kind of resource. The caller keeps the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource(u32);

impl Resource {
    pub const CPU: Self = Self::new(0, false);
    pub const MEMORY: Self = Self::new(1, false);
    /// Places for pods. Every container asks for one.
    pub const PODS: Self = Self::new(2, false);

    /// Nodes that have a `device`, such as a GPU, are kept for the asks that need one.
    pub const fn new(number: u32, device: bool) -> Self {
        Self(number << 1 | device as u32)
    }

    pub fn number(self) -> u32 {
        self.0 >> 1
    }

    pub fn is_device(self) -> bool {
        self.0 & 1 == 1
    }
}

/// An amount for each resource, zero for most. Amounts have 96 bits, so no sum of 64-bit quantities overflows.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Resources(SmallVec<[Entry; 4]>);

/// A resource in the top bits and its amount, never zero, below. Entries sort by resource.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Entry(u128);

impl Entry {
    const AMOUNT_BITS: u32 = 96;

    fn new(resource: Resource, amount: u128) -> Self {
        assert!(amount >> Self::AMOUNT_BITS == 0, "an amount of {resource:?} overflowed");
        Self(u128::from(resource.0) << Self::AMOUNT_BITS | amount)
    }

    fn resource(self) -> Resource {
        Resource((self.0 >> Self::AMOUNT_BITS) as u32)
    }

    fn amount(self) -> u128 {
        self.0 & ((1 << Self::AMOUNT_BITS) - 1)
    }
}

impl Resources {
    pub fn get(&self, resource: Resource) -> u128 {
        self.0.iter().find(|entry| entry.resource() == resource).map_or(0, |entry| entry.amount())
    }

    pub fn set(&mut self, resource: Resource, amount: u128) {
        self.change(resource, |_| amount);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, u128)> + Clone {
        self.0.iter().map(|entry| (entry.resource(), entry.amount()))
    }

    /// A resource that there is more of here than in `room`.
    pub fn exceeds(&self, room: &Self) -> Option<Resource> {
        self.iter().find(|&(resource, amount)| amount > room.get(resource)).map(|(resource, _)| resource)
    }

    pub fn fits_in(&self, room: &Self) -> bool {
        self.exceeds(room).is_none()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.iter().any(|(resource, _)| other.get(resource) > 0)
    }

    /// A new amount for each resource that is here.
    pub fn map(&self, mut amount: impl FnMut(Resource, u128) -> u128) -> Self {
        let amounts = self.iter().map(|(resource, old)| Entry::new(resource, amount(resource, old)));
        Self(amounts.filter(|entry| entry.amount() > 0).collect())
    }

    pub fn plus(&self, other: &Self) -> Self {
        let mut sum = self.clone();
        sum += other;
        sum
    }

    /// The difference, or zero where `other` is larger.
    pub fn beyond(&self, other: &Self) -> Self {
        self.map(|resource, amount| amount.saturating_sub(other.get(resource)))
    }

    pub fn max(&self, other: &Self) -> Self {
        self.plus(&other.beyond(self))
    }

    pub fn min(&self, other: &Self) -> Self {
        self.map(|resource, amount| amount.min(other.get(resource)))
    }

    /// It stops at 64 bits, like every other term of a sum.
    pub fn times(&self, count: u32) -> Self {
        self.map(|_, amount| (amount * u128::from(count)).min(u64::MAX.into()))
    }

    /// The largest fraction of `whole` that this is in any resource. Places for pods do not count.
    pub fn dominant_share(&self, whole: &Self) -> f64 {
        let counted = self.iter().filter(|&(resource, _)| resource != Resource::PODS);
        counted.map(|(resource, amount)| ratio(amount, whole.get(resource))).fold(0.0, f64::max)
    }

    /// The number of devices of all kinds.
    pub fn devices(&self) -> u128 {
        self.iter().filter(|(resource, _)| resource.is_device()).map(|(_, amount)| amount).sum()
    }

    #[inline]
    fn change(&mut self, resource: Resource, amount: impl FnOnce(u128) -> u128) {
        let entries = self.0.as_mut_slice();
        let position = entries.iter().position(|entry| entry.resource() >= resource).unwrap_or(entries.len());
        let found = entries.get_mut(position).filter(|entry| entry.resource() == resource);
        match (amount(found.as_ref().map_or(0, |entry| entry.amount())), found) {
            (0, None) => {}
            (0, Some(_)) => drop(self.0.remove(position)),
            (amount, None) => self.0.insert(position, Entry::new(resource, amount)),
            (amount, Some(entry)) => *entry = Entry::new(resource, amount),
        }
    }
}

/// `part / whole`, and zero of nothing.
pub(crate) fn ratio(part: u128, whole: u128) -> f64 {
    // Converting 128 bits is a slow library call, and real amounts have fewer than 64.
    let float = |amount: u128| i64::try_from(amount).map_or_else(|_| huge(amount), |amount| amount as f64);
    if whole == 0 { 0.0 } else { float(part) / float(whole) }
}

#[cold]
#[inline(never)]
fn huge(amount: u128) -> f64 {
    amount as f64
}

impl Clone for Resources {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        for (resource, amount) in other.iter() {
            self.change(resource, |held| held + amount);
        }
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        for (resource, amount) in other.iter() {
            self.change(resource, |held| held.checked_sub(amount).expect("a refund is larger than the charge"));
        }
    }
}

/// Amounts of one resource add up.
impl FromIterator<(Resource, u128)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Resource, u128)>>(amounts: I) -> Self {
        let mut sum = Self::default();
        for (resource, amount) in amounts {
            sum.change(resource, |held| held + amount);
        }
        sum
    }
}

impl<'a> std::iter::Sum<&'a Self> for Resources {
    fn sum<I: Iterator<Item = &'a Self>>(parts: I) -> Self {
        parts.flat_map(Self::iter).collect()
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter().map(|(resource, amount)| (resource.number(), amount))).finish()
    }
}
