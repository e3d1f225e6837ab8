//! A queue with demand reaches its guarantee, whoever came first.

use proptest::{collection::vec, option, prelude::*};

use super::{config, evict_until_rest};
use crate::harness::*;

#[derive(Clone, Debug)]
struct Team {
    parent: Option<usize>,
    /// The percentage that it is guaranteed of what its parent has left to give.
    share: u128,
    /// How far its max is above its guarantee.
    slack: Option<u128>,
    demand: usize,
    pause: u64,
}

fn teams() -> impl Strategy<Value = Vec<Team>> {
    let team = (option::of(0..4usize), 0..=100u128, option::weighted(0.4, 0..8u128), 0..20usize, 0..20u64);
    vec(team.prop_map(|(parent, share, slack, demand, pause)| Team { parent, share, slack, demand, pause }), 2..8)
}

/// Makes a tree whose guarantees are whole gigabytes, and returns each leaf with its guarantee.
fn plant<'a>(cluster: &mut Cluster, teams: &'a [Team], mut unpromised: u128) -> Vec<(String, u128, &'a Team)> {
    let (mut left, mut leaves) = (Vec::new(), Vec::new());
    for (number, team) in teams.iter().enumerate() {
        let parent = team.parent.filter(|&parent| parent < number);
        let available = parent.map_or(&mut unpromised, |parent| &mut left[parent]);
        let guarantee = *available * team.share / 100;
        *available -= guarantee;
        left.push(guarantee);
        let max = team.slack.map(|slack| amount(guarantee + slack)).unwrap_or_default();
        let parent = parent.map(|parent| Text::from(format!("q{parent}")));
        leaves.retain(|(name, ..): &(String, _, _)| Some(&**name) != parent.as_deref());
        cluster
            .set_queue(&format!("q{number}"), QueueSpec { parent, ..queue().guaranteed(amount(guarantee)).max(max) });
        leaves.push((format!("q{number}"), guarantee, team));
    }
    leaves
}

fn running(cluster: &Cluster, queue: &str) -> u128 {
    cluster.queue(queue).usage.running(Resource::MEMORY) / GB
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn with_containers_of_one_size_every_queue_reaches_its_guarantee(nodes in vec(1..8u128, 1..6), teams in teams()) {
        let mut cluster = Cluster::of(&nodes);
        let leaves = plant(&mut cluster, &teams, nodes.iter().sum());
        for (name, _, team) in &leaves {
            cluster.asks(team.demand, job(1).queue(name));
            cluster.wait(team.pause);
        }
        evict_until_rest(&mut cluster);
        for (name, guarantee, team) in leaves {
            prop_assert!(running(&cluster, &name) >= guarantee.min(team.demand as u128), "{} is short", name);
        }
    }

    #[test]
    fn large_containers_come_within_one_of_the_guarantee(all in 8..30u128, teams in teams(), size in 2..6u128) {
        let mut cluster = Cluster::of(&[all]);
        let mut leaves = plant(&mut cluster, &teams, all);
        leaves.sort_by_key(|&(_, guarantee, _)| guarantee);
        let (latecomer, guarantee, _) = leaves.pop().expect("a tree has a leaf");
        for (name, _, team) in &leaves {
            cluster.asks(team.demand, job(1).queue(name));
            cluster.wait(team.pause);
        }
        cluster.asks((all / size) as usize, job(size).queue(&latecomer));
        evict_until_rest(&mut cluster);
        prop_assert!(running(&cluster, &latecomer) + size > guarantee);
    }
}
