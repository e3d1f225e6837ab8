//! What kube-scheduler made of the cases. Agreement means little if it accepted everything, or nothing.

use std::{collections::BTreeMap, fmt};

use anyhow::{Result, ensure};

use crate::{
    case::{Case, FEATURES},
    probe::Verdict,
};

#[derive(Default)]
pub struct Mix {
    all: Outcomes,
    /// The cases with one feature only, where a refusal can have no other cause.
    alone: BTreeMap<&'static str, Outcomes>,
    nodes: usize,
    accepted: usize,
}

/// How many cases could go to no node, to some, and to all.
#[derive(Default, Clone, Copy)]
struct Outcomes([usize; 3]);

impl Mix {
    pub fn add(&mut self, case: &Case, verdict: &Verdict) {
        let accepted = verdict.feasible.len();
        let outcome = usize::from(accepted > 0) + usize::from(accepted == case.nodes.len());
        self.nodes += case.nodes.len();
        self.accepted += accepted;
        self.all.0[outcome] += 1;
        if let [feature] = case.features[..] {
            self.alone.entry(feature).or_default().0[outcome] += 1;
        }
    }

    pub fn check(&self) -> Result<()> {
        let [nowhere, somewhere, everywhere] = self.all.0;
        let total = nowhere + somewhere + everywhere;
        ensure!(somewhere * 3 >= total, "under a third of the cases tell one node from another");
        ensure!(nowhere.min(everywhere) * 20 >= total, "under 5% of the cases fit nowhere, or under 5% everywhere");
        for (feature, _) in FEATURES {
            let Outcomes([nowhere, somewhere, everywhere]) = self.alone.get(feature).copied().unwrap_or_default();
            ensure!(nowhere + somewhere > 0, "the feature '{feature}' ruled out no node by itself");
            ensure!(somewhere + everywhere > 0, "the feature '{feature}' left no node in any case");
        }
        Ok(())
    }
}

impl fmt::Display for Mix {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "kube-scheduler accepted {} of {} nodes", self.accepted, self.nodes)?;
        writeln!(out, "{:32} {:>8} {:>8} {:>8}", "Cases that fit", "no node", "some", "all")?;
        let alone = self.alone.iter().map(|(feature, outcomes)| (format!("{feature} alone"), outcomes));
        for (name, Outcomes([nowhere, somewhere, everywhere])) in alone.chain([("in all".into(), &self.all)]) {
            writeln!(out, "{name:32} {nowhere:8} {somewhere:8} {everywhere:8}")?;
        }
        Ok(())
    }
}
