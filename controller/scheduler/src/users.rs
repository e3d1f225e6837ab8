//! YARN's user limit. The sizes in it are dominant shares of the queue's partition.

use std::cell::RefCell;

use crate::{Barred, ContainerId, Ledger, QueueId, Resources, Set, Text, UserLimit, lines::Lines};

/// Far below one unit of any resource on any cluster, and far above the rounding error of a few sums.
const TOLERANCE: f64 = 1e-13;

/// As in YARN, the test is made before the grant and ignores its size, so a user may end one container above.
pub(crate) fn within_limit(ledger: &Ledger, lines: &Lines, ask: ContainerId) -> Result<(), Barred> {
    let Some(charge) = &ledger[ask].charge else { return Ok(()) };
    let queue = &ledger[charge.queue];
    let (Some(limit), Some(user)) = (&queue.spec.user_limit, &charge.user) else { return Ok(()) };
    let Some(used) = queue.users.get(user) else { return Ok(()) };
    let share = |resources: &Resources| resources.dominant_share(&queue.capacity);

    let drawn_on = queue.guaranteed.map(|resource, amount| if used.get(resource) > 0 { amount } else { 0 });
    let mut figures = Figures {
        guarantee: share(&drawn_on),
        step: share(&limit.step),
        consumed: queue.usage.used.dominant_share(&queue.capacity),
        active_usage: 0.0,
        active_weight: f64::INFINITY,
    };
    let is_within = |figures: &Figures| share(used) <= figures.limit(limit, weight(limit, user)) + TOLERANCE;
    // The limit is at least what these figures give, and most asks need no look at the other users.
    if is_within(&figures) {
        return Ok(());
    }
    let (unkept, count) = (RefCell::default(), || Crowd::count(ledger, lines, charge.queue, limit));
    let mut kept = lines.crowd(charge.queue).unwrap_or(&unkept).borrow_mut();
    kept.take_if(|crowd| crowd.users_version != queue.users_version);
    let crowd = kept.get_or_insert_with(count);
    (figures.consumed, figures.active_usage, figures.active_weight) = (crowd.consumed, crowd.usage, crowd.weight);
    if !crowd.active.contains(user) {
        figures.active_usage += share(used);
        figures.active_weight += weight(limit, user);
    }
    if is_within(&figures) { Ok(()) } else { Err(Barred::User(charge.queue)) }
}

/// The users who wait for more in one queue. One count serves all the verdicts until something changes.
pub(crate) struct Crowd {
    users_version: u64,
    active: Set<Text>,
    usage: f64,
    weight: f64,
    /// By all users, waiting or not.
    consumed: f64,
}

impl Crowd {
    fn count(ledger: &Ledger, lines: &Lines, id: QueueId, limit: &UserLimit) -> Self {
        let queue = &ledger[id];
        let share = |resources: &Resources| resources.dominant_share(&queue.capacity);
        let competing = lines.in_queue(id).filter(|&line| !lines[line].dormant);
        let active: Set<Text> =
            competing.filter_map(|line| ledger[lines.head(line)].charge.as_ref()?.user.clone()).collect();
        Self {
            users_version: queue.users_version,
            usage: active.iter().filter_map(|user| queue.users.get(user)).map(share).sum(),
            weight: active.iter().map(|user| weight(limit, user)).sum(),
            consumed: queue.users.values().map(share).sum(),
            active,
        }
    }
}

struct Figures {
    guarantee: f64,
    step: f64,
    /// By all users.
    consumed: f64,
    /// By the users who wait for more.
    active_usage: f64,
    active_weight: f64,
}

impl Figures {
    fn limit(&self, limit: &UserLimit, weight: f64) -> f64 {
        let step = self.step;
        let up = |share: f64| if step > 0.0 { ((share - TOLERANCE) / step).ceil() * step } else { share };
        let down = |share: f64| if step > 0.0 { ((share + TOLERANCE) / step).floor() * step } else { share };

        let (guarantee, consumed) = (self.guarantee.max(step), up(self.consumed));
        let current = if consumed + TOLERANCE < guarantee { guarantee } else { consumed + step };
        let even_share = (self.active_usage + step) / self.active_weight;
        let ceiling = limit.factor.filter(|_| self.guarantee > 0.0).map_or(f64::INFINITY, |factor| guarantee * factor);
        down(up(even_share.max(current * limit.minimum_share).min(ceiling)) * weight)
    }
}

fn weight(limit: &UserLimit, user: &Text) -> f64 {
    limit.weights.iter().find(|(name, _)| name == user).map_or(1.0, |&(_, weight)| weight)
}
