//! YARN's user limit.

use crate::harness::*;

/// The queue of TestLeafQueue: 8.5%, with a minimum allocation of 1.
fn limited(minimum_percent: f64, factor: Option<f64>) -> QueueSpec {
    let limit = UserLimit { minimum_share: minimum_percent / 100.0, factor, step: memory(1), ..UserLimit::default() };
    QueueSpec { user_limit: Some(limit), ..queue().guaranteed(percent(8.5)) }
}

fn by(user: &str, size: u128) -> Job {
    job(size).namespace(user).application("app")
}

fn granted_to(cluster: &Cluster) -> String {
    cluster.grants().iter().map(|id| &*cluster.records[id].job.namespace).collect::<Vec<_>>().join(" ")
}

/// S13, testSingleQueueWithOneUser.
#[test]
fn a_lone_user_stops_one_container_above_the_guarantee_times_the_factor() {
    let mut cluster = Cluster::of(&[8]);
    cluster.set_queue("default", limited(100.0, Some(1.0)));
    let (first, second) = (cluster.asks(3, job(1).application("app0")), cluster.asks(2, job(1).application("app1")));
    cluster.rest();
    assert_eq!((cluster.running(&first), cluster.used("default")), (2, 2));
    assert_eq!(cluster.bar(second[0]), Some(Barred::User(cluster.queue_id("default"))));
    cluster.set_queue("default", limited(100.0, Some(10.0)).max(percent(50.0)));
    cluster.rest();
    assert_eq!((cluster.running(&first), cluster.running(&second)), (3, 1));
    cluster.end_all(&[first, second].concat());
    cluster.settle();
    assert_eq!(cluster.figures(), [0, 0, 0]);
}

/// S14, testUserLimits, testDecimalUserLimits and testDisabledUserLimitFactor.
#[test]
fn two_users_take_turns_as_their_limit_grows() {
    let cases = [
        (50.0, Some(2.0), "u0 u1 u0 u1"),
        (50.1, Some(2.0), "u0 u0 u1 u1"),
        (50.0, Some(1.0), "u0 u1 u1"),
        (50.0, None, "u0 u1 u0 u1"),
    ];
    for (minimum_percent, factor, order) in cases {
        let mut cluster = Cluster::of(&[8, 8]);
        cluster.set_queue("default", limited(minimum_percent, factor));
        cluster.asks(2, by("u0", 3));
        cluster.asks(2, by("u1", 1));
        cluster.rest();
        assert_eq!(granted_to(&cluster), order);
        cluster.set_queue("default", limited(minimum_percent, None));
        cluster.rest();
        assert_eq!(cluster.used("default"), 8);
    }
}

/// S15, testUserSpecificUserLimits.
#[test]
fn a_weight_multiplies_a_users_limit() {
    let mut cluster = Cluster::of(&[8, 8]);
    let mut spec = limited(50.0, Some(2.0));
    spec.user_limit.as_mut().unwrap().weights.push(("u0".into(), 1.5));
    cluster.set_queue("default", spec);
    cluster.asks(3, by("u0", 4));
    cluster.asks(2, by("u1", 1));
    cluster.rest();
    assert_eq!((&*granted_to(&cluster), cluster.figures()), ("u0 u0 u1 u1", [10, 0, 4]));
}

/// S17, testHeadroomCheckWithDRF.
#[test]
fn the_max_holds_in_each_resource_whatever_the_user_limit_allows() {
    let mut cluster = Cluster::with(Policy::Pack, [node(100).with(Resource::CPU, 100)]);
    cluster.set_queue("default", limited(100.0, Some(10.0)).guaranteed(percent(80.0)).max(percent(99.0)));
    let asks = [90, 10].map(|size| cluster.ask(job(size).with(Resource::CPU, 10)));
    cluster.rest();
    assert_eq!(asks.map(|ask| cluster.at(ask)), [On("n1"), Waiting]);
}

#[test]
fn a_label_may_name_the_user() {
    for (label, running) in [(None, 0), (Some("owner".into()), 1)] {
        let mut cluster = Cluster::of(&[8]);
        let ann = cluster.asks(3, job(1).label("owner", "ann"));
        let bob = cluster.asks(1, job(1).label("owner", "bob"));
        let mut spec = limited(100.0, Some(1.0));
        spec.user_limit.as_mut().unwrap().label = label;
        cluster.set_queue("default", spec);
        cluster.rest();
        assert_eq!((cluster.running(&ann), cluster.running(&bob)), (2, running));
    }
}

#[test]
fn a_user_whose_asks_can_never_run_or_were_withdrawn_holds_no_one_to_a_share() {
    for withdraws in [false, true] {
        let mut cluster = Cluster::of(&[8]);
        cluster.set_queue("default", limited(25.0, None));
        cluster.run(job(4).foreign().port(80), "n1");
        let other = cluster.ask(if withdraws { by("u1", 1).port(80) } else { by("u1", 100) });
        let asks = cluster.asks(4, by("u0", 1));
        cluster.settle();
        if withdraws {
            assert!(cluster.running(&asks) < 4);
            cluster.end(other);
            cluster.settle();
        }
        assert_eq!(cluster.running(&asks), 4);
    }
}
