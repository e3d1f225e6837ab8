//! Each distinct shape is stored once, with the terms that it counts pods by.

use std::{
    borrow::Borrow,
    hash::{Hash, Hasher},
    ops::Deref,
    rc::Rc,
};

use super::{
    Ledger,
    terms::{Definition, Role, TermId},
};
use crate::{PodTerm, Preference, Shape, Spread};

/// A shape that the scheduler has taken in. It is cheap to clone, compare and hash.
#[derive(Clone, Debug)]
pub struct KnownShape(Rc<(Shape, ShapeTerms)>);

/// The term for each entry of the shape's lists of the same names.
#[derive(Debug, Default)]
pub(crate) struct ShapeTerms {
    pub affinity: Vec<TermId>,
    pub anti_affinity: Vec<TermId>,
    pub spread: Vec<TermId>,
    pub preferences: Vec<Option<TermId>>,
}

/// A known shape that compares by value.
pub(super) struct Stored(KnownShape);

impl KnownShape {
    pub(crate) fn terms(&self) -> &ShapeTerms {
        &self.0.1
    }
}

impl ShapeTerms {
    pub fn hard(&self) -> impl Iterator<Item = TermId> {
        self.affinity.iter().chain(&self.anti_affinity).chain(&self.spread).copied()
    }
}

impl Ledger {
    pub fn know(&mut self, shape: Shape) -> KnownShape {
        if let Some(stored) = self.shapes.get(&shape) {
            return stored.0.clone();
        }
        let mut register = |definition: Definition| {
            let occupants = self.containers.values().filter_map(|one| Some((one, &self.nodes[one.state.node()?])));
            self.terms.register(definition, occupants)
        };
        let plain = |term: &PodTerm, role: Role| Definition {
            pods: vec![term.pods.clone()],
            topology_key: term.topology_key.clone(),
            role,
        };
        let spread = |spread: &Spread, together: &[Spread]| {
            let keys = together.iter().map(|other| other.term.topology_key.clone()).collect();
            let affinity = if spread.honor_affinity { shape.node_affinity.clone() } else { Vec::new() };
            let tolerations = spread.honor_taints.then(|| shape.tolerations.clone());
            plain(&spread.term, Role::Spread { keys, affinity, tolerations })
        };
        let near = |term: &PodTerm| Definition {
            pods: shape.affinity.iter().map(|term| term.pods.clone()).collect(),
            ..plain(term, Role::Count)
        };
        let wish = |preference: &Preference| match preference {
            Preference::Node(..) => None,
            Preference::Near(term, _) | Preference::Apart(term, _) => Some(plain(term, Role::Count)),
            Preference::Spread(soft) => Some(spread(soft, &[])),
        };
        let terms = ShapeTerms {
            affinity: shape.affinity.iter().map(|term| register(near(term))).collect(),
            anti_affinity: shape.anti_affinity.iter().map(|term| register(plain(term, Role::Repel))).collect(),
            spread: shape.spread.iter().map(|hard| register(spread(hard, &shape.spread))).collect(),
            preferences: shape.preferences.iter().map(|preference| wish(preference).map(&mut register)).collect(),
        };
        let known = KnownShape(Rc::new((shape, terms)));
        self.shapes.insert(Stored(known.clone()));
        known
    }

    pub(super) fn forget_unused_shapes(&mut self) {
        for Stored(shape) in self.shapes.extract_if(|Stored(shape)| Rc::strong_count(&shape.0) == 1) {
            let terms = shape.terms();
            terms.hard().chain(terms.preferences.iter().flatten().copied()).for_each(|id| self.terms.unregister(id));
        }
    }
}

impl Deref for KnownShape {
    type Target = Shape;

    fn deref(&self) -> &Shape {
        &self.0.0
    }
}

impl PartialEq for KnownShape {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for KnownShape {}

impl Hash for KnownShape {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Rc::as_ptr(&self.0).hash(hasher);
    }
}

impl Borrow<Shape> for Stored {
    fn borrow(&self) -> &Shape {
        &self.0
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }
}

impl Eq for Stored {}

impl Hash for Stored {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Shape::hash(&self.0, hasher);
    }
}
