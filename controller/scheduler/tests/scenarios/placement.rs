//! Which node an ask starts on.

use crate::harness::*;

fn zoned(zones: &[&str]) -> Cluster {
    Cluster::with(Policy::Pack, zones.iter().map(|zone| node(8).label(ZONE, zone)))
}

fn stored(storage: Storage) -> Job {
    job(1).shaped(|shape| shape.storage = storage)
}

#[test]
fn pack_fills_the_fullest_node_and_spread_the_emptiest() {
    for (policy, free) in [(Policy::Pack, [0, 8]), (Policy::Spread, [4, 4])] {
        let mut cluster = Cluster::with(policy, [node(8), node(8)]);
        cluster.run(job(2).foreign(), "n1");
        cluster.asks(6, job(1));
        cluster.settle();
        assert_eq!([cluster.free("n1"), cluster.free("n2")], free);
    }
}

#[test]
fn packing_puts_an_ask_with_a_deadline_beside_the_work_that_ends_with_it() {
    let cases = [
        ("the node that it outlives by least", Policy::Pack, job(1).deadline(2000), "n3"),
        ("the first to empty after it", Policy::Pack, job(1).deadline(300), "n2"),
        ("the first of all", Policy::Pack, job(1).deadline(50), "n1"),
        ("without a deadline, the fullest", Policy::Pack, job(1), "n1"),
        ("spreading, the emptiest", Policy::Spread, job(1).deadline(300), "n4"),
    ];
    for (case, policy, ask, chosen) in cases {
        let mut cluster = Cluster::with(policy, [(); 4].map(|()| node(8)));
        cluster.run(job(1).foreign().lifetime(Lifetime::Daemon), "n1");
        for (size, deadline, node) in [(5, 100, "n1"), (2, 500, "n2"), (4, 1000, "n3")] {
            cluster.run(job(size).deadline(deadline), node);
        }
        let ask = cluster.ask(ask);
        cluster.settle();
        assert_eq!(cluster.at(ask), On(chosen), "{case}");
    }
}

#[test]
fn a_deadline_counts_for_less_than_a_preference_or_a_nodes_gpus() {
    let preference = Preference::Node(NodeAffinity::of(selector(ZONE, "b")), 1);
    for (first, ask) in [(node(8).with(GPU, 1), job(1)), (node(8), job(1).shaped(|it| it.preferences.push(preference)))]
    {
        let mut cluster = Cluster::with(Policy::Pack, [first, node(8).label(ZONE, "b")]);
        cluster.run(job(4).deadline(100), "n1");
        let ask = cluster.ask(ask.deadline(100));
        cluster.settle();
        assert_eq!(cluster.at(ask), On("n2"));
    }
}

#[test]
fn nodes_with_gpus_are_used_last_by_those_who_need_none() {
    for policy in [Policy::Pack, Policy::Spread] {
        let mut cluster = Cluster::with(policy, [node(4).with(GPU, 1), node(8)]);
        let asks = [(); 3].map(|()| cluster.ask(job(4)));
        cluster.settle();
        assert_eq!(asks.map(|ask| cluster.at(ask)), [On("n2"), On("n2"), On("n1")]);
    }
}

#[test]
fn a_node_refuses_what_its_spec_rules_out() {
    let tolerant =
        || job(1).shaped(|shape| shape.tolerations.push(Toleration { key: None, value: Test::Exists, effect: None }));
    let wanting = |test: Test| {
        let affinity = NodeAffinity::of(Selector(vec![Requirement { key: "generation".into(), test }]));
        job(1).shaped(|shape| shape.node_affinity.push(affinity))
    };
    let third = || node(8).label("generation", "3");
    let cases = [
        (node(8).taint(Effect::NoSchedule), job(1), Some(Misfit::Tainted)),
        (node(8).taint(Effect::NoSchedule), tolerant(), None),
        (node(8).taint(Effect::PreferNoSchedule), job(1), None),
        (NodeSpec { cordoned: true, ..node(8) }, job(1), Some(Misfit::Cordoned)),
        (NodeSpec { cordoned: true, ..node(8) }, tolerant(), None),
        (NodeSpec { draining: true, ..node(8) }, tolerant(), Some(Misfit::Draining)),
        (NodeSpec { silent: true, ..node(8) }, tolerant(), Some(Misfit::Silent)),
        (node(8).with(Resource::PODS, 0), job(1), Some(Misfit::TooSmall(Resource::PODS))),
        (third(), wanting(Test::GreaterThan(2)), None),
        (third(), wanting(Test::LessThan(3)), Some(Misfit::NodeAffinity)),
        (third(), wanting(Test::DoesNotExist), Some(Misfit::NodeAffinity)),
        (node(8), wanting(Test::NotIn(vec!["3".into()])), None),
    ];
    for (spec, job, misfit) in cases {
        let mut cluster = Cluster::with(Policy::Pack, [spec]);
        let ask = cluster.ask(job);
        cluster.settle();
        assert_eq!((!cluster.runs_now(ask)).then(|| cluster.misfits(ask)[0].0), misfit);
    }
}

#[test]
fn ports_clash_on_the_same_number_protocol_and_address() {
    let cases = [
        (None, ("TCP", None, 80), true),
        (None, ("TCP", Some("a"), 80), true),
        (Some("a"), ("TCP", Some("a"), 80), true),
        (Some("a"), ("TCP", Some("b"), 80), false),
        (None, ("UDP", None, 80), false),
        (None, ("TCP", None, 81), false),
    ];
    let listening = |(protocol, address, number): (&str, Option<&str>, u16)| {
        job(1).shaped(|shape| {
            shape.ports.push(Port { protocol: protocol.into(), address: address.map(Text::from), number })
        })
    };
    for (address, port, clashes) in cases {
        let mut cluster = Cluster::of(&[8]);
        cluster.run(listening(("TCP", address, 80)).foreign(), "n1");
        let ask = cluster.ask(listening(port));
        cluster.settle();
        assert_eq!(cluster.runs_now(ask), !clashes, "{address:?} and {port:?}");
    }
}

#[test]
fn affinity_waits_for_a_matching_pod_and_follows_it_to_its_domain() {
    let mut cluster = zoned(&["a", "b", "b"]);
    let ask = cluster.ask(job(1).near("database", ZONE));
    cluster.rest();
    assert_eq!(cluster.misfits(ask), [(Misfit::Affinity, 3)]);
    cluster.run(job(8).foreign().tag("database"), "n2");
    cluster.settle();
    assert_eq!(cluster.at(ask), On("n3"));
}

#[test]
fn anti_affinity_binds_both_ways_across_a_domain() {
    let avoiding = || job(1).shaped(|shape| shape.anti_affinity.push(tagged("web", ZONE)));
    for (running, ask) in [(job(1).tag("web"), avoiding()), (avoiding(), job(1).tag("web"))] {
        let mut cluster = zoned(&["a", "a"]);
        let running = cluster.run(running, "n1");
        let ask = cluster.ask(ask.pinned("n2"));
        cluster.rest();
        assert!(!cluster.runs_now(ask));
        cluster.end(running);
        cluster.settle();
        assert_eq!(cluster.at(ask), On("n2"));
    }
}

#[test]
fn a_term_sees_only_the_namespaces_that_it_names_or_selects() {
    for (named, selected, sees) in [("team", "none", false), ("other", "none", true), ("team", "production", true)] {
        let mut cluster = Cluster::of(&[8]);
        cluster.run(job(1).tag("web").namespace("other"), "n1");
        let mut term = tagged("web", HOST);
        (term.pods.namespaces, term.pods.namespace_selector) = (vec![named.into()], Some(selector("tier", selected)));
        let ask = cluster.ask(job(1).shaped(|shape| shape.affinity.push(term)));
        cluster.settle();
        cluster.scheduler.set_namespace(&"other".into(), Some(labels(&[("tier", "production")])));
        cluster.settle();
        assert_eq!(cluster.runs_now(ask), sees);
    }
}

#[test]
fn spread_keeps_domains_within_the_skew() {
    for (taken, max_skew, min_domains, running) in [(0, 1, 1, 8), (7, 1, 1, 3), (7, 3, 1, 5), (0, 1, 3, 2)] {
        let mut cluster = zoned(&["a", "b"]);
        cluster.run(job(taken), "n2");
        let spread = Spread { max_skew, min_domains, ..even("web", ZONE) };
        let asks = cluster.asks(8, job(1).tag("web").shaped(|shape| shape.spread.push(spread)));
        cluster.settle();
        assert_eq!(cluster.running(&asks), running);
    }
}

#[test]
fn a_preference_outweighs_packing_and_yields_to_room() {
    let preferences = [
        Preference::Node(NodeAffinity::of(selector(ZONE, "b")), 1),
        Preference::Near(tagged("cache", ZONE), 1),
        Preference::Apart(tagged("web", ZONE), 1),
        Preference::Spread(even("web", ZONE)),
    ];
    for preference in preferences {
        let mut cluster = zoned(&["a", "b"]);
        cluster.runs(3, job(1).tag("web"), "n1");
        cluster.run(job(1).tag("cache"), "n2");
        let job = job(4).shaped(|shape| shape.preferences.push(preference.clone()));
        let asks = [(); 2].map(|()| cluster.ask(job.clone()));
        cluster.settle();
        assert_eq!(asks.map(|ask| cluster.at(ask)), [On("n2"), On("n1")], "{preference:?}");
    }
}

#[test]
fn a_discouraging_taint_is_a_last_resort() {
    let mut cluster = Cluster::with(Policy::Pack, [node(4).taint(Effect::PreferNoSchedule), node(5)]);
    let asks = [(); 2].map(|()| cluster.ask(job(4)));
    cluster.settle();
    assert_eq!(asks.map(|ask| cluster.at(ask)), [On("n2"), On("n1")]);
}

#[test]
fn a_pod_goes_where_its_volume_is_or_can_be_made() {
    let zone = |zone: &str| NodeAffinity::of(selector(ZONE, zone));
    let claim = |volumes, provision| Storage {
        unbound: vec![UnboundClaim { volumes, provision }.into()],
        ..Storage::default()
    };
    let cases = [
        (Storage { affinity: vec![zone("b")], ..Storage::default() }, On("n2")),
        (claim(vec![("disk".into(), zone("b"))], None), On("n2")),
        (claim(vec![], Some(vec![zone("b")])), On("n2")),
        (claim(vec![("disk".into(), zone("c"))], None), Waiting),
    ];
    for (storage, at) in cases {
        let mut cluster = zoned(&["a", "b"]);
        cluster.run(job(1), "n1");
        let ask = cluster.ask(stored(storage));
        cluster.rest();
        assert_eq!(cluster.at(ask), at);
    }
}

#[test]
fn a_contended_volume_goes_to_one_pod_at_a_time() {
    let attached = |volume: &str| Storage { attachments: vec![("csi".into(), volume.into())], ..Storage::default() };
    let exclusive = Storage { exclusive: vec!["claim".into()], ..Storage::default() };
    let only_disk = UnboundClaim { volumes: vec![("disk".into(), NodeAffinity::named("n1".into()))], provision: None };
    let unbound = Storage { unbound: vec![only_disk.into()], ..Storage::default() };
    let cases = [
        (exclusive.clone(), exclusive, Some(Misfit::VolumeInUse)),
        (unbound.clone(), unbound, Some(Misfit::Volume)),
        (attached("one"), attached("two"), Some(Misfit::AttachLimit)),
        (attached("one"), attached("one"), None),
    ];
    for (first, second, misfit) in cases {
        let mut cluster = Cluster::with(Policy::Pack, [NodeSpec { attach_limits: vec![("csi".into(), 1)], ..node(8) }]);
        let [first, second] = [first, second].map(|storage| cluster.ask(stored(storage)));
        cluster.rest();
        assert_eq!((!cluster.runs_now(second)).then(|| cluster.misfits(second)[0].0), misfit);
        cluster.end(first);
        cluster.settle();
        assert!(cluster.runs_now(second));
    }
}
