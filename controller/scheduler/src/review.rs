//! A reservation moves when its node can no longer serve it, or when another has been twice as close for a while.

use std::time::Duration;

use crate::{
    ContainerId, Operation, Proposal, Reservation, Scheduler, Time,
    distance::Distance,
    ledger::{Fit, When},
    reservation::{VISITS_PER_ROUND, distances},
};

const CLOSER_FOR: Duration = Duration::from_secs(10);

/// What the last review of a reservation found.
#[derive(Clone, Copy, Default)]
pub(crate) struct Watch {
    pub indefinite: bool,
    /// Since when some other node has been twice as close.
    closer_since: Option<Time>,
    searched_epoch: u64,
    next_search: Time,
}

impl Scheduler {
    pub(crate) fn review_reservations(&mut self, now: Time) {
        let ledger = &self.ledger;
        self.reserving.watches.retain(|ask, _| ledger.container(ask).is_some_and(|ask| ask.reservation().is_some()));
        let reserved: Vec<_> = ledger.reservations().map(|(ask, _)| ask).collect();
        // Searches are spaced so that, together, they look at a quarter as many nodes as the rounds of reserving.
        let spacing = Duration::from_secs_f64((reserved.len() * ledger.node_count()) as f64 / VISITS_PER_ROUND as f64);
        let mut visits = 0;
        for ask in reserved {
            let Some(&reservation) = self.ledger[ask].reservation() else { continue };
            let mut watch = self.reserving.watches.get(ask).copied().unwrap_or_default();
            let is_wanted =
                !reservation.promised && (watch.searched_epoch != self.pass.epoch || watch.closer_since.is_some());
            let is_ripe = watch.closer_since.is_some_and(|since| now >= since + CLOSER_FOR);
            let searches = is_wanted && (is_ripe || now >= watch.next_search) && visits < VISITS_PER_ROUND;
            if searches {
                visits += self.ledger.node_count();
                (watch.searched_epoch, watch.next_search) = (self.pass.epoch, now + spacing);
            } else if is_wanted {
                self.reserving.clock.alarm.set(watch.next_search);
            }
            match self.review(ask, reservation, &mut watch, searches, now) {
                Some(proposal) => {
                    if proposal.0.len() < 2 || self.commit(&proposal, now).is_err() {
                        self.unreserve(ask, now);
                    }
                }
                None => {
                    watch.closer_since.into_iter().for_each(|since| self.reserving.clock.alarm.set(since + CLOSER_FOR));
                    self.reserving.watches.insert(ask, watch);
                }
            }
        }
    }

    /// The move that is due, if any. It lacks its second half if there is nowhere to go.
    fn review(
        &mut self,
        ask: ContainerId,
        held: Reservation,
        watch: &mut Watch,
        searches: bool,
        now: Time,
    ) -> Option<Proposal> {
        let mut trial = self.ledger.trial(now);
        trial.unreserve_all([ask]);
        let fit = Fit::new(&trial, ask, When::Eventually);
        let closest = || distances(&trial, &fit, ask, now).filter(|&(_, node)| node != held.node).min();
        let here = Distance::to(&trial, &fit, &trial[held.node], now);
        let may_be_indefinite = held.promised || trial.forming_gang(ask).is_none();
        let destination = match here.filter(|here| may_be_indefinite || !here.indefinite) {
            None => closest(),
            Some(here) => {
                watch.indefinite = here.indefinite;
                let closer = searches.then(closest)?.filter(|(there, _)| there.is_twice_as_close_as(here));
                watch.closer_since = closer.map(|_| watch.closer_since.unwrap_or(now));
                watch.closer_since.filter(|&since| now >= since + CLOSER_FOR)?;
                closer
            }
        };
        let reserve = destination.map(|(_, node)| Operation::Reserve { ask, node, since: held.since, promised: false });
        Some(trial.since(0).0.into_iter().chain(reserve).collect())
    }
}
