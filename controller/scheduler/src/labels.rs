//! Labels and the selectors that match them.

use std::rc::Rc;

/// Shared text. Callers intern it, so that equal texts are stored once.
pub type Text = Rc<str>;

/// Pairs of key and value, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Rc<[(Text, Text)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Text> {
        self.0.iter().find(|(own, _)| same(own, key)).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Text, Text)> {
        self.0.iter()
    }

    /// Whether another clone of these very labels exists.
    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }
}

impl FromIterator<(Text, Text)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Text, Text)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort();
        Self(pairs.into())
    }
}

/// Requirements that must all hold. With none, it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Text,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    In(Vec<Text>),
    NotIn(Vec<Text>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

impl Selector {
    pub fn nothing() -> Self {
        Self(vec![Requirement { key: "".into(), test: Test::In(Vec::new()) }])
    }

    /// Matches what has all of these labels.
    pub fn of(labels: impl IntoIterator<Item = (Text, Text)>) -> Self {
        Self(labels.into_iter().map(|(key, value)| Requirement { key, test: Test::In(vec![value]) }).collect())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.test.passes(labels.get(&requirement.key)))
    }
}

impl Test {
    pub fn passes(&self, value: Option<&Text>) -> bool {
        let among = |values: &[Text]| value.is_some_and(|value| values.iter().any(|other| same(other, value)));
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Self::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// Interned texts that are equal are the same, which spares reading them.
fn same(one: &str, other: &str) -> bool {
    std::ptr::eq(one, other) || one == other
}
